"""Programs over Fluid's cells and control flow."""

import numpy as np

from tests.fluid.job import BATCH, program, variants

OTHER_ACTIVATIONS = {"gate_activation": "tanh", "candidate_activation": "relu"}


@variants(
    {},
    {"use_peepholes": False, "is_reverse": True},
    {"starts": True, "is_reverse": True},
    {"cell_activation": "sigmoid", **OTHER_ACTIVATIONS},
    {"cell_activation": "identity", "name": "named"},
    {"dtype": "float64"},
)
def dynamic_lstm(fluid, layers, job, starts=False, **options):
    x = job.floats(-1, 12, lod_level=1, dtype=options.get("dtype", "float32"))
    if starts:
        options.update(h_0=job.floats(-1, 3), c_0=job.floats(-1, 3))
    hidden, cell = layers.dynamic_lstm(x, 12, **options)
    return job.train(hidden, shown=[cell])


@program
def dynamic_lstm_with_a_loss_on_its_cell(fluid, layers, job):
    return job.train(*layers.dynamic_lstm(job.floats(-1, 8, lod_level=1), 8))


@variants(
    {},
    {"use_peepholes": False, "is_reverse": True, "proj_activation": "identity"},
    {"starts": True},
    {"cell_clip": 0.2, "proj_clip": 0.04},
    {"cell_activation": "sigmoid", "proj_activation": "relu", **OTHER_ACTIVATIONS},
)
def dynamic_lstmp(fluid, layers, job, starts=False, **options):
    if starts:
        options.update(h_0=job.floats(-1, 2), c_0=job.floats(-1, 3))
    projection, cell = layers.dynamic_lstmp(job.floats(-1, 12, lod_level=1), 12, 2, **options)
    return job.train(projection, shown=[cell])


@variants({}, {"origin_mode": True}, {"starts": True, "is_reverse": True}, OTHER_ACTIVATIONS)
def dynamic_gru(fluid, layers, job, starts=False, **options):
    start = job.floats(-1, 3) if starts else None
    return job.train(layers.dynamic_gru(job.floats(-1, 9, lod_level=1), 3, h_0=start, **options))


@variants({"start": "fed"}, {"start": "constant", "is_reverse": True, "bias_attr": False})
def dynamic_gru_from_a_start_without_a_gradient(fluid, layers, job, start, **options):
    h_0 = job.input([-1, 3], "float32", 0, lambda lengths: (job.random.normal(size=(BATCH, 3)), []))
    if start == "constant":
        h_0 = layers.fill_constant_batch_size_like(h_0, [-1, 3], "float32", 0.5)
    return job.train(layers.dynamic_gru(job.floats(-1, 9, lod_level=1), 3, h_0=h_0, **options))


@variants({}, {"origin_mode": True, "bias_attr": False}, {"activation": "relu"})
def gru_unit(fluid, layers, job, **options):
    return job.train(*layers.gru_unit(job.floats(-1, 9), job.floats(-1, 3), 9, **options))


@program
def lstm_unit(fluid, layers, job):
    return job.train(*layers.lstm_unit(job.floats(-1, 2), job.floats(-1, 3), job.floats(-1, 3), 0.5))


@variants(
    {"cell": "lstm"},
    {"cell": "gru", "activation": "relu"},
    *(
        {"cell": cell, "num_layers": 2, "bidirectional": True, **options}
        for cell in ("lstm", "gru")
        for options in ({"full": True}, {"full": True, "batch_first": False, "named": "both"}, {"named": "w"})
    ),
)
def basic_rnn(fluid, layers, job, cell, full=False, named=None, **options):
    x = job.floats(-1, 5, 2) if options.get("batch_first", True) else job.floats(5, -1, 2)
    starts = [job.floats(4, -1, 2) if full else None for _ in range(2 if cell == "lstm" else 1)]
    options["sequence_length"] = job.lengths() if full else None
    options["param_attr"] = fluid.ParamAttr("w") if named else None
    options["bias_attr"] = fluid.ParamAttr("b") if named == "both" else None
    options["activation"] = options.get("activation") and layers.relu
    return job.train(*getattr(fluid.contrib.layers, f"basic_{cell}")(x, *starts, 2, **options))


@program
def dropout_in_a_test(fluid, layers, job):
    x, stacks = job.floats(-1, 5, 2), fluid.contrib.layers
    outputs = [
        *stacks.basic_gru(x, None, 2, 2, dropout_prob=0.3),
        *stacks.basic_lstm(x, None, None, 2, 2, dropout_prob=0.3, forget_bias=0.0),
        layers.dropout(x, 0.2),
        layers.dropout(x, 0.2, dropout_implementation="upscale_in_train"),
    ]
    job.start()
    return job.fetch(job.main.clone(for_test=True), outputs)


@variants({"need_reorder": True}, {"need_reorder": False})
def dynamic_rnn(fluid, layers, job, need_reorder):
    words, other, start, context = (
        job.words(),
        job.floats(-1, 2, lod_level=1),
        *[job.floats(-1, 3) for _ in "ab"],
    )
    gain, rnn = layers.create_parameter([3], "float32"), layers.DynamicRNN()
    with rnn.block():
        inputs = [rnn.step_input(words), rnn.step_input(other), rnn.static_input(context)]
        state, total = rnn.memory(init=start, need_reorder=need_reorder), rnn.memory(shape=[3], value=0.2)
        new = layers.fc([*inputs, state], 3, act="tanh")
        rnn.update_memory(state, new)
        rnn.update_memory(total, total * 0.5 + new * gain)
        rnn.output(layers.fc(new, 2, act="softmax"), total)
    return job.train(*rnn())


@variants({"joined": True}, {"joined": False})
def attention_decoder(fluid, layers, job, joined):
    source = layers.dynamic_gru(layers.fc(job.words(is_sparse=True), 9), 3)
    keys, start = layers.fc(source, 3, bias_attr=False), layers.sequence_last_step(source)
    ids = job.input([-1, 1], "int64", 1, lambda lengths: (job.random.randint(0, 5, (9, 1)), [[2, 1, 4, 2]]))
    target, rnn = layers.embedding(ids, [5, 2]), layers.DynamicRNN()
    with rnn.block():
        word, values, keys = rnn.step_input(target), rnn.static_input(source), rnn.static_input(keys)
        state = rnn.memory(init=start, need_reorder=True)
        query = layers.sequence_expand(layers.fc(state, 3, bias_attr=False), keys)
        mixed = layers.concat([keys, query], 1) if joined else layers.tanh(keys + query)
        weights = layers.reshape(layers.sequence_softmax(layers.fc(mixed, 1, bias_attr=False)), [-1])
        context = layers.sequence_pool(layers.elementwise_mul(values, weights, axis=0), "sum")
        new, _, _ = layers.gru_unit(layers.fc([context, word], 9, bias_attr=False), state, 9)
        rnn.update_memory(state, new)
        rnn.output(layers.fc(new, 5, act="softmax"))
    return job.train(rnn(), loss=layers.mean(layers.cross_entropy(rnn(), ids)))


@program
def ids_and_losses_in_a_step(fluid, layers, job):
    ids, labels, rnn = job.ids(6, -1, 1, lod_level=1), job.ids(3, -1, 1, lod_level=1), layers.DynamicRNN()
    with rnn.block():
        word, label = layers.embedding(rnn.step_input(ids), [6, 2]), rnn.step_input(labels)
        state = rnn.memory(shape=[3])
        new = layers.layer_norm(layers.fc(layers.concat([word, state], 1), 3, act="softsign"))
        rnn.update_memory(state, new)
        rnn.output(layers.softmax_with_cross_entropy(new, label))
    return job.train(rnn(), optimizer=fluid.optimizer.Adam(0.1, epsilon=1e-3))


@program
def nested_dynamic_rnn(fluid, layers, job):
    documents, outer = job.ids(6, -1, 1, lod_level=2), layers.DynamicRNN()
    with outer.block():
        words, inner = layers.embedding(outer.step_input(documents), [6, 2]), layers.DynamicRNN()
        with inner.block():
            inner.output(layers.fc(inner.step_input(words), 3, act="tanh"))
        state = outer.memory(shape=[2])
        new = layers.fc([layers.sequence_last_step(inner()), state], 2, act="tanh")
        outer.update_memory(state, new)
        outer.output(new)
    job.start()
    return job.fetch(job.main, [layers.sequence_pool(outer(), "sum")])


@variants({"batch": -1}, {"batch": BATCH})
def static_rnn(fluid, layers, job, batch):
    x = layers.transpose(fluid.embedding(job.ids(7, batch, 5), [7, 2]), [1, 0, 2])
    mask = layers.transpose(layers.sequence_mask(job.lengths(), 5, "float32"), [1, 0])
    start, context, rnn = job.floats(batch, 3), job.floats(batch, 3), layers.StaticRNN()
    with rnn.step():
        word, kept = rnn.step_input(x), rnn.step_input(mask)
        hidden, cell = rnn.memory(init=start), rnn.memory(shape=[-1, 3], batch_ref=word, init_value=0.4)
        i, j = layers.split(layers.fc(layers.concat([word, hidden], 1), 6), 2)
        new_cell = cell + layers.sigmoid(i) * layers.tanh(j + context)
        new = layers.elementwise_mul(new_cell, kept, axis=0) + layers.elementwise_mul(
            hidden, 1 - kept, axis=0
        )
        rnn.update_memory(hidden, new)
        rnn.update_memory(cell, new_cell)
        rnn.step_output(new)
        rnn.output(layers.reshape(new_cell, [-1, 3, 1]))
    states, cells = rnn()
    return job.train(layers.fc(states, 2, num_flatten_dims=2), states[-1], cells)


@program
def static_rnn_with_weights_of_its_own(fluid, layers, job):
    x, start = job.floats(3, BATCH, 2), layers.fill_constant([BATCH, 3], "float32", 0.1)
    offset = layers.fill_constant([BATCH, 3], "float32", 0.2)
    start.stop_gradient = offset.stop_gradient = False
    weight, bias = (
        layers.create_parameter([5, 3], "float32"),
        layers.create_parameter([3], "float32", is_bias=True),
    )
    rnn = layers.StaticRNN()
    with rnn.step():
        row, state = rnn.step_input(x), rnn.memory(init=start)
        new = layers.tanh(layers.elementwise_add(layers.matmul(layers.concat([row, state], 1), weight), bias))
        new = layers.reshape(new, [BATCH, 3]) + offset
        rnn.update_memory(state, new)
        rnn.step_output(new)
    return job.train(layers.reshape(rnn(), [-1, 3]), layers.slice(rnn(), [0], [2], [3]))


@program
def if_else(fluid, layers, job):
    x, y = job.floats(-1, 3), job.floats(-1, 2)
    key = job.input([-1, 1], "float32", 0, lambda lengths: (np.c_[lengths], []))
    choice = layers.IfElse(key < layers.fill_constant_batch_size_like(key, [-1, 1], "float32", 2.5))
    with choice.true_block():
        choice.output(layers.fc(choice.input(x), 2, act="tanh"), layers.tanh(choice.input(y)))
    with choice.false_block():
        choice.output(layers.fc([choice.input(x), choice.input(y)], 2), layers.sigmoid(choice.input(y)))
    return job.train(*choice())


@program
def split_and_merge_sequences(fluid, layers, job):
    x, mask = (
        job.floats(-1, 2, lod_level=1),
        layers.greater_than(job.lengths(1), layers.ones([1], "int64") * 2),
    )
    split = layers.control_flow.split_lod_tensor(x, mask)
    merged = layers.control_flow.merge_lod_tensor(layers.tanh(split[0]), split[1] * 3, x, mask)
    return job.train(merged, shown=split)


@program
def static_rnn_over_one_example(fluid, layers, job):
    x, start, gain, rnn = job.floats(3, 1, 2), job.floats(1, 2), job.floats(1, 2), layers.StaticRNN()
    with rnn.step():
        state = rnn.memory(init=start)
        new = (state + rnn.step_input(x)) * gain
        rnn.update_memory(state, new)
        rnn.output(new)
    return job.train(rnn())


@program
def attention_over_a_padded_batch_of_any_length(fluid, layers, job):
    x = job.input(
        [-1, -1, 2], "float32", 0, lambda lengths: (job.random.normal(size=(BATCH, max(lengths), 2)), [])
    )
    lengths = job.lengths()
    states, _, _ = fluid.contrib.layers.basic_lstm(
        x, None, None, 2, sequence_length=lengths, bidirectional=True
    )
    scores = layers.squeeze(layers.fc(states, 1, num_flatten_dims=2), [2])
    weights = layers.softmax(scores) * layers.sequence_mask(lengths, dtype="float32")
    return job.train(layers.reduce_sum(layers.elementwise_mul(states, weights, axis=0), 1))


@program
def sequences_that_are_not_declared(fluid, layers, job):
    x = job.input(
        [-1, 6], "float32", 0, lambda lengths: (job.random.normal(size=(sum(lengths), 6)), [lengths])
    )
    return job.train(layers.sequence_reverse(layers.dynamic_gru(layers.fc(x, 6), 2)))

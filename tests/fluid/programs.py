"""Programs over Fluid's other layers, its optimisers and its feeding."""

from itertools import chain

import numpy as np

from tests.fluid.job import BATCH, LENGTHS, program, variants


def optimizer_of(fluid, kind, decay=0, clip=0, **options):
    options["regularization"] = fluid.regularizer.L2Decay(decay) if decay else None
    options["grad_clip"] = fluid.clip.GradientClipByGlobalNorm(clip) if clip else None
    return getattr(fluid.optimizer, kind)(0.1, **options)


@variants(
    *(
        {"kind": kind, **own}
        for kind in ("SGD", "Adagrad", "Adam")
        for own in ({}, {"decay": 0.1, "clip": 0.2})
    ),
    {"kind": "Momentum", "momentum": 0.8},
    {"kind": "MomentumOptimizer", "momentum": 0.8, "use_nesterov": True, "clip": 0.2, "name": "own"},
    {"kind": "Adagrad", "epsilon": 0.01, "initial_accumulator_value": 0.1},
    {"kind": "Adam", "beta1": 0.7, "beta2": 0.9, "epsilon": 0.01},
    {"kind": "Adam", "lazy_mode": True},
)
def optimizer(fluid, layers, job, **options):
    slow = fluid.ParamAttr(learning_rate=0.3, regularizer=fluid.regularizer.L2DecayRegularizer(0.5))
    words = job.words(is_sparse=True, padding_idx=2) + job.words(padding_idx=-1)
    hidden = layers.fc(words, 2, param_attr=slow, bias_attr=fluid.ParamAttr(trainable=False))
    layers.fc(words, 1)  # which the loss does not reach
    return job.train(hidden, optimizer=optimizer_of(fluid, **options))


@variants({"use": "sparse"}, {"use": "dense"}, {"use": "tied"}, {"use": "clipped"})
def shared_sparse_table(fluid, layers, job, use):
    words = job.words(is_sparse=True, param_attr="table")
    if use == "tied":
        words = layers.matmul(words, job.main.global_block().var("table"), transpose_y=True)
    other = job.words(is_sparse=use != "dense", param_attr="table")
    return job.train(words, other, optimizer=optimizer_of(fluid, "Adam", clip=0.1 * (use == "clipped")))


@variants({"way": "all"}, {"way": "some"}, {"way": "need_clip"})
def clipping(fluid, layers, job, way):
    out = layers.fc(job.floats(-1, 3), 2, param_attr="w")
    clip = fluid.clip.GradientClipByGlobalNorm(
        0.1, need_clip=(lambda own: own.name != "w") if way == "need_clip" else None
    )
    if way != "need_clip":
        fluid.clip.set_gradient_clip(clip, ["w"] if way == "some" else None)
    return job.train(out, optimizer=fluid.optimizer.SGD(1.0, grad_clip=clip if way == "need_clip" else None))


@variants({"parameter_list": ["fc_1.w_0", "fc_0.b_0"]}, {"no_grad_set": {"fc_1.b_0"}}, {})
def frozen_parts(fluid, layers, job, **options):
    x, rate = job.floats(-1, 2), layers.create_global_var([1], 0.3, "float32", persistable=True, name="rate")
    live, stopped = layers.fc(layers.fc(x, 2), 2), layers.fc(x, 2)
    stopped.stop_gradient = True
    shared = [layers.fc(own, 2, param_attr="shared", bias_attr=False) for own in (live, stopped)]
    return job.train(*shared, optimizer=fluid.optimizer.SGD(rate), **options)


@program
def gradients(fluid, layers, job):
    x = job.input(
        [-1, 3], "float32", 1, lambda lengths: (job.random.normal(size=(sum(lengths), 3)), [lengths])
    )
    x.stop_gradient = False
    probabilities = layers.fc(x + job.words(), 4, act="softmax")
    loss = layers.mean(layers.cross_entropy(probabilities, job.ids(4, -1, 1, lod_level=1)))
    pairs = sorted(fluid.backward.append_backward(loss), key=lambda pair: pair[0].name)
    job.start()
    names = [x.name + "@GRAD", probabilities.name + "@GRAD"]
    return job.fetch(job.main, [*names, *(gradient for _, gradient in pairs), pairs[0][0]])


@program
def embeddings_and_fc(fluid, layers, job):
    grid, column = (
        fluid.embedding(job.ids(5, -1, 3), [5, 2], padding_idx=1),
        fluid.embedding(job.ids(5, -1, 1), [5, 2]),
    )
    old = layers.embedding(job.ids(5, -1, 3, 1), [5, 2])
    return job.train(
        column,
        layers.fc([grid, old], 2, num_flatten_dims=2, act="softmax", name="named"),
        layers.fc([grid, column], 2, param_attr=fluid.initializer.Normal(), act="relu"),
        layers.fc(old, 1, num_flatten_dims=-1, bias_attr="bias"),
        layers.layer_norm(grid, begin_norm_axis=2, shift=False),
        layers.layer_norm(grid, act="tanh"),
    )


@program
def products(fluid, layers, job):
    x, cube, w = job.floats(-1, 3), job.floats(-1, 2, 3), layers.create_parameter([3, 3], "float32", "w")
    return job.train(
        layers.matmul(cube, w, transpose_y=True, alpha=0.5),
        layers.matmul(w, w, transpose_x=True),
        layers.matmul(x, x, transpose_y=True),
        layers.mul(cube, w, x_num_col_dims=2),
    )


@program
def activations(fluid, layers, job):
    x, cube = job.floats(-1, 3, lod_level=1), job.floats(-1, 2, 3)
    kinds = [
        "sigmoid",
        "tanh",
        "relu",
        "softsign",
        "softplus",
        "gelu",
        "leaky_relu",
        "abs",
        "square",
        "softmax",
    ]
    return job.train(
        *(getattr(layers, kind)(x) for kind in kinds),
        layers.sqrt(layers.log(layers.exp(x) + 2)),
        layers.clip(x, -0.2, 0.3),
        layers.scale(x, 2.0, 0.5, bias_after_scale=False, act="tanh"),
        layers.softmax(cube, axis=1),
        layers.softmax(cube),
    )


@variants(*({"kind": kind} for kind in ("add", "sub", "mul", "div", "max", "min")))
def elementwise(fluid, layers, job, kind):
    function, x, matrix = getattr(layers, f"elementwise_{kind}"), job.floats(-1, 2, 3), job.floats(-1, 3)

    def other(*shape):
        return (
            layers.exp(job.floats(*shape) if shape[0] < 0 else layers.create_parameter(shape, "float32"))
            * 0.7
        )

    shapes = [
        ([3], -1),
        ([2], 1),
        ([2, 3], -1),
        ([2, 1], 1),
        ([1], -1),
        ([-1], 0),
        ([-1, 2], 0),
        ([-1, 1, 3], -1),
    ]
    return job.train(
        *[function(x, other(*shape), axis=axis) for shape, axis in shapes],
        *[
            function(matrix, other(*shape), axis=axis)
            for shape, axis in [([-1], 0), ([-1, 1], 0), ([1, 3], -1)]
        ],
        function(other(3), other(-1, 3), act="tanh"),
        function(other(-1, 1), other(1, 3)),
        function(other(2, 3), other(3)),
        function(other(-1), other(-1)),
    )


@program
def operators(fluid, layers, job):
    x, y, ids = job.floats(-1, 2), job.floats(-1, 2), job.ids(9, -1, 2, low=-4)
    three = layers.fill_constant([1], "int64", 3)
    tests = [layers.less_equal, layers.greater_equal, layers.equal, layers.not_equal, layers.less_than]
    return job.train(
        (1 - x) * 2 + 3 / (y * y + 1) - x / 4 + -y * np.float32(0.5),
        x * layers.cast(x > y, "float32") + ids.astype("float32"),
        x - layers.mean(x),
        shown=[ids * 2 - 1, ids / three, ids == 2, x <= 0.1, *(test(ids, three) for test in tests)],
    )


@program
def operators_line_batches_up(fluid, layers, job):
    """Every axis is as long as the batch, so the wrong one would fit too."""
    cube, square, column = job.floats(-1, BATCH, BATCH), job.floats(-1, BATCH), job.floats(-1)
    shown = [square > column, cube <= square]
    return job.train(cube * square, square - column, column + cube, cube * job.floats(BATCH), shown=shown)


@program
def inputs_without_a_gradient(fluid, layers, job):
    x, target = job.floats(-1, 3, lod_level=1), layers.softmax(job.floats(-1, 3))
    scores = layers.sequence_last_step(x)
    return job.train(
        layers.cross_entropy(layers.softmax(scores), target, soft_label=True),
        layers.softmax_with_cross_entropy(scores, target, soft_label=True),
        layers.sigmoid_cross_entropy_with_logits(scores, target),
        layers.sequence_pad(x, job.floats(1))[0],
        layers.sequence_pad(x, layers.assign(np.array([1, 2, 3], "float32")))[0],
        layers.sequence_conv(x, 2, padding=False),
        shown=[layers.assign(np.array([[1], [-2]], "int32"))],
    )


@program
def a_name_holds_in_another_program(fluid, layers, job):
    def network(is_test):
        hidden = layers.fc(fluid.data("x", [-1, 3]), 2)
        return layers.mean(hidden if is_test else layers.dropout(hidden, 0.5))

    test = fluid.Program()
    with fluid.unique_name.guard():
        loss = network(is_test=False)
    with fluid.unique_name.guard(), fluid.program_guard(test):
        network(is_test=True)
        layers.scale(fluid.data("x", [-1, 3]), 2.0, name="twice")
    job.start()
    found = job.executor.run(test, {"x": np.ones((2, 3), "float32")}, [loss.name, "twice.tmp_0"])
    return {"loss": found[0], "twice": found[1]}


@program
def reductions(fluid, layers, job):
    x, cube = job.floats(-1, 3, lod_level=1), job.floats(-1, 2, 3)
    return job.train(
        *(
            function(own, dim, keep_dim)
            for function in (layers.reduce_sum, layers.reduce_mean)
            for own, dim, keep_dim in [
                (x, None, False), (x, 0, False), (x, -1, True), (x, 1, False),
                (cube, [1, 2], False), (cube, 1, True), (cube, [0, 2], False),
            ]
        ),
        layers.sums([x, x * x, x]),
        layers.sum([cube, cube]),
        optimizer=fluid.optimizer.SGD(0.001),
    )  # fmt: skip


@program
def shapes(fluid, layers, job):
    x, cube, fixed = job.floats(-1, 4, lod_level=1), job.floats(-1, 2, 3), job.floats(BATCH, 3)
    return job.train(
        *layers.split(x, [1, -1, 2]),
        *layers.split(cube, 2, dim=1),
        *layers.split(fixed, 2, dim=0),
        layers.concat([x, x * 2], axis=-1),
        layers.concat([x, x * 2]),
        layers.concat([cube, cube * 2]),
        layers.concat([cube, cube * 2], 1),
        layers.reshape(x, [-1, 2, 2]),
        layers.reshape(x, [-1, 2], act="tanh"),
        layers.reshape(x, [-1]),
        layers.reshape(cube, [0, -1]),
        layers.reshape(cube, [BATCH, 0, 3, 1]),
        layers.reshape(fixed, [2, 6]),
        layers.transpose(cube, [2, 0, 1]),
        layers.slice(cube, [1, 2], [1, -2], [9, 3]),
        layers.squeeze(layers.unsqueeze(cube, [0, 3]), [0]),
        cube[:, -1],
        cube[1:3, :, 0],
    )


@program
def constants(fluid, layers, job):
    x, cube = job.floats(-1, 2, lod_level=1), job.floats(2, -1, 3)
    target, like = layers.create_tensor("float32"), layers.fill_constant_batch_size_like
    layers.assign(x, target)
    layers.sums([x, x], out=layers.create_tensor("float32", "twice"))
    shown = [
        like(x, [-1, 2], "float32", 1.5),
        like(cube, [2, -1], "int64", 3, 1, 1),
        like(cube, [-1, 1], "int32", 3, 1),
    ]
    fixed = [
        layers.zeros([2], "int32"),
        layers.ones([1, 2], "float32"),
        layers.fill_constant([1], "bool", True),
    ]
    return job.train(target, shown=[*shown, *fixed, layers.zeros_like(cube), "twice"])


@program
def losses(fluid, layers, job):
    x, labels, cube = job.floats(-1, 4, lod_level=1), job.ids(4, -1, 1, lod_level=1), job.floats(-1, 2, 3)
    soft = job.input([-1, 4], "float32", 0, lambda lengths: (job.random.dirichlet([1] * 4, sum(lengths)), []))
    bits = layers.cast(job.ids(3, -1, 2, 3), "float32")
    bits.stop_gradient = True
    loss, probabilities = layers.softmax_with_cross_entropy(x, labels, return_softmax=True)
    return job.train(
        loss,
        layers.cross_entropy(layers.softmax(x), labels, ignore_index=2),
        layers.cross_entropy(layers.sigmoid(x), labels, ignore_index=1),
        layers.cross_entropy(layers.softmax(x), soft, soft_label=True),
        layers.cross_entropy(layers.softmax(cube), job.ids(3, -1, 2, 1)),
        layers.cross_entropy(layers.softmax(job.floats(-1, 3)), job.ids(3, -1)),
        layers.softmax_with_cross_entropy(x, labels, ignore_index=0),
        layers.softmax_with_cross_entropy(x, soft, soft_label=True),
        layers.softmax_with_cross_entropy(cube, job.ids(3, -1, 2, 1)),
        layers.softmax_with_cross_entropy(cube, job.ids(2, -1, 1, 3), axis=1),
        layers.sigmoid_cross_entropy_with_logits(cube, bits, ignore_index=2, normalize=True),
        layers.square_error_cost(x, soft),
        shown=[probabilities],
    )


@program
def similarity_and_accuracy(fluid, layers, job):
    x, y, one = job.floats(-1, 4), job.floats(-1, 4), job.floats(1, 4)
    labels, correct, total = job.ids(4, -1, 1), *[layers.create_tensor("int32") for _ in "ab"]
    shown = [layers.accuracy(x, labels), layers.accuracy(y, labels, 2, correct, total), correct, total]
    return job.train(layers.cos_sim(x, y), layers.cos_sim(x, one), shown=shown)


@variants({"lod_level": 1}, {"lod_level": 2})
def pools(fluid, layers, job, lod_level):
    x, cube = job.floats(-1, 2, lod_level=lod_level), job.floats(-1, 2, 2, lod_level=lod_level)
    pooled = [layers.sequence_pool(x, kind) for kind in ("sum", "AVERAGE", "sqrt", "max")]
    return job.train(*pooled, layers.sequence_first_step(x), layers.sequence_last_step(cube))


@program
def empty_sequences(fluid, layers, job):
    x = job.input([-1, 6], "float32", 1, lambda _: (job.random.normal(size=(5, 6)), [[2, 0, 3, 0]]))
    x = layers.fc(x, 6)
    return job.train(layers.sequence_pool(x, "max", pad_value=1.5), layers.sequence_conv(x, 2))


@program
def sequence_ops(fluid, layers, job):
    x, y, rows = job.floats(-1, 4, lod_level=1), job.floats(-1, 4, lod_level=1), job.floats(-1, 2)
    nested, lengths = job.floats(-1, 1, lod_level=2), job.lengths(1)
    ids = job.ids(2, -1, 1, lod_level=1)
    padded, sizes = layers.sequence_pad(x, layers.fill_constant([1], "float32", 0.5))
    return job.train(
        layers.sequence_conv(x, 2, act="tanh"),
        layers.sequence_conv(x, 2, filter_size=2, padding_start=0, bias_attr=False),
        layers.sequence_conv(x, 1, filter_size=4),
        layers.sequence_softmax(layers.fc(x, 1)),
        layers.sequence_reverse(x),
        layers.sequence_concat([x, y]),
        layers.sequence_expand(rows, x),
        layers.sequence_expand(x, nested, ref_level=0),
        layers.sequence_expand_as(rows, x),
        layers.sequence_reshape(x, 2),
        layers.sequence_slice(x, lengths / 2, (lengths + 1) / 2),
        layers.sequence_scatter(rows, ids, layers.fc(x, 1)),
        layers.sequence_pad(y, layers.fill_constant([4], "float32", 0), maxlen=6)[0],
        layers.sequence_unpad(padded, sizes),
        layers.lod_reset(rows, target_lod=[0, 1, 4]),
        layers.lod_reset(layers.reshape(layers.reshape(y, [-1]), [-1, 4]), x),
        shown=[padded, sizes, layers.sequence_enumerate(ids, 3, 7), layers.sequence_mask(sizes)],
    )


@program
def sequence_ops_on_ids(fluid, layers, job):
    x, keys, ids = job.floats(-1, 2, lod_level=1), job.ids(3, -1, 1), job.ids(3, -1, 1, lod_level=1)
    expanded = [layers.sequence_expand(keys, x), layers.sequence_expand_as(keys, x)]
    others = [layers.sequence_reverse(ids), layers.sequence_concat([ids, ids]), layers.reduce_sum(ids)]
    return job.train(x, shown=[*expanded, *others])


@variants({"padded": False}, {"padded": True})
def crf(fluid, layers, job, padded):
    scores = job.floats(-1, 5, 3) if padded else job.floats(-1, 3, lod_level=1)
    tags = job.ids(3, -1, 5, 1) if padded else job.ids(3, -1, 1, lod_level=1)
    attr, length = fluid.ParamAttr("crfw", learning_rate=0.5), job.lengths(1) if padded else None
    cost = layers.linear_chain_crf(scores, tags, attr, length)
    paths = [layers.crf_decoding(scores, attr, label, length) for label in (None, tags)]
    return job.train(cost, loss=layers.mean(cost), shown=paths)


@program
def feeding(fluid, layers, job):
    inputs = [
        layers.data("label", [1], dtype="int64"),
        layers.data("image", [2, 2]),
        layers.data("words", [1], dtype="int64", lod_level=1),
        layers.data("document", [2], lod_level=2),
        fluid.data("flat", [None], "int32", 1),
    ]
    examples = [
        (1, [1, 2, 3, 4], [5, 6], [[[1, 2]], [[3, 4], [5, 6]]], [7]),
        (0, [4, 3, 2, 1], [7], [[[0, 1]]], [8, 9]),
    ]
    tensors = fluid.DataFeeder(inputs, job.place).feed(examples)
    tensors["listed"] = fluid.create_lod_tensor([[1, 2], [3]], [[2, 1]], job.place)
    tensors["again"] = fluid.create_lod_tensor(tensors["listed"], [[1, 2]], job.place)
    np.random.seed(0)
    tensors["random"] = fluid.create_random_int_lodtensor([LENGTHS[0]], [1], job.place, 2, 5)
    lengths = {
        f"{name} lengths": list(chain(*own.recursive_sequence_lengths())) for name, own in tensors.items()
    }
    return {name: np.array(own) for name, own in {**tensors, **lengths}.items()}


@program
def appended_ops(fluid, layers, job):
    block, x, w = (
        job.main.global_block(),
        job.floats(-1, 2, lod_level=1),
        layers.create_parameter([2, 2], "float32"),
    )

    def append(kind, inputs, **attrs):
        out = block.create_var(dtype="float32")
        block.append_op(type=kind, inputs=inputs, outputs={"Out": out}, attrs=attrs)
        return out

    hidden = append("softsign", {"X": append("mul", {"X": x, "Y": w}, x_num_col_dims=1)})
    total = append("sum", {"X": [hidden, append("scale", {"X": x}, scale=2.0, bias=1.0)]})
    return job.train(
        append("concat", {"X": [total, append("elementwise_sub", {"X": x, "Y": total}, axis=-1)]}, axis=1)
    )

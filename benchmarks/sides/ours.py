"""lodtrain's side of every race."""

import inspect
import math
import time
from collections import Counter
from functools import partial
from unittest import mock

import numpy as np

import lodtrain as lt
from benchmarks import workloads
from benchmarks.workloads import floats
from lodtrain import backends, checkpoint, layers
from lodtrain.data import Batch, load_splits
from lodtrain.graph import Runner, dense, plan
from lodtrain.lod import Level, tensor
from lodtrain.model import Network
from lodtrain.model.forward import Forward
from lodtrain.training import Trainer, load_config

_select = backends.select


def configure(threads):
    global _select
    _select = partial(backends.select, threads=threads)


def describe(device="cpu"):
    return str(_select(device))


def job(job, device="cpu"):
    trainer = Trainer(*workloads.load(job), _select(device))

    def step():
        before = trainer.tokens
        trainer.step()
        return trainer.tokens - before

    return step


def flops_a_token(job):
    """Each weight that every token meets is in three products: one forward and two backward."""
    config, splits = workloads.load(job)
    per_token = ("encoder_",) if config.model["out"].type_name == "classifier" else ("encoder_", "out_w")
    parameters = Network(config, splits.fields).parameters()
    return 6 * sum(
        math.prod(weight.shape)
        for weight in parameters
        if weight.name.startswith(per_token) and weight.shape[1:]
    )


def logits(job, model, **batching):
    return np.concatenate(_inference(job, model, **batching)())


def inference(job, model, **batching):
    run = _inference(job, model, **batching)
    return lambda: sum(map(len, run()))


def _inference(job, model, **batching):
    config, splits = workloads.load(job)
    network, scope = Network(config, splits.fields), lt.Scope()
    for name, values in checkpoint.load(model).parameters.items():
        scope[name] = values
    scores = network.heads["out"].scores
    forward = Forward(network.assembly, _select("cpu"), [scores])
    batches = workloads.sentences(job, **batching)

    def run_batch(ids, lengths):
        batch = Batch({"text": tensor(ids, (Level.from_lengths(lengths),))}, np.arange(len(lengths)))
        return forward(batch, scope).host(scores).rows

    return lambda: [run_batch(*batch) for batch in batches]


def reading(config):
    options = load_config(config)

    def step():
        load_splits(options.data, options.seed)
        return 1

    return step


def whole_run(config, overrides, output):
    def step():
        lt.train(config, overrides, output, overwrite=True)
        return 1

    return step


def layer(hidden, lengths, cell="lstm", device="cpu", **options):
    def build(x):
        if cell == "gru":
            return layers.basic_gru(x, None, hidden, **options)[0]
        return layers.basic_lstm(x, None, None, hidden, **options)[0]

    return _forward_and_backward(build, hidden, lengths, device)


def around_lstm_unit(hidden, lengths, device="cpu"):
    def step(x, h, c):
        h, c = layers.lstm_unit(x, h, c, forget_bias=1.0)
        return h, [h, c]

    return _recurrent(step, hidden, lengths, device)


def layer_norm_lstm(hidden, lengths, device="cpu"):
    """The graph that the YAML of a layer-norm LSTM builds."""

    def step(x, h, c):
        gates = [layers.layer_norm(layers.fc(source, 4 * hidden, bias_attr=False)) for source in (x, h)]
        h, c = layers.lstm_step(layers.sums(gates), c, forget_bias=1.0)
        return h, [h, c]

    return _recurrent(step, hidden, lengths, device)


def expand_concat_fc(hidden, lengths, fused=True, device="cpu"):
    """Half the width is a sequence, and half a vector for each sequence."""

    def build(x, vector):
        if fused:
            return layers.fusion_seqexpand_concat_fc([x, vector], hidden)
        return layers.fc(layers.concat([x, layers.sequence_expand(vector, x)], axis=1), hidden)

    with mock.patch.object(plan, "PASSES", plan.PASSES if fused else []):
        return _forward_and_backward(build, hidden, lengths, device, with_vector=True)


def _recurrent(step, hidden, lengths, device):
    return _forward_and_backward(
        lambda x: layers.recurrent(x, step, [hidden] * 2)[0], hidden, lengths, device
    )


def _forward_and_backward(build, width, lengths, device, with_vector=False):
    """As in training, every step sorts its batch anew and packs weights that have changed."""
    backend, program, scope = _select(device), lt.Program(), lt.Scope()
    with lt.program_guard(program):
        inputs = [layers.data("x", [-1, width], lod_level=1, stop_gradient=False)]
        if with_vector:
            inputs.append(layers.data("vector", [-1, width], lod_level=0, stop_gradient=False))
        out = build(*inputs)
        lt.gradients([out], inputs, [layers.data("given", [-1, out.width], lod_level=1)])
    runner = Runner(program, backend, [out], [*inputs, *program.parameters()])
    rows, given = (backend.to_device(floats(int(lengths.sum()), columns)) for columns in (width, out.width))
    vector = tensor(backend.to_device(floats(len(lengths), width)))

    def step():
        levels = (Level.from_lengths(lengths),)
        feed = {"x": tensor(rows, levels), "given": tensor(given, levels), "vector": vector}
        scope.changed()
        for gradient in runner(feed, scope, training=True)[1].values():
            dense(backend, gradient)
        return 1

    return step


_KINDS = {
    "matrix products": ("matmul", "matmul_lanes", "pack"),
    "time loops": ("lstm_forward", "lstm_backward", "gru_forward", "gru_backward"),
    "softmax": ("log_sum_exp", "scaled_softmax"),
    "update": ("sum_squares", "update"),
}


def profile(function, seconds, **arguments):
    """Each kind of kernel's share of the time of one of this module's steps, largest first."""
    backend, spent = _select("cpu"), Counter()

    def timed(kind, kernel, *inputs):
        started = time.perf_counter()
        result = kernel(*inputs)
        spent[kind] += time.perf_counter() - started
        return result

    for name, kernel in list(vars(backend).items()):
        if inspect.isbuiltin(kernel) or name == "pack":
            kind = next((kind for kind, names in _KINDS.items() if name in names), "other kernels")
            setattr(backend, name, partial(timed, kind, kernel))
    with mock.patch.dict(globals(), _select=lambda device: backend):
        step = globals()[function](**arguments)
    step()
    spent.clear()
    started = time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        step()
    spent["Python and NumPy"] = elapsed - spent.total()
    return {kind: part / elapsed for kind, part in spent.most_common() if part > elapsed / 200}

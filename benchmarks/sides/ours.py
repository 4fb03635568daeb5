"""lodtrain's side of every race."""

import math
import re
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import yaml

import lodtrain as lt
from benchmarks import workloads
from benchmarks.sides import release
from benchmarks.workloads import floats
from lodtrain import backends, layers
from lodtrain.config import parse
from lodtrain.data import load_splits
from lodtrain.graph import Runner, dense, plan
from lodtrain.graph.compile.stretches import obstacle
from lodtrain.lod import Level, tensor
from lodtrain.model import Network
from lodtrain.model.build.assembly import Assembly
from lodtrain.model.build.block import Block, LayerOptions
from lodtrain.training import load_config

_STARTERS = Path(__file__).parents[2] / "configs"
_select = backends.select
scoring = release.scoring


def configure(threads):
    global _select
    _select = partial(backends.select, threads=threads)


def describe(device="cpu"):
    return str(_select(device))


def job(job, device="cpu"):
    return release.job((*job, f"device={device}"))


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


def confidences(job, model, precision, alone):
    """Each test sentence's highest probability."""
    loaded = _load(model, precision)
    return [record["out"]["probability"] for texts in _calls(job, alone) for record in loaded.predict(texts)]


def predict(job, model, alone, precision="float32", cold=False, count=None, threads=None):
    """A pass over the test set, as one list in the file's order or as a call for each sentence."""
    calls, loaded = _calls(job, alone, count), None

    def load():
        nonlocal loaded
        loaded = _load(model, precision, threads)
        loaded.predict([""])  # compiles the plan and packs the weights, as ONNX Runtime does when it loads

    def step():
        return sum([len(loaded.predict(texts)) for texts in calls])

    load()
    if cold:
        step.reset = load
    return step


def in_turn(job, model, copies, threads):
    models, calls = [_load(model, "float32", threads) for _ in range(copies)], _calls(job, True, 32)
    return lambda: sum([len(loaded.predict(texts)) for texts in calls for loaded in models])


def _load(model, precision, threads=None):
    return lt.load(model, "cpu", threads or _select("cpu").threads, precision)


def test_metrics(model, precision):
    return _load(model, precision).evaluate()["metrics"]["out"]


def _calls(job, alone, count=None):
    texts = workloads.texts(job)[:count]
    return [[text] for text in texts] if alone else [texts]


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


def starter(name, hidden, lengths, device="cpu"):
    """The cell of a starter in configs/, which is 32 wide there, with every size scaled to match `hidden`."""
    text = (_STARTERS / f"{name}.yaml").read_text(encoding="utf-8")
    text = re.sub(r"(?<=size: )\d+", lambda size: str(int(size[0]) * hidden // 32), text)
    cell = parse(yaml.safe_load(text)["model"]["encoder"], LayerOptions, name)

    def build(x):
        out = Block(Assembly(x.program, {}, False, False), {"encoder": cell}, {"embed": x}).last()
        assert not any(map(obstacle, x.program.nodes)), "the cell must run natively"
        return out

    return _forward_and_backward(build, hidden, lengths, device)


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
    fixed = {"vector": vector, "@examples": tensor(np.arange(len(lengths))[:, None])}

    def step():
        levels = (Level.from_lengths(lengths),)
        feed = {"x": tensor(rows, levels), "given": tensor(given, levels), **fixed}
        scope.changed()
        for gradient in runner(feed, scope, training=True)[1].values():
            dense(backend, gradient)
        return 1

    return step

"""The cells in configs/ compute their papers' equations, in a native loop."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from lodtrain import Scope, backends
from lodtrain.graph.compile.stretches import obstacle
from lodtrain.inference import Model
from lodtrain.ops.linear import Linear
from lodtrain.ops.recurrent.op import Recurrent
from tests.model.building import build, examples

CONFIGS = Path(__file__).parents[2] / "configs"


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gates(p, layer, x, h):
    return np.split(np.r_[x, h] @ p[f"{layer}_w"] + p[f"{layer}_b"], 4)


def lstm(p, layer, x, h, c):
    i, f, o, z = gates(p, layer, x, h)
    c = sigmoid(f + 1) * c + sigmoid(i) * np.tanh(z)
    return sigmoid(o) * np.tanh(c), c


def peephole_lstm(p, x, h, c):
    i, f, o, z = gates(p, "wx", x, h)
    c = sigmoid(f + p["peep_f_w"] * c + 1) * c + sigmoid(i + p["peep_i_w"] * c) * np.tanh(z)
    return sigmoid(o + p["peep_o_w"] * c) * np.tanh(c), c


def projected_lstm(p, x, r, c):
    h, c = lstm(p, "gates", x, r, c)
    return h @ p["projected_w"], c


def zoneout(p, x, h, c):
    new_h, new_c = lstm(p, "new", x, h, c)
    return 0.05 * h + 0.95 * new_h, 0.5 * c + 0.5 * new_c


def slstm(p, x, h, c, n, _):
    """Without the running maximum, which must cancel."""
    i, f, o, z = gates(p, "wx", x, h)
    c, n = sigmoid(f) * c + np.exp(i) * np.tanh(z), sigmoid(f) * n + np.exp(i)
    return sigmoid(o) * c / n, c, n, None


def min_gru(p, x, h):
    z = sigmoid(x @ p["z_w"] + p["z_b"])
    return [(1 - z) * h + z * (x @ p["candidate_w"] + p["candidate_b"])]


def starter(folder, name):
    layers = yaml.safe_load((CONFIGS / f"{name}.yaml").read_text(encoding="utf-8"))["model"]
    layers["out"]["target"] = "topic"
    return build(folder, yaml.safe_dump(layers, sort_keys=False))[0]


@pytest.mark.parametrize("step", [peephole_lstm, projected_lstm, zoneout, slstm, min_gru])
def test_a_starter_computes_its_equations_natively(step, tmp_path):
    network, scope, generator = starter(tmp_path, step.__name__), Scope(), np.random.default_rng(0)
    assert not any(map(obstacle, network.program.nodes))
    for parameter in network.parameters():
        scope[parameter.name] = generator.uniform(-0.6, 0.6, parameter.shape).astype(np.float32)
    weights = {name.removeprefix("encoder_fw_"): array for name, array in scope.items()}
    model = Model(network, scope, backends.select("cpu", 1))
    inputs, outputs = (model.predict(examples(7), layer=name) for name in ("embed", "encoder"))
    for given, found in zip(inputs, outputs, strict=True):
        states = [np.zeros(memory.size) for memory in network.config.model["encoder"].memories.values()]
        for x, row in zip(given["embed"], found["encoder"], strict=True):
            states = step(weights, np.array(x), *states)
            np.testing.assert_allclose(row, states[0], atol=1e-5)


@pytest.mark.parametrize(("name", "count"), [("min_gru", 0), ("slstm", 1)])
def test_only_a_product_of_a_memory_is_in_the_loop(name, count, tmp_path):
    (op,) = (node.op for node in starter(tmp_path, name).program.nodes if isinstance(node.op, Recurrent))
    assert sum(isinstance(node.op, Linear) for node in op.step.nodes) == count

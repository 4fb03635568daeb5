"""The kernels that are generated for a cell, on both of their paths."""

import math
import re
from functools import partial
from pathlib import Path

import pytest
import yaml

from lodtrain import layers
from lodtrain.backends.cuda import estimates
from lodtrain.config import parse
from lodtrain.layers.declare import apply
from lodtrain.model.build.assembly import Assembly
from lodtrain.model.build.block import Block, LayerOptions
from lodtrain.ops.loss import SoftmaxCrossEntropy
from tests.cuda.compare import REAL, assert_equals_the_reference
from tests.cuda.emulator import H100
from tests.cuda.strict import events
from tests.ops.case import Case, Floats, Ids
from tests.ops.checks import ALL_EMPTY, MANY, RAGGED
from tests.ops.test_random_steps import WIDTH, random_step

CONFIGS = Path(__file__).parents[2] / "configs"
PATHS = {"cell_persistent": math.inf, "cell_stepwise": -1}  # with a time of the second that leads to each


def take(path, monkeypatch):
    monkeypatch.setattr(estimates, "stepwise", lambda *_: PATHS[path])


def starter(path, size):
    """Its cell and the GRU before it, if any. There they have 32 units, and here `size`."""
    text = re.sub(r"(?<=size: )\d+", lambda found: str(int(found[0]) * size // 32), path.read_text())
    model = yaml.safe_load(text)["model"]
    model["encoder"].setdefault("input", "embed")
    own = {name: parse(model[name], LayerOptions, name) for name in ("encoder", "reader") if name in model}

    def build(embed, words):
        program, keys = embed.program, embed.program.example_keys
        assembly, program.example_keys = Assembly(program, {}, False, False), keys
        return Block(assembly, own, {"words": words, "embed": embed}).last()

    return Case(path.stem, build, None, (Floats(size), Floats(size, lengths=lambda n: (2 * n + 1) % 12)))


def drawn(seed, size):
    def build(x, h, c, static):
        out, lasts = layers.recurrent(x, random_step(seed), [h, c], [static], seed % 2 == 1)
        return [out, *lasts]

    return Case(f"seed {seed}", build, None, (Floats(WIDTH), *[Floats(WIDTH, depth=0)] * 3))


def with_ids(size):
    """A lookup and a loss that differ from step to step, so that ids pass through the frame."""

    def step(x, h, label):
        h = layers.fc([x, h, layers.embedding(label, [5, 4], word_dropout=0.3)], size, act="tanh")
        return apply(SoftmaxCrossEntropy(), layers.fc(h, 5), label), [h]

    def build(x, labels):
        return layers.recurrent(x, step, [size], [labels])[0]

    return Case("ids", build, None, (Floats(3), Ids(5, 1, depth=0)))


STARTERS = [it for it in sorted(CONFIGS.glob("*.yaml")) if "type: recurrent" in it.read_text()]
CELLS = {it.stem: partial(starter, it) for it in STARTERS} | {"ids": with_ids}
CELLS |= {f"seed {seed}": partial(drawn, seed) for seed in range(16)}


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    "name", [pytest.param(it, marks=() if it == "seed 3" else pytest.mark.slow) for it in CELLS]
)
def test_a_cell_equals_numpy(name, path, gpu, monkeypatch):
    take(path, monkeypatch)
    assert_equals_the_reference(CELLS[name](13), MANY, ALL_EMPTY, reference_dtype="float32")
    assert REAL or {it for it in PATHS if events[it]} == {path}


@pytest.mark.slow
@pytest.mark.parametrize("size", [128, 300])
def test_weights_that_shared_memory_holds_only_in_part(size, gpu, monkeypatch):
    take("cell_persistent", monkeypatch)
    assert_equals_the_reference(CELLS["minimal_gru"](size), RAGGED, reference_dtype="float32")
    assert_equals_the_reference(CELLS["layer_norm_lstm"](size), RAGGED, reference_dtype="float32")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limits", "size", "path"),
    [
        (H100, 128, "cell_persistent"),
        (H100, 512, "cell_stepwise"),
        ({"shared_bytes": 8192}, 128, "cell_stepwise"),
    ],
    ids=["weights that fit", "large weights", "a frame that does not fit"],
)
def test_the_path_follows_the_size(limits, size, path, emulate):
    emulate(**limits)
    assert_equals_the_reference(CELLS["layer_norm_lstm"](size), [6], reference_dtype="float32")
    assert {it for it in PATHS if events[it]} == {path}
    if path == "cell_stepwise":  # for two directions, in a run forward and a run forward and back
        assert events[path] == 2 * 3 * (1 + 6)

"""Both paths of the time loops, on GPUs of several sizes, and the check that guards the persistent one."""

from functools import partial

import pytest

from lodtrain import layers
from lodtrain.backends.cuda import loops
from tests.cuda.compare import REAL, assert_equals_the_reference
from tests.cuda.emulator import A100, H100
from tests.cuda.strict import events
from tests.ops.case import Case, Floats
from tests.ops.checks import MANY, RAGGED

CELLS = {
    "lstm": (layers.basic_lstm, 2),
    "gru": (layers.basic_gru, 1),
    "gru with reset_after": (partial(layers.basic_gru, reset_after=True), 1),
}


def layer(cell, size, both=True):
    function, kinds = CELLS[cell]

    def build(x, *states, dtype):
        options = {"recurrent_dropout": 0.3, "weight_dropout": 0.2, "dtype": dtype}
        return function(x, *states, size, bidirectional=both, **options)

    return Case(cell, build, None, (Floats(5), *[Floats(1 + both, size, depth=0, axis=1)] * kinds))


@pytest.fixture
def paths(monkeypatch):
    """What the loops of a test ran as, trials apart: "stepwise", or a persistent launch's (slices, teams)."""
    taken = set()

    def watch(name, describe):
        method = getattr(loops.Loop, name)

        def watched(loop, *arguments):
            if loop.level.lengths.tolist() != loops._TRIAL_LENGTHS:
                taken.add(describe(*arguments))
            method(loop, *arguments)

        monkeypatch.setattr(loops.Loop, name, watched)

    watch("stepwise", lambda *_: "stepwise")
    watch("persistent", lambda device, layout: (layout.slices, layout.teams))
    return taken


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize(
    ("limits", "size", "path"),
    [
        ({}, 13, (1, 3)),
        ({"processors": 12}, 61, (2, 3)),
        ({"processors": 16, "shared_bytes": 24 * 1024}, 61, (4, 2)),
        ({"processors": 2}, 61, "stepwise"),
        ({"processors": 32, "cooperative": False}, 61, "stepwise"),
        ({"shared_bytes": 2 * 1024}, 13, "stepwise"),
    ],
    ids=str,
)
@pytest.mark.slow
def test_the_path_follows_the_limits_and_is_right(cell, limits, size, path, emulate, paths, caplog):
    emulate(**limits)
    assert_equals_the_reference(layer(cell, size), MANY[:15])
    assert paths == {path}
    assert not caplog.records


def test_a_large_batch_takes_the_stepwise_path(emulate, paths):
    emulate(processors=2)
    assert_equals_the_reference(layer("lstm", 5), [2, 1] * 99)
    assert paths == {"stepwise"}


@pytest.mark.slow
@pytest.mark.parametrize("limits", [H100, A100], ids=["H100", "A100"])
@pytest.mark.parametrize("size", [64, 128, 256])
def test_real_limits_keep_usual_sizes_on_the_chip(limits, size, emulate, paths, caplog):
    emulate(**limits)
    assert_equals_the_reference(layer("lstm", size), RAGGED)
    assert paths == {({64: 1, 128: 16, 256: 32 if limits is H100 else 16}[size], 2)}
    assert not caplog.records


@pytest.mark.slow
@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("size", [64, 128, 200, 256, 515, 1024] if REAL else [67])
@pytest.mark.parametrize("both", [False, True])
def test_a_usual_batch(cell, size, both, gpu):
    assert_equals_the_reference(layer(cell, size, both), [*MANY, 40, *MANY[:10]])


@pytest.mark.parametrize("cell", ["lstm", "gru"])
@pytest.mark.slow
def test_each_pair_of_activations_has_its_own_kernel(cell, gpu):
    function, kinds = CELLS[cell]
    for gate, activation in ("sigmoid", "relu"), ("tanh", "identity"):

        def build(x, dtype, gate=gate, activation=activation):
            return function(x, *[None] * kinds, 6, gate_activation=gate, activation=activation, dtype=dtype)

        assert_equals_the_reference(Case(cell, build, None, (Floats(5),)), RAGGED)


def test_a_persistent_kernel_is_checked_once_for_a_shape_class(emulate):
    emulate()
    assert_equals_the_reference(layer("lstm", 6), RAGGED)
    trial = events["layer_stepwise"]
    assert_equals_the_reference(layer("lstm", 6), MANY)
    assert events["layer_stepwise"] == trial > 0
    assert_equals_the_reference(layer("lstm", 7), RAGGED)
    assert events["layer_stepwise"] == 2 * trial


def test_a_wrong_persistent_kernel_is_reported_and_not_used(emulate, monkeypatch, caplog):
    emulate()
    right, backward = loops.Loop.persistent, []

    def wrong(loop, *arguments):
        right(loop, *arguments)
        if loop.backward:
            backward.append(True)
            loop.sides[1].gates[3, 2] += 0.01

    monkeypatch.setattr(loops.Loop, "persistent", wrong)
    assert_equals_the_reference(layer("gru", 6), RAGGED)
    assert_equals_the_reference(layer("gru", 6), MANY)
    (warning,) = caplog.messages
    assert "persistent GruBackward kernel disagrees" in warning and "hidden size 6" in warning
    assert backward == [True]  # the trial's

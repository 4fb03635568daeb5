"""Every op's case, every conformance vector, and whole programs, through the CUDA backend."""

import pytest

from lodtrain import backends, fluid
from tests.conformance.replay import Vector, assert_close, names, replay
from tests.cuda.compare import assert_equals_the_reference, on_the_gpu
from tests.fluid.record import PROGRAMS
from tests.fluid.test_recorded import assert_as_recorded
from tests.graph.test_random_programs import assert_equals_numpy
from tests.ops.case import discover
from tests.ops.checks import ALL_EMPTY, MANY, RAGGED

CASES = discover()


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_op_in_float32(name, gpu):
    assert_equals_the_reference(CASES[name], MANY, ALL_EMPTY)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_op_in_float64(name, gpu):
    assert_equals_the_reference(CASES[name], RAGGED, [4], [], dtype="float64")


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in names() if "quirk" not in Vector(name).meta])
def test_equals_fluid(name, gpu):
    vector = Vector(name)
    with on_the_gpu():
        outputs, gradients, _ = replay(vector)
    for key, expected in vector.outputs.items():
        assert_close(outputs[key], expected, key)
    for key, expected in vector.gradients.items():
        assert_close(gradients[key], expected, f"{key}@GRAD")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*as in Fluid")
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_fluid_program_on_a_cuda_place(name, gpu, monkeypatch):
    monkeypatch.setattr(fluid, "CPUPlace", lambda: fluid.CUDAPlace(0))
    assert_as_recorded(name)


@pytest.mark.parametrize("seed", [0, *(pytest.param(it, marks=pytest.mark.slow) for it in range(1, 16))])
def test_a_random_program_equals_numpy(seed, gpu):
    assert_equals_numpy(seed, backends.select("cuda"))

"""The stand-ins can fail: they catch the mistakes that they are there to catch."""

import numpy as np
import pytest

from lodtrain.backends.cuda.device import Device, Kernel, from_file
from tests.cuda import emulator, strict

MISTAKES = """
#include "common.cuh"
KERNEL(past_the_end, Matrix out) { it.out(threadIdx.x + 1) = 0; }
KERNEL(past_shared_memory, Matrix out) { shared_memory[4 * blockDim.x] = 0; }
KERNEL(skips_a_barrier, Matrix out) { if (threadIdx.x) __syncthreads(); }
KERNEL(skips_a_shuffle, Matrix out) { if (threadIdx.x) from_lane(1, 1); }
KERNEL(meets_alone, Matrix out) { meet(*(unsigned *)it.out.data); }
KERNEL(lacks_a_barrier, Matrix out) {
    real *shared = (real *)shared_memory;
    shared[threadIdx.x] = warp_sum(1);
    it.out(threadIdx.x) = shared[(warp_sum(1) + threadIdx.x) % blockDim.x];
}
"""


@pytest.fixture
def run(emulate):
    device = Device(emulate(), 0)
    out = device.xp.zeros(64, np.float32)

    def run(name):
        device.launch(
            Kernel(name, MISTAKES), out, (1 + (name == "meets_alone"),), 64, device.packed(out), 4 * 64
        )
        return out.held

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("past_the_end", "out of bounds"),
        ("past_shared_memory", "past the shared memory"),
        ("skips_a_barrier", "skipped a barrier"),
        ("skips_a_shuffle", "skipped a shuffle"),
        ("meets_alone", "never comes"),
    ],
)
def test_a_mistake_in_a_kernel_fails_its_launch_and_all_later_calls(name, message, run):
    with pytest.raises(RuntimeError, match=message):
        run(name)
    with pytest.raises(RuntimeError, match=message):
        strict.functions()["asnumpy"](np.ones(1))


@pytest.mark.slow
def test_a_missing_barrier_gives_nan(run):
    assert np.isnan(run("lacks_a_barrier")).any()


def test_a_missing_argument_fails_the_launch(emulate):
    device = Device(emulate(), 0)
    out = device.empty((2, 2), np.float32)
    with pytest.raises(AssertionError):
        device.each_entry(from_file("rows.cu", "merge_rows"), out, out, out)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda xp, there, here: there + here,
        lambda xp, there, here: here * there,
        lambda xp, there, here: here.__iadd__(there),
        lambda xp, there, here: there.__setitem__(..., here),
        lambda xp, there, here: here.__setitem__(..., there),
        lambda xp, there, here: np.asarray(there),
        lambda xp, there, here: np.exp(there),
        lambda xp, there, here: np.concatenate([there, there]),
        lambda xp, there, here: xp.concatenate([there, here]),
        lambda xp, there, here: there.max(initial=0),
    ],
)
def test_device_arrays_do_not_mix_with_numpy(mistake):
    xp = emulator.cupy({})
    with pytest.raises(TypeError):
        mistake(xp, xp.ones(3), np.ones(3))


@pytest.mark.parametrize("read", [lambda x: float(x.sum()), lambda x: bool(x[0]), lambda x: x[x > 0]])
def test_reading_a_value_counts_as_a_wait(read):
    x, before = emulator.cupy({}).ones(3), strict.events["wait"]
    read(x)
    assert strict.events["wait"] == before + 1


@pytest.mark.parametrize(
    ("work", "calls"),
    [
        (lambda xp, x: x[1:].reshape(1, 2).T.astype(x.dtype, copy=False), {}),
        (lambda xp, x: (x + 1).astype("f").sum(), {"array operations": 3}),
        (lambda xp, x: x.__setitem__(..., x[[2, 1, 0]]), {"array operations": 2}),
        (lambda xp, x: xp.asnumpy(xp.asarray(np.ones(1))), {"copies": 2}),
    ],
)
def test_work_counts_as_calls_and_views_do_not(work, calls):
    xp = emulator.cupy({})
    x = xp.ones(3)
    strict.reset()
    work(xp, x)
    assert strict.calls == calls

"""Choosing a device, and what a user is told when a GPU cannot be had."""

import subprocess
import sys

import numpy as np
import pytest

from lodtrain import backends
from lodtrain.backends import driver
from lodtrain.errors import UserError
from tests.cuda import emulator
from tests.cuda.strict import events


def raising(error):
    def fail(*arguments, **options):
        raise error

    return fail


def without_cupy(cupy, patch):
    patch.setitem(sys.modules, "cupy", None)


def with_a_cuda_12_driver(cupy, patch):
    without_cupy(cupy, patch)
    patch.setattr(driver, "cuda_version", lambda: 12)


def on_a_gpu_of(capability):
    return lambda cupy, patch: patch.setattr(
        cupy.cuda, "Device", emulator.cupy({}, capability=capability).cuda.Device
    )


FAULTS = [
    (without_cupy, r"CuPy is not installed. Run: pip install 'lodtrain\[cuda13\]'"),
    (with_a_cuda_12_driver, r"lodtrain\[cuda12\]"),
    (lambda cupy, patch: patch.setattr(driver, "cuda_version", lambda: 11), "Install a newer driver"),
    (
        lambda cupy, patch: patch.setattr(
            cupy.cuda.runtime, "getDeviceCount", raising(RuntimeError("NoDevice"))
        ),
        r"finds no GPU \(NoDevice\). Check nvidia-smi",
    ),
    (
        lambda cupy, patch: patch.setattr(cupy, "RawModule", raising(ImportError("no libnvrtc\nand more"))),
        r"does not work \(no libnvrtc\).*pip install",
    ),
    (on_a_gpu_of("61"), "compute capability 6.1, and the kernels need 7.0"),
    (on_a_gpu_of("70"), r"CUDA 13 does not compile .* 7.0. .*pip install 'lodtrain\[cuda12\]'"),
    (lambda cupy, patch: patch.setattr(cupy, "empty", raising(MemoryError())), "memory is full"),
    (
        lambda cupy, patch: patch.setattr(cupy.cuda.cublas, "gemmStridedBatchedEx", lambda *_: None),
        "came out wrong",
    ),
]


@pytest.mark.parametrize(("fault", "message"), FAULTS)
def test_cuda_says_what_is_missing_and_auto_says_why_it_uses_the_cpu(
    fault, message, emulate, monkeypatch, caplog
):
    fault(emulate(), monkeypatch)
    with pytest.raises(UserError, match=f"device 'cuda': .*{message}") as refusal:
        backends.select("cuda")
    assert backends.select("auto").device == "cpu"
    assert caplog.messages == [str(refusal.value).replace("device 'cuda': ", "Using the CPU, since ")]


def test_cuda_12_takes_compute_capability_7_0(emulate, monkeypatch):
    monkeypatch.setattr(emulate(capability="70").cuda.nvrtc, "getVersion", lambda: (12, 9))
    assert backends.select("cuda").device == "cuda:0"


def test_without_a_driver(emulate, monkeypatch, caplog):
    emulate()
    monkeypatch.setattr(driver, "cuda_version", lambda: None)
    with pytest.raises(UserError, match="no NVIDIA driver"):
        backends.select("cuda:0")
    assert backends.select("auto").device == "cpu"
    assert not caplog.records


def test_without_a_driver_auto_imports_nothing_of_cuda():
    script = (
        "import sys; from lodtrain import backends; backends.driver.cuda_version = lambda: None;"
        "backends.select('auto'); print([it for it in sys.modules if 'cupy' in it or 'cuda' in it])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


def test_auto_takes_a_gpu_unless_cpu_kernels_are_named(emulate, monkeypatch):
    emulate()
    assert str(backends.select("auto")) == "device cuda:0, emulated GPU"
    monkeypatch.setenv("LODTRAIN_KERNELS", "numpy")
    assert backends.select("auto").device == "cpu"


def test_a_gpu_that_is_not_there(gpu):
    with pytest.raises(UserError, match=r"device 'cuda:99': there .* counted from cuda:0"):
        backends.select("cuda:99")


@pytest.mark.parametrize(
    ("options", "dtype", "used"), [({}, "f", 0), ({"tf32": True}, "f", 1), ({"tf32": True}, "d", 0)]
)
def test_tf32_is_used_only_on_request(options, dtype, used, emulate):
    emulate()
    backend = backends.select("cuda", **options)
    x = backend.to_device(np.ones((2, 2), dtype))
    backend.product(x, x)
    backend.total(x)
    assert events["tf32"] == used


def test_a_gpu_has_only_float32(emulate, caplog):
    emulate()
    caplog.set_level("INFO")
    with pytest.raises(UserError, match="the precision bfloat16 needs the CPU"):
        backends.select("cuda", precision="bfloat16")
    assert backends.select("auto", precision="int8").device == "cpu"
    assert backends.select("auto", precision="auto").device == "cuda:0"
    assert caplog.messages == ["precision auto: float32, the only one on the device cuda:0"]

"""NVRTC needs no GPU, so every kernel is compiled for real ones."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from lodtrain import backends
from lodtrain.backends.cuda import device, kernels
from lodtrain.backends.cuda.rowwise import ROWWISE
from tests.cuda import emulator, strict, test_cells, test_kernels
from tests.cuda.compare import assert_equals_the_reference

pytest.importorskip("nvidia", reason="needs the nvidia-cuda-nvrtc wheel")
cupy = pytest.importorskip("cupy")
cupy.cuda.nvrtc.getVersion()  # loads it, which needs the real CuPy in its place

WRITTEN = [device.from_file(it.name, it.stem) for it in sorted(Path(device.__file__).parent.glob("*.cu"))]
WRITTEN += [
    device.from_file(
        "loops.cuh", f"{cell}{way}{after}", CELL=cell + way, GATE=1, ACTIVATION=2, RESET_AFTER=after
    )
    for cell, after in [("Lstm", 0), ("Gru", 0), ("Gru", 1)]
    for way in ("Forward", "Backward")
]


def compiled(code, options, architecture):
    nvrtc = cupy.cuda.nvrtc
    program = nvrtc.createProgram(code, "kernel.cu", [], [])
    try:  # -ftz is what CuPy adds
        nvrtc.compileProgram(program, [*options, "-ftz=true", f"-arch={architecture}", "--ptxas-options=-v"])
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    result = nvrtc.getProgramLog(program), nvrtc.getPTX(program).decode(), nvrtc.getCUBIN(program)
    nvrtc.destroyProgram(program)
    return result


def assert_compile_cleanly(sources):
    """With no warning, no spill and no atomic float."""
    with ThreadPoolExecutor() as pool:
        builds = [pool.submit(compiled, *it, target) for it in sources for target in ("sm_80", "sm_90")]
    assert builds
    for log, ptx, binary in (it.result() for it in builds):
        assert "warning" not in log, log
        assert set(re.findall(r"(\d+) bytes (?:spill|stack)", log)) == {"0"}, log
        assert binary.startswith(b"\x7fELF")
        assert ".entry" in ptx
        assert not re.search(r"\b(atom|red)\.\S*f(32|64)", ptx)
        assert ".local" not in ptx  # an argument or array that was copied to slow memory


@pytest.mark.slow
@pytest.mark.parametrize("kernel", WRITTEN, ids=lambda it: it.name)
def test_a_written_kernel(kernel):
    assert_compile_cleanly([(device.source(kernel.code), device.options(it)) for it in ("float", "double")])


@pytest.mark.slow
@pytest.mark.parametrize("real", ["float", "double"])
@pytest.mark.parametrize("width", [1, 4])
def test_the_update(real, width):
    kernel = device.from_file(
        "update.cuh", "", SEGMENTS=3, WIDTH=width, BLOCKS=kernels.UPDATE_BLOCKS[real[0]]
    )
    assert_compile_cleanly([(device.source(kernel.code), device.options(real))])


@pytest.mark.slow
@pytest.mark.parametrize("name", ROWWISE)
def test_a_rowwise_kernel(name, emulate):
    emulate()
    backend = backends.select("cuda")
    getattr(backend, name)(*test_kernels.on_the_device(backend, test_kernels.ARGUMENTS[name]))
    (code,) = (code for code, _ in emulator.sources if f"KERNEL({name}," in code)
    assert_compile_cleanly([(code, device.options(it)) for it in ("float", "double")])


@pytest.mark.slow
@pytest.mark.parametrize("name", test_cells.CELLS)
def test_the_generated_kernels_of_a_cell(name, emulate, monkeypatch):
    """For an H100's shared memory, on both paths, with the fused runs around them."""
    emulate(**emulator.H100)
    for path in test_cells.PATHS:
        test_cells.take(path, monkeypatch)
        assert_equals_the_reference(test_cells.CELLS[name](128), [2, 1], reference_dtype="float32")
    assert_compile_cleanly([it for it in emulator.sources if re.search(r"KERNEL\((cell_|fused)", it[0])])


@pytest.mark.slow
def test_the_stand_in_claims_nothing_that_cupy_lacks():
    fake = emulator.cupy({})
    assert [it for it in vars(fake) if not hasattr(cupy, it)] == []
    assert [it for it in vars(strict.Strict) if it[0] != "_" and not hasattr(cupy.ndarray, it)] == ["held"]
    assert [it for it in vars(fake.cuda.runtime) if not hasattr(cupy.cuda.runtime, it)] == []
    assert [it for it in dir(fake.cuda.Device(0)) if it[0] != "_" and not hasattr(cupy.cuda.Device, it)] == []
    assert [
        it for it in fake.cuda.Device(0).attributes if not hasattr(cupy.cuda.runtime, f"cudaDevAttr{it}")
    ] == []
    assert {it: getattr(cupy.cuda.runtime, it) for it in emulator.RUNTIME} == emulator.RUNTIME
    assert hasattr(cupy.cuda.nvrtc, "getVersion") and hasattr(cupy.cuda.MemoryPointer, "mem")
    assert hasattr(cupy.RawKernel, "kernel") and hasattr(cupy.RawKernel, "max_dynamic_shared_size_bytes")

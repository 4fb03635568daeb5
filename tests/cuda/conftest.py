"""With REAL_GPU=1, the tests that take `gpu` run on a real one. Those that need the emulator skip."""

from functools import partial

import pytest

from lodtrain import backends
from lodtrain.backends.cuda import gpu as gpu_backend
from lodtrain.errors import UserError
from tests.cuda import emulator
from tests.cuda.compare import REAL


@pytest.fixture(scope="session", autouse=True)
def real_gpu():
    if REAL:
        try:
            backends.select("cuda")
        except UserError as error:
            pytest.exit(str(error), 1)


@pytest.fixture(scope="session")
def compiler(request, tmp_path_factory):
    if REAL:
        pytest.skip("needs the emulator")
    cache = getattr(request.config, "cache", None)
    return emulator.Compiler(cache.mkdir("cuda") if cache else tmp_path_factory.mktemp("cuda"))


@pytest.fixture(autouse=True)
def gpu_is_faster(monkeypatch):
    """Neither an emulator nor these small models would make `auto` take it."""
    monkeypatch.setattr(
        gpu_backend, "seconds_a_run", lambda backend, rehearsal: 1 + (backend.device == "cpu")
    )


@pytest.fixture
def emulate(compiler, monkeypatch):
    """A function that puts an emulated GPU with the given limits in CuPy's place."""
    return partial(emulator.install, monkeypatch, compiler)


@pytest.fixture
def gpu(request, caplog):
    """Makes the device `cuda` usable. No test may pass by falling back from a persistent kernel."""
    if not REAL:
        request.getfixturevalue("emulate")()
    yield
    assert not [it.message for it in caplog.get_records("call") if "disagrees" in it.message]

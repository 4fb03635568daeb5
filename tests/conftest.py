import os
import signal
import sys
from contextlib import ExitStack
from unittest import mock

import pytest
from hypothesis import settings

from lodtrain.backends import native
from lodtrain.backends.cores import usable_cores
from lodtrain.data import FieldOptions
from lodtrain.data.options import FORMATS
from lodtrain.data.readers import Reader
from lodtrain.graph import Op
from lodtrain.layers.declare import DECLARED
from lodtrain.model import LayerOptions
from lodtrain.model.heads.custom import LOSSES, METRICS

# The same examples on every run and machine, and no clock.
settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_configure(config):
    # NumPy's BLAS can raise this flag on a small product of finite numbers, depending on what ran before it.
    config.addinivalue_line("filterwarnings", "ignore:invalid value encountered in matmul:RuntimeWarning")
    if workers := getattr(config.option, "numprocesses", None):
        # lodtrain, BLAS and PyTorch follow this, in the workers and in the processes that they start.
        os.environ["OMP_NUM_THREADS"] = str(max(usable_cores() // workers, 1))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """xdist's own count ignores a container's quota."""
    return usable_cores()


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """No test may write to the user's cache folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(params=["numpy", *native.builds()])
def kernels(request, monkeypatch):
    """Runs a test once for each set of kernels that this machine has."""
    monkeypatch.setenv("LODTRAIN_KERNELS", request.param)
    return request.param


@pytest.fixture(autouse=True, scope="session")
def _ctrl_c_is_heard():
    """A shell starts a background job with SIGINT ignored, and the commands under test would inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def own_registries():
    """What a test declares, other tests must not see."""
    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(Op, "registry", []))
        types = (DECLARED, LayerOptions.members, FieldOptions.members, Reader.by_name, FORMATS)
        for registry in (*types, METRICS, LOSSES):
            stack.enter_context(mock.patch.dict(registry))
        yield
    for name in [name for name in sys.modules if name.startswith("lodtrain_plugin_")]:
        del sys.modules[name]

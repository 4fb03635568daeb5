import pytest

from lodtrain import backends
from lodtrain.backends import native


@pytest.fixture(params=list(native.builds()))
def backend(request, monkeypatch):
    """Each native build that this machine runs."""
    monkeypatch.setenv("LODTRAIN_KERNELS", request.param)
    return backends.select("cpu", threads=2)

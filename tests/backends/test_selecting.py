import os
import shutil
import sys
import sysconfig

import numpy as np
import pytest

from lodtrain import UserError, backends
from lodtrain.backends import native

COMPILER = (os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc").split()[0]


@pytest.fixture(autouse=True)
def no_choice(monkeypatch):
    monkeypatch.delenv("LODTRAIN_KERNELS", raising=False)


@pytest.mark.skipif(not shutil.which(COMPILER), reason="needs a C compiler")
def test_the_widest_build_that_the_processor_runs_is_the_default():
    assert native.builds(), "the kernels did not compile. `pip install -v -e .` shows why"
    runnable = [*filter(native.builds()["portable"].cpu_supports, ["avx512", "avx2"]), "portable"]
    assert list(native.builds()) == runnable
    assert str(backends.select("cpu", 2)) == f"device cpu, native {runnable[0]} kernels, 2 threads"


def test_the_environment_chooses_the_kernels(kernels):
    assert backends.select("cpu").kernels in (kernels, f"native {kernels}")
    assert backends.select("cpu", dtype="float64").kernels == "numpy"


def test_unknown_kernels_are_refused(monkeypatch):
    monkeypatch.setenv("LODTRAIN_KERNELS", "nunpy")
    with pytest.raises(UserError, match=r"LODTRAIN_KERNELS: there are no 'nunpy' kernels.*'numpy'"):
        backends.select("cpu")


@pytest.mark.parametrize("threads", [-1, 1.5, "2"])
def test_threads_that_are_no_count_are_refused(threads):
    with pytest.raises(UserError, match="threads must be a whole number"):
        backends.select("cpu", threads)


def test_an_install_without_a_compiler_computes_and_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "lodtrain.backends._portable", None)  # so that importing it fails
    monkeypatch.setattr(native, "builds", native.builds.__wrapped__)
    backend = backends.select("cpu")
    assert "numpy (slow: reinstall with a C compiler" in str(backend)
    assert backend.product(np.float32([[1, 2]]), np.float32([[3], [4]])).item() == 11
    monkeypatch.setenv("LODTRAIN_KERNELS", "avx2")
    with pytest.raises(UserError, match="there are no 'avx2' kernels on this machine"):
        backends.select("cpu")

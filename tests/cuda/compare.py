"""Holding the CUDA backend to the NumPy reference."""

import os
import warnings
from contextlib import contextmanager
from unittest import mock

import numpy as np

import lodtrain as lt
from tests.cuda.strict import events
from tests.ops.case import Built

REAL = os.environ.get("REAL_GPU") == "1"
TOLERANCES = {"float32": 2e-5, "float64": 1e-10}


@contextmanager
def on_the_gpu():
    """The helpers that all op tests share ask for the CPU."""
    executor = lt.Executor
    with mock.patch.object(lt, "Executor", lambda device: executor("cuda")):
        yield


@contextmanager
def no_waiting():
    """Fails if the host waits for the GPU."""
    if REAL:
        import cupyx

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "cupyx.allow_synchronize")  # deprecated, with no successor
            with cupyx.allow_synchronize(False):
                yield
    else:
        waits = events["wait"]
        yield
        assert events["wait"] == waits


def assert_equals_the_reference(case, *batches, dtype="float32", reference_dtype="float64"):
    """Outputs and gradients, for each list of lengths."""
    reference, tested = Built(case, reference_dtype), Built(case, dtype)
    for lengths in batches:
        values = reference.batch(lengths)
        with mock.patch.dict(os.environ, LODTRAIN_KERNELS="numpy"):
            outputs = reference.run(values)
            given = reference.given(outputs)
            wanted = dict(enumerate(outputs)) | reference.gradients(values, given)
        with on_the_gpu():
            found = dict(enumerate(tested.run(values))) | tested.gradients(values, given)
        for key, expected in wanted.items():
            actual, what = found[key], f"{key} for {lengths}"
            assert (actual.shape, actual.lod) == (expected.shape, expected.lod), what
            scale = max(1.0, np.abs(expected.rows[np.isfinite(expected.rows)]).max(initial=0))
            np.testing.assert_allclose(actual, expected, 0, TOLERANCES[dtype] * scale, False, what)

"""The fused projection and cross-entropy, at sizes that take several blocks of rows and groups of classes."""

import numpy as np
import pytest

from lodtrain import backends
from lodtrain.backends.reference import wide_softmax
from tests.backends.test_threads import floats


def results(backend, rows, classes, is_tied, keeps):
    x, bias, gradient = floats(rows, 19), floats(classes), floats(rows, 1)
    weight = floats(classes, 19).T if is_tied else floats(19, classes)
    labels = np.arange(rows) * 37 % (classes + 2) - 1
    kept, log_sums, loss, d_x, d_bias = (
        np.full(shape, np.nan, np.float32) for shape in ((rows, classes), rows, (rows, 1), x.shape, classes)
    )
    d_weight = np.full((weight.T if is_tied else weight).shape, np.nan, np.float32)
    shared = bias, labels, 0.1, kept if keeps else None, log_sums
    backend.wide_cross_entropy(x, weight if keeps else backend.pack(weight), *shared, loss)
    backend.wide_cross_entropy_backward(x, weight, *shared, is_tied, gradient, d_x, d_weight, d_bias)
    return loss, d_x, d_weight, d_bias


@pytest.mark.parametrize(("rows", "classes"), [(0, 300), (1, 1), (7, 4500), (490, 700)])
@pytest.mark.parametrize(("is_tied", "keeps"), [(False, True), (True, True), (False, False), (True, False)])
def test_it_equals_the_twin_for_any_thread_count(backend, monkeypatch, rows, classes, is_tied, keeps):
    alone, shared = (results(backends.select("cpu", n), rows, classes, is_tied, keeps) for n in (1, 3))
    twin = backends.select("cpu", dtype="float64")
    whole = results(twin, rows, classes, is_tied, True)
    monkeypatch.setattr(wide_softmax, "SCORES_AT_ONCE", 2**14)
    for one, three, blocked, expected in zip(
        alone, shared, results(twin, rows, classes, is_tied, False), whole, strict=True
    ):
        assert np.array_equal(one, three)
        np.testing.assert_allclose(one, expected, rtol=1e-4, atol=1e-4)
        np.testing.assert_allclose(blocked, expected, rtol=1e-4, atol=1e-4)

"""The cell language's functions at extreme inputs, and masks that a sequence's rows share."""

import numpy as np
import pytest

import lodtrain as lt
from lodtrain import layers
from lodtrain.backends import native

KERNELS = ["numpy", *native.builds()]
EXTREMES = np.float32([[-3e38, -1e4, -200, 200, 1e4, 3e38]])


def value_and_slope(function, rows):
    with lt.program_guard(lt.Program()) as program:
        x = layers.data("x", [-1, rows.shape[1]], stop_gradient=False)
        y = function(x)
        lt.append_backward(y)
    return [result.rows for result in lt.Executor("cpu").run(program, {"x": rows}, [y, "x@GRAD"])]


@pytest.mark.parametrize("kernels", KERNELS)
@pytest.mark.parametrize("function", [layers.softplus, layers.gelu])
def test_a_smooth_relu_is_a_relu_far_from_zero(monkeypatch, kernels, function):
    monkeypatch.setenv("LODTRAIN_KERNELS", kernels)
    value, slope = value_and_slope(function, EXTREMES)
    np.testing.assert_array_equal(value, np.maximum(EXTREMES, 0))
    np.testing.assert_array_equal(slope, EXTREMES > 0)


@pytest.mark.parametrize("kernels", KERNELS)
def test_softplus_keeps_its_digits_where_it_is_small(monkeypatch, kernels):
    monkeypatch.setenv("LODTRAIN_KERNELS", kernels)
    x = np.linspace(-60, 20, 161)[None]
    value, _ = value_and_slope(layers.softplus, np.float32(x))
    np.testing.assert_allclose(value, np.log1p(np.exp(x)), rtol=2e-6)


@pytest.mark.parametrize("kernels", KERNELS)
def test_softmax_shares_out_huge_scores(monkeypatch, kernels):
    monkeypatch.setenv("LODTRAIN_KERNELS", kernels)
    value, slope = value_and_slope(layers.softmax, np.float32([[1e30, 1e30, 0], [-1e30, -1e4, -1e4]]))
    np.testing.assert_allclose(value, [[0.5, 0.5, 0], [0, 0.5, 0.5]], atol=1e-7)
    np.testing.assert_allclose(slope, 0, atol=1e-7)


def _in_a_step(x):
    def step(row, h):
        mask = layers.dropout(h * 0 + row, 0.5, per_sequence=True)
        return mask, [mask]

    return layers.recurrent(x, step, [64])[0]


@pytest.mark.parametrize("lengths", [[[3, 0, 4, 2]], [[3, 1], [3, 0, 4, 2]]])
@pytest.mark.parametrize("dropped", [lambda x: layers.dropout(x, 0.5, per_sequence=True), _in_a_step])
def test_each_innermost_sequence_has_one_mask_of_its_own(dropped, lengths):
    with lt.program_guard(lt.Program()) as program:
        out = dropped(layers.data("x", [-1, 64], lod_level=len(lengths)))
    feed = {"x": lt.LoDTensor.from_lengths(np.ones((9, 64)), lengths)}
    (masks,) = lt.Executor("cpu").run(program, feed, [out], training=True)
    assert {*masks.rows.flat} == {0, 2}
    assert [len(np.unique(part, axis=0)) for part in np.split(masks.rows, [3, 7])] == [1, 1, 1]
    assert len(np.unique(masks.rows, axis=0)) == 3

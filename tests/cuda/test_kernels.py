"""Kernels beside their twins, where the op cases do not reach: wide rows, long batches, views and bad ids."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from lodtrain import backends
from lodtrain.backends import Activation, Pooling, Segment, Update, UpdateRule, reference
from lodtrain.backends.cpu import Cpu
from lodtrain.backends.cuda.kernels import Kernels
from lodtrain.backends.cuda.loops import Loops
from lodtrain.backends.reference.rowwise import FUNCTIONS
from lodtrain.lod import Level

REFERENCE = Cpu("numpy", 1, {})
LEVEL = Level.from_lengths([70, 0, 1, 300, 2] + [1] * 60)  # more sequences than the small GPU gets blocks
ROWS, WIDE = LEVEL.total, 301
LABELS = Level.from_lengths([9, 0, 1, 140, 2] + [1, 0] * 30)


@pytest.fixture
def backend(gpu):
    return backends.select("cuda")


def floats(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def ids(count, *shape, dtype=np.int64):
    return np.random.default_rng(count).integers(0, count, shape).astype(dtype)


def as_view(backend, array):
    """A matrix as the inner columns of a wider one."""
    if array.ndim == 1:
        return backend.to_device(array)
    return backend.to_device(np.pad(array, ((0, 0), (3, 2)), constant_values=7))[:, 3:-2]


def on_the_device(backend, arguments):
    return [as_view(backend, it) if isinstance(it, np.ndarray) else it for it in arguments]


def log_sums(logits):
    return REFERENCE.compute(REFERENCE.log_sum_exp, logits.shape[:1], logits, logits)


X, TAGS, POOLED = floats(ROWS, WIDE), floats(ROWS, 19), floats(LEVEL.count, WIDE)
ATTENDED = (LEVEL, X, X[::-1, :40], POOLED, floats(WIDE) / 9)
ARGUMENTS = {
    "matmul": (X, floats(WIDE, 9), floats(9), floats(ROWS, 9)),
    "column_sums": (X, floats(WIDE)),
    "take_rows": (POOLED, ids(LEVEL.count, ROWS), X),
    "add_rows": (X, ids(LEVEL.count, ROWS), POOLED),
    "activate": (Activation.sigmoid, X * 50, X),
    "activate_backward": (Activation.relu, X, X[::-1], X),
    "dropout": (X, ids(2**62, ROWS) - 2**61, 2**32 - 5, 0.3, X),
    "drop_ids": (ids(99, ROWS, WIDE), ids(2**62, ROWS), 7, 0.3, ids(1, ROWS, WIDE)),
    "row_keys": (ids(2**62, LEVEL.count) - 2**61, LEVEL, True, ids(1, ROWS)),
    "elementwise": (FUNCTIONS.index(np.add), X, floats(WIDE), X),
    "row_sums": (X, floats(ROWS, 1)),
    "lstm_step": (X[:, :300], X[::-1, :75], 1.0, X[:, :300], X[:, :75], X[:, :75]),
    "lstm_step_backward": (X[:, :300], X[::-1, :75], X[:, 1:76], X[:, 2:77], X[:, :300], X[:, :75]),
    "attend": (*ATTENDED, floats(LEVEL.count), POOLED[:, :40]),
    "attend_backward": (
        *ATTENDED,
        floats(LEVEL.count) + 12,
        POOLED[:, :40],
        POOLED[:, 40:80],
        POOLED,
        X,
        X[:, :40],
        POOLED,
        POOLED,
    ),
    "normalize": (X + 3, 1e-5, floats(ROWS, 1), X),
    "normalize_backward": (X, floats(ROWS, 1), X[::-1], X),
    "normal_cdf": (X * 3, floats(*X.shape)),
    "log_sum_exp": (X * 100, floats(ROWS)),
    "cross_entropy": (X, ids(WIDE + 9, ROWS) - 4, 0.1, floats(ROWS), floats(ROWS, 1)),
    "cross_entropy_backward": (X, ids(WIDE + 9, ROWS) - 4, 0.1, log_sums(X), floats(ROWS, 1), X),
    "merge_rows": (X[:100], X[100:], np.random.default_rng(0).permutation(ROWS), X),
    "add_repeated": (POOLED, LEVEL, X),
    "pool": (Pooling.sum, X, LEVEL, POOLED),
    "pool_backward": (Pooling.last, POOLED, LEVEL, X),
    "pool_max": (X.round(), LEVEL, ids(1, *POOLED.shape, dtype=np.int32), POOLED),
    "pool_max_backward": (POOLED, LEVEL, ids(2, *POOLED.shape, dtype=np.int32), X),
    "dilated_features": (
        TAGS[:, :2],
        LEVEL,
        np.float32([[1, 0, 0, 1, 0], [2.4, 1, 0, 1, -1], [3, 0, 1, 0, 1], [90, 1, 1, 1, 1], [0, 0, 0, 1, 1]]),
        floats(5, 10 * 3),
        floats(LEVEL.count, 5 * 4 * 3),
    ),
    "crf_loss": (
        TAGS * 9,
        LEVEL,
        floats(21, 19),
        ids(19, ROWS),
        TAGS,
        floats(LEVEL.count, 399),
        floats(LEVEL.count),
    ),
    "crf_decode": (
        TAGS.round(),
        LEVEL,
        np.where(floats(21, 19) > 1, -np.inf, floats(21, 19).round()),
        ids(1, ROWS),
    ),
    "ctc_loss": (TAGS, log_sums(TAGS), LEVEL, ids(18, LABELS.total), LABELS, 18, TAGS, floats(LEVEL.count)),
}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_equals_its_twin(name, backend):
    here = [it.copy() if isinstance(it, np.ndarray) else it for it in ARGUMENTS[name]]
    there = on_the_device(backend, here)
    getattr(REFERENCE, name)(*here)
    getattr(backend, name)(*there)
    for expected, actual in zip(here, there, strict=True):
        if isinstance(expected, np.ndarray):
            np.testing.assert_allclose(backend.to_host(actual), expected, 1e-5, 1e-4, equal_nan=False)


@pytest.mark.parametrize("function", range(len(FUNCTIONS)), ids=[it.__name__ for it in FUNCTIONS])
@np.errstate(all="ignore")
def test_each_function_equals_numpys_on_odd_numbers_too(function, backend):
    numbers = np.float32([-np.inf, -90, -1, -0.5, 0, 0.25, 1, 90, np.inf, np.nan])
    x, y = numbers[:, None], numbers if FUNCTIONS[function].nin == 2 else None
    expected, out = np.empty((10, 10), np.float32), backend.empty((10, 10), np.float32)
    REFERENCE.elementwise(function, x, y, expected)
    backend.elementwise(function, backend.to_device(x), None if y is None else backend.to_device(y), out)
    np.testing.assert_allclose(backend.to_host(out), expected, 1e-5, 1e-30)


def test_a_product_on_another_thread_uses_that_threads_handle(backend):
    x = backend.to_device(floats(3, 3))
    with ThreadPoolExecutor(1) as pool:
        there = pool.submit(backend.product, x, x).result()
    for found in there, backend.product(x, x):
        np.testing.assert_allclose(backend.to_host(found), floats(3, 3) @ floats(3, 3), 1e-5)


def test_every_twin_is_replaced(backend):
    twins = [name for name in reference.KERNELS if name not in backend.native]
    # The first are made of the GPU's other kernels. Plans on a GPU have no use for the others.
    composed = ["wide_cross_entropy", "wide_cross_entropy_backward"]
    assert twins == sorted(
        [*composed, "gru_forward", "lstm_forward", "lstm_predict", "pack", "project_tokens"]
    )


def test_every_launcher_has_a_twin_to_replace():
    launchers = {name for family in (Kernels, Loops) for name in vars(family) if not name.startswith("_")}
    assert launchers <= set(reference.KERNELS)


def test_repeated_ids_add_up_in_order(backend):
    rows, places = floats(1000, 3) * 10 ** floats(1000, 1), ids(5, 1000)
    expected, out = np.zeros((5, 3), np.float32), backend.zeros((5, 3), np.float32)
    REFERENCE.add_rows(rows, places, expected)
    backend.add_rows(backend.to_device(rows), backend.to_device(places), out)
    assert np.array_equal(backend.to_host(out), expected)


@pytest.mark.parametrize(
    "shape", [(5, 4, 3), (1, 4, 3), (5, 1, 3), (5, 4, 1), (1, 1, 1), (5, 0, 3), (0, 4, 3)]
)
@pytest.mark.parametrize("left_form", ["plain", "transposed", "spaced"])
@pytest.mark.parametrize("right_form", ["plain", "transposed"])
def test_products_take_any_layout(shape, left_form, right_form, backend):
    def placed(matrix, form):
        if form == "spaced":
            return backend.to_device(matrix.repeat(2, axis=1))[:, ::2]
        return as_view(backend, matrix.T).T if form == "transposed" else as_view(backend, matrix)

    left, right, start = floats(*shape[:2]), floats(*shape[1:]), floats(*shape[::2])
    operands, out = (placed(left, left_form), placed(right, right_form)), as_view(backend, start)
    backend.matmul(*operands, out, out)
    np.testing.assert_allclose(backend.to_host(out), start + left @ right, atol=1e-5)
    backend.matmul(*operands, None, out)
    np.testing.assert_allclose(backend.to_host(out), left @ right, atol=1e-5)


@pytest.mark.parametrize("wrong", [-1, 4, 2**40])
def test_an_id_outside_the_table_is_refused_at_the_next_download(wrong, backend):
    table = backend.to_device(floats(4, 3))
    rows = backend.gather(table, backend.to_device(np.array([1, wrong])))
    with pytest.raises(ValueError, match="ids must lie between 0 and 3"):
        backend.to_host(rows)
    assert backend.to_host(backend.gather(table, backend.to_device(np.array([1])))).shape == (1, 3)


@pytest.mark.parametrize(("name", "place"), [("crf_loss", 3), ("ctc_loss", 3)])
def test_a_label_that_is_no_class_is_refused(name, place, backend):
    there = on_the_device(backend, ARGUMENTS[name])
    there[place][5] = 19
    getattr(backend, name)(*there)
    with pytest.raises(ValueError, match="ids must lie between 0 and 18"):
        backend.to_host(there[-1])


def segments(rule):
    return [
        Segment(0, 700, Update(rule, 0.1, l2=0.01, correction1=0.5)),
        Segment(700, 5000, Update(rule, 0.02, shrink=0.9, beta1=0.8, correction2=0.3)),
    ]


@pytest.mark.parametrize("rule", UpdateRule)
@pytest.mark.parametrize(("clip_norm", "size"), [(None, 1), (5, 1), (1000, 1), (5, 1e25)])
def test_clip_and_update_equals_its_twin(rule, clip_norm, size, backend):
    def updated(backend):
        buffers = backend.to_device(np.abs(floats(1 + len(rule.slots), 5000)))
        gradient, losses = backend.to_device(floats(5000) * size), backend.to_device(floats(2))
        fault, norm = backend.zeros((2,), np.int64), backend.zeros((1,), np.float64)
        backend.clip_and_update(
            buffers[0], gradient, buffers[1:], segments(rule), clip_norm, losses, 1, fault, norm
        )
        assert backend.to_host(fault).tolist() == [0, 0]
        return backend.to_host(buffers), backend.to_host(norm)

    for actual, expected in zip(updated(backend), updated(REFERENCE), strict=True):
        np.testing.assert_allclose(actual, expected, 1e-5, 1e-6, equal_nan=False)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(("entry", "loss", "place"), [(np.nan, 1, 1234), (-np.inf, 1, 1234), (0, np.inf, -1)])
def test_what_is_not_finite_blocks_this_update_and_later_ones(entry, loss, place, device, gpu):
    backend, good, bad = backends.select(device), floats(5000), floats(5000)
    bad[[1234, 4000]] = entry
    values, fault, norm = (
        backend.to_device(good.copy()),
        backend.zeros((2,), np.int64),
        backend.zeros((1,), np.float64),
    )
    for step, gradient, losses in [(7, bad, [1, loss]), (8, good, [1, 1]), (9, good * np.nan, [1, 1])]:
        gradient, losses = backend.to_device(gradient), backend.to_device(np.float32(losses))
        backend.clip_and_update(values, gradient, (), segments(UpdateRule.sgd), 5, losses, step, fault, norm)
    assert np.array_equal(backend.to_host(values), good)
    assert backend.to_host(fault).tolist() == [7, place]

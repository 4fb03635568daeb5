"""Products in bfloat16 and int8: the twins against their definitions, and every format against the twins."""

import logging
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import lodtrain as lt
from lodtrain import backends, layers
from lodtrain.backends import native
from lodtrain.backends.cpu import Cpu
from lodtrain.backends.native_machine import NativeMachine
from lodtrain.backends.reference.precision import DEEPEST_QUANTIZED, to_bfloat16
from lodtrain.graph import Runner, dense
from tests.backends.test_matmul import LAYOUTS, SHAPES
from tests.backends.test_threads import LENGTHS, floats, gru, lstm, own_cell

FORMS = [
    (name, precision, format)
    for name, build in native.builds().items()
    for precision in ("bfloat16", "int8")
    for format in native.formats(build, precision)
]


def twin(precision):
    return Cpu("numpy", 1, None, precision)


@pytest.fixture(params=FORMS, ids=lambda form: f"{form[0]} {form[2].name}")
def opened(request):
    """Makes a backend of each format that this machine runs, also of those that it would not choose."""
    name, precision, format = request.param
    build = native.builds()[name]
    return lambda threads=2: Cpu(f"native {name}", threads, NativeMachine(build, threads, format), precision)


def test_bfloat16_keeps_eight_bits_and_rounds_ties_to_even():
    given = np.float32([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20, -257, 3.4e38, -np.inf, 0])
    assert to_bfloat16(given).tolist() == [1, 1 + 2**-6, 1 + 2**-7, -256, np.inf, -np.inf, 0]
    assert np.isnan(to_bfloat16(np.uint32([0x7F800001, 0x7FFFFFFF, 0xFFFFFFFF]).view(np.float32))).all()


def test_int8_scales_each_row_and_each_column():
    left, right = np.float32([[127, 1.4], [0.0254, 2.54]]), np.float32([[1.27, 2.6], [0.1, -127]])
    backend = twin("int8")
    expected = [[(127 * 127 + 10) * 0.01, 127 * 3 - 127], [(127 + 1270) * 2e-4, (3 - 127 * 127) * 0.02]]
    np.testing.assert_allclose(backend.product(left, backend.pack(right)), expected, rtol=1e-6)


def test_a_format_rounds_exactly_as_its_twin(opened):
    backend = opened()
    for ties in np.arange(256, 513), np.r_[np.arange(-127, 127) + 0.5, 127, 0.1]:
        left = ties[None].astype(np.float32)
        identity = np.eye(left.shape[1], dtype=np.float32)
        for sides in (left, identity), (identity, left.T):
            found, expected = (
                each.product(sides[0], each.pack(sides[1])) for each in (backend, twin(backend.precision))
            )
            assert np.array_equal(found, expected) and not np.array_equal(found.ravel(), left.ravel())


@pytest.mark.parametrize("shape", [*SHAPES, (500, 1101, 70)], ids=str)
def test_every_layout_equals_the_twin(opened, shape):
    backend = opened()
    reference = twin(backend.precision)
    left, right, addend = floats(*shape[:2]), floats(*shape[1:]), floats(shape[0], shape[2])
    lefts = [name for name in LAYOUTS if backend.precision != "int8" or "transposed" not in name]
    for packs in False, True:
        expected = reference.product(left, reference.pack(right) if packs else right, addend)
        for first, second in product(lefts, ("view", "transposed view")):
            given = backend.pack(LAYOUTS[second](right)) if packs else LAYOUTS[second](right)
            found = backend.product(LAYOUTS[first](left), given, addend)
            assert np.abs(found - expected).max(initial=0) < 5e-4, (first, second, packs)


@pytest.mark.parametrize("depth", [700, DEEPEST_QUANTIZED, DEEPEST_QUANTIZED + 1])
def test_the_largest_entries_neither_saturate_nor_overflow(opened, depth):
    backend, signs = opened(), np.float32([[1], [-1], [1], [1], [-1]]).repeat(depth, 1)
    np.testing.assert_allclose(backend.product(signs, backend.pack(signs.T)), signs @ signs.T, rtol=1e-6)


@pytest.mark.parametrize("wrong", [np.nan, np.inf, -np.inf, np.uint32(0x7FFFFFFF).view(np.float32)])
def test_what_is_not_finite_shows_in_its_row_or_column_alone(opened, wrong):
    left, right = floats(9, 37), floats(37, 21)
    left[2, 36], right[5, 19], left[4], right[:, 3] = wrong, wrong, 0, 0
    expected = np.ones((9, 21), bool)
    expected[2] = expected[:, 19] = False
    for backend in opened(), twin(opened().precision):
        with np.errstate(invalid="ignore"):
            assert np.array_equal(np.isfinite(backend.product(left, backend.pack(right))), expected)


def test_a_row_does_not_depend_on_its_batch(opened):
    backend = opened()
    left, right = floats(623, 301) * floats(623, 1) ** 3, backend.pack(floats(301, 77))
    for bias in None, floats(77):
        alone = np.concatenate([backend.product(row[None], right, bias) for row in left])
        assert np.array_equal(backend.product(left, right, bias), alone)


@pytest.mark.parametrize(("build", "size"), [(lstm, 21), (gru, 21), (own_cell, 21), (lstm, 451)])
def test_a_layer_follows_the_twin_and_not_the_thread_count(opened, build, size):
    training = opened().precision != "int8"
    program, scope = lt.Program(), lt.Scope()
    with lt.program_guard(program):
        x = layers.data("x", [-1, 19], lod_level=1, stop_gradient=False)
        out = build(x, size)
        lt.append_backward(layers.mean(layers.tanh(out)))
    feed = {"x": lt.LoDTensor.from_lengths(floats(sum(LENGTHS), 19), [LENGTHS])}

    def results(backend):
        runner = Runner(program, backend, [out], [x, *program.parameters()] if training else [])
        values, gradients = runner(feed, scope, training)
        return [values[out].rows, *(dense(backend, gradient) for gradient in gradients.values())]

    found = results(opened(1))
    assert [array.tobytes() for array in results(opened(3))] == [array.tobytes() for array in found]
    expected, exact = results(twin(opened().precision)), results(twin("float32"))
    for ours, rounded, unrounded in zip(found, expected, exact, strict=True):
        assert np.linalg.norm(ours - rounded) < 0.5 * np.linalg.norm(unrounded - rounded)
        assert np.linalg.norm(ours - unrounded) < 0.03 * np.linalg.norm(unrounded)


def test_auto_takes_bfloat16_only_where_it_is_faster_and_says_so(kernels, caplog):
    caplog.set_level(logging.INFO)
    usable = {format for name, _, format in FORMS if name == kernels}
    is_amd = Path("/proc/cpuinfo").exists() and "AuthenticAMD" in Path("/proc/cpuinfo").read_text()
    has_it = native.Format.AMX_BFLOATS in usable or (is_amd and native.Format.BFLOAT_PAIRS in usable)
    chosen = "bfloat16" if has_it else "float32"
    assert backends.select("cpu", precision="auto").precision == chosen
    assert caplog.messages[0].startswith(f"precision auto: {chosen}")
    assert str(backends.select("cpu", 1, precision="bfloat16")).endswith("1 thread, bfloat16")
    assert ("slower than float32" in caplog.text) != has_it


def test_an_unknown_precision_or_format_is_refused():
    with pytest.raises(lt.UserError, match="Did you mean 'bfloat16'"):
        backends.select(precision="bfloat")
    with pytest.raises(ValueError, match="lacks the format"):
        NativeMachine(native.builds()["portable"], 1, native.Format.BYTE_QUADS)

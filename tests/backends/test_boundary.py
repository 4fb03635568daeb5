"""One valid call of each kernel is spoilt in one argument at a time. C must refuse every such call."""

from types import SimpleNamespace

import numpy as np
import pytest

from lodtrain.backends import Activation, GruDirection, LstmDirection, Pooling, Update, UpdateRule, native
from lodtrain.backends.reference import KERNELS
from lodtrain.lod import Level

ROWS, SEQUENCES, WIDTH = 7, 3, 5
ACTIVATIONS = Activation.sigmoid, Activation.tanh
ADAM = Update(UpdateRule.adam, 0.1)
# run_tape takes a program, not arrays; the rest compute nothing.
NOT_LISTED = {"run_tape", "block", "cpu_supports", "set_threads"}


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def build_of(backend):
    return native.builds()[backend.kernels.removeprefix("native ")]


def valid_calls(backend):
    def rows(width=WIDTH):
        return ones(ROWS, width)

    def pooled(dtype=np.float32):
        return ones(SEQUENCES, WIDTH, dtype=dtype)

    def weight(gates, is_forward):
        matrix = ones(WIDTH, gates * WIDTH)
        return backend.pack(matrix if is_forward else matrix.T)

    def lstm(is_forward):
        states = pooled(), pooled(), pooled(), rows(), rows(), rows()
        return [LstmDirection(False, rows(4 * WIDTH), weight(4, is_forward), *states)]

    def gru(is_forward):
        states = pooled(), pooled(), rows(), rows(), rows(), rows()
        return [GruDirection(True, rows(3 * WIDTH), weight(2, is_forward), weight(1, is_forward), *states)]

    level, labels = Level.from_lengths([3, 0, 4]), Level.from_lengths([1, 0, 2])
    ids, transition = np.arange(ROWS) % WIDTH, ones(WIDTH + 2, WIDTH)
    crf_gradients = rows(), ones(SEQUENCES, transition.size)
    return {
        "activate": (Activation.tanh, rows(), rows()),
        "activate_backward": (Activation.tanh, rows(), rows(), rows()),
        "add_repeated": (pooled(), level, rows()),
        "add_rows": (rows(), ids, ones(WIDTH, WIDTH)),
        "column_sums": (rows(), ones(WIDTH)),
        "combine": (True, rows(), rows(), rows()),
        "crf_decode": (rows(), level, transition, ids.copy()),
        "crf_loss": (rows(), level, transition, ids, *crf_gradients, ones(SEQUENCES)),
        "ctc_loss": (rows(), ones(ROWS), level, ids[2:5], labels, 0, rows(), ones(SEQUENCES)),
        "dropout": (rows(), ids, 1, 0.5, rows()),
        "gru_backward": (level, gru(False), *ACTIVATIONS, False),
        "gru_forward": (level, gru(True), *ACTIVATIONS, False),
        "log_sum_exp": (rows(), ones(ROWS)),
        "lstm_backward": (level, lstm(False), *ACTIVATIONS),
        "lstm_forward": (level, lstm(True), *ACTIVATIONS, 1.0),
        "matmul": (rows(), ones(WIDTH, 3), ones(3), rows(3)),
        "matmul_lanes": ([[(rows(), ones(WIDTH, 3), ones(3), rows(3))] for _ in range(2)],),
        "normalize": (rows(), 1e-5, rows(1), rows()),
        "normalize_backward": (rows(), rows(1), rows(), rows()),
        "pack_panels": (rows(64), ones(ROWS * 64)),
        "pool_max": (rows(), level, pooled(np.int32), pooled()),
        "pool_max_backward": (pooled(), level, pooled(np.int32), rows()),
        "pool": (Pooling.average, rows(), level, pooled()),
        "pool_backward": (Pooling.last, pooled(), level, rows()),
        "scaled_softmax": (rows(), ones(ROWS), ones(ROWS), rows()),
        "sum_squares": (ones(ROWS),),
        "take_rows": (ones(WIDTH, WIDTH), ids, rows()),
        "update": (rows(), pooled(), np.array([0, 2, ROWS - 1]), [rows(), rows()], 0.5, ADAM),
    }


def spoilt(value, spoil, path=()):
    """(path, copy) for each way to spoil one thing inside nested arguments."""
    if isinstance(value, tuple | list) and not isinstance(value, native.Panels):
        for place, part in enumerate(value):
            for where, wrong in spoilt(part, spoil, (*path, place)):
                yield where, (*value[:place], wrong, *value[place + 1 :])
    else:
        yield from ((path, wrong) for wrong in spoil(value))


def wrong_dtypes(value):
    if isinstance(value, np.ndarray):
        others = {"float32", "float64", "float16", "int32", "int64", "uint64"} - {value.dtype.name}
        yield from map(value.astype, [*others, value.dtype.newbyteorder()])
        yield value.tolist()


def wrong_strides(value):
    if isinstance(value, np.ndarray):
        yield np.frombuffer(bytearray(1 + value.nbytes), value.dtype, offset=1).reshape(value.shape)
        if value.shape[-1] > 1:
            yield value.repeat(2, axis=-1)[..., ::2]
            yield value[..., ::-1]


def wrong_shapes(value):
    if isinstance(value, np.ndarray):
        yield from (np.delete(value, -1, axis) for axis in range(value.ndim))
        yield value[None, None]
    if isinstance(value, native.Panels):
        yield value._replace(floats=value.floats[:WIDTH])
        yield value._replace(shape=(value.shape[0] - 1, value.shape[1]))


def wrong_offsets(value):
    if isinstance(value, Level):
        total = value.offsets[-1]
        for offsets in [0, 9, 3, total], [0, -1, 3, total], [1, 3, 3, total], [0, 3, 3, total + 1], []:
            yield SimpleNamespace(offsets=np.array(offsets, np.int64))
        yield SimpleNamespace(offsets=value.offsets.astype(np.int32))


def wrong_ids(value):
    if isinstance(value, np.ndarray) and value.dtype == np.int64:
        yield from (np.r_[value[:-1], it] for it in (value.max() + 1, -1, 2**32, -(2**63)))


def accepted(backend, spoil):
    """The kernels and argument positions at which a spoilt call went through."""
    build, found = build_of(backend), set()
    for name, arguments in valid_calls(backend).items():
        getattr(build, name)(*arguments)
        for path, wrong in spoilt(arguments, spoil):
            try:
                getattr(build, name)(*wrong)
            except (TypeError, ValueError):
                continue
            found.add((name, *path))
    return found


def test_every_kernel_has_a_valid_call(backend):
    kernels = {name for name in vars(build_of(backend)) if not name.startswith("_")}
    assert kernels - NOT_LISTED == set(valid_calls(backend))


def test_every_native_kernel_has_a_twin_to_replace(backend):
    assert set(valid_calls(backend)) - set(KERNELS) == {"pack_panels"}  # native.py's `pack` calls it


def test_an_update_refuses_the_slots_of_another_rule(backend):
    for rule in UpdateRule:
        for count in {0, 1, 2, 3} - {len(rule.slots)}:
            slots = [ones(ROWS) for _ in range(count)]
            with pytest.raises(ValueError, match="another rule's slots"):
                backend.update(ones(ROWS), ones(ROWS), None, slots, 1.0, Update(rule, 0.1))


@pytest.mark.parametrize(
    ("spoil", "harmless"),
    [
        (wrong_dtypes, set()),
        (wrong_strides, set()),
        (wrong_offsets, set()),
        # These reduce or copy an axis, which may have any length.
        (wrong_shapes, {(it, 0) for it in ("column_sums", "log_sum_exp", "pack_panels", "sum_squares")}),
        (wrong_ids, {("dropout", 1), ("crf_decode", 3)}),  # keys of masks, and an output
    ],
)
def test_spoilt_arguments_are_refused(backend, spoil, harmless):
    assert accepted(backend, spoil) == harmless


def test_a_read_only_output_is_refused(backend):
    out = ones(ROWS, WIDTH)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        backend.activate(Activation.tanh, ones(ROWS, WIDTH), out)


def test_wrong_counts_and_numbers_are_refused(backend):
    calls = valid_calls(backend)
    with pytest.raises(TypeError, match="takes 4 arguments"):
        backend.matmul(*calls["matmul"][:3])
    with pytest.raises(ValueError, match="out of range"):
        backend.activate(99, *calls["activate"][1:])
    level, directions, *rest = calls["lstm_forward"]
    for count in 0, 3:
        with pytest.raises(ValueError, match="one or two directions"):
            backend.lstm_forward(level, directions * count, *rest)
    with pytest.raises(ValueError, match="too few items"):
        backend.lstm_forward(level, [directions[0][:-1]], *rest)

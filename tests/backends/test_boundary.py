"""One valid call of each kernel is spoilt in one argument at a time. C must refuse every such call."""

from types import SimpleNamespace

import numpy as np
import pytest

from lodtrain.backends import (
    Activation,
    GruDirection,
    LstmDirection,
    LstmPrediction,
    Pooling,
    Segment,
    Update,
    UpdateRule,
    native,
)
from lodtrain.backends.reference import KERNELS
from lodtrain.lod import Level

ROWS, SEQUENCES, WIDTH = 7, 3, 5
ACTIVATIONS = Activation.sigmoid, Activation.tanh
ADAM = Update(UpdateRule.adam, 0.1)
NOT_LISTED = {"loop", "fused"}  # they take instructions, and test_programs.py spoils those


REDUCING = "column_sums", "cross_entropy", "log_sum_exp", "pack_panels", "row_sums"
# Any value is right for these. A label that is no class has no loss.
KEYS_AND_LABELS = {("dropout", 1), ("drop_ids", 0), ("drop_ids", 1), ("row_keys", 0)}
KEYS_AND_LABELS |= {("cross_entropy", 1), ("cross_entropy_backward", 1)}
KEYS_AND_LABELS |= {("wide_cross_entropy", 3), ("wide_cross_entropy_backward", 3)}
OUTPUT_IDS = {
    ("crf_decode", 3),
    ("drop_ids", 4),
    ("row_keys", 3),
    ("clip_and_update", 7),
    ("project_tokens", 6),
}


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def update_call(slots=2, step=ADAM):
    """A dense segment, and then a table of ROWS rows."""
    size = 16 + ROWS * WIDTH
    segments = [Segment(0, 16, step), Segment(16, size, step, np.array([2, 0, ROWS - 1]), ones(3, WIDTH))]
    state = np.zeros(2, np.int64), ones(1, dtype=np.float64)
    return ones(size), ones(16), [ones(size) for _ in range(slots)], segments, 1.0, ones(2), 1, *state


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
    attention = level, rows(), rows(3), pooled(), ones(WIDTH), ones(SEQUENCES), ones(SEQUENCES, 3)
    d_attention = ones(SEQUENCES, 3), pooled(), rows(), rows(3), pooled(), pooled()
    prediction = LstmPrediction(
        True, ones(WIDTH, 4 * WIDTH), ids, weight(4, True), pooled(), pooled(), rows()
    )
    wide = rows(), ones(WIDTH, 3), ones(3), ids, 0.1, rows(3), ones(ROWS)
    store = np.zeros(WIDTH + 1, np.int64), ones(WIDTH, WIDTH)
    return {
        "attend": attention,
        "attend_backward": (*attention, *d_attention),
        "clip_and_update": update_call(),
        "cross_entropy": (rows(), ids, 0.1, ones(ROWS), rows(1)),
        "cross_entropy_backward": (rows(), ids, 0.1, ones(ROWS), rows(1), rows()),
        "drop_ids": (ones(ROWS, 2, dtype=np.int64), ids, 1, 0.5, ones(ROWS, 2, dtype=np.int64)),
        "elementwise": (1, rows(), rows(), rows()),
        "lstm_step": (rows(4 * WIDTH), rows(), 1.0, rows(4 * WIDTH), rows(), rows()),
        "lstm_step_backward": (rows(4 * WIDTH), rows(), rows(), rows(), rows(4 * WIDTH), rows()),
        "project_tokens": (ones(WIDTH, WIDTH), ids, weight(1, True), ones(WIDTH), *store, ids.copy()),
        "row_keys": (ids[:SEQUENCES], level, True, ids.copy()),
        "row_sums": (rows(), rows(1)),
        "activate": (Activation.tanh, rows(), rows()),
        "activate_backward": (Activation.tanh, rows(), rows(), rows()),
        "add_repeated": (pooled(), level, rows()),
        "add_rows": (rows(), ids, ones(WIDTH, WIDTH)),
        "column_sums": (rows(), ones(WIDTH)),
        "crf_decode": (rows(), level, transition, ids.copy()),
        "crf_loss": (rows(), level, transition, ids, *crf_gradients, ones(SEQUENCES)),
        "ctc_loss": (rows(), ones(ROWS), level, ids[2:5], labels, 0, rows(), ones(SEQUENCES)),
        "dilated_features": (rows(), level, ones(2, 3 + WIDTH), ones(2, 10 * 3), ones(SEQUENCES, 2 * 4 * 3)),
        "dropout": (rows(), ids, 1, 0.5, rows()),
        "gru_backward": (level, gru(False), *ACTIVATIONS, False),
        "gru_forward": (level, gru(True), *ACTIVATIONS, False),
        "normal_cdf": (rows(), rows()),
        "log_sum_exp": (rows(), ones(ROWS)),
        "lstm_backward": (level, lstm(False), *ACTIVATIONS),
        "lstm_predict": (level, [prediction], *ACTIVATIONS, 1.0),
        "wide_cross_entropy": (*wide, rows(1)),
        "wide_cross_entropy_backward": (*wide, False, rows(1), rows(), ones(WIDTH, 3), ones(3)),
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
        "take_rows": (ones(WIDTH, WIDTH), ids, rows()),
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
        with np.errstate(over="ignore"):
            copies = list(map(value.astype, [*others, value.dtype.newbyteorder()]))
        yield from copies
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
        for wrong in value.max() + 1, -1, 2**32, -(2**63):
            yield np.r_[value.ravel()[:-1], wrong].reshape(value.shape)


def accepted(backend, spoil):
    """The kernels and argument positions at which a spoilt call went through."""
    found = set()
    for name, arguments in valid_calls(backend).items():
        backend.native[name](*arguments)
        for path, wrong in spoilt(arguments, spoil):
            try:
                backend.native[name](*wrong)
            except (TypeError, ValueError):
                continue
            found.add((name, *path))
    return found


def test_every_kernel_has_a_valid_call(backend):
    kernels = set(backend.machine.numbers)
    assert kernels - NOT_LISTED == set(valid_calls(backend))


def test_every_native_kernel_has_a_twin_to_replace(backend):
    assert set(valid_calls(backend)) - set(KERNELS) == {"pack_panels"}  # native.py's `pack` calls it


def test_an_update_refuses_the_slots_of_another_rule(backend):
    for rule in UpdateRule:
        for count in {0, 1, 2, 3} - {len(rule.slots)}:
            with pytest.raises(ValueError, match="another rule's slots"):
                backend.clip_and_update(*update_call(count, Update(rule, 0.1)))


@pytest.mark.parametrize(
    ("spoil", "harmless"),
    [
        (wrong_dtypes, {("clip_and_update", 5)}),  # losses may be added up in float64
        (wrong_strides, set()),
        (wrong_offsets, set()),
        # These reduce or copy an axis, which may have any length.
        (wrong_shapes, {*((name, 0) for name in REDUCING), ("clip_and_update", 5)}),
        (wrong_ids, KEYS_AND_LABELS | OUTPUT_IDS),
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

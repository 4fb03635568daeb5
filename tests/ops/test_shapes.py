"""A declared size is carried through. A size of -1 fits any other, and is checked in the run."""

import numpy as np
import pytest

import lodtrain as lt
from lodtrain import layers


@pytest.fixture(autouse=True)
def program():
    with lt.program_guard(lt.Program()) as program:
        yield program


def fetch(variables, **feed):
    return list(map(np.asarray, lt.Executor("cpu").run(variables[0].program, feed, variables)))


@pytest.mark.parametrize("declared_by", ["x", "lengths", "state"])
@pytest.mark.parametrize("batch_first", [False, True])
def test_a_recurrent_stack_keeps_a_declared_batch_size(declared_by, batch_first):
    batch = {name: 5 if name == declared_by else -1 for name in ("x", "lengths", "state")}
    x = layers.data("x", [batch["x"], 7, 4] if batch_first else [7, batch["x"], 4])
    lengths = layers.data("lengths", [batch["lengths"]], "int64")
    state = layers.data("state", [2, batch["state"], -1])
    results = layers.basic_lstm(x, state, None, 3, 2, lengths, batch_first=batch_first)
    leading = (5, 7) if batch_first else (7, 5)
    shapes = [(*leading, 3), (2, 5, 3), (2, 5, 3)]
    assert [result.shape for result in results] == shapes
    values = fetch(results, x=np.ones((*leading, 4)), lengths=[7, 0, 1, 2, 3], state=np.ones((2, 5, 3)))
    assert [value.shape for value in values] == shapes


def test_a_state_for_another_batch_size_is_refused():
    with pytest.raises(ValueError, match=r"has the shape \(1, 5, 3\) or \(-1, 3\), not \(1, 4, 3\)"):
        layers.basic_gru(layers.data("x", [5, 7, 4]), layers.data("state", [1, 4, 3]), 3)


def test_the_losses_of_a_padded_batch_keep_its_size():
    x, lengths = layers.data("x", [5, 7, 4]), layers.data("lengths", [-1], "int64")
    labels = layers.data("labels", [-1, -1], "int64")
    assert layers.linear_chain_crf(x, labels, length=lengths).shape == (5, 1)
    assert layers.warpctc(x, labels, input_length=lengths, label_length=lengths).shape == (7, 1)


@pytest.mark.parametrize(
    ("first", "second", "result"),
    [
        ((2, -1, 3), (2, 5, 3), (2, 5, 3)),
        ((-1, 5, -1), (2, -1, 3), (2, 5, 3)),
        ((2, -1), (2, 1), (2, -1)),
        ((2, 1), (-1,), (2, -1)),
        ((-1,), (4,), (4,)),
    ],
)
def test_an_open_size_fits_any_in_arithmetic(first, second, result):
    assert layers.elementwise_mul(layers.data("x", first), layers.data("y", second)).shape == result


def test_an_open_middle_axis_is_not_broadcast():
    total = layers.elementwise_add(layers.data("x", [2, -1, 3]), layers.data("y", [2, 5, 3]))
    y = np.arange(30).reshape(2, 5, 3)
    np.testing.assert_array_equal(fetch([total], x=y, y=y)[0], 2 * y)
    with pytest.raises(ValueError, match=r"the shapes \(2, 1, 3\) and \(2, 5, 3\) do not fit"):
        fetch([total], x=y[:, :1], y=y)


@pytest.mark.parametrize(("parts", "widths"), [(1, [6]), (2, [3, 3]), ([2, 4], [2, 4])])
def test_an_open_axis_can_be_split(parts, widths):
    results, x = layers.split(layers.data("x", [-1, -1]), parts), np.arange(12).reshape(2, 6)
    values = fetch(results, x=x)
    assert [value.shape[1] for value in values] == widths
    np.testing.assert_array_equal(np.hstack(values), x)
    if len(widths) > 1:
        with pytest.raises(ValueError, match=r"cannot cut axis 1 of \(2, 5\)"):
            fetch(results, x=x[:, :5])


def test_sides_of_open_width_can_be_merged():
    true, false = layers.data("true", [-1, -1], lod_level=0), layers.data("false", [-1, 2], lod_level=0)
    x, mask = layers.data("x", [2, 1], lod_level=0), layers.data("mask", [-1, 1], "bool")
    merged = layers.merge_lod_tensor(true, false, x, mask)
    assert merged.shape == (2, 2)
    feed = {"false": [[3, 4]], "x": [[0], [0]], "mask": [[False], [True]]}
    assert fetch([merged], true=[[1, 2]], **feed)[0].tolist() == [[3, 4], [1, 2]]
    with pytest.raises(ValueError, match=r"one side is \(1, 1\), and the other \(1, 2\)"):
        fetch([merged], true=[[1]], **feed)


def test_labels_of_open_width_must_be_one_a_row():
    x, labels = layers.data("x", [-1, 3], lod_level=1), layers.data("labels", [-1, -1], "int64", 1)
    rows = lt.LoDTensor(np.ones((2, 3)), [[0, 2]])
    for loss in (layers.warpctc(x, labels), layers.linear_chain_crf(x, labels)):
        with pytest.raises(ValueError, match="one label a row"):
            fetch([loss], x=rows, labels=lt.LoDTensor(np.ones((2, 2), np.int64), [[0, 2]]))

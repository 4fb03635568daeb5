"""A step of one's own: that it equals the built-in layer, and how it is compiled."""

import numpy as np
import pytest

import lodtrain as lt
from lodtrain import layers
from lodtrain.layers.declare import apply
from lodtrain.ops.linear import Linear
from lodtrain.ops.loss import SoftmaxCrossEntropy
from lodtrain.ops.recurrent.op import Recurrent

LENGTHS = [3, 0, 9, 1, 6]


def lstm_step(x, h, c):
    h, c = layers.lstm_unit(x, h, c, forget_bias=1.0, param_attr="w", bias_attr="b")
    return h, [h, c]


def run(build, parameters, fetch=(), dtype="float32"):
    """The output, the input's gradient, then `fetch`."""
    generator, program, scope = np.random.default_rng(0), lt.Program(), lt.Scope()
    with lt.program_guard(program):
        out = build(layers.data("x", [-1, 7], dtype, 1, stop_gradient=False))
        lt.append_backward(layers.reduce_sum(layers.elementwise_mul(out, out)))
    for name, value in parameters.items():
        scope[name] = value
    feed = {"x": lt.LoDTensor.from_lengths(generator.normal(size=(sum(LENGTHS), 7)), [LENGTHS])}
    return [it.rows for it in lt.Executor().run(program, feed, [out, "x@GRAD", *fetch], scope, True)]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-12)])
@pytest.mark.parametrize("size", [19, 250])  # at 250, threads share out the weight's columns
def test_around_lstm_unit_equals_basic_lstm(size, dtype, tolerance):
    generator = np.random.default_rng(1)
    w, b = generator.normal(0, size**-0.5, (7 + size, 4 * size)), generator.normal(size=4 * size)

    def reordered(array):
        i, j, f, o = np.split(array, 4, axis=-1)
        return np.concatenate([i, f, o, j], axis=-1)

    expected = run(
        lambda x: layers.basic_lstm(x, None, None, size, param_attr="p", bias_attr="p", dtype=dtype)[0],
        {"p_fw_w_0": w, "p_fw_b_0": b},
        ["p_fw_w_0@GRAD", "p_fw_b_0@GRAD"],
        dtype,
    )
    actual = run(
        lambda x: layers.recurrent(x, lstm_step, [size, size])[0],
        {"w": reordered(w), "b": reordered(b)},
        ["w@GRAD", "b@GRAD"],
        dtype,
    )
    for got, wanted in zip(actual, [*expected[:2], *map(reordered, expected[2:])], strict=True):
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)


def compiled(step, memories):
    with lt.program_guard(lt.Program()) as program:
        layers.recurrent(layers.data("x", [-1, 7], lod_level=1), step, memories)
    return next(node.op for node in program.nodes if isinstance(node.op, Recurrent))


def test_only_the_memorys_product_stays_in_the_loop():
    op = compiled(lambda x, h, c: lstm_step(layers.dropout(layers.fc(x, 5, act="relu"), 0.5), h, c), [3, 3])
    assert [type(node.op).__name__ for node in op.step.nodes] == [
        "Linear",
        "LstmStep",
        "Identity",
        "Identity",
    ]
    (product,) = (node for node in op.step.nodes if isinstance(node.op, Linear))
    assert product.op.starts == (5,)
    assert not op.obstacle()


def test_dropout_in_a_step_draws_a_new_mask_at_each():
    def ones_dropped(x):
        return layers.recurrent(x, lambda _, h: (layers.dropout(layers.scale(h, 0, 1), 0.5), [h]), [64])[0]

    masks = run(ones_dropped, {})[0]
    assert set(masks.flat) == {0, 2}
    assert len({mask.tobytes() for mask in masks}) == sum(LENGTHS)


@pytest.mark.parametrize(
    ("step", "error", "words"),
    [
        (lambda x, h: h, TypeError, "must return"),
        (lambda x, h: (h, [x]), ValueError, r"widths \[3\], but their next values \[7\]"),
        (lambda x, h: (h, []), ValueError, "widths"),
    ],
)
def test_a_wrong_step_is_refused(step, error, words):
    with pytest.raises(error, match=words):
        compiled(step, [3])


@pytest.mark.parametrize("place", range(3))
def test_lstm_unit_takes_only_float_variables(place):
    with lt.program_guard(lt.Program()):
        inputs = [layers.data(name, [-1, 3]) for name in "xhc"]
        for wrong in (np.zeros((2, 3), np.float32), layers.data("ids", [-1, 3], "int32")):
            with pytest.raises(TypeError):
                layers.lstm_unit(*inputs[:place], wrong, *inputs[place + 1 :])


def test_split_and_merge_by_example():
    with lt.program_guard(lt.Program()) as program:
        x, mask = layers.data("x", [-1, 1], "int64"), layers.data("mask", [-1, 1], "bool")
        sides = layers.split_lod_tensor(x, mask)
        merged = layers.merge_lod_tensor(*sides, x, mask)
    feed = {"x": lt.LoDTensor(np.arange(10)[:, None], [[0, 3, 9, 10]]), "mask": [[False], [True], [False]]}
    results = lt.Executor().run(program, feed, [*sides, merged])
    assert [(it.rows[:, 0].tolist(), it.lod) for it in results] == [
        ([3, 4, 5, 6, 7, 8], [[0, 6]]),
        ([0, 1, 2, 9], [[0, 3, 4]]),
        (list(range(10)), [[0, 3, 9, 10]]),
    ]
    for count in (2, 4):
        with pytest.raises(ValueError, match=f"the mask has {count} entries for 3 sequences"):
            lt.Executor().run(program, feed | {"mask": [[True]] * count}, [merged])


def test_a_step_may_hold_a_loss_over_many_classes():
    def loss(h, label):
        return apply(SoftmaxCrossEntropy(), layers.fc(h, 1100, "scores_w", False), label)

    def step(x, label, h, c):
        h, memories = lstm_step(x, h, c)
        return loss(h, label), memories

    with lt.program_guard(lt.Program()) as program:
        x, label = layers.data("x", [-1, 7], lod_level=1), layers.data("label", [-1, 1], "int64", 1)
        inside = layers.recurrent([x, label], step, [5, 5])[0]
        after = loss(layers.recurrent(x, lstm_step, [5, 5])[0], label)
    rows = {"x": np.random.default_rng(0).normal(size=(19, 7)), "label": 50 * np.arange(19)[:, None]}
    feed = {name: lt.LoDTensor.from_lengths(own, [LENGTHS]) for name, own in rows.items()}
    found, wanted = lt.Executor("cpu").run(program, feed, [inside, after])
    np.testing.assert_allclose(found.rows, wanted.rows, rtol=1e-6)

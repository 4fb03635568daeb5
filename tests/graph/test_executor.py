import numpy as np
import pytest

import lodtrain as lt
from lodtrain import layers
from lodtrain.graph import runner as runner_module
from tests.ops.ragged import run

ROWS = np.arange(20, dtype=np.float32).reshape(10, 2)
X = lt.LoDTensor(ROWS, [[0, 3, 9, 10]])


@pytest.fixture
def program():
    with lt.program_guard(lt.Program()) as program:
        yield program


def test_fetches_come_back_as_lod_tensors_in_order(program):
    x = layers.data("x", [-1, 2], lod_level=1, stop_gradient=False)
    out = layers.fc(x, 1, "w", False)
    loss = layers.mean(out)
    lt.append_backward(loss)
    scope = lt.Scope()
    scope["w"] = [[1], [-2]]
    results = lt.Executor("cpu").run(program, {"x": X}, [loss, "x@GRAD", "w@GRAD", out, "w"], scope, True)
    expected = [[-11], [[0.1, -0.2]] * 10, [[9], [10]], ROWS @ [[1], [-2]], [[1], [-2]]]
    for result, value in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, np.float32(value), 1e-6, strict=True)
    assert [result.lod for result in results] == [[], X.lod, [], X.lod, []]


def test_the_mean_of_nothing_is_zero():
    assert run(layers.mean, ROWS[:0]).rows.tolist() == [0]


def test_data_without_a_lod_level_takes_the_feeds(program):
    pooled = layers.sequence_pool(layers.data("x", [-1, 2]), "last")
    executor = lt.Executor("cpu")
    assert executor.run(program, {"x": X}, [pooled])[0].rows[:, 0].tolist() == [4, 16, 18]
    assert executor.run(program, {"x": lt.LoDTensor(ROWS, [[0, 1, 3], *X.lod])}, [pooled])[0].lod == [
        [0, 1, 3]
    ]
    with pytest.raises(ValueError, match="no LoD"):
        executor.run(program, {"x": ROWS}, [pooled])


def test_only_what_the_fetches_need_is_fed_and_each_plan_is_made_once(program, monkeypatch):
    first, second = (layers.tanh(layers.data(name, [-1, 2])) for name in "ab")
    plans, make = [], runner_module.Plan
    monkeypatch.setattr(runner_module, "Plan", lambda *arguments: plans.append(1) or make(*arguments))
    executor = lt.Executor("cpu")
    for _ in range(3):
        executor.run(program, {"a": ROWS}, [first])
        executor.run(program, {"b": ROWS}, [second])
    assert len(plans) == 2


def test_a_result_is_the_callers_own(program):
    out = layers.fc(layers.data("x", [-1, 2]), 3, "w")
    executor = lt.Executor("cpu")
    first, weight = executor.run(program, {"x": ROWS}, [out, "w"])
    kept = first.rows.copy()
    weight.rows[...] = 0
    executor.run(program, {"x": -ROWS}, [out])
    np.testing.assert_array_equal(first, kept)
    np.testing.assert_array_equal(executor.run(program, {"x": ROWS}, [out])[0], kept)


def test_a_feed_may_have_any_memory_layout(kernels):
    for rows in (np.asfortranarray(ROWS), ROWS[::-1], np.broadcast_to(ROWS[1], (10, 2))):
        np.testing.assert_allclose(run(layers.relu, rows), rows)


def test_backward_starts_from_the_given_gradients_of_several_targets():
    def build(x, given):
        tripled = layers.scale(x, 3)
        return lt.gradients([tripled, layers.scale(tripled, 2), tripled], [x, tripled], [given, None, given])

    d_x, d_tripled = run(build, X, ROWS)
    np.testing.assert_array_equal(d_tripled, 2 * ROWS + 2)
    np.testing.assert_array_equal(d_x, 6 * ROWS + 6)


def test_a_gradient_that_nothing_reaches_is_zeros(program):
    x, unused = (layers.data(name, [-1, 2], stop_gradient=False) for name in ("x", "unused"))
    stopped = layers.fc(x, 2, "below")
    stopped.stop_gradient = True
    out = layers.fc(stopped, 2, lt.ParamAttr(name="frozen", trainable=False), "bias")
    lt.append_backward(layers.reduce_sum(out))
    fetches = ["x@GRAD", "unused@GRAD", "below@GRAD", "frozen@GRAD", "bias@GRAD"]
    *zeros, bias = lt.Executor("cpu").run(program, {"x": X, unused.name: X}, fetches)
    assert [(it.shape, it.rows.any()) for it in zeros] == [((10, 2), False)] * 2 + [((2, 2), False)] * 2
    assert bias.rows.tolist() == [10, 10]


@pytest.mark.parametrize(
    ("feed", "fetch", "error", "message"),
    [
        ({}, "inputs", ValueError, "the feed lacks 'inputs'"),
        ({"input": X}, "inputs", ValueError, "no variable 'input'. Did you mean 'inputs'"),
        ({"inputs": X}, "weihgt", ValueError, "Did you mean 'weight'"),
        ({"inputs": X}, "weight@GRAD", ValueError, "call append_backward"),
        ({"inputs": X}, 3, TypeError, "variables or names"),
        ({"inputs": ROWS}, "inputs", ValueError, "expected 1 LoD levels, got 0"),
        ({"inputs": ROWS.T}, "inputs", ValueError, r"expected shape \(-1, 2\), got \(2, 10\)"),
        ({"ids": [0.5]}, "ids", TypeError, "expected int32, got float64"),
        ({"ids": [2**32 + 1]}, "ids", ValueError, "do not fit in int32"),
        ({"weight": ROWS}, "weight", ValueError, "Parameters go in the scope"),
    ],
)
def test_a_wrong_feed_or_fetch(program, feed, fetch, error, message):
    layers.fc(layers.data("inputs", [-1, 2], lod_level=1), 3, "weight")
    layers.data("ids", [-1], "int32")
    with pytest.raises(error, match=message):
        lt.Executor("cpu").run(program, feed, [fetch])


def test_wrong_uses_of_gradients(program):
    x, ids = layers.data("x", [-1, 2], stop_gradient=False), layers.data("ids", [-1], "int64")
    with pytest.raises(TypeError, match="expected a variable"):
        lt.append_backward(ROWS)
    with pytest.raises(TypeError, match="must be floats"):
        lt.append_backward(ids)
    with pytest.raises(ValueError, match="1 targets and 2 target_gradients"):
        lt.gradients(x, x, [x, x])
    with lt.program_guard(lt.Program()):
        foreign = layers.data("x", [-1, 2])
    with pytest.raises(ValueError, match="another Program"):
        lt.gradients(x, foreign)
    fetches = lt.gradients(layers.tanh(x), x, layers.data("given", [-1, 2]))
    with pytest.raises(ValueError, match="already has a backward pass"):
        lt.append_backward(x)
    with pytest.raises(ValueError, match=r"has shape \(1, 2\), not \(10, 2\)"):
        lt.Executor("cpu").run(program, {"x": ROWS, "given": ROWS[:1]}, fetches)


def test_programs_do_not_mix(program):
    x = layers.data("x", [-1, 2])
    with lt.program_guard(lt.Program()) as other, pytest.raises(ValueError, match="another Program"):
        layers.tanh(x)
    with pytest.raises(ValueError, match="another Program"):
        lt.Executor("cpu").run(other, {}, [x])
    assert layers.tanh(x).program is program


def test_layers_need_a_program():
    with pytest.raises(RuntimeError, match="program_guard"):
        layers.data("x", [1])


def test_an_unknown_device_is_a_user_error():
    with pytest.raises(lt.UserError, match="unknown device 'tpu'"):
        lt.Executor("tpu")
    with pytest.raises(lt.UserError, match="unknown device None"):
        lt.Executor(None)

"""Compiled plans: what runs in one call, what runs in Python between, and when a plan is traced again."""

import numpy as np
import pytest

import lodtrain as lt
from lodtrain import backends, layers
from lodtrain.backends.native_machine import NativeMachine
from lodtrain.data import load_splits
from lodtrain.graph import Op, Runner, dense
from lodtrain.graph.compile import code, function
from lodtrain.graph.compile.stretches import obstacle
from lodtrain.layers.declare import apply
from lodtrain.lod import tensor
from lodtrain.training import Trainer, load_config
from tests.training import tasks


@pytest.fixture
def calls(monkeypatch):
    """Each call into C: `run` for a program, and `call` for one kernel."""
    made = []
    for name in ("call", "_run"):
        own = getattr(NativeMachine, name)
        monkeypatch.setattr(
            NativeMachine,
            name,
            lambda *given, own=own, name=name: made.append(name.strip("_")) or own(*given),
        )
    return made


@pytest.fixture
def traces(monkeypatch):
    """The kernels of each trace's instructions, with those of a loop or a fused run in a list."""
    found, write = [], code._Writer.program

    def names(instructions):
        return [[own.kernel, *names(own.body)] if own.body else own.kernel for own in instructions]

    monkeypatch.setattr(
        function, "Code", lambda *given, **named: found.append([]) or code.Code(*given, **named)
    )
    monkeypatch.setattr(
        code._Writer, "program", lambda self, own: found[-1].append(names(own)) or write(self, own)
    )
    return found


def sequences(lengths, width=5):
    rows = np.random.default_rng(sum(lengths)).normal(size=(sum(lengths), width)).astype(np.float32)
    return lt.LoDTensor.from_lengths(rows, [lengths])


def built(build, names="x"):
    with lt.program_guard(lt.Program()) as program:
        inputs = [layers.data(name, [-1, 5], lod_level=1, stop_gradient=False) for name in names]
        out = build(*inputs)
        lt.append_backward(layers.reduce_sum(layers.elementwise_mul(out, out)))
    return program, out, [*inputs, *program.parameters()]


def assert_equals_numpy(monkeypatch, program, out, wanted, *feeds):
    compiled = Runner(program, backends.select("cpu"), [out], wanted)
    with monkeypatch.context() as patch:
        patch.setenv("LODTRAIN_KERNELS", "numpy")
        reference = Runner(program, backends.select("cpu"), [out], wanted)
    scope, other = lt.Scope(), lt.Scope()
    for feed in feeds:
        (values, gradients), expected = compiled(feed, scope, True), reference(feed, other, True)
        np.testing.assert_allclose(values[out].rows, expected[0][out].rows, atol=1e-5)
        assert gradients.keys() == expected[1].keys()
        for variable, gradient in expected[1].items():
            np.testing.assert_allclose(gradients[variable], dense(reference.backend, gradient), 1e-5, 1e-4)


def test_a_training_step_with_its_update_is_one_call(tmp_path, calls, traces):
    config = load_config(tasks.classifier(tmp_path))
    trainer = Trainer(config, load_splits(config.data, config.seed))
    calls.clear()
    for _ in range(6):
        trainer.step()
    assert calls == ["run"] * 6 and len(traces) == 1 and traces[0][-1][-1] == "clip_and_update"


def test_weights_are_packed_only_when_they_have_changed(calls, traces):
    program, out, _ = built(lambda x: layers.basic_lstm(x, None, None, 7, param_attr="cell")[0])
    runner, scope, feed = Runner(program, backends.select("cpu"), [out]), lt.Scope(), {"x": sequences([3, 2])}
    first = runner(feed, scope)[0][out].rows
    assert np.array_equal(runner(feed, scope)[0][out].rows, first) and calls == ["run"] * 3
    ((forms, each_run),) = traces
    assert forms == ["pack_panels"] * 2 and "pack_panels" not in each_run
    scope["cell_fw_w_0"] = np.zeros_like(scope["cell_fw_w_0"])
    assert first.any() and not runner(feed, scope)[0][out].rows.any() and len(traces) == 1


def test_an_accident_of_the_first_batch_does_not_hold_for_the_next(monkeypatch, traces):
    def build(x, y):
        return layers.elementwise_add(
            layers.sequence_pool(layers.tanh(x), "max"), layers.sequence_pool(layers.tanh(y), "sum")
        )

    lengths = [([1], [1]), ([2, 2], [2, 2]), ([3, 0, 1], [1, 4, 4]), ([], []), ([5, 1], [2, 9]), ([1], [1])]
    feeds = [{"x": sequences(first), "y": sequences(second)} for first, second in lengths]
    assert_equals_numpy(monkeypatch, *built(build, "xy"), *feeds)
    assert len(traces) < len(feeds)


def test_a_wrong_batch_gets_the_ops_own_error_after_right_ones():
    program, out, _ = built(layers.elementwise_add, "xy")
    runner, scope = Runner(program, backends.select("cpu"), [out]), lt.Scope()
    runner({"x": sequences([2, 1]), "y": sequences([2, 1])}, scope)
    with pytest.raises(ValueError, match="one input has 3 rows and another 4"):
        runner({"x": sequences([2, 1]), "y": sequences([2, 2])}, scope)
    with pytest.raises(ValueError, match="sequences differ in length"):
        runner({"x": sequences([2, 1]), "y": sequences([1, 2])}, scope)


def test_elementwise_runs_and_products_of_one_input_are_fused(monkeypatch, traces):
    def build(x):
        return layers.elementwise_mul(
            layers.fc(x, 9, act="tanh"), layers.scale(layers.fc(x, 9, act="sigmoid"), 2, 1)
        )

    assert_equals_numpy(monkeypatch, *built(build), {"x": sequences([700, 3])})
    kernels = traces[0][-1]
    forward = kernels[kernels.index("matmul") :][:2]
    assert forward[1][0] == "fused" and forward[1].count("activate") == 2


def test_attention_is_in_the_loop_and_prediction_keeps_no_trail(monkeypatch, traces):
    def build(x, source):
        def step(row, hidden, source):
            context, _ = layers.attention(source, 6, hidden)
            hidden = layers.fc([row, context], 4, act="tanh")
            return hidden, [hidden]

        return layers.recurrent(x, step, [4], [source])[0]

    program, out, wanted = built(build, "xs")
    assert_equals_numpy(
        monkeypatch, program, out, wanted, {"x": sequences([3, 0, 4]), "s": sequences([2, 5, 0])}
    )
    forward, backward = (own for own in traces[0][-1] if own[0] == "loop")
    assert "attend" in forward and "attend_backward" in backward
    backend = backends.select("cpu")
    Runner(program, backend, [out])({"x": sequences([2000]), "s": sequences([2000])}, lt.Scope())
    assert backend.machine._arena.nbytes < 2000 * 100


def test_an_op_with_no_lowering_runs_between_two_stretches(monkeypatch, calls, own_registries):
    class Cube(Op):
        reach = "row"

        def infer(self, x):
            return [x.spec]

        def forward(self, context, x):
            return [tensor(x.rows**3, x.levels)], lambda needs, d_y: [3 * x.rows**2 * d_y]

    def build(x):
        hidden = layers.basic_gru(layers.dropout(x, 0.3), None, 6)[0]
        return layers.sequence_pool(layers.fc([apply(Cube(), hidden), hidden], 3), "average")

    program, out, wanted = built(build)
    assert [reason for node in program.nodes if (reason := obstacle(node))] == ["it has no lowering"]
    assert_equals_numpy(monkeypatch, program, out, wanted, {"x": sequences([3, 0, 4])}, {"x": sequences([9])})
    assert calls == ["run"] * 8

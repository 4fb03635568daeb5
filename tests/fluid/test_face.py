"""What a record cannot show: files, random draws, refusals, the manual's table, and which plans compile."""

import re
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

from lodtrain import fluid
from lodtrain.fluid import layers
from lodtrain.fluid.layers.op_types import OP_TYPES
from lodtrain.graph.compile.stretches import obstacle

ROOT = Path(__file__).parents[2]
SAVED = ROOT / "tests/interop/paddle-checkpoints"
X = np.ones((2, 3), np.float32)


@pytest.fixture(autouse=True)
def executor():
    programs = fluid.Program(), fluid.Program()
    with fluid.scope_guard(fluid.Scope()), fluid.program_guard(*programs), fluid.unique_name.guard():
        yield fluid.Executor(fluid.CPUPlace())


def held(name):
    return np.array(fluid.global_scope().find_var(name).get_tensor())


def bigru():
    """The program that saved `bigru`."""
    embedded = layers.embedding(layers.data("ids", [1], dtype="int64", lod_level=1), [20, 6], padding_idx=0)
    forward = layers.dynamic_gru(layers.fc(embedded, 24), 8)
    backward = layers.dynamic_gru(layers.fc(embedded, 24), 8, is_reverse=True)
    out = layers.fc(
        [layers.sequence_last_step(forward), layers.sequence_first_step(backward)], 3, act="softmax"
    )
    test = fluid.default_main_program().clone(for_test=True)
    fluid.optimizer.Adagrad(0.1).minimize(
        layers.mean(layers.cross_entropy(out, fluid.data("y", [-1, 1], "int64")))
    )
    stored = np.load(SAVED / "bigru/expected.npz")
    ids = fluid.create_lod_tensor(stored["in/ids"], [np.diff(stored["lod/ids/0"])], fluid.CPUPlace())
    return test, {"ids": ids}, out, stored["out/probabilities"]


def test_fluids_files_load_and_are_written_again_byte_for_byte(executor, tmp_path):
    test, feed, out, wanted = bigru()
    fluid.io.load_persistables(executor, SAVED / "bigru/persistables")
    np.testing.assert_allclose(executor.run(test, feed, [out])[0], wanted, atol=1e-6)
    fluid.io.save_persistables(executor, tmp_path / "each")
    fluid.io.save_persistables(executor, tmp_path, filename="all")
    files = {path.name: path.read_bytes() for path in (SAVED / "bigru/persistables").iterdir()}
    assert {path.name: path.read_bytes() for path in (tmp_path / "each").iterdir()} == files
    assert (tmp_path / "all").read_bytes() == b"".join(files[name] for name in sorted(files))


@pytest.mark.parametrize("form", ["combined", "pickles", "folder", "state"])
def test_training_goes_on_from_what_was_saved(form, executor, tmp_path):
    _, feed, out, wanted = bigru()
    main, feed["y"] = fluid.default_main_program(), np.zeros((len(wanted), 1), np.int64)
    executor.run(fluid.default_startup_program())
    executor.run(main, feed)
    fluid.save(main, tmp_path / "pickles")
    fluid.io.save_persistables(executor, tmp_path / "folder")
    fluid.io.save_persistables(executor, tmp_path, main, "combined")
    uninterrupted = [executor.run(main, feed, [out]) for _ in range(2)]
    with fluid.scope_guard(fluid.Scope()):
        if form == "combined":
            fluid.io.load_persistables(executor, tmp_path, filename=form)
        elif form == "state":
            fluid.set_program_state(main, fluid.load_program_state(tmp_path / "pickles.pdparams"))
        else:
            fluid.load(main, tmp_path / form, executor)
        np.testing.assert_array_equal([executor.run(main, feed, [out]) for _ in range(2)], uninterrupted)


def test_files_that_do_not_fit_change_nothing(executor):
    layers.fc(layers.embedding(fluid.data("ids", [-1, 1], "int64"), [20, 6]), 5)
    executor.run(fluid.default_startup_program())
    before = held("embedding_0.w_0")
    with pytest.raises(RuntimeError, match=r"\(6, 24\) for Variable\('fc_0.w_0'"):
        fluid.io.load_params(executor, SAVED / "bigru/persistables")
    np.testing.assert_array_equal(held("embedding_0.w_0"), before)


@pytest.mark.parametrize(
    ("initializer", "mean", "deviation", "most"),
    [
        (None, 0, (2 / 300) ** 0.5, (6 / 300) ** 0.5),
        (fluid.initializer.Xavier(uniform=False, fan_out=400), 0, (2 / 500) ** 0.5, None),
        (fluid.initializer.MSRA(), 0, (2 / 100) ** 0.5, (6 / 100) ** 0.5),
        (fluid.initializer.Uniform(1, 3), 2, 3**-0.5, 3),
        (fluid.initializer.Normal(1, 2), 1, 2, None),
        (fluid.initializer.TruncatedNormal(0, 2), 0, 2 * 0.8796, 4),
        (fluid.initializer.Constant(3), 3, 0, 3),
        (fluid.initializer.NumpyArrayInitializer(np.tile([0, 2], (100, 100))), 1, 1, 2),
    ],
)
def test_initializers(initializer, mean, deviation, most, executor):
    layers.create_parameter([100, 200], "float32", "w", default_initializer=initializer)
    fluid.default_startup_program().random_seed = 1
    executor.run(fluid.default_startup_program())
    w = held("w")
    assert w.mean() == pytest.approx(mean, abs=0.03 * deviation) and w.std() == pytest.approx(deviation, 0.03)
    assert w.max() == pytest.approx(most, 0.01) if most else w.max() > mean + 3 * deviation


@pytest.mark.parametrize("seed", [0, 5])
def test_only_a_seed_repeats_the_start(seed, executor):
    layers.create_parameter([9], "float32", "w")
    fluid.default_startup_program().random_seed = seed
    first, second = (executor.run(fluid.default_startup_program(), fetch_list=["w"]) for _ in range(2))
    assert np.array_equal(first, second) == bool(seed)


@pytest.mark.parametrize(("kind", "kept"), [("downgrade_in_infer", 1), ("upscale_in_train", 4 / 3)])
def test_dropout_in_training(kind, kept, executor):
    out = layers.dropout(fluid.data("x", [-1, 50]), 0.25, dropout_implementation=kind)
    first, second = (executor.run(feed={"x": np.ones((80, 50), "f")}, fetch_list=[out])[0] for _ in range(2))
    np.testing.assert_allclose(np.unique(first), [0, kept], rtol=1e-6)
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.03) and (first != second).any()


def test_a_program_may_change_between_runs(executor):
    x = layers.data("x", [3], stop_gradient=False)
    hidden = x * 2
    fluid.backward.append_backward(layers.reduce_sum(hidden + x))
    assert (executor.run(feed={"x": X}, fetch_list=["x@GRAD"])[0] == 3).all()
    hidden.stop_gradient = True
    assert (executor.run(feed={"x": X}, fetch_list=["x@GRAD"])[0] == 1).all()
    count = layers.create_global_var([1], 5, "int64", persistable=True)
    layers.assign(count + 1, count)
    executor.run(fluid.default_startup_program())
    assert [executor.run(fetch_list=[count])[0][0] for _ in range(2)] == [6, 7]


def test_a_gradient_that_is_not_finite_updates_nothing(executor):
    fluid.optimizer.SGD(0.1).minimize(layers.mean(layers.fc(layers.data("x", [3]), 1)))
    executor.run(fluid.default_startup_program())
    with pytest.raises(FloatingPointError, match=r"fc_0\.w_0"):
        executor.run(feed={"x": X * np.inf})
    assert held("fc_0.b_0") == 0


def test_the_cells_and_their_loss_compile_whole(executor):
    _, feed, out, wanted = bigru()
    executor.run(fluid.default_startup_program())
    executor.run(feed={**feed, "y": np.zeros((len(wanted), 1), np.int64)}, fetch_list=[out])
    (plan,) = executor._plans[fluid.default_main_program()].values()
    assert not any(map(obstacle, plan._runner.plan.nodes))


def _twice(x):
    fluid.backward.append_backward(layers.mean(x))
    fluid.backward.append_backward(layers.mean(x * x))


def _run(fetch, **feed):
    return fluid.Executor().run(feed=feed, fetch_list=[fetch])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: fluid.dygraph, AttributeError, "lodtrain.fluid has no 'dygraph'"),
        (lambda x: layers.conv2d, AttributeError, "has no 'conv2d'"),
        (lambda x: fluid.optimizer.RMSProp, AttributeError, "has no 'RMSProp'. It has: Adagrad"),
        (lambda x: fluid.io.save_inference_model, AttributeError, "has no 'save_inference_model'"),
        (lambda x: x.block.append_op("conv2d"), NotImplementedError, "no op 'conv2d'"),
        (
            lambda x: x.block.append_op("scale", {"X": x, "ScaleTensor": x}),
            NotImplementedError,
            "ScaleTensor",
        ),
        (lambda x: x.block.append_op("relu", {"X": x}, {}, {"use_mkldnn": True}), TypeError, "use_mkldnn"),
        (lambda x: layers.fc(x, 2, act="swish"), NotImplementedError, "no act 'swish'"),
        (lambda x: layers.softmax(x, dim=0), TypeError, "softmax: .* 'dim'"),
        (lambda x: layers.reshape(x, [x, 3]), TypeError, "reshape: shape"),
        (lambda x: layers.tanh(X), TypeError, "tanh: x must be a Variable"),
        (lambda x: layers.embedding(x, [2, 2], is_distributed=True), NotImplementedError, "is_distributed"),
        (lambda x: layers.dynamic_gru(x, 1, gate_activation="gelu"), ValueError, "gate_activation"),
        (lambda x: layers.data("half", [1], dtype="float16"), TypeError, "no dtype float16"),
        (lambda x: layers.DynamicRNN().step_input(x), ValueError, "inside its block"),
        (lambda x: fluid.optimizer.SGD(0.1).minimize(x), ValueError, "Take its mean"),
        (_twice, NotImplementedError, "one loss"),
        (lambda x: _run(x + 1), ValueError, "the feed lacks 'x'"),
        (lambda x: _run(x, x=X.T), ValueError, r"is float32 \(3, 2\)"),
        (lambda x: _run(layers.fc(x, 1), x=X), RuntimeError, "Run the startup program"),
        (
            lambda x: _run(layers.cross_entropy(x, fluid.data("y", [-1, 1], "int64")), x=X, y=[[0], [3]]),
            ValueError,
            "the label 3 is not one of 3 classes",
        ),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call(fluid.data("x", [-1, 3]))


def test_an_argument_that_fluid_ignores_gives_a_warning():
    with pytest.warns(UserWarning, match="gru_unit: as in Fluid, activation has no effect"):
        layers.gru_unit(layers.data("x", [3]), layers.data("h", [1]), 3, activation="relu")


def test_a_state_that_is_not_used_gives_a_warning():
    with pytest.warns(UserWarning, match=r"no use for .* fc_9\.w_0"):
        fluid.set_program_state(fluid.default_main_program(), {"fc_9.w_0": X})


def test_the_manual_lists_every_name_and_the_programs_use_every_layer():
    modules = [
        fluid,
        fluid.contrib.layers,
        *filter(lambda own: isinstance(own, ModuleType), vars(fluid).values()),
    ]
    table = (ROOT / "docs/fluid.md").read_text().partition("## What is there")[2].partition("\n## ")[0]
    names = {name for module in modules for name in getattr(module, "__all__", ())} | set(OP_TYPES)
    assert not {re.sub("(?<!Array)(Optimizer|Initializer)$", "", name) for name in names} - set(
        re.findall(r"\w+", table)
    )
    used = " ".join(path.read_text() for path in Path(__file__).parent.glob("*programs.py"))
    unused = set(layers.__all__) - set(re.findall(r"\w+", used))
    assert not {name for name in unused if not name.startswith("elementwise_")}

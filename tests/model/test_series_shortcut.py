"""The shortcut over a series' dilated kernels."""

import re
import tracemalloc

import numpy as np
import pytest

import lodtrain as lt
from lodtrain import checkpoint
from lodtrain.backends.reference.dilated import DilatedKernels
from lodtrain.checkpoint.average import average
from lodtrain.errors import UserError
from lodtrain.model.shortcut import leave_one_out, series
from tests.tasks import assert_independent_of_batching, train, trained, write_jsonl
from tests.training import tasks

SHORTCUT = {"input": "x", "size": 512}
BLIND = {"pool": {"type": "sequence_pool", "input": "x", "pool_type": "first"}}
X = {"x": {"type": "series"}}
OWN = [f"out_shortcut_{suffix}" for suffix in ("groups", "kernels", "mean", "scale", "w", "b")]


def waves(count=100, noise=0.2):
    """Ragged, with a wave in one channel and a constant in the other. Only its period tells the class."""
    generator = np.random.default_rng(0)
    for period in generator.choice([4, 7, 12], count).tolist():
        steps = np.arange(generator.integers(25, 45)) + generator.random() * period
        wave = np.sin(2 * np.pi * steps / period) + generator.normal(0, noise, len(steps))
        yield {
            "x": [[value, 5.0] for value in wave.tolist()],
            "label": f"p{period}",
            "labels": ["fast"] * (period < 12) + ["slow"] * (period > 4),
            "number": 100.0 + period,
        }


def fitted(folder, rows, kind="label", head=None, data=None, **options):
    folder.mkdir(exist_ok=True)
    out = {"type": "regressor" if kind == "number" else "classifier", "target": kind, "shortcut": SHORTCUT}
    model, fields = BLIND | {"out": out | (head or {})}, X | {kind: {"type": kind}}
    return trained(folder, list(rows), fields, model, data, **{"epochs": 1, "held_out": 30} | options)


def parameters(task):
    return checkpoint.load(task.folder / "run/last.safetensors").parameters


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return fitted(tmp_path_factory.mktemp("waves"), waves())


def test_it_tells_periods_apart_and_without_valid_answers_alone(task):
    assert task.metrics()["accuracy"] == 1 > 0.6 > task.baseline()["accuracy"]
    assert tasks.metrics(task.folder / "run")[-1]["mix"] == {"out": {"network": 0, "shortcut": 1}}
    assert_independent_of_batching(task)


def test_sets_and_numbers(tmp_path):
    assert fitted(tmp_path / "a", waves(), "labels").metrics()["micro_f1"] > 0.95
    assert fitted(tmp_path / "b", waves(), "number").metrics()["rmse"] < 0.6


def test_any_series_gets_an_answer(task):
    long = [[np.sin(2 * np.pi * step / 7), 5] for step in range(20_000)]
    odd = [[], [[1, 5]], [[0, 0]] * 50, [[1e9, -1e9], [0, 5]] * 9]
    *others, last = (record["out"] for record in task.model.predict([{"x": x} for x in (*odd, long)]))
    assert last["label"] == "p7" and all(1 / 3 <= other["probability"] <= 1 for other in others)


def test_series_that_tell_nothing_give_the_classes_shares(tmp_path, caplog):
    caplog.set_level("INFO")
    rows = [{"x": [2.0] * 3, "label": "ab"[n % 4 == 0]} for n in range(110)]
    (record,) = fitted(tmp_path, rows).model.predict([{"x": [1, 2, 3]}])
    assert record["out"] == {"label": "a", "probability": pytest.approx(0.75, abs=0.03)}
    assert "80 examples in turn: accuracy 0.75" in caplog.text and "Set data.valid to mix" in caplog.text


def test_probabilities_are_honest_though_it_memorises_train(tmp_path):
    task = fitted(tmp_path, waves(400, noise=1.5), held_out=300)
    chances = [record["out"]["probability"] for record in task.model.predict(task.test)]
    assert 0.45 < task.metrics()["accuracy"] < 0.9
    assert np.mean(chances) == pytest.approx(task.metrics()["accuracy"], abs=0.1)


@pytest.mark.slow
def test_the_heads_own_loss_places_the_answers(tmp_path):
    def count(name, **head):
        task = fitted(tmp_path / name, waves(200, noise=2), head=head, held_out=100)
        return sum(record["out"]["label"] == "p7" for record in task.model.predict(task.test))

    assert count("weighted", class_weights={"p7": 10}) > count("plain") + 15
    band = fitted(tmp_path / "band", waves(500, 1), "number", {"quantiles": [0.1, 0.9]}, held_out=300)
    assert 0.7 < band.metrics()["coverage"] < 0.9


@pytest.mark.slow
def test_skipped_targets_are_left_out(tmp_path):
    rows = [row | {"number": None} if n < 60 and n % 2 else row for n, row in enumerate(waves(120))]
    model = BLIND | {"out": {"type": "regressor", "target": "number", "shortcut": SHORTCUT}}
    task = trained(tmp_path, rows, X | {"number": {"type": "number", "missing": "skip"}}, model, epochs=1)
    assert task.metrics()["rmse"] < 0.7


@pytest.mark.slow
def test_valid_gives_the_say_to_a_network_that_knows_more(tmp_path):
    rows = [row | {"clue": n % 2, "label": "ab"[n % 2]} for n, row in enumerate(waves(300))]
    fields = X | {"clue": {"type": "number"}, "label": {"type": "label"}}
    model = {"out": {"type": "classifier", "input": "clue", "target": "label", "shortcut": SHORTCUT}}
    task = trained(tmp_path, rows, fields, model, {"valid": 0.2}, monitor="loss", epochs=10)
    assert task.metrics()["accuracy"] == 1 > 0.7 > task.scores["shortcut"]["out"]["accuracy"]


def test_training_computes_each_examples_features_once(tmp_path, monkeypatch):
    monkeypatch.setenv("LODTRAIN_KERNELS", "numpy")
    seen, kernel = [], DilatedKernels.dilated_features

    def counted(x, level, *rest):
        seen.append(level.count)
        kernel(x, level, *rest)

    monkeypatch.setattr(DilatedKernels, "dilated_features", staticmethod(counted))
    head = {"shortcut": SHORTCUT | {"size": 64}, "calibrate": True}
    task = fitted(tmp_path, waves(70), head=head, data={"valid": "test.jsonl", "test": None}, epochs=3)
    assert sum(seen) == 40 + 30 + 30  # train, valid, and valid again for the report
    logged = tasks.metrics(tmp_path / "run")[-1]["valid"]
    again = lt.load(tmp_path / "run/last.safetensors").evaluate(task.folder / "test.jsonl")
    assert logged["loss"] == pytest.approx(again["loss"], rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("window", [None, {"length": 20, "horizon": 0, "stride": 5}])
def test_a_table_with_a_step_a_row(tmp_path, window):
    examples = enumerate(waves(60))
    rows = [{"id": n, "x": x, "label": row["label"]} for n, row in examples for x, _ in row["x"]]
    write_jsonl(tmp_path / "train.jsonl", [row for row in rows if row["id"] < 40])
    write_jsonl(tmp_path / "test.jsonl", [row for row in rows if row["id"] >= 40])
    data = {"train": "train.jsonl", "test": "test.jsonl", "group_by": "id", "window": window}
    out = {"type": "classifier", "target": "label", "shortcut": SHORTCUT}
    train(tmp_path, data | {"fields": X | {"label": {"type": "label"}}}, BLIND | {"out": out}, epochs=1)
    assert lt.load(tmp_path / "run").evaluate()["metrics"]["out"]["accuracy"] > 0.95


def test_a_target_for_each_step_is_refused(tmp_path):
    rows = [{"x": [1, 2, n], "y": [3, n, 4]} for n in range(70)]
    model = {"out": {"type": "regressor", "input": "x", "target": "y", "shortcut": "x"}}
    with pytest.raises(UserError, match=r"a series \(for a target with one value an example"):
        trained(tmp_path, rows, X | {"y": {"type": "series"}}, model)


def test_its_parameters_resume_load_freeze_and_average_like_others(task, tmp_path):
    config, first = task.folder / "config.yaml", parameters(task)

    def after(name, *overrides, resume=False):
        lt.train(config, overrides, tmp_path / name, resume=resume)
        stored = checkpoint.load(tmp_path / name / "last.safetensors").parameters
        return {name for name, values in first.items() if not np.array_equal(values, stored[name])}

    after("cut", "train.max_steps=2")
    assert not after("cut", "train.max_steps=99", resume=True)
    start = "seed=2", f"train.init_from={task.folder / 'run/last.safetensors'}"
    assert after("frozen", *start, "train.freeze=out_shortcut_w").isdisjoint(OWN)
    assert after("tuned", *start, "data.valid=0.2") & {*OWN} == {*OWN[2:]}
    mean = average([task.folder / "run/last.safetensors", tmp_path / "frozen/last.safetensors"]).parameters
    assert all(np.array_equal(mean[name], first[name]) for name in OWN)


def test_onnx_gives_the_same_answers(task, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    from lodtrain.interop.onnx import export

    assert export(task.folder / "run", tmp_path / "model.onnx") < 1e-4
    lengths = np.array([len(row["x"]) for row in task.test])
    padded = np.full((len(lengths), lengths.max() + 2, 2), np.nan, np.float32)
    for place, row in enumerate(task.test):
        padded[place, : lengths[place]] = row["x"]
    session = runtime.InferenceSession(tmp_path / "model.onnx")
    feed = dict(zip((given.name for given in session.get_inputs()), (padded, lengths), strict=True))
    expected = [record["out"] for record in task.model.predict(task.test, layer="out")]
    np.testing.assert_allclose(session.run(["out.scores"], feed)[0], expected, atol=1e-3)


@pytest.mark.slow
def test_a_large_train_is_fitted_in_bounded_memory_and_time(tmp_path, monkeypatch, caplog):
    for name, value in {"_SIDE": 128, "_FEWEST_GROUPS": 2, "_BATCH_SIZE": 32, "_MOST_WORK": 70_000}.items():
        monkeypatch.setattr(series, name, value)
    peaks, fit = [], series.SeriesFeatures.fit

    def measured(*arguments):
        tracemalloc.start()
        fit(*arguments)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()

    monkeypatch.setattr(series.SeriesFeatures, "fit", measured)
    caplog.set_level("INFO")
    for count in 300, 1530:
        assert fitted(tmp_path / str(count), waves(count)).metrics()["accuracy"] > 0.95
    assert peaks[1] < 1.3 * peaks[0]
    assert re.search(r"uses 128 of 512 features, and [\d,]+ of 1,500 examples", caplog.text)


@pytest.mark.parametrize("is_dual", [True, False])
def test_the_ridge_holds_out_what_a_refit_would_predict(is_dual, monkeypatch):
    generator = np.random.default_rng(0)
    x = generator.normal(3, 1, (14, 20 if is_dual else 5))
    y = x[:, :2] + generator.normal(size=(14, 2))
    monkeypatch.setattr(leave_one_out, "_PENALTIES", [0.3])
    penalty = 0.3 * x.var(axis=0).sum()

    def refit(x, y, at):
        centred = x - x.mean(axis=0)
        weights = np.linalg.solve(centred.T @ centred + penalty * np.eye(x.shape[1]), centred.T @ y)
        return (at - x.mean(axis=0)) @ weights + y.mean(axis=0)

    if is_dual:
        ridge = leave_one_out.by_examples(x, y)
    else:
        ridge = leave_one_out.by_features(x[:9], y[:9], [(x[9:12], y[9:12]), (x[12:], y[12:])])
    np.testing.assert_allclose(x @ ridge.weights + ridge.intercept, refit(x, y, x))
    held_out = [refit(np.delete(x, n, 0), np.delete(y, n, 0), x[n]) for n in range(14 if is_dual else 9)]
    np.testing.assert_allclose(ridge.held_out, held_out)

"""Forecasts from end to end: what they may depend on, their quantiles, their scores and their files."""

import csv
import io
import random
from datetime import date, timedelta

import numpy as np
import pytest

import lodtrain as lt
from lodtrain.errors import UserError
from lodtrain.inference import WRITERS

HORIZON, DAYS, HELD = 3, 200, 40
WEEK = [1, 1.2, 1.1, 1, 1.5, 2, 0.5]


def sales():
    """Two shops of unlike size, with a week, a promotion that is known ahead, empty cells and lost rows."""
    draw = random.Random(0)
    for shop, size in (("small", 10), ("large", 5000)):
        for n in range(DAYS):
            promo = int(draw.random() < 0.3)
            sold = size * WEEK[n % 7] * (1 + promo) * draw.uniform(0.9, 1.1)
            if n % 31 != 20:
                day = str(date(2024, 1, 1) + timedelta(n))
                yield {
                    "shop": shop,
                    "day": day,
                    "sold": "" if n % 29 == 25 and n < 190 else round(sold, 2),
                    "promo": promo,
                }


ROWS = list(sales())


def write(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def config(folder, rows=ROWS, epochs=1, head=(), **model):
    return {
        "threads": 1,
        "data": {
            "train": str(write(folder / "sales.csv", rows)),
            "valid": {"last": HELD},
            "group_by": "shop",
            "order_by": "day",
            "window": {"length": 14, "horizon": HORIZON, "season": 7, "grid": True},
            "fields": {
                "past": {
                    "type": "series",
                    "column": "sold",
                    "scale": "window",
                    "transform": "log",
                    "missing": "previous",
                },
                "promo": {"type": "series", "future": True, "missing": "zero"},
                "calendar": {"type": "time", "future": True},
                "next": {"type": "series", "column": "sold", "future": True, "missing": "skip"},
            },
        },
        "model": (
            model
            or {
                "encoder": {"type": "basic_gru", "input": "past", "hidden_size": 4},
                "seasonal": {"type": "seasonal", "input": "past", "seasons": [7]},
                "decoder": {
                    "type": "basic_gru",
                    "input": ["encoder.last", "seasonal", "out.shortcut", "promo", "calendar"],
                    "hidden_size": 16,
                },
            }
        )
        | {
            "out": {"type": "regressor", "target": "next", "shortcut": "past", "quantiles": [0.9, 0.1, 0.5]}
            | dict(head)
        },
        "train": {"epochs": epochs, "optimizer": {"type": "adam", "lr": 0.02}, "monitor": "loss"},
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forecast")
    lt.train(config(folder, epochs=12, head={"calibrate": True}), output=folder / "run")
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return lt.load(folder / "run")


def backtest(model, folder, data=None):
    model.evaluate(data, predictions=folder / "backtest.csv")
    return read(folder / "backtest.csv")


def answers(rows, until):
    names = ["id", "origin", "time", "answer", "naive", "quantile 0.1", "quantile 0.9"]
    return [[row[name] for name in names] for row in rows if row["origin"] <= until]


# The second is a day with an empty cell, and the third one that the file lacks.
@pytest.mark.parametrize("origin", ["2024-06-10", "2024-06-19", "2024-06-24"])
def test_no_value_after_the_origin_changes_a_forecast(model, folder, origin):
    draw = random.Random(1)
    later = [row | {"sold": draw.choice(["", 1e-3, 1e7])} if row["day"] > origin else row for row in ROWS]
    for row in later[-1], later[len(later) // 2 - 1]:
        row["sold"] = 1
    before, after = (backtest(model, folder, write(folder / "new.csv", rows)) for rows in (ROWS, later))
    assert answers(before, origin)[-1][:2] == ["large", origin]
    assert answers(before, origin) == answers(after, origin)
    assert answers(before, "2024-06-26") != answers(after, "2024-06-26")


def test_no_value_of_test_changes_what_is_learned(tmp_path):
    def learned(name, rows):
        lt.train(config(tmp_path, rows, head={"calibrate": True}), ["data.test={last: 19}"], tmp_path / name)
        return lt.load(tmp_path / name).predict(ROWS[:60])

    spoilt = [row | {"sold": 1e6, "promo": 9} if row["day"] >= "2024-06-30" else row for row in ROWS]
    assert learned("a", ROWS) == learned("b", spoilt)


def until(origin, shop="large"):
    """The rows up to a day, and those of the horizon with only what is known in advance."""
    end = str(date.fromisoformat(origin) + timedelta(HORIZON))
    rows = [row for row in ROWS if row["shop"] == shop and row["day"] <= end]
    return [row if row["day"] <= origin else row | {"sold": None} for row in rows]


def test_a_prediction_is_the_backtests_forecast_with_its_times(model, folder, caplog):
    scored = [row for row in backtest(model, folder) if (row["id"], row["origin"]) == ("large", "2024-06-28")]
    (record,) = model.predict(until("2024-06-28"), keep=["day"])
    assert (record["shop"], record["day"]) == ("large", "2024-06-28")
    assert (
        record["out"]["times"]
        == [row["time"] for row in scored]
        == ["2024-06-29", "2024-06-30", "2024-07-01"]
    )
    for level, values in record["out"]["quantiles"].items():
        assert values == pytest.approx([float(row[f"quantile {level}"]) for row in scored], rel=1e-5)
    assert record["out"]["values"] == record["out"]["quantiles"]["0.5"]
    assert "already filled" not in caplog.text


def test_a_horizon_that_is_filled_in_gets_a_warning(model, caplog):
    assert model.predict(ROWS)[0]["out"]["times"][-1] == ROWS[-1]["day"]
    assert caplog.text.count("'sold' is already filled in on the last 3 row(s)") == 1


def test_a_past_below_the_minimum_gets_a_warning(tmp_path, caplog):
    head = HEADS["at once beside a shortcut"]
    lt.train(config(tmp_path, head=head, **AT_ONCE), ["train.max_steps=1"], tmp_path / "run")
    (record,) = lt.load(tmp_path / "run").predict([row | {"sold": 0.001} for row in ROWS[:9]])
    assert record["out"]["values"] == [1, 1, 1] and "goes down to 0.001" in caplog.text


def test_a_short_series_is_forecast_as_it_is_alone(model):
    short = until("2024-01-02", "small")
    together = model.predict(short + until("2024-06-28"))
    assert together[0]["out"]["values"] == pytest.approx(model.predict(short)[0]["out"]["values"], rel=1e-5)
    with pytest.raises(UserError, match=r"has 3 step.*'promo' is needed for the 3 ahead"):
        model.predict(short[:3])


def test_the_scores_are_those_of_the_backtest(model, folder):
    rows, result = backtest(model, folder), model.evaluate()
    assert len(rows) == 2 * (HELD - HORIZON + 1) * HORIZON
    history = {
        shop: dict.fromkeys(str(date(2024, 1, 1) + timedelta(n)) for n in range(DAYS))
        for shop in ("small", "large")
    }
    for row in ROWS:
        history[row["shop"]][row["day"]] = row["sold"]
    assert all(row["truth"] == str(history[row["id"]][row["time"]] or "") for row in rows)
    known = [row for row in rows if row["truth"]]
    assert known != rows

    def unit(row):
        past = []
        for day, sold in history[row["id"]].items():
            past += [sold or past[-1]] if day <= row["origin"] else []
        assert float(row["naive"]) == past[int(row["step"]) - 8]
        return np.abs(np.subtract(past[7:], past[:-7])).mean()

    def expected(rows, column="answer"):
        true, guess = (np.array([float(row[name]) for row in rows]) for name in ("truth", column))
        errors = np.abs(true - guess)
        scores = {
            "mase": (errors / list(map(unit, rows))).mean(),
            "smape": 200 * (errors / (true + guess)).mean(),
        }
        return pytest.approx({"mae": errors.mean(), **scores}, rel=1e-5)

    def some(scores):
        return {name: scores[name] for name in ("mae", "mase", "smape")}

    details = result["details"]["out"]
    assert some(result["metrics"]["out"]) == expected(known)
    assert some(details["baselines"]["seasonal naive"]) == expected(known, "naive")
    assert some(details["steps"][1]) == expected([row for row in known if row["step"] == "2"])
    assert [series["id"] for series in details["series"]] == ["small", "large"]
    assert some(details["series"][1]["naive"]) == expected(
        [row for row in known if row["id"] == "large"], "naive"
    )
    assert float(known[0]["score"]) == pytest.approx(float(known[0]["residual"]) / unit(known[0]))
    true, *bands = (
        np.array([float(row[name]) for row in known])
        for name in ("truth", "quantile 0.1", "quantile 0.5", "quantile 0.9")
    )
    assert result["metrics"]["out"]["coverage"] == np.mean((bands[0] <= true) & (true <= bands[2]))
    losses = [
        np.where(true > band, q * (true - band), (1 - q) * (band - true))
        for q, band in zip((0.1, 0.5, 0.9), bands, strict=True)
    ]
    assert result["metrics"]["out"]["pinball"] == pytest.approx(np.mean(losses), rel=1e-5)


def test_the_network_uses_what_is_known_ahead_and_the_interval_is_calibrated(model):
    result = model.evaluate()
    scores, baselines = result["metrics"]["out"], result["details"]["out"]["baselines"]
    assert 1.5 * scores["smape"] < baselines["shortcut"]["smape"] < baselines["seasonal naive"]["smape"]
    assert scores["coverage"] == pytest.approx(0.8, abs=0.02)


def test_scoring_what_was_trained_on_gets_a_warning(model, folder, caplog):
    model.evaluate()
    assert "train covers" not in caplog.text
    model.evaluate(write(folder / "new.csv", ROWS))
    assert "292 of 368 forecasts are of times that train covers" in caplog.text


def test_as_csv_a_forecast_is_a_row_for_each_step(model):
    predictor = model.predictor()
    examples = list(predictor.inputs.from_records(until("2024-06-28")))
    records = predictor(examples)
    header, *rows = csv.reader(io.StringIO(WRITERS["csv"](predictor)(examples, records)))
    assert header == [
        "shop",
        "out.step",
        "out.time",
        "out.value",
        *(f"out.quantile.{q}" for q in (0.1, 0.5, 0.9)),
    ]
    assert [row[:3] for row in rows] == [
        ["large", str(n + 1), day] for n, day in enumerate(records[0]["out"]["times"])
    ]
    assert [float(row[4]) for row in rows] == records[0]["out"]["quantiles"]["0.1"]


def test_the_report_draws_bands(folder):
    page = (folder / "run/report.html").read_text()
    assert "<h2>Forecasts" in page and page.count("<polygon") == 18 and "large, up to 2024-07-15" in page


AT_ONCE = {"encoder": {"type": "basic_gru", "input": "past", "hidden_size": 4}}
HEADS = {
    "a mean beside quantiles": {"input": "encoder.last", "loss": "mse", "shortcut": None, "calibrate": True},
    "at once beside a shortcut": {"input": "encoder.last", "quantiles": [0.2, 0.7], "minimum": 1},
}


@pytest.mark.parametrize("head", HEADS.values(), ids=HEADS)
def test_quantiles_never_cross_and_future_rows_are_generated(tmp_path, head):
    lt.train(config(tmp_path, head=head, **AT_ONCE), ["train.optimizer.lr=1e-6"], tmp_path / "run")
    for record in lt.load(tmp_path / "run").predict(ROWS):
        assert record["out"]["times"] == ["2024-07-19", "2024-07-20", "2024-07-21"]
        assert (np.diff(list(record["out"]["quantiles"].values()), axis=0) >= 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("head", [None, *HEADS.values()], ids=["step by step", *HEADS])
def test_an_exported_forecast_agrees_with_the_engine(tmp_path, head):
    pytest.importorskip("onnxruntime")
    from lodtrain.interop.onnx import export

    lt.train(config(tmp_path, head=head, **AT_ONCE) if head else config(tmp_path), output=tmp_path / "run")
    assert export(tmp_path / "run", tmp_path / "model.onnx") < 1e-4


def test_the_shortcut_alone_continues_trends_and_waves_in_each_channel(tmp_path):
    steps = np.arange(304)
    table = np.column_stack(
        [3 * steps + 20 * np.sin(steps / 2), 500 - steps + 9 * np.cos(steps / 2), steps % 5]
    )
    rows = [dict(zip("abc", row, strict=True)) for row in table.tolist()]
    fields = {
        "past": {"type": "series", "column": ["c", "a", "b"]},
        "next": {"type": "series", "column": ["a", "b"], "future": True},
    }
    data = {"train": str(write(tmp_path / "a.csv", rows[:200])), "valid": None, "fields": fields}
    head = {"type": "regressor", "input": "encoder.last", "target": "next", "shortcut": "past"}
    job = {"data": data | {"window": {"length": 10, "horizon": 4}}, "model": AT_ONCE | {"out": head}}
    lt.train(job, ["train.epochs=1", "train.optimizer.lr=1e-9"], tmp_path / "run")
    (record,) = lt.load(tmp_path / "run").predict(rows[:300])
    assert np.array(record["out"]["values"]) == pytest.approx(table[300:, :2], abs=0.1)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.out.shortcut=null", "a layer reads out.shortcut, and there is none"),
        ("model.out.shortcut=promo", "the series that holds a forecast's past"),
        ("model.seasonal.seasons=[15]", "Raise data.window.length to 15"),
        ("model.out.quantiles=[0.1,0.1]", "list each once"),
        ("data.fields.promo.missing=skip", "only a target can skip a value"),
        ("data.fields.next.scale=none", "the same scale and transform"),
        ("data.fields.next.transform=asinh", "follows the scale of 'past'"),
    ],
)
def test_what_does_not_fit_is_refused(tmp_path, override, message):
    with pytest.raises(UserError, match=message):
        lt.train(config(tmp_path), [override], tmp_path / "run")

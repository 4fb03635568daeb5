"""What init finds in series and logs, and what its models then answer."""

import math
import random
from datetime import datetime, timedelta
from pathlib import Path

import pytest

import lodtrain as lt
from lodtrain.data import load_splits
from lodtrain.errors import UserError
from tests.advice.samples import choices, table

START = datetime(2024, 1, 1)


def hourly(count=1500):
    draw = random.Random(0)
    for n in range(count):
        time = START + timedelta(hours=n)
        load = 50 + 20 * math.sin(n * math.tau / 24) - 30 * (time.weekday() > 4) + draw.random()
        yield time, round(load, 2)


def trained(*overrides):
    lt.train("c.yaml", ["threads=1", *overrides], "run")
    return lt.load("run")


def test_the_step_the_seasons_and_missing_hours_are_found(start):
    rows = [[f"{time:%m/%d/%y}", time.hour, load] for n, (time, load) in enumerate(hourly()) if n % 100 != 50]
    config = start({"a.csv": table("day hour load", rows)}, horizon=12)
    window = config.data.window
    assert (config.data.order_by, config.model["seasonal"].seasons) == (["day", "hour"], [24, 168])
    assert window.grid and window.season == 24 and window.length >= 168
    assert "15 missing steps are put back" in Path("c.yaml").read_text()
    (record,) = trained("train.max_steps=2").predict(Path("a.csv"))
    truth = list(hourly(1512))[1500:]
    assert record["out"]["times"] == [str(time) for time, _ in truth]
    assert record["out"]["values"] == pytest.approx([load for _, load in truth], abs=3)


def test_a_column_that_runs_on_after_the_target_is_known_in_advance(start):
    rows = [
        [time, n % 5, *((n % 3 + 0.5, load) if n < 200 else ("", ""))]
        for n, (time, load) in enumerate(hourly(204))
    ]
    fields = start({"a.csv": table("time price wind load", rows)}, target="load", horizon=4).data.fields
    ahead = [field.column for field in fields.values() if field.in_future and not field.is_timed]
    assert ahead == ["price", "load"]
    assert trained("train.max_steps=1").predict(Path("a.csv"))[0]["out"]["times"][0] == str(rows[200][0])


@pytest.mark.parametrize(("least", "transform"), [(1, "log"), (0, "asinh")])
def test_series_of_unlike_size_are_compressed(start, least, transform):
    rows = [[f"s{s}", n, 10**s * (least + n % 7 / 3)] for s in range(4) for n in range(30 * s + 24)]
    config = start({"a.csv": table("id t y", rows)}, horizon=2)
    assert config.data.fields["next"].transform == transform
    assert len(set(load_splits(config.data, 1).train.backtest.ids())) == 4


@pytest.mark.parametrize(("rows", "test"), [(6, None), (200, "test.csv")])
def test_a_test_file_must_hold_a_window(start, rows, test):
    series = list(hourly(300 + rows))
    files = {"train.csv": table("time load", series[:300]), "test.csv": table("time load", series[300:])}
    assert start(files, horizon=6).data.test == test
    assert ("shorter than a window" in Path("c.yaml").read_text()) == (test is None)


def test_a_log_without_rows_for_zeros_is_put_on_a_grid_of_days(start):
    draw = random.Random(0)
    rows = [
        [f"Store {s}", START + timedelta(n), draw.randint(1, 3)]
        for s in range(3)
        for n in range(99)
        if draw.random() < 0.35
    ]
    config = start({"a.csv": table("Store date units", rows)}, target="units", horizon=7)
    assert "7 step(s) of 1 day" in Path("c.yaml").read_text()
    assert config.data.window.grid and config.data.fields["next"].missing == "zero"


def test_a_shop_that_closes_is_forecast_for_its_opening_hours(start):
    rows = [[time, load] for time, load in hourly(24 * 34) if 9 <= time.hour < 17 and time.weekday() < 6]
    config = start({"a.csv": table("time load", rows)}, horizon=8)
    assert (config.data.window.season, config.data.window.grid) == (8, False)
    (record,) = trained("train.max_steps=1").predict(Path("a.csv"))
    assert record["out"]["times"] == [f"2024-02-05 {hour:02}:00:00" for hour in range(9, 17)]


def curve(seed, count=40):
    return [round(10 * seed + 5 * math.sin(n / 4 + seed), 2) for n in range(count)]


STEPS = " ".join(f"t{n}" for n in range(40))
DATES = " ".join(f"{START + timedelta(n):%Y-%m-%d}" for n in range(40))


@pytest.mark.parametrize(
    ("header", "make", "flags", "expected"),
    [
        (
            f"name {STEPS}",
            lambda n: [f"H{n}", *curve(n)],
            {"horizon": 3},
            "regressor value < value by name ahead 3",
        ),
        (
            f"name {DATES}",
            lambda n: [f"H{n}", *curve(n)],
            {},
            "regressor value < value by name in time ahead 1",
        ),
        (STEPS, curve, {}, "regressor value < value by row ahead 1"),
        ("", curve, {}, "regressor value < value by row ahead 1"),
        (f"{STEPS} kind", lambda n: [*curve(n), "ab"[n % 2]], {}, "classifier kind < value"),
        ("", lambda n: [*curve(n), n % 2], {}, "classifier 40 < value"),
        (f"z {STEPS}", lambda n: [n * n / 7, *curve(n)], {"target": "z"}, "regressor z < value"),
    ],
)
def test_a_wide_table_has_a_series_a_row(start, header, make, flags, expected):
    assert choices(start({"a.csv": table(header, list(map(make, range(30))))}, **flags)) == expected


@pytest.mark.parametrize("header", ["", "unit  cycle   s   rul\n"])
def test_a_table_may_be_aligned_by_spaces(start, header):
    text = "".join(
        f"{u:3} {t:4} {math.sin(u * t):8.3f} {12 + u - t:4}  \n" for u in range(12) for t in range(1, 13 + u)
    )
    flags = {} if header else {"target": "3", "ids": ("0",), "time": "1"}
    expected = "regressor rul < s by unit in cycle" if header else "regressor 3 < 2 by 0 in 1"
    assert choices(start({"a.txt": header + text}, **flags)) == expected


def test_each_window_gets_a_class(start):
    rows = [
        [s, n, math.sin(n * (1 + (n // 32 + s) % 2)), "ab"[(n // 32 + s) % 2]]
        for s in range(6)
        for n in range(128)
    ]
    start({"a.csv": table("subject t x activity", rows)}, task="classify", target="activity")
    records = trained("train.epochs=1").predict(
        [dict(zip(("subject", "t", "x"), row, strict=False)) for row in rows[:48]]
    )
    assert [record["until"] for record in records] == [15, 23, 31, 39, 47]
    assert [records[place]["out"]["label"] for place in (0, 2, 4)] == ["a", "a", "b"]


def tickets():
    """A slow reply is escalated. Closing takes a day."""
    draw = random.Random(0)
    for case in range(120):
        time, is_slow = START + timedelta(hours=7 * case), draw.random() < 0.5
        waits = {"open": 0, "reply": 50 if is_slow else 1, "escalate" if is_slow else "solve": 2, "close": 24}
        for event, hours in waits.items():
            yield [case, time := time + timedelta(hours=hours), event]


def test_a_column_that_tells_a_cases_path_is_left_out(start):
    rows = list(tickets())
    variants = {case: event[0] for case, _, event in rows if event in ("solve", "escalate")}
    text = table("case time event variant team", [[*row, variants[row[0]], "xy"[row[0] % 2]] for row in rows])
    assert (
        choices(start({"a.csv": text}, task="next")) == "classifier event < event team by case in time next"
    )


def test_a_target_that_is_not_shifted_gets_a_warning(start, caplog):
    start({"a.csv": table("case time event", list(tickets()))})
    trained("data.fields.following.next=false", "train.max_steps=1")
    assert "this input holds 'event', which 'out' is to predict" in caplog.text


def test_the_next_event_and_its_time_follow_from_the_gaps(start):
    start({"a.csv": table("case time event", list(tickets()))})
    model = trained("train.epochs=20")

    def after(*events):
        rows = [{"case": 1, "time": START + timedelta(hours=hours), "event": name} for name, hours in events]
        return model.predict(rows)[0]

    assert after(("open", 0), ("reply", 1))["out"]["label"] == "solve"
    assert after(("open", 0), ("reply", 50))["out"]["label"] == "escalate"
    solved = [("open", 0), ("reply", 1), ("solve", 3)]
    assert after(*solved)["until"]["value"] == pytest.approx(24, rel=0.3)
    assert after(*solved, ("close", 27))["out"] == {"label": "</s>", "probability": pytest.approx(1, abs=0.2)}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.encoder.bidirectional=true", "would see the step that it must predict"),
        ("model.out.type=crf", "decodes from later steps"),
        ("model.until=null model.encoder.input=[embed_event,wait]", "tells of the step to come"),
    ],
)
def test_a_model_of_the_next_event_cannot_look_ahead(start, override, message):
    start({"a.csv": table("case time event", list(tickets()))})
    with pytest.raises(UserError, match=message):
        trained(*override.split())

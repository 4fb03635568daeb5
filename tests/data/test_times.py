"""Steps, generated times, the grid, the fields that read times, and splits by time."""

import logging
from datetime import datetime, timedelta

import numpy as np
import pytest

from lodtrain.data import Inputs, load_splits
from lodtrain.data.seasons import find_seasons
from lodtrain.data.times import written
from lodtrain.errors import UserError
from tests.data.helpers import RAW_SERIES, contents, read

FORECAST = {"x": RAW_SERIES, "y": RAW_SERIES | {"column": "x", "future": True}}
WINDOW = {"length": 2, "horizon": 2}


def dated(times, header="t,x"):
    return {"a.csv": header + "\n" + "".join(f"{time},{n}\n" for n, time in enumerate(times))}


def weekdays(count):
    days = (datetime(2024, 1, 1) + timedelta(n) for n in range(2 * count))
    return [f"{day:%Y-%m-%d}" for day in days if day.weekday() < 5][:count]


@pytest.mark.parametrize(
    ("times", "options", "ahead"),
    [
        (["1", "2", "3", "4"], {}, [5, 6]),
        (["0.1", "0.2", "0.3", "0.4"], {}, [0.5, 0.6]),
        ([f"2024-02-{day}" for day in range(25, 29)], {}, ["2024-02-29", "2024-03-01"]),
        (
            [f"2024-12-31 {hour}:00" for hour in range(20, 24)],
            {},
            ["2025-01-01 00:00:00", "2025-01-01 01:00:00"],
        ),
        (
            [f"2024-03-31T{clock}" for clock in ("00:00+01:00", "01:00+01:00", "03:00+02:00", "04:00+02:00")],
            {},
            ["2024-03-31T05:00:00+02:00", "2024-03-31T06:00:00+02:00"],
        ),
        (["2023-10", "2023-11", "2023-12", "2024-01"], {}, ["2024-02-01", "2024-03-01"]),
        (["2023-10-31", "2023-11-30", "2023-12-31", "2024-01-31"], {}, ["2024-02-29", "2024-03-31"]),
        (["2023Q1", "2023Q2", "2023Q3", "2023Q4"], {}, ["2024-01-01", "2024-04-01"]),
        (["2024-01-01", "2024-01-29", "2024-02-26", "2024-03-25"], {}, ["2024-04-22", "2024-05-20"]),
        (weekdays(14), {}, ["2024-01-19", "2024-01-22"]),
        (
            [f"{day} {hour}:30" for day in weekdays(15) for hour in (9, 10, 11)],
            {},
            ["2024-01-22 09:30:00", "2024-01-22 10:30:00"],
        ),
        (["2022-11-28", "2022-12-28", "2023-01-28", "2023-02-28"], {}, ["2023-03-28", "2023-04-28"]),
        ([f"01/{n % 12 + 1:02}/{2020 + n // 12}" for n in range(14)], {}, ["2021-03-01", "2021-04-01"]),
        ([f"{n % 12 + 1:02}/01/{2020 + n // 12}" for n in range(14)], {}, ["2021-03-01", "2021-04-01"]),
        ([1704067200 + 86400 * n for n in range(4)], {"date_format": "unix"}, ["2024-01-05", "2024-01-06"]),
    ],
)
def test_the_times_of_a_horizon_follow_the_step(configure, caplog, times, options, ahead):
    fields = FORECAST | {"clock": {"type": "time", "column": "t", "future": True}}
    options = configure(dated(times), fields, window=WINDOW, **options)
    assert times_ahead(options) == ahead
    assert "gap" not in caplog.text


def times_ahead(options):
    inputs = Inputs(options, {"x": load_splits(options, 1).fields["x"]})
    (example,) = inputs.read(options.root / "a.csv")
    return written(inputs.times_ahead(example))


@pytest.mark.parametrize(
    ("header", "rows", "first"),
    [
        ("d,h", [f"1/31/24,{hour}" for hour in (9, 10, 11, 8)], "2024-01-31 12:00:00"),
        ("d,h", [f"2024-01-31,{hour}" for hour in (21, 22, 23, 24)], "2024-02-01 01:00:00"),
        ("d,h", [f"31.01.2024,9:{minute}" for minute in (10, 20, 30, 40)], "2024-01-31 09:50:00"),
        ("a,b", [f"2024,{month}" for month in (9, 10, 11, 12)], "2025-01-01"),
        ("a,b,c,h", [f"2024,1,31,{hour}" for hour in (9, 10, 11, 12)], "2024-01-31 13:00:00"),
    ],
)
def test_a_time_may_be_spread_over_columns(configure, header, rows, first):
    options = configure(dated(rows, f"{header},x"), FORECAST, window=WINDOW, order_by=header.split(","))
    assert times_ahead(options)[0] == first


def test_missing_steps_are_put_back_and_counted(configure, caplog):
    caplog.set_level(logging.INFO)
    fields = {"x": RAW_SERIES | {"missing": "previous"}, "y": FORECAST["y"] | {"missing": "zero"}}
    files = {"a.csv": "t,x\n10,1\n20,2\n50,3\n60,4\n"}
    found = read(configure(files, fields, order_by="t", window={"length": 4, "horizon": 1, "grid": True}))
    assert found == {"x": [[1, 2, 2, 2], [2, 2, 2, 3]], "y": [[3], [4]]}
    assert "a.csv:4: put back 2 missing step(s) of 10" in caplog.text


@pytest.mark.parametrize(
    ("last", "message"), [(6, "a.csv:5: .*set data.fields.x.missing"), (10**9, "a.csv:5: .*would add")]
)
def test_a_grid_that_cannot_be_filled_names_the_row(configure, last, message):
    with pytest.raises(UserError, match=message):
        read(configure(dated([1, 2, 3, last]), FORECAST, order_by="t", window=WINDOW | {"grid": True}))


def test_the_time_field_holds_the_local_calendar_and_the_gap(configure):
    times = ["2024-01-01T06:00+02:00", "2024-01-02T12:00+02:00", "2024-01-07T06:00-05:00"]
    clock = {"type": "time", "column": "t", "calendar": ["day", "week"], "age": True}
    options = configure(
        {"a.csv": "u,t\n" + "".join(f"a,{time}\n" for time in times)}, {"clock": clock}, group_by="u"
    )
    (rows,) = np.array(read(options)["clock"])
    assert rows[:, [0, 2]] == pytest.approx(np.array([[1, 0], [0, -1], [1, 0]]), abs=1e-6)
    assert rows[:, 4:11].argmax(axis=1).tolist() == [0, 1, 6]
    assert rows[1, 11] < rows[0, 11] == 0 < rows[2, 11]
    assert (np.diff(rows[:, 12]) > 0).all()


@pytest.mark.parametrize(
    ("hours", "count", "cycles"), [(1, 100, ["day"]), (24, 30, ["week"]), (168, 110, ["year"])]
)
def test_a_cycle_needs_two_turns_of_several_steps(configure, hours, count, cycles):
    times = [datetime(2020, 1, 1) + timedelta(hours=hours * n) for n in range(count)]
    options = configure(dated(times), FORECAST | {"t": "time"}, window=WINDOW)
    assert load_splits(options, 1).fields["t"].fitted.cycles == cycles


def test_a_row_holds_the_next_event_and_the_wait_for_it(configure):
    files = {"a.csv": "u,t,e\na,2024-01-01,x\nb,2024-01-01,y\na,2024-01-04,z\na,2024-01-02,y\n"}
    wait = {"type": "wait", "unit": "days", "scale": "none", "transform": None}
    fields = {"e": "tokens", "then": {"type": "tags", "column": "e", "next": True}, "wait": wait}
    fields["life"] = wait | {"until": "end", "maximum": 2.5}
    found = read(configure(files, fields, group_by="u", order_by="t"))
    assert found["life"] == [[2.5, 2, 0], [0]]
    assert found["then"] == [["y", "z", "</s>"], ["</s>"]]
    np.testing.assert_equal(found["wait"], [[1, 2, np.nan], [np.nan]])


@pytest.mark.parametrize(("rule", "labels"), [("last", "ba"), ("commonest", "ab")])
def test_each_window_has_a_label(configure, rule, labels):
    files = {"a.csv": "x,c\n" + "".join(f"1,{label}\n" for label in "aabbba")}
    fields = {"x": "series", "c": {"type": "label", "per_window": rule}}
    assert read(configure(files, fields, window={"length": 3, "stride": 3}))["c"] == list(labels)


DAYS = dated(f"2024-01-{day:02}" for day in range(1, 13))


@pytest.mark.parametrize(
    ("valid", "test"), [({"last": 3}, {"last": 2}), ({"from": "2024-01-08"}, {"from": "2024-01-11T00:00Z"})]
)
def test_later_splits_take_their_past_from_before_and_never_their_targets(configure, valid, test):
    splits = load_splits(configure(DAYS, FORECAST, order_by="t", window=WINDOW, valid=valid, test=test), 1)
    assert contents(splits.train)["y"][-1] == [5, 6]
    assert contents(splits.valid) == {"x": [[5, 6], [6, 7]], "y": [[7, 8], [8, 9]]}
    assert contents(splits.test) == {"x": [[8, 9]], "y": [[10, 11]]}
    assert splits.fields["x"].fitted.mean.tolist() == [3]
    assert splits.test.key(0).endswith("a.csv, up to 2024-01-10")


SHOPS = {
    "a.csv": "shop,t,x\n" + "".join(f"s{s},{s + n},{100 * s + n}\n" for s in range(10) for n in range(5))
}


def test_whole_groups_are_held_out(configure):
    splits = load_splits(configure(SHOPS, FORECAST, group_by="shop", window=WINDOW, valid={"groups": 0.3}), 1)
    train, valid = (set(dataset.backtest.ids()) for dataset in (splits.train, splits.valid))
    assert (len(train), len(valid), len(train | valid), len(splits.valid)) == (7, 3, 10, 6)


@pytest.mark.parametrize("valid", [{"from": "8"}, {"last": 2}])
def test_without_a_window_the_last_sequences_go_whole(configure, valid):
    splits = load_splits(configure(SHOPS, {"x": RAW_SERIES}, group_by="shop", order_by="t", valid=valid), 1)
    assert [series[0] for series in contents(splits.valid)["x"]] == [800, 900]
    assert len(splits.train) == 8


def test_disjoint_windows_share_no_step(configure):
    window = {"length": 3, "stride": 1}
    train = load_splits(configure(DAYS, {"x": RAW_SERIES}, window=window), 1).train
    assert (
        contents(train.select(train.backtest.windows.disjoint()))["x"] == np.arange(12).reshape(4, 3).tolist()
    )


def test_short_series_give_short_windows(configure):
    found = read(configure(dated(range(5)), FORECAST, window={"length": 3, "horizon": 1, "min_length": 1}))
    assert found == {"x": [[0], [0, 1], [0, 1, 2], [1, 2, 3]], "y": [[1], [2], [3], [4]]}


def test_a_horizon_follows_the_scale_of_its_past(configure):
    fields = {
        "x": {"type": "series", "column": ["z", "x"], "scale": "window", "transform": "log"},
        "y": {"type": "series", "column": "x", "future": True},
    }
    files = {"a.csv": "x,z\n1,5\n100,5\n10000,5\n1000,5\n"}
    train = load_splits(configure(files, fields, window=WINDOW), 1).train
    assert contents(train) == {"x": [[[0, -1], [0, 1]]], "y": [[3, 2]]}
    assert train.fields["y"].values(train.take([0])) == [pytest.approx([10000, 1000])]


def test_rows_that_await_their_target_are_not_trained_on(configure):
    assert read(configure({"a.csv": "t,x\n1,1\n2,2\n3,3\n4,4\n5,\n6,NA\n"}, FORECAST, window=WINDOW))[
        "y"
    ] == [[3, 4]]


def test_an_empty_end_is_a_gap_where_the_fields_fill_gaps(configure):
    fields = {name: field | {"missing": "previous"} for name, field in FORECAST.items()}
    options = configure({"a.csv": "t,x\n1,1\n2,2\n3,\n4,\n"}, fields, order_by="t", window=WINDOW)
    assert read(options)["y"] == [[2, 2]] and times_ahead(options) == [5, 6]


def test_without_a_horizon_no_window_holds_a_row_of_another_split(configure):
    splits = load_splits(configure(DAYS, {"x": RAW_SERIES}, window={"length": 2}, valid={"last": 3}), 1)
    assert contents(splits.valid) == {"x": [[9, 10], [10, 11]]}


def test_wide_rows_without_an_id_are_separate_series(configure):
    files = {"a.csv": "a,b\n1,2\n", "b.csv": "a,b\n3,4\n"}
    options = configure(files, {"value": RAW_SERIES}, train=list(files), wide={"first": 0}, group_by="row")
    assert read(options) == {"value": [[1, 2], [3, 4]]}


def test_a_wide_series_goes_on_in_a_second_file(configure):
    files = {"a.csv": "id,v1,v2,v3\na,1,2,3\nb,4,5,\n", "b.csv": "id,v1,v2\nb,6,7\na,8,\n"}
    options = configure(files, {"value": RAW_SERIES}, train=list(files), wide={"first": "v1"}, group_by="id")
    assert read(options) == {"value": [[1, 2, 3, 8], [4, 5, 6, 7]]}


def test_a_wide_row_is_one_example(configure):
    options = configure(
        {"a.csv": "a,b,c\n1,2,x\n3,,y\n"}, {"value": RAW_SERIES, "c": "label"}, wide={"first": 0, "last": "b"}
    )
    assert read(options) == {"value": [[1, 2], [3]], "c": ["x", "y"]}


def test_any_run_of_spaces_separates_columns(configure):
    files = {"a.csv": " u   x\n 1   0.5  \n 1  -2.25\n"}
    assert read(configure(files, {"x": RAW_SERIES}, delimiter="spaces", group_by="u")) == {
        "x": [[0.5, -2.25]]
    }


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        (FORECAST, {"window": WINDOW, "valid": {"from": "2024-01-08"}}, "needs the times of data.order_by"),
        (
            FORECAST,
            {"window": WINDOW, "order_by": "t", "valid": {"from": "8.1.2024"}},
            "write one as 2024-10-01",
        ),
        (FORECAST, {"window": WINDOW, "valid": {"last": 1}}, "valid has 1 step.*the horizon is 2"),
        (FORECAST, {"window": WINDOW | {"grid": True}}, "Set data.order_by"),
        (FORECAST, {"window": WINDOW | {"min_length": 3}}, "more than the length"),
        ({"x": {"type": "series", "scale": "window"}}, {}, "needs data.window"),
        (
            FORECAST | {"y": FORECAST["y"] | {"scale": "window"}},
            {"window": WINDOW},
            "holds the past of these",
        ),
        ({"x": {"type": "series", "transform": "log"}}, {}, "a.csv:2: column 'x': 0 has no logarithm"),
        ({"t": "time"}, {}, "set data.group_by"),
        (
            FORECAST | {"c": {"type": "time", "column": "x"}},
            {"window": WINDOW, "order_by": "t"},
            "reads the times of",
        ),
        (
            FORECAST | {"c": {"type": "time", "column": "x", "calendar": ["day"]}},
            {"window": WINDOW},
            "no calendar",
        ),
    ],
)
def test_what_does_not_fit_is_refused(configure, fields, options, message):
    with pytest.raises(UserError, match=message):
        read(configure(DAYS, fields, **options))


def wave(period, count):
    return np.sin(np.arange(count) * 2 * np.pi / period)


@pytest.mark.parametrize("seed", range(3))
def test_seasons_are_found_where_there_are_some(seed):
    noise = np.random.default_rng(seed).normal(size=3000)
    weekend = np.arange(3000) % 168 >= 120
    assert find_seasons([wave(24, 3000) + 0.5 * noise + np.arange(3000) / 100]) == [24]
    assert find_seasons([wave(24, 3000) + weekend + 0.2 * noise]) == [24, 168]
    assert find_seasons([wave(12, 40) + 0.3 * noise[:40]], likely=[0, 12]) == [12]
    assert find_seasons(np.split(wave(7, 3000) + noise / 2, 50)) == [7]
    assert find_seasons([noise]) == find_seasons([noise.cumsum()]) == find_seasons([0 * noise]) == []

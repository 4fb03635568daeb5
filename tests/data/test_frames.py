"""One table in every form that it may come in."""

import datetime
import gzip
import json
import sys
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

import lodtrain as lt
from lodtrain import checkpoint
from lodtrain.advice.init import Flags, init
from lodtrain.data import DataOptions, load_splits
from lodtrain.data.readers import Request, read_files
from lodtrain.data.readers.frames import memory_rows
from lodtrain.errors import UserError
from lodtrain.training import load_config
from tests.data.helpers import RAW_NUMBER, RAW_SERIES, read

START = datetime.datetime(2024, 1, 1, 9)
RECORDS = [
    {
        "user": user,
        "time": START + datetime.timedelta(hours=user + step * step),
        "event": ["NA", "buy", "look"][(user + step) % 3],
        "amount": None if (user + step) % 4 == 0 else user * 0.25 + step,
        "paid": user % 3 == 0,
        "grade": 1 + user % 2 if step else None,  # so a frame holds these as floats
    }
    for user in range(12)
    for step in range(3)
]
CONFIG = {
    "threads": 1,
    "data": {
        "valid": 0.25,
        "group_by": "user",
        "order_by": "time",
        "fields": {
            "event": {"type": "tokens"},
            "amount": {"type": "series", "missing": "zero"},
            "time": {"type": "time"},
            "paid": {"type": "label"},
            "grade": {"type": "label"},
        },
    },
    "model": {
        "events": {"type": "embedding", "input": "event", "size": 4},
        "payment": {"type": "embedding", "input": "paid", "size": 2},
        "encoder": {"type": "basic_gru", "input": ["events", "amount", "time", "payment"], "hidden_size": 4},
        "out": {"type": "classifier", "input": "encoder.last", "target": "grade"},
    },
    "train": {"epochs": 1},
}


def frame():
    return pd.DataFrame(RECORDS)


def saved(name, save):
    def make(folder):
        save(folder / name)
        return folder / name

    return make


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)


def arrow_stream(path):
    with pa.ipc.new_stream(path, (table := pa.Table.from_pandas(frame())).schema) as writer:
        writer.write_table(table, 5)


FORMS = {
    "pandas": lambda _: frame(),
    "pandas with an index and its own types": lambda _: frame().convert_dtypes().set_index("time"),
    "pandas' records": lambda _: frame().astype({"user": float}).to_dict("records"),
    "Polars": lambda _: pl.DataFrame(RECORDS).with_columns(
        pl.col("grade").cast(pl.Float64).fill_null(np.nan)
    ),
    "an Arrow table": lambda _: pa.Table.from_pylist(RECORDS),
    "a structured array": lambda _: frame().astype({"event": object}).to_records(index=False),
    "Parquet": saved("a.parquet", lambda path: frame().to_parquet(path, row_group_size=7)),
    "zipped Parquet": saved(
        "a.parquet.gz", lambda path: path.write_bytes(gzip.compress(frame().to_parquet()))
    ),
    "Feather": saved(
        "a.feather", lambda path: feather.write_feather(frame().astype({"event": "category"}), path)
    ),
    "an Arrow stream": saved("a.arrow", arrow_stream),
    "Excel": saved(
        "a.xlsx",
        lambda path: workbook(
            path, log=[["Events of January"], [], list(RECORDS[0]), *(list(row.values()) for row in RECORDS)]
        ),
    ),
}


def results(folder, data):
    lt.train(CONFIG, output=folder / "run", data={"train": data})
    model, stored = lt.load(folder / "run"), checkpoint.load(folder / "run")
    answers = [(str(int(record["user"])), record["out"]) for record in model.predict(data)]
    parameters = {name: values.tolist() for name, values in stored.parameters.items()}
    return stored.fields, parameters, answers, model.evaluate(data)


@pytest.fixture(scope="module")
def from_jsonl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jsonl")
    (folder / "a.jsonl").write_text("".join(json.dumps(record, default=str) + "\n" for record in RECORDS))
    return results(folder, folder / "a.jsonl")


@pytest.mark.parametrize("make", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_model_and_answers(from_jsonl, tmp_path, make):
    assert from_jsonl[0]["grade"] == {"vocabulary": ["1", "2"]}
    assert results(tmp_path, make(tmp_path)) == from_jsonl


def test_lists_and_zoned_nanoseconds_are_read_from_parquet(configure, tmp_path):
    times = pa.array([[2], [1]], pa.list_(pa.int64()))
    stamps = pa.array([2_000_000_001, 1_000_000_001], pa.timestamp("ns", "Europe/Berlin"))
    columns = {"x": [[1.5, None], [2.0]], "words": [["a b", "c"], []], "when": stamps, "unread": times}
    parquet.write_table(pa.table(columns), tmp_path / "a.parquet")
    fields = {"x": RAW_SERIES | {"missing": "zero"}, "words": "tokens", "when": "label"}
    assert read(configure({"b": ""}, fields, train="a.parquet")) == {
        "x": [[1.5, 0], [2]],
        "words": [["a b", "c"], []],
        "when": ["1970-01-01 01:00:02+01:00", "1970-01-01 01:00:01+01:00"],
    }


def test_parquet_is_read_a_row_group_at_a_time(tmp_path):
    """What lies in a damaged later group cannot keep the first from being answered."""
    parquet.write_table(
        pa.table({"x": np.arange(2000.0)}), path := tmp_path / "a.parquet", row_group_size=1000
    )
    start = parquet.ParquetFile(path).metadata.row_group(1).column(0).dictionary_page_offset
    path.write_bytes((whole := path.read_bytes())[:start] + b"\xff" * 50 + whole[start + 50 :])
    rows = read_files([path], Request(DataOptions(train=str(path), fields={}), ["x"]))
    assert [next(rows)["x"] for _ in range(1000)] == list(range(1000))
    with pytest.raises(UserError, match=r"a.parquet: this is no readable parquet file"):
        next(rows)


def test_a_sheet_is_chosen_or_named(configure, tmp_path, caplog):
    workbook(tmp_path / "a.xlsx", empty=[], first=[["x"], [1], [2]], second=[["x"], [3], [4]])

    def options(**more):
        return configure({"b": ""}, {"x": RAW_NUMBER}, train="a.xlsx", **more)

    assert read(options()) == {"x": [1, 2]}
    assert "read the sheet 'first'" in caplog.text
    assert read(options(sheet="second")) == {"x": [3, 4]}
    with pytest.raises(UserError, match="Did you mean 'second'"):
        read(options(sheet="secnd"))
    with pytest.raises(UserError, match="format csv has no use for this"):
        read(configure({"a.csv": "x\n1\n"}, {"x": "number"}, sheet="first"))


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx"])
def test_init_reads_typed_tables(tmp_path, name):
    table = frame().drop(columns="paid").sample(frac=1, random_state=0)
    table.to_parquet(tmp_path / name) if name == "a.parquet" else table.to_excel(
        tmp_path / name, sheet_name="log", index=False
    )
    flags = Flags(target="grade", sheet="log" if name == "a.xlsx" else None)
    init(tmp_path / name, tmp_path / "c.yaml", flags)
    data = load_config(tmp_path / "c.yaml").data
    assert (data.group_by, data.order_by, data.sheet) == ("user", "time", flags.sheet)
    assert load_splits(data, 1).fields["grade"].vocabulary.entries == ["1", "2"]


def test_arrays_of_series_train_and_predict(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(10, 6, 2)), np.arange(10.0) % 2
    job = {
        "data": {"valid": None, "fields": {"x": {"type": "series"}, "y": {"type": "label"}}},
        "model": {
            "rnn": {"type": "basic_gru", "hidden_size": 4},
            "out": {"type": "classifier", "input": "rnn.last", "target": "y"},
        },
    }
    result = lt.train(
        job,
        ["train.epochs=1"],
        tmp_path / "run",
        data={"train": {"x": x, "y": y}, "test": {"x": x[:4], "y": y[:4]}},
    )
    model = lt.load(tmp_path / "run")
    np.save(tmp_path / "x.npy", x)
    answers = model.predict(x)
    assert answers == model.predict(tmp_path / "x.npy") == model.predict([{"x": own} for own in x.tolist()])
    assert result["test"]["metrics"]["out"]["accuracy"] == np.mean(
        [int(own["out"]["label"]) for own in answers[:4]] == y[:4]
    )
    with pytest.raises(UserError, match="test was given in memory"):
        model.evaluate()


def cells(data):
    request = Request(DataOptions(train="unused", fields={}), ["x"])
    return [example["x"] for example in memory_rows(data, request, "data")]


def test_a_time_is_spelt_alike_in_every_part_and_form(tmp_path):
    hours = pd.DataFrame({"x": pd.to_datetime(["2024-01-01 01:00"] + ["2024-01-02 00:00"] * 5000)})
    assert set(cells(hours)) == {"2024-01-01 01:00:00", "2024-01-02 00:00:00"}
    assert cells(hours.to_dict("records")) == cells(hours)
    assert cells(hours[1:3]) == cells(hours[1:3].to_dict("records")) == ["2024-01-02"] * 2


def test_long_ids_and_gaps_keep_their_values():
    ids = [10**18 + 1, 10**18 + 2]
    assert cells([{"x": it} for it in (*map(Decimal, ids), Decimal("0.5"), pd.NA)]) == [*ids, 0.5, None]


def test_tokens_that_are_numbers_match_by_value_in_every_form(tmp_path):
    data = {"valid": None, "fields": {"x": {"type": "tokens"}, "y": {"type": "label"}}}
    model = {
        "embed": {"type": "embedding", "size": 3},
        "pool": {"type": "sequence_pool", "pool_type": "sum"},
        "out": {"type": "classifier", "target": "y"},
    }
    train = {"x": [[1, 2], [3, 4]], "y": ["a", "b"]}
    lt.train({"data": data, "model": model}, output=tmp_path / "run", data={"train": train})
    model = lt.load(tmp_path / "run")
    expected = model.predict(["1 2", "3 4"])
    assert expected[0] != expected[1]
    for given in np.float32(train["x"]), [{"x": [1.0, 2.0]}, {"x": [3.0, 4.0]}], np.array([["1 2"], ["3 4"]]):
        assert model.predict(given) == expected
    assert model.predict([{"x": 3.0}, {"x": pd.NA}]) == model.predict(pd.DataFrame({"x": [3, None]}))


@pytest.mark.parametrize("name", ["a.arrow", "a.npy"])
def test_a_flipped_bit_is_an_error_or_harmless(configure, tmp_path, name):
    path, values = tmp_path / name, ["1", "22", "333"]
    if name.endswith("arrow"):
        feather.write_feather(pa.table({"x": values}), path, compression="uncompressed")
    else:
        np.save(path, np.array([(it,) for it in values], [("x", "U3")]))
    whole, refused = path.read_bytes(), 0
    request = Request(DataOptions(train=name, fields={}), ["x"])
    for place in range(len(whole) if name.endswith("arrow") else 128):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x40]) + whole[place + 1 :])
        try:
            list(read_files([path], request))
        except UserError:
            refused += 1
    assert refused


def test_a_matrix_has_numbered_columns(configure, tmp_path):
    np.save(tmp_path / "a.npy", np.array([[1.5, 2, 1], [np.nan, 4, 0]], np.float32))
    fields = {"x": RAW_NUMBER | {"column": [0, 1], "missing": "zero"}, "y": {"type": "label", "column": 2}}
    assert read(configure({"b": ""}, fields, train="a.npy")) == {"x": [[1.5, 2], [0, 4]], "y": ["1", "0"]}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (frame(), "data holds train, valid or test"),
        ({"train": frame()[:0]}, r"data\['train'\]: this holds no examples"),
        ({"train": frame().drop(columns="amount")}, "no column 'amount'. The columns are"),
        ({"train": frame().assign(amount=["1"] * 35 + ["much"])}, r"data\['train'\]:36: column 'amount'"),
        ({"train": pl.DataFrame(RECORDS).lazy()}, "Call its collect"),
        ({"train": {"user": [1], "time": [1, 2]}}, "of one length"),
        ({"train": 3}, "expected a pandas, Polars or Arrow frame"),
    ],
)
def test_wrong_data_is_named(tmp_path, data, message):
    with pytest.raises(UserError, match=message):
        lt.train(CONFIG, output=tmp_path / "run", data=data)


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.xlsx", "a.npy"])
def test_a_file_that_is_not_what_its_name_says_is_refused(configure, name):
    with pytest.raises(UserError, match=f"{name}: this is no readable"):
        read(configure({name: "x\n1\n"}, {"x": "number"}))


def test_an_array_of_objects_is_not_unpickled(configure, tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}, {}]), allow_pickle=True)
    with pytest.raises(UserError, match="Save an array of numbers"):
        read(configure({"b": ""}, {"x": "number"}, train="a.npy"))


@pytest.mark.parametrize(("name", "module"), [("a.parquet", "pyarrow"), ("a.xlsx", "python_calamine")])
def test_a_missing_extra_says_what_to_install(configure, monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UserError, match=r"pip install 'lodtrain\[tables\]'"):
        read(configure({name: "x"}, {"x": "number"}))

"""`init`, `train` and `predict` see one table alike, as pandas, R and Excel write it."""

import json

import pytest

from lodtrain.data import Inputs, load_splits
from lodtrain.data.readers import describe
from lodtrain.errors import UserError
from lodtrain.files import find
from tests.data.helpers import RAW_NUMBER, REVIEWS, read

LOADS = [1.5, 2.25, 7.5, 3.75, 9.5, 4.5]


def rows(form):
    return "".join(form.format(n=n, load=load, kind="ab"[n % 2]) + "\n" for n, load in enumerate(LOADS, 1))


DAYS = rows("2024-01-0{n},{load},1{n}.5")
NAMES = ["date", "load", "heat"]
RECORDS = [{"load": load, "kind": "a"} for load in LOADS]


@pytest.mark.parametrize(
    ("name", "text", "columns"),
    [
        ("a.csv", 'date,"note\n(free)",load\n' + rows("{n},x{n},{load}"), ["date", "note\n(free)", "load"]),
        ("a.tsv", '"a\nb"\tload\n' + rows("x{n}\t{load}"), ["a\nb", "load"]),
        ("a.csv", '"Loads of 2024\n\ndate,load,heat\n' + DAYS, NAMES),
        ("a.csv", "Details,Values,\ndate,load,heat\n" + DAYS, NAMES),
        ("a.csv", "When,Values,Values\ndate,load,heat\n" + DAYS, NAMES),
        ("a.csv", "Load,,\ndate,load,heat\n" + DAYS, NAMES),
        ("a.csv", "Load\ndate,load,heat\n" + DAYS, NAMES),
        ("a.csv", "date,load,heat\n,MW,°C\n" + DAYS, NAMES),
        ("a.csv", "date,load,heat\nyyyy-mm-dd,MW,kg/m3\n" + DAYS, NAMES),
        ("a.csv", "Price,load,heat\nTicker,X,X\nDate,,\n" + DAYS, ["Price", "load", "heat"]),
        ("a.csv", ",site,site\n,load,heat\ndate,,\n" + DAYS, [0, "load", "heat"]),
        ("a.csv", ",load,heat\n" + DAYS, [0, "load", "heat"]),
        ("a.csv", ",0,1,load\n" + rows("{n},{n},7,{load}"), ["0", "1", "load"]),
        ("a.csv", "0,1,load\n" + rows("0.{n},{kind},{load}"), ["0", "1", "load"]),
        ("a.csv", "load,850.5,852.5\n" + rows("{load},0.{n},1.{n}"), ["load", "850.5", "852.5"]),
        ("a.csv", '"","load","kind"\n' + rows('"{n}",{load},"{kind}"'), ["load", "kind"]),
        ("a.csv", '"load","kind"\n' + rows('"{n}",{load},"{kind}"'), ["load", "kind"]),
        ("a.tsv", "load\tkind\n" + rows("car {n}\t{load}\t{kind}"), ["load", "kind"]),
        ("a.txt", '"load" "kind"\n' + rows('"{n}" {load} "{kind} c"'), ["load", "kind"]),
        ("a.txt", "load;kind\n" + rows("{load};{kind}"), ["load", "kind"]),
        ("a.json", json.dumps(RECORDS), ["load", "kind"]),
        ("a.json", json.dumps(RECORDS, indent=1), ["load", "kind"]),
        ("a.txt", json.dumps(RECORDS).replace("}, ", "},\n"), ["load", "kind"]),
        ("a.json", "\n".join(map(json.dumps, RECORDS)), ["load", "kind"]),
    ],
)
def test_every_command_finds_the_same_columns_and_rows(configure, tmp_path, name, text, columns):
    (tmp_path / name).write_text(text, encoding="utf-8")
    reader, description = describe(find(tmp_path / name))
    assert (description.columns, description.options) == (columns, {})
    options = configure({name: text}, {"load": RAW_NUMBER}, format=reader.name)
    assert read(options) == {"load": LOADS}
    inputs = Inputs(options, load_splits(options, 1).fields)
    assert [float(example["load"]) for example in inputs.read(tmp_path / name)] == LOADS


@pytest.mark.parametrize("form", ["{n},{load},{kind}", "{n},2,{kind}", "{kind},{load}", "{load},NA"])
def test_a_first_row_of_data_is_no_header(tmp_path, form):
    (tmp_path / "a.csv").write_text(rows(form))
    assert describe(find(tmp_path / "a.csv"))[1].options == {"header": False}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "a.csv",
            "text,label,label\n" + rows("a {n},{kind},{kind}"),
            "a.csv:1: 2 columns are called 'label'",
        ),
        ("a.json", '{"text": {"0": "a"}, "label": {"0": "b"}}', "a.json: .* orient='records'"),
        ("a.json", '{"data": [{"text": "a"}]}', "a.json: .* orient='records'"),
        ("a.json", "[]", "a.json: this file holds no examples"),
    ],
)
def test_init_refuses_a_table_whose_columns_are_unclear(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=message):
        describe(find(tmp_path / name))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,load,heat\n" + DAYS + "Total,29,78\n", "a.csv:8: the row 'Total' sums up"),
        ("year,load\n" + rows("200{n},{load}") + "Grand total:,29\n", "a.csv:8: the row 'Grand total:'"),
        ("date,load,heat\n2023-12-31,high,low\n" + DAYS, "a.csv:2: column 'load': 'high' is not a number"),
        ("day,load\n" + rows("{n},{n},5"), "a.csv:2: 3 columns here and 2 above"),
    ],
)
def test_a_row_that_is_no_example_is_named(configure, text, message):
    with pytest.raises(UserError, match=message):
        read(configure({"a.csv": text}, {"load": RAW_NUMBER}))


def test_the_word_total_may_be_a_text(configure):
    options = configure({"a.csv": "text,load\n3 stars,1\ntotal,2\n"}, {"text": "tokens", "load": RAW_NUMBER})
    assert read(options)["text"] == [["3", "stars"], ["total"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[\n{"text": "a", "topic": 1},\n\n{"text": "b"}]', "a.json:4: no column 'topic'"),
        ('[\n{"text": "a", "topic": 1}\n{"text": "b"}]', "a.json:3: not JSON"),
        ('[\n{"text": "a", "topic": 1},', "a.json:2: not JSON"),
        ('[\n{"text": "a", "topic": 1}]\n[]', "a.json:3: not JSON"),
        ('["a", 1]\n["b", 2]\n', "a.json:1: .* set data.header to false"),
    ],
)
def test_a_wrong_json_array_names_the_line(configure, text, message):
    with pytest.raises(UserError, match=message):
        read(configure({"a.json": text}, REVIEWS))


@pytest.mark.parametrize("name", ["new.json", "piped"])
def test_a_model_of_a_table_predicts_for_a_json_array(configure, name):
    files = {"a.csv": "text,topic\na,b\n", name: json.dumps([{"text": "a b"}, {"text": "c"}], indent=1)}
    options = configure(files, REVIEWS)
    inputs = Inputs(options, {"text": load_splits(options, 1).fields["text"]})
    assert [example["text"] for example in inputs.read(options.root / name)] == ["a b", "c"]

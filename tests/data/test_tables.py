import csv
import gzip
import io
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lodtrain.data.readers import describe
from lodtrain.errors import UserError
from lodtrain.files import find
from tests.data.helpers import RAW_NUMBER, RAW_SERIES, REVIEWS, read

SEEDED = settings(
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
CLEAN = 'text,topic,price\n"good, café",art,1234.5\nbad,sport,0.25\n'
SAVED = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "no final newline": CLEAN[:-1],
    "blank rows": "\n" + CLEAN.replace("\nbad", "\n\n,,\n  \nbad") + "\n",
    "title": "Reviews, 2024\n\n" + CLEAN,
    "semicolons": "sep=;\ntext;topic;price\ngood, café;art;1.234,5\nbad;sport;0,25\n",
    "tabs": "text\ttopic\tprice\ngood, café\tart\t1234.5\nbad\tsport\t0.25\n",
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "header case": CLEAN.replace("text,topic", " Text , TOPIC"),
    "spaces": CLEAN.replace(",art,", ", art , "),
    "joined files": CLEAN.replace("\nbad", "\ntext,topic,price\nbad"),
    "utf-16": CLEAN.encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "decomposed": CLEAN.replace("é", "e\u0301"),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(configure, form):
    name = "a.csv.gz" if form == "gzip" else "a.csv"
    assert read(configure({name: SAVED[form]}, REVIEWS | {"price": RAW_NUMBER})) == {
        "text": [["good,", "café"], ["bad"]],
        "topic": ["art", "sport"],
        "price": [1234.5, 0.25],
    }


def test_text_that_looks_like_something_else_stays_text(configure):
    odd = ["NA", "null", "None", "007", "${x}", "???"]
    found = read(configure({"a.csv": "text,topic\n" + "".join(f"{it},{it}\n" for it in odd)}, REVIEWS))
    assert found == {"text": [[it] for it in odd], "topic": odd}


def test_a_quote_that_opens_a_tsv_cell_merges_no_rows(configure):
    table = 'text\ttopic\n"so it\ta\n"no" said\tb\n"a ""b"""\tc\n'
    assert read(configure({"a.tsv": table}, REVIEWS))["text"] == [
        ['"so', "it"],
        ['"no"', "said"],
        ["a", '"b"'],
    ]


def test_spaces_around_a_cell_are_no_letters(configure):
    assert read(configure({"a.tsv": "x\ty\n ab \tc\n"}, {"x": {"type": "tokens", "split": "chars"}})) == {
        "x": [["a", "b"]]
    }


def test_a_cell_of_a_megabyte(configure):
    found = read(configure({"a.csv": f'text,topic\n"{"abcdefghi " * 110_000}",a\n'}, REVIEWS))
    assert len(found["text"][0]) == 110_000


def test_spilled_text_is_reported_and_a_lone_cr_ends_no_row(configure, caplog):
    table = "topic,text,,\r\na,one\rtwo,,\r\nb,three, four,\r\n"
    assert read(configure({"a.csv": table}, REVIEWS))["text"] == [["one", "two"], ["three"]]
    assert "a.csv:3: text spills past the named columns in 1 row" in caplog.text


@pytest.mark.parametrize(
    ("name", "content"), [("a.csv", "x,1.5\n"), ("a.csv", "x;1,5\n"), ("a.jsonl", '["x", 1.5]\n')]
)
def test_columns_by_index(configure, name, content):
    fields = {"word": {"type": "tokens", "column": 0}, "size": RAW_NUMBER | {"column": -1}}
    assert read(configure({name: content}, fields, header=False)) == {"word": [["x"]], "size": [1.5]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", r"a.csv: this file holds no examples"),
        ("a.csv", "text,topic\n", r"a.csv: this file holds no examples"),
        ("a.csv", "txt;topic\na;b\n", r"a.csv:1: no column 'text'. The columns are 'txt', 'topic'"),
        ("a.csv", "text,topic,topic\na,b,c\n", r"a.csv:1: 2 columns are called 'topic'"),
        ("a.csv", 'text,topic\n"a\nb",c\nd\n', r"a.csv:4: 1 column\(s\) here and 2 above"),
        ("a.csv", "text,topic\nwell, well,a\n", r"a.csv:2: 3 columns here and 2 above"),
        ("a.csv", 'text,topic\na,b\n"c,d\ne,f\n', r"a.csv:3: a quote opens"),
        ("a.csv", "text,topic\na,\n", r"a.csv:2: column 'topic': the label is empty"),
        ("a.csv", "text,topic\ra,b\r", r"a.csv:1: its lines end in CR alone"),
        ("a.jsonl", '{"text": "a", "topic": 1}\n{"text": "b"}\n', r"a.jsonl:2: no column 'topic'"),
        ("a.jsonl", '{"text": "a",\n', r"a.jsonl:1: not JSON"),
        ("a.jsonl", '{"text": {"a": 1}, "topic": 1}\n', r"a.jsonl:1: column 'text': expected text"),
        ("a.data", "text,topic\na,b\n", r"cannot tell the format .* Set data.format"),
    ],
)
def test_a_wrong_table_names_the_line(configure, name, content, message):
    with pytest.raises(UserError, match=message):
        read(configure({name: content}, REVIEWS))


@pytest.mark.parametrize(
    ("cells", "decimal", "expected"),
    [
        (["1,234"], ",", [1.234]),
        (["1,234"], ".", [1234]),
        (["1,5", "1,250"], None, [1.5, 1.25]),
        (["1 234,5", "\u22122e3"], None, [1234.5, -2000]),
        (["1,234"], None, r"a.tsv:2: .* Set data.decimal"),
        (["1.234", "2,5"], None, r"a.tsv:3: .* another decimal mark"),
        (["1.5", "1_0"], None, r"a.tsv:3: .* not a number"),
        (["1.5", "12 kg"], None, r"a.tsv:3: .* not a number"),
        (["1.5", "inf"], None, r"a.tsv:3: .* too large"),
        (["1", "NA"], None, r"a.tsv:3: .* missing.* data.fields.x.missing"),
    ],
)
def test_numbers_are_read_or_refused_but_not_guessed(configure, cells, decimal, expected):
    options = configure({"a.tsv": "\n".join(["x", *cells])}, {"x": RAW_NUMBER}, decimal=decimal)
    if isinstance(expected, str):
        with pytest.raises(UserError, match=expected):
            read(options)
    else:
        assert read(options)["x"] == pytest.approx(expected)


@pytest.mark.parametrize(
    "cell", ["1.5 2 3", "1.5,2,3", "1.5, 2, 3", "1,5;2;3", "[1.5, 2, 3]", "[1.5 2.  3. ]"]
)
def test_a_series_in_one_cell(configure, cell):
    assert read(configure({"a.tsv": f"x\n{cell}\n"}, {"x": RAW_SERIES})) == {"x": [[1.5, 2, 3]]}


def test_json_values(configure):
    record = {"text": ["New York", "\ud83d"], "topic": True, "x": [[1, 2], [3, 4]], "y": [5, 6]}
    fields = REVIEWS | {"x": RAW_SERIES, "y": RAW_NUMBER}
    assert read(configure({"a.jsonl": json.dumps(record)}, fields)) == {
        "text": [["New York", "?"]],
        "topic": ["true"],
        "x": [[[1, 2], [3, 4]]],
        "y": [[5, 6]],
    }


@SEEDED
@given(
    st.lists(st.text('ab",;\t\n\u00a0\u2028\x85#', min_size=1), min_size=1, max_size=5), st.sampled_from(",;")
)
def test_what_the_csv_module_writes_comes_back(configure, texts, delimiter):
    table = io.StringIO()
    csv.writer(table, delimiter=delimiter).writerows([("text", "topic"), *((text, "x") for text in texts)])
    fields = {"text": {"type": "tokens", "split": "chars"}, "topic": "label"}
    assert read(configure({"a.csv": table.getvalue()}, fields))["text"] == [list(text) for text in texts]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.jsonl", "a.conll", "a.conllu", "a.ts"])
@SEEDED
@given(st.lists(st.sampled_from([*'1a,;:"\t\n\r ?()[]{}.-', "@data\n", "1e99", "1,2:3\n"])).map("".join))
def test_any_text_gives_finite_numbers_or_a_user_error(configure, name, text):
    try:
        found = read(configure({name: text}, {"x": {"type": "series", "column": 0}}))
    except UserError as error:
        assert name in str(error) or "config.yaml" in str(error)
    else:
        json.dumps(found, allow_nan=False)


@pytest.mark.parametrize(
    ("top", "row", "columns", "delimiter"),
    [
        ("text,label\n", '"Who, then ?",HUM|ind\n', ["text", "label"], None),
        ("text,label\n", "Who then ?,HUM;ind\n", ["text", "label"], None),
        ("label, text\n", "a|b|c, Who then ?\n", ["label", "text"], None),
        ("label,text\n" + "a|b,Well, who ?\n" * 30, "a|b,Who ?\n", ["label", "text"], None),
        ("text;label\n", "Who then ?;HUM|ind\n", ["text", "label"], None),
        ("text|label\n", "Who then ?|a,b\n", ["text", "label"], None),
        ("Prices, 2024\nname;price\n", "tea;1,5\n", ["name", "price"], None),
        ("", '"Who, then ?",HUM|ind\n', [0, 1], None),
        ("", "Who, then ?|HUM\n", [0, 1], "|"),
        ("", "2;1,5\n", [0, 1], ";"),
    ],
)
def test_a_mark_in_every_row_need_not_be_the_delimiter(tmp_path, top, row, columns, delimiter):
    (tmp_path / "a.csv").write_text(top + "".join(row.replace("then", "x" * n) for n in range(1, 400)))
    _, description = describe(find(tmp_path / "a.csv"))
    assert (description.columns, description.options.get("delimiter")) == (columns, delimiter)

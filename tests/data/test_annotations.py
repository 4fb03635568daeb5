from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lodtrain.data import load_splits
from lodtrain.data.annotations import read_annotations
from lodtrain.errors import UserError
from tests.exports import EXPORTS, lines

TEXTS = [("🎉🎉 Anna left New York.", [(3, 7, "PER"), (13, 21, "LOC")]), ("Nobody came.", [])]
TAGS = [["O", "O", "B-PER", "O", "B-LOC", "I-LOC", "O"], ["O", "O", "O"]]


def tags_of(configure, name, content, column="spans", split="text", **options):
    fields = {
        "text": {"type": "tokens", "split": split, "lower": True},
        "found": {"type": "spans", "column": column, "over": "text", **options},
    }
    splits = load_splits(configure({name: content}, fields), 0)
    return splits.fields["found"].values(splits.train.take(range(len(splits.train))))


@pytest.mark.parametrize("tool", EXPORTS)
def test_each_tools_export_gives_the_same_tags(configure, tool):
    name, column, write = EXPORTS[tool]
    assert tags_of(configure, name, write(TEXTS), column) == TAGS


@pytest.mark.parametrize(("tool", "count"), [("prodigy", 2), ("label studio", 2)])
def test_texts_that_nobody_accepted_are_counted(configure, caplog, tool, count):
    name, column, write = EXPORTS[tool]
    tags_of(configure, name, write(TEXTS), column)
    assert f"left out {count} text(s)" in caplog.text


def test_the_unit_of_offsets_is_said_or_set(configure, caplog):
    content = lines([{"text": "🎉 a bb c", "spans": [[5, 7, "X"]]}])
    assert tags_of(configure, "a.jsonl", content) == [["O", "O", "B-X", "O"]]
    assert "1 example(s) have offsets that count an emoji as two" in caplog.text
    assert "inside a token" not in caplog.text
    tags_of(configure, "a.jsonl", content, offsets="characters")
    assert "1 span(s) begin or end inside a token" in caplog.text


def test_spans_that_tags_cannot_hold_are_counted(configure, caplog):
    spans = [
        [0, 12, "ORG"],
        [8, 12, "LOC"],
        [0, 12, "ORG"],
        [13, 18, "LOC"],
        [12, 13, "LOC"],
        [22, 26, "PER"],
    ]
    content = lines([{"text": "x", "spans": []}, {"text": "Bank of Oslo Londoners Bo ", "spans": spans}])
    assert tags_of(configure, "a.jsonl", content)[1] == ["B-ORG", "I-ORG", "I-ORG", "B-LOC", "B-PER"]
    overlap, cut, blank = sorted(
        caplog.messages, key=lambda message: "olbh".index(message.split("(s) ")[1][0])
    )
    assert "a.jsonl:2: 'found': 1 span(s) overlap" in overlap and overlap.endswith("'Oslo'")
    assert "1 span(s) begin or end inside a token" in cut and cut.endswith("'Londo'")
    assert "1 span(s) hold no token" in blank


def test_spans_lie_over_characters_that_normalising_multiplies(configure):
    content = lines([{"text": "İa b", "spans": [[0, 2, "X"]]}])
    assert tags_of(configure, "a.jsonl", content, split="chars") == [["B-X", "I-X", "I-X", "O", "O"]]


@pytest.mark.parametrize(
    ("spans", "message"),
    [
        ([[0, 9, "X"]], "a.jsonl:1: column 'spans': the span from 0 to 9 does not lie in its text of 4"),
        ([[3, 1, "X"]], "does not lie"),
        ([{"start": 0, "end": 3, "label": "X", "text": "Oslo"}], "quotes 'Oslo', but the text has 'Osl'"),
        ([{"start": 0, "end": 4}], "is no span. Write"),
        ([0, 4, "X"], "is no span"),
        ("LOC", "expected a list of spans"),
        ([], "no example of train has a span"),
    ],
)
def test_bad_spans_are_refused(configure, spans, message):
    with pytest.raises(UserError, match=message):
        tags_of(configure, "a.jsonl", lines([{"text": "Oslo", "spans": spans}]))


def test_over_names_a_text(configure):
    with pytest.raises(UserError, match=r"'txet' is no field of type tokens. Did you mean 'text'"):
        configure({"a.jsonl": ""}, {"text": "tokens", "spans": {"type": "spans", "over": "txet"}})


KEYS = st.sampled_from(
    ["start", "end", "label", "labels", "text", "result", "value", "answer", "was_cancelled"]
)
DATA = st.recursive(
    st.none() | st.integers(-1, 5) | st.floats() | st.text("[]a", max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
)


@given(DATA)
def test_any_cell_gives_spans_or_a_message(cell):
    with suppress(ValueError):
        assert all(span.label for span in read_annotations(cell))


@pytest.mark.parametrize("text", ["  Anna left", '"  Anna left"'])
def test_offsets_count_the_spaces_that_start_a_cell(configure, caplog, text):
    content = f'id,text,spans\n1,{text},"[[2, 6, ""PER""]]"\n'
    assert tags_of(configure, "a.csv", content) == [["B-PER", "O"]]
    assert "inside a token" not in caplog.text


def test_a_space_after_each_comma_is_no_part_of_the_text(configure, caplog):
    content = 'id, text, spans\n1, "Anna, go", "[[0, 4, ""PER""]]"\n'
    assert tags_of(configure, "a.csv", content) == [["B-PER", "O", "O"]]
    assert "inside a token" not in caplog.text

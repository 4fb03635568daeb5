"""What `init` cannot defend, it refuses."""

from pathlib import Path

import pytest

from lodtrain.errors import UserError
from tests.advice.samples import DAILY, PROSE, REVIEWS, lines, log, rated, rows, sentence, table, tokens


@pytest.mark.parametrize(
    ("name", "text", "flags", "message"),
    [
        ("a.csv", REVIEWS, {"horizon": 3}, "forecast: each row holds a text"),
        ("a.csv", DAILY, {"horizon": 3, "task": "regress"}, "--horizon is only for a forecast"),
        ("a.csv", DAILY, {"horizon": 100}, "120 row.s. is too short for a horizon of 100"),
        ("a.csv", DAILY, {"time": "date", "task": "regress"}, "no --id groups them"),
        ("a.csv", DAILY, {"ids": ("date",)}, "no two rows agree in 'date'"),
        ("a.csv", DAILY, {"time": "load", "target": "load"}, "must name different columns"),
        ("a.csv", DAILY, {"time": "dates"}, "no column 'dates' for --time. Did you mean 'date'"),
        ("a.csv", DAILY, {"task": "next"}, "Name one with --id"),
        (
            "a.csv",
            DAILY,
            {"task": "classify"},
            "(?s)'load' holds numbers, and no classes.*--task forecast --target load",
        ),
        ("a.csv", REVIEWS, {"time": "text"}, "--time needs dates or numbers"),
        ("a.csv", REVIEWS, {"ids": ("stars",)}, "no task fits"),
        ("a.csv", REVIEWS, {"task": "tag"}, "no tag for each token"),
        ("a.csv", log("case time activity"), {"task": "language"}, "the rows are steps"),
        (
            "a.conll",
            tokens(lambda s, t, w, tag, r: f"{w} {tag}"),
            {"ids": ("0",)},
            "--id and --time have no use",
        ),
        ("a.txt", PROSE, {"task": "regress"}, "--task regress does not fit"),
        ("a.csv", table("id text", rows(lambda n, r: [n, sentence(r)])), {}, "--task language --target text"),
        (
            "a.csv",
            table("text label", rows(lambda n, r: [sentence(r), "pos"])),
            {},
            "'label' holds one value",
        ),
        ("a.xml", lines(lambda n, r: f"<p>{sentence(r)}</p>"), {}, "no plain text: most lines have markup"),
        ("a.txt", lines(lambda n, r: sentence(r).replace(" ", "/NN ") + "/VB"), {}, "a tag on each word"),
        ("a.csv", DAILY + "Total,1,2\n", {}, "a.csv:122: the row 'Total'"),
        (
            "a.csv",
            table("shop y", [*rows(lambda n, r: ["ab"[n % 2], 3], 10), ["Alle", 30]]),
            {},
            "a.csv:12: .* a total",
        ),
        ("a.csv", table("shop y", [["Alle", 30], *[["a", 3]] * 10]), {}, "a.csv:2: .* a total"),
        (
            "a.csv",
            table("shop y", [*[["a", 3]] * 10, ["a Total", 30], *[["b", 2]] * 9]),
            {},
            "a.csv:12: .* a total",
        ),
        ("a.jsonl", '{"text": "a b", "y": 1}\n{"text": "c d"}\n', {}, "'y' is left out: record 2 lacks it"),
        ("a.csv", REVIEWS.replace("stars", "text"), {}, "2 columns are called 'text'"),
    ],
)
def test_what_does_not_fit_is_refused_and_writes_nothing(start, name, text, flags, message):
    with pytest.raises(UserError, match=message):
        start({name: text}, **flags)
    assert not Path("c.yaml").exists()


def test_amounts_in_brackets_are_named_and_not_left_out(start):
    with pytest.raises(UserError, match=r"column 'rate': '\(\d+\)' is not a number"):
        start({"a.csv": rated(lambda n: f"({n})" if n % 2 else n)})


def test_amounts_in_mixed_units_are_no_classes(start):
    with pytest.raises(UserError, match="Write all in one unit"):
        start({"a.csv": rated(lambda n: f"{n} {'kg' if n % 2 else 'g'}")})

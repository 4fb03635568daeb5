"""No input gives the target away, and an input that merely helps stays."""

import hashlib
import math
from pathlib import Path

import pytest

from lodtrain.errors import UserError
from tests.advice.samples import choices, day, noise, rows, sentence, sequences, table


def classes(extra):
    """Sorted by class, so that anything that follows the rows tells it."""
    return rows(lambda n, r: [extra(n, n // 60, r), *noise(r), "ab"[n // 60]])


def amounts(make):
    return rows(lambda n, r: make(*(round(1 + 9 * r.random(), 2) for _ in range(3))))


@pytest.mark.parametrize(
    ("name", "extra", "reason"),
    [
        ("<blank>", lambda n, y, r: n, "it has no name"),
        ("X", lambda n, y, r: n + 1, "ids"),
        ("X", lambda n, y, r: 3 * n + r.randint(0, 2), "ids"),
        ("X", lambda n, y, r: n * 7 % 120, "ids"),
        ("X", lambda n, y, r: 1000 * n, "ids"),
        ("X", lambda n, y, r: 1000 * n + r.randint(0, 999), "cut into ranges"),
        ("X", lambda n, y, r: hashlib.sha1(bytes(n)).hexdigest()[:6], "ids"),
        ("X", lambda n, y, r: "ab"[y], "a copy of 'label'"),
        ("X", lambda n, y, r: "ab"[y] if n % 9 else "", "a copy of 'label'"),
        ("X", lambda n, y, r: y, "under other names"),
        ("X", lambda n, y, r: ("no", "yes")[y], "under other names"),
        ("X", lambda n, y, r: f"{'ab'[y]}-{r.choice('xyz')}", "only one value of 'label'"),
        ("X", lambda n, y, r: round(y + r.random(), 3), "cut into ranges"),
        ("X", lambda n, y, r: round(r.random(), 3) if y else "", "whether it is empty"),
    ],
)
def test_what_tells_the_class_is_left_out_and_said(start, name, extra, reason):
    config = start({"a.csv": table(f"{name} x label", classes(extra))})
    assert choices(config) == "classifier label < x"
    (remark,) = [line for line in Path("c.yaml").read_text().splitlines() if "Left out" in line]
    assert reason in remark


def test_the_row_names_of_r_are_left_out(start):
    text = '"x" "label"\n' + "".join(f'"{n}" {x} "{y}"\n' for n, x, y in classes(lambda n, y, r: n + 1))
    assert choices(start({"a.txt": text})) == "classifier label < x"


@pytest.mark.parametrize(
    "extra",
    [
        lambda n, y, r: round(r.gauss(y, 0.4), 3),
        lambda n, y, r: round(5 * y + r.random(), 3),
        lambda n, y, r: "uv"[y != (r.random() < 0.1)],
        lambda n, y, r: r.randint(18, 90),
    ],
)
def test_a_column_that_only_helps_stays(start, extra):
    assert choices(start({"a.csv": table("X x label", classes(extra))})) == "classifier label < X x"


def test_repeated_rows_prove_nothing(start):
    assert (
        choices(start({"a.csv": table("X x label", classes(lambda n, y, r: r.random()) * 2)}))
        == "classifier label < X x"
    )


@pytest.mark.parametrize(
    ("make", "inputs"),
    [
        (lambda a, b, c: [a, b, c, round(a * 1.8 + 32, 2)], "b c"),
        (lambda a, b, c: [a, b, c, round(math.log(a), 3)], "b c"),
        (lambda a, b, c: [a, b, c, round(a + b, 2)], "c"),
        (lambda a, b, c: [a, b, c, round(a * b, 2)], "c"),
        (lambda a, b, c: [a, b, c, round(a / c**2, 5)], "b"),
        (lambda a, b, c: [a, b, c, round(a + b + math.sin(99 * c), 2)], "a b c"),
    ],
)
def test_the_terms_of_a_formula_are_left_out(start, make, inputs):
    assert choices(start({"a.csv": table("a b c y", amounts(make))})) == f"regressor y < {inputs}"


def test_a_leak_that_is_the_only_input_is_refused_or_said(start):
    with pytest.raises(
        UserError, match="only 'code' could predict 'label', and it is 'label' under other names"
    ):
        start({"a.csv": table("code label", rows(lambda n, r: [n % 2, "ab"[n % 2]]))})
    assert (
        choices(start({"a.csv": table("a b y", amounts(lambda a, b, c: [a, b, a + b]))}))
        == "regressor y < a b"
    )
    assert "'a' may give the answer away" in Path("c.yaml").read_text()


def test_a_text_is_not_written_from_its_copy(start):
    text = table("copy source target", rows(lambda n, r: [answer := sentence(r), sentence(r), answer]))
    assert choices(start({"a.csv": text})) == "decoder target < source"


def test_a_life_is_not_computed_from_its_end(start):
    life = sequences(lambda u, t, length, r: [u, t, *noise(r), length, min(length - t, 15)])
    text = table("unit cycle s last rul", life)
    assert choices(start({"a.csv": text})) == "regressor rul < s by unit in cycle"


def test_a_range_of_the_target_is_left_out(start):
    text = table("a b band y", amounts(lambda a, b, c: [a, b, "high" if c > 5 else "low", c]))
    assert choices(start({"a.csv": text}, target="y")) == "regressor y < a b"


def test_a_forecast_keeps_the_past_of_its_parts(start):
    text = table(
        "date a b y", [[day(n), *row] for n, row in enumerate(amounts(lambda a, b, c: [a, b, a + b]))]
    )
    assert choices(start({"a.csv": text})) == "regressor y < y a b in date ahead 1"


def test_a_one_hot_target_is_left_out(start):
    made = rows(lambda n, r: [int(n % 3 == 1), int(n % 3 == 2), *noise(r), "abc"[n % 3]])
    assert choices(start({"a.csv": table("b c x label", made)})) == "classifier label < x"

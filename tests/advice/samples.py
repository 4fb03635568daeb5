"""Small files of each kind for `init`, and a config's choices in one line."""

import csv
import io
import random
from datetime import datetime, timedelta

WORDS = [stem + end for stem in ("film", "plot", "cast", "act", "end") for end in ("", "s", "ed", "ing")]


def table(header, rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(
        [*filter(None, [header.split()]), *rows]
    )
    return text.getvalue().replace("<blank>", "")


def rows(make, count=120):
    """`make(n, draw)` gives a row, with the same draws each time."""
    draw = random.Random(0)
    return [make(n, draw) for n in range(count)]


def sentence(draw, longest=9):
    return " ".join(draw.choices(WORDS, k=draw.randint(3, longest)))


def noise(draw, count=1):
    return [round(draw.random(), 3) for _ in range(count)]


def day(n):
    return (datetime(2024, 1, 1) + timedelta(days=n)).date()


def sequences(make, count=20):
    """The rows of sequences of unequal length. `make(sequence, step, length, draw)` gives one."""
    draw = random.Random(0)
    lengths = [draw.randint(12, 24) for _ in range(count)]
    return [
        make(number, step, length, draw) for number, length in enumerate(lengths) for step in range(length)
    ]


def moment(case, step, draw):
    """Rising along a case, by uneven steps."""
    return datetime(2024, 1, 1) + timedelta(days=case, minutes=40 * step + draw.randint(0, 39))


def tokens(line, above=""):
    """A column file. `line(sentence, position, word, tag, draw)` gives a token's line."""

    def token(number, step, length, draw):
        text = line(number, step, draw.choice(WORDS), draw.choice(["O", "O", "B-X"]), draw)
        return above.format(number) * (step == 0) + text + "\n" * (1 + (step == length - 1))

    return "".join(sequences(token))


def choices(config):
    """As in `regressor rul < s1 s2 by unit in cycle`."""
    data, head = config.data, config.model["out"]
    inputs = [
        column
        for name, field in data.fields.items()
        if name != head.target and not field.is_timed
        for column in field.columns(name)
    ]
    words = [head.type_name, *data.fields[head.target].columns(head.target), "<", *dict.fromkeys(inputs)]
    words += ["by", *data.group_columns] * bool(data.group_columns) + ["in", *data.time_columns] * bool(
        data.time_columns
    )
    words += ["next"] * data.fields[head.target].is_about_next_row
    words += ["ahead", data.window.horizon] if data.window else []
    return " ".join(map(str, words))


EVENTS = ["open", "ask", "answer", "close"]


def lines(make, count=60):
    return "".join(line + "\n" for line in rows(make, count))


def log(header, *more):
    def event(case, step, length, draw):
        return [
            1000 + case,
            moment(case, step, draw),
            draw.choice(EVENTS),
            *(cell(case, draw) for cell in more),
        ]

    return table(header, sequences(event))


def series(header, time):
    return table(header, rows(lambda n, r: [*time(n), *noise(r, 2)]))


def rated(rate):
    return table("text rate", rows(lambda n, r: [sentence(r), rate(r.randint(1, 60))]))


REVIEWS = table("text stars", rows(lambda n, r: [sentence(r), r.randint(1, 5)]))
DAILY = series("date heat load", lambda n: [day(n)])
PROSE = lines(lambda n, r: sentence(r))

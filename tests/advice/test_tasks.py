"""Which task `init` chooses, and what it says."""

import json
from pathlib import Path

import pytest

from lodtrain.advice.init.tasks import TASKS
from lodtrain.cli.init import init as command
from lodtrain.data import load_splits
from lodtrain.errors import UserError
from lodtrain.training import Trainer
from tests.advice.samples import (
    DAILY,
    PROSE,
    REVIEWS,
    choices,
    day,
    lines,
    log,
    moment,
    noise,
    rated,
    rows,
    sentence,
    sequences,
    series,
    table,
    tokens,
)


def engines(header, life):
    return table(
        header, sequences(lambda u, t, length, r: [u + 1, t + 1, *noise(r, 2), life(length - t - 1)])
    )


def panel(header, key):
    return table(header, rows(lambda n, r: [day(n // 4), *key(n % 4), *noise(r)], 240))


OTHER_PROSE = lines(lambda n, r: (r.random(), sentence(r))[1])
UCR = rows(lambda n, r: [n % 3, *noise(r, 12)], 36)
TAGGED = sequences(lambda s, t, _, r: [s, t, r.choice(sentence(r).split()), r.choice(["O", "B-X"])])
TAG_LISTS = rows(lambda n, r: [words := sentence(r).split(), [r.choice(["O", "B-X"]) for _ in words]])

CASES = {
    # Classes and numbers
    "ratings": ({"a.csv": REVIEWS}, {}, "classifier stars < text"),
    "ratings as numbers": ({"a.csv": REVIEWS}, {"task": "regress"}, "regressor stars < text"),
    "a label as a number": (
        {"a.csv": table("text label size", rows(lambda n, r: [sentence(r), n % 5, *noise(r)]))},
        {"task": "regress"},
        "regressor label < text",
    ),
    "percent": ({"a.csv": rated("{}%".format)}, {}, "regressor rate < text"),
    "a few prices": ({"a.csv": rated(lambda n: f"${n % 4 * 5}")}, {}, "regressor rate < text"),
    "weights": ({"a.csv": rated("{} kg".format)}, {}, "regressor rate < text"),
    "amounts as classes": (
        {"a.csv": rated(str)},
        {"task": "classify", "target": "rate"},
        "classifier rate < text",
    ),
    "many numbered classes": (
        {"a.csv": rated(str).replace("rate", "label_id")},
        {},
        "classifier label_id < text",
    ),
    "a JSON array": (
        {"a.json": json.dumps(rows(lambda n, r: {"text": sentence(r), "mood": "ab"[n % 2]}))},
        {},
        "classifier mood < text",
    ),
    "classes that a .ts header states": (
        {"a.ts": "@classLabel true\n@data\n" + lines(lambda n, r: f"1,{n},3:{n % 30}")},
        {},
        "classifier target < series",
    ),
    "numbers that a .ts header states": (
        {"a.ts": "@targetLabel true\n@data\n" + lines(lambda n, r: f"1,{n},3:{n % 3}")},
        {},
        "regressor target < series",
    ),
    "UCR": ({"a.tsv": table("", UCR, "\t")}, {}, "classifier target < series"),
    "UCR by index": ({"a.csv": table("", UCR)}, {"target": "0"}, "classifier target < series"),
    "UCR as it once was": (
        {"a_TRAIN": "".join("".join(f"{cell:16.7e}" for cell in row) + "\n" for row in UCR)},
        {},
        "classifier target < series",
    ),
    "a class before unrelated numbers": (
        {"a.csv": table("", rows(lambda n, r: [n % 3, *(10**k + r.random() for k in range(9))]))},
        {},
        "classifier 0 < 1 2 3 4 5 6 7 8 9",
    ),
    "a label after a bar": (
        {"a.txt": lines(lambda n, r: f"{sentence(r)} ||| {n % 2}")},
        {},
        "classifier 3 < 0",
    ),
    "a label after an @": (
        {"a.txt": lines(lambda n, r: f"{sentence(r)}@{'ab'[n % 2]}")},
        {},
        "classifier label < text",
    ),
    "a label as the first word": (
        {"a.txt": lines(lambda n, r: f"{('pos', 'neg')[n % 2]} {sentence(r)}")},
        {"task": "classify"},
        "classifier label < text",
    ),
    "a digit as the last word": (
        {"a.txt": lines(lambda n, r: f"{sentence(r)} {n % 2}")},
        {},
        "classifier label < text",
    ),
    "a label as the last word": (
        {"a.txt": lines(lambda n, r: f"{sentence(r)} {'ab'[n % 2]}")},
        {"task": "classify"},
        "classifier label < text",
    ),
    "sets of numbered classes": (
        {
            "a.jsonl": lines(
                lambda n, r: json.dumps({"text": sentence(r), "labels": r.sample(range(6), n % 3 + 1)})
            )
        },
        {},
        "classifier labels < text",
    ),
    "formulas": (
        {"a.csv": table("smiles logp", rows(lambda n, r: ["".join(r.choices("CNO=", k=20)), *noise(r)]))},
        {},
        "regressor logp < smiles",
    ),
    "coordinates": (
        {
            "a.csv": table(
                "trial_id t x y gesture", sequences(lambda s, t, _, r: [s, t, *noise(r, 2), "ab"[s % 2]])
            )
        },
        {},
        "classifier gesture < x y by trial_id in t",
    ),
    # Several files
    "a class an extension": ({"d/a.pos": PROSE, "d/a.neg": OTHER_PROSE}, {}, "classifier file < text"),
    "a class a name": ({"d/ham.txt": PROSE * 2, "d/spam.txt": OTHER_PROSE}, {}, "classifier file < text"),
    "a class a folder": (
        {"d/ham/all.txt": PROSE, "d/spam/all.txt": OTHER_PROSE},
        {},
        "classifier file < text",
    ),
    "a class a table": (
        {"d/Fake.csv": "text\n" + PROSE, "d/True.csv": "text\n" + OTHER_PROSE},
        {},
        "classifier file < text",
    ),
    "a translation": ({"d/a.en": PROSE, "d/a.fr": PROSE.upper()}, {}, "decoder a.fr < a.en"),
    "pairs on request": ({"d/a.q": PROSE, "d/a.r": OTHER_PROSE}, {"task": "transcribe"}, "decoder a.r < a.q"),
    "shards": ({"d/part1.txt": PROSE, "d/part2.txt": OTHER_PROSE * 2}, {}, "language_model text <"),
    "books": (
        {"d/emma.txt": f"I\n\n{PROSE}", "d/ivanhoe.txt": f"I\n\n{PROSE}\n{PROSE}"},
        {},
        "language_model text <",
    ),
    # Tags
    "numbered tokens": ({"a.conll": tokens(lambda s, t, w, tag, r: f"{t + 1}\t{w}\t{tag}")}, {}, "crf 2 < 1"),
    "numbered sentences": (
        {"a.txt": tokens(lambda s, t, w, tag, r: f"doc{s} {t} {w} _ {tag}")},
        {},
        "crf 4 < 2",
    ),
    "tags first": ({"a.bio": tokens(lambda s, t, w, tag, r: f"{tag}\t{w}")}, {}, "crf 0 < 1"),
    "an unused last column": ({"a.conll": tokens(lambda s, t, w, tag, r: f"{w} {tag} _")}, {}, "crf 1 < 0"),
    "comments": ({"a.conll": tokens(lambda s, t, w, tag, r: f"{w}\t{tag}", "# id = {}\n")}, {}, "crf 1 < 0"),
    "tokens in a .tsv": ({"a.tsv": tokens(lambda s, t, w, tag, r: f"{w}\t{tag}")}, {}, "crf 1 < 0"),
    "a token a row": (
        {"a.csv": table("sentence_id token_id word ner", TAGGED)},
        {},
        "crf ner < word by sentence_id",
    ),
    "an id written once": (
        {
            "a.csv": table(
                "Sentence Word Tag", [[f"Sentence: {s}" * (t == 0), *rest] for s, t, *rest in TAGGED]
            )
        },
        {},
        "crf Tag < Word by Sentence",
    ),
    "written lists": ({"a.csv": table("tokens tags", TAG_LISTS)}, {}, "crf tags < tokens"),
    "states of a sensor": (
        {
            "a.csv": table(
                "subject t x activity",
                sequences(lambda s, t, _, r: [s, t, *noise(r), "ab"[(s + t // 9) % 2]]),
            )
        },
        {},
        "classifier activity < x by subject in t",
    ),
    # Logs
    "a log": (
        {"a.csv": log("case time activity")},
        {},
        "classifier activity < activity by case in time next",
    ),
    "a log with other names": (
        {"a.csv": log("claim when what")},
        {},
        "classifier what < what by claim in when next",
    ),
    "a log with more columns": (
        {
            "a.csv": log(
                "case time activity clerk cost", lambda c, r: r.choice("xyz"), lambda c, r: r.random()
            )
        },
        {},
        "classifier activity < activity clerk cost by case in time next",
    ),
    "a log of codes": (
        {
            "a.csv": table(
                "CaseID ActivityID CompleteTimestamp",
                sequences(lambda c, t, _, r: [c, r.randint(1, 9), moment(c, t, r)]),
            )
        },
        {"target": "ActivityID", "task": "next"},
        "classifier ActivityID < ActivityID by CaseID in CompleteTimestamp next",
    ),
    "a log with an outcome": (
        {"a.csv": log("case time activity outcome", lambda c, r: "ab"[c % 2])},
        {},
        "classifier outcome < activity by case in time",
    ),
    "items of sessions": (
        {"a.csv": table("session item_id", sequences(lambda s, t, _, r: [s, r.randint(1, 30)]))},
        {},
        "classifier item_id < item_id by session next",
    ),
    # Remaining life
    "the life of one unit": (
        {"a.csv": series("t z s1 s2", lambda n: [n, 119 - n])},
        {"target": "z"},
        "regressor z < s1 s2",
    ),
    "remaining life": (
        {"a.csv": engines("unit cycle s1 s2 rul", int)},
        {},
        "regressor rul < s1 s2 by unit in cycle",
    ),
    "a capped life by other names": (
        {"a.csv": engines("pump run s1 s2 z", lambda left: min(left, 10))},
        {"target": "z"},
        "regressor z < s1 s2 by pump in run",
    ),
    "any number for each row": (
        {"a.csv": engines("pump run s1 s2 z", int)},
        {"target": "s2", "task": "regress", "ids": ("pump",), "time": "run"},
        "regressor s2 < s1 z by pump in run",
    ),
    # Forecasts
    "seconds since 1970": (
        {"a.csv": series("unix heat load", lambda n: [1_700_000_000 + 60 * n])},
        {},
        "regressor load < load heat in unix ahead 1",
    ),
    "a date and a clock": (
        {"a.csv": series("date clock heat load", lambda n: [day(n // 24), f"{n % 24}:00"])},
        {},
        "regressor load < load heat in date clock ahead 1",
    ),
    "days": ({"a.csv": DAILY}, {"horizon": 14}, "regressor load < load heat in date ahead 14"),
    "zones": (
        {"a.csv": series("when heat load", lambda n: [f"{day(n)} 14:00 CEST"])},
        {},
        "regressor load < load heat in when ahead 1",
    ),
    "months": (
        {"a.csv": series("period heat load", lambda n: [f"{day(31 * n):%b %Y}"])},
        {},
        "regressor load < load heat in period ahead 1",
    ),
    "years": (
        {"a.csv": series("year heat load", lambda n: [1900 + n])},
        {},
        "regressor load < load heat in year ahead 1",
    ),
    "a date in parts": (
        {"a.csv": series("month day heat load", lambda n: [day(n).month, day(n).day])},
        {},
        "regressor load < load month day heat ahead 1",
    ),
    "a date and an hour": (
        {"a.csv": series("date hr heat load", lambda n: [day(n // 24), n % 24])},
        {},
        "regressor load < load heat in date hr ahead 1",
    ),
    "small counts beside a class": (
        {
            "a.csv": table(
                "date sold sky", rows(lambda n, r: [day(n), r.randint(0, 5), r.choice(["sun", "rain"])])
            )
        },
        {},
        "regressor sold < sold sky in date ahead 1",
    ),
    "numbered series": (
        {"a.csv": panel("date plant y", lambda n: [n + 7])},
        {},
        "regressor y < y by plant in date ahead 1",
    ),
    "series with two ids": (
        {"a.csv": panel("date town item y", lambda n: ["ab"[n // 2], "xy"[n % 2]])},
        {},
        "regressor y < y by town item in date ahead 1",
    ),
    "dated sales that are no series": (
        {"a.csv": table("date area price", rows(lambda n, r: [day(r.randint(0, 20)), *noise(r, 2)]))},
        {},
        "regressor price < area",
    ),
    # Language
    "a column on request": ({"a.csv": REVIEWS}, {"task": "language"}, "language_model text <"),
}


@pytest.mark.parametrize(("files", "flags", "expected"), CASES.values(), ids=CASES)
def test_the_task_is_chosen_and_takes_a_step(start, files, flags, expected):
    config = start(files, "d" if len(files) > 1 else None, **flags)
    assert choices(config) == expected
    assert Trainer(config, load_splits(config.data, 1)).step() > 0


def classes(config):
    return load_splits(config.data, 1).fields[config.model["out"].target].vocabulary.entries


@pytest.mark.parametrize(
    ("name", "form"), [("a.txt", "{} {}"), ("a.txt", "{1} {0}"), ("a.tsv", "{}\t{}"), ("a.txt", "{} , {}")]
)
def test_fasttext_lines_may_have_several_labels(start, name, form):
    labels = ["__label__a", "__label__b __label__c", "__label__b"]
    config = start({name: lines(lambda n, r: form.format(labels[n % 3], sentence(r)))})
    assert [label.removeprefix("__label__") for label in sorted(classes(config))] == ["a", "b", "c"]
    assert not any(
        "__label__" in word for word in load_splits(config.data, 1).fields["text"].vocabulary.entries
    )


def test_class_files_have_their_splits_beside_them(start):
    files = {
        f"d/{split}.{mood}": text
        for split in ("train", "test")
        for mood, text in (("pos", PROSE), ("neg", OTHER_PROSE))
    }
    config = start(files, "d")
    assert (config.data.train, config.data.test, classes(config)) == ("train.*", "test.*", ["neg", "pos"])


def test_a_ucr_series_loses_its_padding(start):
    padded = [[*row, *["NaN" if n % 2 else 0.5] * 3] for n, row in enumerate(UCR)]
    config = start({"a.tsv": table("", padded, "\t")})
    assert set(load_splits(config.data, 1).train["series"].levels[0].lengths) == {12, 15}
    Path("a.tsv").write_text(table("", [row[1:] for row in UCR], "\t"))
    with pytest.raises(UserError, match=r"a.tsv:1: '0.844' is no class"):
        load_splits(config.data, 1)


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"a.csv": REVIEWS}, "Also plausible: --task regress"),
        ({"a.csv": DAILY}, "The target is 'load', a guess; --target could name 'heat' (forecast)"),
        (
            {"a.txt": lines(lambda n, r: f"{'ab'[n % 2]} {sentence(r)}")},
            "If they are labels, give --task classify",
        ),
        ({"d/a.pos": PROSE, "d/a.neg": OTHER_PROSE}, "Also plausible: --task transcribe"),
        ({"a.csv": DAILY}, "To use one that is known in advance"),
        (CASES["numbered tokens"][0], "Left out column 0: it numbers the tokens"),
        (
            {
                "a.jsonl": lines(
                    lambda n, r: json.dumps(
                        {"text": sentence(r), "y": n % 2} | {"note": 1} if n else {"text": "a b", "y": 0}
                    )
                )
            },
            "Left out 'note'",
        ),
    ],
)
def test_guesses_and_omissions_are_said(start, files, said):
    start(files, "d" if len(files) > 1 else None)
    assert said in Path("c.yaml").read_text()


def test_the_command_offers_each_task():
    (option,) = [parameter for parameter in command.params if parameter.name == "task"]
    assert sorted(option.type.choices) == sorted(task.name for task in TASKS)

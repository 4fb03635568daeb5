import json
import zipfile
from pathlib import Path

import pytest

import lodtrain as lt
from lodtrain.cli import main
from lodtrain.data import load_splits
from lodtrain.errors import UserError
from lodtrain.training import Trainer

MOODS = [(f"the film {n} was {('dull', 'fine')[n % 2]}", ("neg", "pos")[n % 2]) for n in range(40)]


def lines(form, rows=MOODS):
    return "".join(form.format(*row) + "\n" for row in rows)


def numbered(form, count=40):
    return "".join(form(n) + "\n" for n in range(count))


REVIEWS = "review,mood\n" + lines("{},{}")
CONLL = numbered(lambda n: f"The DT B-NP\ncat{n} NN {'BI'[n % 2]}-NP\n# SYM O\n")
CONLLU = numbered(lambda n: f"# text\n1\tw{n}\t_\tNOUN" + "\t_" * 6 + "\n2\tran\t_\tVERB" + "\t_" * 6 + "\n")
EVENTS = "userId,time,event,amount,plan,churned\n" + numbered(
    lambda n: f"u{n % 20},2024-01-{n // 20 + 1:02},{'abc'[n % 3]},{n * 1.5},{'xy'[n % 20 < 8]},{n % 2}", 80
)
TEXT = {"review": "tokens", "letters": "tokens"}
CLASSES = {"text": "tokens", "letters": "tokens", "label": "label"}


def types(config):
    return {name: field.type_name for name, field in config.data.fields.items()}


@pytest.mark.parametrize(
    ("files", "data", "fields", "head"),
    [
        ({"a.csv": REVIEWS}, None, TEXT | {"mood": "label"}, "classifier"),
        (
            {"a.csv": "id,review,stars\n" + numbered(lambda n: f"{n},film number {n},{n * 0.7:.1f}")},
            None,
            TEXT | {"stars": "number"},
            "regressor",
        ),
        (
            {"a.csv": "review,genres\n" + numbered(lambda n: f"film {n},{'abc'[n % 3]}|{'xyz'[n % 7 % 3]}")},
            None,
            TEXT | {"genres": "labels"},
            "classifier",
        ),
        (
            {
                "a.tsv": numbered(
                    lambda n: f"{'abcde'[n % 5]}{'fghijklm'[n % 8]}\t{'ABCDE'[n % 5]} {'FGHIJKLM'[n % 8]}"
                )
            },
            None,
            {"text": "tokens", "target": "tokens"},
            "decoder",
        ),
        (
            {
                "a.jsonl": numbered(
                    lambda n: json.dumps(
                        {"words": [f"w{n}", "x"], "ner": ["B-X", "IO"[n % 2].replace("I", "I-X")]}
                    )
                )
            },
            None,
            {"words": "tokens", "letters": "tokens", "ner": "tags"},
            "crf",
        ),
        (
            {"a.jsonl": numbered(lambda n: json.dumps({"x": [[n, 1], [None, 2]], "y": n % 2}))},
            None,
            {"x": "series", "y": "label"},
            "classifier",
        ),
        (
            {"a.csv": "review,mood\n" + lines("{},on the whole it is rather {}")},
            None,
            TEXT | {"mood": "label"},
            "classifier",
        ),
        ({"a.txt": lines("__label__{1} {0}")}, None, CLASSES, "classifier"),
        ({"a.txt": lines("{}, I say")}, None, {"text": "tokens"}, "language_model"),
        ({"a.txt": lines("{}")}, None, {"text": "tokens"}, "language_model"),
        (
            {"a.txt": CONLL},
            None,
            {"words": "tokens", "letters": "tokens", "feature_1": "tokens", "tags": "tags"},
            "crf",
        ),
        ({"a.conllu": CONLLU}, None, {"words": "tokens", "letters": "tokens", "upos": "tags"}, "classifier"),
        (
            {"a.ts": "@classLabel true 0 1\n@data\n" + numbered(lambda n: f"1,{n},?:3,4,{n}:{n % 2}")},
            None,
            {"series": "series", "target": "label"},
            "classifier",
        ),
        (
            {f"d/{mood}/{n}.txt": text for n, (text, mood) in enumerate(MOODS)} | {"d/README": "Films."},
            "d",
            CLASSES,
            "classifier",
        ),
        ({"d/text": lines("{0}"), "d/label": lines("{1}")}, "d", CLASSES, "classifier"),
        (
            {"a.csv": EVENTS},
            None,
            {"event": "tokens", "amount": "series", "churned": "label", "plan": "label"},
            "classifier",
        ),
        (
            {"a.csv": "step,load,heat\n" + numbered(lambda n: f"{n},{n % 7 * 1.1:.1f},{n * 0.3:.1f}")},
            None,
            {"past": "series", "load": "series", "next": "series"},
            "regressor",
        ),
        (
            {"a.csv": "width,kind\n" + numbered(lambda n: f"{n * 0.3:.1f},{'ab'[n % 2]}")},
            None,
            {"kind": "label", "width": "number"},
            "classifier",
        ),
    ],
)
def test_each_kind_of_data_gets_a_config_that_takes_a_step(start, files, data, fields, head):
    config = start(files, data)
    assert (types(config), config.model["out"].type_name) == (fields, head)
    assert Trainer(config, load_splits(config.data, 1)).step() > 0


def test_the_config_learns_as_it_stands(start):
    start({"a.csv": REVIEWS})
    lt.train("c.yaml", ["train.epochs=12", "device=cpu"], "run")
    answers = lt.load("run").predict(["the film was fine", "the film was dull"])
    assert [answer["out"]["label"] for answer in answers] == ["pos", "neg"]


def test_the_longest_text_gets_a_shortcut_and_other_inputs_none(start):
    rows = numbered(
        lambda n: f"about film {n},the film {n} was really quite {n % 7} times as long,{'ab'[n % 2]}"
    )
    config = start({"a.csv": "title,body,label\n" + rows})
    field = config.data.fields[config.model["out"].shortcut.input]
    assert (field.column, field.split) == ("body", ["text", "chars"])
    assert start({"a.csv": EVENTS}).model["out"].shortcut is None


def test_only_the_shortcut_reads_the_letters_of_long_texts(start):
    config = start(
        {"a.csv": "text,label\n" + lines("{},{}", [(f"{text} " * 30, mood) for text, mood in MOODS])}
    )
    assert config.model["out"].shortcut.input == "letters" and "embed_letters" not in config.model


def test_more_data_gets_fewer_epochs_and_a_smaller_share_for_valid(start):
    few, many = (start({"a.csv": "text,label\n" + lines("{},{}", MOODS * times)}) for times in (1, 200))
    assert few.train.epochs > many.train.epochs
    assert (few.data.valid, many.data.valid) == (0.1, 0.05)


def test_hangul_is_read_by_its_letters(start):
    words = numbered(lambda n: f"{chr(0xAC00 + 37 * n)}{chr(0xB098 + 11 * n)}\tk a {n} n a")
    config = start({"a.tsv": words}, task="transcribe")
    assert [field.normalize for field in config.data.fields.values()] == ["nfd", "nfc"]


def test_a_log_is_grouped_and_ordered(start):
    config = start({"a.csv": EVENTS})
    assert (config.data.group_by, config.data.order_by) == ("userId", "time")
    assert config.model["out"].target == "churned"
    assert types(start({"a.csv": EVENTS}, target="Event", task="tag"))["event"] == "tags"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffFilms of 2024;\r\n\r\nreview;mood\r\n" + lines("{}, I think;{}\r"),
        "mood,review,,\n" + lines("{1},{0},,"),
        lines("{1},{0}"),
        "${x} #1,out\n" + lines("{},{}"),
        "it's: [a],no\n" + lines("{},{}"),
    ],
)
def test_odd_tables_lose_no_row(start, text):
    config = start({"a.csv": text})
    splits = load_splits(config.data, 1)
    assert len(splits.train) + len(splits.valid) == 40
    assert splits.fields[config.model["out"].target].vocabulary.entries == ["neg", "pos"]


@pytest.mark.parametrize(
    ("names", "data"),
    [
        (["train.csv", "dev.csv", "test.csv"], "train.csv"),
        (["d/X_TRAIN.csv", "d/X_VAL.csv", "d/X_TEST.csv"], "d"),
        (["train/a.csv", "valid/a.csv", "test/a.csv"], "train/a.csv"),
    ],
)
def test_valid_and_test_are_found_by_name(start, tmp_path, names, data):
    options = start(dict.fromkeys(names, REVIEWS), data).data
    assert [options.root / path for path in (options.train, options.valid, options.test)] == [
        tmp_path / name for name in names
    ]


def test_a_test_file_without_answers_or_a_chance_name_is_no_split(start):
    assert start({"train.csv": REVIEWS, "test.csv": "review\nfine film\n"}).data.test is None
    assert "test.csv is not the test split" in Path("c.yaml").read_text()
    assert start({"strain.csv": REVIEWS, "stest.csv": REVIEWS}).data.test is None


def test_a_class_spelled_twice_is_pointed_out(start):
    start({"a.csv": REVIEWS + "one more film,Pos\n"})
    assert "'pos' and 'Pos' count as two classes" in Path("c.yaml").read_text()


def test_an_archive_is_a_folder(start):
    with zipfile.ZipFile("a.zip", "w") as archive:
        for name in ("films/train.csv", "films/test.csv"):
            archive.writestr(name, REVIEWS)
    assert start({}, "a.zip").data.test == "a.zip/films/test.csv"


@pytest.mark.parametrize(
    ("text", "target", "message"),
    [
        ("", None, "a.csv: this file holds no examples"),
        (EVENTS.replace(",4.5,", ",#DIV/0!,"), None, "a.csv:5: column 'amount': '#DIV/0!' is not a number"),
        (REVIEWS, "moods", "no column 'moods'.*Did you mean 'mood'"),
        (REVIEWS + "one more film,\n", None, r"a.csv:42: .*label is empty.*\nc.yaml is written, but"),
    ],
)
def test_bad_data_is_named(start, text, target, message):
    with pytest.raises(UserError, match=message):
        start({"a.csv": text}, target=target)


def test_the_command_overwrites_only_when_asked(start, capsys):
    def status(*arguments):
        with pytest.raises(SystemExit) as caught:
            main(["init", "a.csv", *arguments])
        return caught.value.code

    Path("a.csv").write_text(REVIEWS)
    Path("a.yaml").write_text("mine")
    assert (status(), Path("a.yaml").read_text()) == (2, "mine")
    assert (status("--output", "a.csv", "--overwrite"), Path("a.csv").read_text()) == (2, REVIEWS)
    assert status("--overwrite") == 0
    assert capsys.readouterr().out == Path("a.yaml").read_text() != "mine"


def test_a_decimal_comma_in_one_column_settles_the_points_of_another(start):
    text = "visits;price;label\n" + numbered(
        lambda n: f"{n % 9 + 1}.{n * 37 % 900 + 100};{n * 7 % 11},5;{'ab'[n % 2]}"
    )
    assert start({"a.csv": text}).data.decimal == ","


@pytest.mark.parametrize(
    "time",
    [
        lambda n: f"{n % 12 + 1:02}.{2010 + n // 12}",
        lambda n: f"{1990 + n // 4}Q{n % 4 + 1}",
        lambda n: f"{2010 + n // 12}年{n % 12 + 1}月1日",
        lambda n: f"{n} days 12:00:00",
    ],
)
def test_months_quarters_and_spans_are_times(start, time):
    config = start({"a.csv": "when,sales\n" + numbered(lambda n: f"{time(n)},{n * 7 % 31 + 0.5}", 120)})
    assert config.data.order_by == "when" and config.data.window


def test_a_time_that_cannot_be_read_is_not_taken_for_a_text(start):
    text = "user,date,x,churned\n" + numbered(
        lambda n: f"u{n % 10},le {n // 10 + 10} mai,{n * 0.3:.1f},{n % 2}"
    )
    with pytest.raises(UserError, match="'le 10 mai' is no number or date"):
        start({"a.csv": text})

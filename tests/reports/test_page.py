import re
import shutil
from collections import Counter
from html.parser import HTMLParser

import numpy as np
import pytest

import lodtrain as lt
from lodtrain import reports
from lodtrain.reports import charts, diagram
from lodtrain.reports.tables import confusion_matrix
from tests.cli.calling import caller
from tests.tasks import trained
from tests.training import tasks

MARKUP = '"><script>alert(1)</script>'
EMBED = {"embed": {"type": "embedding", "input": "text", "size": 4}}
POOL = {"pool": {"type": "sequence_pool", "pool_type": "max"}}


class Page(HTMLParser):
    """`rows` holds the texts of each table row's cells."""

    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text, self.rows, self._in_row = Counter(), set(), "", [], False
        self.feed(text if isinstance(text, str) else text.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags[tag] += 1
        self.attributes.update(name for name, _ in attrs)
        if tag == "tr":
            self.rows.append([])
            self._in_row = True
        elif tag in ("td", "th"):
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        self._in_row &= tag != "tr"

    def handle_data(self, data):
        self.text += data
        if self._in_row:
            self.rows[-1][-1] += data


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    config = tasks.classifier(folder, noise=0.2)
    lt.train(config, [f"data.valid={folder}/test.csv", "train.epochs=8", "train.monitor=loss"], folder / "a")
    lt.train(config, ["model.embed.size=4", "train.epochs=2"], folder / "b")
    return folder


def test_the_page_shows_the_best_models_real_mistakes(home):
    run = reports.read_run(home / "a")
    assert run.best_step < run.epochs[-1].step
    examples = [line.split(",") for line in (home / "test.csv").read_text("utf-8").splitlines()[1:]]
    answers = [it["out"] for it in lt.load(home / "a").predict([text for _, text, _ in examples])]
    pairs = Counter((mood, it["label"]) for (_, _, mood), it in zip(examples, answers, strict=True))
    wrong = [
        [str(int(number) + 1), text, mood, it["label"], f"{it['probability']:.4f}"]
        for (number, text, mood), it in zip(examples, answers, strict=True)
        if mood != it["label"]
    ]
    rows = Page(home / "a/report.html").rows
    assert (
        [it for it in rows if it[0].isdecimal()]
        == sorted(wrong, key=lambda it: it[-1], reverse=True)[:12]
        != []
    )
    (row,) = [it for it in rows if it[0] == "gaie"]
    assert [int(it or 0) for it in row[1:3]] == [pairs["gaie", "fâchée"], pairs["gaie", "gaie"]]


def test_the_command_gives_the_page_that_training_wrote(home, tmp_path, capsys):
    caller(capsys)("report", home / "a", "--output", tmp_path / "page.html")
    assert Page(tmp_path / "page.html").text == Page(home / "a/report.html").text


def test_runs_are_compared(home, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(home)
    caller(capsys)("report", "a", "b", "--output", tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert [it[0] for it in page.rows[:3]] == ["run", "a", "b"]
    assert ["model.embed.size", "8", "4"] in page.rows and ["train.epochs", "8", "2"] in page.rows
    assert page.tags["polyline"] == 2 * page.tags["figure"] > 0


def test_a_run_without_its_data_keeps_its_curves(tmp_path, capsys):
    lt.train(tasks.classifier(tmp_path), ["train.epochs=1"], tmp_path / "run")
    (tmp_path / "test.csv").unlink()
    caller(capsys)("report", tmp_path / "run", "--output", tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert "What needs the data is left out" in page.text and page.tags["polyline"]


def test_wrong_input_is_refused(home, tmp_path, capsys):
    call, page = caller(capsys), tmp_path / "page.html"
    assert "no run folder" in call("report", tmp_path, "--output", page, status=2)
    run = shutil.copytree(home / "b", tmp_path / "run")
    (run / "metrics.jsonl").write_text((run / "metrics.jsonl").read_text() + "{")
    assert "metrics.jsonl:3: this is not a line" in call("report", run, "--output", page, status=2)
    page.write_text("mine")
    assert "not a report" in call("report", home / "a", "--output", page, status=2)
    assert page.read_text() == "mine"


@pytest.mark.parametrize("obstacle", ["a user's file", "a fault"])
def test_a_run_survives_its_report(tmp_path, obstacle, monkeypatch, caplog):
    if obstacle == "a fault":
        monkeypatch.setattr(diagram, "rows", lambda _: 1 / 0)
    else:
        (tmp_path / "report.html").write_text("mine")
    result = lt.train(tasks.classifier(tmp_path), ["train.epochs=1"], tmp_path, overwrite=True)
    assert result["test"]["loss"] == pytest.approx(lt.load(tmp_path).evaluate()["loss"])
    assert "has no report" in caplog.text
    assert obstacle == "a fault" or (tmp_path / "report.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("kind", "head", "values"),
    [
        ("label", "classifier", [MARKUP, "b"]),
        ("labels", "classifier", [[MARKUP, "b"], ["b"]]),
        ("tags", "classifier", [[MARKUP, "b"], ["b", "b"]]),
        ("tags", "crf", [[MARKUP, "b"], ["b", "b"]]),
        ("tokens", "ctc", [MARKUP, "b"]),
        ("tokens", "decoder", [MARKUP, "b"]),
        ("number", "regressor", [1, 2]),
        ("series", "regressor", [[1, 2], [2, 4]]),
    ],
)
def test_every_head_shows_mistakes_and_text_stays_text(tmp_path, kind, head, values):
    """One input has two answers, so some must be wrong."""
    examples = [{"text": f"{MARKUP} x", "y": it} for it in values * 3]
    model = (
        EMBED
        | (POOL if kind in ("label", "labels", "number") else {})
        | {"out": {"type": head, "target": "y"}}
    )
    trained(
        tmp_path, examples, {"text": {"type": "tokens"}, "y": {"type": kind}}, model, held_out=2, epochs=1
    )
    page = Page(tmp_path / "run/report.html")
    mistakes = [it for it in page.rows if it[0].isdecimal()]
    assert mistakes and all(MARKUP in it[1] for it in mistakes)
    assert not page.tags["script"] and not page.attributes & {"src", "href"}


def test_the_diagram_follows_names_into_nested_layers(tmp_path):
    step = {"mix": {"type": "fc", "input": ["embed", "h"], "size": 4}}
    memories = {"h": {"size": 4, "next": "mix", "init": "pool"}}
    model = (
        EMBED
        | POOL
        | {
            "cell": {"type": "recurrent", "input": "embed", "memories": memories, "step": step},
            "out": {"type": "classifier", "target": "y"},
        }
    )
    fields = {"text": {"type": "tokens"}, "y": {"type": "tags"}}
    trained(tmp_path, [{"text": "a b", "y": "x y"}] * 3, fields, model, held_out=1, epochs=1)
    rows = diagram.rows(reports.read_run(tmp_path / "run").network)
    reads = {row.name: [rows[it].name for it in row.reads] for row in rows}
    assert reads == {
        "text": [],
        "embed": ["text"],
        "pool": ["embed"],
        "cell": ["embed", "pool"],
        "out": ["cell"],
    }
    assert rows[3].detail == "4 wide, one row a step · 36 parameters"


def test_a_matrix_of_many_classes_loses_no_count():
    pairs = Counter({(f"c{it}", f"c{it * 7 % 100}"): it + 1 for it in range(100)})
    rows = Page(str(confusion_matrix(pairs))).rows
    assert len(rows) == 26 and rows[-1][0] == "(76 rarer)"
    assert sum(int(it.replace(",", "") or 0) for row in rows[1:] for it in row[1:-1]) == pairs.total()


@pytest.mark.parametrize("values", [[0], [1, 1], [-3, 1e-9], [1e-30, 2e-30], [5, 1e300], range(5000)])
def test_a_curve_stays_inside_its_chart(values):
    drawn = charts.chart("loss", [charts.Series("", list(enumerate(values, 1)), 0)])
    points = [tuple(map(float, it.split(","))) for it in re.search('points="(.*?)"', drawn)[1].split()]
    assert all(0 < x < 340 and 0 < y < 210 for x, y in points) and len(points) <= 402


def test_a_flat_curve_of_large_values_is_drawn():
    assert 'points="56.0,86.0 456.0,86.0"' in charts.traces(*np.full((2, 2), 1e18), [])

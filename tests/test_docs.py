"""The manual's examples run, its links lead somewhere, and its reference is current.

A Python block runs if it holds an `import` or an `assert`, unless `<!-- not run: why -->` stands above it.
Other blocks are fragments, and only compiled. A page's blocks share their names.
"""

import contextlib
import io
import json
import os
import re
import runpy
import shlex
import shutil
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

import lodtrain as lt
from lodtrain.cli import main
from lodtrain.training import load_config
from tests.ops import case
from tests.ops.checks import CHECKS

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.glob("*.md"), *ROOT.glob("[cr]*/README.md")])
FENCE = re.compile(r"^(<!-- not run.*\n+)?```(\w*)\n((?s:.*?))^```$", re.MULTILINE)


def blocks(page, language):
    found = FENCE.findall(page.read_text(encoding="utf-8"))
    return [text for skipped, kind, text in found if kind == language and not skipped]


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def shell(command):
    """Its output. lodtrain runs in this process, to save its start-up."""
    program, *arguments = shlex.split(command)
    if program != "lodtrain":
        command = re.sub("^python", lambda _: shlex.quote(sys.executable), command)
        return subprocess.run(command, shell=True, check=True, capture_output=True, text=True).stdout
    with contextlib.redirect_stdout(io.StringIO()) as output, pytest.raises(SystemExit) as stop:
        main(arguments)
    assert stop.value.code == 0, command
    return output.getvalue()


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """The folder in which the tutorial was followed, and each command's output by its second word.

    The last three commands, which sweep and serve, have a test of their own.
    """
    folder = tmp_path_factory.mktemp("tutorial")
    shutil.copytree(ROOT / "configs", folder / "configs")
    commands = "".join(blocks(DOCS / "tutorial.md", "sh")).splitlines()
    with contextlib.chdir(folder):
        return folder, {command.split()[1]: shell(command) for command in commands[:-3]}


@pytest.fixture(scope="module")
def workplace(tutorial):
    """The tutorial's folder, with the files that other pages take for granted."""
    folder, _ = tutorial
    with contextlib.chdir(folder):
        lt.train("configs/text_classification.yaml", ["train.max_steps=1"], "runs/a")
        Path("test.csv").write_text("review,sentiment\nthe room was good .,positive\n")
        if find_spec("onnxruntime"):
            shell("lodtrain export runs/a --output reviews.onnx")
    return folder


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_source_files_that_a_page_names_exist(page):
    named = re.findall(r"`([\w/]+/\w+\.(?:py|c|h|cu|cuh))`", prose(page))
    assert [
        path for path in named if not ((ROOT / path).exists() or (ROOT / "lodtrain" / path).exists())
    ] == []


@pytest.mark.slow
def test_the_tutorial_shows_what_its_commands_give(tutorial):
    folder, outputs = tutorial
    [config], (rows, scores, answers, _) = (blocks(DOCS / "tutorial.md", it) for it in ("yaml", "text"))
    assert set(rows.splitlines()) <= set((folder / "build/reviews.csv").read_text().splitlines())
    assert yaml.safe_load(config) == yaml.safe_load((folder / "reviews.yaml").read_text())

    def words(text):
        return re.sub(r"\d\.\d+", "", text).split()

    assert words(outputs["evaluate"])[: len(words(scores))] == words(scores)
    assert float(re.search(r"out.accuracy +(\S+)", outputs["evaluate"])[1]) > 0.95
    assert words(outputs["predict"]) == words(answers)
    assert all(json.loads(it)["out"]["probability"] > 0.8 for it in outputs["predict"].splitlines())


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_tutorial_ends_in_a_served_model(tutorial, monkeypatch):
    monkeypatch.chdir(tutorial[0])
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    commands = "".join(blocks(DOCS / "tutorial.md", "sh")).replace("8000", port).splitlines()[-3:]
    script = "\n".join(["set -e", "trap 'kill %1; wait' EXIT", *commands])
    output = subprocess.run(["bash", "-c", script], check=True, capture_output=True, text=True).stdout
    assert "test: 250 example(s)" in output and Path("runs/reviews-sweep/report.html").exists()
    shown, found = (
        re.sub(r"\d\.\d+", "", text.strip()) for text in (blocks(DOCS / "tutorial.md", "text")[-1], output)
    )
    assert found.endswith(shown)


@pytest.mark.parametrize("page", [it for it in PAGES if blocks(it, "python")], ids=name_of)
@pytest.mark.slow
def test_the_python_examples_run(page, workplace, monkeypatch, own_registries):
    monkeypatch.chdir(workplace)
    monkeypatch.setattr(case, "CASES", {})
    names = {"__name__": __name__}
    for number, text in enumerate(blocks(page, "python"), 1):
        code = compile(text, f"{name_of(page)}, Python block {number}", "exec")
        if "onnxruntime" in text:
            pytest.importorskip("onnxruntime")
        if re.search(r"^ *(import|from|assert) ", text, re.MULTILINE):
            exec(code, names)
    for declared in case.CASES.values():
        for check in CHECKS:
            check(declared)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_relative_links_resolve(page):
    broken = []
    for link in set(re.findall(r"\]\((?!\w+://)([^)\s]+)\)", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_reference_is_current():
    page = runpy.run_path(str(DOCS / "make_reference.py"))["page"]()
    current = (DOCS / "reference.md").read_text(encoding="utf-8") == page
    assert current, "run: python docs/make_reference.py"


@pytest.mark.slow
def test_the_forecast_commands_run(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    monkeypatch.chdir(tmp_path)
    *_, forecast, scores = map(shell, "".join(blocks(DOCS / "time.md", "sh")).splitlines())
    assert forecast.count("\n") == 25 and '"2024-06-29 00:00:00"' in forecast
    assert "seasonal naive" in scores and Path("backtest.csv").read_text().startswith('"id","origin","time"')
    for config in blocks(DOCS / "time.md", "yaml"):
        load_config(yaml.safe_load(config))

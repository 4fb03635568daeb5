"""The architecture page's reader, field type, layer, head and metric, from one file outside the package."""

import json
import random
import runpy

import pytest

import lodtrain as lt
from lodtrain.training import load_config
from tests.cli.calling import caller
from tests.test_docs import DOCS, blocks
from tests.training import tasks

PAGE = DOCS / "architecture.md"


def genes(count, seed):
    """The grade is the number of G's in eight letters."""
    generator = random.Random(seed)
    sequences = ["".join(generator.choices("AG", [2, 1 + n % 5], k=8)) for n in range(count)]
    return "".join(f">{sequence.count('G')}\n{sequence}\n" for sequence in sequences)


def test_things_from_one_outside_file_train_report_and_predict(tmp_path, monkeypatch, capsys, own_registries):
    monkeypatch.chdir(tmp_path)
    call, (config,) = caller(capsys), blocks(PAGE, "yaml")
    (tmp_path / "genes.yaml").write_text(config)
    (tmp_path / "genes.fasta").write_text(genes(300, seed=1))
    (tmp_path / "new.fasta").write_text(">\nAAAAAAGA\n>\nGGGAGGGG\n")
    (tmp_path / "mine.py").write_text("".join(it for it in blocks(PAGE, "python") if "from tests" not in it))
    with pytest.raises(lt.UserError, match=r"(?s)'kmers'.*'softsign'.*'ordinal'"):
        load_config("genes.yaml")

    runpy.run_path("mine.py")
    result = lt.train("genes.yaml", ["data.test=0.2"], "run")
    scores = [line["valid"]["metrics"]["out"]["within_one"] for line in tasks.metrics(tmp_path / "run")]
    assert min(scores) < result["best"]["score"] == max(scores)
    assert result["test"]["metrics"]["out"]["within_one"] > 0.9

    call("report", "run", "--output", "again.html")
    for page in ("run/report.html", "again.html"):
        text = (tmp_path / page).read_text()
        assert "out.within_one" in text and "Confusion matrix" in text and "sequence: " in text

    low, high = (
        int(json.loads(line)["out"]["label"]) for line in call("predict", "run", "new.fasta").splitlines()
    )
    assert abs(low - 1) <= 1 and abs(high - 7) <= 1
    assert "sequence: kmers, 4 classes" in call("check", "genes.yaml")

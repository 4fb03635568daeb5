import logging
import math
from pathlib import Path

import pytest
from click.testing import CliRunner

from lodtrain.data.example import listed
from lodtrain.training.options import load_config
from recipes import run

FOLDER = Path(run.__file__).parent


def test_the_runner_knows_every_config():
    assert {it.stem for it in FOLDER.glob("*.yaml")} == set(run.RECIPES)


@pytest.mark.parametrize("name", run.RECIPES)
def test_a_recipe_downloads_its_splits_and_has_the_heads_that_are_scored(name):
    config = load_config(FOLDER / f"{name}.yaml", [])
    data = config.data
    paths = [*listed(data.train), data.valid, data.test]
    named = {it.split("/")[0] for it in paths if isinstance(it, str)}
    downloaded = {it.split("/")[0] for it in data.download}
    if run.RECIPES[name].score:  # which reads the other files
        assert named < downloaded
    else:
        assert named == downloaded and data.test is not None
    assert {it.head for it in run.RECIPES[name].goals} <= set(config.model)


def test_a_row_judges_the_mean_of_its_seeds():
    runs = [{"out": {"accuracy": it}} for it in (0.9, 0.88, 0.86)]
    assert "accuracy 0.8800 (0.9000, 0.8800, 0.8600) | ≥ 0.89, **missed** |" in run.row("trec", runs, 9)
    row = run.row("shakespeare", [{"out": {"perplexity": math.exp(1.4)}}], 600)
    assert "1.4000 | ≤ 1.47, met |" in row
    assert row.endswith("| 10.0 min |")


def test_a_recipe_that_fails_does_not_stop_the_rest(tmp_path, caplog):
    caplog.set_level(logging.ERROR)
    (folder := tmp_path / "g2p_fre").mkdir()
    for split in ("train", "dev", "test"):
        (folder / f"fre_{split}.tsv").write_text("ab\tA B\nba\tB A\n")
    arguments = ["trec", "g2p-ctc", "--data", str(tmp_path), "--output", str(tmp_path / "runs")]
    result = CliRunner().invoke(run.main, arguments)
    assert result.exit_code == 2
    assert "Did not finish: trec" in caplog.text
    assert result.stdout.splitlines()[2].startswith("| `g2p-ctc` | word error 0.0000 | ≤ 0.09, met |")

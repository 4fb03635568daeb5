"""Every config in configs/ trains, scores and predicts on the data that make_data.py writes."""

import logging
import math
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest

import lodtrain as lt
from lodtrain.training.options import load_config

CONFIGS = Path(__file__).parent.parent / "configs"
STARTERS = sorted(path for path in CONFIGS.glob("*.yaml") if path.stem != "quickstart")
QUICK = ("crf_tagging", "ctc", "quickstart", "sensors", "text_classification")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    subprocess.run([sys.executable, CONFIGS / "make_data.py", folder], check=True)
    return folder


@pytest.mark.parametrize(
    "starter",
    [pytest.param(it, id=it.stem, marks=() if it.stem in QUICK else pytest.mark.slow) for it in STARTERS],
)
def test_starter_trains_scores_and_predicts(starter, data, tmp_path, caplog):
    lt.train(
        starter, overrides=[f"data.root={data}", "train.max_steps=3", "threads=1"], output=tmp_path / "run"
    )
    assert not [record.message for record in caplog.records if record.levelno >= logging.WARNING]

    config, model = load_config(starter), lt.load(tmp_path / "run", threads=1)
    scores = model.evaluate()
    assert list(scores["metrics"]) == list(config.heads)
    for head, metrics in scores["metrics"].items():
        assert all(map(math.isfinite, metrics.values()))
        assert scores["details"][head]["baselines"]

    predictor = model.predictor()
    examples = list(islice(predictor.inputs.read(data / config.data.train), 5))
    records = predictor(examples)
    assert len(records) == len(examples) > 0
    assert all(record[head] for record in records for head in config.heads)


def test_the_index_lists_every_starter():
    index = (CONFIGS / "README.md").read_text(encoding="utf-8")
    assert [path.name for path in CONFIGS.glob("*.yaml") if f"({path.name})" not in index] == []

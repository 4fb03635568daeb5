"""Every starter's run folder, as each release wrote it. pin.py made them, and they are never regenerated."""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest

import lodtrain as lt
from lodtrain import checkpoint, reports

PINNED = [
    pytest.param((path.parent, expected), id=f"{path.parent.name}-{expected['starter']}")
    for path in sorted(Path(__file__).parent.glob("*/expected.jsonl"))
    for expected in map(json.loads, path.read_text().splitlines())
]


@pytest.fixture(params=PINNED)
def pinned(request, tmp_path):
    """A copy of the run folder, the release's own folder, and what the release gave."""
    release, expected = request.param
    return shutil.copytree(release / "folders" / expected["starter"], tmp_path / "run"), release, expected


def assert_holds(found, expected, tolerance=1e-4):
    """All that the release gave is there. A later version may add keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value, tolerance)
    elif isinstance(expected, list):
        for one, other in zip(found, expected, strict=True):
            assert_holds(one, other, tolerance)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=tolerance, abs=tolerance)
    else:
        assert found == expected


def test_it_predicts_and_scores_as_it_did(pinned):
    run, release, expected = pinned
    model, data = lt.load(run), release / "data" / expected["data"]
    assert_holds(model.predict(data)[:4], expected["predictions"])
    assert_holds(model.evaluate(data), expected["scores"])


def test_it_finds_its_own_test_split_again(pinned):
    run, release, expected = pinned
    stored = checkpoint.load(run)
    moved = stored.config | {"data": stored.config["data"] | {"root": str(release / "data")}}
    checkpoint.save(stored.path, dataclasses.replace(stored, config=moved))
    summary = reports.read_run(run)
    assert not summary.notice
    assert [epoch.number for epoch in summary.epochs] == [1, 2]
    assert_holds(summary.test, expected["test"])
    if expected["test"]:
        assert_holds(lt.load(run).evaluate(), expected["test"])


@pytest.mark.parametrize("written_by", ["the user", "the run"])
@pytest.mark.slow
def test_it_resumes_as_it_did(pinned, written_by, tmp_path):
    run, release, expected = pinned
    config = release / "configs" / f"{expected['starter']}.yaml"
    if written_by == "the run":
        config = shutil.copy(run / "config.yaml", tmp_path)
    overrides = [f"data.root={release / 'data'}", "train.epochs=3", "train.batch_size=16", "threads=1"]
    result = lt.train(config, overrides, run, resume=True)
    *earlier, last = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    assert len(earlier) == 2
    assert_holds(last | result, expected["resumed"], tolerance=1e-3)

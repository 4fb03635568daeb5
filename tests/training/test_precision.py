"""Runs in bfloat16, and their models in each precision."""

import pytest

import lodtrain as lt
from tests.training import tasks

BFLOAT16 = "train.precision=bfloat16"
LAST = "last.safetensors"


@pytest.mark.parametrize("task", [tasks.classifier, tasks.language_model])
def test_a_run_in_bfloat16_resumes_bit_for_bit(task, kernels, tmp_path):
    config = task(tmp_path)
    lt.train(config, [BFLOAT16, "train.epochs=2"], tmp_path / "whole")
    lt.train(config, [BFLOAT16, "train.epochs=1"], tmp_path / "parts")
    lt.train(config, [BFLOAT16, "train.epochs=2"], tmp_path / "parts", resume=True)
    assert tasks.contents(tmp_path / "parts") == tasks.contents(tmp_path / "whole")


@pytest.mark.parametrize("accumulate", [1, 2])
def test_steps_are_rounded_and_scores_are_not(accumulate, tmp_path):
    config, options = tasks.classifier(tmp_path), ["data.test=0.2", f"train.accumulate={accumulate}"]
    exact = lt.train(config, options, tmp_path / "exact")["test"]["loss"]
    rounded = lt.train(config, [*options, BFLOAT16], tmp_path / "rounded")["test"]["loss"]
    assert rounded != exact and rounded == pytest.approx(exact, rel=0.1)
    loss = lt.load(tmp_path / "rounded").evaluate()["loss"]
    assert loss == pytest.approx(rounded, rel=1e-6)
    for precision in "bfloat16", "int8":
        lower = lt.load(tmp_path / "rounded", precision=precision).evaluate()["loss"]
        assert lower != pytest.approx(loss, rel=1e-5) and lower == pytest.approx(loss, rel=0.1)

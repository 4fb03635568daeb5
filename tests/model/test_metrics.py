import numpy as np
import pytest

from lodtrain.model.metrics import score
from lodtrain.model.metrics.label_sets import LABEL_SET_METRICS, tally_positives, tally_sets
from lodtrain.model.metrics.matches import Matches, confusions
from lodtrain.model.metrics.ranking import auc, mean_auc, ranked

PAIRS = {("a", "a"): 6, ("a", "b"): 2, ("b", "b"): 1, ("c", "a"): 3}


def test_auc_counts_pairs():
    generator = np.random.default_rng(0)
    scores, positive = generator.integers(0, 6, 50).astype(float), generator.random(50) < 0.3
    pairs = [(high > low) + (high == low) / 2 for high in scores[positive] for low in scores[~positive]]
    assert auc(scores, positive) == pytest.approx(np.mean(pairs))
    assert auc(scores, np.ones(50, bool)) is None


def test_the_auc_of_label_sets_is_the_mean_of_each_labels():
    generator = np.random.default_rng(0)
    scores = generator.choice([-1e30, -2.5, -1, -0.0, 0.0, 1e-40, 1, 7], (60, 9)).astype(np.float32)
    true = generator.random(scores.shape) < np.linspace(0, 1, 9)  # one label is never true, and one always
    tally = tally_sets(scores > 0, true, np.zeros(60, int)) | tally_positives(scores, true)
    assert score(LABEL_SET_METRICS, tally)["auc"] == pytest.approx(
        mean_auc(map(auc, scores.T, true.T)), 1e-12
    )


@pytest.mark.parametrize("shape", [(3000,), (5, 3000), (0, 3000), (5, 8)])
@pytest.mark.parametrize("values", [1, 1000, 10**6])
def test_the_best_few_are_those_of_a_stable_sort(shape, values):
    scores = np.random.default_rng(0).integers(0, values, shape).astype(float)
    np.testing.assert_array_equal(ranked(scores, 7), np.argsort(-scores, kind="stable")[..., :7])


def test_precision_recall_and_f1():
    matches = Matches.of_pairs(PAIRS)
    assert matches.classes() == {
        "a": {"precision": 6 / 9, "recall": 6 / 8, "f1": 12 / 17, "count": 8},
        "c": {"precision": 0, "recall": 0, "f1": 0, "count": 3},
        "b": {"precision": 1 / 3, "recall": 1, "f1": 1 / 2, "count": 1},
    }
    assert matches.macro_f1() == pytest.approx((12 / 17 + 1 / 2) / 3)
    assert matches.micro_f1() == pytest.approx(7 / 12)


def test_confusions_come_commonest_first():
    assert [tuple(it.values()) for it in confusions(PAIRS)] == [("c", "a", 3), ("a", "b", 2)]

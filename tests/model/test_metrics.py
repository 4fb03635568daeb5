import numpy as np
import pytest

from lodtrain.model.metrics.matches import Matches, confusions
from lodtrain.model.metrics.ranking import auc

PAIRS = {("a", "a"): 6, ("a", "b"): 2, ("b", "b"): 1, ("c", "a"): 3}


def test_auc_counts_pairs():
    generator = np.random.default_rng(0)
    scores, positive = generator.integers(0, 6, 50).astype(float), generator.random(50) < 0.3
    pairs = [(high > low) + (high == low) / 2 for high in scores[positive] for low in scores[~positive]]
    assert auc(scores, positive) == pytest.approx(np.mean(pairs))
    assert auc(scores, np.ones(50, bool)) is None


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

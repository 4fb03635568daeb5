"""The metrics of a set of labels an example."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lodtrain.data.fields.labels import NOT_IN_TRAIN
from lodtrain.lod import Array, Indices
from lodtrain.model.metrics.base import Metric, Tally, ratio
from lodtrain.model.metrics.matches import Matches
from lodtrain.model.metrics.ranking import auc, mean_auc


def tally_sets(chances: Array, threshold: float, true: Array, missed: Indices) -> Tally:
    """`missed` counts each example's labels that train lacks."""
    predicted = chances > threshold
    return {
        "counts": np.stack([true & predicted, predicted, true]).sum(axis=1),
        "exact": int(((true == predicted).all(axis=1) & (missed == 0)).sum()),
        "examples": len(true),
        "chances": [chances],
        "true": [true],
        "missed": [missed],
    }


def label_matches(tally: Tally, names: Sequence[str] = ()) -> Matches:
    """The labels go by their ids, unless `names` are given."""
    keys = names or [str(id_) for id_ in range(tally["counts"].shape[1])]
    right, predicted, true = (dict(zip(keys, counts, strict=True)) for counts in tally["counts"].tolist())
    return Matches(right, predicted, true | {NOT_IN_TRAIN: int(np.concatenate(tally["missed"]).sum())})


def _auc(tally: Tally) -> float:
    return mean_auc(map(auc, np.concatenate(tally["chances"]).T, np.concatenate(tally["true"]).T))


LABEL_SET_METRICS = (
    Metric("micro_f1", lambda tally: label_matches(tally).micro_f1(), higher_is_better=True),
    Metric("macro_f1", lambda tally: label_matches(tally).macro_f1(), higher_is_better=True),
    Metric("accuracy", lambda tally: ratio(tally["exact"], tally["examples"]), higher_is_better=True),
    Metric("auc", _auc, higher_is_better=True),
)

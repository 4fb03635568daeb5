"""Metrics, and the counts that they are computed from."""

from lodtrain.model.metrics.base import Metric, Tally, ratio, score

__all__ = ["Metric", "Tally", "ratio", "score"]

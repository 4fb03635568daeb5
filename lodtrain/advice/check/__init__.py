"""`lodtrain check`: a report on a config and its data."""

from lodtrain.advice.check.report import check

__all__ = ["check"]

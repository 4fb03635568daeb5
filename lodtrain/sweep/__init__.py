"""Searching for a config's best options, and cross-validation. This needs the `sweep` extra."""

from lodtrain.sweep.job import run_sweep
from lodtrain.sweep.search import Search

__all__ = ["Search", "run_sweep"]

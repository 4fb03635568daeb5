"""A head's shortcut: a linear map from fixed features of a field to the head's scores.

A kind of features is one file, with a subclass of `Features`, and is imported here.
"""

from lodtrain.model.shortcut import lags, series, text  # noqa: F401
from lodtrain.model.shortcut.base import Features, Fit, ShortcutOptions
from lodtrain.model.shortcut.mixture import Shortcut

__all__ = ["Features", "Fit", "Shortcut", "ShortcutOptions"]

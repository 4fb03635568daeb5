"""A model behind HTTP. This needs the `serve` extra."""

from lodtrain.serving.app import Limits, make_app
from lodtrain.serving.server import serve

__all__ = ["Limits", "make_app", "serve"]

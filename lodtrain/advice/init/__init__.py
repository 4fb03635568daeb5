"""`lodtrain init`: a config from a data file."""

from lodtrain.advice.init.config import init

__all__ = ["init"]

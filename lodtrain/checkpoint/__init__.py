"""A model in one safetensors file that needs nothing beside it."""

from lodtrain.checkpoint.contents import BEST, LAST, Checkpoint
from lodtrain.checkpoint.inspection import describe
from lodtrain.checkpoint.reader import load
from lodtrain.checkpoint.writer import measure, save

__all__ = ["BEST", "LAST", "Checkpoint", "describe", "load", "measure", "save"]

"""Heads, one a file. Declaring one adds it to the config's grammar."""

from lodtrain.model.heads import classifier, crf, ctc, decoder, language_model, regressor
from lodtrain.model.heads.base import Head, HeadOptions, Record

__all__ = [
    "Head",
    "HeadOptions",
    "Record",
    "classifier",
    "crf",
    "ctc",
    "decoder",
    "language_model",
    "regressor",
]

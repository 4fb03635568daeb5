"""The layer types of a config. Declaring one adds it to the config's grammar."""

from lodtrain.model.layers import (
    branch,
    columns,
    dynamic,
    embedding,
    formula,
    recurrent,
    rnn,
    seasonal,
    sequence,
)
from lodtrain.model.layers.derived import follow_declared

__all__ = ["branch", "columns", "dynamic", "embedding", "formula", "recurrent", "rnn", "seasonal", "sequence"]

follow_declared()

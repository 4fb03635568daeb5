"""Field types, one a file. Declaring one adds it to the config's grammar."""

from lodtrain.data.fields.base import Field, FieldOptions
from lodtrain.data.raw import Raw

# isort: off
# In the order of the reference.
from lodtrain.data.fields.tokens import Tokens
from lodtrain.data.fields.label import Label
from lodtrain.data.fields.labels import Labels
from lodtrain.data.fields.tags import Tags
from lodtrain.data.fields.spans import Spans
from lodtrain.data.fields.pretrained import Pretrained
from lodtrain.data.fields.number import Number
from lodtrain.data.fields.series import Series
from lodtrain.data.fields.time import Time
from lodtrain.data.fields.wait import Wait

__all__ = [
    "Field",
    "FieldOptions",
    "Label",
    "Labels",
    "Number",
    "Pretrained",
    "Raw",
    "Series",
    "Spans",
    "Tags",
    "Time",
    "Tokens",
    "Wait",
]

"""Field types, one a file."""

from lodtrain.data.fields.options import FieldOptions

__all__ = ["FieldOptions"]

"""From YAML and overrides to typed options, and back. The schemas are passed in."""

from lodtrain.config.loader import load
from lodtrain.config.nodes import from_override
from lodtrain.config.serialization import differences, dump, parse, to_yaml

__all__ = ["differences", "dump", "from_override", "load", "parse", "to_yaml"]

"""The steps from a config file to options."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from lodtrain.config.conversion import convert
from lodtrain.config.nodes import merge
from lodtrain.errors import UserError, raise_together
from lodtrain.options import Options

T = TypeVar("T", bound=Options)


def load(path: str | Path, overrides: Sequence[str], schema: type[T]) -> T:
    """Read a YAML file over those it extends, apply `KEY=VALUE` overrides, interpolate, and convert."""
    # Imported here, so that loading a checkpoint does not wait for YAML and OmegaConf.
    from lodtrain.config.interpolation import interpolate
    from lodtrain.config.reader import Reader

    reader = Reader()
    try:
        tree = reader.read_file(Path(path))
        for override in reader.read_overrides(overrides):
            tree = merge(tree, override)
        options = convert(interpolate(tree), schema, Path(path).parent)
    except UserError as error:
        reader.errors.append(error)
    raise_together(reader.errors)
    return options

"""The steps from a config to options."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from lodtrain.config.conversion import convert
from lodtrain.config.plugins import WithPlugins, run_listed
from lodtrain.errors import UserError, raise_together
from lodtrain.options import Options

T = TypeVar("T", bound=Options)


def load(
    source: str | Path | Mapping[Any, Any],
    overrides: Sequence[str],
    schema: type[T],
    plugins: Sequence[str] = (),
) -> T:
    """Read a config over the files it extends, apply `KEY=VALUE` overrides, interpolate, and convert.

    `source` is a YAML file's path, a dict or an OmegaConf DictConfig. It is left unchanged.
    `plugins` are added to those that it lists.
    """
    # These imports are late, so that loading a checkpoint does not wait for YAML and OmegaConf.
    from lodtrain.config.interpolation import interpolate
    from lodtrain.config.reader import Reader

    reader = Reader()
    try:
        if isinstance(source, Mapping):
            from lodtrain.config.objects import ObjectReader

            tree, folder = reader.extend(ObjectReader(source).read()), Path()
        else:
            tree, folder = reader.read_file(Path(source)), Path(source).parent
        for override in overrides:
            tree = reader.override(tree, override)
        tree = interpolate(tree)
        if issubclass(schema, WithPlugins):
            tree = run_listed(tree, plugins)
        options: T = convert(tree, schema, folder)
    except UserError as error:
        reader.errors.append(error)
    raise_together(reader.errors)
    return options

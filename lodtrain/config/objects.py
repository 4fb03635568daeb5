"""From a config that was made in Python, as a dict or a DictConfig, to nodes."""

from __future__ import annotations

import numbers
import os
import re
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import Any, final

import numpy as np
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import InterpolationKeyError, OmegaConfBaseException

from lodtrain.config.expression import calls_other_resolver
from lodtrain.config.nodes import Budget, Keys, Node, check_depth, escape
from lodtrain.errors import UserError, Where

_SOURCE = "<config>"
_LEADING_DOTS = re.compile(r"\$\{\s*(\.*)")


@final
class ObjectReader:
    """Reads a mapping as if it were a file in the current folder."""

    def __init__(self, config: Mapping[Any, Any]) -> None:
        self._config = config
        self._budget = Budget()
        self._is_top = isinstance(config, DictConfig) and OmegaConf.select(config, "..") is None

    def read(self) -> Node:
        return self._node(self._config, ())

    def _node(self, value: Any, keys: Keys, level: int = 0) -> Node:
        """`level` counts the OmegaConf containers between the value and the nearest plain one above it."""
        where = Where(_SOURCE, key=".".join(keys))
        check_depth(len(keys), where)
        self._budget.spend(value, where)
        if value is None:
            return Node(None, where)
        if isinstance(value, Enum):
            return self._node(value.value if isinstance(value.value, str) else value.name, keys)
        if isinstance(value, str | os.PathLike):
            return Node(str(os.fspath(value)), where, Path(), quoted=True)
        if isinstance(value, numbers.Number | np.bool_):
            return Node(str(value), where, Path())
        if isinstance(value, np.ndarray):
            return self._node(value.tolist(), keys)
        if isinstance(value, Mapping):
            return Node({str(name): self._child(value, name, keys, level) for name in value}, where)
        if isinstance(value, list | tuple | range) or OmegaConf.is_config(value):
            return Node([self._child(value, index, keys, level) for index in range(len(value))], where)
        return _mistake(f"expected text, a number, a list or a mapping, got a {type(value).__name__}.", keys)

    def _child(self, parent: Any, name: Any, keys: Keys, level: int) -> Node:
        keys = (*keys, str(name))
        if not OmegaConf.is_config(parent):
            return self._node(parent[name], keys)
        try:
            return self._node(self._entry(parent, name, level + 1), keys, level + 1)
        except OmegaConfBaseException as error:
            return _mistake(f"{str(error).splitlines()[0]}.", keys)

    def _entry(self, parent: Any, name: Any, level: int) -> Any:
        """A `${...}` waits for `extends` and the overrides, unless only its own DictConfig can resolve it."""
        if not OmegaConf.is_interpolation(parent, name):
            value = parent[name]
            return value if OmegaConf.is_config(value) else escape(value)
        entries: Any = OmegaConf.to_container(parent)
        written = entries[name]
        stays_inside = self._is_top or all(0 < len(dots) <= level for dots in _LEADING_DOTS.findall(written))
        if stays_inside and not calls_other_resolver(written):
            return written
        try:
            value = parent[name]
            if OmegaConf.is_config(value):
                value = OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
        except InterpolationKeyError:
            if calls_other_resolver(written):
                raise
            return written  # the key may be in the file that this config extends
        return escape(value)


def _mistake(message: str, keys: Keys) -> Node:
    where = Where(_SOURCE, key=".".join(keys))
    return Node("", where, error=UserError(message, where))

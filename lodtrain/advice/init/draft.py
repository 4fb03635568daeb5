"""A config in the making, with the reason for each guess, and its text."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, final

from lodtrain.advice.init.columns import Profile
from lodtrain.config.nodes import escape
from lodtrain.config.writer import inline_yaml
from lodtrain.data.example import folded

# A field's name starts with a letter, and is no word that YAML reads as something else.
_FIELD_NAME = re.compile(r"(?!(?:null|true|false|yes|no|on|off)$)[^\W\d]\w*", re.I)
_LAYER_NAME = re.compile(
    r"(embed|spell|conv(?=_)|encoder|pool|hidden|drop|out)(_.*)?|patches|seasonal|decoder|until"
)


@final
@dataclasses.dataclass
class Draft:
    """Each list in `sequences` names fields that run side by side, and `extras` have one row an example."""

    data: dict[str, Any]
    task: str = ""
    fields: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    sequences: list[list[str]] = dataclasses.field(default_factory=list)
    extras: list[str] = dataclasses.field(default_factory=list)
    shortcut: str = ""  # the field for the head's shortcut
    series_steps: dict[str, int] = dataclasses.field(default_factory=dict)  # see series.py
    ahead: list[str] = dataclasses.field(default_factory=list)  # the inputs that run along a horizon
    seasons: list[int] = dataclasses.field(default_factory=list)
    wait: str = ""  # the field for a second head, of the time until the next event
    target: str = ""
    head: str = ""  # its type
    head_options: dict[str, Any] = dataclasses.field(default_factory=dict)
    answers: Literal["example", "step", "horizon"] = "example"  # what the head reads a row for
    is_causal: bool = False  # whether a step may see only those before it
    rows: int = 0  # of a long table
    size: int = 0  # examples read, or tokens of a stream
    remarks: list[str] = dataclasses.field(default_factory=list)
    reasons: dict[str, str] = dataclasses.field(default_factory=dict)  # by dotted key
    used: set[Profile] = dataclasses.field(default_factory=set)
    left_out: dict[Profile, str] = dataclasses.field(default_factory=dict)  # why, unless the kind says it

    def set_data(self, key: str, value: object, reason: str) -> None:
        self.data[key] = value
        self.reasons[f"data.{key}"] = reason

    def add_field(
        self, wanted: str, kind: str, columns: Profile | Sequence[Profile], reason: str, **options: object
    ) -> str:
        """Returns the field's name, which is `wanted` as far as a config allows."""
        stem = re.sub(r"\W+", "_", folded(wanted)).strip("_")[:30]
        if not _FIELD_NAME.fullmatch(stem) or _LAYER_NAME.fullmatch(stem):
            stem = f"column_{stem}"
        name, number = stem, 1
        while name in self.fields:
            number += 1
            name = f"{stem}_{number}"
        read = [columns] if isinstance(columns, Profile) else columns
        self.used.update(read)
        column = read[0].column if len(read) == 1 else [profile.column for profile in read]
        self.fields[name] = {"type": kind} | ({} if column in (name, []) else {"column": column}) | options
        self.reasons[f"data.fields.{name}"] = reason
        return name

    def as_yaml(self, model: Mapping[str, Any], train: Mapping[str, Any]) -> str:
        lines = [f"# {_printable(remark)}" for remark in (self.task, *self.remarks)]
        lines += ["data:", *self._entries("data", self.data)]
        lines += ["  fields:", *self._entries("data.fields", self.fields)]
        lines += ["model:", *self._entries("model", model), "train:", *self._entries("train", train)]
        return "\n".join(lines) + "\n"

    def _entries(self, section: str, values: Mapping[str, Any]) -> list[str]:
        indent = "  " * len(section.split("."))
        lines = []
        for key, value in values.items():
            reason = self.reasons.get(f"{section}.{key}")
            comment = f"  # {_printable(reason)}" if reason else ""
            lines.append(f"{indent}{key}: {inline_yaml(escape(value))}{comment}")
        return lines


def one_or_all(names: list[str]) -> str | list[str]:
    return names[0] if len(names) == 1 else names


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)

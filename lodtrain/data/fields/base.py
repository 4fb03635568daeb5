"""Fields fitted to train: what turns cells into a model's numbers, and its numbers back into text."""

from __future__ import annotations

import dataclasses
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, final

import numpy as np
from numpy.typing import ArrayLike

from lodtrain.data.blocks import blocks, count_ids, is_large, joined, pieces, stacked
from lodtrain.data.fields.collector import Raw
from lodtrain.data.fields.options import FieldOptions, Labels, NumericOptions, SymbolOptions, Tokens
from lodtrain.data.fields.scaler import Scaler, standardised
from lodtrain.data.options import DataOptions
from lodtrain.data.vocabulary import BOUNDARY, BOUNDARY_ID, UNKNOWN, UNKNOWN_ID, Vocabulary
from lodtrain.errors import UserError
from lodtrain.lod import Array, LoDTensor, tensor


@final
@dataclasses.dataclass(frozen=True, eq=False)
class Field:
    """A fitted field. Its rows are:

        tokens         int64 (rows, 1); id 0 is `<unk>` and id 1 is `</s>`
        label, tags    int64 (rows, 1); a class that train lacks has an id >= len(vocabulary)
        labels         float32 (examples, classes), multi-hot
        number, series float32 (rows, width)

    Fields that share a vocabulary hold the same object. That of a number or series is empty.
    `steps` is the length of every sequence where a window fixes it.
    """

    name: str
    options: FieldOptions
    vocabulary: Vocabulary
    scaler: Scaler | None = None
    steps: int | None = None

    @property
    def kind(self) -> str:
        """The field's `type` in the config."""
        return self.options.type_name

    @property
    def dtype(self) -> str:
        return "float32" if isinstance(self.options, NumericOptions | Labels) else "int64"

    @property
    def width(self) -> int:
        if self.scaler is not None:
            return len(self.scaler.mean)
        return len(self.vocabulary) if isinstance(self.options, Labels) else 1

    @property
    def lod_level(self) -> int:
        return self.options.lod_level

    def names(self, ids: ArrayLike, unseen: Sequence[str] = ()) -> list[str]:
        """The tokens or classes that ids stand for. `unseen` is a batch's or dataset's, for this field."""
        known = self.vocabulary.entries
        return [known[it] if it < len(known) else unseen[it - len(known)] for it in np.ravel(ids).tolist()]

    def text(self, ids: ArrayLike) -> str:
        """Tokens joined as they were split, with `</s>` as a line end."""
        unit = self.options.units[-1] if isinstance(self.options, Tokens) else "words"
        joint = {"lines": "\n", "words": " ", "chars": ""}[unit]
        text = joint.join("\n" if name == BOUNDARY else name for name in self.names(ids))
        return unicodedata.normalize("NFC", re.sub(" ?\n ?", "\n", text) if unit == "words" else text)

    def unscale(self, rows: Array) -> Array:
        """Rows of shape (..., width) in the column's own units, as float64."""
        if self.scaler is None:
            raise TypeError(f"unscale: {self.name!r} holds {self.kind}, not numbers")
        return self.scaler.undo(rows)

    def encode(self, raw: Raw, whole_examples: bool = True) -> tuple[LoDTensor, list[str]]:
        """The field's rows, and the classes among them that train lacks.

        A set of labels stays a sequence of ids here, and a series that is yet to be cut into windows is
        not scaled by example. `Dataset.take` finishes both, and widens the ids of a large field.
        """
        values = raw.values
        if self.scaler is not None:
            return joined(_scaled(self.scaler, it, whole_examples) for it in pieces(values)), []
        ids = self.vocabulary.ids
        unseen: list[str] = []
        if not isinstance(self.options, Tokens):
            unseen = sorted(name for name in _counts(raw) if name not in ids)
        added = {name: len(ids) + index for index, name in enumerate(unseen)}
        dtype = np.int32 if is_large(values.rows) else np.int64
        table = np.array([ids.get(name, added.get(name, UNKNOWN_ID)) for name in raw.symbols], dtype)
        return tensor(stacked(table[it][:, None] for it in blocks(values.rows)), values.levels), unseen


def _scaled(scaler: Scaler, values: LoDTensor, whole_examples: bool) -> LoDTensor:
    rows = scaler.apply(values)
    if scaler.options.scale == "example":
        if not whole_examples:
            return tensor(rows, values.levels)
        rows = standardised(rows, values.levels[0])
    return tensor(rows.astype(np.float32), values.levels)


def fit_fields(options: DataOptions, train: Mapping[str, Raw]) -> dict[str, Field]:
    counts: dict[str, Counter[str]] = {}
    fitted: dict[str, Vocabulary | Scaler] = {}
    for name, field in options.fields.items():
        if isinstance(field, NumericOptions):
            fitted[name] = Scaler.fit(name, field, train[name].values.rows)
        else:
            counts.setdefault(_owner(name, field), Counter()).update(_counts(train[name]))
    for name, found in counts.items():
        field = options.fields[name]
        if not found.keys() - {UNKNOWN, BOUNDARY}:
            raise field.error(f"{name!r} is empty in every example of train. Is its column the right one?")
        if isinstance(field, Tokens):
            fitted[name] = vocabulary = Vocabulary.of_tokens(found, field.min_count, field.max_size)
            if len(vocabulary) == 2 and field.min_count > 1:
                raise field.error(f"no token occurs {field.min_count} times in train. Lower it", "min_count")
        else:
            fitted[name] = Vocabulary.of_classes(found)
    return _assemble(options, fitted)


def store_fields(fields: Mapping[str, Field]) -> dict[str, Any]:
    """What fitting found, as JSON data for a checkpoint."""
    state: dict[str, Any] = {}
    for name, field in fields.items():
        if field.scaler is not None:
            state[name] = {"mean": field.scaler.mean.tolist(), "std": field.scaler.std.tolist()}
        elif _owner(name, field.options) == name:
            state[name] = {"vocabulary": field.vocabulary.entries}
    return state


def restore_fields(options: DataOptions, state: object, where: object = "") -> dict[str, Field]:
    """The fields that `store_fields` saw. `state` is untrusted, and `where` names its file."""
    fitted: dict[str, Vocabulary | Scaler] = {}
    for name, field in options.fields.items():
        if _owner(name, field) != name:
            continue
        stored = state.get(name) if isinstance(state, dict) else None
        restored = _restore(field, stored) if isinstance(stored, dict) else None
        if restored is None:
            raise UserError(f"what is stored for field {name!r} is missing or damaged. Save it again", where)
        fitted[name] = restored
    return _assemble(options, fitted)


def _restore(options: FieldOptions, stored: dict[str, Any]) -> Vocabulary | Scaler | None:
    if isinstance(options, NumericOptions):
        mean, std = stored.get("mean", []), stored.get("std", [])
        if not (_list_of(mean, float) and _list_of(std, float)) or len(mean) != len(std):
            return None
        scaler = Scaler(options, np.array(mean), np.array(std))
        return scaler if np.isfinite([scaler.mean, scaler.std]).all() and (scaler.std > 0).all() else None
    entries = stored.get("vocabulary", [])
    if not _list_of(entries, str) or len(set(entries)) != len(entries):
        return None
    if isinstance(options, Tokens) and entries[: BOUNDARY_ID + 1] != [UNKNOWN, BOUNDARY]:
        return None
    return Vocabulary(entries)


def _list_of(value: object, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(it, kind) for it in value)


def _assemble(options: DataOptions, fitted: Mapping[str, Vocabulary | Scaler]) -> dict[str, Field]:
    fields = {}
    for name, field in options.fields.items():
        steps = None
        if options.window is not None and field.lod_level:
            steps = options.window.horizon if field.in_future else options.window.length
        found = fitted[_owner(name, field)]
        vocabulary, scaler = (Vocabulary(), found) if isinstance(found, Scaler) else (found, None)
        fields[name] = Field(name, field, vocabulary, scaler, steps)
    return fields


def _owner(name: str, options: FieldOptions) -> str:
    return (options.vocabulary if isinstance(options, SymbolOptions) else None) or name


def _counts(raw: Raw) -> dict[str, int]:
    counts = count_ids(raw.values.rows, len(raw.symbols)).tolist()
    return {symbol: count for symbol, count in zip(raw.symbols, counts, strict=True) if count}

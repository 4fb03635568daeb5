"""All of a config's fields at once: collecting them, fitting them to train, and storing what that found."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from typing import Any, final

from lodtrain.data.example import Example
from lodtrain.data.fields import Field, FieldOptions, Raw
from lodtrain.data.fields.base import Fitted
from lodtrain.data.options import DataOptions
from lodtrain.data.vocabulary import Vocabulary
from lodtrain.errors import UserError

_EXAMPLES_A_SPILL = 32


@final
class Collection:
    """Gathers several fields, and checks that each example's tags line up with what they tag."""

    def __init__(self, options: Mapping[str, FieldOptions], widths: Mapping[str, int]) -> None:
        self._count = 0
        self._collectors = {name: field.collector(name, widths.get(name)) for name, field in options.items()}
        sequences = {name: field for name, field in options.items() if field.lod_level}
        self._tags = [self._collectors[name] for name, field in sequences.items() if field.tags_steps]
        self._tagged = [self._collectors[name] for name, field in sequences.items() if not field.tags_steps]

    def add(self, example: Example, cuts: Mapping[str, slice] | None = None) -> None:
        """Add an example. `cuts` gives the steps to read for each field that takes only some."""
        for name, collector in self._collectors.items():
            try:
                collector.add(example.sliced(cuts[name]) if cuts and name in cuts else example)
            except ValueError as error:
                raise UserError(f"column {collector.columns[0]!r}: {error}", example.where) from None
        self._count += 1
        if self._tags and self._tagged and not cuts:
            self._check_tags(example)
        if not self._count % _EXAMPLES_A_SPILL:
            for collector in self._collectors.values():
                collector.spill()

    def _check_tags(self, example: Example) -> None:
        lengths = [collector.lengths[0][-1] for collector in self._tagged]
        for tags in self._tags:
            if tags.lengths[0][-1] not in lengths:
                raise UserError(
                    f"{tags.lengths[0][-1]} tags in column {tags.columns[0]!r}, but column "
                    f"{self._tagged[0].columns[0]!r} has length {lengths[0]}. Each token needs one tag; "
                    "a target of another length is of type tokens",
                    example.where,
                )

    def finish(self) -> dict[str, Raw]:
        return {name: collector.finish() for name, collector in self._collectors.items()}


def fit_fields(options: DataOptions, train: Mapping[str, Raw]) -> dict[str, Field]:
    sharing: dict[str, list[Raw]] = {}
    for name, field in options.fields.items():
        sharing.setdefault(field.owner(name), []).append(train[name])
    return _fields(options, {name: options.fields[name].fit(name, raws) for name, raws in sharing.items()})


def extend_fields(
    options: DataOptions, fields: Mapping[str, Field], former: Mapping[str, Field], targets: Container[str]
) -> dict[str, Field]:
    """`former[name]` is an earlier model's field, whose fit the field `name` takes over and adds to."""
    fitted = {name: field.fitted for name, field in fields.items()}
    for name, earlier in former.items():
        owner = options.fields[name].owner(name)
        fitted[owner] = options.fields[owner].extend(earlier, fitted[owner], name in targets) or fitted[owner]
    return _fields(options, fitted)


def add_words(
    options: DataOptions, fields: Mapping[str, Field], name: str, words: Iterable[str]
) -> dict[str, Field]:
    """The field `name`, and those that share its vocabulary, gain the words after their own."""
    fitted = {other: field.fitted for other, field in fields.items()}
    owner = options.fields[name].owner(name)
    fitted[owner] = Vocabulary(dict.fromkeys([*fitted[owner], *words]))
    return _fields(options, fitted)


def store_fields(fields: Mapping[str, Field]) -> dict[str, Any]:
    """What fitting found, as JSON data for a checkpoint."""
    return {
        name: field.fitted.stored() for name, field in fields.items() if field.options.owner(name) == name
    }


def restore_fields(options: DataOptions, state: object, where: object = "") -> dict[str, Field]:
    """The fields that `store_fields` saw. `state` is untrusted, and `where` names its file."""
    fitted = {}
    for name, field in options.fields.items():
        if field.owner(name) != name:
            continue
        stored = state.get(name) if isinstance(state, dict) else None
        restored = field.restore(stored) if isinstance(stored, dict) else None
        if restored is None:
            raise UserError(f"what is stored for field {name!r} is missing or damaged. Save it again", where)
        fitted[name] = restored
    return _fields(options, fitted)


def _fields(options: DataOptions, fitted: Mapping[str, Fitted]) -> dict[str, Field]:
    fields = {}
    for name, field in options.fields.items():
        steps = None
        if options.window is not None and field.has_steps:
            steps = options.window.horizon if field.in_future else options.window.length
        fields[name] = field.field(name, fitted[field.owner(name)], steps)
    return fields

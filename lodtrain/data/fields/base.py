"""What a field type is: options that collect and fit, and a fitted Field that encodes, shows and exports."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike

from lodtrain.config import dump
from lodtrain.data.batch import Batch
from lodtrain.data.example import Column, Example, listed
from lodtrain.data.fields.collector import Collector
from lodtrain.data.raw import Raw
from lodtrain.data.segments import Segmenter
from lodtrain.data.vocabulary import Vocabulary
from lodtrain.lod import Indices, Level, Levels, LoDTensor, flatten
from lodtrain.options import Choice, option

if TYPE_CHECKING:
    from lodtrain.graph.onnx import Graph, Padded

COLUMN_HELP = "The column's name, or its index from 0. Default: the field's name."
FUTURE_HELP = "Hold the window's horizon."


class Fitted(Protocol):
    """What a field learned from train, such as a vocabulary."""

    def stored(self) -> dict[str, Any]:
        """JSON data for a checkpoint."""


class FieldOptions(Choice):
    """A named part of every example, made from one column or several."""

    is_text: ClassVar[bool] = False  # a cell is running text, which may hold a table's separator
    stratifies: ClassVar[bool] = False  # a share of train keeps the proportions of this field's values
    tags_steps: ClassVar[bool] = False  # each sequence is as long as one of another field
    holds_spans: ClassVar[bool] = False  # its tags stand for character spans
    is_timed: ClassVar[bool] = False  # it reads the times of `order_by`, so a horizon needs no rows for it
    fits_to_data_alone: ClassVar[bool] = True  # and to no other file, so the cache may hold its fit

    column: int | str | list[int | str] | None = option(COLUMN_HELP, default=None)

    def columns(self, name: str) -> list[Column]:
        """The columns that the field called `name` reads."""
        return listed(name if self.column is None else self.column)

    def owner(self, name: str) -> str:
        """The field whose fit the one called `name` shares, which may be itself."""
        return name

    @property
    def lod_level(self) -> int:
        return 0

    @property
    def has_steps(self) -> bool:
        """Whether it is read step by step, so that a window or a split by time cuts it."""
        return self.lod_level > 0

    @property
    def is_about_next_row(self) -> bool:
        """Whether a step holds what only later rows show."""
        return False

    @property
    def has_gaps(self) -> bool:
        """Whether a missing value stays NaN, for a head to leave out."""
        return False

    @property
    def fills_gaps(self) -> bool:
        """Whether something stands in for a missing value, as `<unk>` does for a token."""
        return True

    @property
    def leader(self) -> str | None:
        """The field whose window gives this one its scale."""
        return None

    @property
    def in_future(self) -> bool:
        """Whether the field holds a window's horizon."""
        return False

    @property
    def streams(self) -> bool:
        """Whether a sequence can be encoded a chunk at a time."""
        return not self.in_future

    @property
    def splits_words(self) -> bool:
        return False

    def counted(self, levels: Levels) -> Level:
        """The level whose lengths `data.max_length` limits."""
        return flatten(levels)

    def segmenter(self, name: str) -> Segmenter | None:
        """Where the field's steps lie in a text, if they do."""
        return None

    def beside(self, name: str, fields: Mapping[str, FieldOptions], root: Path) -> FieldOptions:
        """These options, with what they take from another field's, or from `data.root`."""
        return self

    def check_beside(self, fields: Mapping[str, FieldOptions]) -> None:
        """Raise a UserError if this does not suit the other fields."""

    def check_window(self, has_window: bool) -> None:
        """Raise a UserError if the field needs `data.window`, or cannot have it."""

    def check_as_steps(self) -> None:
        """Raise a UserError if the field cannot take each row of a table as one step."""

    def collector(self, name: str, width: int | None) -> Collector:
        """`width` is that of train's rows, or None while train itself is read."""
        raise NotImplementedError

    def fit(self, name: str, train: Sequence[Raw]) -> Fitted:
        """`train` has an entry for each field that shares this one's fit."""
        raise NotImplementedError

    def extend(self, former: Field, fitted: Any, is_target: bool) -> Fitted | None:
        """The fit for a model that starts from one with the field `former`, if it can take that over."""
        return None

    def restore(self, stored: Mapping[str, Any]) -> Fitted | None:
        """The inverse of `Fitted.stored`, or None if the data, which is untrusted, is damaged."""
        raise NotImplementedError

    def field(self, name: str, fitted: Any, steps: int | None) -> Field:
        raise NotImplementedError


@dataclasses.dataclass(frozen=True, eq=False)
class Field(ABC):
    """A field fitted to train: it turns cells into a model's numbers, and those back into values.

    Fields that share a fit hold the same object. `steps` is every sequence's length where a window fixes it.
    """

    name: str
    options: FieldOptions
    fitted: Any
    steps: int | None = None

    dtype: ClassVar[str]  # int64 for ids, which are one column wide; else float32
    has_unknown_token: ClassVar[bool] = False  # whether id 0 stands for all that train lacks
    is_multi_hot: ClassVar[bool] = False  # whether a batch has a column for each entry of the vocabulary
    is_packed: ClassVar[bool] = False  # whether a dataset holds other rows than a batch: see `finish`

    @property
    def lod_level(self) -> int:
        return self.options.lod_level

    @property
    @abstractmethod
    def width(self) -> int: ...

    @property
    def vocabulary(self) -> Vocabulary:
        """The tokens or classes. A field of numbers has none."""
        return Vocabulary()

    @property
    def is_standardised(self) -> bool:
        """Whether its values are scaled by train's statistics."""
        return False

    def run_with(self, threads: int, is_training: bool) -> None:  # noqa: B027
        """For a field whose `finish` is costly. Training takes each example many times."""

    def conform(self, raw: Raw, split: str, is_news: Callable[[Hashable], bool]) -> Raw:
        """Values from outside train, spelt as train spells them. Says what is new, where `is_news` allows."""
        return raw

    @abstractmethod
    def encode(self, raw: Raw) -> tuple[LoDTensor, list[str]]:
        """The rows that a dataset holds, and the classes among them that train lacks."""

    def encode_directly(self, examples: Sequence[Example]) -> LoDTensor | None:
        """A batch's values at prediction, if there is a quicker way to them than through a collector."""
        return None

    def finish(self, taken: LoDTensor, unseen: Sequence[str] = ()) -> tuple[LoDTensor, Indices | None]:
        """A batch's rows from those that a dataset holds, and the batch's entry in `missed`, if any."""
        return taken, None

    def scale_in(self, feed: dict[str, LoDTensor]) -> None:  # noqa: B027
        """Follows `finish`, for a field whose scale depends on the window. Those of the past go first."""

    def names(self, ids: ArrayLike, unseen: Sequence[str] = ()) -> list[str]:
        """The tokens or classes that ids stand for. `unseen` is a batch's or dataset's, for this field."""
        known = self.vocabulary.entries
        return [
            known[id_] if id_ < len(known) else unseen[id_ - len(known)]
            for id_ in np.asarray(ids).ravel().tolist()
        ]

    @abstractmethod
    def values(self, batch: Batch) -> list[Any]:
        """Each example's value as JSON data, in the form of a head's answer."""

    def untagged_spans(self, batch: Batch) -> dict[int, list[tuple[str, int]]]:
        """For each row whose tag misleads: the label and length of each true span that starts there.

        A span that cuts a token has the length 0.
        """
        return {}

    def written(self, value: Any) -> str:
        """One of `values`, for a person."""
        return " ".join(f"{part:.4g}" if isinstance(part, float) else str(part) for part in leaves(value))

    def caption(self, value: Any) -> str:
        """One of `values`, as a report shows it among an example's inputs."""
        return f"{self.name}: {self.written(value)}"

    def step_captions(self, value: Any) -> list[str]:
        """A word for each step of one of `values`, to show a tag beside. Nothing if steps have no words."""
        return []

    def survey(self, batches: Iterable[Batch]) -> dict[str, Any]:
        """What `check` says about the field in one split, beside its lengths."""
        return {}

    def warning(self, train: LoDTensor, valid: LoDTensor | None) -> str | None:
        """What looks like a mistake in how train was read."""
        return None

    def export(self, graph: Graph, x: Padded) -> Padded:
        """What the model reads, from an exported graph's input."""
        return x

    def export_metadata(self) -> dict[str, Any]:
        """What a caller needs to make that input."""
        return dump(self.options) | {"vocabulary": self.vocabulary.entries or None, "steps": self.steps}

    def export_warnings(self) -> list[str]:
        """Why an exported graph's input or output cannot hold this field's values."""
        return []

    @abstractmethod
    def sample(
        self, count: int, levels: Levels, generator: np.random.Generator
    ) -> tuple[LoDTensor, LoDTensor]:
        """So many made-up rows to check an export with: as its input, and as the engine is fed them."""


def scale_windows(fields: Iterable[Field], feed: dict[str, LoDTensor]) -> None:
    for field in sorted(fields, key=lambda field: field.options.in_future):
        field.scale_in(feed)


def leaves(value: Any) -> Iterator[Any]:
    """The entries of nested lists, in order."""
    if isinstance(value, list):
        for part in value:
            yield from leaves(part)
    else:
        yield value


def is_list_of(value: object, kind: type) -> bool:
    """Whether stored data is a list of that type, and not empty."""
    return isinstance(value, list) and bool(value) and all(isinstance(entry, kind) for entry in value)

"""The `pretrained` field: a frozen encoder's vector for each token of a text.

A dataset holds only the tokens, and a batch gets their vectors when it is taken. So memory does not grow with
the data, and the data's fingerprint does not depend on a machine's rounding.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, final

import numpy as np

from lodtrain.data.batch import Batch, by_example
from lodtrain.data.example import Column, Example
from lodtrain.data.fields.base import Field, FieldOptions
from lodtrain.data.fields.symbols import SymbolCollector, SymbolField
from lodtrain.data.fields.tokens import find_over
from lodtrain.data.pretrained.encoder import Encoder
from lodtrain.data.pretrained.files import EncoderFiles, from_hub, in_folder, require_libraries
from lodtrain.data.raw import Raw
from lodtrain.data.segments import Segmenter
from lodtrain.files.places import expand_home
from lodtrain.lod import Array, Indices, Levels, LoDTensor, tensor
from lodtrain.options import option

if TYPE_CHECKING:
    from lodtrain.data.pretrained.cache import Encode


class Identity(NamedTuple):
    """The encoder that a model was trained on. One from a folder has no `revision`."""

    model: str
    revision: str | None
    sha256: str
    width: int

    def stored(self) -> dict[str, Any]:
        return self._asdict()


class Pretrained(FieldOptions, type="pretrained"):
    """A frozen encoder's vector for each token of a text. Needs the extra `pretrained`."""

    fits_to_data_alone = False

    column: int | str | None = option("Default: that of `over`, or else the field's name.", default=None)
    model: str = option("An encoder in ONNX: a folder, from data.root, or its name on the Hugging Face hub.")
    revision: str | None = option("A branch, tag or commit on the hub. Default: main.", default=None)
    over: str | None = option("The tokens field to line up with. Default: as `split: text`.", default=None)
    # No options: `beside` finds them.
    tokens: Segmenter | None = None
    root: Path = Path()

    @property
    def lod_level(self) -> int:
        return 1

    @property
    def streams(self) -> bool:
        return False

    def beside(self, name: str, fields: Mapping[str, FieldOptions], root: Path) -> Pretrained:
        tokens = None if self.over is None else find_over(self, self.over, fields)
        if tokens and self.column not in (None, tokens.column):
            raise self.error(f"{self.over!r} reads column {tokens.column!r}. Remove this", "column")
        return dataclasses.replace(self, tokens=tokens, root=root)

    def columns(self, name: str) -> list[Column]:
        return [self.tokens.column] if self.tokens else super().columns(name)

    def segmenter(self, name: str) -> Segmenter:
        return self.tokens or Segmenter(self.columns(name)[0], "text")

    def check_as_steps(self) -> None:
        if self.over is None:
            raise self.error("each row is one step here. Name the field of its tokens in `over`")

    def collector(self, name: str, width: int | None) -> SymbolCollector:
        return _WordCollector(name, self.segmenter(name))

    @property
    def _folders(self) -> list[Path]:
        return [start / expand_home(self.model) for start in (self.root, Path())]

    def fit(self, name: str, train: Sequence[Raw]) -> Identity:
        where = self.where("model")
        require_libraries(where)
        files = in_folder(self._folders, where) or from_hub(self.model, self.revision, where)
        if self.revision and not files.revision:
            raise self.error(f"{files.folder} is a folder, which has no revisions. Remove this", "revision")
        return Identity(self.model, files.revision, files.sha256(), Encoder(files, where).width)

    def files(self, trained_on: Identity) -> EncoderFiles:
        """A copy in the current folder serves too, so that a model can move without its data."""
        where, copy = self.where("model"), Path(Path(self.model).name)
        require_libraries(where)
        files = in_folder([*self._folders, copy], where)
        if files is None and trained_on.revision is None:
            raise self.error(
                f"the model needs the encoder that was in {self._folders[0]}. Put it there, or in ./{copy}",
                "model",
            )
        files = files or from_hub(self.model, trained_on.revision, where)
        if (found := files.sha256()) != trained_on.sha256:
            raise self.error(
                f"{files.folder} holds another encoder than the model was trained on: its SHA-256 is "
                f"{found[:12]}, not {trained_on.sha256[:12]}. Restore that one, or train again",
                "model",
            )
        return files

    def restore(self, stored: Mapping[str, Any]) -> Identity | None:
        match [stored.get(key) for key in Identity._fields]:
            case str(model), str() | None as revision, str(sha256), int(width) if (
                width > 0 and sha256.isalnum()
            ):
                return Identity(model, revision, sha256, width)
        return None

    def field(self, name: str, fitted: Identity, steps: int | None) -> PretrainedField:
        return PretrainedField(name, self, fitted, steps)


class _WordCollector(SymbolCollector):
    """A token keeps a space before it, which some tokenizers read."""

    def __init__(self, name: str, segmenter: Segmenter) -> None:
        super().__init__(name, [segmenter.column], levels=1)
        self._segmenter = segmenter

    def add(self, example: Example) -> None:
        text, offsets = self._segmenter(example)
        words, before = [], 0
        for start, end in offsets:
            # Lone surrogates, which JSON can hold, are no text to a tokenizer.
            word = text[max(start, before) : end].encode(errors="replace").decode()
            words.append(f" {word}" if start > before else word)
            before = end
        self.lengths[0].append(len(words))
        self.extend(words)


@final
class _Vectors:
    """Loads the encoder at the first text that needs it."""

    def __init__(self, options: Pretrained, identity: Identity) -> None:
        self._options, self._identity = options, identity
        self.threads = 1
        self.of: Encode = self.compute

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self._options.files(self._identity), self._options.where("model"))

    def compute(self, texts: Sequence[Sequence[str]]) -> list[Array]:
        return self._encoder(texts, self.threads)


class PretrainedField(Field):
    """It has no vocabulary, so a dataset's tokens are all `unseen`. A batch has their ids in `missed`."""

    options: Pretrained
    fitted: Identity
    dtype = "float32"
    is_packed = True

    @property
    def width(self) -> int:
        return self.fitted.width

    @cached_property
    def _vectors(self) -> _Vectors:
        return _Vectors(self.options, self.fitted)

    def run_with(self, threads: int, is_training: bool) -> None:
        from lodtrain.data.pretrained.cache import VectorCache  # only these models wait for SQLite

        self._vectors.threads = threads
        if is_training:
            self._vectors.of = VectorCache(self._vectors.compute, self.fitted.sha256, self.width)

    def encode(self, raw: Raw) -> tuple[LoDTensor, list[str]]:
        return SymbolField(self.name, self.options, self.vocabulary).encode(raw)

    def finish(self, taken: LoDTensor, unseen: Sequence[str] = ()) -> tuple[LoDTensor, Indices]:
        parts = self._vectors.of(by_example(self.names(taken.rows, unseen), taken))
        rows = np.concatenate([np.zeros((0, self.width), np.float32), *parts])
        return tensor(rows, taken.levels), taken.rows[:, 0]

    def values(self, batch: Batch) -> list[Any]:
        return by_example(self.names(batch.missed[self.name], batch.unseen[self.name]), batch.feed[self.name])

    def written(self, value: Any) -> str:
        return "".join(value).strip()

    def caption(self, value: Any) -> str:
        return self.written(value)

    def step_captions(self, value: Any) -> list[str]:
        return list(map(str.strip, value))

    def export_metadata(self) -> dict[str, Any]:
        return super().export_metadata() | self.fitted.stored()

    def export_warnings(self) -> list[str]:
        return [
            f"{self.options.where()}: the exported graph does not hold {self.fitted.model}. Its input "
            f"{self.name!r} takes that encoder's vector for each token."
        ]

    def sample(
        self, count: int, levels: Levels, generator: np.random.Generator
    ) -> tuple[LoDTensor, LoDTensor]:
        rows = tensor(generator.standard_normal((count, self.width), np.float32), levels)
        return rows, rows

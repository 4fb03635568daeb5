"""A config's embedding: its rows follow from the field, and may start from pretrained vectors."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from lodtrain import layers
from lodtrain.data import Field, read_vectors
from lodtrain.graph import Variable
from lodtrain.layers.parameters import Parameters
from lodtrain.lod import Array
from lodtrain.model.build.assembly import Assembly
from lodtrain.model.build.block import LayerContext, Outputs
from lodtrain.model.layers.derived import Derived, derive
from lodtrain.options import Size, TrainingOnly, option


class Embedding(Derived):
    size: Size = option("The width of a row.")
    vectors: TrainingOnly[Path | None] = option(
        "Pretrained rows, in the text format of GloVe, word2vec or fastText.", default=None
    )
    extra_words: TrainingOnly[Size | None] = option(
        "Add the first so many words of `vectors` to the vocabulary, also if train lacks them.", default=None
    )

    def check(self) -> None:
        super().check()
        if self.extra_words and not self.vectors:
            raise self.error("these words come from `vectors`, which is not set", "extra_words")

    def build(self, context: LayerContext) -> Outputs:
        ids, given = context.input(), self.arguments(context)
        field = _source_field(context.assembly, ids)
        if ids.dtype != "int64" or field is None:
            raise self.error("an embedding takes a tokens, tags or label field. Numbers go to fc", "input")
        if given["word_dropout"] and not field.has_unknown_token:
            message = f"a {field.options.type_name} field has no unknown token. Use dropout_prob"
            raise self.error(message, "word_dropout")
        if self.extra_words and (not field.has_unknown_token or context.outermost is not context.original):
            raise self.error(
                "only an embedding of tokens, directly under `model`, takes these", "extra_words"
            )
        # Classes have no unknown token, so a row of zeros follows them, for those that train lacks.
        shape = (len(field.vocabulary) + (not field.has_unknown_token), self.size)
        try:
            out = layers.embedding(ids, shape, **given)
        except ValueError as error:
            raise ValueError(f"{error}. Fields that share an embedding share a `vocabulary`") from None
        table = Parameters("embedding", "float32").weight(given["param_attr"], shape)
        first_use = table not in context.assembly.tables
        owner = context.assembly.tables.setdefault(table, field)
        if owner.vocabulary is not field.vocabulary:
            raise ValueError(
                f"{field.name!r} and {owner.name!r} share an embedding, so they must share a vocabulary. "
                f"Give the field {field.name!r} `vocabulary: {owner.name}`"
            )
        if first_use or (self.vectors and not context.is_copy):
            self._set_start(table, field)
        return {"": out}

    def _set_start(self, table: Variable, field: Field) -> None:
        """A Scope calls a fill only for a parameter that it lacks, so a checkpoint needs no vectors file."""
        assert table.learning
        plain = table.learning.fill

        def fill(generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
            rows = plain(generator, shape)
            if self.vectors:
                vectors = read_vectors(self.vectors, field.vocabulary, self.size, self.where("vectors"))
                rows[np.flatnonzero(vectors.found)] = vectors.rows[vectors.found]
            rows[len(field.vocabulary) :] = 0
            return rows

        table.learning = table.learning._replace(fill=fill)


def _source_field(assembly: Assembly, ids: Variable) -> Field | None:
    """Steps and branches only rearrange ids, with ops that take them as their first input."""
    source: Variable | None = ids
    for node in reversed(assembly.program.nodes):
        if source in node.outputs:
            source = node.inputs[0]
    return assembly.field_of(source) if source else None


derive(Embedding, layers.embedding, ("dtype",))

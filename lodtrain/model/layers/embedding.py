"""A config's embedding: its rows follow from the field, and may start from pretrained vectors."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from lodtrain import layers
from lodtrain.data import Field, read_vectors
from lodtrain.graph import Variable
from lodtrain.layers.parameters import Parameters
from lodtrain.lod import Array
from lodtrain.model.build.block import LayerContext
from lodtrain.model.build.layer import Outputs
from lodtrain.model.layers.derived import Derived, derive
from lodtrain.options import Size, option


class Embedding(Derived):
    size: Size = option("The width of a row.")
    vectors: Path | None = option(
        "Pretrained rows, in the text format of GloVe, word2vec or fastText.", default=None
    )

    def build(self, context: LayerContext) -> Outputs:
        ids, given = context.input(), self.arguments(context)
        fields = [it for name, it in context.assembly.fields.items() if name in context.lineage.fields]
        fields = [it for it in fields if it.dtype == "int64"]
        if ids.dtype != "int64" or len({it.vocabulary for it in fields}) != 1:
            raise self.error("an embedding takes a tokens, tags or label field. Numbers go to fc", "input")
        field = fields[0]
        if given["word_dropout"] and field.kind != "tokens":
            raise self.error(f"a {field.kind} field has no unknown token. Use dropout_prob", "word_dropout")
        # Classes have no unknown token, so a row of zeros follows them, for those that train lacks.
        shape = (len(field.vocabulary) + (field.kind != "tokens"), self.size)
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


derive(Embedding, layers.embedding, ("dtype",))

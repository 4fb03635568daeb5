"""The splits of a run, under the fields that it starts with."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from lodtrain.checkpoint import Checkpoint
from lodtrain.checkpoint.network import stored_conventions
from lodtrain.data import Field, Splits, load_splits, restore_fields
from lodtrain.data.fields.tokens import TokensField
from lodtrain.data.schema import add_words
from lodtrain.data.splits.loader import ReadTables
from lodtrain.data.vectors import first_words
from lodtrain.errors import log
from lodtrain.model import Network
from lodtrain.model.layers.embedding import Embedding
from lodtrain.training.options import Config
from lodtrain.training.warm_start import inherited_fields


def load_data(
    config: Config, resumed: Checkpoint | None = None, keep: bool = True, shared: ReadTables | None = None
) -> Splits:
    """As `load_splits`."""
    options = replace(config.data, conventions=stored_conventions(resumed)) if resumed else config.data
    if config.train.init_from is None and not _adding_words(config):
        return load_splits(options, config.seed, None, keep, shared)
    if resumed is None:
        return load_splits(options, config.seed, partial(_refitted, config), keep, shared)
    # The model or the vectors that the run started from may be gone.
    fields = restore_fields(options, resumed.fields, resumed.path)
    return load_splits(options, config.seed, lambda _: fields, keep, shared)


def _adding_words(config: Config) -> dict[str, Embedding]:
    return {
        name: layer
        for name, layer in config.model.items()
        if isinstance(layer, Embedding) and layer.extra_words
    }


def _refitted(config: Config, fields: dict[str, Field]) -> dict[str, Field]:
    if config.train.init_from is not None:
        fields = inherited_fields(config, fields)
    for name, layer in _adding_words(config).items():
        field = _embedded(Network(config, fields), name)
        assert layer.vectors and layer.extra_words and isinstance(field, TokensField)
        words = first_words(layer.vectors, layer.extra_words, layer.size, layer.where("vectors"))
        fields = add_words(config.data, fields, field.name, map(field.options.clean, words))
        added = len(fields[field.name].vocabulary) - len(field.vocabulary)
        log.info(f"{layer.vectors}: added {added:,} words to the vocabulary of {field.name!r}")
    return fields


def _embedded(network: Network, layer: str) -> Field:
    tables = network.assembly.tables
    read = (
        variable for node in network.program.nodes if node.layer.path == (layer,) for variable in node.inputs
    )
    return next(tables[variable] for variable in read if variable in tables)

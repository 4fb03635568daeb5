"""What the splits hold: lengths, classes, unknown tokens and overlap."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from lodtrain.data import Dataset
from lodtrain.lod import Indices, flatten
from lodtrain.model import Network

_BINS = 10
_CHUNK = 4096  # examples at a time, since taking windows copies them


def describe_splits(datasets: Mapping[str, Dataset], network: Network) -> dict[str, Any]:
    """`overlap` counts the examples whose inputs are also in each earlier split. A stream has none."""
    targets = {head.field.name for head in network.heads.values()}
    inputs = [name for name in network.fields if name not in targets] or list(network.fields)
    seen: dict[str, set[int]] = {}
    splits = {}
    for name, dataset in datasets.items():
        keys = [] if dataset.stream else _hashes(dataset, inputs)
        overlap = {other: sum(key in known for key in keys) for other, known in seen.items() if keys}
        splits[name] = {"examples": len(dataset), "tokens": int(dataset.lengths().sum()), "overlap": overlap}
        seen[name] = set(keys)
    return splits


def describe_fields(datasets: Mapping[str, Dataset]) -> dict[str, Any]:
    return {
        name: {
            "type": field.options.type_name,
            "size": len(field.vocabulary) or field.width,
            "splits": {split: _describe(dataset, name) for split, dataset in datasets.items()},
        }
        for name, field in datasets["train"].fields.items()
    }


def _chunks(dataset: Dataset) -> list[Indices]:
    return np.array_split(np.arange(len(dataset)), len(dataset) // _CHUNK + 1)


def _hashes(dataset: Dataset, names: Sequence[str]) -> list[int]:
    hashes: list[int] = []
    for examples in _chunks(dataset):
        feed, parts = dataset.take(examples).feed, []
        for values in (feed[name] for name in names):
            offsets = flatten(values.levels).offsets.tolist() if values.levels else range(len(examples) + 1)
            parts.append([values.rows[start:end].tobytes() for start, end in pairwise(offsets)])
        hashes += map(hash, zip(*parts, strict=True))
    return hashes


def _describe(dataset: Dataset, name: str) -> dict[str, Any]:
    field = dataset.fields[name]
    lengths = {"lengths": _lengths(dataset.lengths(name))} if field.lod_level and not dataset.stream else {}
    return lengths | field.survey(map(dataset.take, _chunks(dataset)))


def _lengths(lengths: Indices) -> dict[str, Any]:
    shortest, longest = int(lengths.min()), int(lengths.max())
    width = (longest - shortest) // _BINS + 1
    counts = np.bincount((lengths - shortest) // width).tolist()
    starts = range(shortest, longest + 1, width)
    return {
        "min": shortest,
        "median": float(np.median(lengths)),
        "mean": float(lengths.mean()),
        "max": longest,
        "histogram": [
            {"from": start, "to": min(start + width - 1, longest), "examples": count}
            for start, count in zip(starts, counts, strict=True)
        ],
    }

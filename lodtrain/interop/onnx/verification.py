"""Running an exported model beside the engine, on made-up batches of mixed lengths."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lodtrain.backends import Backend
from lodtrain.data.fields.base import scale_windows
from lodtrain.graph import Runner, Scope
from lodtrain.interop.onnx import runtime
from lodtrain.interop.onnx.fields import padded_inputs
from lodtrain.interop.onnx.translation import Translation
from lodtrain.lod import Array, Level, Levels, LoDTensor, tensor
from lodtrain.model.forward import length_error

TOLERANCE = 1e-4
_BATCH_LENGTHS: tuple[list[int], ...] = ([5, 0, 12, 1, 7, 0, 3], [9], [0, 0], [])


class Disagreement(Exception):
    """ONNX Runtime and the engine give different results, or the first gives none."""


class _Sample(NamedTuple):
    """One batch in two forms."""

    lengths: list[int]
    onnx_feed: dict[str, Array]
    engine_feed: dict[str, LoDTensor]


def check(model: bytes, translation: Translation, scope: Scope, backend: Backend) -> float:
    """The largest difference in any output, as a share of its largest value where that is above 1."""
    generator = np.random.default_rng(0)
    samples = [_sample(translation, lengths, generator) for lengths in _BATCH_LENGTHS]
    # The engine runs first, since it explains a mistake in the config better.
    references = [_reference(translation, sample, scope, backend) for sample in samples]
    try:
        results = runtime.run(model, [sample.onnx_feed for sample in samples])
    except runtime.RunFailed as error:
        raise Disagreement(f"ONNX Runtime cannot run the model, so nothing was written: {error}") from None
    largest = 0.0
    for sample, reference, result in zip(samples, references, results, strict=True):
        for name, wanted in reference.items():
            difference = _difference(result[name], wanted)
            if not difference <= TOLERANCE:  # NaN fails too
                raise Disagreement(
                    f"{name} differs by {difference:.1e} between ONNX Runtime and the engine at lengths "
                    f"{sample.lengths}, and {TOLERANCE:.0e} is allowed. Nothing was written."
                )
            largest = max(largest, difference)
    return largest


def _reference(translation: Translation, sample: _Sample, scope: Scope, backend: Backend) -> dict[str, Array]:
    """Each output as the engine computes it."""
    variables = [expected.variable for expected in translation.expected.values()]
    try:
        values, _ = Runner(translation.assembly.program, backend, variables)(sample.engine_feed, scope)
    except ValueError as error:
        raise length_error(error) from error
    return {
        name: function(
            tensor(backend.to_host(values[variable].rows), values[variable].levels), sample.engine_feed
        )
        for name, (variable, function) in translation.expected.items()
    }


def _difference(got: Array, wanted: Array) -> float:
    """An exported model may give more steps than the longest sequence has. They must hold zeros."""
    extra = np.subtract(got.shape, wanted.shape)
    if extra[0] or (extra < 0).any():
        return math.inf
    wanted = np.pad(wanted, [(0, count) for count in extra])
    return float(np.abs(got - wanted).max(initial=0) / np.abs(wanted).max(initial=1))


def _sample(translation: Translation, lengths: list[int], generator: np.random.Generator) -> _Sample:
    """All fields but a horizon's have the same lengths, since layers may join them."""
    assembly, count = translation.assembly, len(lengths)
    levels: Levels = (Level.from_lengths(lengths),)
    while len(levels) < max(field.lod_level for field in translation.fields.values()):
        levels += (Level.from_lengths(generator.integers(0, 5, levels[-1].total)),)
    onnx_feed: dict[str, Array] = {}
    engine_feed = {fed.name: tensor(np.zeros((count, fed.width), np.float32)) for fed in assembly.carried}
    engine_feed[assembly.fresh.name] = tensor(np.ones((count, 1), np.float32))
    if keys := assembly.program.example_keys:
        engine_feed[keys.name] = tensor(np.arange(count)[:, None])
    for name, variable in translation.states.items():
        onnx_feed[name] = generator.uniform(-1, 1, (count, variable.width)).astype(np.float32)
        engine_feed[variable.name] = tensor(onnx_feed[name])
    for name, field in translation.fields.items():
        field_levels = levels[: field.lod_level]
        if field.options.in_future and field.lod_level == 1:
            field_levels = (Level.from_lengths([field.steps or 0] * count),)
        rows = field_levels[-1].total if field_levels else count
        values, engine_feed[name] = field.sample(rows, field_levels, generator)
        onnx_feed.update(padded_inputs(field, values))
    scale_windows(translation.fields.values(), engine_feed)
    return _Sample(lengths, onnx_feed, assembly.with_derived(engine_feed))

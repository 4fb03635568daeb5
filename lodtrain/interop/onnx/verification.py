"""Running an exported model beside the engine, on made-up batches of mixed lengths."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import onnxruntime

from lodtrain.backends import Backend
from lodtrain.data import Field
from lodtrain.graph import Runner, Scope
from lodtrain.interop.onnx.fields import lengths_name
from lodtrain.interop.onnx.translation import Translation
from lodtrain.lod import Array, Level, Levels, LoDTensor, tensor
from lodtrain.model.forward import length_error

TOLERANCE = 1e-4
_BATCHES = ([5, 0, 12, 1, 7, 0, 3], [9], [0, 0])  # the lengths of each


class Disagreement(Exception):
    """ONNX Runtime and the engine give different results, or the first gives none."""


def check(model: bytes, translation: Translation, scope: Scope, backend: Backend) -> float:
    """The largest difference in any output, as a share of its largest value where that is above 1."""
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    with _running():
        session = onnxruntime.InferenceSession(model, settings, ["CPUExecutionProvider"])
    expected = translation.expected
    runner = Runner(translation.assembly.program, backend, [output.variable for output in expected.values()])
    generator, largest = np.random.default_rng(0), 0.0
    for lengths in _BATCHES:
        given, feed = _made_up(translation, lengths, generator)
        try:
            values, _ = runner(feed, scope)
        except ValueError as error:
            raise length_error(error) from error
        with _running():
            results = session.run(list(expected), given)
        for name, got in zip(expected, results, strict=True):
            variable, function = expected[name]
            wanted = padded(tensor(function(backend.to_host(values[variable].rows)), values[variable].levels))
            got = got[tuple(map(slice, wanted.shape))]
            difference = float(np.abs(got - wanted).max(initial=0) / np.abs(wanted).max(initial=1))
            if not difference <= TOLERANCE:
                raise Disagreement(
                    f"{name} differs by {difference:.1e} between ONNX Runtime {onnxruntime.__version__} and "
                    f"the engine at lengths {lengths}, and {TOLERANCE:.0e} is allowed. Nothing was written."
                )
            largest = max(largest, difference)
    return largest


@contextmanager
def _running() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors have no base class of their own
        message = f"ONNX Runtime {onnxruntime.__version__} cannot run the model, so nothing was written"
        raise Disagreement(f"{message}: {error}") from None


def padded(x: LoDTensor, fill: float = 0) -> Array:
    """The rows with a batch axis, and a time axis for each LoD level."""
    rows = x.rows
    for level in reversed(x.levels):
        nested = np.full((level.count, level.lengths.max(initial=0), *rows.shape[1:]), fill, rows.dtype)
        nested[level.owners, level.positions] = rows
        rows = nested
    return rows


def field_inputs(field: Field, x: LoDTensor) -> Iterator[tuple[str, Array]]:
    """A field's inputs to an exported model. NaN in the padding would show any use of it."""
    yield field.name, padded(x)[..., 0] if field.dtype == "int64" else padded(x, np.nan)
    for depth, level in enumerate(x.levels):
        yield lengths_name(field.name, depth), padded(tensor(level.lengths, x.levels[:depth]))


def _made_up(
    translation: Translation, lengths: list[int], generator: np.random.Generator
) -> tuple[dict[str, Array], dict[str, LoDTensor]]:
    """One batch for each side. All fields have the same lengths, since layers may join them."""
    assembly, count = translation.assembly, len(lengths)
    levels: Levels = (Level.from_lengths(lengths),)
    while len(levels) < max(field.lod_level for field in translation.fields.values()):
        levels += (Level.from_lengths(generator.integers(0, 5, levels[-1].total)),)
    given: dict[str, Array] = {}
    feed = {fed.name: tensor(np.zeros((count, fed.width), np.float32)) for fed in assembly.carried}
    feed[assembly.fresh.name] = tensor(np.ones((count, 1), np.float32))
    if keys := assembly.program.example_keys:
        feed[keys.name] = tensor(np.arange(count)[:, None])
    for name, variable in translation.states.items():
        given[name] = generator.uniform(-1, 1, (count, variable.width)).astype(np.float32)
        feed[variable.name] = tensor(given[name])
    for name, field in translation.fields.items():
        own = levels[: field.lod_level]
        x, feed[name] = field.sample(own[-1].total if own else count, own, generator)
        given.update(field_inputs(field, x))
    return given, feed

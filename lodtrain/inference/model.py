"""Loading a checkpoint, and what can then be asked of it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, final

from lodtrain import backends, checkpoint
from lodtrain.backends import Backend
from lodtrain.checkpoint import Checkpoint
from lodtrain.checkpoint.network import rebuild
from lodtrain.config.plugins import located, plugin_names, run_plugin
from lodtrain.data import load_file
from lodtrain.data.readers import UNSTATED, FileForm
from lodtrain.errors import UserError, log
from lodtrain.graph import Scope
from lodtrain.inference.generation import Sampler, generate
from lodtrain.inference.predictions import check_replaceable, write_predictions
from lodtrain.inference.predictor import Predictor
from lodtrain.inference.stream import Stream
from lodtrain.model import Network, Scorer
from lodtrain.model.heads.base import Record
from lodtrain.model.heads.forecaster import Forecaster

_MOST_PREDICTORS = 16


def load(
    path: str | Path,
    device: str = "auto",
    threads: int | None = None,
    precision: str = "float32",
    plugins: Sequence[str | Path] = (),
) -> Model:
    """The model in a checkpoint file, or the best one of a run folder. No other file is read.

    Args:
        precision: That of the matrix products: float32, or on the CPU bfloat16 or int8.
        plugins: Python files or modules to run first. A checkpoint names those that it needs, and runs none.
    """
    return _opened(path, device, threads, precision, [located(name) for name in plugin_names(plugins)])


def _opened(
    source: str | Path | Checkpoint, device: str, threads: int | None, precision: str, plugins: list[str]
) -> Model:
    for name in plugins:
        run_plugin(name)
    stored = source if isinstance(source, Checkpoint) else checkpoint.load(source)
    network, scope = rebuild(stored), stored.move_to_scope()
    origin = replace(stored, resume={}), device, threads, precision, plugins
    return Model(network, scope, backends.select(device, threads, precision=precision), origin)


@final
class Model:
    """A trained model, as `load` returns it. Threads can share it, and it can be pickled or forked."""

    def __init__(
        self, network: Network, scope: Scope, backend: Backend, origin: tuple[Any, ...] = ()
    ) -> None:
        self._network = network
        self._scope = scope
        self._backend = backend
        self._origin = origin  # the arguments of `_opened`, but for the parameters
        # Bounded, since a server's clients choose the options.
        self._predictor = lru_cache(_MOST_PREDICTORS)(partial(Predictor, network, scope, backend))
        for field in network.fields.values():
            field.run_with(backend.threads, is_training=False)

    def __reduce__(self) -> tuple[Any, ...]:
        stored, *options = self._origin
        return _opened, (replace(stored, parameters=dict(self._scope)), *options)

    def predict(
        self,
        examples: Iterable[object] | Path,
        *,
        keep: Sequence[str | int] = (),
        top_k: int | None = None,
        layer: str | None = None,
        spans: bool = False,
        input_format: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> list[Record]:
        """A record for each example, in order. One that does not fit in memory gets an `error` as its answer.

        Args:
            examples: A data frame, an array, dicts keyed by column, bare texts, or a file's Path.
            keep: Columns to copy into each record.
            top_k: Add the likeliest answers, with their probabilities.
            layer: Give this layer's vectors in place of the predictions.
            spans: A tagger cuts the punctuation of raw texts off, and answers in spans of characters.
            input_format: The file's format, as `data.format` names them. Default: by its name and content.
            encoding: The file's encoding. Default: UTF-8 or UTF-16, and else that of train.
            sheet: The workbook's sheet. Default: train's, or else the first.
        """
        if isinstance(examples, str | Mapping):
            raise UserError("predict takes a list of examples, or a file as a Path. Put this one in a list")
        predictor = self.predictor(keep, top_k, layer, spans)
        inputs = predictor.inputs
        form = _checked(FileForm(input_format, encoding, sheet), isinstance(examples, Path))
        read = inputs.read(examples, form) if isinstance(examples, Path) else inputs.from_records(examples)
        return [record for _, records in predictor.in_batches(read) for record in records]

    def predictor(
        self,
        keep: Sequence[str | int] = (),
        top_k: int | None = None,
        layer: str | None = None,
        spans: bool = False,
    ) -> Predictor:
        """`predict` in parts, for input that is too large to hold or still arriving."""
        return self._predictor((keep,) if isinstance(keep, str) else tuple(keep), top_k, layer, spans)

    def evaluate(
        self,
        data: object = None,
        *,
        batch_size: int | None = None,
        predictions: str | Path | None = None,
        input_format: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> dict[str, Any]:
        """Score a file or data in memory, by default the test split.

        The result has `examples`, `loss`, `metrics` and `details`.
        `details[head]` may hold `baselines` ({name: metrics}), `classes` ({name: {"precision", "recall",
        "f1", "count"}}) and `confusions` ([{"true", "predicted", "count"}]). `batch_size` changes no score.
        `predictions` names a CSV file to write, with each example's truth, answer and loss.
        """
        if batch_size is not None and batch_size < 1:
            raise UserError(f"batch_size must be at least 1, got {batch_size}")
        network, is_file = self._network, isinstance(data, str | Path)
        form = _checked(FileForm(input_format, encoding, sheet), is_file)
        if predictions is not None:
            if network.config.data.stream:
                raise UserError("a stream is one long example, and has no predictions to list")
            check_replaceable(Path(predictions))
        if data is None:
            dataset = network.load_split(self._held_out_split())
        else:
            dataset = load_file(network.config.data, network.fields, data, form)
            if forecasters := [head for head in network.heads.values() if isinstance(head, Forecaster)]:
                forecasters[0].vet(dataset, data if is_file else "data")
        result = self._scorer(dataset, self._scope, batch_size, details=True)
        if predictions is not None:
            write_predictions(Path(predictions), network, self._scope, self._backend, dataset, batch_size)
        return result

    def _held_out_split(self) -> str:
        """A forecast gains most from the latest rows, so it seldom spares any for test."""
        options = self._network.config.data
        if (
            options.test
            or not options.valid
            or not any(head.forecasts for head in self._network.heads.values())
        ):
            return "test"
        log.info(
            "The config has no test split, so this scores valid, which chose the epoch and the calibration."
        )
        return "valid"

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self._network, self._backend)

    def generate(
        self,
        prompt: str | Mapping[str, object] = "",
        *,
        max_tokens: int = 200,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float = 1.0,
        seed: int | None = None,
    ) -> str:
        """The prompt, continued by a language model. A model of separate sequences stops at the end of one.

        Args:
            prompt: The start of the text; or a whole example, if the model reads other fields too.
            temperature: Divides the scores. 0 always takes the likeliest token.
            top_k: Draw from only so many of the likeliest tokens.
            top_p: Draw from only the fewest likeliest tokens that hold this share of the probability.
            seed: Makes the draws repeatable.
        """
        sampler = Sampler(temperature, top_k, top_p, seed)
        return generate(self._network, self._scope, self._backend, prompt, max_tokens, sampler)

    def stream(self, layer: str | None = None) -> Stream:
        """One sequence, to `feed` chunk by chunk. The model must read in one direction."""
        return Stream(self._network, self._scope, self._backend, layer)


def _checked(form: FileForm, has_file: bool) -> FileForm:
    if form != UNSTATED and not has_file:
        raise UserError("an input format, a sheet or an encoding describes a file, and none is named")
    return form

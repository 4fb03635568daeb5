"""The `train:` section, and the whole config."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

from lodtrain.config import load
from lodtrain.errors import UserError, raise_together
from lodtrain.layers.initializers import Initializer
from lodtrain.model import ModelConfig
from lodtrain.options import Count, Options, Positive, Size, option
from lodtrain.training.optim.optimizers import Adam, Optimizer
from lodtrain.training.optim.schedules import Constant, Schedule

ConfigSource: TypeAlias = str | Path | Mapping[Any, Any]  # an OmegaConf DictConfig is a Mapping

DEFAULT_EPOCHS = 10
DEFAULT_BATCH_SIZE = 32
DEFAULT_BPTT = 35
_SECONDS = {"s": 1, "m": 60, "h": 3600}
_DURATION = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?([smh])")


class InitFrom(Options):
    """A checkpoint to take parameters from. Patterns apply to its names, and * stands for any text."""

    path: Path = option("A checkpoint file or a run folder.")
    only: list[str] = option("Load only the parameters that fit one of these.", default=["*"])
    ignore: list[str] = option("Leave out those that fit one of these.", default=[])
    rename: dict[str, str] = option("Its names, and what they are here, as {lstm_*: encoder_*}.", default={})

    def check(self) -> None:
        for old, new in self.rename.items():
            if old.count("*") != new.count("*"):
                raise self.error(f"{old!r} and {new!r} need as many * each.", "rename")


class TrainOptions(Options):
    """How long and how to train."""

    epochs: Size | None = option("Passes over train. Default: 10, unless max_steps is set.", default=None)
    max_steps: Size | None = option("Stop after so many updates.", default=None)
    batch_size: Size | None = option(
        "Examples a batch, or lanes of a stream. Default: 32, unless batch_tokens is set.", default=None
    )
    batch_tokens: Size | None = option("The most rows of the first sequence field in a batch.", default=None)
    bptt: Size | None = option(f"Tokens a lane of a stream a batch. Default: {DEFAULT_BPTT}.", default=None)
    accumulate: Size = option("Compute a batch in so many parts, in less memory. Same update.", default=1)
    optimizer: Optimizer = option("How gradients change parameters.", default=Adam())
    schedule: Schedule = option("How the learning rate changes.", default=Constant())
    clip_norm: Positive | None = option("Scale the gradient down to this norm if it is larger.", default=None)
    monitor: str | None = option(
        "The score on valid that defines the best model. Default: the first head's main metric.", default=None
    )
    patience: Size | None = option("Stop after so many epochs in a row without a better score.", default=None)
    initializer: Initializer | None = option("Replaces every layer's default.", default=None)
    init_from: Path | InitFrom | None = option("Start from a checkpoint's matching parameters.", default=None)
    freeze: str | list[str] | None = option("Patterns of parameters to keep as they start.", default=None)
    precision: Literal["float32", "bfloat16", "auto"] = option(
        "What a step's matrix products round their inputs to. auto: bfloat16 where the processor has it.",
        default="float32",
    )
    tf32: bool = option("On a GPU, round the inputs of cuBLAS's products to 10 bits.", default=False)
    checkpoint_every: Size | str = option(
        "Within an epoch, save `last` after so many steps, or a time such as 30s, 5m or 1h.", default="5m"
    )
    keep: Count = option("Also keep the newest so many saves, as step-N.safetensors.", default=0)
    tensorboard: bool = option("Also write the metrics as TensorBoard events.", default=False)

    def __post_init__(self) -> None:
        if isinstance(self.init_from, Path):
            written = InitFrom(path=self.init_from, places={"": self.where("init_from")})
            object.__setattr__(self, "init_from", written)

    def check(self) -> None:
        if isinstance(self.checkpoint_every, str) and not _DURATION.fullmatch(self.checkpoint_every):
            message = f"expected steps, or a time such as 30s, 5m or 1h, got {self.checkpoint_every!r}."
            raise self.error(message, "checkpoint_every")

    def checkpoint_is_due(self, step: int, seconds_since_save: float) -> bool:
        every = self.checkpoint_every
        if isinstance(every, int):
            return step % every == 0
        amount, unit = every[:-1], every[-1]
        return seconds_since_save >= float(amount) * _SECONDS[unit]


class Config(ModelConfig):
    """A whole config file."""

    train: TrainOptions = option("How long and how to train.", default=TrainOptions())

    def __post_init__(self) -> None:
        # These are not filled in by TrainOptions, whose default instance gives the options left unwritten.
        train = self.train
        if train.epochs is None and train.max_steps is None:
            train = replace(train, epochs=DEFAULT_EPOCHS)
        if train.batch_size is None and train.batch_tokens is None:
            train = replace(train, batch_size=DEFAULT_BATCH_SIZE)
        if self.data.stream and train.bptt is None:
            train = replace(train, bptt=DEFAULT_BPTT)
        object.__setattr__(self, "train", train)

    def check(self) -> None:
        errors = list(self._train_errors())
        try:
            super().check()
        except UserError as error:
            errors.insert(0, error)
        raise_together(errors)

    def _train_errors(self) -> Iterator[UserError]:
        train = self.train
        try:
            train.schedule.check_fits(train.epochs or math.inf)
        except UserError as error:
            yield error
        if self.data.stream and train.batch_tokens:
            yield train.error("a stream is cut by batch_size and bptt. Remove this.", "batch_tokens")
        if train.bptt and not self.data.stream:
            yield train.error("only a stream is cut by bptt. Remove this, or set data.stream.", "bptt")
        needs_valid = {
            "monitor": train.monitor,
            "patience": train.patience,
            "schedule": train.schedule.follows_valid,
        }
        for key, is_set in needs_valid.items():
            if is_set and self.data.valid is None:
                yield train.error("this follows the score on valid. Remove it, or set data.valid.", key)
        for head in self.heads.values():
            if head.tuned_option and self.data.valid is None:
                yield head.error("this is chosen on valid. Remove it, or set data.valid.", head.tuned_option)


def load_config(source: ConfigSource, overrides: Sequence[str] = (), plugins: Sequence[str] = ()) -> Config:
    return load(source, overrides, Config, plugins)

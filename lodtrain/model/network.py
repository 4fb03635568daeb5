"""A config's model, as Programs whose parameter names agree, so that all run over one Scope."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, final

import numpy as np

from lodtrain.backends import Backend, select
from lodtrain.data import Dataset, Field
from lodtrain.errors import UserError, log, suggest
from lodtrain.graph import Program, Scope, Variable, program_guard
from lodtrain.graph.program import Fill
from lodtrain.model.build.assembly import Assembly
from lodtrain.model.build.block import Block
from lodtrain.model.build.memory import check_fits
from lodtrain.model.config import ModelConfig
from lodtrain.model.metrics.base import higher_is_better

_TRAINING_COPIES = 4  # values, gradients, and an optimiser's two slots


class Monitor(NamedTuple):
    """The score on valid that defines the best model."""

    name: str
    higher_is_better: bool

    def beats(self, score: float, record: float) -> bool:
        return score > record if self.higher_is_better else score < record


@final
class Network:
    """Building allocates no parameter: a Scope initialises those that it lacks, pretrained vectors included.

    `program` serves training, scoring and predicting, each through a plan that prunes what it does not need.
    `stepping` is the same model reading sequences a chunk at a time, down to a single step.
    """

    def __init__(
        self, config: ModelConfig, fields: Mapping[str, Field], initializer: Fill | None = None
    ) -> None:
        self.config = config
        self.fields = fields
        self._initializer = initializer
        self.block = self._build(carrying=config.data.stream)
        self.assembly = self.block.assembly
        self.program = self.assembly.program
        self.heads = self.assembly.heads

    @cached_property
    def stepping(self) -> Block:
        return self.block if self.assembly.carrying else self._build(carrying=True)

    def parameters(self) -> list[Variable]:
        """All of them. One that is frozen has `stop_gradient`."""
        return self.program.parameters()

    @property
    def monitors(self) -> dict[str, Monitor]:
        """The scores that can define the best model, by name: each `head.metric`, and `loss`."""
        metrics = [
            Monitor(f"{head.name}.{metric}", higher_is_better(metric))
            for head in self.heads.values()
            for metric in head.metric_names
        ]
        return {monitor.name: monitor for monitor in (*metrics, Monitor("loss", higher_is_better=False))}

    def monitor(self, name: str | None = None, where: object = "") -> Monitor:
        """By default it is the first head's main metric."""
        monitors = self.monitors
        if name is not None and name not in monitors:
            raise UserError(f"there is no score {name!r}. {suggest(name, monitors)}", where)
        return monitors[name or next(iter(monitors))]

    @property
    def statistics(self) -> dict[str, Any]:
        """What the heads found in train, as JSON data. A checkpoint keeps it as `training["statistics"]`."""
        return {name: head.statistics for name, head in self.heads.items()}

    @statistics.setter
    def statistics(self, stored: Mapping[str, Any]) -> None:
        for name, head in self.heads.items():
            head.statistics = stored.get(name)

    def prepare(self, train: Dataset, backend: Backend | None = None, scope: Scope | None = None) -> Dataset:
        """Call before training or resuming. Sets `statistics`, and returns the examples to train on."""
        try:
            check_fits(self.assembly.parameter_count(), _TRAINING_COPIES)
        except ValueError as error:
            largest = max(self.parameters(), key=lambda it: math.prod(it.shape))
            raise self.config.error(f"{error}: {largest.name} is {largest.shape}", "model") from None
        used = {head.field.name for head in self.heads.values()}
        used.update(*(self.block.lineage(head.scores).fields for head in self.heads.values()))
        for name, field in self.fields.items():
            if name not in used:
                log.warning(f"{field.options.where()}: no layer uses this field. Name it in an `input`")
        backend, scope = backend or select(), Scope() if scope is None else scope
        for head in self.heads.values():
            mask = head.learnable(train, backend, scope)
            if mask is not None and not mask.all():
                if not mask.any():
                    raise head.options.error("no example of train has a target that this head can produce")
                log.warning(
                    f"train: dropped {len(mask) - mask.sum()} of {len(mask)} examples whose target "
                    f"{head.name!r} cannot produce"
                )
                train = train.select(np.flatnonzero(mask))
        self.statistics = {name: head.fit(train) for name, head in self.heads.items()}
        return train

    def _build(self, carrying: bool) -> Block:
        config = self.config
        program = Program(config.seed)
        program.default_fill = self._initializer
        assembly = Assembly(program, self.fields, config.data.stream, carrying)
        targets = {head.target for head in config.heads.values()}
        candidates = [name for name in self.fields if name not in targets] or list(self.fields)
        only_input = assembly.inputs[candidates[0]] if len(candidates) == 1 else None
        with program_guard(program):
            block = Block(assembly, config.model, assembly.inputs, only_input)
            block.build()
        block.refuse_unused()
        for head in assembly.heads.values():
            head.check(assembly)
        return block

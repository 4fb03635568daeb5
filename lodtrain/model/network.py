"""A config's model, as Programs whose parameter names agree, so that all run over one Scope."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple, cast, final

import numpy as np

from lodtrain.backends import Backend, select
from lodtrain.data import Dataset, Field, load_split
from lodtrain.errors import UserError, Where, log, suggest
from lodtrain.graph import Program, Scope, Variable, program_guard
from lodtrain.graph.program import Fill, Probe
from lodtrain.layers.basic import joined
from lodtrain.model.build.assembly import Assembly
from lodtrain.model.build.block import Block
from lodtrain.model.build.memory import check_fits
from lodtrain.model.config import ModelConfig
from lodtrain.model.heads.base import Head, VocabularyAxis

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
    `probed` is the same model giving out what is inside its layers. It cannot be trained.
    """

    def __init__(
        self,
        config: ModelConfig,
        fields: Mapping[str, Field],
        initializer: Fill | None = None,
        carrying: bool = False,
        probing: bool = False,
    ) -> None:
        self.config = config
        self.fields = fields
        self.trained_on: Mapping[str, Any] | None = None  # what a checkpoint says of its train split
        self.program = Program(config.seed)
        self.program.default_fill = initializer
        self.program.probes = [] if probing else None
        stream = config.data.stream
        self.assembly = Assembly(self.program, fields, stream, carrying or stream, config.data.window)
        self.block = self._build()
        self.probes = self._joined_probes()
        self.heads = cast(dict[str, Head], self.assembly.heads)
        for head in self.heads.values():
            head.check_inputs()
            head.check(self.heads.values())

    @cached_property
    def stepping(self) -> Network:
        return self if self.assembly.carrying else self._again(carrying=True, probing=False)

    @cached_property
    def probed(self) -> Network:
        return self._again(self.assembly.carrying, probing=True)

    def _again(self, carrying: bool, probing: bool) -> Network:
        network = Network(self.config, self.fields, self.program.default_fill, carrying, probing)
        network.statistics = self.statistics
        return network

    def locate(self, layer: str) -> tuple[Network, Variable]:
        """The value that `predict --layer` names, and the network that computes it."""
        name, _, output = layer.partition(".")
        network, where = self, Where("layer")
        if output and name in self.block.built and output not in self.block.built[name]:
            network = self.probed
            if layer not in network.probes:
                known = [own for own in network.probes if own.partition(".")[0] == name]
                raise UserError(f"{name!r} has no output {output!r}. {suggest(layer, known)}", where)
            if network.probes[layer].is_partial:
                raise UserError(f"only some examples reach {layer!r}. `inspect --data` sums it up.", where)
        variable = self.block.resolve(layer, where) if network is self else network.probes[layer].variable
        if variable.is_constant:
            raise UserError(f"{layer!r} is the same for every example. `inspect` shows parameters.", where)
        return network, variable

    def parameters(self) -> list[Variable]:
        """All of them. One that is frozen has `stop_gradient`."""
        return self.program.parameters()

    @property
    def shortcut_parameters(self) -> list[Variable]:
        """Those that are fitted apart from the network's steps."""
        shortcuts = filter(None, (head.shortcut for head in self.heads.values()))
        return [parameter for shortcut in shortcuts for parameter in shortcut.parameters]

    @property
    def monitors(self) -> dict[str, Monitor]:
        """The scores that can define the best model, by name: each `head.metric`, and `loss`.

        `monitor` also takes those of single classes.
        """
        metrics = [
            Monitor(f"{head.name}.{metric.name}", metric.higher_is_better)
            for head in self.heads.values()
            for metric in (*head.metrics, *head.custom_metrics)
        ]
        return {monitor.name: monitor for monitor in (*metrics, Monitor("loss", higher_is_better=False))}

    def monitor(self, name: str | None = None, where: object = "") -> Monitor:
        """By default it is the first head's main metric."""
        monitors = self.monitors
        if name is not None and name not in monitors:
            of_classes = (
                f"{head.name}.{metric.name}"
                for head in self.heads.values()
                for metric in head.class_metrics()
            )
            monitors |= {key: Monitor(key, higher_is_better=True) for key in of_classes}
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

    def load_split(self, split: str) -> Dataset:
        """One of the config's splits, as training had it."""
        return load_split(self.config.data, self.fields, self.config.seed, split, self.trained_on)

    def prepare(
        self,
        train: Dataset,
        backend: Backend | None = None,
        scope: Scope | None = None,
        statistics: Mapping[str, Any] | None = None,
    ) -> Dataset:
        """Call before training or resuming. Sets `statistics`, and returns the examples to train on.

        A resumed run gives the statistics that it began with, so that its scores keep their meaning.
        """
        try:
            check_fits(self.assembly.parameter_count(), _TRAINING_COPIES)
        except ValueError as error:
            largest = max(self.parameters(), key=lambda parameter: math.prod(parameter.shape))
            raise self.config.error(f"{error}: {largest.name} is {largest.shape}", "model") from None
        used = {head.field.name for head in self.heads.values()}
        used.update(*(head.lineage.fields for head in self.heads.values()))
        for name, field in self.fields.items():
            if name not in used:
                log.warning(f"{field.options.where()}: no layer uses this field. Name it in an `input`")
        backend, scope = backend or select(), Scope() if scope is None else scope
        for head in self.heads.values():
            if unlearnable := head.unlearnable(train, backend, scope):
                first, reason = next(iter(unlearnable.items()))
                instance = ": ".join(filter(None, (str(train.where(first)), reason)))
                if len(unlearnable) == len(train):
                    message = "no example of train has a target that this head can produce"
                    raise head.options.error(f"{message}. The first is {instance}")
                log.warning(
                    f"train: dropped {len(unlearnable)} of {len(train)} examples whose target {head.name!r} "
                    f"cannot produce. The first is {instance}"
                )
                train = train.select(np.setdiff1d(np.arange(len(train)), list(unlearnable)))
        self.statistics = statistics or {name: head.fit(train) for name, head in self.heads.items()}
        return train

    def vocabulary_axes(self) -> Iterator[VocabularyAxis]:
        """Each axis of a parameter that runs along a field's tokens or classes."""
        for table, field in self.assembly.tables.items():
            yield VocabularyAxis(table, 0, field)
        multi_hot = {
            self.assembly.inputs[name]: field for name, field in self.fields.items() if field.is_multi_hot
        }
        for node in self.program.nodes:
            read = [variable for variable in node.inputs if variable and not variable.is_parameter]
            if len(read) == 1 and (source := multi_hot.get(read[0])):
                for weight in node.inputs:
                    if weight and weight.is_parameter and weight.shape[:-1] == (source.width,):
                        yield VocabularyAxis(weight, 0, source)
        for head in self.heads.values():
            yield from head.vocabulary_axes()

    def _build(self) -> Block:
        inputs, targets = self.assembly.inputs, {head.target for head in self.config.heads.values()}
        candidates = [name for name in self.fields if name not in targets] or list(self.fields)
        only_input = inputs[candidates[0]] if len(candidates) == 1 else None
        with program_guard(self.program):
            block = Block(self.assembly, self.config.model, inputs, only_input)
            block.build()
        block.refuse_unused()
        return block

    def _joined_probes(self) -> dict[str, Probe]:
        """By name. A step that runs in both directions has given each of its names twice."""
        named: dict[str, list[Probe]] = {}
        for probe in dict.fromkeys(self.program.probes or ()):
            named.setdefault(probe.name, []).append(probe)
        with program_guard(self.program):
            return {
                name: same[0]._replace(variable=joined([probe.variable for probe in same]))
                for name, same in named.items()
            }

"""The network's scores and the shortcut's, each times its share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import final

from lodtrain import layers
from lodtrain.data import Field
from lodtrain.graph import Variable
from lodtrain.lod import Array
from lodtrain.model.build.block import LayerContext
from lodtrain.model.forward import Run
from lodtrain.model.shortcut.base import Features, ShortcutOptions, constant_parameter


def build_features(options: ShortcutOptions, context: LayerContext, target: Field, width: int) -> Features:
    source = context.field(options.input, options.where("input"))
    kind = next((kind for kind in Features.kinds if kind.suits(source, target)), None)
    if kind is None:
        readable = ", or ".join(kind.reads for kind in reversed(Features.kinds))
        raise options.error(f"a shortcut reads {readable}, and {source.name!r} is none. Name another")
    return kind(options, context.assembly, f"{context.name}_shortcut", target, width)


@final
class Shortcut:
    """A head's outputs are its scores, then any parameters that its loss reads, such as a CRF's steps.

    `network`, `alone` and `mixed` each hold a set of them. `loss` is that of the shortcut alone, and
    `network_loss` what the network learns from. Neither depends on the `shares`.
    """

    def __init__(
        self,
        options: ShortcutOptions,
        context: LayerContext,
        target: Field,
        network: Sequence[Variable],
        loss_of: Callable[..., Variable],
    ) -> None:
        scores, *constants = self.network = network
        name = context.name
        self.features = features = build_features(options, context, target, scores.width)
        self.alone = [features.scores, *(features.parameter("transition", *own.shape) for own in constants)]
        even = 0.5 if features.memorises else 1.0
        self.first_shares = (0.0, 1.0) if features.leads else (even, even)
        self.shares = [
            constant_parameter(f"{name}_mix_{side}", (1,), share)
            for side, share in zip(("network", "shortcut"), self.first_shares, strict=True)
        ]
        pairs = list(zip(network, self.alone, strict=True))
        add, times = layers.elementwise_add, layers.elementwise_mul
        self.mixed = [add(times(own, self.shares[0]), times(other, self.shares[1])) for own, other in pairs]
        self.loss = loss_of(*self.alone)
        learned = network if features.memorises else [add(own, other) for own, other in pairs]
        self.network_loss = loss_of(*learned)

    @property
    def parameters(self) -> list[Variable]:
        """Those that the optimiser leaves alone."""
        return [*self.features.parameters, *self.features.settings, *self.shares]

    def without_network(self, run: Run) -> Run:
        """A run that fetched `alone`, as if those were the head's outputs."""
        own = {mixed: run.values[alone] for mixed, alone in zip(self.mixed, self.alone, strict=True)}
        return run._replace(values=run.values | own)

    def constant(self, mixed: Variable, parameters: Mapping[str, Array]) -> Array:
        """The value of an output that is the same for every batch."""
        place = self.mixed.index(mixed)
        own, network_share, other, share = (
            parameters[variable.name]
            for variable in (self.network[place], self.shares[0], self.alone[place], self.shares[1])
        )
        total: Array = own * network_share + other * share
        return total

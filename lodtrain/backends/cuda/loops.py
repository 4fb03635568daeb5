"""Launching the time loops of loops.cu, and choosing between its two paths."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias, final

import numpy as np

from lodtrain.backends.cuda.blas import Blas
from lodtrain.backends.cuda.device import THREADS, Device, packed
from lodtrain.backends.reference.gru import GruDirection
from lodtrain.backends.reference.lstm import LstmDirection
from lodtrain.backends.reference.rowwise import Activation
from lodtrain.errors import log
from lodtrain.lod import Array, Level

Direction: TypeAlias = LstmDirection | GruDirection

_TILE = 4  # sequences that a block multiplies at a time
_MOST_TILES = 4  # a step for one team; a larger batch is enough work to keep cuBLAS busy
_SLICES = 8  # blocks that must meet anyway may as well share the work this many ways
_LINE = 32  # counters in a cache line: each team's has its own
_TRIAL_LENGTHS = [3, 0, 5, 1, 2, 5, 1, 4, 2, 3, 1]  # for two teams, of two tiles each


class Rule(NamedTuple):
    gate: Activation
    activation: Activation
    forget_bias: float = 0.0
    reset_after: bool = False


class Layout(NamedTuple):
    """How a team of blocks holds one direction's weights."""

    units: int  # hidden units a block
    slices: int  # blocks a team
    shared: int  # bytes a block


@final
class Loop:
    """One run of a time loop, which either path can do."""

    def __init__(self, kernel: str, level: Level, sides: Sequence[Direction], rule: Rule, xp: Any) -> None:
        self.kernel, self.level, self.sides, self.rule = kernel, level, sides, rule
        self.size, self.like = sides[0].hidden.shape[1], sides[0].gates
        self.backward = kernel.endswith("backward")
        # For each product of a step, each direction's weight.
        self.weights = list(zip(*(self._weights(side, xp) for side in sides), strict=True))
        self.depth = max(len(both[0]) for both in self.weights)

    def _weights(self, side: Direction, xp: Any) -> list[Array]:
        if isinstance(side, LstmDirection):
            return [side.weight]
        both = [side.gate_weight, side.candidate_weight]
        if self.rule.reset_after:
            return [xp.concatenate(both, 0 if self.backward else 1)]
        return both[::-1] if self.backward else both

    def layout(self, device: Device) -> Layout | None:
        """None if the weights do not fit on the chip."""
        itemsize = self.like.itemsize
        fixed = (4 * THREADS + self.depth) * _TILE * itemsize
        each = sum(both[0].size for both in self.weights) // self.size * itemsize
        most = min((device.shared_bytes - fixed) // each // 4 * 4, THREADS)
        if most <= 0:
            return None
        units = _rounded_up(self.size)
        if units > most:
            slices = max(-(-self.size // most), min(_SLICES, device.processors // len(self.sides)))
            units = _rounded_up(-(-self.size // slices))
        slices = -(-self.size // units)
        fits = slices == 1 or (device.cooperative and slices * len(self.sides) <= device.processors)
        return Layout(units, slices, fixed + each * units) if fits else None

    def teams(self, device: Device, layout: Layout, wanted: int) -> int:
        """For one direction. With a processor for every block, they are sure to run at the same time."""
        return max(1, min(wanted, device.processors // (layout.slices * len(self.sides))))

    def persistent(self, device: Device, layout: Layout, teams: int) -> None:
        count, meet = len(self.sides), layout.slices > 1
        left = device.empty((2 * count * self.level.count, self.depth), self.like.dtype)
        arrivals = device.xp.zeros((count * teams, _LINE), np.uint32) if meet else None
        weights = [both[side] for both in self.weights for side in (0, -1)]
        arguments = self._arguments(device, left) + packed(
            [*[*weights, None, None][:4], layout.units, arrivals]
        )
        grid = (layout.slices, count, teams)
        device.launch(
            f"loops.{self.kernel}_persistent", self.like, grid, THREADS, arguments, layout.shared, meet
        )

    def general(self, device: Device, blas: Blas) -> None:
        count, dtype = len(self.sides), self.like.dtype
        width = max(both[0].shape[1] for both in self.weights)
        left, results = (
            device.empty((count, self.level.count, columns), dtype) for columns in (self.depth, width)
        )
        stacks = [device.xp.stack(both) if count > 1 else both[0][None] for both in self.weights]
        products = [
            blas.prepare(left[..., : stack.shape[1]], stack, results[..., : stack.shape[2]])
            for stack in stacks
        ]
        arguments = self._arguments(device, left.reshape(-1, self.depth)) + packed(
            [results.reshape(-1, width)]
        )
        kernel, sizes = f"loops.{self.kernel}_step", self.level.schedule.sizes

        def advance(step: int, product: int, blocks: int, running: int) -> None:
            grid = (device.blocks(-(-running * self.size // THREADS)), count)
            device.launch(
                kernel, self.like, grid, THREADS, arguments + packed((step, product, blocks, running))
            )

        advance(-1, 0, 0, sizes[0])
        for step, running in enumerate(sizes):
            for product, multiply in enumerate(products):
                multiply(running)
                advance(step, product, stacks[product].shape[2] // self.size, running)

    def _arguments(self, device: Device, left: Array) -> bytes:
        first, last = ((side.reverse != self.backward, *side[1:]) for side in (self.sides[0], self.sides[-1]))
        return packed((*first, *last, *self.rule, device.table(self.level, _ranks), len(self.weights), left))


@final
class Loops:
    """The LSTM and GRU kernels of a backend."""

    def __init__(self, device: Device, blas: Blas) -> None:
        self._device, self._blas = device, blas

    def lstm_forward(
        self,
        level: Level,
        directions: Sequence[LstmDirection],
        gate: Activation,
        activation: Activation,
        forget_bias: float,
    ) -> None:
        self._run("lstm_forward", level, directions, Rule(gate, activation, float(forget_bias)))

    def lstm_backward(
        self, level: Level, directions: Sequence[LstmDirection], gate: Activation, activation: Activation
    ) -> None:
        self._run("lstm_backward", level, directions, Rule(gate, activation))

    def gru_forward(
        self,
        level: Level,
        directions: Sequence[GruDirection],
        gate: Activation,
        activation: Activation,
        reset_after: bool,
    ) -> None:
        self._run("gru_forward", level, directions, Rule(gate, activation, reset_after=reset_after))

    def gru_backward(
        self,
        level: Level,
        directions: Sequence[GruDirection],
        gate: Activation,
        activation: Activation,
        reset_after: bool,
    ) -> None:
        self._run("gru_backward", level, directions, Rule(gate, activation, reset_after=reset_after))

    def _run(self, kernel: str, level: Level, sides: Sequence[Direction], rule: Rule) -> None:
        if not level.total:
            return
        device = self._device
        loop, tiles = Loop(kernel, level, sides, rule, device.xp), -(-level.count // _TILE)
        if layout := loop.layout(device):
            teams = loop.teams(device, layout, tiles)
            if tiles <= teams * _MOST_TILES and self._trusts(loop, layout):
                loop.persistent(device, layout, teams)
                return
        loop.general(device, self._blas)

    def _trusts(self, loop: Loop, layout: Layout) -> bool:
        shape_class = (loop.kernel, loop.like.dtype, loop.size, len(loop.sides), loop.rule.reset_after)
        trusted = self._device.trusted
        if shape_class not in trusted:
            trusted[shape_class] = self._paths_agree(loop, layout)
            if not trusted[shape_class]:
                log.warning(
                    f"the persistent {loop.kernel} kernel disagrees with the general one at hidden size "
                    f"{loop.size} on {self._device.name}; using the general one, which is slower"
                )
        return trusted[shape_class]

    def _paths_agree(self, loop: Loop, layout: Layout) -> bool:
        device = self._device
        persistent, general = self._trial(loop), self._trial(loop)
        persistent.persistent(device, layout, persistent.teams(device, layout, 2))
        general.general(device, Blas(device, tf32=False))
        return all(
            np.allclose(device.to_host(one), device.to_host(other), rtol=1e-3, atol=1e-4)
            for first, second in zip(persistent.sides, general.sides, strict=True)
            for one, other in zip(first[1:], second[1:], strict=True)
            if one is not None and other is not None
        )

    def _trial(self, loop: Loop) -> Loop:
        """A small loop of the same shape class, always with the same numbers."""
        level, generator = Level.from_lengths(_TRIAL_LENGTHS), np.random.default_rng(0)

        def drawn(name: str, like: Array | None) -> Array:
            shape = like.shape if like is not None else (0, loop.size)
            if name.endswith("weight"):
                values = generator.uniform(-1, 1, shape) * loop.size**-0.5
            else:
                values = generator.random(
                    (level.count if name in ("mask", "hidden", "cell") else level.total, shape[1])
                )
            return self._device.to_device(values.astype(loop.like.dtype))

        sides = [type(side)(side.reverse, *map(drawn, side._fields[1:], side[1:])) for side in loop.sides]
        # These activations are bounded, so that rounding stays small.
        rule = loop.rule._replace(gate=Activation.sigmoid, activation=Activation.tanh)
        return Loop(loop.kernel, level, sides, rule, self._device.xp)


def _rounded_up(units: int) -> int:
    return units + -units % 4


def _ranks(level: Level) -> Array:
    order = np.argsort(-level.lengths, kind="stable")
    return np.stack([order, level.offsets[order], level.lengths[order]], axis=1)

"""Launching the LSTM and GRU loops of loops.cuh, and choosing between its two paths."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, final

import numpy as np

from lodtrain.backends.cuda import estimates
from lodtrain.backends.cuda.blas import Blas
from lodtrain.backends.cuda.device import THREADS, Device, Kernel, from_file
from lodtrain.backends.reference.dense import Product
from lodtrain.backends.reference.gru import GruDirection
from lodtrain.backends.reference.lstm import LstmDirection
from lodtrain.backends.reference.rowwise import Activation
from lodtrain.errors import log
from lodtrain.lod import Array, Level

Direction: TypeAlias = LstmDirection | GruDirection
Lanes: TypeAlias = Sequence[Sequence[Product]]

_TILE = 4  # sequences that a team takes at a time
_PARTS = (4, 8, 16, 32)  # threads for a hidden unit: at least one a sequence, and at most a warp
_TRIAL_LENGTHS = [3, 0, 5, 1, 2, 5, 1, 4, 2, 3, 1]  # for two teams, of which one takes two tiles


class Rule(NamedTuple):
    gate: Activation
    activation: Activation
    forget_bias: float = 0.0
    reset_after: bool = False


class Layout(NamedTuple):
    """How teams of blocks hold one direction's weights."""

    parts: int  # threads a hidden unit
    slices: int  # blocks a team
    teams: int
    shared: int  # bytes a block


@final
class Loop:
    """One run of a time loop, which either path can do. The cell adds its direction's `biases`."""

    def __init__(
        self,
        cell: str,
        level: Level,
        sides: Sequence[Direction],
        rule: Rule,
        biases: Sequence[Sequence[Array | None]],
        xp: Any,
    ) -> None:
        self.cell, self.level, self.sides, self.rule, self.biases = cell, level, sides, rule, biases
        self.size, self.like = sides[0].hidden.shape[1], sides[0].gates
        self.backward = cell.endswith("Backward")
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

    def kernel(self, name: str) -> Kernel:
        gate, activation, _, reset_after = map(int, self.rule._replace(forget_bias=0))
        return from_file(
            "loops.cuh", name, CELL=self.cell, GATE=gate, ACTIVATION=activation, RESET_AFTER=reset_after
        )

    def fastest(self, device: Device) -> Layout | None:
        """By their estimated times. None is the stepwise path."""
        weights = sum(weight.size for both in self.weights for weight in both)
        times: dict[Layout | None, float] = {
            None: estimates.stepwise(device, self.level, len(self.weights), weights)
        }
        for layout in self._layouts(device):
            waiting = len(self.weights) * (5 * estimates.STAGE + estimates.MEETING * (layout.slices > 1))
            step = waiting + layout.shared / estimates.SHARED_BYTES
            times[layout] = step * estimates.busiest(self.level, _TILE * layout.teams)
        return min(times, key=times.__getitem__)

    def _layouts(self, device: Device) -> Iterator[Layout]:
        """Those that fit. With a processor for every block, a team is sure to run at the same time."""
        for parts in _PARTS:
            slices = -(-self.size * parts // THREADS)
            own = sum(-(-len(weight) // parts) * weight.shape[1] // self.size for weight, *_ in self.weights)
            shared = (own * THREADS + 2 * _TILE * self.depth) * self.like.itemsize
            teams = device.processors // (slices * len(self.sides))
            if shared <= device.shared_bytes and (slices == 1 or (teams and device.cooperative)):
                yield Layout(parts, slices, min(max(teams, 1), -(-self.level.count // _TILE)), shared)

    def persistent(self, device: Device, layout: Layout) -> None:
        count = len(self.sides)
        lefts = device.empty((count * layout.teams, 2 * _TILE * self.depth), self.like.dtype)
        weights = [None, None, *(both[side] for both in self.weights for side in (0, -1))][-4:]
        arguments = self._arguments(device) + device.packed(*weights, lefts, layout.parts, device.counters)
        kernel, grid = self.kernel("layer_persistent"), (layout.slices, count, layout.teams)
        device.launch(kernel, self.like, grid, THREADS, arguments, layout.shared, layout.slices > 1)

    def stepwise(self, device: Device, blas: Blas) -> None:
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
        rest = device.packed(left.reshape(-1, self.depth), results.reshape(-1, width))
        kernel, arguments = self.kernel("layer_stepwise"), self._arguments(device) + rest
        sizes = self.level.schedule.sizes

        def advance(step: int, product: int, running: int) -> None:
            grid = (device.blocks(-(-running * self.size // THREADS)), count)
            device.launch(kernel, self.like, grid, THREADS, arguments + device.packed(step, product, running))

        advance(-1, len(products) - 1, sizes[0])
        for step, running in enumerate(sizes):
            for product, multiply in enumerate(products):
                multiply(running)
                advance(step, product, running)

    def _arguments(self, device: Device) -> bytes:
        words: list[Any] = []
        for place in 0, -1:
            side, biases = self.sides[place], self.biases[place] if self.biases else ()
            words += side.reverse != self.backward, *side[1:], *(*biases, None, None)[:2]
        return device.packed(*words, float(self.rule.forget_bias), self.level)


@final
class Loops:
    """The LSTM and GRU kernels of a backend."""

    def __init__(self, device: Device, blas: Blas) -> None:
        self._device, self._blas = device, blas

    def lstm_layer(self, lanes: Lanes, level: Level, directions: Sequence[LstmDirection], *rule: Any) -> None:
        self._run("LstmForward", level, directions, Rule(*rule), self._project(lanes))

    def lstm_backward(self, level: Level, directions: Sequence[LstmDirection], *rule: Any) -> None:
        self._run("LstmBackward", level, directions, Rule(*rule))

    def gru_layer(self, lanes: Lanes, level: Level, directions: Sequence[GruDirection], *rule: Any) -> None:
        self._run("GruForward", level, directions, _gru_rule(*rule), self._project(lanes))

    def gru_backward(self, level: Level, directions: Sequence[GruDirection], *rule: Any) -> None:
        self._run("GruBackward", level, directions, _gru_rule(*rule))

    def _project(self, lanes: Lanes) -> list[list[Array | None]]:
        """Returns the biases. cuBLAS could add one only after a copy of it to every row."""
        self._blas.matmul_lanes([[product._replace(addend=None) for product in lane] for lane in lanes])
        return [[product.addend for product in lane] for lane in lanes]

    def _run(
        self,
        cell: str,
        level: Level,
        sides: Sequence[Direction],
        rule: Rule,
        biases: Sequence[Sequence[Array | None]] = (),
    ) -> None:
        if not level.total:
            return
        device = self._device
        loop = Loop(cell, level, sides, rule, biases, device.xp)
        layout = loop.fastest(device)
        if layout and self._trusts(loop, layout):
            loop.persistent(device, layout)
        else:
            loop.stepwise(device, self._blas)

    def _trusts(self, loop: Loop, layout: Layout) -> bool:
        shape_class = (loop.kernel(""), loop.like.dtype, loop.size, len(loop.sides), layout.parts)
        trusted = self._device.trusted
        if shape_class not in trusted:
            trusted[shape_class] = self._paths_agree(loop, layout)
            if not trusted[shape_class]:
                log.warning(
                    f"the persistent {loop.cell} kernel disagrees with the stepwise one at hidden size "
                    f"{loop.size} on {self._device.name}; using the stepwise one, which is slower"
                )
        return trusted[shape_class]

    def _paths_agree(self, loop: Loop, layout: Layout) -> bool:
        device = self._device
        persistent, stepwise = self._trial(loop), self._trial(loop)
        persistent.persistent(device, layout._replace(teams=min(layout.teams, 2)))
        stepwise.stepwise(device, Blas(device, tf32=False))
        return all(
            np.allclose(device.to_host(one), device.to_host(other), rtol=1e-3, atol=1e-4)
            for first, second in zip(persistent.sides, stepwise.sides, strict=True)
            for one, other in zip(first[1:], second[1:], strict=True)
            if one is not None and other is not None
        )

    def _trial(self, loop: Loop) -> Loop:
        """A small loop of the same shape class. Its numbers are fixed, and small, for any activation."""
        level, generator = Level.from_lengths(_TRIAL_LENGTHS), np.random.default_rng(0)

        def drawn(name: str, like: Array | None) -> Array:
            shape = like.shape if like is not None else (0, loop.size)
            if name.endswith("weight"):
                values = generator.uniform(-1, 1, shape) * loop.size**-0.5
            else:
                rows = level.count if name in ("mask", "hidden", "cell") else level.total
                values = generator.uniform(0, 0.5, (rows, shape[1]))
            return self._device.to_device(values.astype(loop.like.dtype))

        sides = [type(side)(side.reverse, *map(drawn, side._fields[1:], side[1:])) for side in loop.sides]
        return Loop(loop.cell, level, sides, loop.rule._replace(forget_bias=0), (), self._device.xp)


def _gru_rule(gate: Activation, activation: Activation, reset_after: bool) -> Rule:
    return Rule(gate, activation, reset_after=reset_after)

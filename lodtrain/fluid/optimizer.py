"""Optimisers, by Fluid's formulas. Their state is in the scope under Fluid's names, so it saves and loads."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, final

import numpy as np

from lodtrain.backends import Backend, Segment, Update, UpdateRule
from lodtrain.fluid import unique_name
from lodtrain.fluid.backward import append_backward
from lodtrain.fluid.clip import GradientClipByGlobalNorm
from lodtrain.fluid.framework import Parameter, Program, Variable, current_block, program_guard
from lodtrain.fluid.initializer import Constant
from lodtrain.fluid.param_attr import start_with
from lodtrain.fluid.refusal import refuse_others
from lodtrain.fluid.regularizer import L2Decay
from lodtrain.graph import Gradient, SparseRows, dense
from lodtrain.lod import Array

__all__ = [
    "SGD", "Adagrad", "AdagradOptimizer", "Adam", "AdamOptimizer", "Momentum", "MomentumOptimizer",
    "SGDOptimizer",
]  # fmt: skip
__getattr__ = refuse_others(__name__, __all__)

Names = Iterable[Variable | str] | None
Clip = GradientClipByGlobalNorm | None


class _Entry(NamedTuple):
    """How one parameter is updated."""

    factor: float  # on the learning rate
    decay: float
    clip: Clip  # those with an equal one are clipped together
    is_sparse: bool
    slots: list[str]
    counters: list[str]


class _Step(NamedTuple):
    """One parameter's part of an update. The arrays may be only some rows of a table."""

    backend: Backend
    rate: float
    value: Array
    gradient: Array
    slots: Sequence[Array]
    counters: Sequence[Array]
    is_sparse: bool  # whether Fluid would have held the gradient as rows

    def run(self, update: Update) -> None:
        """Through the engine's kernel, with its clipping and its checks left idle."""
        value, gradient, *slots = (array.reshape(-1) for array in (self.value, self.gradient, *self.slots))
        zeros, segments = self.backend.zeros, [Segment(0, value.size, update)]
        loss, fault, norm = zeros((1,), np.float32), zeros((2,), np.int64), zeros((1,), np.float64)
        slots = slots[: len(update.rule.slots)]
        self.backend.clip_and_update(value, gradient, slots, segments, None, loss, 1, fault, norm)


class Optimizer:
    def __init__(
        self,
        learning_rate: float | Variable,
        parameter_list: Names = None,
        regularization: L2Decay | None = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        if not isinstance(regularization, L2Decay | None) or not isinstance(grad_clip, Clip):
            raise TypeError("regularization is an L2Decay, and grad_clip a GradientClipByGlobalNorm")
        self.regularization, self._grad_clip = regularization, grad_clip
        self._learning_rate, self._parameter_list, self._name = learning_rate, parameter_list, name
        # The first values of what is kept for each parameter: arrays of its shape, and single numbers.
        self._slots: dict[str, float] = {}
        self._counters: dict[str, float] = {}

    def minimize(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: Names = None,
        no_grad_set: Names = None,
    ) -> tuple[list[Any], list[tuple[Variable, Variable]]]:
        """Have each run of the loss's program end with an update. Returns that, and `append_backward`'s."""
        if loss.shape != (1,):
            raise ValueError(f"minimize: the loss has the shape {loss.shape}, not (1,). Take its mean")
        pairs = append_backward(loss, parameter_list or self._parameter_list or None, no_grad_set)
        parameters = [parameter for parameter, _ in pairs if isinstance(parameter, Parameter)]
        program, rate = loss.block.program, self._learning_rate
        with program_guard(program, startup_program):
            rate_name = rate.name if isinstance(rate, Variable) else _state("learning_rate", loss, (1,), rate)
            # As in Fluid, set_gradient_clip has no effect unless it covers every parameter.
            is_covered = all(parameter.gradient_clip_attr for parameter in parameters)
            entries = {own.name: self._entry(own, is_covered) for own in parameters if own.trainable}
        program.updates += (Minimization(self, rate_name, entries),)
        return [program.updates[-1]], pairs

    def _entry(self, parameter: Parameter, is_covered: bool) -> _Entry:
        clip = self._grad_clip or (parameter.gradient_clip_attr if is_covered else None)
        if self._grad_clip and self._grad_clip.need_clip and not self._grad_clip.need_clip(parameter):
            clip = None
        decay = parameter.regularizer or self.regularization
        prefix = f"{parameter.name}_{self._name}_" if self._name else f"{parameter.name}_"
        return _Entry(
            parameter.optimize_attr["learning_rate"],
            decay.regularization_coeff if decay else 0.0,
            clip,
            bool(parameter.is_sparse),
            [_state(prefix + key, parameter, parameter.shape, first) for key, first in self._slots.items()],
            [_state(prefix + key, parameter, (1,), first) for key, first in self._counters.items()],
        )

    def skips_rows(self, is_sparse: bool) -> bool:
        """Whether a step leaves alone the rows that no id of the batch names."""
        return True

    def step(self, step: _Step) -> None:
        """Change the value, its slots and its counters in place."""
        raise NotImplementedError


def _state(key: str, like: Variable, shape: tuple[int, ...], first: float) -> str:
    name = unique_name.generate(key)
    variable = current_block().create_var(name, shape=shape, dtype=like.dtype, persistable=True)
    variable.belong_to_optimizer = True
    start_with(variable, Constant(float(first)))
    return name


@final
class Minimization:
    """What `minimize` adds to each run: clipping, then weight decay, then the optimiser's step."""

    def __init__(self, optimizer: Optimizer, rate: str, parameters: Mapping[str, _Entry]) -> None:
        self._optimizer, self.rate, self.parameters = optimizer, rate, parameters
        self.state = [name for entry in parameters.values() for name in (*entry.slots, *entry.counters)]

    def apply(
        self, backend: Backend, rate: float, given: Mapping[str, Gradient], held: Callable[[str], Array]
    ) -> None:
        """`held` gives a stored array by its name."""
        gradients: dict[str, tuple[Array, Array | None, bool]] = {}
        squares: dict[Clip, float] = defaultdict(float)
        for name, entry in self.parameters.items():
            gradient, ids, is_sparse = given[name], None, False
            if isinstance(gradient, SparseRows) and not entry.decay:
                is_sparse = entry.is_sparse
                if self._optimizer.skips_rows(is_sparse):
                    _, ids, gradient = gradient.merged(backend)
            rows = backend.xp.ascontiguousarray(dense(backend, gradient))
            gradients[name] = rows, ids, is_sparse
            squares[entry.clip] += float(backend.xp.einsum("i,i->", rows.reshape(-1), rows.reshape(-1)))
            if not math.isfinite(squares[entry.clip]):
                raise FloatingPointError(f"the gradient of {name!r} is not finite, so nothing was updated")

        for name, entry in self.parameters.items():
            (rows, ids, is_sparse), norm = gradients[name], math.sqrt(squares[entry.clip])
            if entry.clip and norm > entry.clip.clip_norm:
                rows = rows * (entry.clip.clip_norm / norm)
            if entry.decay:
                rows = rows + entry.decay * held(name)
            wholes = [held(own) for own in (name, *entry.slots)]
            value, *slots = parts = wholes if ids is None else [whole[ids] for whole in wholes]
            counters = list(map(held, entry.counters))
            self._optimizer.step(_Step(backend, rate * entry.factor, value, rows, slots, counters, is_sparse))
            if ids is not None:
                for whole, part in zip(wholes, parts, strict=True):
                    whole[ids] = part


@final
class SGD(Optimizer):
    """p -= rate * g"""

    def step(self, step: _Step) -> None:
        step.run(Update(UpdateRule.sgd, step.rate))


@final
class Momentum(Optimizer):
    """v = momentum * v + g; p -= rate * v, or by Nesterov's rule p -= rate * (g + momentum * v)"""

    def __init__(
        self,
        learning_rate: float | Variable,
        momentum: float,
        parameter_list: Names = None,
        use_nesterov: bool = False,
        regularization: L2Decay | None = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._momentum, self._use_nesterov, self._slots = float(momentum), use_nesterov, {"velocity": 0.0}

    def skips_rows(self, is_sparse: bool) -> bool:
        return False

    def step(self, step: _Step) -> None:
        rate = step.rate
        if self._use_nesterov:
            step.run(Update(UpdateRule.sgd, rate))
            rate *= self._momentum
        step.run(Update(UpdateRule.momentum, rate, beta1=self._momentum))


@final
class Adagrad(Optimizer):
    """m += g * g; p -= rate * g / (sqrt(m) + epsilon)"""

    def __init__(
        self,
        learning_rate: float | Variable,
        epsilon: float = 1e-6,
        parameter_list: Names = None,
        regularization: L2Decay | None = None,
        grad_clip: Clip = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._epsilon, self._slots = float(epsilon), {"moment": initial_accumulator_value}

    def step(self, step: _Step) -> None:
        backend, rate, value, gradient, (moment,), *_ = step
        moment += gradient * gradient
        value -= rate * gradient / (backend.xp.sqrt(moment) + self._epsilon)


@final
class Adam(Optimizer):
    """p -= rate * sqrt(1 - beta2 ** t) / (1 - beta1 ** t) * m / (sqrt(v) + epsilon)"""

    def __init__(
        self,
        learning_rate: float | Variable = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameter_list: Names = None,
        regularization: L2Decay | None = None,
        grad_clip: Clip = None,
        name: str | None = None,
        lazy_mode: bool = False,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        if isinstance(beta1, Variable) or isinstance(beta2, Variable):
            raise NotImplementedError("Adam: lodtrain.fluid takes beta1 and beta2 only as numbers")
        self._update = Update(UpdateRule.adam, 0, beta1=beta1, beta2=beta2, epsilon=epsilon)
        self._slots, self._lazy_mode = {"moment1": 0.0, "moment2": 0.0}, lazy_mode
        self._counters = {"beta1_pow_acc": beta1, "beta2_pow_acc": beta2}

    def skips_rows(self, is_sparse: bool) -> bool:
        return self._lazy_mode and is_sparse

    def step(self, step: _Step) -> None:
        (power1, power2), beta1, beta2 = step.counters, self._update.beta1, self._update.beta2
        # For a sparse gradient, Fluid advances t before the step and not after it.
        ahead1, ahead2 = (beta1, beta2) if step.is_sparse else (1, 1)
        rate = step.rate * math.sqrt(1 - power2.item() * ahead2) / (1 - power1.item() * ahead1)
        step.run(self._update._replace(learning_rate=rate))
        power1 *= beta1
        power2 *= beta2


SGDOptimizer, MomentumOptimizer, AdagradOptimizer, AdamOptimizer = SGD, Momentum, Adagrad, Adam

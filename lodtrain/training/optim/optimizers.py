"""The optimisers' options, and the rule and numbers that each gives the update kernel."""

from __future__ import annotations

from typing import ClassVar

from lodtrain.backends import Update, UpdateRule
from lodtrain.options import Choice, NonNegative, Positive, Probability, option


class Optimizer(Choice):
    """How gradients change parameters."""

    rule: ClassVar[UpdateRule]

    lr: Positive = option("The learning rate.", default=0.1)
    weight_decay: NonNegative = option("Adds this times each parameter to its gradient.", default=0.0)

    def update(self, rate: float, decay: float, count: int) -> Update:
        """The `count`th update, from 1, of parameters with this learning rate and weight decay."""
        raise NotImplementedError


class Sgd(Optimizer, type="sgd"):
    """p -= lr * g"""

    rule = UpdateRule.sgd

    def update(self, rate: float, decay: float, count: int) -> Update:
        return Update(self.rule, rate, l2=decay)


class Momentum(Optimizer, type="momentum"):
    """v = momentum * v + g; p -= lr * v"""

    rule = UpdateRule.momentum

    momentum: Probability = option("The share of the velocity that a step keeps.", default=0.9)

    def update(self, rate: float, decay: float, count: int) -> Update:
        return Update(self.rule, rate, l2=decay, beta1=self.momentum)


class Adaptive(Optimizer):
    """Steps by the running mean of the gradient over the root of that of its square."""

    rule = UpdateRule.adam

    lr: Positive = option("The learning rate.", default=1e-3)
    beta1: Probability = option("The share of the gradient's mean that a step keeps.", default=0.9)
    beta2: Probability = option("Likewise for its square.", default=0.999)
    epsilon: Positive = option("Added to the root of the square.", default=1e-8)

    def _update(self, rate: float, count: int, l2: float = 0.0, shrink: float = 1.0) -> Update:
        return Update(
            self.rule,
            rate,
            l2,
            shrink,
            beta1=self.beta1,
            beta2=self.beta2,
            epsilon=self.epsilon,
            correction1=1 - self.beta1**count,
            correction2=1 - self.beta2**count,
        )


class Adam(Adaptive, type="adam"):
    """Adam, with weight decay added to the gradient."""

    def update(self, rate: float, decay: float, count: int) -> Update:
        return self._update(rate, count, l2=decay)


class AdamW(Adaptive, type="adamw"):
    """Adam, with weight decay applied to the parameters."""

    weight_decay: NonNegative = option("A step shrinks each parameter by lr times this.", default=0.01)

    def update(self, rate: float, decay: float, count: int) -> Update:
        return self._update(rate, count, shrink=1 - rate * decay)

"""Probabilities against labels, as Fluid's losses and accuracy take them."""

from __future__ import annotations

import numpy as np

from lodtrain.graph import Context, Op, Result, Spec, Variable
from lodtrain.lod import Array, LoDTensor, tensor
from lodtrain.ops import checks


class CheckLabels(Op):
    """A column of labels, with -1 in place of `ignored`. Any other label that is no class is an error."""

    classes: int
    ignored: int
    reach = "row"

    def obstacle(self, labels: Variable) -> str:
        is_computed = any(labels in node.outputs for node in labels.program.nodes)
        return "its labels are not fed" if is_computed else ""

    def infer(self, labels: Variable) -> list[Spec]:
        checks.ids("cross_entropy", labels)
        checks.one_label_a_row("cross_entropy", labels)
        return [checks.rows_like(labels, 1, "int64")]

    def forward(self, context: Context, labels: LoDTensor) -> Result:
        checked = context.backend.tabulate(self._checked, context.on_host(labels))
        return [tensor(checked.reshape((labels.shape[0], 1)), labels.levels)], None

    def _checked(self, labels: Array) -> Array:
        ignored = labels == self.ignored
        if (wrong := labels[((labels < 0) | (labels >= self.classes)) & ~ignored]).size:
            raise ValueError(f"cross_entropy: the label {wrong[0]} is not one of {self.classes} classes")
        return np.where(ignored, -1, labels).astype(np.int64)


class _AgainstLabels(Op):
    """An op that gives a number for each row of scores and its label."""

    reach = "row"

    def infer(self, scores: Variable, labels: Variable) -> list[Spec]:
        dtype = checks.matrices("the scores", scores)
        checks.ids("the labels", labels)
        checks.one_label_a_row("the labels", labels)
        return [
            Spec((checks.shared_rows("scores and labels", scores, labels)[0], 1), dtype, scores.lod_level)
        ]

    def _chosen(self, context: Context, scores: LoDTensor, labels: LoDTensor) -> Array:
        """True at each row's label, if that is a class."""
        checks.shared_levels("scores and labels", scores, labels)
        chosen: Array = labels.rows.reshape(-1, 1) == context.backend.xp.arange(scores.shape[1])
        return chosen


class NegativeLog(_AgainstLabels):
    """-log p[label] for each row of probabilities, or 0 if the label is no class."""

    def forward(self, context: Context, probabilities: LoDTensor, labels: LoDTensor) -> Result:
        xp, chosen = context.backend.xp, self._chosen(context, probabilities, labels)
        own = xp.where(chosen, probabilities.rows, 1).prod(axis=1, keepdims=True)
        return [tensor(-xp.log(own), probabilities.levels)], lambda needs, d_out: [chosen * (-d_out / own)]


class InTopK(_AgainstLabels):
    """1 where the label has one of the k highest scores. Of equal scores, the earlier ranks higher."""

    k: int

    def forward(self, context: Context, scores: LoDTensor, labels: LoDTensor) -> Result:
        xp, rows, chosen = context.backend.xp, scores.rows, self._chosen(context, scores, labels)
        own = xp.where(chosen, rows, 0).sum(axis=1, keepdims=True)
        ahead = (rows > own) | ((rows == own) & (chosen.cumsum(axis=1) == 0))
        hits = (ahead.sum(axis=1) < self.k) & chosen.any(axis=1) & ~xp.isnan(rows).any(axis=1)
        return [tensor(hits[:, None].astype(rows.dtype), scores.levels)], None

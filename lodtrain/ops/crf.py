"""A linear-chain CRF over each innermost sequence: its loss, and its best path."""

from __future__ import annotations

import numpy as np

from lodtrain.backends import Backend
from lodtrain.graph import Context, Op, Result, Spec, Variable
from lodtrain.lod import Array, Level, LoDTensor, tensor
from lodtrain.ops import checks
from lodtrain.ops.pool import repeat_rows


def _check(op: str, scores: Variable, transition: Variable, tags: Variable | None) -> str:
    checks.sequences(op, scores)
    dtype = checks.matrices(op, scores, transition)
    if transition.shape != (shape := (scores.width + 2, scores.width)):
        raise ValueError(
            f"{op}: {scores.width} tags need transitions of shape {shape}, not {transition.shape}"
        )
    if tags:
        checks.ids(op, tags)
        checks.shared_rows(op, scores, tags)
        checks.one_label_a_row(op, tags)
    return dtype


def best_path(backend: Backend, scores: Array, level: Level, transition: Array) -> Array:
    path = backend.empty((level.total,), np.int64)
    backend.crf_decode(scores, level, transition, path)
    return path


class CrfLoss(Op):
    """-log P(tags) for each sequence; 0 for an empty one."""

    batch: int = -1  # the number of sequences, if it is declared
    lowers = True

    def infer(self, scores: Variable, transition: Variable, tags: Variable) -> list[Spec]:
        dtype = _check("linear_chain_crf", scores, transition, tags)
        return [Spec((self.batch, 1), dtype, checks.one_level_up(scores))]

    def forward(self, context: Context, scores: LoDTensor, transition: LoDTensor, tags: LoDTensor) -> Result:
        backend, rows, level = context.backend, scores.rows, checks.innermost("linear_chain_crf", scores)
        checks.shared_levels("linear_chain_crf", scores, tags)
        checks.one_label_a_row("linear_chain_crf", tags)
        arguments = rows, level, transition.rows, tags.rows.reshape(-1).astype(np.int64, copy=False)

        def with_gradients() -> tuple[Array, Array, Array]:
            d_scores = backend.empty(rows.shape, rows.dtype)
            d_transitions = backend.empty((level.count, transition.rows.size), rows.dtype)
            loss = backend.compute(
                backend.crf_loss, (level.count,), rows, *arguments, d_scores, d_transitions
            )
            return loss, d_scores, d_transitions

        # One pass gives the loss and its gradients. Outside training, those are seldom wanted.
        ready = with_gradients() if context.training else None
        loss = (
            ready[0]
            if ready
            else backend.compute(backend.crf_loss, (level.count,), rows, *arguments, None, None)
        )

        def backward(needs: tuple[bool, ...], d_loss: Array) -> list[Array]:
            _, d_scores, d_transitions = ready or with_gradients()
            d_scores *= repeat_rows(backend, d_loss, level)
            return [d_scores, backend.product(d_loss.T, d_transitions).reshape(transition.shape)]

        return [tensor(loss[:, None], scores.levels[:-1])], backward


class CrfDecode(Op):
    """The best path's tags or, given `tags`, 1 where it has them. Given `padded`, as (B, T) with zeros."""

    def obstacle(self, scores: Variable, transition: Variable, *others: Variable | None) -> str:
        return "it compares or pads the path" if any(others) else ""

    def infer(
        self, scores: Variable, transition: Variable, tags: Variable | None, padded: Variable | None
    ) -> list[Spec]:
        _check("crf_decoding", scores, transition, tags)
        return [Spec(padded.shape[:2], "int64", 0) if padded else checks.rows_like(scores, 1, "int64")]

    def forward(
        self,
        context: Context,
        scores: LoDTensor,
        transition: LoDTensor,
        tags: LoDTensor | None,
        padded: LoDTensor | None,
    ) -> Result:
        backend, level = context.backend, checks.innermost("crf_decoding", scores)
        path = best_path(backend, scores.rows, level, transition.rows)
        if tags:
            checks.shared_levels("crf_decoding", scores, tags)
            checks.one_label_a_row("crf_decoding", tags)
            path[...] = path == tags.rows.reshape(-1)
        if not padded:
            return [tensor(path[:, None], scores.levels)], None
        out = backend.zeros(padded.shape[:2], np.int64)
        out[backend.to_device(level.owners), backend.to_device(level.positions)] = path
        return [tensor(out)], None

"""One sequence that arrives in chunks."""

from __future__ import annotations

import dataclasses
from typing import final

import numpy as np

from lodtrain.backends import Backend
from lodtrain.data import BOUNDARY_ID, NEXT, Inputs
from lodtrain.errors import UserError
from lodtrain.graph import Scope
from lodtrain.inference.predictor import Answers
from lodtrain.lod import tensor
from lodtrain.model import Network, State
from lodtrain.model.heads.base import Record


@final
class Stream:
    """Carries a model's state from chunk to chunk, so that each row is computed once."""

    def __init__(self, network: Network, scope: Scope, backend: Backend, layer: str | None) -> None:
        network = network.stepping
        self._answers, self._scope = Answers(network, backend, None, layer), scope
        heads = self._answers.heads.values()
        asked = [*(source for head in heads for source in head.sources), *self._answers.layers.values()]
        self._answers.assembly.check_chunkable(asked, "Use predict")
        for head in heads:
            if not head.streams:
                raise head.options.error("this head decodes whole sequences, not chunks. Use predict")
        fields = {name: network.fields[name] for name in self._answers.forward.fields}
        # A language model reads each token one step late, so a chunk's last token waits for the next chunk.
        shifting = [head for head in network.heads.values() if head.predicts_next]
        if shifting and len(shifting) < len(network.heads):
            raise UserError("a language model with other heads beside it cannot read chunks. Use predict")
        self._waiting = {head.field.name: np.array([[BOUNDARY_ID]]) for head in shifting}
        data = dataclasses.replace(network.config.data, window=None, group_by=None, order_by=None)
        self._inputs = Inputs(data, fields)
        self._state: State | None = None

    def feed(self, chunk: object) -> Record:
        """The record after the next steps, given like one example of `predict`.

        An answer for each step covers this chunk's steps. An answer for each example covers all so far.
        A language model scores this chunk's tokens, with no `</s>` after them.
        """
        batch = self._inputs.encode(list(self._inputs.from_records([chunk])))
        waiting = {}
        for name, previous in self._waiting.items():
            tokens = batch.feed[name + NEXT] = batch.feed[name]
            joined = np.concatenate([previous, tokens.rows])
            batch.feed[name], waiting[name] = tensor(joined[:-1], tokens.levels), joined[-1:]
        run = self._answers.forward(batch, self._scope, self._state)
        self._state, self._waiting = run.state, waiting
        return self._answers.records(run)[0]

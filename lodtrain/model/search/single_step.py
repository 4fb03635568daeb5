"""A recurrent step that the host runs one token at a time, for hypotheses that fork and end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import final

import numpy as np

from lodtrain import layers
from lodtrain.backends import Backend
from lodtrain.graph import Program, Runner, Scope, Variable
from lodtrain.lod import Array, Indices, LoDTensor, take, tensor
from lodtrain.ops.recurrent.step import Step


@final
class SingleStep:
    """Builds `step(token, *memories, source) -> (output, next memories)` in the current Program.

    It is compiled as a `recurrent` layer's step is, so what follows from `source` alone, such as the
    keys of an attention, is computed once a search.
    """

    def __init__(
        self,
        source: Variable,
        initial: Sequence[Variable],
        step: Callable[..., tuple[Variable, Sequence[Variable]]],
    ) -> None:
        program, start = source.program, len(source.program.nodes)
        self._source, self._initial = source, initial
        self._token = layers.data("token", [-1, 1], "int64", 0)
        self._memories = [
            layers.data(f"memory_{n}", start.shape, lod_level=0) for n, start in enumerate(initial)
        ]
        self._output, self._nexts = step(self._token, *self._memories, source)
        compiled = Step(program, start, [], [self._token, *self._memories], self._output, self._nexts)
        self._statics = [variable for variable in compiled.inputs if not variable.is_parameter]
        self._body = Program(program.seed)
        self._body.nodes = compiled.nodes
        self._runners: tuple[Runner, Runner] | None = None

    def begin(
        self, source: LoDTensor, backend: Backend, scope: Scope
    ) -> Callable[[Indices, Indices, Indices], Array]:
        """A function that takes a step and returns its output. The arguments are those of an `Advance`."""
        if self._runners is None or self._runners[0].backend is not backend:
            self._runners = (
                Runner(self._source.program, backend, [*self._statics, *self._initial]),
                Runner(self._body, backend, [self._output, *self._nexts]),
            )
        prepare, body = self._runners
        prepared, _ = prepare({self._source.name: source}, scope)
        statics = {
            static.name: tensor(backend.to_host(prepared[static].rows), prepared[static].levels)
            for static in self._statics
        }
        states = [backend.to_host(prepared[start].rows) for start in self._initial]
        feed: dict[str, LoDTensor] = {}
        fed_examples = np.arange(0)

        def advance(examples: Indices, parents: Indices, tokens: Indices) -> Array:
            nonlocal states, fed_examples, body
            if not np.array_equal(examples, fed_examples):
                feed.update({name: take(value, examples) for name, value in statics.items()})
                fed_examples = examples
            feed[self._token.name] = tensor(tokens[:, None].copy())
            for memory, state in zip(self._memories, states, strict=True):
                feed[memory.name] = tensor(state[parents])
            body = body.vetted(feed, scope)
            values, _ = body(feed, scope)
            states = [body.backend.to_host(values[following].rows) for following in self._nexts]
            return body.backend.to_host(values[self._output].rows)

        return advance

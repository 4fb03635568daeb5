"""One LSTM or GRU layer, in one or both directions.

The input's projection and the weights' gradients are whole-batch products. Only the recurrent product
and the gates are in the time loop, which is a kernel.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar, final

from lodtrain.backends import Activation, GruDirection, LstmDirection, LstmPrediction, Packed, Product, cut
from lodtrain.graph import Context, Gradient, Op, Reach, Result, Spec, Variable
from lodtrain.lod import Array, LoDTensor, tensor
from lodtrain.ops import checks
from lodtrain.ops.dropout import drop, row_keys
from lodtrain.ops.linear import operand, packed_rows
from lodtrain.ops.lookup import project_lookup


class RnnLayer(Op):
    """Inputs: x, the examples' keys, an initial state of each kind, then each direction's parameters.

    Outputs: the hidden states (N, D*H), then a last state (D, B, H) of each kind. With `shows_inner`,
    then each of `inner`, shaped like the hidden states. It then has no backward pass.
    """

    inner: ClassVar[tuple[str, ...]]

    size: int
    directions: int
    gate: Activation
    activation: Activation
    layers: int = 1  # of the whole stack, whose initial states come as one tensor (L*D, B, H)
    recurrent_dropout: float = 0.0
    depth: int = 0  # this layer's place in the stack
    separate: bool = False  # each direction reads only its own half of x
    name: str = ""  # keys the recurrent dropout masks
    batch: int = -1  # the number of sequences, if a padded input declares it
    shows_inner: bool = False
    lowers = True

    @property
    def reach(self) -> Reach:
        return "past" if self.directions == 1 else "whole"

    @property
    def reach_note(self) -> str:
        return "" if self.directions == 1 else "is bidirectional"

    def _infer(self, op: str, x: Variable, states: Sequence[Variable | None]) -> list[Spec]:
        checks.matrices(op, x)
        checks.sequences(op, x)
        stacked, batch = self.layers * self.directions, self.batch
        for state in filter(None, states):
            if shape := checks.common_shape(state.shape, (stacked, batch, self.size)):
                batch = shape[1]
            elif not checks.fits(state.shape, (-1, self.size)):
                raise ValueError(
                    f"{op}: an initial state has the shape {(stacked, batch, self.size)} "
                    f"or (-1, {self.size}), not {state.shape}"
                )
        last = Spec((self.directions, batch, self.size), checks.floats(op, x, *states), 0)
        out = checks.rows_like(x, self.directions * self.size)
        return [out, *[last] * len(states), *[out] * len(self.inner) * self.shows_inner]


@final
class _Batch:
    """What both cells do around their time loops, for one run of one layer."""

    def __init__(self, op: RnnLayer, context: Context, x: LoDTensor, examples: LoDTensor | None) -> None:
        self.op, self.context, self.backend, self.x = op, context, context.backend, x
        self.level = checks.innermost("recurrent layer", x)
        self.inputs = self.halves(x.rows) if op.separate else [x.rows] * op.directions
        self.width = self.inputs[0].shape[1]
        self.out = self.rows(op.directions)
        self._lanes: list[list[Product]] = [[] for _ in self.inputs]  # products that wait for `multiply`
        self.masks: Sequence[Array | None] = [None] * op.directions
        if context.training and op.recurrent_dropout:
            keys = row_keys(context, self.level.count, x.levels[:-1], examples)
            ones = self.backend.full((self.level.count, op.directions * op.size), 1, x.rows.dtype)
            self.masks = self.halves(drop(context, ones, keys, op.name, op.recurrent_dropout))

    def halves(self, rows: Array) -> list[Array]:
        """Each direction's columns."""
        half = rows.shape[1] // 2
        return [rows] if self.op.directions == 1 else [rows[:, :half], rows[:, half:]]

    def rows(self, multiple: int = 1) -> Array:
        return self.backend.empty((self.level.total, multiple * self.op.size), self.x.rows.dtype)

    def each_side(self, width: int) -> list[Array]:
        """Rows for each direction. In one array, they can be the operands of one batched product."""
        return list(self.backend.empty((self.op.directions, self.level.total, width), self.x.rows.dtype))

    def state(self, value: Array | float = 0.0) -> Array:
        """A copy for the time loop to work in."""
        state = self.backend.empty((self.op.directions, self.level.count, self.op.size), self.x.rows.dtype)
        state[...] = value
        return state

    def initial(self, stacked: LoDTensor | None) -> Array:
        return self.state(self._own_part(stacked.rows)) if stacked else self.state()

    def initial_gradient(self, stacked: LoDTensor | None, d_state: Array) -> Array | None:
        if stacked is None:
            return None
        d_stacked = self.backend.zeros(stacked.shape, d_state.dtype)
        self._own_part(d_stacked)[...] = d_state
        return d_stacked

    def _own_part(self, stacked: Array) -> Array:
        op = self.op
        shape = (op.layers * op.directions, self.level.count, op.size)
        if stacked.shape != (shape if stacked.ndim == 3 else (shape[0] * shape[1], op.size)):
            raise ValueError(f"an initial state for this batch has the shape {shape}, not {stacked.shape}")
        return stacked.reshape(shape)[op.depth * op.directions : (op.depth + 1) * op.directions]

    def project(self, side: int, weight: LoDTensor, bias: LoDTensor | None, out: Array) -> None:
        rows, places = self.projection(side, weight, bias, out)
        if places is not None:
            self.backend.take_rows(rows, places, out)

    def projection(
        self, side: int, weight: LoDTensor, bias: LoDTensor | None, out: Array
    ) -> tuple[Array, Array | None]:
        """`out`, which `multiply` fills; or the rows that are kept for tokens, and places in them."""
        right = operand(self.context, weight, 0, self.width)
        if kept := project_lookup(self.context, self.x, weight, right, bias):
            return kept
        self._lanes[side].append(Product(self.inputs[side], right, bias.rows if bias else None, out))
        return out, None

    def recurrent(self, weight: LoDTensor, transpose: bool = False) -> Packed:
        """The weight's rows that multiply the hidden state."""
        return packed_rows(self.backend, weight, self.width, self.width + self.op.size, transpose)

    def shown(self, sides: Sequence[Sequence[Array]]) -> list[LoDTensor]:
        """Each direction's inner values as outputs, directions joined."""
        return [tensor(self.backend.joined(parts, 1), self.x.levels) for parts in zip(*sides, strict=True)]

    def output_gradients(self, d_out: Array | None) -> list[Array]:
        return self.halves(self.backend.zeros(self.out.shape, self.out.dtype) if d_out is None else d_out)

    def weight_gradient(self, side: int, d_projected: Array, fed: Array, d_recalled: Array) -> Array:
        d_weight = self.backend.empty((self.width + self.op.size, d_projected.shape[1]), self.out.dtype)
        self._lanes[side] += [
            Product(self.inputs[side].T, d_projected, None, d_weight[: self.width]),
            Product(fed.T, d_recalled, None, d_weight[self.width :]),
        ]
        return d_weight

    def bias_gradient(self, side: int, d_projected: Array) -> Array:
        """The sum of the rows, as a product, so that it runs in the direction's lane."""
        d_bias = self.backend.empty((1, d_projected.shape[1]), self.out.dtype)
        self._lanes[side].append(Product(self._ones, d_projected, None, d_bias))
        return d_bias.reshape(-1)

    @cached_property
    def _ones(self) -> Array:
        return self.backend.full((self.level.total,), 1, self.out.dtype)[None]

    def finish_backward(
        self, terms: Sequence[Sequence[tuple[LoDTensor, Array]]], needed: bool
    ) -> Array | None:
        """Fill in the gradients asked for so far, and return the input's if it is needed.

        `terms` holds each direction's weights, with the gradients of what they projected.
        """
        if not needed:
            self.multiply()
            return None
        are_added = len(terms) == 2 and not self.op.separate
        d_x = self.backend.empty(self.x.shape, self.out.dtype)
        places = self.each_side(self.width) if are_added else self.halves(d_x)
        for side, place in enumerate(places):
            for index, (weight, d_gates) in enumerate(terms[side]):
                right = operand(self.context, weight, 0, self.width, transpose=True)
                self._lanes[side].append(Product(d_gates, right, place if index else None, place))
        self.multiply()
        return places[0] + places[1] if are_added else d_x

    def multiply(self) -> None:
        """Carry out the products asked for so far, each direction's on its own cores."""
        if any(self._lanes):
            self.backend.matmul_lanes(self.take_lanes())

    def take_lanes(self) -> list[list[Product]]:
        lanes, self._lanes = self._lanes, [[] for _ in self._lanes]
        return lanes


class Lstm(RnnLayer):
    """A direction's parameters are its weight and bias."""

    forget_bias: float = 1.0
    inner = ("input_gate", "candidate", "forget_gate", "output_gate", "cell")

    def infer(self, x: Variable, examples: Variable | None, *rest: Variable | None) -> list[Spec]:
        checks.floats("basic_lstm", x, *rest)
        return self._infer("basic_lstm", x, rest[:2])

    def forward(
        self,
        context: Context,
        x: LoDTensor,
        examples: LoDTensor | None,
        init_hidden: LoDTensor | None,
        init_cell: LoDTensor | None,
        *parameters: LoDTensor,
    ) -> Result:
        backend, batch = context.backend, _Batch(self, context, x, examples)
        weights, biases = parameters[0::2], parameters[1::2]
        hidden, cell = batch.initial(init_hidden), batch.initial(init_cell)
        keeps_gates = context.training or context.differentiating or self.shows_inner
        if "lstm_predict" in backend.native and not keeps_gates:
            self._predict(batch, weights, biases, hidden, cell)
            return [tensor(batch.out, x.levels), tensor(hidden), tensor(cell)], None
        sides, gates, fed = [], batch.each_side(4 * self.size), batch.each_side(self.size)
        for side, output in enumerate(batch.halves(batch.out)):
            batch.project(side, weights[side], biases[side], gates[side])
            sides.append(
                LstmDirection(
                    reverse=side == 1,
                    gates=gates[side],
                    weight=batch.recurrent(weights[side]),
                    mask=batch.masks[side],
                    hidden=hidden[side],
                    cell=cell[side],
                    output=output,
                    fed=fed[side],
                    cell_before=batch.rows(),
                )
            )
        backend.lstm_layer(
            batch.take_lanes(), batch.level, sides, self.gate, self.activation, self.forget_bias
        )
        outputs = [tensor(batch.out, x.levels), tensor(hidden), tensor(cell)]
        if self.shows_inner:
            return outputs + batch.shown(list(map(self._inner, sides))), None

        def backward(
            needs: tuple[bool, ...], d_out: Array | None, *d_lasts: Array | None
        ) -> list[Gradient | None]:
            d_hidden, d_cell = (batch.state(0.0 if d_last is None else d_last) for d_last in d_lasts)
            backs = [
                sides[side]._replace(
                    weight=batch.recurrent(weights[side], transpose=True),
                    hidden=d_hidden[side],
                    cell=d_cell[side],
                    output=d_output,
                )
                for side, d_output in enumerate(batch.output_gradients(d_out))
            ]
            backend.lstm_backward(batch.level, backs, self.gate, self.activation)
            terms = [[(weight, back.gates)] for weight, back in zip(weights, backs, strict=True)]
            gradients: list[Gradient | None] = [
                batch.initial_gradient(init_hidden, d_hidden),
                batch.initial_gradient(init_cell, d_cell),
            ]
            for side, back in enumerate(backs):
                gradients += [
                    batch.weight_gradient(side, back.gates, back.fed, back.gates),
                    batch.bias_gradient(side, back.gates),
                ]
            return [batch.finish_backward(terms, needs[0]), None, *gradients]

        return outputs, backward

    def _inner(self, side: LstmDirection) -> list[Array]:
        i, j, f, o = cut(side.gates, 1, [self.size] * 4)
        return [i, j, f, o, side.cell_before * f + i * j]

    def _predict(
        self, batch: _Batch, weights: Sequence[LoDTensor], biases: Sequence[LoDTensor], *states: Array
    ) -> None:
        sides = []
        for side, output in enumerate(batch.halves(batch.out)):
            rows, places = batch.projection(side, weights[side], biases[side], batch.rows(4))
            weight, (hidden, cell) = batch.recurrent(weights[side]), states
            sides.append(LstmPrediction(side == 1, rows, places, weight, hidden[side], cell[side], output))
        batch.multiply()
        batch.backend.lstm_predict(batch.level, sides, self.gate, self.activation, self.forget_bias)


class Gru(RnnLayer):
    """A direction's parameters: the gates' weight, the candidate's, their biases, and reset_after's bias."""

    reset_after: bool = False
    inner = ("reset_gate", "update_gate", "candidate")

    def infer(self, x: Variable, examples: Variable | None, *rest: Variable | None) -> list[Spec]:
        checks.floats("basic_gru", x, *rest)
        return self._infer("basic_gru", x, rest[:1])

    def forward(
        self,
        context: Context,
        x: LoDTensor,
        examples: LoDTensor | None,
        init_hidden: LoDTensor | None,
        *parameters: LoDTensor,
    ) -> Result:
        backend, batch, edge = context.backend, _Batch(self, context, x, examples), 2 * self.size
        gate_weights, candidate_weights, gate_biases, candidate_biases, reset_biases = (
            parameters[place::5] for place in range(5)
        )
        hidden = batch.initial(init_hidden)
        sides = []
        arrays = (batch.each_side(multiple * self.size) for multiple in (3, 1, 1))
        for side, (output, gates, fed, reset) in enumerate(
            zip(batch.halves(batch.out), *arrays, strict=True)
        ):
            batch.project(side, gate_weights[side], gate_biases[side], gates[:, :edge])
            batch.project(side, candidate_weights[side], candidate_biases[side], gates[:, edge:])
            if self.reset_after:
                reset[...] = reset_biases[side].rows if reset_biases[side] else 0
            sides.append(
                GruDirection(
                    reverse=side == 1,
                    gates=gates,
                    gate_weight=batch.recurrent(gate_weights[side]),
                    candidate_weight=batch.recurrent(candidate_weights[side]),
                    mask=batch.masks[side],
                    hidden=hidden[side],
                    output=output,
                    before=fed if batch.masks[side] is None else batch.rows(),
                    fed=fed,
                    reset=reset,
                )
            )
        backend.gru_layer(
            batch.take_lanes(), batch.level, sides, self.gate, self.activation, self.reset_after
        )
        outputs = [tensor(batch.out, x.levels), tensor(hidden)]
        if self.shows_inner:
            return outputs + batch.shown([cut(side.gates, 1, [self.size] * 3) for side in sides]), None

        def backward(
            needs: tuple[bool, ...], d_out: Array | None, d_last: Array | None
        ) -> list[Gradient | None]:
            d_hidden = batch.state(0.0 if d_last is None else d_last)
            backs = [
                sides[side]._replace(
                    gate_weight=batch.recurrent(gate_weights[side], transpose=True),
                    candidate_weight=batch.recurrent(candidate_weights[side], transpose=True),
                    hidden=d_hidden[side],
                    output=d_output,
                )
                for side, d_output in enumerate(batch.output_gradients(d_out))
            ]
            backend.gru_backward(batch.level, backs, self.gate, self.activation, self.reset_after)
            terms = []
            gradients: list[Gradient | None] = []
            for side, back in enumerate(backs):
                d_gates, d_candidate = back.gates[:, :edge], back.gates[:, edge:]
                d_biases = batch.bias_gradient(side, back.gates)
                terms.append([(gate_weights[side], d_gates), (candidate_weights[side], d_candidate)])
                recalled = (back.fed, back.reset) if self.reset_after else (back.reset, d_candidate)
                gradients += [
                    batch.weight_gradient(side, d_gates, back.fed, d_gates),
                    batch.weight_gradient(side, d_candidate, *recalled),
                    d_biases[:edge],
                    d_biases[edge:],
                    batch.bias_gradient(side, back.reset) if self.reset_after else None,
                ]
            d_x = batch.finish_backward(terms, needs[0])
            return [d_x, None, batch.initial_gradient(init_hidden, d_hidden), *gradients]

        return outputs, backward


class TopState(Op):
    """The top layer's states from (L*D, B, H), directions joined: a row for each innermost sequence of x."""

    directions: int
    reach = "past"
    lowers = True

    def infer(self, states: Variable, x: Variable) -> list[Spec]:
        return [Spec((-1, self.directions * states.width), states.dtype, checks.one_level_up(x))]

    def forward(self, context: Context, states: LoDTensor, x: LoDTensor) -> Result:
        size = states.shape[2]

        def backward(needs: tuple[bool, ...], d_out: Array) -> list[Array]:
            d_states = context.backend.zeros(states.shape, d_out.dtype)
            for side, d_state in enumerate(cut(d_out, 1, [size] * self.directions), -self.directions):
                d_states[side] = d_state
            return [d_states]

        joined = context.backend.joined(list(states.rows[-self.directions :]), 1)
        return [tensor(joined, x.levels[:-1])], backward

"""Randomly drawn programs: compiled and run again and again, against NumPy with a plan as it was written."""

import random
from unittest import mock

import numpy as np
import pytest

import lodtrain as lt
from lodtrain import backends, layers
from lodtrain.backends import native
from lodtrain.backends.cpu import Cpu
from lodtrain.graph import Op, Runner, dense, plan
from lodtrain.layers.declare import apply
from lodtrain.lod import tensor
from lodtrain.ops.loss import SoftmaxCrossEntropy

pytestmark = pytest.mark.skipif(not native.builds(), reason="there are no native kernels")

TOKENS, CLASSES = 11, 1030
BATCHES = [[3, 1, 4], [1], [2, 0, 3], [1, 1], [5], [0], [0, 0, 2], [2, 2], [], [7, 3, 9, 1, 8, 2, 6, 5]]


class Sine(Op):
    """It has no lowering, as a plug-in's op."""

    reach = "row"

    def infer(self, x):
        return [x.spec]

    def forward(self, context, x):
        return [tensor(np.sin(x.rows), x.levels)], lambda needs, d_y: [d_y * np.cos(x.rows)]


class Drawing:
    """Adds layers at random. All values are `width` wide, so any of them can share a parameter."""

    def __init__(self, seed):
        self.draw = random.Random(seed)
        self.width = self.draw.choice([2, 3, 19, 70])
        self.has_python = self.draw.random() < 0.4

    def name(self, kind):
        return f"{kind}{self.draw.randrange(3)}"

    def fc(self, parts, multiple=1):
        weight = self.name(f"w{len(parts)}{multiple}")
        bias = self.draw.choice([False, self.name(f"b{multiple}")])
        return layers.fc(parts, multiple * self.width, weight, bias)

    def vector(self):
        return layers.parameter(self.width, param_attr=self.name("vector"))

    def rowwise(self, values):
        """New values from some that have the same rows."""
        a, b, c = (self.draw.choice(values[-4:] + values) for _ in range(3))
        makers = [
            lambda: [self.draw.choice([layers.tanh, layers.gelu, layers.softplus, layers.softmax])(a)],
            lambda: [a + b, a - b * 0.5],
            lambda: [a * layers.sigmoid(b) + self.vector()],
            lambda: [a / (1 + layers.exp(layers.tanh(b)))],
            lambda: [layers.elementwise_max(a, b + 0.37)],
            lambda: [a * layers.tanh(self.vector() + self.vector())],
            lambda: [a * layers.sigmoid(layers.fc(b, 1, self.name("narrow"), False))],
            lambda: [layers.sums([a, b, c])],
            lambda: [layers.layer_norm(a, 0.1, self.name("gain"), self.name("b1"))],
            lambda: [layers.dropout(a, 0.3, self.draw.random() < 0.5)],
            lambda: [self.fc([a]), self.fc([a])],
            lambda: [self.fc([a, b, c])],
            lambda: layers.split(self.fc([a], 2), 2),
            lambda: layers.split(layers.concat([a, b], 1), 2)[::-1],
            lambda: layers.lstm_step(self.fc([a, b], 4), c),
            lambda: [layers.gru_unit(a, b, self.name("gru_w"), self.name("gru_b"))],
            lambda: [apply(Sine(), a) if self.has_python else a],
        ]
        return list(self.draw.choice(makers)())

    def cell(self, x, other, vector):
        def step(*given):
            *values, source = given
            if self.draw.random() < 0.3:
                values.append(layers.attention(source, 5, values[2])[0])
            for _ in range(self.draw.randint(1, 5)):
                values += self.rowwise(values)
            output, *nexts = (self.draw.choice(values[-3:] + values[2:4]) for _ in range(3))
            return output, [layers.tanh(nexts[0]), nexts[1] * 0.5]

        memories = [self.draw.choice([self.width, vector, self.vector()]) for _ in range(2)]
        out, lasts = layers.recurrent([x, x * x], step, memories, [vector, other], self.draw.random() < 0.5)
        return [out], lasts

    def built_in(self, x):
        depth, directions = self.draw.choice([(1, 1), (1, 2), (2, 1)])
        options = {"num_layers": depth, "bidirectional": directions == 2}
        if self.draw.random() < 0.5:
            out = layers.basic_lstm(x, None, None, self.width, name=self.name("lstm"), **options)[0]
        else:
            out = layers.basic_gru(x, None, self.width, name=self.name("gru"), **options)[0]
        return layers.split(out, directions), []

    def over_sequences(self, x, other, vector):
        """New values with a row for each of x's, and with a row a sequence."""
        pool_type = self.draw.choice(["sum", "average", "sqrt", "max", "first", "last"])
        makers = [
            lambda: self.cell(x, other, vector),
            lambda: self.cell(x, other, vector),
            lambda: self.built_in(x),
            lambda: self.built_in(x),
            lambda: ([], [layers.sequence_pool(x, pool_type)]),
            lambda: ([], [layers.attention(x, 5, self.draw.choice([None, vector]))[0]]),
            lambda: ([layers.sequence_reverse(x)], []),
            lambda: ([layers.sequence_conv(x, self.width, self.draw.randint(1, 4))], []),
            lambda: ([x * vector], []),
            lambda: ([layers.fc(layers.concat([layers.sequence_expand(vector, x), x], 1), self.width)], []),
        ]
        return self.draw.choice(makers)()

    def program(self):
        """The program, its outputs and the variables whose gradients are wanted."""
        draw, width = self.draw, self.width
        with lt.program_guard(lt.Program()) as program:
            x, row = (
                layers.data(name, [-1, width], "float32", int(name == "x"), False) for name in ("x", "row")
            )
            ids = [layers.data(name, [-1, 1], "int64", 1) for name in "ab"]
            sides = [[layers.embedding(own, [TOKENS, width], "table")] for own in ids]
            sides[0].append(x)
            vectors = [row]
            for _ in range(draw.randint(2, 8)):
                own, other = draw.sample(sides, 2)
                if draw.random() < 0.5:
                    own = draw.choice([own, vectors])
                    own += self.rowwise(own)
                else:
                    rows, pooled = self.over_sequences(*map(draw.choice, (own, other, vectors)))
                    own += rows
                    vectors += pooled
            outputs = [draw.choice([own[-1], own[-1], draw.choice(own)]) for own in (*sides, vectors)]
            if draw.random() < 0.2:
                outputs.append(apply(SoftmaxCrossEntropy(0.1), layers.fc(sides[0][-1], CLASSES), ids[0]))
            lt.append_backward(layers.sums([layers.reduce_sum(layers.softplus(own)) for own in outputs]))
        return program, outputs, [x, row, *program.parameters()]


def random_feed(generator, width):
    lengths = BATCHES[generator.integers(len(BATCHES))]
    others = lengths if generator.random() < 0.5 else generator.integers(0, 4, len(lengths)).tolist()

    def ids(own):
        return lt.LoDTensor.from_lengths(generator.integers(0, TOKENS, (sum(own), 1)), [own])

    x, row = (generator.normal(size=(rows, width)).astype("f") for rows in (sum(lengths), len(lengths)))
    return {
        "x": lt.LoDTensor.from_lengths(x, [lengths]),
        "row": tensor(row),
        "a": ids(lengths),
        "b": ids(others),
    }


def results(runner, outputs, wanted, *arguments):
    values, gradients = runner(*arguments)
    found = {f"output {place}": values[own].rows for place, own in enumerate(outputs)}
    found |= {own.name: dense(runner.backend, gradients[own]) for own in wanted if own in gradients}
    return {name: runner.backend.to_host(rows) for name, rows in found.items()}


def runs(seed, backend, keeps_forms):
    """The results of a program's runs, on batches of any size and with parameters that change in between."""
    drawing, generator, scope = Drawing(seed), np.random.default_rng(seed), lt.Scope()
    program, outputs, wanted = drawing.program()
    runners = Runner(program, backend, outputs), Runner(program, backend, outputs, wanted)
    for parameter in program.parameters():
        scope[parameter.name] = generator.normal(0, parameter.shape[0] ** -0.5, parameter.shape)
    for step in range(12):
        if generator.random() < 0.3:
            name = generator.choice(sorted(scope))
            scope[name] = scope[name] * 0.8 + 0.01
        if not keeps_forms:
            scope.changed()
        mode, feed = int(generator.choice([0, 0, 1, 2])), random_feed(generator, drawing.width)
        yield results(runners[min(mode, 1)], outputs, wanted, feed, scope, mode == 2, step)


@pytest.mark.parametrize("seed", range(8))
def test_a_compiled_program_equals_numpy(seed, monkeypatch):
    monkeypatch.delenv("LODTRAIN_KERNELS", raising=False)
    assert_equals_numpy(seed, backends.select("cpu", 1 + seed % 3))


def assert_equals_numpy(seed, backend):
    with mock.patch.multiple(plan, PASSES=[], RUN_PASSES=[]):
        expected = list(runs(seed, Cpu("numpy", 1), keeps_forms=False))
    found = list(runs(seed, backend, keeps_forms=True))
    for step, (own, wanted) in enumerate(zip(found, expected, strict=True)):
        for name in own.keys() | wanted.keys():
            scale = np.abs(wanted.get(name, 0)).max(initial=1)
            np.testing.assert_allclose(
                own.get(name, 0), wanted.get(name, 0), 0, 3e-4 * scale, False, f"{name} in run {step}"
            )

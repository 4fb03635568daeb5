"""Randomly drawn steps: the compiled loop and the one in Python, against the same layers unrolled by hand."""

import random

import numpy as np
import pytest

import lodtrain as lt
from lodtrain import layers

LENGTHS = [2, 0, 3, 1]
WIDTH = 3


def random_step(seed):
    """A step of (x, h, c, static) whose values are all WIDTH wide. Each call builds the same layers."""

    def step(*given):
        draw, values = random.Random(seed), list(given)

        def pick():
            return draw.choice(values)

        def join():
            return layers.concat([pick(), pick()], axis=1)

        def fc(parts, size=WIDTH):
            bias = draw.choice([False, f"b{len(values)}"])
            return layers.fc(parts, size, f"w{len(values)}", bias)

        makers = [
            lambda: [layers.tanh(pick())],
            lambda: [layers.scale(pick(), 0.5, 0.25)],
            lambda: [layers.rnn_memory_helper(pick())],
            lambda: [layers.elementwise_add(pick(), pick())],
            lambda: [layers.elementwise_mul(pick(), layers.sigmoid(pick()))],
            lambda: [layers.layer_norm(pick(), 0.1, "gain", "shift")],
            lambda: [layers.fc(pick(), WIDTH, "shared_w", "shift")],
            lambda: [fc([pick(), pick(), pick()])],
            lambda: [fc([pick(), join()])],
            lambda: layers.split(join(), 2),
            lambda: layers.split(fc(pick(), 2 * WIDTH), 2),
            lambda: layers.lstm_step(fc([pick(), pick()], 4 * WIDTH), pick()),
            lambda: layers.lstm_step(layers.concat([join(), join()], axis=1), pick(), 1.0),
            lambda: layers.lstm_unit(join(), pick(), pick(), 0.0, "unit_w", "unit_b"),
            lambda: [layers.gru_unit(pick(), pick(), "gru", "gru_b")],
        ]
        for _ in range(draw.randint(2, 7)):
            values += draw.choice(makers)()
        return draw.choice([values[-1], pick()]), [draw.choice(values[-3:]), pick()]

    return step


def inputs():
    generator = np.random.default_rng(0)
    counts = {"x": sum(LENGTHS)} | dict.fromkeys(["h", "c", "static"], len(LENGTHS))
    return {name: generator.normal(size=(count, WIDTH)) for name, count in counts.items()}


def results(program, outs, feed):
    """The squares of `outs` as a loss, and its gradients by name."""
    with lt.program_guard(program):
        loss = layers.sums([layers.reduce_sum(layers.elementwise_mul(it, it)) for it in outs])
        lt.append_backward(loss)
    names = [*feed, *(it.name for it in program.parameters())]
    values = lt.Executor("cpu").run(program, feed, [loss, *(f"{it}@GRAD" for it in names)], training=True)
    return dict(zip(["loss", *names], (it.rows for it in values), strict=True))


def looped(step, reverse, dtype):
    feed = inputs()
    feed["x"] = lt.LoDTensor.from_lengths(feed["x"], [LENGTHS])
    with lt.program_guard(lt.Program()) as program:
        x, h, c, static = (layers.data(it, [-1, WIDTH], dtype, int(it == "x"), False) for it in feed)
        out, lasts = layers.recurrent(x, step, [h, c], [static], reverse)
    return results(program, [out, *lasts], feed)


def unrolled(step, reverse):
    given, feed, outs = inputs(), {}, []

    def row(name, place):
        feed[f"{name} {place}"] = given[name][place : place + 1]
        return layers.data(f"{name} {place}", [-1, WIDTH], "float64", 0, False)

    with lt.program_guard(lt.Program()) as program:
        for sequence, length in enumerate(LENGTHS):
            *memories, static = (row(it, sequence) for it in ("h", "c", "static"))
            for position in range(length)[:: -1 if reverse else 1]:
                out, memories = step(row("x", sum(LENGTHS[:sequence]) + position), *memories, static)
                outs.append(out)
            outs += memories
    found = results(program, outs, feed)
    for name, rows in given.items():
        found[name] = np.concatenate([found.pop(f"{name} {place}") for place in range(len(rows))])
    return found


@pytest.mark.parametrize("seed", range(40))
def test_a_step_equals_its_layers_unrolled(seed):
    step, reverse = random_step(seed), seed % 2 == 1
    expected = unrolled(step, reverse)
    # float32 takes the tape where there are native kernels, and float64 always takes the loop.
    for dtype, tolerance in (("float64", 1e-9), ("float32", 2e-3)):
        found = looped(step, reverse, dtype)
        assert found.keys() == expected.keys()
        for name, wanted in expected.items():
            np.testing.assert_allclose(found[name], wanted, tolerance, tolerance, err_msg=f"{name}, {dtype}")


def test_a_step_inside_a_step_reads_its_own_rows_of_a_weight():
    def inner(source, h):
        def step(row, state, fixed):
            state = layers.fc([row, state, fixed], WIDTH, "w", "b", act="tanh")
            return state, [state]

        return layers.recurrent(source, step, [WIDTH], [h])[1][0]

    def step(x, h, source):
        h = inner(source, h)
        return h, [h]

    feed = {"x": lt.LoDTensor.from_lengths(inputs()["x"][:2], [[2]]), "h": inputs()["h"][:1]}
    with lt.program_guard(lt.Program()) as program:
        x, h = (layers.data(it, [-1, WIDTH], lod_level=int(it == "x")) for it in feed)
        nested, by_hand = layers.recurrent(x, step, [h], [x])[1][0], inner(x, inner(x, h))
    found, wanted = lt.Executor("cpu").run(program, feed, [nested, by_hand])
    np.testing.assert_allclose(found.rows, wanted.rows, atol=1e-6)

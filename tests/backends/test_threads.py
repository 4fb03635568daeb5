"""The thread pool changes no result, and leaves the process as it found it."""

import multiprocessing
from functools import partial

import numpy as np
import pytest

import lodtrain as lt
from lodtrain import backends, layers
from lodtrain.backends import Activation, Segment, Update, UpdateRule
from lodtrain.graph import Runner, dense

LENGTHS = [5, 0, 9, 1, 7, 9, 2, 3]


def lstm(x, size, **options):
    return layers.basic_lstm(x, None, None, size, recurrent_dropout=0.2, **options)[0]


def gru(x, size, **options):
    return layers.basic_gru(x, None, size, recurrent_dropout=0.2, **options)[0]


def own_cell(x, size):
    def step(row, h, c):
        h, c = layers.lstm_unit(row, layers.layer_norm(h), c)
        return h, [h, c]

    return layers.recurrent(x, step, [size, size])[0]


def rowwise(x, size):
    wide = layers.layer_norm(layers.dropout(layers.fc(x, 31 * size, act="tanh"), 0.3))
    return layers.concat([layers.sequence_pool(wide, it) for it in ("max", "sum")], axis=1)


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


# Threads share out sequences at the smaller size. At the larger, the weights overflow a core's cache, and
# threads share out columns.
@pytest.mark.parametrize("size", [101, 301])
@pytest.mark.parametrize(
    "build",
    [lstm, partial(lstm, bidirectional=True), gru, partial(gru, reset_after=True), own_cell, rowwise],
    ids=["lstm", "bidirectional lstm", "gru", "gru reset after", "own cell", "rowwise"],
)
def test_outputs_and_gradients_are_identical_for_any_thread_count(backend, build, size):
    program, scope = lt.Program(), lt.Scope()
    with lt.program_guard(program):
        x = layers.data("x", [-1, 19], lod_level=1, stop_gradient=False)
        out = build(x, size)
        lt.append_backward(layers.mean(layers.tanh(out)))
    feed = {"x": lt.LoDTensor.from_lengths(floats(sum(LENGTHS), 19), [LENGTHS])}

    def results(backend):
        values, gradients = Runner(program, backend, [out], [x, *program.parameters()])(feed, scope, True)
        return [values[out].rows, *(dense(backend, it) for it in gradients.values())]

    assert_same_for_any_thread_count(results)


def test_an_update_is_identical_for_any_thread_count(backend):
    gradient, rows = floats(150_001), floats(2000, 100)

    def results(backend):
        values, slots = gradient[::-1].copy(), [np.zeros_like(gradient) for _ in range(2)]
        step, norm, ids = Update(UpdateRule.adam, 0.1), np.zeros(1), np.arange(2000) * 7 % 500
        segments = [Segment(0, 100_001, step), Segment(100_001, 150_001, step, ids, rows)]
        fault = np.zeros(2, np.int64)
        backend.clip_and_update(values, gradient[:100_001], slots, segments, 1, gradient[:1], 1, fault, norm)
        return [norm, values, *slots]

    assert_same_for_any_thread_count(results)


def assert_same_for_any_thread_count(results):
    alone = results(backends.select("cpu", threads=1))
    assert all(np.isfinite(it).all() and it.any() for it in alone)
    for threads in 2, 3, 5:
        backend = backends.select("cpu", threads)
        assert backend.threads == threads
        assert [it.tobytes() for it in results(backend)] == [it.tobytes() for it in alone], threads


def test_denormals_survive_outside_the_kernels(backend):
    smallest_normal = np.full((300, 300), np.finfo(np.float32).tiny)
    backend.activate(Activation.tanh, smallest_normal, np.empty_like(smallest_normal))
    assert (smallest_normal / 4).view(np.int32).all()  # as bits, since flushing also changes comparisons


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_a_forked_child_starts_threads_of_its_own(backend):
    program, scope = lt.Program(), lt.Scope()
    with lt.program_guard(program):
        out = lstm(layers.data("x", [-1, 19], lod_level=1), 301)  # its threads wait for each other
    feed = {"x": lt.LoDTensor.from_lengths(floats(sum(LENGTHS), 19), [LENGTHS])}
    runner = Runner(program, backend, [out])
    expected = runner(feed, scope)[0][out].rows

    def compare():
        assert np.array_equal(runner(feed, scope)[0][out].rows, expected)

    child = multiprocessing.get_context("fork").Process(target=compare)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0

"""The CRF and CTC where brute force cannot follow: long sequences, huge scores, and wrong arguments."""

import numpy as np
import pytest

import lodtrain as lt
from lodtrain import backends, layers
from lodtrain.backends import native
from lodtrain.lod import Level
from tests.ops.ragged import run

LENGTHS = [90, 0, 1, 37, 150, 2]


def crf(scores, tags, transition, dtype, training=True):
    def build(x, tags):
        loss = layers.linear_chain_crf(x, tags, "w")
        return [loss, *lt.gradients(loss, x), "w@GRAD", layers.crf_decoding(x, "w")]

    scope = lt.Scope()
    scope["w"] = transition
    inputs = (lt.LoDTensor.from_lengths(it, [LENGTHS]) for it in (scores.astype(dtype), tags))
    return [it.rows for it in run(build, *inputs, scope=scope, training=training)]


def ctc(logits, labels, dtype, training=True):
    def build(x, labels):
        loss = layers.warpctc(x, labels)
        return [loss, *lt.gradients(loss, x)]

    x = lt.LoDTensor.from_lengths(logits.astype(dtype), [LENGTHS])
    return [it.rows for it in run(build, x, labels, training=training)]


def drawn(scale, transition_scale=1.0, classes=21):
    generator = np.random.default_rng(0)
    scores = generator.normal(0, scale, (sum(LENGTHS), classes)).astype(np.float32)
    transition = generator.normal(0, transition_scale, (classes + 2, classes)).astype(np.float32)
    counts = np.array(LENGTHS) // 3
    labels = lt.LoDTensor.from_lengths(generator.integers(1, 5, (counts.sum(), 1)), [counts])
    return scores, generator.integers(0, classes, (len(scores), 1)), transition, labels


@pytest.mark.parametrize("scales", [(1, 1), (200, 1), (1, 30), (100, 100), (1e6, 1e6), (1e30, 1e30)])
def test_the_crf_is_exact_at_any_scale(scales, kernels):
    scores, tags, transition, _ = drawn(*scales)
    actual, expected = (crf(scores, tags, transition, dtype) for dtype in (np.float32, np.float64))
    np.testing.assert_allclose(actual[0], expected[0], rtol=1e-5, equal_nan=False)
    for ours, exact in zip(actual[1:], expected[1:], strict=True):
        np.testing.assert_allclose(ours, exact, rtol=1e-4, atol=1e-4, equal_nan=False)


def test_minus_infinity_forbids_a_step(kernels):
    scores, tags, transition, _ = drawn(3, classes=3)
    transition[[0, 2, 3, 4], 2] = transition[2, 1] = -np.inf  # nothing leads to tag 2, and 0 not to 1
    results = crf(scores, 0 * tags, transition, np.float32)
    expected = crf(scores, 0 * tags, np.maximum(transition, -1e3), np.float64)
    for ours, exact in zip(results, expected, strict=True):
        np.testing.assert_allclose(ours, exact, rtol=1e-4, atol=1e-4, equal_nan=False)
    assert np.unique(results[-1]).tolist() == [0, 1]


@pytest.mark.parametrize("scale", [1, 30])
def test_ctc_equals_pytorch(scale, kernels):
    torch = pytest.importorskip("torch")
    logits, _, _, labels = drawn(scale)
    x = torch.tensor(logits, dtype=torch.float64, requires_grad=True)
    padded = torch.nn.utils.rnn.pad_sequence(x.log_softmax(1).split(LENGTHS))
    counts = labels.levels[0].lengths.tolist()
    expected = torch.nn.functional.ctc_loss(
        padded, torch.tensor(labels.rows[:, 0]), LENGTHS, counts, reduction="none"
    )
    expected.sum().backward()
    loss, gradient = ctc(logits, labels, np.float32)
    np.testing.assert_allclose(loss[:, 0], expected.detach(), rtol=1e-5)
    np.testing.assert_allclose(gradient, x.grad, atol=1e-5 * scale)


def test_ctc_is_finite_for_huge_logits(kernels):
    logits, _, _, labels = drawn(1e30)
    loss, gradient = ctc(logits, labels, np.float32)
    np.testing.assert_allclose(loss, ctc(logits, labels, np.float64)[0], rtol=1e-5, equal_nan=False)
    np.testing.assert_allclose(gradient.sum(axis=1), 0, atol=1e-5)


def test_a_nan_shows_in_its_own_sequences_loss_alone(kernels):
    scores, tags, transition, labels = drawn(1)
    scores[40, 7] = np.nan
    for loss, *_ in (crf(scores, 0 * tags, transition, np.float32), ctc(scores, labels, np.float32)):
        assert np.isnan(loss[:, 0]).tolist() == [True] + [False] * 5


def test_neither_the_mode_nor_the_thread_count_changes_a_bit(kernels, monkeypatch):
    scores, tags, transition, labels = drawn(2)
    results = []
    for threads, training in ((3, True), (1, False)):
        monkeypatch.setattr(backends, "usable_cores", lambda threads=threads: threads)
        results.append(
            [*crf(scores, tags, transition, np.float32, training), *ctc(scores, labels, np.float32, training)]
        )
    for first, second in zip(*results, strict=True):
        np.testing.assert_array_equal(first, second)


def sequences(rows, *lengths):
    return lt.LoDTensor.from_lengths(rows, [lengths])


X = sequences(np.zeros((3, 4), np.float32), 2, 1)


@pytest.mark.parametrize(
    ("build", "labels", "message"),
    [
        (layers.linear_chain_crf, sequences([0, 4, 0], 2, 1), "between 0 and 3"),
        (layers.linear_chain_crf, sequences([0, -1, 0], 2, 1), "between 0 and 3"),
        (layers.linear_chain_crf, sequences([0, 0, 0], 1, 2), "differ in length"),
        (layers.linear_chain_crf, sequences([[0, 0]] * 3, 2, 1), "one label a row"),
        (lambda x, _: layers.crf_decoding(x, "absent"), [0], "no parameter 'absent'"),
        (lambda x, _: layers.crf_decoding(layers.fc(x, 4, "w"), "w"), [0], r"transitions of shape \(6, 4\)"),
        (layers.warpctc, sequences([1, 4], 1, 1), "between 0 and 3"),
        (layers.warpctc, sequences([1, 0], 1, 1), "which is the blank"),
        (layers.warpctc, sequences([1, 2], 2), "2 sequences of frames and 1 of labels"),
        (layers.warpctc, [1, 2], "expected sequences"),
        (lambda x, labels: layers.warpctc(x, labels, 4), sequences([1], 1, 0), "only 4 classes"),
    ],
)
def test_wrong_labels_are_refused(build, labels, message, kernels):
    with pytest.raises(ValueError, match=message):
        run(build, X, labels)


def floats(*shape):
    return np.zeros(shape, np.float32)


@pytest.mark.parametrize("build", native.builds())
@pytest.mark.parametrize("kernel", ["crf_loss", "crf_decode", "ctc_loss"])
def test_the_native_kernels_check_every_argument(build, kernel, monkeypatch):
    monkeypatch.setenv("LODTRAIN_KERNELS", build)
    backend = backends.select("cpu")
    level, ids = Level.from_lengths([2, 1]), np.ones(3, np.int64)
    right = {
        "crf_loss": [floats(3, 4), level, floats(6, 4), ids, floats(3, 4), floats(2, 24), floats(2)],
        "crf_decode": [floats(3, 4), level, floats(6, 4), ids],
        "ctc_loss": [floats(3, 4), floats(3), level, ids, level, 0, floats(3, 4), floats(2)],
    }[kernel]
    getattr(backend, kernel)(*right)
    for place, value in enumerate(right):
        if isinstance(value, np.ndarray):
            wrongs = [value[:-1], value.astype(np.float64), None if kernel != "ctc_loss" else "text"]
        else:
            wrongs = [Level.from_lengths([2, 2]), Level(np.array([0, 4, 3])), 4, -1]
        for wrong in wrongs:
            with pytest.raises((TypeError, ValueError, AttributeError)):
                getattr(backend, kernel)(*right[:place], wrong, *right[place + 1 :])

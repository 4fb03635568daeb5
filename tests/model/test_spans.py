import itertools
import random

import numpy as np
import pytest

from lodtrain import backends
from lodtrain.lod import Level
from lodtrain.model.metrics.spans import (
    SCHEMES,
    allowed_steps,
    detect_scheme,
    mark_spans,
    span_matches,
    spans_in,
    tally_spans,
)
from lodtrain.ops.crf import best_path

TAGS = ["O", *(f"{prefix}-{kind}" for prefix in "BIES" for kind in ("X", "Y-Z"))]


def written(scheme, spans, length):
    """The one right way to write (kind, start, end) spans."""
    tags, before = ["O"] * length, None
    for kind, start, end in spans:
        prefixes = ["B", *"I" * (end - start - 1)]
        if scheme == "IOB1" and before != (kind, start):
            prefixes[0] = "I"
        if scheme == "BIOES":
            prefixes[-1] = "E" if end - start > 1 else "S"
        tags[start:end], before = [f"{prefix}-{kind}" for prefix in prefixes], (kind, end)
    return tags


def random_tags(seed, count=300):
    generator = random.Random(seed)
    return [generator.choices(TAGS, k=n % 9) for n in range(count)]


def score(true, predicted):
    flat = [list(itertools.chain(*it)) for it in (true, predicted)]
    return span_matches(tally_spans(*flat, Level.from_lengths(list(map(len, true)))))


def detected(sentences):
    names = sorted({tag for tags in sentences for tag in tags})
    ids = np.array([names.index(tag) for tags in sentences for tag in tags])
    return detect_scheme(names, ids, Level.from_lengths(list(map(len, sentences))))


def test_a_span_is_right_only_with_its_kind_start_and_end():
    true = [["B-NP", "I-NP", "B-NP", "O", "B-VP", "I-VP"], ["I-VP", "B-PP"]]
    matches = score(true, [["B-NP", "I-NP", "I-NP", "O", "I-VP", "I-VP"], ["B-VP", "B-NP"]])
    assert matches == ({"VP": 2}, {"NP": 2, "VP": 2}, {"NP": 2, "VP": 2, "PP": 1})
    assert matches.micro_f1() == pytest.approx(4 / 9)
    assert score([["O", "odd"]], [["O", "O"]]).true == {"odd": 1}


@pytest.mark.parametrize("scheme", [*SCHEMES, None])
def test_span_f1_equals_seqevals(scheme):
    seqeval = pytest.importorskip("seqeval.metrics")
    true = [written(scheme, spans_in(tags), len(tags)) if scheme else tags for tags in random_tags(0)]
    generator = random.Random(1)
    predicted = [[generator.choice([tag] * 4 + [generator.choice(TAGS)]) for tag in tags] for tags in true]
    matches = score(true, predicted)
    assert 0.5 < matches.micro_f1() < 0.9
    assert matches.micro_f1() == pytest.approx(seqeval.f1_score(true, predicted), rel=1e-12)
    report = seqeval.classification_report(true, predicted, output_dict=True)
    for kind, ours in matches.classes().items():
        assert list(ours.values()) == pytest.approx(list(report[kind].values()), rel=1e-12)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("B-NP I-NP O", True),
        ("B I", True),
        ("I-PER O", True),
        ("O", False),
        ("S E", False),
        ("B-NP NOUN", False),
        ("B- O", False),
    ],
)
def test_which_tags_mark_spans(names, expected):
    assert mark_spans(names.split()) is expected


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_scheme_is_detected_in_spite_of_a_slip(scheme):
    sentences = [written(scheme, spans_in(tags), len(tags)) for tags in random_tags(2)]
    assert detected(sentences) == (scheme, 0)
    assert detected([*sentences, ["O", "B-X" if scheme != "BIO" else "I-X"]]) == (scheme, 1)


def test_tags_that_follow_no_scheme_get_none():
    assert detected(random_tags(3))[0] is None
    assert detected([["I-X", "E-X", "O", "E-X"]] * 5)[0] is None


@pytest.mark.parametrize("scheme", SCHEMES)
def test_viterbi_finds_the_best_of_exactly_the_valid_sequences(scheme, kernels):
    allowed, paths = (
        allowed_steps(scheme, TAGS),
        np.array(list(itertools.product(range(len(TAGS)), repeat=3))),
    )
    names = [[TAGS[it] for it in path] for path in paths]
    valid = np.array([tags == written(scheme, spans_in(tags), 3) for tags in names])
    steps = allowed[2 + paths[:, :-1], paths[:, 1:]].all(axis=1)
    np.testing.assert_array_equal(allowed[0, paths[:, 0]] & steps & allowed[1, paths[:, -1]], valid)

    scores = np.random.default_rng(0).normal(0, 50, (40, 3, len(TAGS))).astype(np.float32)
    bars = np.where(allowed, 0, -np.inf).astype(np.float32)
    found = best_path(backends.select("cpu"), scores.reshape(120, -1), Level.from_lengths([3] * 40), bars)
    best = paths[valid][scores[:, np.arange(3), paths[valid]].sum(axis=2).argmax(axis=1)]
    np.testing.assert_array_equal(found.reshape(40, 3), best)

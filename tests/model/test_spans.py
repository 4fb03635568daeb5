import itertools
import random

import numpy as np
import pytest

from lodtrain import backends
from lodtrain.lod import Level, tensor
from lodtrain.model.metrics.schemes import SCHEMES, detect, read_tags
from lodtrain.model.metrics.spans import span_matches, spans_in, tally_spans
from lodtrain.ops.crf import best_path

LETTERS = {"BIO": "BI", "IO": "I", "IOB1": "BI", "IOE2": "IE", "IOE1": "IE"}
LETTERS |= {"BIOES": "BIES", "BILOU": "BILU", "BMES": "BMES", "BMEWO": "BMEW"}


def tags_of(scheme):
    return ["O", *(f"{letter}-{kind}" for letter in LETTERS[scheme] for kind in ("X", "Y-Z"))]


def spans_of(names):
    return spans_in(read_tags(names, "B-X"))


def written(scheme, spans, length):
    """The one right way to write (kind, start, end) spans."""
    tags = ["O"] * length
    starts, ends = ({(span[0], span[edge]) for span in spans} for edge in (1, 2))
    for kind, start, end in spans:
        letters = ["I"] * (end - start)
        if scheme == "BIO" or (scheme == "IOB1" and (kind, start) in ends):
            letters[0] = "B"
        if scheme == "IOE2" or (scheme == "IOE1" and (kind, end) in starts):
            letters[-1] = "E"
        if len(LETTERS[scheme]) == 4:
            first, middle, last, only = LETTERS[scheme]
            letters = [first, *middle * (end - start - 2), last] if end - start > 1 else [only]
        tags[start:end] = [f"{letter}-{kind}" for letter in letters]
    return tags


def random_tags(seed, scheme="BIOES"):
    generator = random.Random(seed)
    return [generator.choices(tags_of(scheme), k=n % 9) for n in range(300)]


def valid_tags(seed, scheme):
    return [written(scheme, spans_of(tags), len(tags)) for tags in random_tags(seed)]


def with_errors(sentences, scheme):
    generator = random.Random(1)
    return [
        [generator.choice([tag] * 4 + [generator.choice(tags_of(scheme))]) for tag in tags]
        for tags in sentences
    ]


def score(true, predicted, strict=None):
    flat = [read_tags(list(itertools.chain(*side)), "B-X") for side in (true, predicted)]
    return span_matches(tally_spans(*flat, Level.from_lengths(list(map(len, true))), SCHEMES.get(strict)))


def detected(sentences):
    names = sorted({tag for tags in sentences for tag in tags})
    ids = np.array([names.index(tag) for tags in sentences for tag in tags])
    train = tensor(ids[:, None], (Level.from_lengths(list(map(len, sentences))),))
    return detect("tags", names, train, np.bincount(ids))


def test_a_span_is_right_only_with_its_kind_start_and_end():
    true = [["B-NP", "I-NP", "B-NP", "O", "B-VP", "I-VP"], ["I-VP", "B-PP"]]
    matches = score(true, [["B-NP", "I-NP", "I-NP", "O", "I-VP", "I-VP"], ["B-VP", "B-NP"]])
    assert matches == ({"VP": 2}, {"NP": 2, "VP": 2}, {"NP": 2, "VP": 2, "PP": 1})
    assert matches.micro_f1() == pytest.approx(4 / 9)
    assert score([["O", "odd"]], [["O", "O"]]).true == {"odd": 1}


@pytest.mark.parametrize("scheme", ["BIO", "IO", "IOB1", "IOE1", "IOE2", "BIOES", None])
def test_span_f1_equals_seqevals(scheme):
    seqeval = pytest.importorskip("seqeval.metrics")
    true = valid_tags(0, scheme) if scheme else random_tags(0)
    predicted = with_errors(true, "BIOES")
    matches = score(true, predicted)
    assert 0.5 < matches.micro_f1() < 0.9
    assert matches.micro_f1() == pytest.approx(seqeval.f1_score(true, predicted), rel=1e-12)
    report = seqeval.classification_report(true, predicted, output_dict=True)
    for kind, ours in matches.classes().items():
        assert list(ours.values()) == pytest.approx(list(report[kind].values()), rel=1e-12)


@pytest.mark.parametrize(
    ("scheme", "theirs"), [("BIO", "IOB2"), ("IOE2", "IOE2"), ("BIOES", "IOBES"), ("BILOU", "BILOU")]
)
def test_strict_span_f1_equals_seqevals(scheme, theirs):
    seqeval = pytest.importorskip("seqeval.metrics")
    options = {"mode": "strict", "scheme": getattr(pytest.importorskip("seqeval.scheme"), theirs)}
    true = with_errors(valid_tags(0, scheme), scheme)
    predicted = with_errors(true[::-1], scheme)[::-1]
    strict = score(true, predicted, scheme).micro_f1()
    assert strict == pytest.approx(seqeval.f1_score(true, predicted, **options), rel=1e-12)
    assert strict != pytest.approx(score(true, predicted).micro_f1())


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_modes_agree_on_valid_tags(scheme):
    true, predicted = valid_tags(0, scheme), valid_tags(1, scheme)
    assert score(true, predicted, scheme) == score(true, predicted)
    assert score(true, predicted).micro_f1() > 0


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(
    ("form", "spell"),
    [
        ("B-X", str),
        ("B-X", str.lower),
        ("B_X", lambda tag: tag.replace("-", "_", 1)),
        ("X-B", lambda tag: tag[2:] + tag[1::-1]),
        ("X_B", lambda tag: tag[2:] + tag[1::-1].replace("-", "_")),
    ],
)
def test_each_scheme_is_detected_in_each_form(scheme, form, spell, caplog):
    sentences = valid_tags(2, scheme)
    spelled = [list(map(spell, tags)) for tags in sentences]
    assert detected(spelled) == {"form": form, "scheme": scheme}
    assert not caplog.text
    for tags, names in zip(sentences, spelled, strict=True):
        assert [span[1:] for span in spans_in(read_tags(names, form))] == [
            span[1:] for span in spans_of(tags)
        ]


@pytest.mark.parametrize(
    ("sentence", "scheme"),
    [("B I O", "BIO"), ("B M E S", "BMES"), ("b i l u o", "BILOU"), ("I-PER O", "IO"), ("E B", None)],
)
def test_bare_letters_mark_spans_too(sentence, scheme):
    assert detected([sentence.split()])["scheme"] == scheme


@pytest.mark.parametrize(
    "sentence", ["O", "S E", "S M L", "B M", "b u", "B-NP NOUN", "B- O", "A B C D E", "size_S size_M size_L"]
)
def test_other_tags_mark_no_spans(sentence, caplog):
    assert detected([sentence.split()]) == {}
    assert not caplog.text


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_scheme_is_detected_in_spite_of_a_slip(scheme, caplog):
    slip = "I-X" if scheme == "BIO" else "W-X" if scheme in ("IO", "BMES") else "S-X"
    slip = "U-X" if scheme == "BIOES" else slip
    assert detected([*valid_tags(2, scheme), ["O", slip]])["scheme"] == scheme
    assert f"{scheme} scheme, but for" in caplog.text
    assert f"such as {slip!r}" in caplog.text


def test_tags_that_follow_no_scheme_get_none(caplog):
    assert detected(random_tags(3)) == {"form": "B-X", "scheme": None}
    assert "in none of the schemes" in caplog.text


@pytest.mark.parametrize(
    ("sentences", "named"),
    [
        ([["B-X", "I-X", "O"], ["0"]], "'0' (1 token(s))."),
        ([["B", "I", "0", "0", "0"]], "'0' (3 token(s))."),
        ([["B-X", "I-X", "O", "B_X"]], "'B_X' (1 token(s))."),
        ([["B", "O"] * 100, list("1234567")], "'5' (1 token(s)) and 2 more."),
    ],
)
def test_the_few_tags_that_switch_spans_off_are_named(sentences, named, caplog):
    assert detected(sentences) == {}
    assert f"{named} So span scoring (span_f1) is off" in caplog.text


@pytest.mark.parametrize("scheme", SCHEMES)
def test_viterbi_finds_the_best_of_exactly_the_valid_sequences(scheme, kernels):
    known = tags_of(scheme)
    allowed = SCHEMES[scheme].allowed_steps(read_tags(known, "B-X"))
    paths = np.array(list(itertools.product(range(len(known)), repeat=4)))
    names = [[known[id_] for id_ in path] for path in paths]
    valid = np.array([tags == written(scheme, spans_of(tags), 4) for tags in names])
    steps = allowed[2 + paths[:, :-1], paths[:, 1:]].all(axis=1)
    np.testing.assert_array_equal(allowed[0, paths[:, 0]] & steps & allowed[1, paths[:, -1]], valid)

    scores = np.random.default_rng(0).normal(0, 50, (40, 4, len(known))).astype(np.float32)
    bars = np.where(allowed, 0, -np.inf).astype(np.float32)
    found = best_path(backends.select("cpu"), scores.reshape(160, -1), Level.from_lengths([4] * 40), bars)
    best = paths[valid][scores[:, np.arange(4), paths[valid]].sum(axis=2).argmax(axis=1)]
    np.testing.assert_array_equal(found.reshape(40, 4), best)

"""Spans written as tags, such as B-NP I-NP O: their scheme, the steps that it allows, and span F1."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from lodtrain.data import Field
from lodtrain.data.blocks import count_ids, pieces
from lodtrain.errors import log
from lodtrain.lod import Array, Level, LoDTensor, tensor
from lodtrain.model.metrics.matches import Matches

Scheme: TypeAlias = Literal["BIO", "IOB1", "BIOES"]
SCHEMES: tuple[Scheme, ...] = get_args(Scheme)

_NOISE = 0.05  # the share of spans in train that may break the scheme: real files have slips


class Tag(NamedTuple):
    prefix: str  # B begins a span, I is inside, E ends it, S is a whole one, and O is outside
    kind: str

    @classmethod
    def parse(cls, name: str) -> Tag | None:
        prefix, dash, kind = name.partition("-")
        fits = name == "O" or (prefix in ("B", "I", "E", "S") and bool(dash) == bool(kind))
        return cls(prefix, kind) if fits else None

    def continues(self, before: Tag) -> bool:
        return self.prefix in ("I", "E") and before.prefix in ("B", "I") and self.kind == before.kind


_OUTSIDE = Tag("O", "")


def mark_spans(names: Iterable[str]) -> bool:
    """Whether a set of tags is a way to write spans."""
    tags = [Tag.parse(name) for name in names]
    return None not in tags and any(tag and tag.prefix in ("B", "I") for tag in tags)


def spans_in(names: Sequence[str]) -> list[tuple[str, int, int]]:
    """Each span's kind, start and end, in any scheme or none, as the CoNLL script reads them.

    A tag that cannot continue a span begins one. A tag with no prefix is a span of its own kind.
    """
    spans: list[tuple[str, int, int]] = []
    before, tags = _OUTSIDE, {name: Tag.parse(name) or Tag("S", name) for name in set(names)}
    for position, name in enumerate(names):
        tag = tags[name]
        if tag.continues(before):
            spans[-1] = (tag.kind, spans[-1][1], position + 1)
        elif tag != _OUTSIDE:
            spans.append((tag.kind, position, position + 1))
        before = tag
    return spans


def _allows(scheme: Scheme, before: Tag, tag: Tag) -> bool:
    if scheme == "BIOES":
        return tag.continues(before) or (before.prefix in ("E", "S", "O") and tag.prefix in ("B", "S", "O"))
    # BIO has an I only inside a span. IOB1 has a B only straight after a span of its kind.
    bound = "I" if scheme == "BIO" else "B"
    return tag.prefix in ("B", "I", "O") and (tag.prefix != bound or Tag("I", tag.kind).continues(before))


def allowed_steps(scheme: Scheme, names: Sequence[str]) -> Array:
    """In the layout of a CRF's transitions: which tags may start, may end, and may follow each tag."""
    tags = [Tag.parse(name) or _OUTSIDE for name in names]
    starts, *steps = ([_allows(scheme, before, tag) for tag in tags] for before in (_OUTSIDE, *tags))
    return np.array([starts, [_allows(scheme, tag, _OUTSIDE) for tag in tags], *steps])


def _count_steps(tags: LoDTensor, count: int) -> Array:
    """How often each step occurs, in the layout of `allowed_steps`."""
    ids, level = tags.rows, tags.levels[0]
    ends = level.offsets[1:][level.lengths > 0] - 1
    rows = np.where(level.positions == 0, 0, 2 + np.roll(ids, 1))
    steps = np.bincount(np.r_[rows * count + ids, count + ids[ends]], minlength=(count + 2) * count)
    return steps.reshape(count + 2, count)


def detect_scheme(names: Sequence[str], ids: Array, level: Level) -> tuple[Scheme | None, int]:
    """The scheme that the tags follow, if any, and the number of steps that break the nearest one."""
    steps = np.sum([_count_steps(piece, len(names)) for piece in pieces(tensor(ids, (level,)))], axis=0)
    broken = {scheme: int(steps[~allowed_steps(scheme, names)].sum()) for scheme in SCHEMES}
    nearest = min(SCHEMES, key=broken.__getitem__)
    tags = [Tag.parse(name) or _OUTSIDE for name in names]
    continued = steps[2:][np.array([[tag.continues(before) for tag in tags] for before in tags])].sum()
    spans = count_ids(ids, len(names))[[tag != _OUTSIDE for tag in tags]].sum() - continued
    return nearest if broken[nearest] <= _NOISE * spans else None, broken[nearest]


def announce_scheme(field: Field, train: LoDTensor) -> Scheme | None:
    """Detect the scheme of a field that marks spans, and say what was found."""
    scheme, broken = detect_scheme(field.vocabulary.entries, train.rows[:, 0], train.levels[0])
    if scheme is None:
        log.warning(f"{field.name}: the tags mark spans, but in none of the schemes {', '.join(SCHEMES)}")
    elif broken:
        log.warning(f"{field.name}: the tags mark spans in the {scheme} scheme, but for {broken} step(s)")
    else:
        log.info(f"{field.name}: the tags mark spans in the {scheme} scheme")
    return scheme


def tally_spans(true: Sequence[str], predicted: Sequence[str], level: Level) -> Counter[tuple[str, str]]:
    """Counts by (a field of Matches, kind). A right span has the true kind, start and end."""
    counts = Counter[tuple[str, str]]()
    for rows in level.spans():
        truths, guesses = set(spans_in(true[rows])), set(spans_in(predicted[rows]))
        for role, spans in zip(Matches._fields, (truths & guesses, guesses, truths), strict=True):
            counts.update((role, kind or "span") for kind, _, _ in spans)
    return counts


def span_matches(counts: Counter[tuple[str, str]]) -> Matches:
    return Matches(
        *({kind: n for (counted, kind), n in counts.items() if counted == role} for role in Matches._fields)
    )

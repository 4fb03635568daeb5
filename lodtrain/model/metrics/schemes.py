"""The ways to write spans as tags, such as B-NP I-NP O, and finding the one that train uses."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise, product
from typing import NamedTuple

import numpy as np

from lodtrain.data.blocks import pieces
from lodtrain.errors import log
from lodtrain.lod import Array, LoDTensor

_LETTERS = "OBIMELSUW"
_NOISE = 0.05  # the share of spans in train that may break the scheme: real files have slips
_MOST_NAMED = 5


class Span(NamedTuple):
    kind: str
    start: int
    end: int


class Tag(NamedTuple):
    letter: str  # B begins a span, I or M is inside, E or L ends it, S, U or W is a whole one, O is outside
    kind: str

    def continues(self, before: Tag) -> bool:
        return self.letter in "IMEL" and before.letter in "BIM" and self.kind == before.kind


OUTSIDE = Tag("O", "")

# Where a tag's name has its letter and its kind. In each, a letter may be bare, or in lower case.
FORMS = ("B-X", "B_X", "X-B", "X_B")


def parse(name: str, form: str) -> Tag | None:
    if form.startswith("B"):
        letter, separator, kind = name.partition(form[1])
    else:
        kind, separator, letter = name.rpartition(form[1])
    letter = letter.upper()
    fits = len(letter) == 1 and letter in _LETTERS and bool(separator) == bool(kind)
    return Tag(letter, kind) if fits and not (letter == "O" and kind) else None


def read_tags(names: Sequence[str], form: str) -> list[Tag]:
    """A name that is not in the form is a span of its own kind."""
    tags = {name: parse(name, form) or Tag("S", name) for name in set(names)}
    return [tags[name] for name in names]


class Scheme(NamedTuple):
    """The letters of a span's first, middle and last token, and of a span of one token."""

    first: str
    middle: str
    last: str
    only: str
    sparing: bool = False  # whether B and E are written only where spans of one kind touch

    @property
    def letters(self) -> set[str]:
        return {self.first, self.middle, self.last, self.only, "O"}

    def write(self, spans: Sequence[Span], length: int) -> list[Tag]:
        """The one right way to tag a sequence that has these spans."""
        tags = [OUTSIDE] * length
        joints = {one.end for one, other in pairwise(spans) if (one.kind, one.end) == other[:2]}
        for kind, start, end in spans:
            inner = end - start - 2
            letters = self.only if inner < 0 else self.first + self.middle * inner + self.last
            for letter, edge in (("B", start), ("E", end)):
                if self.sparing and edge not in joints:
                    letters = letters.replace(letter, self.middle)
            tags[start:end] = [Tag(letter, kind) for letter in letters]
        return tags

    def allowed_steps(self, tags: Sequence[Tag]) -> Array:
        """In the layout of a CRF's transitions: which tags may start, may end, and may follow each tag."""
        letters = np.array([_LETTERS.index(tag.letter) for tag in (OUTSIDE, *tags)])
        kinds = np.unique([tag.kind for tag in (OUTSIDE, *tags)], return_inverse=True)[1]
        steps = _letter_steps(self)[letters[:, None], letters, (kinds[:, None] == kinds).astype(np.int8)]
        return np.vstack([steps[0, 1:], steps[1:, 0], steps[1:, 1:]])


# Where tags fit several equally well, the first is taken.
SCHEMES = {
    "BIO": Scheme("B", "I", "I", "B"),
    "IO": Scheme("I", "I", "I", "I"),
    "IOB1": Scheme("B", "I", "I", "B", sparing=True),
    "BIOES": Scheme("B", "I", "E", "S"),
    "BILOU": Scheme("B", "I", "L", "U"),
    "BMES": Scheme("B", "M", "E", "S"),
    "BMEWO": Scheme("B", "M", "E", "W"),
    "IOE2": Scheme("I", "I", "E", "E"),
    "IOE1": Scheme("I", "I", "E", "E", sparing=True),
}


@cache
def _letter_steps(scheme: Scheme) -> Array:
    """Whether the scheme ever writes a step, by its two letters and by whether their kinds are equal."""
    steps = np.zeros((len(_LETTERS), len(_LETTERS), 2), bool)
    # A step depends on at most three spans, and longer spans than these add none. "" is the bare kind.
    for kinds, size in product(product(["", "X", None], repeat=3), (1, 2, 4)):
        for lengths in product((1, size), repeat=3):
            edges = pairwise(accumulate(lengths, initial=0))
            spans = [Span(kind, *edge) for kind, edge in zip(kinds, edges, strict=True) if kind is not None]
            for before, tag in pairwise([OUTSIDE, *scheme.write(spans, sum(lengths)), OUTSIDE]):
                letters = _LETTERS.index(before.letter), _LETTERS.index(tag.letter)
                steps[*letters, int(before.kind == tag.kind)] = True
    return steps


def nearest_form(names: Sequence[str]) -> tuple[str, list[str]]:
    """The form that most names have, and the names that lack it: all, if none begins or is inside a span."""
    strays = {form: [name for name in names if not parse(name, form)] for form in FORMS}
    form = min(FORMS, key=lambda form: len(strays[form]))
    opens = any(tag.letter in "BI" for tag in read_tags(names, form))
    return form, strays[form] if opens else list(names)


def plainly_spans(names: Sequence[str]) -> bool:
    """Whether the names alone show it. Bare letters such as B, M and L are as likely to be classes."""
    return not nearest_form(names)[1] and (max(map(len, names)) > 1 or set(names) <= set("BIESO"))


def detect(field: str, names: Sequence[str], train: LoDTensor, counts: Array) -> dict[str, str | None]:
    """Say how train's tags mark spans, and return their `form` and `scheme`; nothing if they mark none.

    `counts` has the rows of each tag. Spans that follow no scheme have the scheme None.
    """
    form, strays = nearest_form(names)
    if strays:
        _warn_of_strays(field, dict(zip(names, counts.tolist(), strict=True)), strays)
        return {}
    tags, plain = read_tags(names, form), plainly_spans(names)
    steps = np.sum([_count_steps(piece, len(tags)) for piece in pieces(train)], axis=0)
    slips = {
        name: np.where(scheme.allowed_steps(tags), 0, steps)
        for name, scheme in SCHEMES.items()
        if plain or {tag.letter for tag in tags} <= scheme.letters
    }
    nearest = min(slips, key=lambda name: slips[name].sum(), default=None)
    if nearest is None or slips[nearest].sum() > _NOISE * _count_spans(tags, counts, steps):
        if not plain:
            return {}
        log.warning(
            f"{field}: the tags mark spans, but in none of the schemes {', '.join(SCHEMES)}. "
            "So there is no strict_span_f1, and a crf may predict any sequence of tags"
        )
        return {"form": form, "scheme": None}
    found = f"{field}: the tags mark spans in the {nearest} scheme"
    if broken := slips[nearest].sum():
        log.warning(f"{found}, but for {broken} step(s), such as {_commonest_step(slips[nearest], names)}")
    else:
        log.info(found)
    return {"form": form, "scheme": nearest}


def _warn_of_strays(field: str, counts: dict[str, int], strays: Sequence[str]) -> None:
    fitting, rows = len(counts) - len(strays), sum(counts[name] for name in strays)
    if fitting > 1 and (len(strays) < fitting or rows <= _NOISE * sum(counts.values())):
        named = ", ".join(f"{name!r} ({counts[name]:,} token(s))" for name in strays[:_MOST_NAMED])
        more = f" and {len(strays) - _MOST_NAMED:,} more" if len(strays) > _MOST_NAMED else ""
        log.warning(
            f"{field}: the tags would mark spans, but for {named}{more}. So span scoring (span_f1) is off, "
            "and a crf may predict any sequence of tags. Correct them to turn both on"
        )


def _count_steps(tags: LoDTensor, count: int) -> Array:
    """How often each step occurs, in the layout of `allowed_steps`."""
    ids, level = tags.rows[:, 0], tags.levels[0]
    ends = level.offsets[1:][level.lengths > 0] - 1
    rows = np.where(level.positions == 0, 0, 2 + np.roll(ids, 1))
    steps = np.bincount(np.r_[rows * count + ids, count + ids[ends]], minlength=(count + 2) * count)
    return steps.reshape(count + 2, count)


def _count_spans(tags: Sequence[Tag], counts: Array, steps: Array) -> int:
    taken = np.argwhere(steps[2:])
    continued = sum(steps[2 + before, tag] for before, tag in taken if tags[tag].continues(tags[before]))
    return int(counts[[tag != OUTSIDE for tag in tags]].sum() - continued)


def _commonest_step(steps: Array, names: Sequence[str]) -> str:
    row, column = divmod(int(steps.argmax()), len(names))
    places = ["at the start", "at the end", *(f"after {name!r}" for name in names)]
    return f"{names[column]!r} {places[row]}"

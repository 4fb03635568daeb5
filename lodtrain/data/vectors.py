"""Pretrained word vectors in the text formats of GloVe, word2vec and fastText."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lodtrain.data.numbers import LARGEST
from lodtrain.data.vocabulary import BOUNDARY, UNKNOWN, Vocabulary
from lodtrain.errors import UserError, Where, log
from lodtrain.files import Source, find, read_lines
from lodtrain.lod import Array


class Vectors(NamedTuple):
    """A float32 row for each entry of a vocabulary, which is zeros where `found` is false."""

    rows: Array
    found: Array


def read_vectors(path: str | Path, vocabulary: Vocabulary, width: int, where: object = "") -> Vectors:
    """An entry takes the vector of its own spelling, or else the first that differs from it only in case."""
    source = _only_file(path, where)
    spellings: dict[str, list[int]] = {}
    for index, entry in enumerate(vocabulary):
        spellings.setdefault(_composed(entry).lower(), []).append(index)
    rows = np.zeros((len(vocabulary), width), np.float32)
    found, exact = np.zeros((2, len(vocabulary)), bool)
    name = str(source)
    for token, line, number in _entries(source, width):
        for index in spellings.get(token.lower(), ()):
            same = token == _composed(vocabulary[index])
            if not found[index] or (same and not exact[index]):
                rows[index] = _numbers(line.rsplit(None, width)[-width:], Where(name, number))
                found[index], exact[index] = True, same
    words = np.array([entry not in (UNKNOWN, BOUNDARY) for entry in vocabulary], bool)
    covered, total = int(found[words].sum()), int(words.sum())
    if not covered:
        raise UserError(f"has a vector for none of the {total} tokens. Is it for this language?", name)
    log.info(f"{name}: vectors for {covered} of {total} tokens ({covered / total:.1%})")
    return Vectors(rows, found)


def first_words(path: str | Path, count: int, width: int, where: object = "") -> list[str]:
    """These files list the commonest words first."""
    return [token for token, _, _ in islice(_entries(_only_file(path, where), width), count)]


def _only_file(path: str | Path, where: object) -> Source:
    sources = find(path, where)
    if len(sources) > 1:
        raise UserError(f"{path} holds {len(sources)} files. Name one, such as {sources[0]}", where)
    return sources[0]


def _entries(source: Source, width: int) -> Iterator[tuple[str, str, int]]:
    """Each token, with its line and that line's number."""
    name, count, promised = str(source), 0, 0
    for number, line in enumerate(read_lines(source), 1):
        line = line.replace("\t", " ").rstrip(" ")
        if not line:
            continue
        if not count and _is_header(line, width, Where(name, number)):
            promised = int(line.split()[0])
            continue
        # Most lines are not wanted, so their numbers are not parsed. Extra spaces belong to the token.
        if count and line.count(" ") == width:
            token = line[: line.index(" ")]
        else:
            token = _token(line, width, not count, Where(name, number))
        count += 1
        yield _composed(token), line, number
    if count < promised:
        log.warning(
            f"{name}: its header promises {promised:,} vectors, and it has {count:,}. Is it complete?"
        )


def _composed(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def _is_header(line: str, width: int, where: Where) -> bool:
    parts = line.split()
    if len(parts) != 2 or not all(part.isdecimal() for part in parts) or (width == 1 and parts[1] != "1"):
        return False
    if parts[1] != str(width):
        raise _wrong_width(parts[1], width, where)
    return True


def _token(line: str, width: int, first: bool, where: Where) -> str:
    parts = [part for part in line.split(" ") if part]
    numbers = next((count for count, part in enumerate(reversed(parts[1:])) if not _is_number(part)), None)
    numbers = len(parts) - 1 if numbers is None else numbers
    if first and not numbers:
        raise UserError("expected a token and its numbers. A binary file must first be saved as text", where)
    if first and numbers != width:
        raise _wrong_width(numbers, width, where)
    if len(parts) < width or (len(parts) == width and not line.startswith(" ")):
        raise UserError(f"{numbers} numbers here and {width} above. Is the file complete?", where)
    return " ".join(parts[:-width])


def _wrong_width(found: object, width: int, where: Where) -> UserError:
    return UserError(
        f"these vectors have {found} numbers, not {width}. Set the layer's size to {found}", where
    )


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _numbers(texts: list[str], where: Where) -> list[float]:
    if all(map(_is_number, texts)) and all(abs(number) <= LARGEST for number in map(float, texts)):
        return list(map(float, texts))
    raise UserError("this vector holds something other than finite numbers", where)

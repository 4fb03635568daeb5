"""From a data file to a config that is known to load."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from lodtrain.advice.init.columns import Profile
from lodtrain.advice.init.draft import Draft
from lodtrain.advice.init.formats import Sniffed, sniff
from lodtrain.advice.init.models import choose_model, choose_training
from lodtrain.advice.init.split_files import find_train, sibling
from lodtrain.advice.init.tasks import guess_task
from lodtrain.config import parse
from lodtrain.data import DataOptions, Example, load_splits
from lodtrain.data.example import Column, Header
from lodtrain.data.readers import Request, by_extension, read_files
from lodtrain.errors import UserError, log, suggest
from lodtrain.files import find, write_bytes
from lodtrain.model import Network
from lodtrain.training import load_config

_SAMPLE_ROWS = 200_000
_FEWEST_TO_SHARE = 10


def init(data: str | Path, output: Path, target: str | None = None, overwrite: bool = False) -> str:
    """Write a config for a file, glob, folder or archive, and return its text."""
    if str(data) == "-":
        raise UserError("a config names its data, so init needs a file rather than standard input")
    if output.exists() and not overwrite:
        raise UserError("this file exists. Choose another with --output, or give --overwrite", output)
    if output.resolve() in {it.path.resolve() for it in find(data)}:
        raise UserError("this is the data. Choose another --output", output)
    with _quiet():
        draft = _draft(find_train(Path(os.path.normpath(Path(data).absolute()))), output, target)
    text = draft.as_yaml(choose_model(draft), choose_training(draft))
    write_bytes(output, text.encode())
    try:
        config = load_config(output)
        Network(config, load_splits(config.data, config.seed).fields)
    except UserError as error:
        raise UserError(f"{error}\n{output} is written, but will not train until that is mended.") from None
    return text


@contextmanager
def _quiet() -> Iterator[None]:
    """The notices about a file come once, when the finished config reads it."""
    before, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = before


def _draft(train: Path, output: Path, target: str | None) -> Draft:
    sniffed = sniff(find(train))
    rows = list(islice(_read(train, sniffed, sniffed.columns), _SAMPLE_ROWS))
    present = [it for it in sniffed.columns if rows[0].header.matches(it)]
    columns = [Profile(it, [row[it] for row in rows]) for it in present]
    chosen = None if target is None else _named(target, columns, train)
    draft = Draft({"root": "", "train": "", "valid": 0.1})
    draft.reasons["data.valid"] = "a share of train"
    if by_extension(train.name) != sniffed.format:
        draft.data["format"] = sniffed.format
    draft.data |= sniffed.options
    try:
        guess_task(draft, sniffed.format, columns, chosen)
    except UserError as error:
        raise UserError(str(error), train) from None
    if draft.size < _FEWEST_TO_SHARE:
        draft.set("valid", None, "too few examples to hold any out")
    _place(draft, {"train": train} | _siblings(draft, train, sniffed), output)
    return draft


def _read(path: Path, sniffed: Sniffed, columns: Sequence[Column]) -> Iterator[Example]:
    """The rows, through the readers that training uses. No field is made of them, so any type will do."""
    fields = {f"f{index}": {"type": "tokens", "column": it} for index, it in enumerate(columns)}
    plain = {"train": str(path), "format": sniffed.format, "fields": fields, **sniffed.options}
    return read_files([path], Request(parse(plain, DataOptions, str(path)), list(columns)))


def _named(target: str, columns: Sequence[Profile], train: Path) -> Profile:
    names = [str(it.column) for it in columns]
    found = Header(names).matches(target)
    if not found:
        raise UserError(f"there is no column {target!r} to be the target. {suggest(target, names)}", train)
    return columns[found[0]]


def _siblings(draft: Draft, train: Path, sniffed: Sniffed) -> dict[str, Path]:
    target = draft.fields[draft.target].get("column", draft.target)
    found = {}
    for split in ("valid", "test"):
        if path := sibling(train, split):
            try:
                next(_read(path, sniffed, sniffed.columns if "header" in sniffed.options else [target]))[
                    target
                ]
            except UserError:
                draft.remarks.append(f"{path.name} is not the {split} split: it has no column {target!r}.")
            else:
                found[split] = path
                draft.reasons[f"data.{split}"] = "found by its name"
    return found


def _place(draft: Draft, paths: dict[str, Path], output: Path) -> None:
    """Paths are relative where the data is near the config, so that the two can move together."""
    root = Path(os.path.commonpath([it.parent for it in paths.values()]))
    while not root.is_dir():
        root = root.parent
    relative = os.path.relpath(root.resolve(), output.absolute().parent.resolve())
    is_far = relative.startswith("../../")
    splits = {"valid": draft.data["valid"]} | {key: str(it.relative_to(root)) for key, it in paths.items()}
    first = {} if relative == "." else {"root": str(root) if is_far else relative}
    first |= {key: splits[key] for key in ("train", "valid", "test") if key in splits}
    draft.data = first | {key: it for key, it in draft.data.items() if key not in (*first, "root")}

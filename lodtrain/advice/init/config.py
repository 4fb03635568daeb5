"""From a data file to a config that is known to load."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from lodtrain.advice.init.columns import Profile
from lodtrain.advice.init.draft import Draft
from lodtrain.advice.init.models import choose_model, choose_training
from lodtrain.advice.init.split_files import find_train, sibling
from lodtrain.advice.init.tasks import guess_task
from lodtrain.config import parse
from lodtrain.data import DataOptions, Example, load_splits
from lodtrain.data.example import Column, Header
from lodtrain.data.readers import Description, Reader, Request, by_extension, describe, read_files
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
    if output.resolve() in {source.path.resolve() for source in find(data)}:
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
    reader, description = describe(find(train))
    columns = _profiles(train, reader, description)
    chosen = None if target is None else _named(target, columns, train)
    draft = Draft({"root": "", "train": "", "valid": 0.1})
    draft.reasons["data.valid"] = "a share of train"
    if by_extension(train.name) is not reader:
        draft.data["format"] = reader.name
    draft.data |= description.options
    try:
        guess_task(draft, reader.name, columns, chosen)
    except UserError as error:
        raise UserError(str(error), train) from None
    if draft.size < _FEWEST_TO_SHARE:
        draft.set("valid", None, "too few examples to hold any out")
    _place(draft, {"train": train} | _siblings(draft, train, reader, description), output)
    return draft


def _profiles(train: Path, reader: Reader, description: Description) -> list[Profile]:
    rows = list(islice(_read(train, reader, description, description.columns), _SAMPLE_ROWS))
    profiles = [Profile(column, [row[column] for row in rows]) for column in description.columns]
    for profile in profiles:
        if profile.column in description.types:
            profile.kind = description.types[profile.column]
    return profiles


def _read(
    path: Path, reader: Reader, description: Description, columns: Sequence[Column]
) -> Iterator[Example]:
    """The rows, through the readers that training uses. No field is made of them, so any type will do."""
    fields = {f"f{index}": {"type": "tokens", "column": column} for index, column in enumerate(columns)}
    plain = {"train": str(path), "format": reader.name, "fields": fields, **description.options}
    return read_files([path], Request(parse(plain, DataOptions, str(path)), list(columns)))


def _named(target: str, columns: Sequence[Profile], train: Path) -> Profile:
    names = [str(profile.column) for profile in columns]
    found = Header(names).matches(target)
    if not found:
        raise UserError(f"there is no column {target!r} to be the target. {suggest(target, names)}", train)
    return columns[found[0]]


def _siblings(draft: Draft, train: Path, reader: Reader, description: Description) -> dict[str, Path]:
    target = draft.fields[draft.target].get("column", draft.target)
    # Without names, only a row's width shows that the target is there.
    needed = description.columns if "header" in description.options else [target]
    found = {}
    for split in ("valid", "test"):
        if path := sibling(train, split):
            try:
                first = next(_read(path, reader, description, needed))
                first.header.index(target, first.where)
            except UserError:
                draft.remarks.append(f"{path.name} is not the {split} split: it has no column {target!r}.")
            else:
                found[split] = path
                draft.reasons[f"data.{split}"] = "found by its name"
    return found


def _place(draft: Draft, paths: dict[str, Path], output: Path) -> None:
    """Paths are relative where the data is near the config, so that the two can move together."""
    root = Path(os.path.commonpath([path.parent for path in paths.values()]))
    while not root.is_dir():
        root = root.parent
    relative = os.path.relpath(root.resolve(), output.absolute().parent.resolve())
    is_far = relative.startswith("../../")
    splits = {"valid": draft.data["valid"]} | {
        key: str(path.relative_to(root)) for key, path in paths.items()
    }
    first = {} if relative == "." else {"root": str(root) if is_far else relative}
    first |= {key: splits[key] for key in ("train", "valid", "test") if key in splits}
    draft.data = first | {key: value for key, value in draft.data.items() if key not in (*first, "root")}

"""From a data file to a config that is known to load."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lodtrain.advice.init import series
from lodtrain.advice.init.choice import choose_task
from lodtrain.advice.init.columns import Profile
from lodtrain.advice.init.draft import Draft
from lodtrain.advice.init.fields import add_pretrained
from lodtrain.advice.init.flags import Flags
from lodtrain.advice.init.models import choose_model, choose_training
from lodtrain.advice.init.sample import Sample
from lodtrain.advice.init.source import DataFiles
from lodtrain.advice.init.split_files import find_train, sibling
from lodtrain.advice.init.wide import widen
from lodtrain.data import load_splits
from lodtrain.data.example import listed
from lodtrain.errors import UserError, log
from lodtrain.files import find, write_bytes
from lodtrain.model import Network
from lodtrain.training import load_config

_FEWEST_TO_SHARE, _ENOUGH_VALID = 10, 400  # examples
_LEAST_SHARE, _USUAL_SHARE = 0.05, 0.1


def init(data: str | Path, output: Path, flags: Flags, overwrite: bool = False) -> str:
    """Write a config for a file, glob, folder or archive, and return its text."""
    if str(data) == "-":
        raise UserError("a config names its data, so init needs a file rather than standard input")
    if output.exists() and not overwrite:
        raise UserError("this file exists. Choose another with --output, or give --overwrite", output)
    if output.resolve() in {source.path.resolve() for source in find(data)}:
        raise UserError("this is the data. Choose another --output", output)
    with _quiet():
        draft = _draft(find_train(Path(os.path.normpath(Path(data).absolute()))), output, flags)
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


def _draft(train: Path, output: Path, flags: Flags) -> Draft:
    files = DataFiles(train, flags)
    flags = widen(files, flags)
    sample = Sample(files, flags)
    task, remarks = choose_task(sample)
    draft = Draft({"valid": _USUAL_SHARE} | files.options, size=sample.rows, remarks=remarks + files.remarks)
    draft.reasons |= {
        "data.valid": "a share of train",
        "data.format": f"by its content. {files.reader.__doc__}",
        "data.header": "the first row looks like the others",
        "data.wide": "the columns that hold a row's series",
        "data.pattern": "each line seems to have a label",
    }
    if sample.decimal:
        draft.set_data("decimal", sample.decimal, "some columns show it, so 2.500 in the others is 2500")
    try:
        task.write(draft)
        if flags.pretrained is not None:
            add_pretrained(draft, flags.pretrained)
    except UserError as error:
        raise UserError(str(error), train) from None
    _note_left_out(draft, sample)
    if sample.is_partial:
        draft.remarks.append(f"Guesses and counts come from the first {sample.rows:,} rows.")
    if draft.size < _FEWEST_TO_SHARE and "window" not in draft.data:
        draft.set_data("valid", None, "too few examples to hold any out")
    elif (
        draft.shortcut and "window" not in draft.data
    ):  # a text model gains from each example, and chooses little on valid
        draft.data["valid"] = min(max(round(_ENOUGH_VALID / draft.size, 2), _LEAST_SHARE), _USUAL_SHARE)
    series.adapt(draft, sample)
    _place(draft, {"train": train} | _siblings(draft, files, task.target), output)
    return draft


def _note_left_out(draft: Draft, sample: Sample) -> None:
    names_by_reason: dict[str, list[str]] = {}
    for column in sample.columns:
        if column not in draft.used:
            by_kind = "mostly empty" if column.is_mostly_empty else str(column.kind)
            names_by_reason.setdefault(draft.left_out.get(column, by_kind), []).append(str(column))
    for name, reason in sample.files.description.left_out.items():
        names_by_reason.setdefault(reason, []).append(name)
    draft.remarks += [f"Left out {', '.join(names)}: {reason}." for reason, names in names_by_reason.items()]


def _siblings(draft: Draft, files: DataFiles, target: Profile) -> dict[str, Path]:
    # Without names, only a row's width shows that the target is there.
    needed = files.description.columns if "header" in files.options else [target.column]
    found = {}
    for split in ("valid", "test"):
        if path := sibling(files.train, split):
            try:
                first = next(files.read(path, needed))
                first.header.index(target.column, first.where)
            except UserError:
                draft.remarks.append(f"{path.name} is not the {split} split: it lacks {target}.")
            else:
                if _lacks_windows(draft, files, path):
                    draft.remarks.append(
                        f"{path.name} is not the {split} split: its series are shorter than a window. If "
                        f"they continue train's, add its rows to train, and set {split} to {{last: N}}."
                    )
                    continue
                found[split] = path
                draft.reasons[f"data.{split}"] = "found by its name"
    return found


def _lacks_windows(draft: Draft, files: DataFiles, path: Path) -> bool:
    if not (window := draft.data.get("window")):
        return False
    needed = window.get("min_length", window["length"]) + window.get("horizon", 0)
    ids, sizes = listed(draft.data.get("group_by", [])), Counter[str]()
    with suppress(UserError):
        for row in files.read(path, ids or files.description.columns[-1:]):
            sizes[key := str([row[column] for column in ids])] += 1
            if sizes[key] == needed:
                return False
    return True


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
    draft.data = first | {key: value for key, value in draft.data.items() if key not in first}

"""Reading a checkpoint, which is untrusted data, and naming the cause when it cannot be read."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from lodtrain.checkpoint.contents import (
    BEST,
    DTYPES,
    FORMAT,
    LAST,
    MAX_HEADER_BYTES,
    METADATA_KEY,
    Checkpoint,
    Digest,
)
from lodtrain.errors import UserError, log, suggest

_SECTIONS = {"config": dict, "fields": dict, "training": dict, "parameters": list, "sha256": str}
# lodtrain 0.1.0 stored none. Its vocabularies hold a written list's brackets, so such a cell must stay text.
_FIRST_CONVENTIONS = {"written_lists": False}
_LOOKALIKES = {
    b"version https://git-lfs": "this is a Git LFS pointer, not the checkpoint. Run `git lfs pull`.",
    b"PK\x03\x04": "this is a zip archive or a PyTorch file, not a lodtrain checkpoint.",
}


def load(path: str | Path, resume: bool = False) -> Checkpoint:
    """The checkpoint in a file, or a run folder's best. Resume tensors are kept only if asked for."""
    try:
        file = _locate(Path(path))
        _check_start(file)
        return _read(file, resume)
    except OSError as error:
        raise UserError(f"cannot be read: {error.strerror or error}.", path) from None
    except MemoryError:
        raise UserError("does not fit in the memory that is free.", path) from None


def _locate(path: Path) -> Path:
    if path.is_file():
        return path
    if not path.exists():
        beside = sorted(entry.name for entry in path.parent.iterdir()) if path.parent.is_dir() else []
        raise UserError(f"there is no such checkpoint or run folder. {suggest(path.name, beside)}", path)
    if (path / BEST).is_file():
        return path / BEST
    if (path / LAST).is_file():
        log.warning(f"{path}: there is no {BEST} yet, so {LAST} is used.")
        return path / LAST
    raise UserError(f"holds neither {BEST} nor {LAST}. Name a run folder or a checkpoint file.", path)


def _check_start(file: Path) -> None:
    with file.open("rb") as stream:
        start = stream.read(32)
    for mark, message in _LOOKALIKES.items():
        if start.startswith(mark):
            raise UserError(message, file)
    if len(start) <= 8:
        raise _truncated(file, None)
    if start[8:9] != b"{":
        raise UserError("this is not a safetensors file. Name a run folder or a checkpoint file.", file)
    if (length := int.from_bytes(start[:8], "little")) > MAX_HEADER_BYTES:
        raise _damaged(file, f"its header claims {length:,} bytes; the limit is {MAX_HEADER_BYTES >> 20} MiB")


def _read(file: Path, resume: bool) -> Checkpoint:
    tensors = {}
    try:
        # This refuses shapes and offsets that do not tile the file exactly, before any tensor is allocated.
        with safe_open(file, "np", backend="pread") as stored:
            metadata = _metadata(file, (stored.metadata() or {}).get(METADATA_KEY))
            stated = metadata.pop("sha256")
            digest = Digest(metadata)
            for name in sorted(stored.keys()):
                if (dtype := stored.get_slice(name).get_dtype()) not in DTYPES.values():
                    raise _damaged(file, f"tensor {name!r} is of type {dtype}, which lodtrain never writes")
                array = stored.get_tensor(name)
                digest.add(name, array)
                if resume or "@" not in name:
                    tensors[name] = array
    except SafetensorError as error:
        raise _diagnosis(file, error) from None
    except (ValueError, RecursionError):
        raise _damaged(file, "its metadata cannot be parsed") from None
    if stated != str(digest):
        raise _damaged(file, "its contents do not match its SHA-256")
    names = metadata["parameters"]
    if sorted(names, key=str) != [name for name in tensors if "@" not in name]:
        raise _damaged(file, "its tensors are not the parameters that it lists")
    parameters = {name: tensors.pop(name) for name in names}
    conventions = metadata.get("conventions", _FIRST_CONVENTIONS)
    return Checkpoint(
        metadata["config"], metadata["fields"], parameters, metadata["training"], tensors, conventions, file
    )


def _metadata(file: Path, text: str | None) -> dict[str, Any]:
    if text is None:
        raise UserError("this safetensors file has no lodtrain metadata, so it describes no model.", file)
    metadata = json.loads(text)
    version = metadata.get("format") if isinstance(metadata, dict) else None
    if isinstance(version, int) and version > FORMAT:
        message = f"has format {version}, and this version reads up to format {FORMAT}. Upgrade lodtrain."
        raise UserError(message, file)
    if version != FORMAT or not all(isinstance(metadata.get(key), kind) for key, kind in _SECTIONS.items()):
        raise _damaged(file, "its metadata is incomplete")
    return dict(metadata)


def _diagnosis(file: Path, error: Exception) -> UserError:
    """Tell a file that was cut short from one that is damaged otherwise."""
    size = file.stat().st_size
    with file.open("rb") as stream:
        length = int.from_bytes(stream.read(8), "little")
        header = stream.read(min(length, MAX_HEADER_BYTES))
    if len(header) < length:
        return _truncated(file, None)
    try:
        ends = [
            entry["data_offsets"][1] for name, entry in json.loads(header).items() if name != "__metadata__"
        ]
        expected = 8 + length + int(max(ends))
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        expected = 0
    return _truncated(file, expected) if size < expected else _damaged(file, f"{error!s:.200}")


def _truncated(file: Path, expected: int | None) -> UserError:
    extent = f" of {expected:,}" if expected else ", inside its header"
    message = f"is truncated: it ends after {file.stat().st_size:,} bytes{extent}. Copy or download it again."
    return UserError(message, file)


def _damaged(file: Path, cause: str) -> UserError:
    return UserError(f"is damaged: {cause}. Copy it again, or use another checkpoint of the run.", file)

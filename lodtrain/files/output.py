"""Writing that a crash, a full disk or a second run cannot turn into lost work."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from lodtrain.errors import UserError

_PARTIAL = ".lodtrain-partial"


def write_bytes(path: str | Path, data: bytes | Iterable[bytes | memoryview]) -> None:
    """Write, fsync, rename: at any moment the file holds either all its old bytes or all the new ones.

    `data` may come in chunks, which are not joined in memory.
    """
    target, chunks = Path(path), [data] if isinstance(data, bytes) else data
    try:
        if target.exists() and not target.is_file():
            with target.open("wb") as file:  # a pipe or a device, which a rename would replace
                file.writelines(chunks)
        else:
            _replace(Path(os.path.realpath(target)), chunks)
    except OSError as error:
        raise UserError(f"cannot be written: {error.strerror or error}.", path) from None


def _replace(target: Path, chunks: Iterable[bytes | memoryview]) -> None:
    partial = target.with_name(f".{os.urandom(6).hex()}{_PARTIAL}")
    try:
        with partial.open("xb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    # This makes the rename itself durable, on the file systems that allow it.
    with suppress(OSError), _descriptor(target.parent) as folder:
        os.fsync(folder)


@contextmanager
def lock_folder(path: str | Path) -> Iterator[None]:
    """Create a folder if need be, and keep other runs out. A kill frees the lock."""
    import fcntl

    folder = Path(path)
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context(_descriptor(folder)), fcntl.LOCK_EX | fcntl.LOCK_NB)
            (folder / _PARTIAL).touch()  # an unwritable folder fails now, not at the first save
            for leftover in folder.glob(f"*{_PARTIAL}"):
                leftover.unlink()
        except BlockingIOError:
            raise UserError("another run is using this folder. Wait, or choose another.", path) from None
        except OSError as error:
            raise UserError(f"cannot write to this folder: {error.strerror or error}.", path) from None
        yield


@contextmanager
def _descriptor(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)

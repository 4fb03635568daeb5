"""Writing that a crash, a full disk or a second run cannot turn into lost work."""

from __future__ import annotations

import math
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from lodtrain.errors import UserError

_PARTIAL = ".lodtrain-partial"
_LOCK = ".lodtrain-lock"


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


def check_room(path: Path, size: int) -> float:
    """Refuse a size that `write_bytes` would fail on, and return the bytes that are free."""
    try:
        with tempfile.TemporaryFile(dir=path.parent) as file:
            file.truncate(size)  # This takes no space, but meets any limit on a file's size.
        disk = shutil.disk_usage(path.parent)
    except OSError as error:
        raise UserError(f"cannot be written: {error.strerror or error}.", path) from None
    if not disk.total:  # Some network file systems state no sizes.
        return math.inf
    if size > disk.free:
        raise UserError(f"cannot be written: it takes {size:,} bytes, and {disk.free:,} are free.", path)
    return disk.free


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
    """Create a folder if need be, and keep other runs out. A kill frees the lock.

    The lock's file is removed at the end, and so is a new folder in which nothing was written.
    """
    from filelock import FileLock, Timeout

    folder = Path(path)
    lock_file = folder / _LOCK

    def check_still_linked(descriptor: int) -> None:
        # On NFS, filelock cannot tell that a run which has just ended removed the file that it opened.
        if not (lock_file.exists() and os.path.samestat(os.fstat(descriptor), lock_file.stat())):
            raise Timeout(str(lock_file))

    with ExitStack() as stack:
        try:
            if not folder.exists():
                stack.callback(_try_to, folder.rmdir)
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(lock_file, blocking=False, on_acquired=check_still_linked))
            stack.callback(_try_to, lock_file.unlink)  # this runs first, while the lock is still held
            (folder / _PARTIAL).touch()  # an unwritable folder fails now, not at the first save
            for leftover in folder.glob(f"*{_PARTIAL}"):
                leftover.unlink()
        except Timeout:
            raise UserError("another run is using this folder. Wait, or choose another.", path) from None
        except OSError as error:
            raise UserError(f"cannot write to this folder: {error.strerror or error}.", path) from None
        yield


def _try_to(remove: Callable[[], None]) -> None:
    with suppress(OSError):
        remove()


@contextmanager
def _descriptor(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)

"""The files of `data.download`: fetched into the cache on first use, and held to their SHA-256."""

from __future__ import annotations

import hashlib
import io
import logging
import zipfile
import zlib
from functools import cache
from pathlib import Path

from lodtrain.data.options import DataOptions, Remote, cache_folder
from lodtrain.errors import UserError, log, suggest
from lodtrain.files import write_bytes

_TIMEOUT_SECONDS = 30.0  # for connecting, and for each read
_CHUNK_BYTES = 1 << 16


def provide_files(options: DataOptions) -> None:
    """Complete the cache. If `root` is the user's own copy, only compare it.

    Call this for a config alone. The addresses in a checkpoint are a stranger's, and are never opened.
    """
    if not options.download:
        return
    is_cache = options.root == cache_folder(options.download)
    fetch = cache(_fetch)  # several files may be members of one archive
    for name, remote in options.download.items():
        path = options.root / name
        found = _digest(path)
        if found == remote.sha256:
            continue
        if is_cache:
            try:
                _save(path, _verified(fetch(remote.url), remote))
            except _Failure as failure:
                raise remote.error(
                    f"cannot download {remote.url}: {failure}. "
                    f"Try again, or point data.root at a folder that holds {name}"
                ) from None
        elif found:
            log.warning(f"{path} differs from the file that data.download names: its SHA-256 is {found}")


class _Failure(Exception):
    """Why an address did not give its file."""


def _digest(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def _fetch(url: str) -> bytes:
    # Imported here, since few runs need them and they are slow to load.
    from http.client import HTTPException
    from urllib.error import HTTPError, URLError
    from urllib.request import urlopen

    from tqdm import tqdm

    log.info(f"Downloading {url}")
    content = io.BytesIO()
    hidden = None if log.isEnabledFor(logging.INFO) else True  # None: shown on a terminal
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            size = getattr(response, "length", None)
            with tqdm(total=size, unit="B", unit_scale=True, leave=False, disable=hidden) as bar:
                while chunk := response.read1(_CHUNK_BYTES):
                    bar.update(content.write(chunk))
    except HTTPError as error:
        error.close()
        raise _Failure(f"the server answered {error.code} {error.reason}") from None
    except (OSError, HTTPException, ValueError) as error:
        cause = error.reason if isinstance(error, URLError) else error
        if isinstance(cause, TimeoutError):
            raise _Failure(f"the server was silent for {_TIMEOUT_SECONDS:g} seconds") from None
        raise _Failure(getattr(cause, "strerror", None) or cause) from None
    if size and content.tell() < size:
        raise _Failure(f"the connection closed after {content.tell():,} of {size:,} bytes")
    return content.getvalue()


def _verified(content: bytes, remote: Remote) -> bytes:
    if remote.member is None:
        _compare(hashlib.sha256(content).hexdigest(), remote)
        return content
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if remote.member not in archive.namelist():
                hint = suggest(remote.member, archive.namelist())
                raise remote.error(f"{remote.url} has no such member. {hint}", "member")
            # Hashed in pieces first, so that a wrong member cannot unpack into all of memory.
            with archive.open(remote.member) as member:
                digest = hashlib.sha256()
                while chunk := member.read(_CHUNK_BYTES):
                    digest.update(chunk)
            _compare(digest.hexdigest(), remote)
            return archive.read(remote.member)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise _Failure(f"it is not a readable zip archive ({error})") from None


def _compare(found: str, remote: Remote) -> None:
    if found != remote.sha256:
        raise _Failure(f"what arrived has SHA-256 {found}, and the config expects {remote.sha256}")


def _save(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"cannot make the cache folder: {error.strerror}. Set XDG_CACHE_HOME to another place",
            path.parent,
        ) from None
    write_bytes(path, content)

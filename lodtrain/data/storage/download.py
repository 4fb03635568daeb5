"""The files of `data.download`: fetched into the cache on first use, and held to their SHA-256."""

from __future__ import annotations

import hashlib
import logging
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from lodtrain.data.options import DataOptions, Remote, cache_folder
from lodtrain.errors import UserError, log, suggest
from lodtrain.files import write_bytes

_TIMEOUT_SECONDS = 30.0  # for connecting, and for each read
_RETRIES = 2
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)  # the HTTP errors that are worth another try
_CHUNK_BYTES = 1 << 16


def provide_files(options: DataOptions) -> None:
    """Complete the cache. If `root` is the user's own copy, only compare it.

    Call this for a config alone. The addresses in a checkpoint are a stranger's, and are never opened.
    """
    if not options.download:
        return
    digests = {name: _digest(options.root / name) for name in options.download}
    wrong = {name: remote for name, remote in options.download.items() if digests[name] != remote.sha256}
    if wrong and options.root == cache_folder(options.download):
        _complete(options.root, wrong)
        return
    for name in filter(digests.get, wrong):
        path = options.root / name
        log.warning(f"{path} differs from the file that data.download names: its SHA-256 is {digests[name]}")


class _DownloadError(Exception):
    """Why an address did not give its file."""


def _digest(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def _complete(root: Path, files: Mapping[str, Remote]) -> None:
    try:
        for name in files:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".download-", dir=root)
    except OSError as error:
        message = f"cannot make the cache folder: {error.strerror}. Set XDG_CACHE_HOME to another place"
        raise UserError(message, root) from None
    with scratch as folder:
        for name, remote in files.items():
            try:
                with _open_wanted(_fetch(remote.url, Path(folder)), remote) as file:
                    _save(file, root / name, remote.sha256)
            except _DownloadError as failure:
                raise remote.error(
                    f"cannot download {remote.url}: {failure}. "
                    f"Try again, or point data.root at a folder that holds {name}"
                ) from None


def _fetch(url: str, folder: Path) -> Path:
    """The address's content, as a file in `folder`. Members of one archive share one download."""
    import pooch  # late, since few runs need it and it is slow to load

    def silence(record: logging.LogRecord) -> bool:
        return False

    # pooch is given no digest, since a config states that of a member and not of its archive.
    name = hashlib.sha256(ascii(url).encode()).hexdigest()
    store = pooch.Pooch(folder, "", {name: None}, {name: url}, retry_if_failed=_RETRIES)
    pooch.get_logger().addFilter(silence)  # it would print past --quiet
    try:
        return Path(store.fetch(name, downloader=_attempt))
    except (OSError, ValueError) as error:
        raise _DownloadError(_cause(error)) from None
    finally:
        pooch.get_logger().removeFilter(silence)


def _attempt(url: str, output: str, store: object) -> None:
    """One try. pooch repeats it after an error of `requests`, but not after a `_DownloadError`."""
    import pooch
    import requests
    from tqdm import tqdm

    def keep_packed(response: requests.Response, **_: object) -> None:
        # Some servers call a .gz file an encoding, and unpacking it would change its SHA-256.
        response.raw.headers.discard("Content-Encoding")

    log.info(f"Downloading {url}")
    hidden = None if log.isEnabledFor(logging.INFO) else True  # None shows the bar only on a terminal
    # pooch sets the true total, and takes a bar without one for no bar.
    with tqdm(total=1, unit="B", unit_scale=True, leave=False, disable=hidden) as bar:
        request = {"headers": {"Accept-Encoding": "identity"}, "hooks": {"response": keep_packed}}
        try:
            pooch.HTTPDownloader(bar, _CHUNK_BYTES, timeout=_TIMEOUT_SECONDS, **request)(url, output, store)
        except requests.HTTPError as error:
            if error.response is not None and error.response.status_code in _PASSING_STATUSES:
                raise
            raise _DownloadError(_cause(error)) from None
        except requests.exceptions.InvalidURL as error:
            raise _DownloadError(f"the address is not valid ({error})") from None


def _cause(error: BaseException) -> str:
    """What went wrong, without the layers that `requests` wraps around it."""
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code} {response.reason}"
    while inner := error.__cause__ or error.__context__:
        error = inner
    if isinstance(error, TimeoutError):
        return f"the server was silent for {_TIMEOUT_SECONDS:g} seconds"
    if isinstance(received := getattr(error, "partial", None), int):
        return (
            f"the connection closed after {received:,} of {received + getattr(error, 'expected', 0):,} bytes"
        )
    return getattr(error, "strerror", None) or str(error)


@contextmanager
def _open_wanted(download: Path, remote: Remote) -> Iterator[IO[bytes]]:
    if remote.member is None:
        with download.open("rb") as file:
            yield file
        return
    try:
        with zipfile.ZipFile(download) as archive:
            if remote.member not in archive.namelist():
                hint = suggest(remote.member, archive.namelist())
                raise remote.error(f"{remote.url} has no such member. {hint}", "member")
            with archive.open(remote.member) as member:
                yield member
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise _DownloadError(f"it is not a readable zip archive ({error})") from None


def _save(file: IO[bytes], path: Path, expected: str) -> None:
    # The digest comes first, so that a wrong member cannot fill the disk as it unpacks.
    digest = hashlib.sha256()
    read = partial(file.read, _CHUNK_BYTES)
    for chunk in iter(read, b""):
        digest.update(chunk)
    if digest.hexdigest() != expected:
        raise _DownloadError(
            f"what arrived has SHA-256 {digest.hexdigest()}, and the config expects {expected}"
        )
    file.seek(0)
    write_bytes(path, iter(read, b""))

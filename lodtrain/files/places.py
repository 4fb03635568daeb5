"""Folders that belong to the user."""

import os
from pathlib import Path


def cache_home() -> Path:
    """The folder of all that lodtrain can fetch or make again."""
    from platformdirs import user_cache_dir

    # platformdirs would pass over an XDG_CACHE_HOME that is a relative path.
    return Path(os.environ.get("XDG_CACHE_HOME") or user_cache_dir(), "lodtrain").absolute()


def expand_home(path: str) -> str:
    return os.path.expanduser(path)  # noqa: PTH111 (Path's raises on a name that only looks like ~user)

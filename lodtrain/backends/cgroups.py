"""The control groups whose limits bind this process, as containers, systemd and Slurm set them."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path, PurePosixPath

_MOUNTS = Path("/sys/fs/cgroup")
_PROCESS = Path("/proc/self")


def limits(controller: str, v2: str, *v1: str) -> list[list[int]]:
    """The numbers in a controller's files, for each group that sets them. The files differ by version.

    Groups are nested, and a limit on any ancestor holds too.
    """
    own = {}  # This process's group by controller. Version 2 has one for all, under "".
    for line in _lines("cgroup"):
        _, controllers, group = line.split(":", 2)
        own.update(dict.fromkeys(controllers.split(","), group))
    found = []
    for hierarchy, names in (("", [v2]), (controller, v1)):
        for folder in _ancestry(_MOUNTS / hierarchy, own.get(hierarchy, "/")):
            with suppress(OSError, ValueError):  # The group lacks this controller, or its limit is "max".
                found.append([int(word) for name in names for word in (folder / name).read_bytes().split()])
    return [numbers for numbers in found if numbers and min(numbers) > 0]  # Version 1 writes -1 for none.


def _ancestry(mount: Path, group: str) -> list[Path]:
    """The folders of a group and its ancestors. A container's mount may show only a branch of the tree."""
    branches = {point: branch for branch, point in (line.split(" ")[3:5] for line in _lines("mountinfo"))}
    branch, path = branches.get(os.path.realpath(mount), "/"), PurePosixPath(group)
    if not path.is_relative_to(branch) or ".." in path.parts:
        return [mount]
    below = path.relative_to(branch)
    return [mount / ancestor for ancestor in (below, *below.parents)]


def _lines(name: str) -> list[str]:
    try:
        return [os.fsdecode(line) for line in (_PROCESS / name).read_bytes().splitlines()]
    except OSError:  # Only Linux has these files.
        return []

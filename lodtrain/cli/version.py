"""lodtrain --version"""

from __future__ import annotations

import click


def show_version(context: click.Context, _option: click.Parameter, wanted: bool) -> None:
    if not wanted or context.resilient_parsing:  # tab completion parses resiliently, and must print nothing
        return
    from importlib import metadata

    from lodtrain import backends

    try:
        print(f"lodtrain {metadata.version('lodtrain')}")
    except metadata.PackageNotFoundError:
        print("lodtrain, from a source folder that is not installed")
    print(backends.select())
    context.exit()

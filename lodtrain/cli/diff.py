"""lodtrain diff"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import click

from lodtrain.cli.output import as_text, shape_text, table
from lodtrain.strict_json import as_json


@click.command()
@click.argument("a")
@click.argument("b")
@click.option("--json", "json_wanted", is_flag=True, help="Print one JSON object.")
def diff(a: str, b: str, json_wanted: bool) -> None:
    """Show what changed from one model to another."""
    from lodtrain import checkpoint
    from lodtrain.checkpoint.comparison import compare

    changes = compare(checkpoint.load(a), checkpoint.load(b))
    print(as_json(changes) if json_wanted else "\n\n".join(_sections(changes)))


def _sections(changes: dict[str, Any]) -> Iterator[str]:
    yield "A: {a}\nB: {b}".format_map(changes)
    shapes = [
        *([change["name"], "added", None, shape_text(change["shape"])] for change in changes["added"]),
        *([change["name"], "removed", shape_text(change["shape"]), None] for change in changes["removed"]),
        *(
            [change["name"], "reshaped", shape_text(change["a"]), shape_text(change["b"])]
            for change in changes["reshaped"]
        ),
    ]
    moved = [list(change.values()) for change in changes["parameters"] if change["distance"]]
    fields = [list(change.values()) for change in changes["fields"]]
    options = [[change["key"], as_json(change["a"]), as_json(change["b"])] for change in changes["config"]]
    for header, rows in (
        (["parameter", "change", "A", "B"], shapes),
        (["parameter", "distance", "relative", "largest"], moved),
        (["field", "change"], fields),
        (["option", "A", "B"], options),
    ):
        if rows:
            yield table(header, rows)
    if same := [change["name"] for change in changes["parameters"] if not change["distance"]]:
        yield (
            f"unchanged: {', '.join(map(as_text, same))}" if shapes or moved else "All parameters are equal."
        )

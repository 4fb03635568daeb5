"""lodtrain diff"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import click

from lodtrain.cli.output import as_json, table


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


def _shape(sizes: list[int]) -> str:
    return " x ".join(map(str, sizes))


def _sections(changes: dict[str, Any]) -> Iterator[str]:
    yield "A: {a}\nB: {b}".format_map(changes)
    shapes = [
        *([it["name"], "added", None, _shape(it["shape"])] for it in changes["added"]),
        *([it["name"], "removed", _shape(it["shape"]), None] for it in changes["removed"]),
        *([it["name"], "reshaped", _shape(it["a"]), _shape(it["b"])] for it in changes["reshaped"]),
    ]
    moved = [[*it.values()] for it in changes["parameters"] if it["distance"]]
    fields = [[*it.values()] for it in changes["fields"]]
    options = [[it["key"], as_json(it["a"]), as_json(it["b"])] for it in changes["config"]]
    for header, rows in (
        (["parameter", "change", "A", "B"], shapes),
        (["parameter", "distance", "relative", "largest"], moved),
        (["field", "change"], fields),
        (["option", "A", "B"], options),
    ):
        if rows:
            yield table(header, rows)
    if same := [it["name"] for it in changes["parameters"] if not it["distance"]]:
        yield f"unchanged: {', '.join(same)}" if shapes or moved else "All parameters are equal."

"""A network as SVG: a row for each input and layer, with an arrow from all that it reads."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from lodtrain.graph import Variable
from lodtrain.model import Network
from lodtrain.model.build.block import Like
from lodtrain.options import declarations
from lodtrain.reports.markup import Markup, clipped, tag

_ROW, _BOX, _BOX_WIDTH, _WIDTH = 60, 40, 190, 640
_ROW_MEANINGS = ("an example", "a step", "an inner step")  # by LoD level


class Row(NamedTuple):
    """`role` is field, layer or head, and `reads` holds the places of earlier rows."""

    name: str
    role: str
    kind: str
    detail: str
    settings: str = ""
    reads: tuple[int, ...] = ()


def rows(network: Network) -> list[Row]:
    """The rows, in the order of building. A field stands just above the first layer that reads it."""
    makers = {output: node for node in network.program.nodes for output in node.outputs}
    fields = {variable: network.fields[name] for name, variable in network.assembly.inputs.items()}
    found: list[Row] = []
    places: dict[Variable, int] = {}
    counted: set[Variable] = set()
    for name, outputs in network.block.built.items():
        head = network.heads.get(name)
        # Walk back from the layer's outputs until a field or an earlier layer is met.
        waiting, seen, reads = [*outputs.values(), *(head.outputs if head else ())], set(), set()
        while waiting:
            if (variable := waiting.pop()) in seen:
                continue
            seen.add(variable)
            if variable in fields and variable not in places:
                places[variable] = len(found)
                field = fields[variable]
                size = (
                    f"{len(field.vocabulary):,} in the vocabulary" if field.vocabulary else _output(variable)
                )
                found.append(Row(field.name, "field", field.options.type_name, size))
            if variable in places:
                reads.add(places[variable])
            elif variable in makers:
                waiting += filter(None, makers[variable].inputs)
        own = {variable for variable in seen if variable.is_parameter} - counted
        counted |= own
        count = sum(math.prod(parameter.shape) for parameter in own)
        detail = _output(outputs[""])
        if count:
            detail += f" · {count:,} parameters"
        layer = network.config.model[name]
        kind = f"like {layer.like}" if isinstance(layer, Like) else layer.type_name
        places |= dict.fromkeys(outputs.values(), len(found))
        found.append(
            Row(
                name,
                "head" if head else "layer",
                kind,
                detail,
                _settings(network, name),
                tuple(sorted(reads)),
            )
        )
    return found


def _output(variable: Variable) -> str:
    return f"{variable.width:,} wide, one row {_ROW_MEANINGS[min(variable.lod_level or 0, 2)]}"


def _settings(network: Network, name: str) -> str:
    """The plain options that differ from their defaults, and the names of the layers inside."""
    layer, parts = network.config.model[name], []
    for key, declared in declarations(type(layer)).items():
        value = getattr(layer, declared.attribute)
        if value != declared.default and key not in ("input", "like"):
            if isinstance(value, dict):
                parts.append(f"{key}: {' '.join(value)}")
            elif isinstance(value, str | int | float):
                parts.append(key if value is True else f"{key}: {value}")
    return ", ".join(parts)


def diagram(network: Network) -> Markup:
    found = rows(network)
    left = 2 + max(
        (_swing(index - source) for index, row in enumerate(found) for source in row.reads), default=0
    )
    width, height = left + _WIDTH, _ROW * (len(found) - 1) + _BOX + 2
    drawing = tag(
        "svg.network",
        (tag("g", _arrows(index, row, left), _box(index, row, left)) for index, row in enumerate(found)),
        viewBox=f"0 -1 {width} {height}",
        width=width,
        role="img",
        aria_label="The network: " + ", ".join(row.name for row in found),
    )
    return tag("div.wide", drawing)


def _swing(rows_apart: int) -> int:
    """How far to the left an arrow swings, to pass the rows between its ends."""
    return 0 if rows_apart == 1 else 12 + 8 * min(rows_apart, 12)


def _arrows(index: int, row: Row, left: int) -> Iterator[Markup]:
    top, middle = index * _ROW, left + _BOX_WIDTH // 2
    for source in row.reads:
        if swing := _swing(index - source):
            start, end, far = source * _ROW + _BOX - 12, top + 14, left - swing
            line = f"M{left} {start}H{far + 10}q-10 0-10 10V{end - 10}q0 10 10 10H{left - 6}"
            tip = f"M{left} {end}l-7-4v8z"
        else:
            line, tip = f"M{middle} {top - _ROW + _BOX}V{top - 6}", f"M{middle} {top}l-4-7h8z"
        yield from (tag("path.arrow", d=line), tag("path.tip", d=tip))


def _box(index: int, row: Row, left: int) -> Iterator[Markup]:
    top, middle, right = index * _ROW, left + _BOX_WIDTH // 2, left + _BOX_WIDTH + 16
    yield tag("title", f"{row.name}: {row.kind} {row.settings}")
    yield tag(
        f"rect.{row.role}", x=left, y=top, width=_BOX_WIDTH, height=_BOX, rx=20 if row.role == "field" else 6
    )
    yield tag("text.middle.name", clipped(row.name, 22), x=middle, y=top + 17)
    yield tag("text.middle", clipped(row.kind, 30), x=middle, y=top + 32)
    yield tag("text.detail", row.detail, x=right, y=top + (17 if row.settings else 24))
    yield tag("text", clipped(row.settings, 76), x=right, y=top + 32)

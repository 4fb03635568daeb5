"""A network as SVG: a row for each input and layer, with an arrow from all that it reads."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

from lodtrain.data import Field
from lodtrain.graph import Node, Variable
from lodtrain.model import Network
from lodtrain.model.build.block import LayerOptions, Like
from lodtrain.options import declarations
from lodtrain.reports.markup import Markup, clipped, tag

_ROW_HEIGHT, _BOX_HEIGHT, _BOX_WIDTH, _WIDTH = 60, 40, 190, 640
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
        sources = _sources([*outputs.values(), *(head.outputs if head else ())], makers, places)
        for variable in sources:
            if variable in fields and variable not in places:
                places[variable] = len(found)
                found.append(_field_row(fields[variable], variable))
        reads = tuple(sorted({places[variable] for variable in sources if variable in places}))
        parameters = {variable for variable in sources if variable.is_parameter} - counted
        counted |= parameters
        detail = _output(outputs[""])
        if count := sum(math.prod(parameter.shape) for parameter in parameters):
            detail += f" · {count:,} parameters"
        layer = network.config.model[name]
        kind = f"like {layer.like}" if isinstance(layer, Like) else layer.type_name
        places |= dict.fromkeys(outputs.values(), len(found))
        found.append(Row(name, "head" if head else "layer", kind, detail, _settings(layer), reads))
    return found


def _sources(
    outputs: list[Variable], makers: Mapping[Variable, Node], drawn: Container[Variable]
) -> list[Variable]:
    """The fields, parameters and `drawn` variables that the outputs are computed from."""
    waiting, seen, sources = list(outputs), set(), []
    while waiting:
        if (variable := waiting.pop()) in seen:
            continue
        seen.add(variable)
        if variable in makers and variable not in drawn:
            waiting += filter(None, makers[variable].inputs)
        else:
            sources.append(variable)
    return sources


def _field_row(field: Field, variable: Variable) -> Row:
    size = f"{len(field.vocabulary):,} in the vocabulary" if field.vocabulary else _output(variable)
    return Row(field.name, "field", field.options.type_name, size)


def _output(variable: Variable) -> str:
    return f"{variable.width:,} wide, one row {_ROW_MEANINGS[min(variable.lod_level or 0, 2)]}"


def _settings(layer: LayerOptions) -> str:
    """The plain options that differ from their defaults, and the names of the layers inside."""
    parts = []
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
    width, height = left + _WIDTH, _ROW_HEIGHT * (len(found) - 1) + _BOX_HEIGHT + 2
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
    top, middle = index * _ROW_HEIGHT, left + _BOX_WIDTH // 2
    for source in row.reads:
        if swing := _swing(index - source):
            start, end, far = source * _ROW_HEIGHT + _BOX_HEIGHT - 12, top + 14, left - swing
            line = f"M{left} {start}H{far + 10}q-10 0-10 10V{end - 10}q0 10 10 10H{left - 6}"
            tip = f"M{left} {end}l-7-4v8z"
        else:
            line, tip = f"M{middle} {top - _ROW_HEIGHT + _BOX_HEIGHT}V{top - 6}", f"M{middle} {top}l-4-7h8z"
        yield from (tag("path.arrow", d=line), tag("path.tip", d=tip))


def _box(index: int, row: Row, left: int) -> Iterator[Markup]:
    top, middle, right = index * _ROW_HEIGHT, left + _BOX_WIDTH // 2, left + _BOX_WIDTH + 16
    yield tag("title", f"{row.name}: {row.kind} {row.settings}")
    yield tag(
        f"rect.{row.role}",
        x=left,
        y=top,
        width=_BOX_WIDTH,
        height=_BOX_HEIGHT,
        rx=20 if row.role == "field" else 6,
    )
    yield tag("text.middle.name", clipped(row.name, 22), x=middle, y=top + 17)
    yield tag("text.middle", clipped(row.kind, 30), x=middle, y=top + 32)
    yield tag("text.detail", row.detail, x=right, y=top + (17 if row.settings else 24))
    yield tag("text", clipped(row.settings, 76), x=right, y=top + 32)

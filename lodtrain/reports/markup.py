"""Building HTML and SVG so that text stays text: whatever `tag` did not make is escaped."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from typing import TypeAlias, final


@final
class Markup(str):
    """Text that is already HTML."""


Content: TypeAlias = "str | Iterable[Content] | None"


def tag(name: str, *children: Content, **attributes: str | float | None) -> Markup:
    """`name` may carry classes, as in td.number. An underscore in an attribute's name is a hyphen."""
    name, *classes = name.split(".")
    written = "".join(
        f' {key.replace("_", "-")}="{escape(value) if isinstance(value, str) else round(value, 1)}"'
        for key, value in {"class": " ".join(classes) or None, **attributes}.items()
        if value is not None
    )
    return Markup(f"<{name}{written}>{_render(children)}</{name}>")


def _render(content: Content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Markup) else escape(content)
    return "".join(map(_render, content or ()))


def table(header: Sequence[Content], rows: Sequence[Sequence[Content | float]]) -> Markup:
    """A column that holds a number is aligned to the right."""
    numeric = [any(isinstance(row[column], int | float) for row in rows) for column in range(len(header))]

    def cell(name: str, value: Content | float, is_numeric: bool) -> Markup:
        shown = number(value) if isinstance(value, int | float) else value
        return tag(f"{name}.number" if is_numeric else name, shown)

    def line(name: str, values: Sequence[Content | float]) -> Markup:
        return tag("tr", (cell(name, *column) for column in zip(values, numeric, strict=True)))

    return tag("div.wide", tag("table", line("th", header), (line("td", row) for row in rows)))


def number(value: float) -> str:
    return f"{value:,.0f}" if isinstance(value, int) or 1e3 <= abs(value) < 1e12 else f"{value:#.4g}"


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"

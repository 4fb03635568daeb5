"""Line charts, as SVG."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from lodtrain.lod import Array
from lodtrain.reports.markup import Markup, clipped, number, tag

COLOURS = 8  # as many as the style sheet has
_WIDTH, _HEIGHT = 340, 210
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 324, 10, 174
_MOST_POINTS, _MOST_DOTS = 400, 50

Scale: TypeAlias = Callable[[float], float]  # from a value to a position


class Series(NamedTuple):
    """`points` are (step, value), and `marked` is the step of the best model."""

    name: str
    points: Sequence[tuple[int, float]]
    colour: int
    marked: int | None = None


class Dot(NamedTuple):
    name: str
    x: str | float
    y: float
    colour: int
    is_best: bool


def key(name: str, colour: int) -> Markup:
    """A name with the colour of its line."""
    return tag(f"span.key.c{colour % COLOURS}", name)


def chart(title: str, series: Sequence[Series], from_zero: bool = False) -> Markup | None:
    """A figure with axes and a legend, or None if there is no point to draw."""
    lines = [line for line in series if line.points]
    if not lines:
        return None
    steps, values = zip(*(point for line in lines for point in line.points), strict=True)
    last_step = max(*steps, 4)
    y_ticks = _ticks(0 if from_zero else min(values), max(values))
    x, y = _scale(0, last_step, _LEFT, _RIGHT), _scale(y_ticks[0], y_ticks[-1], _BOTTOM, _TOP)
    drawing = tag(
        "svg",
        _axes({x(tick): _label(tick) for tick in _ticks(0, last_step, least_gap=1)}, y_ticks, y),
        tag("text.middle", "step", x=(_LEFT + _RIGHT) / 2, y=_HEIGHT - 4),
        (tag(f"g.c{line.colour % COLOURS}", _line(line, x, y)) for line in lines),
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        role="img",
        aria_label=f"{title} by step",
    )
    legend = [key(line.name, line.colour) for line in lines if line.name]
    return tag("figure.chart", tag("figcaption", tag("b", title), legend), drawing)


def scatter(title: str, dots: Sequence[Dot], is_log: bool = False) -> Markup:
    """Values that are text stand side by side, with numbers in their order."""
    names = sorted({dot.x for dot in dots if isinstance(dot.x, str)}, key=_order)
    warp = math.log10 if is_log else float
    places = [names.index(dot.x) if isinstance(dot.x, str) else warp(dot.x) for dot in dots]
    if names:
        labels = {float(place): clipped(name, 40 // len(names) + 3) for place, name in enumerate(names)}
        x = _scale(-0.5, len(names) - 0.5, _LEFT, _RIGHT)
    else:
        ticks = _ticks(min(places), max(places), least_gap=is_log)
        labels = {tick: _label(10**tick if is_log else tick) for tick in ticks}
        x = _scale(ticks[0], ticks[-1], _LEFT, _RIGHT)
    y_ticks = _ticks(min(dot.y for dot in dots), max(dot.y for dot in dots))
    y = _scale(y_ticks[0], y_ticks[-1], _BOTTOM, _TOP)
    drawing = tag(
        "svg",
        _axes({x(place): label for place, label in labels.items()}, y_ticks, y),
        (
            tag(f"g.c{dot.colour}", _circle(f"{dot.name}: {number(dot.y)}", x(place), y(dot.y), dot.is_best))
            for dot, place in zip(dots, places, strict=True)
        ),
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        role="img",
        aria_label=f"The score by {title}",
    )
    return tag("figure.chart", tag("figcaption", tag("b", title)), drawing)


def _order(name: str) -> tuple[float, str]:
    try:
        return float(name), name
    except ValueError:
        return math.inf, name


def _axes(x_labels: Mapping[float, str], y_ticks: Sequence[float], y: Scale) -> Iterator[Markup]:
    for tick in y_ticks:
        yield tag("line.grid", x1=_LEFT, x2=_RIGHT, y1=y(tick), y2=y(tick))
        yield tag("text.end", _label(tick), x=_LEFT - 6, y=y(tick) + 4)
    for x, label in x_labels.items():
        if x <= _RIGHT + 1:
            yield tag("text.middle", label, x=x, y=_BOTTOM + 16)


def _circle(tooltip: str, x: float, y: float, is_best: bool) -> Markup:
    name, radius = ("circle.best", 4.5) if is_best else ("circle", 2.5)
    return tag(name, tag("title", tooltip), cx=x, cy=y, r=radius)


def traces(true: Array, predicted: Array, band: Sequence[Array]) -> Markup:
    """A small chart with its range. The prediction, and any band's two edges, end where the truth does."""
    curves = [
        [(step, value) for step, value in enumerate(curve.tolist(), len(true) - len(curve)) if value == value]
        for curve in (true, predicted, *band)
    ]
    values = [value for curve in curves for _, value in curve] or [0.0]
    low, high = min(values), max(values)
    x, y = _scale(0, max(len(true) - 1, 1), 56, 456), _scale(low, high, 86, 6)
    lines = [Series("", curve, colour) for colour, curve in enumerate(curves) if curve]
    outline = [*_thinned(lines[-2]), *_thinned(lines[-1])[::-1]] if band else []
    return tag(
        "svg",
        (tag("text.end", number(bound), x=48, y=y(bound) + 4) for bound in sorted({low, high})),
        tag("polygon.band.c1", points=_points(outline, x, y)) if band else None,
        (tag(f"g.c{line.colour}", _line(line, x, y, most_dots=1)) for line in lines if line.colour < 2),
        width=460,
        height=92,
        role="img",
        aria_label=f"{len(true):,} steps",
    )


def _points(points: Sequence[tuple[int, float]], x: Scale, y: Scale) -> str:
    return " ".join(f"{x(step):.1f},{y(value):.1f}" for step, value in points)


def _line(series: Series, x: Scale, y: Scale, most_dots: int = _MOST_DOTS) -> Iterator[Markup]:
    points = _thinned(series)
    yield tag("polyline", points=_points(points, x, y))
    for step, value in points:
        is_best = step == series.marked
        if is_best or len(points) <= most_dots:
            yield _circle(f"{series.name} step {step:,}: {number(value)}".strip(), x(step), y(value), is_best)


def _thinned(series: Series) -> list[tuple[int, float]]:
    """Evenly spaced points, with the last and the marked one."""
    stride, last = math.ceil(len(series.points) / _MOST_POINTS), len(series.points) - 1
    return [
        (step, value)
        for index, (step, value) in enumerate(series.points)
        if index % stride == 0 or index == last or step == series.marked
    ]


def _scale(low: float, high: float, start: float, end: float) -> Scale:
    span = high - low or 1  # a flat curve lies at the start
    return lambda value: start + (value - low) / span * (end - start)


def _ticks(low: float, high: float, least_gap: float = 0) -> list[float]:
    """Round numbers that cover the range."""
    if high - low <= 1e-6 * abs(high):  # a flat line gets some room on each side
        low, high = (low - abs(low) / 50, high + abs(high) / 50) if high else (0, 1)
    rough_gap = max((high - low) / 5, least_gap)
    power = 10.0 ** math.floor(math.log10(rough_gap))
    gap = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough_gap)
    first, last = math.floor(low / gap + 1e-9), math.ceil(high / gap - 1e-9)
    return [multiple * gap for multiple in range(first, last + 1)]


def _label(value: float) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1000 * size:
            return f"{value / size:g}{suffix}"
    return f"{value:g}"

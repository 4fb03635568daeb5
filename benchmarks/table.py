"""Measured rows, and their Markdown."""

import statistics
from dataclasses import dataclass
from typing import NamedTuple

OURS = "lodtrain"
CEILING = "matrix product"
HEADER = (
    "| work | lodtrain | beside | | ratio | of the matrix rate | target | |\n"
    "| --- | ---: | --- | ---: | ---: | ---: | --- | --- |"
)


class Figure(NamedTuple):
    median: float
    spread: float | None = None  # half the distance between the quartiles, as a share of the median

    @classmethod
    def of(cls, samples):
        low, median, high = statistics.quantiles(map(float, samples), method="inclusive")
        return cls(median, (high - low) / 2 / median)

    def inverted(self, scale):
        return Figure(scale / self.median, self.spread)


@dataclass
class Row:
    """`ratio` is a speed-up, unless `is_cost`: then it is lodtrain's time over the other's."""

    name: str
    unit: str = ""
    ours: Figure | None = None
    peer: str = ""
    theirs: Figure | None = None
    ratio: float | None = None
    is_cost: bool = False
    share: float | None = None
    target: str = ""
    met: bool | None = None
    is_detail: bool = False  # one of many, which another row sums up
    skipped: str = ""  # the reason

    @property
    def verdict(self):
        return (
            f"skipped: {self.skipped}"
            if self.skipped
            else {True: "met", False: "**short**", None: ""}[self.met]
        )

    def markdown(self):
        cells = [
            self.name,
            self._shown(self.ours),
            self.peer,
            self._shown(self.theirs),
            "" if self.ratio is None else f"{self.ratio:.2f}x {'the time' if self.is_cost else 'as fast'}",
            "" if self.share is None else f"{self.share:.0%}",
            self.target,
            self.verdict,
        ]
        return f"| {' | '.join(cells)} |"

    def _shown(self, figure):
        if figure is None:
            return ""
        number = f"{float(f'{figure.median:.3g}'):,.10g}"
        return f"{number} {self.unit}" + ("" if figure.spread is None else f" ±{figure.spread:.0%}")


def speed_row(name, rates, at_least=None, unit="ms", flops=None):
    """lodtrain beside the fastest other side of a race. For `ms`, a step must count as one unit of work.

    `flops` is the matrix operations in a unit of work, if the race had a CEILING side.
    """
    figures = {label: Figure.of(samples) for label, samples in rates.items()}
    ours, ceiling = figures.pop(OURS), figures.pop(CEILING, None)
    peer = max(figures, key=lambda label: figures[label].median)
    row = Row(name, unit, ours, peer, figures[peer], ours.median / figures[peer].median)
    if unit == "ms":
        row.ours, row.theirs = row.ours.inverted(1000), row.theirs.inverted(1000)
    if flops:
        row.share = ours.median * flops / ceiling.median
    if at_least:
        row.target, row.met = f"≥ {at_least:g}x", row.ratio >= at_least
    return row


def cost_row(name, rates, at_most, unit="ms"):
    row = speed_row(name, rates, unit=unit)
    row.ratio, row.is_cost = 1 / row.ratio, True
    row.target, row.met = f"≤ {at_most:g}x", row.ratio <= at_most
    return row

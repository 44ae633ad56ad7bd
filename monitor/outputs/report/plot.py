"""The geometry of a small chart. The template draws it as SVG, and escapes its text."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from monitor.core.arrays import Floats

WIDTH, HEIGHT = 300, 190
LEFT, RIGHT, TOP, BOTTOM = 42, 288, 10, 156

Values = Sequence[float] | Floats


class Axis(NamedTuple):
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]
    title: str = ""

    @classmethod
    def up_to(cls, highest: float, label: Callable[[float], str], title: str = "") -> "Axis":
        """Makes an axis from zero to at least `highest`, with ticks in round steps."""
        highest = highest or 1
        unit = 10 ** math.floor(math.log10(highest / 4))
        step = next(k * unit for k in (1, 2, 2.5, 5, 10) if 4 * k * unit >= highest * 0.999999)
        ticks = [step * i for i in range(math.ceil(highest / step * 0.999999) + 1)]
        return cls(0, ticks[-1], [(tick, label(tick)) for tick in ticks], title)

    def place(self, value: float, first: float, last: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return round(first + (last - first) * min(max(share, 0), 1), 1)


@dataclass
class Plot:
    """A small chart, as SVG paths. A NaN among the values that are drawn leaves a gap."""

    title: str
    x: Axis
    y: Axis
    note: str = ""
    paths: list[tuple[str, str]] = field(default_factory=list)
    """The SVG paths as (CSS class, path data), in the order of drawing."""
    keys: dict[str, str] = field(default_factory=dict)
    """The text of the legend, by CSS class."""

    @property
    def x_ticks(self) -> list[tuple[float, str]]:
        return [(self.x.place(value, LEFT, RIGHT), text) for value, text in self.x.ticks]

    @property
    def y_ticks(self) -> list[tuple[float, str]]:
        return [(self.y.place(value, BOTTOM, TOP), text) for value, text in self.y.ticks]

    def line(self, style: str, xs: Values, ys: Values, key: str = "") -> None:
        self._draw(style, key, (self._through(run) for run in _runs(xs, ys)))

    def dots(self, style: str, xs: Values, ys: Values, key: str = "") -> None:
        points = (point for run in _runs(xs, ys) for point in run)
        self._draw(f"dot {style}", key, (self._through([point]) + "h0" for point in points))

    def whiskers(self, style: str, xs: Values, lows: Values, highs: Values, key: str = "") -> None:
        spans = (span for run in _runs(xs, lows, highs) for span in run)
        self._draw(style, key, (self._through([(x, a), (x, b)]) for x, a, b in spans))

    def boxes(self, style: str, boxes: Iterable[tuple[float, float, float]], key: str = "") -> None:
        """Draws boxes that stand on zero, each given as (left x, right x, height)."""
        corners = ([(a, 0), (a, top), (b, top), (b, 0)] for a, b, top in boxes)
        self._draw(f"area {style}", key, (self._through(box) + "z" for box in corners))

    def _through(self, points: Sequence[Sequence[float]]) -> str:
        placed = ((self.x.place(x, LEFT, RIGHT), self.y.place(y, BOTTOM, TOP)) for x, y in points)
        return "M" + " ".join(f"{x:g},{y:g}" for x, y in placed)

    def _draw(self, style: str, key: str, pieces: Iterable[str]) -> None:
        if path := "".join(pieces):
            self.paths.append((style, path))
            if key:
                self.keys[style] = key


def _runs(*columns: Values) -> list[list[tuple[float, ...]]]:
    points = groupby(zip(*columns, strict=True), key=lambda p: any(map(math.isnan, p)))
    return [list(run) for is_gap, run in points if not is_gap]

"""The geometry of a small chart. The template draws it as SVG, and escapes its text."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from monitor.core.arrays import Floats

WIDTH, HEIGHT = 400, 220
LEFT, RIGHT, TOP, BOTTOM = 58, 384, 16, 182
_LETTER = 7  # its width
_LONGEST_EVENT = 10  # letters

# Outlines around the current point. They are filled: PDF readers drop a line of no length.
_CIRCLE = "m-{r},0a{r},{r} 0 1 0 {d},0a{r},{r} 0 1 0 -{d},0z"
_DIAMOND = "m-{r},0l{r},{r} {r},-{r} -{r},-{r}z"

Values = Sequence[float] | Floats


class Axis(NamedTuple):
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]
    title: str

    @classmethod
    def up_to(cls, highest: float, label: Callable[[float], str], title: str) -> "Axis":
        """Makes an axis from zero to at least `highest`, with ticks in round steps."""
        highest = highest or 1
        unit = 10 ** math.floor(math.log10(highest / 4))
        step = next(k * unit for k in (1, 2, 2.5, 5, 10) if 4 * k * unit >= highest * 0.999999)
        ticks = [step * i for i in range(math.ceil(highest / step * 0.999999) + 1)]
        return cls(0, ticks[-1], [(tick, label(tick)) for tick in ticks], title)

    def place(self, value: float, first: float, last: float) -> float:
        share = (float(value) - self.low) / (self.high - self.low)  # NumPy's floats round slowly
        return round(first + (last - first) * min(max(share, 0), 1), 1)


@dataclass
class Plot:
    """A small chart, as SVG paths. A NaN among the values that are drawn leaves a gap."""

    title: str
    x: Axis
    y: Axis
    note: str = ""
    aside: str = ""
    """A few words to follow the title."""
    paths: list[tuple[str, str]] = field(default_factory=list)
    """The SVG paths as (CSS class, path data), in the order of drawing."""
    keys: dict[str, str] = field(default_factory=dict)
    """The text of the legend, by CSS class."""
    events: list[tuple[float, str]] = field(default_factory=list)
    """The texts above the chart, each with its place."""

    @property
    def x_ticks(self) -> list[tuple[float, str]]:
        return [(self.x.place(value, LEFT, RIGHT), text) for value, text in self.x.ticks]

    @property
    def y_ticks(self) -> list[tuple[float, str]]:
        return [(self.y.place(value, BOTTOM, TOP), text) for value, text in self.y.ticks]

    def line(self, style: str, xs: Values, ys: Values, key: str = "") -> None:
        self._draw(style, key, (self._through(run) for run in _runs(xs, ys)))

    def dots(self, style: str, xs: Values, ys: Values, key: str = "", size: float = 3) -> None:
        self._marks(f"dot {style}", key, xs, ys, _CIRCLE.format(r=size, d=2 * size))

    def diamonds(self, style: str, xs: Values, ys: Values, key: str = "", size: float = 3) -> None:
        self._marks(f"diamond {style}", key, xs, ys, _DIAMOND.format(r=size + 1))

    def whiskers(self, style: str, xs: Values, lows: Values, highs: Values, key: str = "") -> None:
        spans = (span for run in _runs(xs, lows, highs) for span in run)
        self._draw(style, key, (self._through([(x, a), (x, b)]) for x, a, b in spans))

    def boxes(self, style: str, boxes: Iterable[Sequence[float]], key: str = "") -> None:
        """Draws boxes, each given as (left, right, bottom, top)."""
        corners = ([(a, low), (a, high), (b, high), (b, low)] for a, b, low, high in boxes)
        self._draw(f"area {style}", key, (self._through(box) + "z" for box in corners))

    def mark_events(self, style: str, events: Sequence[tuple[float, str]], key: str) -> None:
        """Draws an upright line at each x, with its text on top if a later one leaves room."""
        ends = [self.y.low] * len(events), [self.y.high] * len(events)
        self.whiskers(f"upright {style}", [x for x, _ in events], *ends, key)
        free_until = float(WIDTH)
        for x, text in sorted(events, reverse=True):
            short = text if len(text) <= _LONGEST_EVENT else "…" + text[1 - _LONGEST_EVENT :]
            half = len(short) * _LETTER / 2
            pole = self.x.place(x, LEFT, RIGHT)
            if (place := min(pole, free_until - half)) >= pole - half - _LETTER:
                self.events.append((place, short))
                free_until = place - half - _LETTER

    def _marks(self, style: str, key: str, xs: Values, ys: Values, outline: str) -> None:
        points = (point for run in _runs(xs, ys) for point in run)
        self._draw(style, key, (self._through([point]) + outline for point in points))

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

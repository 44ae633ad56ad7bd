"""How segments are named, and how their values are written and put in order."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

CROSS = "+"
"""Joins the names of crossed columns, and their values: `country+channel` may be `US+web`."""
ESCAPES = {"\\": "\\\\", CROSS: f"\\{CROSS}"}
"""The replacements, in this order, that keep a value's own plus apart from that one."""
NOT_A_NUMBER = "(not a number)"
"""The band of a value that is neither missing nor a number."""


@dataclass(frozen=True)
class Segment:
    """A split of predictions by one column, or by the combinations of several.

    >>> crossed = Segment(("language", "channel"))
    >>> crossed.name, crossed.value_of({"language": "C", "channel": "web"})
    ('language+channel', 'C+web')
    >>> crossed.by_column(crossed.value_of({"language": "C++", "channel": "web"}))
    {'language': 'C++', 'channel': 'web'}
    """

    columns: tuple[str, ...]
    bands: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    """The edges at which each column of numbers is cut."""

    @property
    def name(self) -> str:
        return CROSS.join(self.columns)

    @property
    def is_crossed(self) -> bool:
        return len(self.columns) > 1

    def value_of(self, by_column: Mapping[str, str]) -> str:
        """Gives the segment's value, from the value or the band of each column."""
        parts = [by_column.get(column, "") for column in self.columns]
        if self.is_crossed:
            for old, new in ESCAPES.items():
                parts = [part.replace(old, new) for part in parts]
        return CROSS.join(parts)

    def by_column(self, value: str) -> dict[str, str]:
        """Takes a segment's value apart, into that of each column."""
        if not self.is_crossed:
            return {self.name: value}
        parts = re.findall(r"(?:\\.|[^\\+])+", value, re.DOTALL)
        plain = (re.sub(r"\\(.)", r"\1", part) for part in parts)
        return dict(zip(self.columns, plain, strict=False))

    def in_order(self, values: Iterable[str]) -> list[str]:
        """Sorts values: bands from the lowest up, and anything else as text."""
        bands = {column: band_names(edges) for column, edges in self.bands.items()}

        def place(column: str, part: str) -> tuple[int, str]:
            own = bands.get(column, [])
            return own.index(part) if part in own else len(own), part

        return sorted(values, key=lambda v: [place(*part) for part in self.by_column(v).items()])


def band_names(edges: Sequence[float]) -> list[str]:
    """Names the bands between these edges.

    >>> band_names([10.0, 100.0])
    ['<10', '10 to <100', '>=100']
    """
    ends = [repr(edge).removesuffix(".0").replace("e+", "e") for edge in edges]
    return [f"<{ends[0]}", *(f"{low} to <{high}" for low, high in pairwise(ends)), f">={ends[-1]}"]

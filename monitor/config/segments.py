"""This module reads the entries of `predictions.segments`: columns, bands and crossings."""

from collections.abc import Sequence
from itertools import chain
from typing import Annotated

from pydantic import BeforeValidator, Field, model_validator

from monitor.config.section import Section, require
from monitor.config.values import Name, Number, as_list
from monitor.core.segments import Segment

_MOST_EDGES = 99  # so that every band gets gauges and a detector


class SegmentColumn(Section):
    """This is a column's name, or `{column: amount, bands: [10, 100]}` for one of numbers."""

    column: Name
    bands: Annotated[tuple[Number, ...], BeforeValidator(as_list)] = ()

    @model_validator(mode="before")
    @classmethod
    def _name_or_keys(cls, value: object) -> object:
        return value if isinstance(value, dict) else {"column": value}

    def _rule_bands_rise(self) -> None:
        require(
            list(self.bands) == sorted(set(self.bands)), "list bands from low to high, once each"
        )
        require(len(self.bands) <= _MOST_EDGES, f"bands can have at most {_MOST_EDGES} numbers")


Entry = Annotated[tuple[SegmentColumn, ...], Field(min_length=1), BeforeValidator(as_list)]
Entries = Annotated[tuple[Entry, ...], BeforeValidator(as_list)]


def segments_of(entries: Sequence[Entry]) -> dict[str, Segment]:
    """Gives the segments by name. A column's bands apply wherever it is crossed, too."""
    bands = {own.column: own.bands for own in chain(*entries) if own.bands}
    columns = (tuple(own.column for own in entry) for entry in entries)
    found = (Segment(names, {n: bands[n] for n in names if n in bands}) for names in columns)
    return {segment.name: segment for segment in found}


def check_segments(entries: Sequence[Entry]) -> None:
    crossed = [[own.column for own in entry] for entry in entries]
    are_distinct = len({*map(frozenset, crossed)}) == len(segments_of(entries)) == len(entries)
    require(
        are_distinct and all(len(set(names)) == len(names) for names in crossed),
        "segments names a column twice",
    )
    banded = [own.column for own in set(chain(*entries)) if own.bands]
    for column in (column for column in banded if banded.count(column) > 1):
        raise ValueError(f"segments gives {column!r} two different lists of bands")

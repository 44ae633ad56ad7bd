"""This module finds segment values that are counted apart, though they look like one."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from monitor.analysis.history import History

_MOST_EXAMPLES = 3


def lookalikes(history: History, columns: Iterable[str]) -> dict[str, str]:
    """Words a warning for each of these segment columns that has such values.

    They are not merged, as case does tell some codes apart.
    """
    found = {}
    for column in columns:
        rows, by_look = history.stored("segment_cells"), defaultdict(list)
        for value in sorted(rows.loc[rows["segment"] == column, "value"].unique()):
            by_look[unicodedata.normalize("NFC", value.casefold()).removesuffix(".0")].append(value)
        if groups := [_listed(values) for values in by_look.values() if values[1:]]:
            more = len(groups) - _MOST_EXAMPLES
            found[column] = (
                f"the segment {column!r} has values that differ only in letter case, a last .0 or "
                f"how accents are encoded, and are counted apart: "
                + "; ".join(groups[:_MOST_EXAMPLES])
                + f"; and {more:,} more" * (more > 0)
                + ". To count them as one, make them alike in predictions.query"
            )
    return found


def _listed(values: list[str]) -> str:
    look_the_same = len({unicodedata.normalize("NFC", value) for value in values}) < len(values)
    return " and ".join(map(ascii if look_the_same else repr, values))

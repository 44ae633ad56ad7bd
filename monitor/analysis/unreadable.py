"""This module finds the bands and the features whose values could not be read as numbers."""

from monitor.analysis.history import History
from monitor.core.features import OPAQUE
from monitor.core.segments import NOT_A_NUMBER
from monitor.core.summaries import NO_VALUE, OTHER_VALUES

_DAYS_TO_LOOK_AT = 2
_ROWS_TO_TELL = 500  # with fewer, a feature with many categories may have only rare ones


def unbanded(history: History) -> dict[str, int]:
    """Counts, for each banded column that has any, the stored rows that are not a number."""
    config, found = history.model.predictions, {}
    for name, segment in config.segments.items():
        if segment.bands:
            rows = history.stored("segment_cells")
            sizes = rows[rows["segment"] == name].groupby("value")["n"].sum()
            for column in segment.bands:
                parts = [segment.by_column(value).get(column) for value in sizes.index]
                found[column] = int(sizes[[part == NOT_A_NUMBER for part in parts]].sum())
    return {column: rows for column, rows in found.items() if rows}


def opaque_features(history: History) -> list[str]:
    """Lists the features that had next to nothing but rare categories on the last days."""
    if not history.model.predictions.features:
        return []
    rows = history.reader.summary("features", list(history.days)[-_DAYS_TO_LOOK_AT:])
    filled, rare = (
        rows["n"].where(own, 0).groupby(rows["feature"]).sum()
        for own in (rows["value"] != NO_VALUE, rows["value"] == OTHER_VALUES)
    )
    return list(filled.index[(filled >= _ROWS_TO_TELL) & (rare > OPAQUE * filled)])

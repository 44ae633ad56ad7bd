"""What crosses from the source to the store: counts, and never an id or a row."""

from dataclasses import dataclass
from datetime import date

import pandas as pd

NOTHING = ""
"""No class, no version, no segment value or no reason, in a summary's text columns."""


@dataclass(frozen=True)
class Summaries:
    """Additive counts for some days.

    Each frame has `day`, `version`, `predicted`, `actual`, `invalid` (the reason) and `n`, and the
    further columns that its table in the store has.
    """

    cells: pd.DataFrame
    segment_cells: pd.DataFrame
    scores: pd.DataFrame
    delays: pd.DataFrame


@dataclass(frozen=True)
class DayTotals:
    """One day of a recount, after repeats are merged."""

    predictions: int = 0
    labelled: int = 0
    """Predictions with any label, usable or not."""
    well_labelled: int = 0
    """Predictions whose label is a known class."""
    repeats: int = 0
    unusable_scores: int = 0
    last_hour: int = 0
    """When the day's last hour with predictions starts."""


@dataclass(frozen=True)
class DayCensus:
    """A cheap look at one day in the source: enough to tell whether it needs a recount."""

    rows: int = 0
    label_rows: int = 0
    fingerprint: str = ""
    """Changes when any column that we read changes, in a prediction of the day or its labels."""
    dated: bool = False
    """Some predictions have a date and no time, so the day matures from its end."""
    first_label: float | None = None
    last_label: float | None = None
    last_flagged_label: float | None = None
    last_unflagged_label: float | None = None


@dataclass(frozen=True)
class Census:
    days: dict[date, DayCensus]
    skipped: dict[str, int]
    """Rows that are in no window, by reason."""
    label_hours: dict[int | None, list[float]]
    """By predicted class: the last label time of each recent hour in which labels came."""

    @property
    def rows(self) -> int:
        return sum(day.rows for day in self.days.values())

    @property
    def label_rows(self) -> int:
        return sum(day.label_rows for day in self.days.values())

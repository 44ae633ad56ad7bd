"""What crosses from the source to the store: counts, and never an id or a row."""

from bisect import bisect
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import accumulate
from typing import Literal

import pandas as pd

NOTHING = ""
"""No class or no reason, in a summary's text columns."""
NO_VALUE = "(none)"
"""The group whose segment value or model version is NULL or empty."""
OTHER_VALUES = "(other)"
"""The group of a segment column's values beyond the largest MOST_STORED_VALUES."""
MOST_STORED_VALUES = 1000


SummaryName = Literal["cells", "segment_cells", "scores", "delays"]
Summaries = dict[SummaryName, pd.DataFrame]
"""The counts of some days. Each frame has `day` and the columns that store/packing.py lists."""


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
    shared_ids: int = 0
    """Ids that several versions scored, none of them a shadow."""
    last_hour: int = 0
    """When the day's last hour with predictions starts."""
    first_label: float | None = None
    last_label: float | None = None
    last_flagged_label: float | None = None
    last_unflagged_label: float | None = None


@dataclass(frozen=True)
class ScannedDay:
    """A cheap look at one day in the source: enough to tell whether it needs a recount."""

    rows: int = 0
    """With repeats, and with those that have no id."""
    dated: bool = False
    """Some predictions have a date and no time, so the day matures from its end."""
    checksum: str = ""
    """Changes whenever the day is to be recounted."""
    label_rows: int | None = None
    """Known for a small source."""


@dataclass(frozen=True)
class LabelBucket:
    """The labels timed in one quarter hour."""

    rows: int
    unmatched: int = 0


@dataclass(frozen=True)
class ChangeScan:
    """What the source was last seen to hold. Of a large one, each census revises only a part."""

    as_of: float
    settings: str
    is_small: bool
    days: dict[date, ScannedDay]
    label_rows: int
    newest_label: float | None
    skipped: dict[str, int]
    """Rows that are in no window, by reason."""
    label_buckets: dict[int, LabelBucket] = field(default_factory=dict)
    """For a large source: those that are watched, by their start."""
    watched_since: float | None = None
    generation: str = ""
    """Changes whenever every day is to be recounted."""

    @property
    def rows(self) -> int:
        return sum(day.rows for day in self.days.values())

    def newest(self, rows: int, days: int) -> "ChangeScan":
        """With only the newest days: enough to hold so many rows, and at least so many."""
        newest_first = sorted(self.days.items(), reverse=True)
        enough = bisect(list(accumulate(day.rows for _, day in newest_first)), rows) + 1
        return replace(self, days=dict(sorted(newest_first[: max(enough, days)])))

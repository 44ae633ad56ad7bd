"""The summaries that go from the source to the store. They hold counts, never an id or a row."""

import math
from bisect import bisect
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import accumulate
from typing import Literal

import pandas as pd

NOTHING = ""
"""The text that stands for no class or no reason, in a summary's text columns."""
NO_VALUE = "(none)"
"""The group whose segment value or model version is NULL or empty."""
OTHER_VALUES = "(other)"
"""The group of a segment column's values beyond the largest MOST_STORED_VALUES."""
MOST_STORED_VALUES = 1000
MOST_STORED_COMBINATIONS = 250
"""How many combinations of all segment columns' values a day keeps, to see who gets a label."""
FIRST_LABEL_HOURS = (0, 6, 12, 24, 48, 96, 192, 384, 768)
"""The delays, in hours, between which first labels are told apart for the same purpose."""
NO_BAND = -(2**31)
"""The band of a prediction that has no usable score."""
BINS_PER_LOGIT = 50
BINS_PER_LOG = 200
"""Raw scores are binned by the log of their size, from -LARGEST_LOG up."""
LARGEST_LOG = 750  # beyond |ln x| for any double


def bins_in_a_band(top_score: float | None) -> int:
    """Gives the score bins that make a band: about 0.25 in logit, or 2.5% of a raw score."""
    return 12 if top_score else 5


def lowest_score_of(band: int, top_score: float | None) -> float:
    first_bin = band * bins_in_a_band(top_score)
    if top_score:
        return top_score * (1 + math.tanh(first_bin / BINS_PER_LOGIT / 2)) / 2
    return math.copysign(math.exp(abs(first_bin) / BINS_PER_LOG - LARGEST_LOG), first_bin)


SummaryName = Literal["cells", "segment_cells", "scores", "delays", "labelling"]
Summaries = dict[SummaryName, pd.DataFrame]
"""The counts of some days. Each frame has `day` and the columns that store/packing.py lists."""


@dataclass(frozen=True)
class DayTotals:
    """The totals that a recount finds for one day, after repeats are merged."""

    predictions: int = 0
    labelled: int = 0
    """The number of predictions with any label, usable or not."""
    well_labelled: int = 0
    """The number of predictions whose label is a known class."""
    repeats: int = 0
    unusable_scores: int = 0
    unusable_weights: int = 0
    unusable_amounts: int = 0
    shared_ids: int = 0
    """The number of ids that several versions scored, none of them a shadow."""
    last_hour: int = 0
    """When the day's last hour with predictions starts."""
    first_label: float | None = None
    last_label: float | None = None
    last_flagged_label: float | None = None
    last_unflagged_label: float | None = None


@dataclass(frozen=True)
class ScannedDay:
    """What a change scan saw of one day in the source: enough to tell if it needs a recount."""

    rows: int = 0
    """The number of prediction rows, including repeats and rows that have no id."""
    dated: bool = False
    """Whether some predictions have a date and no time, so that the day matures from its end."""
    checksum: str = ""
    """A checksum of the day's rows, which changes whenever the day is to be recounted."""
    label_rows: int | None = None
    """The number of label rows for the day's predictions. It is known only for a small source."""


@dataclass(frozen=True)
class LabelBucket:
    """The number of labels timed in one quarter hour, and how many of them match no prediction."""

    rows: int
    unmatched: int = 0


@dataclass(frozen=True)
class ChangeScan:
    """What the source was last seen to hold, from which a pass tells which days to recount.

    For a large source, each change scan revises only a part of this.
    """

    as_of: float
    settings: str
    is_small: bool
    days: dict[date, ScannedDay]
    label_rows: int
    newest_label: float | None
    skipped: dict[str, int]
    """The number of rows that are in no window, by reason."""
    label_buckets: dict[int, LabelBucket] = field(default_factory=dict)
    """The quarter hours of labels that are watched in a large source, keyed by their start."""
    watched_since: float | None = None
    generation: str = ""
    """A token that changes whenever every day is to be recounted."""

    @property
    def rows(self) -> int:
        return sum(day.rows for day in self.days.values())

    def newest(self, rows: int, days: int) -> "ChangeScan":
        """Keeps only the newest days: enough to hold `rows` rows, and at least `days` of them."""
        newest_first = sorted(self.days.items(), reverse=True)
        enough = bisect(list(accumulate(day.rows for _, day in newest_first)), rows) + 1
        return replace(self, days=dict(sorted(newest_first[: max(enough, days)])))

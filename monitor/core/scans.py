"""What a pass remembers of the source, so that the next one can tell what has changed.

monitor/counting/__init__.py says how these records are used.
"""

import math
from bisect import bisect
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from enum import StrEnum, auto
from itertools import accumulate
from typing import NamedTuple
from uuid import uuid4

from monitor.core.file_facts import FolderFacts

SMALL_SOURCE = 250_000
"""A source with at most this many rows, in both tables together, is read whole on every pass."""
LARGE_DAY = 5000
"""A day with fewer predictions is recounted when it gets new rows, as that costs no more."""
TIME_MARGIN = 5e-7
"""Seconds: under the microsecond in which two times differ, and over any rounding error."""


class Cutoff(NamedTuple):
    """A state of the source: the rows of each table whose own time is no later than this.

    A label with no time is in every state.
    """

    predictions: float
    labels: float


class RecountReason(StrEnum):
    """Why a day is counted from all its rows. The values are logged, and stored."""

    NEW_DAY = auto()
    """The store does not have the day yet."""
    SETTINGS = auto()
    """The day was counted under other settings."""
    ROWS_CHANGED = auto()
    """The day's checksum differs, or all its rows are gone."""
    NEW_ROWS = auto()
    """The day has new rows that cannot be added to its counts, or not more cheaply."""
    LATE_PREDICTIONS = auto()
    """Predictions have come or gone behind the cutoff."""
    LATE_LABELS = auto()
    """Labels have come, gone or been updated behind the cutoff."""
    SCHEDULED = auto()
    """It is the day's turn in the round of rechecks."""
    LOST_ROWS = auto()
    """The day had lost rows at its last recount, and they may be back."""
    HOLD_REVIEW = auto()
    """The day has been held for long enough to tell whether its purge goes on."""
    RELOAD = auto()
    """The day may have been counted while the labels were being reloaded."""
    BEFORE_PAGE = auto()
    """An alert that is about to page rests on the day."""
    RESCAN = auto()
    """The last scan could not be built on, or the source has outgrown being read whole."""
    FULL = auto()
    """The user ran `run --full`."""
    OVERWRITE = auto()
    """The user ran `overwrite`."""


def new_id() -> str:
    return uuid4().hex[:12]


@dataclass(frozen=True)
class RecountRequest:
    """A request to recount a day. It stands until the stored day's revision has its `id`."""

    reason: RecountReason
    id: str


@dataclass(frozen=True)
class ScannedDay:
    """What a scan saw of one day in the source: enough to tell whether it needs a recount."""

    rows: int = 0
    """The number of prediction rows, including repeats and rows that have no id."""
    dated: bool = False
    """Whether some predictions have a date and no time, so that the day matures from its end."""
    checksum: str = ""
    """A checksum of the day's predictions and labels, if the scan read them all."""
    label_rows: int | None = None
    """The number of label rows for the day's predictions, if the scan read them all."""
    recount: RecountRequest | None = None
    """The newest request to recount the day. It takes the place of the checksum."""


@dataclass(frozen=True)
class RecentRows:
    """What is known of the newest rows in one table of a source that is followed incrementally."""

    buckets: dict[int, int] = field(default_factory=dict)
    """The number of rows timed in each quarter hour, by its start."""
    seen_until: float = 0
    """The time of the newest row."""
    cutoff: float = field(default=0, metadata={"alias": "settled_until"})
    """The time up to which all rows are taken to have landed: a watermark."""
    lags: list[tuple[float, float]] = field(default_factory=list)
    """The longest recent lags, longest first, each as (when it was seen, its seconds).

    A row has a lag if it lands after a row with a later time.
    """


@dataclass(frozen=True)
class WholeSearch:
    """The last search for ids in all of the history, where passes search only the recent days."""

    predictions_until: float
    labels_until: float
    """The rows up to these times have had their ids searched for in all days."""
    unmatched: int
    """How many labels then matched no prediction, from the bucket of `labels_until` on."""
    label_lead: float
    """The longest time by which a label has preceded its prediction, as on a rescoring."""


@dataclass(frozen=True)
class Tracking:
    """What the incremental strategy remembers, so that it need read only new rows."""

    predictions: RecentRows
    labels: RecentRows
    unmatched: dict[int, int]
    """The number of labels that match no prediction, by their quarter hour."""
    untimed: dict[date, tuple[int, int]]
    """The number of labels with no time, and their checksum, by the day of their prediction."""
    checked_at: float
    """When all watched labels were last counted. Where they are dense, that is not every pass."""
    unchecked: frozenset[date] = frozenset()
    """The days that have taken in new labels since then."""
    past_cutoff: frozenset[date] = field(default=frozenset(), metadata={"alias": "unsettled"})
    """The days that have rows after the cutoff. The store also has their counts at the cutoff."""
    search: WholeSearch | None = None


@dataclass(frozen=True)
class Files:
    """The state of a source that is made of files."""

    signature: str
    changed_at: float
    """When a scan last found the files changed, and did not read them whole. 0 if none has."""
    next_row_at: float = math.inf
    """The earliest time in the files that is still to come."""
    folders: FolderFacts | None = None
    """What is in each file, if they are followed one by one."""


@dataclass(frozen=True)
class Load:
    """The newest predictions, while the job that writes them may not have finished."""

    first_hour: int
    """The start of the first hour that the job has written."""
    seen_at: float
    """The time of the pass that first saw the load."""
    ends_by: float
    """A pass from this time on takes the load as finished."""


@dataclass(frozen=True)
class ChangeScan:
    """What the source was last seen to hold, from which a pass tells which days to recount."""

    as_of: float
    settings: str
    """A digest of the settings that say how rows are read."""
    days: dict[date, ScannedDay]
    label_rows: int
    newest_label: float | None
    skipped: dict[str, int]
    """The number of rows that are in no window, by reason."""
    tracking: Tracking | None = None
    """The state of the incremental strategy. The others have none."""
    files: Files | None = None
    generation: str = ""
    """The id of the newest request to recount every day."""
    generation_reason: RecountReason = RecountReason.RESCAN
    load: Load | None = None

    @property
    def rows(self) -> int:
        return sum(day.rows for day in self.days.values())

    @property
    def seen(self) -> Cutoff:
        """Gives the state that this scan saw. Rows that land during a pass wait for the next."""
        if not self.tracking:
            return Cutoff(self.as_of, self.as_of)
        return Cutoff(self.tracking.predictions.seen_until, self.tracking.labels.seen_until)

    @property
    def cutoff(self) -> Cutoff:
        """Gives the state that no late row is expected to change any more."""
        if not self.tracking:
            return self.seen
        return Cutoff(self.tracking.predictions.cutoff, self.tracking.labels.cutoff)

    @property
    def past_cutoff(self) -> frozenset[date]:
        return self.tracking.past_cutoff if self.tracking else frozenset()

    def newest(self, rows: int, days: int, first: date) -> "ChangeScan":
        """Keeps only the newest days: enough to hold `rows` rows, and at least `days` of them.

        None of them is before `first`.
        """
        newest_first = sorted((x for x in self.days.items() if x[0] >= first), reverse=True)
        enough = bisect(list(accumulate(day.rows for _, day in newest_first)), rows) + 1
        return replace(self, days=dict(sorted(newest_first[: max(enough, days)])))

    def with_recounts(self, reasons: Mapping[date, RecountReason]) -> "ChangeScan":
        """Requests a recount of some days. Days that the source lacks are passed over."""
        requested = {
            day: replace(self.days[day], recount=RecountRequest(reason, new_id()))
            for day, reason in reasons.items()
            if day in self.days
        }
        return replace(self, days=self.days | requested)

    def with_full_recount(self, reason: RecountReason) -> "ChangeScan":
        """Requests a recount of every day."""
        return replace(self, generation=new_id(), generation_reason=reason)

"""What a pass remembers of the source, so that the next one can tell what has changed."""

import math
from bisect import bisect
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from enum import StrEnum
from itertools import accumulate
from typing import NamedTuple
from uuid import uuid4

SMALL_SOURCE = 250_000
"""A source with at most this many rows, in both tables together, is read whole on every pass."""
LARGE_DAY = 5000
"""A day with fewer predictions is recounted when it gets new rows, as that costs no more."""
A_MONTH = timedelta(days=31)
"""A day that has lost rows is compared with so many days before it, to tell if that is a purge."""


class Cutoff(NamedTuple):
    """A state of the source: the rows of each table whose own time is no later than this.

    A label with no time is in every state.
    """

    predictions: float
    labels: float


class RecountReason(StrEnum):
    """Why a day is counted again from all its rows."""

    FULL = "full"


@dataclass(frozen=True)
class RecountRequest:
    """A request to recount a day, which stands until the stored day's revision has its `id`."""

    reason: RecountReason
    id: str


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
    recount: RecountRequest | None = None


@dataclass(frozen=True)
class RecentRows:
    """What is known of the newest rows in one table of a large source."""

    buckets: dict[int, int] = field(default_factory=dict)
    """The number of rows timed in each quarter hour, by its start."""
    seen_until: float = 0
    """The time of the newest row."""
    settled_until: float = 0
    """The time up to which all rows are taken to have landed. Later ones may still be joined."""
    lags: list[tuple[float, float]] = field(default_factory=list)
    """The longest recent lags, longest first, each as (when it was seen, its seconds).

    A row has a lag if it lands after a row with a later time.
    """


@dataclass(frozen=True)
class Tracking:
    """What lets a pass over a large source read only its new rows."""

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
    unsettled: frozenset[date] = frozenset()
    """The days that have rows after the settled cutoff. The store has their counts at it too."""


@dataclass(frozen=True)
class Files:
    """The state of a source that is made of files."""

    signature: str
    changed_at: float
    """When a scan last found them changed, and did not read them whole. 0 if none has."""
    next_row_at: float = math.inf
    """The earliest time in them that is still to come."""


@dataclass(frozen=True)
class Load:
    """The newest predictions, while the job that writes them may not have finished."""

    first_hour: int
    """When the first hour that it has brought starts."""
    seen_at: float
    """The time of the pass that first saw it."""
    ends_by: float
    """A pass from this time on takes it as finished."""


@dataclass(frozen=True)
class ChangeScan:
    """What the source was last seen to hold, from which a pass tells which days to recount.

    For a large source, each change scan revises only a part of this.
    """

    as_of: float
    settings: str
    days: dict[date, ScannedDay]
    label_rows: int
    newest_label: float | None
    skipped: dict[str, int]
    """The number of rows that are in no window, by reason."""
    tracking: Tracking | None = None
    """None for a small source or a copied one, where each day that is read gets a checksum."""
    files: Files | None = None
    generation: str = ""
    """A token that changes whenever every day is to be recounted."""
    label_lead: float = 0
    """The longest time by which a label is older than its prediction, as after a rescoring."""
    label_lag: float = 0
    """The longest time that a recent label has come after its prediction."""
    rechecked_at: float = 0
    """For a source whose rows are copied: when a scan last read more than the open days."""
    load: Load | None = None
    generation_reason: RecountReason = RecountReason.FULL

    @property
    def is_small(self) -> bool:
        return self.tracking is None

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
    def settled(self) -> Cutoff:
        """Gives the state that no late row is expected to change any more."""
        if not self.tracking:
            return self.seen
        return Cutoff(self.tracking.predictions.settled_until, self.tracking.labels.settled_until)

    @property
    def unsettled(self) -> frozenset[date]:
        return self.tracking.unsettled if self.tracking else frozenset()

    def newest(self, rows: int, days: int) -> "ChangeScan":
        """Keeps only the newest days: enough to hold `rows` rows, and at least `days` of them."""
        newest_first = sorted(self.days.items(), reverse=True)
        enough = bisect(list(accumulate(day.rows for _, day in newest_first)), rows) + 1
        return replace(self, days=dict(sorted(newest_first[: max(enough, days)])))

    def with_recounts_of(self, days: Collection[date]) -> "ChangeScan":
        """Gives these days a new checksum, so that each is due until it has been recounted."""
        due = {d: replace(x, checksum=new_token()) for d, x in self.days.items() if d in days}
        return replace(self, days=self.days | due)


@dataclass(frozen=True)
class Unfinished:
    """The days that earlier passes have left open. A copy of the source must not leave them out."""

    due: Collection[date] = ()
    """These are to be recounted, whatever a scan finds."""
    held: Collection[date] = ()
    """These have lost rows, and are kept as they were."""
    doubted: Collection[date] = ()
    """These have lately lost rows, which may yet come back."""


@dataclass(frozen=True)
class Changes:
    """The result of a change scan."""

    scan: ChangeScan
    grown: frozenset[date] = frozenset()
    """The days that have rows after the last scan's settled cutoff, which must be added to them."""
    backfilled: bool = False
    """Whether many labels with old times have come, as at the end of a reload."""


def new_token() -> str:
    return uuid4().hex[:12]

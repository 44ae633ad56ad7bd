"""What the store knows besides counts."""

from dataclasses import dataclass, field
from datetime import date
from typing import Final, Literal, NamedTuple
from uuid import uuid4

import pandas as pd

from monitor.config import Model
from monitor.config.fingerprint import Fingerprint
from monitor.core.alerts import Acceptance, Alert, Status
from monitor.core.feeds import Feed
from monitor.core.labels import LabelTimes

Hold = Literal["retention", "reload"]


@dataclass(frozen=True)
class StoredDay:
    day: date
    starts_at: int
    ends_at: int
    matures_from: int
    """The end of its last hour with predictions, or of the day if it is `dated`."""
    dated: bool
    settings: Fingerprint
    revision: str
    """The source and the settings when we last looked, whether or not the counts were replaced."""
    counted_at: float
    predictions: int
    labels: int
    """Predictions whose label is a known class."""
    most_predictions: int
    most_labels: int
    repeats: int
    unusable_scores: int
    shared_ids: int
    first_label: float | None
    last_label: float | None
    last_flagged_label: float | None
    last_unflagged_label: float | None
    held: Hold | None = None
    held_clock: float | None = None
    """The label clock when the day was last whole. A held day matures no further."""


@dataclass(frozen=True)
class Cause:
    """Why some rows are unusable, if that could be told, and how many there were then."""

    rows: int
    text: str

    def __bool__(self) -> bool:
        return bool(self.text)


@dataclass(frozen=True)
class LastPass:
    """Written only when a pass has finished, so the clock never runs ahead of the counts."""

    as_of: float
    source_rows: int
    source_label_rows: int
    first_label: float | None
    last_label: float | None
    last_flagged_label: float | None
    last_unflagged_label: float | None
    skipped: dict[str, int]
    feeds: dict[str, Feed]
    causes: dict[str, Cause]

    @property
    def label_times(self) -> LabelTimes:
        newest = self.last_label, self.last_flagged_label, self.last_unflagged_label
        return LabelTimes(self.first_label, *newest)

    def label_clock(self, model: Model) -> float | None:
        return model.label_policy.clock(self.label_times, self.as_of)


class Sample(NamedTuple):
    """One series of a snapshot."""

    name: str
    labels: dict[str, str]
    value: float


@dataclass(frozen=True)
class ViewRows:
    """A revision of the rows behind the SQL views."""

    signatures: dict[str, int]
    """By day: changes whenever its figures may have."""
    replaced: dict[str, list[date]]
    """By period: the first days of those that `rows` replace."""
    rows: list[pd.DataFrame]


@dataclass(frozen=True)
class Findings:
    """What the detectors and gauges make of the counts. Stored as a whole, with the pass."""

    alerts: list[Alert]
    acceptances: list[Acceptance]
    statuses: list[Status]
    snapshot: list[Sample]
    figures: ViewRows


WAITING: Final = "not known"
StatedValue = float | Literal["not known"] | None
"""A count or a metric as a report gave it. None is a metric that was undefined."""
Stated = dict[str, dict[str, StatedValue]]
"""What a report said of one model: by the ISO date of each Monday, and then by name."""

Level = Literal["act", "watch", "unknown", "steady"]


@dataclass(frozen=True)
class Verdict:
    """What a weekly report says about one model at its top, and in a mail or a chat message."""

    model: str
    level: Level
    summary: list[str]
    changes: list[str] = field(default_factory=list)
    actions: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Edition:
    week: date
    made_at: float
    scheduled: bool
    as_of: dict[str, float]
    """By model: the pass that it was made from, or 0."""
    owed: list[str] = field(default_factory=list)
    """The channels that have yet to take it."""
    sent: list[str] = field(default_factory=list)
    """The mail addresses that have taken it."""
    id: str = field(default_factory=lambda: uuid4().hex)


@dataclass(frozen=True)
class Contents:
    figures: dict[str, Stated]
    """By model: what it said of each week, for the next report to restate."""
    verdicts: list[Verdict]
    page: str

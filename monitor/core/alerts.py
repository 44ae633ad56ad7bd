"""What detectors find, and what they need to remember between passes."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

AlertName = Literal[
    "PrecisionDrop", "FlagsStopped", "FlagsFlooding", "RecallDrop", "BaseRateDrift", "FlagRateDrift"
]
OUTAGES: tuple[AlertName, ...] = ("FlagsStopped", "FlagsFlooding")
PAGING: tuple[AlertName, ...] = ("PrecisionDrop", *OUTAGES)
State = Literal["learning", "watching", "blind", "firing"]
VERSION = "model_version"


class Group(NamedTuple):
    """A segment value, or a version under the column VERSION."""

    column: str
    value: str

    def __str__(self) -> str:
        return f"{self.column}={self.value}"


class Subject(NamedTuple):
    """What one detector watches. It has at most one open alert."""

    alert: AlertName
    direction: Literal["up", "down"]
    of_class: str | None = None
    group: Group | None = None

    def __str__(self) -> str:
        direction = f" {self.direction}" if self.alert.endswith("Drift") else ""
        of = ", ".join(
            filter(None, [self.of_class and f"class {self.of_class}", str(self.group or "")])
        )
        return f"{self.alert}{direction}" + (f" ({of})" if of else "")

    @property
    def pages(self) -> bool:
        return self.alert in PAGING and self.group is None


@dataclass(frozen=True)
class Evidence:
    """The counts since an alert's evidence began. The figure is hits / (hits + misses)."""

    hits: float
    misses: float
    open: float
    expected_hits: float
    """At the baseline, among the same rows, allowing for labels that are not due yet."""
    baseline: float
    low: float
    high: float


@dataclass(frozen=True)
class Explanation:
    parts: dict[str, float] = field(default_factory=dict)
    """The change in precision by cause. They add up to the whole change."""
    base_rate_only: bool = False
    carriers: dict[Group, float] = field(default_factory=dict)
    """The segment values and versions that stand out, with their share of the excess errors."""


@dataclass(frozen=True)
class Alert:
    """`began`, `crossed` and `ended` are prediction times; `opened_at` and `resolved_at` passes."""

    subject: Subject
    chart: str
    """The chart that crossed its limit. Only that chart can resolve the alert."""
    origin: float
    """Where the reference that it was judged against begins."""
    began: float
    crossed: float
    opened_at: float
    evidence: Evidence
    explanation: Explanation | None = None
    stage: int = 1
    """Goes up with each further fall, which notifies again."""
    stage_crossed: float | None = None
    ended: float | None = None
    resolved_at: float | None = None
    accepted: bool = False

    @property
    def is_open(self) -> bool:
        return self.resolved_at is None

    @property
    def against_target(self) -> bool:
        return self.chart.startswith("target")


@dataclass(frozen=True)
class Acceptance:
    """From `since` on, whatever happens is the new normal. An empty field matches everything."""

    since: float
    alert: AlertName | None = None
    of_class: str | None = None
    group: Group | None = None
    note: str = ""

    def __str__(self) -> str:
        parts = [self.alert or "any shift", self.of_class and f"class {self.of_class}", self.group]
        return ", ".join(str(part) for part in parts if part)

    @classmethod
    def of(cls, alert: Alert, note: str = "") -> "Acceptance":
        """For the whole model, this covers the same shift in its segments and versions too."""
        subject = alert.subject
        since = alert.stage_crossed or alert.crossed
        return cls(since, subject.alert, subject.of_class, subject.group, note)

    def covers(self, subject: Subject) -> bool:
        # A planned change is just when a model may stop flagging, so that watch needs naming.
        unnamed = self.alert is None and subject.alert not in OUTAGES
        return (
            (unnamed or self.alert == subject.alert)
            and self.of_class in (None, subject.of_class)
            and self.group in (None, subject.group)
        )


@dataclass(frozen=True)
class Status:
    subject: Subject
    state: State
    """Blind: it has something to judge against, but too many recent flags lack a label."""
    baseline: float | None
    pressure: float
    """How near the detector is to firing, from 0 to 1."""
    ready_at: float | None
    """About when the reference will be complete, if it is not and there is traffic to go by."""
    fixed: bool = False
    """The baseline is from the period that the config names."""


@dataclass(frozen=True)
class AlertPolicy:
    """What the config asks of the detectors."""

    min_precision: dict[str, float] = field(default_factory=dict)
    reference: tuple[float, float] | None = None
    shadows: tuple[str, ...] = ()

    def is_shadow(self, group: Group) -> bool:
        return group.column == VERSION and group.value in self.shadows

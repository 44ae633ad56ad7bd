"""The alerts that detectors can raise, and what is remembered of each between passes."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

State = Literal["learning", "watching", "blind", "firing"]
Direction = Literal["up", "down"]

VERSION = "model_version"
"""The column under which model versions are listed beside the segments."""


@dataclass(frozen=True)
class AlertSpec:
    """One kind of alert, from which the terminal, the report and the rules all word it."""

    name: str
    metric: str
    """The name of the metric that the detector watches."""
    title: str
    """What has happened. `{moved}` stands for "rose" or "fell"."""
    counts: str
    """The evidence, with the fields of `Evidence` in braces."""
    next_step: str
    """What the model's owner should do, if nothing is known of the cause."""
    pages: bool = False
    """Whether it pages when it is about the whole model. For a segment or version it only warns."""
    by_segment: bool = False
    """Whether each segment value and each version has a detector too."""
    both_ways: bool = False
    """Whether a rise and a fall are watched, each by a detector of its own."""
    outage: bool = False
    """Whether it means that the model is broken, and not that a rate has shifted."""
    needs_labels: bool = True


_FLAGS = "{hits} flags where {expected_hits} were expected"
_CHECK_THE_MODEL = "Check the model's inputs, its threshold and its last release."

_SPECS = (
    AlertSpec(
        "PrecisionDrop",
        metric="precision",
        title="precision fell",
        counts="{hits} flags right, {misses} wrong",
        next_step="Read a sample of the recent false alarms, to see what they share.",
        pages=True,
        by_segment=True,
    ),
    AlertSpec(
        "FlagsStopped",
        metric="flag_rate",
        title="the model stopped flagging",
        counts=_FLAGS,
        next_step=_CHECK_THE_MODEL,
        pages=True,
        outage=True,
        needs_labels=False,
    ),
    AlertSpec(
        "FlagsFlooding",
        metric="flag_rate",
        title="the model flagged nearly everything",
        counts=_FLAGS,
        next_step=_CHECK_THE_MODEL,
        pages=True,
        outage=True,
        needs_labels=False,
    ),
    AlertSpec(
        "RecallDrop",
        metric="recall",
        title="recall fell",
        counts="{hits} positives caught, {misses} known to be missed",
        next_step="Read a sample of the recent misses, to see what they share.",
    ),
    AlertSpec(
        "BaseRateDrift",
        metric="base_rate",
        title="the base rate {moved}",
        counts="{hits} positives where {expected_hits} were due by now",
        next_step="Find out why the base rate moved. "
        "If that shift is the new normal, run afterscore accept {model}.",
        both_ways=True,
    ),
    AlertSpec(
        "FlagRateDrift",
        metric="flag_rate",
        title="the flag rate {moved}",
        counts=_FLAGS,
        next_step="Find out why the flag rate moved: the traffic, the threshold or the model.",
        both_ways=True,
        needs_labels=False,
    ),
)
ALERTS = {spec.name: spec for spec in _SPECS}
SHIFT_ALERTS = {spec.metric: spec for spec in _SPECS if not spec.outage}
"""By metric, the alert whose detector says what is normal for that metric."""


class Group(NamedTuple):
    """A segment value, or a version under the column VERSION."""

    column: str
    value: str

    def __str__(self) -> str:
        return f"{self.column}={self.value}"


class Subject(NamedTuple):
    """What one detector watches. It has at most one open alert."""

    alert: str
    direction: Direction
    of_class: str | None = None
    group: Group | None = None

    def __str__(self) -> str:
        direction = f" {self.direction}" if self.spec.both_ways else ""
        of = ", ".join(
            filter(None, [self.of_class and f"class {self.of_class}", str(self.group or "")])
        )
        return f"{self.alert}{direction}" + (f" ({of})" if of else "")

    @property
    def spec(self) -> AlertSpec:
        return ALERTS[self.alert]

    @property
    def pages(self) -> bool:
        return self.spec.pages and self.group is None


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
    alert: str | None = None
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
        unnamed = self.alert is None and not subject.spec.outage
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

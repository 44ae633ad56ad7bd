"""The few gauges that sum a model up. Pages take them from there, so as to agree with Grafana."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from monitor.config import Model
from monitor.metrics.catalogue import METRICS
from monitor.store import Sample

SPAN_DAYS = 7
_OF_TWO_CLASSES, _OF_MORE = ("precision", "recall", "flag_rate"), ("accuracy", "macro_f1")


class Headline(NamedTuple):
    """A metric in the newest week that settles it, and what is known of the week that ends now."""

    name: str
    value: float | None
    until: float | None
    low: float
    high: float
    rows: float
    """The rows that `value` rests on."""


@dataclass(frozen=True)
class Glance:
    headlines: list[Headline] = field(default_factory=list)
    reviewed_precision: float | None = None
    """It is there only where that differs from precision, as when some flags get no review."""
    contradictions: list[str] = field(default_factory=list)
    flags: float = 0
    """The flags of the last 28 days. With more than two classes, every decision is one."""
    rows: float = 0
    """The predictions of the last day."""
    invalid_rows: float = 0


def glance(model: Model, snapshot: Iterable[Sample]) -> Glance:
    samples = [sample for sample in snapshot if not sample.name.startswith(("segment_", "class_"))]

    def every(name: str, **labels: str) -> list[Sample]:
        return [s for s in samples if s.name == name and labels.items() <= s.labels.items()]

    def one(name: str, **labels: str) -> float | None:
        return next((sample.value for sample in every(name, **labels)), None)

    def rows(window: str, **labels: str) -> float:
        return sum(sample.value for sample in every("prediction_rows", window=window, **labels))

    def headline(name: str, window: str = f"{SPAN_DAYS}d") -> Headline:
        high = one("upper_bound_ratio", window=window, figure=name)
        return Headline(
            name,
            value=one(METRICS[name].gauge, window=window),
            until=one("settled_until_timestamp_seconds", window=window, figure=name),
            low=one("lower_bound_ratio", window=window, figure=name) or 0,
            high=1 if high is None else high,
            rows=one("support_rows", window=window, figure=name) or 0,
        )

    flagged = (one("flag_rate_ratio", window="28d") or 0) if model.binary else 1
    return Glance(
        headlines=list(map(headline, _OF_TWO_CLASSES if model.binary else _OF_MORE)),
        reviewed_precision=one("reviewed_precision_ratio", window=f"{SPAN_DAYS}d"),
        contradictions=[s.labels["kind"] for s in every("contradiction") if s.value],
        flags=flagged * rows("28d"),
        rows=rows("1d"),
        invalid_rows=rows("1d", state="invalid"),
    )

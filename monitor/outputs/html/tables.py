"""What tables leave out, how they are shaded, and how they word what is restated."""

import math
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

from monitor.analysis.breakdowns import Breakdown
from monitor.analysis.version_comparison import VersionComparison
from monitor.analysis.weekly.restatements import Restatement
from monitor.analysis.windows import Window
from monitor.core.counts import INVALID_REASONS
from monitor.metrics.catalogue import METRICS
from monitor.metrics.compute import MetricValue
from monitor.outputs.html.numbers import percent
from monitor.store.records import WAITING, StatedValue

_COUNTS = {
    "predictions": "predictions",
    "labelled": "labels",
    "tp": "true positives",
    "fp": "false positives",
    "fn": "false negatives",
}


class RestatedWeek(NamedTuple):
    """One week's row in the table of restatements. Each change is (title, old text, new text)."""

    week: date
    metrics: list[tuple[str, str, str]]
    counts: list[tuple[str, str, str]]


def restated_weeks(changes: Iterable[Restatement]) -> list[RestatedWeek]:
    """Groups restatements by week, and leaves out those that are too small to show."""
    rows: dict[date, RestatedWeek] = {}
    for week, name, before, after in changes:
        was, now = stated(name, before), stated(name, after)
        if was != now:
            row = rows.setdefault(week, RestatedWeek(week, [], []))
            if name in _COUNTS:
                row.counts.append((_COUNTS[name], was, now))
            else:
                row.metrics.append((METRICS[name].title, was, now))
    return list(rows.values())


def stated(name: str, value: StatedValue) -> str:
    if value is None:
        return "undefined"
    if value == WAITING:
        return "not known"
    return f"{value:,}" if name in _COUNTS else percent(value)


def metrics_to_show(breakdown: Breakdown) -> list[str]:
    """Picks the headline metrics that some part has a number for, or for precision bounds."""
    windows = [part.window for part in breakdown.parts]
    binary = windows[0].table.model.binary
    names = ["precision", "recall", "base_rate"] if binary else ["accuracy", "macro_f1"]
    is_reviewed = not any(part.is_shadow for part in breakdown.parts)
    if is_reviewed and all(window["precision"].value is None for window in windows):
        names.insert(0, "reviewed_precision")
    names += ["recall_by_amount", "flag_rate", "roc_auc", "average_precision"]

    def is_informative(name: str, metric: MetricValue) -> bool:
        return metric.value is not None or (
            name == "precision" and metric.waiting not in (None, (0, 1))
        )

    return [name for name in names if any(is_informative(name, window[name]) for window in windows)]


def differences(found: VersionComparison) -> str:
    """Words the known differences in the headline figures, to follow the dates that they cover."""
    names = ("precision", "recall") if found.model.binary else ("accuracy", "macro_f1")
    return "".join(
        f"; {METRICS[name].title} {100 * value:+.1f} points ({100 * low:+.1f} to {100 * high:+.1f})"
        for name, (value, low, high) in found.differences.items()
        if name in names and value is not None and low is not None and high is not None
    )


def shade(window: Window, rows: int) -> float:
    """Gives how dark a cell of the matrix is, from 0 to 1.

    It goes by the root of the count, as beside the true negatives all else would be blank.
    """
    return round(math.cbrt(rows / max(1, int(window.matrix.max()))), 2)


def titles(names: Iterable[str]) -> list[str]:
    return [METRICS[name].title for name in names]


def why_invalid(window: Window) -> str:
    reasons = filter(window.rows, INVALID_REASONS)
    return ", ".join(f"{window.rows(x):,} with {x.replace('_', ' ')}" for x in reasons)

"""What a report said of each week, and what has changed since."""

from dataclasses import dataclass
from datetime import date

from monitor.outputs.records import Record
from monitor.outputs.report.numbers import TITLES, percent
from monitor.outputs.report.week import Week, first_day

_WEEKS_KEPT = 60
_LARGE = 0.1
_NOT_KNOWN = "not known"
_COUNTS = {
    "predictions": "predictions",
    "labelled": "labels",
    "tp": "right flags",
    "fp": "false alarms",
    "fn": "misses",
}

Stated = dict[str, dict[str, float | str | None]]
"""By Monday, then by figure."""


@dataclass(frozen=True)
class Change:
    title: str
    was: str
    now: str
    is_large: bool


@dataclass(frozen=True)
class Restatement:
    week: date
    figures: list[Change]
    counts: list[Change]


def stated(week: Week) -> Stated:
    names = ["predictions", "labelled", "accuracy", "macro_f1"]
    if week.model.binary:
        names = ["predictions", "tp", "fp", "fn", "precision", "recall", "base_rate"]

    def figures(record: Record) -> dict[str, float | str | None]:
        return {n: _NOT_KNOWN if n in record["waiting"] else record[n] for n in names}

    return {str(first_day(record)): figures(record) for record in week.weeks[-_WEEKS_KEPT:]}


def restatements(before: Stated, now: Stated) -> list[Restatement]:
    """Newest first. A change too small to show is none."""
    found = []
    for monday in sorted(before.keys() & now.keys(), reverse=True):
        changes = {
            name: Change(
                _COUNTS.get(name) or TITLES[name],
                was,
                shown,
                _far_apart(before[monday][name], value),
            )
            for name, value in now[monday].items()
            if name in before[monday]
            and (was := _shown(name, before[monday][name])) != (shown := _shown(name, value))
        }
        if changes:
            figures = [change for name, change in changes.items() if name not in _COUNTS]
            counts = [change for name, change in changes.items() if name in _COUNTS]
            found.append(Restatement(date.fromisoformat(monday), figures, counts))
    return found


def _far_apart(old: object, new: object) -> bool:
    return isinstance(old, float) and isinstance(new, float) and abs(new - old) > _LARGE * old


def _shown(name: str, value: float | str | None) -> str:
    if value is None or isinstance(value, str):
        return value or "undefined"
    return f"{value:,}" if name in _COUNTS else percent(value)

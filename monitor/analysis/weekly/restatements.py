"""What a report states of each week, and what has changed since an earlier report stated it."""

from datetime import date
from typing import NamedTuple

from monitor.analysis.weekly.week import Week
from monitor.analysis.windows import Window
from monitor.store.records import WAITING, Stated, StatedValue

_WEEKS_KEPT = 60
_LARGE_CHANGE = 0.1


class Restatement(NamedTuple):
    """A count or a metric of one week that is no longer what it was."""

    week: date
    name: str
    was: StatedValue
    now: StatedValue

    @property
    def is_large(self) -> bool:
        was, now = self.was, self.now
        if not (isinstance(was, float) and isinstance(now, float)):
            return False
        return abs(now - was) > _LARGE_CHANGE * was


def stated(week: Week) -> Stated:
    """Gives the counts and metrics that a report states for each recent week, by its Monday."""

    def numbers(window: Window) -> dict[str, StatedValue]:
        counts, metrics = {"labelled": window.rows("labelled")}, ["accuracy", "macro_f1"]
        if week.model.binary:
            counts = {cell: window.cells[cell] for cell in ("tp", "fp", "fn")}
            metrics = ["precision", "recall", "base_rate"]
        values: dict[str, StatedValue] = {
            name: WAITING if window[name].waiting else window[name].value for name in metrics
        }
        return {"predictions": window.rows(), **counts, **values}

    return {str(window.first_day): numbers(window) for window in week.weeks[-_WEEKS_KEPT:]}


def restatements(before: Stated, now: Stated) -> list[Restatement]:
    """Lists every change, the newest week's first."""
    return [
        Restatement(date.fromisoformat(monday), name, before[monday][name], value)
        for monday in sorted(before.keys() & now.keys(), reverse=True)
        for name, value in now[monday].items()
        if before[monday].get(name, value) != value
    ]

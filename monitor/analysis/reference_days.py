"""REMOVE: use `history.counts().total(plain=True)`, and `Scores.shift`."""

from typing import Any

from monitor.analysis.history import History
from monitor.analysis.normal import _of_the_detector
from monitor.core.counts import ConfusionCounts

normal_for = _of_the_detector


def counts_of(history: History, days: Any, outcome: str) -> ConfusionCounts:
    return history.counts().on(days).total(plain=outcome == "counted")

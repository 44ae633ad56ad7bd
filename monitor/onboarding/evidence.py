"""What the pattern of labels suggests for maturity, `unlabelled` and `min_precision`."""

import math

import numpy as np

from monitor.analysis.history import History
from monitor.core.calendar import DAY, HOUR
from monitor.core.counts import ConfusionCounts
from monitor.onboarding.questions import Guess

_NEARLY_ALL = 0.995
_ENOUGH_LABELS = 20
_SHARE_OF_PRECISION = 0.75


def maturity(history: History) -> Guess:
    """That of the slowest kind of label: a few late chargebacks matter more than many reviews."""
    delays, days = history.delays(), history.calendar
    delays = delays[(delays["counted"] >= 0) & (delays["decision"] >= 0)]
    if delays.empty:
        states = _tally(history, math.inf).states
        if states["labelled"] and states["labelled"] >= 0.99 * sum(states.values()):
            return Guess("1d", "labels have no time, but nearly every prediction has one")
        return Guess(None, "no label has a time to measure it by")
    # Young days have only their quick labels.
    older = delays[delays["hour"] <= days["starts_at"].median()]
    delays = older if older["n"].sum() >= 10 * _ENOUGH_LABELS else delays
    kinds = [
        own
        for _, own in delays.groupby(["decision", "counted"])
        if own["n"].sum() >= _ENOUGH_LABELS
    ]
    hours = 1 + max(
        int(np.quantile(own["delay_hours"], _NEARLY_ALL, weights=own["n"], method="inverted_cdf"))
        for own in kinds or [delays]
    )
    value = f"{hours}h" if hours < 24 else f"{math.ceil(hours / 24)}d"
    evidence = f"{_NEARLY_ALL:.1%} of the slowest kind of label came by then"
    if 2 * hours * HOUR > (span := history.last_pass.as_of - days["starts_at"].min()):
        evidence += f", but with only {span / DAY:.0f} days of history, later ones cannot show yet"
    return Guess(value, evidence)


def unlabelled(history: History, seconds: float) -> Guess:
    if not history.model.labels.label:
        return Guess("negative", "the table has no label column, so each of its rows is a positive")
    if not history.model.binary:
        return Guess("sampled", "the only choice for more than two classes")
    tally = _mature(history, seconds)
    ((tn, fp), (fn, tp)), (others, flags) = tally.labelled, tally.decided
    evidence = (
        f"{tp + fp:,} of {flags:,} flags have a label, {fp:,} of them negative; "
        f"{tn + fn:,} of {others:,} other rows do, {tn:,} of them negative"
    )
    if not tn + fp + fn + tp:
        return Guess(None, "no prediction has a label yet")
    if tn > fn or (others and tn + fn >= 0.9 * others):
        return Guess("sampled", evidence)
    return Guess("negative" if tp and not fp else "negative_if_unflagged", evidence)


def min_precision(history: History, seconds: float, rule: str) -> Guess:
    if not history.model.binary:
        return Guess(None, "one number for all classes, or {class: number}")
    tally = _mature(history, seconds)
    right = tally.labelled[1, 1]
    judged = tally.decided[1] if rule == "negative" else tally.labelled[:, 1].sum()
    floor = math.floor(right / max(judged, 1) * _SHARE_OF_PRECISION * 20) / 20
    if judged < _ENOUGH_LABELS or not floor:
        return Guess(None, "too few flags were right so far to suggest one")
    return Guess(f"{floor:g}", f"precision has been {right / judged:.2f}, over {judged:,} flags")


def _mature(history: History, seconds: float) -> ConfusionCounts:
    """Or all rows, if none is that old."""
    tally = _tally(history, history.last_pass.as_of - seconds)
    return tally if tally.labelled.sum() >= _ENOUGH_LABELS else _tally(history, math.inf)


def _tally(history: History, before: float) -> ConfusionCounts:
    rows = history.rows()
    return history.cells(rows[rows["hour"] < before].assign(window=0), "counted").per_window(1)[0]

"""This module guesses `maturity`, `unlabelled` and `min_precision` from the pattern of labels."""

import math

import numpy as np

from monitor.analysis.history import History
from monitor.analysis.scores import Scores
from monitor.core.calendar import DAY, HOUR
from monitor.core.counts import ConfusionCounts
from monitor.metrics.ranking import roc_auc
from monitor.onboarding.names import SURE_SCORES, best
from monitor.onboarding.questions import Guess

_NEARLY_ALL = 0.995
_ENOUGH_LABELS = 20
_SHARE_OF_PRECISION = 0.75
_WORSE_THAN_CHANCE = 0.4
_STEPS = 20  # a suggested min_precision is rounded down to a multiple of 0.05
_FULLY_LABELLED = 0.99  # with this share of predictions labelled, labels cannot be slow
_MOSTLY_LABELLED = 0.9  # with this share of unflagged rows labelled, silence is only a gap


def maturity(history: History) -> Guess:
    """Guesses the maturity from the delays of the slowest kind of label.

    A few late chargebacks matter more than many quick reviews.
    """
    delays, days = history.delays(), history.calendar
    delays = delays[(delays["counted"] >= 0) & (delays["decision"] >= 0)]
    if delays.empty:
        states = _confusion_counts(history, math.inf).states
        if states["labelled"] and states["labelled"] >= _FULLY_LABELLED * sum(states.values()):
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
    """Guesses `labels.unlabelled` from which rows have labels, given a maturity of `seconds`."""
    if not history.model.labels.label:
        return Guess("negative", "the table has no label column, so each of its rows is a positive")
    if not history.model.binary:
        return Guess("sampled", "the only choice for more than two classes")
    counts = _mature(history, seconds)
    ((tn, fp), (fn, tp)), (others, flags) = counts.labelled, counts.decided
    evidence = (
        f"{tp + fp:,} of {flags:,} flags have a label, {fp:,} of them negative; "
        f"{tn + fn:,} of {others:,} other rows do, {tn:,} of them negative"
    )
    if not tn + fp + fn + tp:
        return Guess(None, "no prediction has a label yet")
    if tn > fn or (others and tn + fn >= _MOSTLY_LABELLED * others):
        return Guess("sampled", evidence)
    return Guess("negative" if tp and not fp else "negative_if_unflagged", evidence)


def scores_are_confidences(history: History) -> bool:
    """Says whether the score can only be the predicted class's, and not the negative class's."""
    if not any(found.of_scores for found in history.contradictions):
        return False
    top = history.model.predictions.top_score or 1
    return bool(history.scores(history.days)["minimum"].min() >= top / 2)


def doubt_about_the_score(history: History) -> str | None:
    """Says so if the score goes against the label, or is loosely named and says nothing of it."""
    model, scores = history.model, Scores(history)
    if not model.predictions.score:
        return None
    histogram = scores.histogram(list(history.days), model.classes[1])
    if not histogram or histogram.counted.sum(1).min() < _ENOUGH_LABELS:
        return None
    score, auc = model.predictions.score, roc_auc(histogram)
    negatives, positives = histogram.counted.sum(1)
    by_chance = math.sqrt((negatives + positives + 1) / (12 * negatives * positives))  # its SD
    if auc > (_WORSE_THAN_CHANCE if best([score], SURE_SCORES) else 0.5 + 3 * by_chance):
        return None
    return f"{score} is not clearly higher for {model.classes[1]!r} (ROC-AUC {auc:.2f})"


def min_precision(history: History, seconds: float, rule: str) -> Guess:
    """Suggests a `min_precision` somewhat under the precision so far. `rule` is `unlabelled`."""
    if not history.model.binary:
        return Guess(None, "one number for all classes, or {class: number}")
    counts = _mature(history, seconds)
    right = counts.labelled[1, 1]
    judged = counts.decided[1] if rule == "negative" else counts.labelled[:, 1].sum()
    floor = math.floor(right / max(judged, 1) * _SHARE_OF_PRECISION * _STEPS) / _STEPS
    if judged < _ENOUGH_LABELS or not floor:
        return Guess(None, "too few flags were right so far to suggest one")
    return Guess(f"{floor:g}", f"precision has been {right / judged:.2f}, over {judged:,} flags")


def _mature(history: History, seconds: float) -> ConfusionCounts:
    """Gives the confusion counts of rows older than `seconds`, or of all if few are labelled."""
    counts = _confusion_counts(history, history.last_pass.as_of - seconds)
    return (
        counts if counts.labelled.sum() >= _ENOUGH_LABELS else _confusion_counts(history, math.inf)
    )


def _confusion_counts(history: History, before: float) -> ConfusionCounts:
    rows = history.rows()
    return history.total(rows[rows["hour"] < before], "counted")

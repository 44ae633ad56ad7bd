"""Guesses the keys that name no column: classes, the scale of scores, and how labels come.

A `dict[str, int]` here counts the rows of each value of a column, the commonest first.
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from monitor.config import Model
from monitor.core.arrays import Ints
from monitor.core.calendar import DAY, HOUR
from monitor.core.counts import ConfusionCounts
from monitor.onboarding.guessing import Guess, names
from monitor.onboarding.guessing.names import are_yes_and_no, best, is_named, matching, only
from monitor.onboarding.guessing.sample import AUC_OF_A_DECISION, RowSample, Samples, best_split
from monitor.source.rows import YES

ENOUGH_LABELS = 20
NO_MATURITY = Guess(None, "no label has a time to measure it by")
_RARE = 0.4  # of two classes, one with a larger share is not clearly the rarer
_HALF = {"probability": 0.5, "percent": 50}
_MOST_RANKS = 20  # whole numbers up to this are deciles, stars or points, and no percentages
_WORSE_THAN_CHANCE = 0.4  # as ROC-AUC
_NEARLY_ALL = 0.995
_FULLY_LABELLED = 0.99  # with this share of predictions labelled, labels cannot be slow
_MOSTLY_LABELLED = 0.9  # with this share of unflagged rows labelled, silence is only a gap
_SHARE_OF_PRECISION = 0.75
_STEPS = 20  # a suggested min_precision is rounded down to a multiple of 0.05


# Classes and decisions


def placeholders(labels: dict[str, int]) -> list[str]:
    """Lists the values that stand for no label."""
    return matching(labels, names.PLACEHOLDERS)


def are_reasons(samples: Samples, column: str, labels: dict[str, int]) -> bool:
    """Says whether labels are like a dispute's reasons: mostly missing, and never a plain no."""
    if len(labels) > 2 and samples.predictions.adding_up(len(labels), list(labels)):
        return False  # each has a score, so they are classes
    is_sparse = samples.labels.is_mostly_empty(column) or is_named(column, names.REASONS)
    return is_sparse and not best(labels, names.NEGATIVES)


def positive_reason(column: str, reasons: list[str]) -> Guess:
    evidence = f"{column} has {', '.join(reasons)}; to make several positive, use labels.query"
    return Guess(only(matching(reasons, names.POSITIVES)), evidence, stand_in=reasons[0])


def classes(labels: dict[str, int], decisions: dict[str, int]) -> Guess:
    """Guesses the classes: those of the labels, and any that have only been predicted so far."""
    found = list(labels)
    if names.are_spelt_alike(labels, decisions):
        known = {name.lower() for name in labels}
        found += (value for value in decisions if value.lower() not in known)
    return Guess(",".join(found))


def positive(pair: list[str], rows: dict[str, int]) -> Guess:
    """Guesses the positive one of two classes by what the names mean, or else as the rarer."""
    not_negative = [name for name in pair if not is_named(name, names.NEGATIVES)]
    if by_name := only(not_negative) or only(matching(not_negative, names.POSITIVES)):
        return Guess(by_name, "by its name")
    rarer = min(pair, key=lambda name: rows.get(name, 0))
    if _are_rare([rarer], rows):
        return Guess(rarer, "the rarer one")
    return Guess(None, f"{' and '.join(pair)} are about as common", stand_in=rarer)


def flagged(sample: RowSample, column: str, decisions: dict[str, int]) -> Guess:
    """Guesses the decisions that mean the positive class, if they are not spelt as labels are."""
    evidence = f"{column} has {', '.join(decisions)}"
    yes = [v for v in decisions if v.lower() in YES] if are_yes_and_no(decisions) else []
    # An encoder may as well have given the 1 to the negative class, which is the commoner.
    likely = yes if _are_rare(yes, decisions) else []
    score = only(sample.likely_scores)
    if score and len(decisions) == 2 and not yes:
        high, auc = best_split(sample.values[column], sample.numbers[score])
        if auc > AUC_OF_A_DECISION and _are_rare(high[:1], decisions):
            likely = high
            evidence += f"; {high[0]} goes with a high {score}"
    return Guess(",".join(likely) or None, evidence, stand_in=list(decisions)[-1])


def class_of_each_decision(column: str, decisions: list[str], listed: list[str]) -> Guess:
    """Gives only evidence: nothing says which of several classes a decision stands for."""
    evidence = f"{column} has {', '.join(decisions)}; the labels have {', '.join(listed)}"
    in_any_order = ",".join(map("=".join, zip(decisions, listed, strict=False)))
    return Guess(None, evidence, stand_in=in_any_order)


def _are_rare(values: list[str], rows: dict[str, int]) -> bool:
    return sum(rows.get(value, 0) for value in values) < _RARE * sum(rows.values())


# Scores. `low` and `high` are the least and the greatest in the whole table.


def score_kind(sample: RowSample, columns: list[str], low: float, high: float) -> Guess:
    # By the bulk of the sample, as a few scores may be out of range.
    bulk = sample.numbers.reindex(columns=columns).quantile([0.01, 0.99]).to_numpy()
    kind = None
    if bulk.min() < 0 or bulk.max() > 100:
        kind = "raw"
    elif not bulk.max() > 1:
        kind = "probability"
    elif high > _HALF["percent"] or len(columns) > 1 or best(columns, names.PERCENTAGES):
        kind = "percent"
    elif high <= _MOST_RANKS and sample.is_whole(columns[0]):
        kind = "raw"
    return Guess(kind, _range(low, high), stand_in="raw")


def threshold(kind: str, low: float, high: float) -> Guess:
    """Guesses a half, if the scores are on both sides of it."""
    half = _HALF.get(kind)
    if half and low < half <= high:
        return Guess(f"{half:g}", "no decision is logged, so check this")
    evidence = f"no decision is logged, and scores run {_range(low, high)}"
    return Guess(None, evidence, stand_in=str(half or high))


def threshold_from_column(column: str, values: Sequence[str]) -> Guess:
    return Guess(only(values), f"{column} has {', '.join(values[:6])}", stand_in=values[0])


def is_doubtful_score(column: str, auc: float, negatives: int, positives: int) -> bool:
    """Says whether a score goes against the labels, or is loosely named and says nothing of them.

    Saying nothing is a ROC-AUC within three standard deviations of chance, by Mann-Whitney.

    >>> is_doubtful_score("score", 0.55, 80, 20), is_doubtful_score("credit_score", 0.55, 80, 20)
    (False, True)
    """
    if is_named(column, names.SURE_SCORES):
        return not auc > _WORSE_THAN_CHANCE
    by_chance = math.sqrt((negatives + positives + 1) / (12 * negatives * positives))
    return not auc > 0.5 + 3 * by_chance


def _range(low: float, high: float) -> str:
    return f"from {low:.4g} to {high:.4g}"


# How labels come. These take the counts of a trial pass.


def maturity(delays: pd.DataFrame, day_starts: Ints, now: float) -> Guess:
    """Guesses the maturity from the delays of the slowest kind of label.

    A few late chargebacks matter more than many quick reviews. `delays` counts (`n`) labels by
    their prediction's `hour` and `decision`, their class (`counted`) and their `delay_hours`.
    """
    # Young days have only their quick labels.
    older = delays[delays["hour"] <= np.median(day_starts)]
    if older["n"].sum() >= 10 * ENOUGH_LABELS:
        delays = older
    kinds = [kind for _, kind in delays.groupby(["decision", "counted"])]
    kinds = [kind for kind in kinds if kind["n"].sum() >= ENOUGH_LABELS] or [delays]
    hours = 1 + max(
        int(np.quantile(kind["delay_hours"], _NEARLY_ALL, weights=kind["n"], method="inverted_cdf"))
        for kind in kinds
    )
    value = f"{hours}h" if hours < 24 else f"{math.ceil(hours / 24)}d"
    evidence = f"{_NEARLY_ALL:.1%} of the slowest kind of label came by then"
    span = now - day_starts.min()
    if 2 * hours * HOUR > span:
        evidence += f", but with only {span / DAY:.0f} days of history, later ones cannot show yet"
    return Guess(value, evidence)


def maturity_without_times(labelled: int, predictions: int) -> Guess:
    if labelled and labelled >= _FULLY_LABELLED * predictions:
        return Guess("1d", "labels have no time, but nearly every prediction has one")
    return NO_MATURITY


def unlabelled(model: Model, counts: ConfusionCounts) -> Guess:
    """Guesses `labels.unlabelled` from which of the mature rows have labels."""
    if not model.labels.label:
        return Guess("negative", "the table has no label column, so each of its rows is a positive")
    if not model.binary:
        return Guess("sampled", "the only choice for more than two classes")
    (tn, fp), (fn, tp) = counts.labelled
    others, flags = counts.decided
    if not tn + fp + fn + tp:
        return Guess(None, "no prediction has a label yet")
    evidence = (
        f"{tp + fp:,} of {flags:,} flags have a label, {fp:,} of them negative; "
        f"{tn + fn:,} of {others:,} other rows do, {tn:,} of them negative"
    )
    if tn > fn or (others and tn + fn >= _MOSTLY_LABELLED * others):
        return Guess("sampled", evidence)
    return Guess("negative" if tp and not fp else "negative_if_unflagged", evidence)


def min_precision(model: Model, counts: ConfusionCounts, unlabelled: str) -> Guess:
    """Suggests a `min_precision` somewhat under the precision of the mature rows."""
    if not model.binary:
        return Guess(None, "one number for all classes, or {class: number}")
    tp = counts.labelled[1, 1]
    flags = counts.decided[1] if unlabelled == "negative" else counts.labelled[:, 1].sum()
    floor = math.floor(tp / max(flags, 1) * _SHARE_OF_PRECISION * _STEPS) / _STEPS
    if flags < ENOUGH_LABELS or not floor:
        return Guess(None, "too few flags were right so far to suggest one")
    return Guess(f"{floor:g}", f"precision has been {tp / flags:.2f}, over {flags:,} flags")

"""What the scores of settled days say about the threshold, or why they say nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from monitor.drift.distribution import Shift, shift
from monitor.drift.observed import REFERENCE_DAYS
from monitor.periods import normal_days, settled_days, tally_of
from monitor.scores import Scores
from monitor.scoring.figures import score
from monitor.scoring.histogram import Histogram
from monitor.scoring.matrix import Key, row_weights
from monitor.scoring.ranking import too_coarse
from monitor.scoring.thresholds import Choice, Sweep, short_threshold

_FEWEST_OF_EACH = 10
_FEW_OF_EACH = 50


class Unsupported(Exception):
    """The labels cannot support the advice. The message says why."""


@dataclass(frozen=True)
class Advice:
    days: Sequence[date]
    sweep: Sweep
    live: Choice
    """The decisions that were really made. Its threshold is None if no single one explains them."""
    goals: dict[str, Choice]
    """`lowest_cost` if there are costs, `youden`, and `capacity` if there is one."""
    saving: float | None
    saving_is_clear: bool
    cautions: list[str]


def usable_days(scores: Scores, start: date | None = None, end: date | None = None) -> list[date]:
    settled = set(settled_days(scores.history, scores.version))
    return [d for d in scores.days if d in settled and (start or d) <= d < (end or date.max)]


def latest_usable_days(scores: Scores, end: date | None = None) -> list[date]:
    return usable_days(scores, end=end)[-REFERENCE_DAYS:]


def supported_histogram(scores: Scores, days: Sequence[date], of_class: str) -> Histogram:
    if not days:
        raise Unsupported("no day is settled yet, as its labels may still come")
    figures = score(tally_of(scores.history, days, scores.version), scores.rules)
    if figures[Key("base_rate", of_class)].waiting:
        raise Unsupported(
            "too many rows have an invalid label, or no label and no labelled row to stand for them"
        )
    histogram = scores.histogram(days, of_class)
    negatives, positives = histogram.counted.sum(1) if histogram else (0, 0)
    if histogram is None or min(negatives, positives) < _FEWEST_OF_EACH:
        raise Unsupported(
            f"it takes {_FEWEST_OF_EACH} scored positives and as many negatives, and there are "
            f"{positives:,.0f} and {negatives:,.0f}"
        )
    if too_coarse(histogram):
        raise Unsupported("the scores lie too close together for the stored bins to tell apart")
    return histogram


def advise(scores: Scores, days: Sequence[date], capacity: float | None) -> Advice:
    """For two classes."""
    model, rules = scores.history.model, scores.rules
    histogram = supported_histogram(scores, days, model.classes[1])
    sweep, costs = Sweep(histogram, len(days), rules.costs), rules.costs
    live = _live(scores, days, sweep)
    cuts = {"lowest_cost": sweep.lowest_cost(costs)} if costs else {}
    cuts |= {"youden": sweep.youden()} | ({"capacity": sweep.filling(capacity)} if capacity else {})
    goals = {goal: sweep.at(cut) for goal, cut in cuts.items()}
    warnings, saving, clear = list(cautions(scores, days, histogram)), None, False
    if costs and live.cost is not None and (least := goals["lowest_cost"].cost) is not None:
        saving = live.cost - least
        clear = not warnings and sweep.is_clear(saving, cuts["lowest_cost"], live, costs)
    return Advice(days, sweep, live, goals, saving, clear, warnings)


def cautions(scores: Scores, days: Sequence[date], histogram: Histogram) -> Iterator[str]:
    """Why what held on these days may not hold now."""
    history = scores.history
    # Rows of unequal weight tell less than as many of equal weight.
    worth = histogram.weighted.sum(1) ** 2 / histogram.squared_weights.sum(1)
    if worth.min() < _FEW_OF_EACH:
        side = ("negatives", "positives")[int(worth.argmin())]
        yield f"This rests on the equivalent of only {worth.min():.0f} labelled {side}."
    unscored = tally_of(history, days, scores.version).decided.sum() - histogram.rows.sum()
    if unscored > 0.01 * histogram.rows.sum():
        yield f"{unscored:,.0f} predictions have no usable score, and are left out."
    if scores.version is None:
        rows = history.rows()
        newest = rows[rows["day"] == rows["day"].max()].groupby("version")["n"].sum().idxmax()
        used = rows[rows["day"].isin(days)]
        if (share := used.loc[used["version"] == newest, "n"].sum() / used["n"].sum()) < 0.5:
            made = f"only {share:.0%}" if share >= 0.01 else "next to none" if share else "none"
            yield f"The live version, {newest}, made {made} of these predictions."


def score_shift(scores: Scores, days: Sequence[date], of_class: str) -> Shift | None:
    """Against the reference. None if either has no scores."""
    normal = normal_days(scores.history, min(days), "FlagRateDrift", scores.days) if days else []
    now, reference = scores.histogram(days, of_class), scores.histogram(normal, of_class)
    if not (now and reference):
        return None
    weeks = (scores.histogram(normal[i : i + 7], of_class) for i in range(0, len(normal), 7))
    return shift(now, reference, list(filter(None, weeks)))


def _live(scores: Scores, days: Sequence[date], sweep: Sweep) -> Choice:
    """Over the rows that the sweep has, so that the costs compare."""
    model, rules = scores.history.model, scores.rules
    groups = scores.groups(days, model.classes[1])
    assert groups is not None
    tally, flagged = groups.tally(rules), groups.decision == 1
    counted = tally.matrix(rules).astype(float)
    highest = groups.maximum[~flagged].max(initial=-np.inf)
    lowest = groups.minimum[flagged].min(initial=np.inf)
    threshold: float | None = model.thresholds[-1][1]
    if not highest < model.thresholds[-1][1] <= lowest:
        threshold = short_threshold(highest, lowest) if highest < lowest else None
    weighted = counted * row_weights(tally, rules)
    return Choice.of(threshold, counted, weighted, int(tally.decided[1]) / len(days), rules.costs)

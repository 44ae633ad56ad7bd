"""What the scores of settled days say about thresholds and calibration, or why they say nothing."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from monitor.analysis.contradictions import misread_scores
from monitor.analysis.scores import Scores
from monitor.analysis.who_is_labelled import describe
from monitor.analysis.windows import Scope, Windows
from monitor.core.arrays import Floats
from monitor.core.calendar import ALL_DAYS, DayRange
from monitor.core.labels import Costs
from monitor.core.summaries import OTHER_VALUES
from monitor.errors import Unsupported
from monitor.labels.as_of import REFERENCE_DAYS, days_replayed
from monitor.metrics import ranking
from monitor.metrics.calibration import Calibrator, Method, as_logged, brier, fit, reliability
from monitor.metrics.histogram import Histogram
from monitor.metrics.intervals import Z_95
from monitor.metrics.ranking import Curves
from monitor.metrics.stratified import matrices_of
from monitor.metrics.thresholds import OperatingPoint, Sweep, short_threshold, thresholds_between

MOST_WITHOUT_AMOUNT = 0.1
"""Errors are not priced by their amounts if a greater share of those is missing."""
_FEWEST_OF_EACH = 10
_FEW_OF_EACH = 50
_MOSTLY = 0.9
_FITTED_SHARE = 2 / 3
_DAYS_TO_FIND_THE_THRESHOLD = 14


@dataclass(frozen=True)
class Advice:
    """A comparison of the decisions that were made with the best threshold for each goal."""

    days: Sequence[date]
    unsettled_days: list[date]
    sweep: Sweep
    live: OperatingPoint
    """The decisions that were really made. Its threshold is None if no single one explains them."""
    current: OperatingPoint | None
    """What today's threshold would have done, if it has changed since."""
    goals: dict[str, OperatingPoint]
    """The best choice for each goal.

    The goals are `lowest_cost` if there are costs, `youden`, and `capacity` if there is one.
    """
    capacity: float | None
    saving: float | None
    saving_is_clear: bool
    cautions: list[str]

    @property
    def roc_auc(self) -> float:
        return ranking.roc_auc(self.sweep.histogram)

    @property
    def average_precision(self) -> float:
        return ranking.average_precision(self.sweep.histogram)

    @property
    def in_use(self) -> OperatingPoint:
        """Gives the choice that a change would replace."""
        return self.current or self.live

    @property
    def share_saved(self) -> float:
        """Gives the saving as a share of the cost of the choice in use."""
        return (self.saving or 0) / self.in_use.cost if self.in_use.cost else 0

    @property
    def is_over_capacity(self) -> bool:
        """Says whether the cheapest threshold makes more flags than can be reviewed."""
        best = self.goals.get("lowest_cost")
        return bool(best and self.capacity and best.flags_per_day > self.capacity)

    @property
    def share_saved_within_capacity(self) -> float:
        """Gives the share saved if no more is flagged than can be reviewed. It may be negative."""
        if not (self.is_over_capacity and self.in_use.cost):
            return self.share_saved
        return 1 - (self.goals["capacity"].cost or 0) / self.in_use.cost

    @property
    def choices(self) -> dict[str, OperatingPoint]:
        current = {"current": self.current} if self.current else {}
        return {"live": self.live, **current, **self.goals}


def usable_days(
    scores: Scores, within: DayRange = ALL_DAYS, *, by_segment: bool = False
) -> list[date]:
    """Lists the days of a range that are settled, and whose scores can be used, or split."""
    among = [day for day in scores.days if day in within]
    settled = set(scores.history.settled_days(among, scores.scope.version))
    if by_segment or scores.scope.segment:
        settled -= set(scores.history.summaries.uncorrected)  # they have no scores by segment
    return [day for day in among if day in settled]


def _latest_usable_days(scores: Scores) -> list[date]:
    """Lists the last REFERENCE_DAYS of the `usable_days`, looking no further back than needed."""
    back = days_replayed(scores.history.model.maturity) + 7
    while True:
        found = usable_days(scores, DayRange(min(scores.days[-back:], default=None), None))
        if len(found) >= REFERENCE_DAYS or back >= len(scores.days):
            return found[-REFERENCE_DAYS:]
        back *= 2


def earlier_and_later(days: Sequence[date]) -> tuple[Sequence[date], Sequence[date]]:
    """Splits days into those to fit something on, and those to test it on.

    >>> earlier, later = earlier_and_later([date(2026, 3, day) for day in range(1, 10)])
    >>> len(earlier), len(later)
    (6, 3)
    """
    if not (cut := int(len(days) * _FITTED_SHARE)):
        raise Unsupported("it takes one settled day to fit on, and a later one to test on")
    return days[:cut], days[cut:]


def latest_basis(scores: Scores) -> tuple[Scores, list[date]]:
    """Picks the scores and the latest settled days to base advice on.

    They are those of the live version alone, if it has enough positives to go by.
    """
    days = _latest_usable_days(scores)
    if not days:
        return scores, days
    version, share = _live_version(scores, days)
    if share in (0, 1):
        return scores, days
    own = Scores(scores.history, Scope(version=version), scores.end)
    own_days = _latest_usable_days(own)
    positives = own.counts(own_days).total().labelled.sum(-1)[1:]
    return (own, own_days) if positives.min() >= _FEW_OF_EACH else (scores, days)


def supported_histogram(scores: Scores, days: Sequence[date], of_class: str) -> Histogram:
    """Gives the histogram of these days, or raises Unsupported if it cannot support advice."""
    if not days:
        raise Unsupported("no day with predictions is settled yet")
    windows = Windows.of_days([days], scores.history.model.timezone)
    [window] = scores.history.measure(windows, scores.scope, ["base_rate"])
    if window["base_rate", of_class].waiting:
        why = (
            "too many rows have an invalid label, or no label and no labelled row to stand for them"
        )
        if any(scores.history.days[day].unusable_weights for day in days):
            why += ", or an unusable weight"
        never = describe(scores.history.model, scores.history.weighting, days).never_labelled
        raise Unsupported(". ".join([why, *(sentence.removesuffix(".") for sentence in never)]))
    histogram = scores.histogram(days, of_class)
    if scores.are_misread(days):
        raise Unsupported(misread_scores(scores.history.model))
    if not scores.are_kept(days):
        raise Unsupported("on some of these days the scores of this segment value were not kept")
    negatives, positives = (
        (histogram.counted * (histogram.weighted > 0)).sum(1) if histogram else (0, 0)
    )
    if histogram is None or min(negatives, positives) < _FEWEST_OF_EACH:
        raise Unsupported(
            f"it takes {_FEWEST_OF_EACH} scored positives and as many negatives, and there are "
            f"{positives:,.0f} and {negatives:,.0f}"
        )
    if ranking.too_coarse(histogram):
        raise Unsupported("the scores lie too close together for the stored bins to tell apart")
    return histogram


def priced_by_amount(costs: Costs | None) -> list[int]:
    """Lists the true classes whose errors cost their amount."""
    prices = (costs.false_positive, costs.false_negative) if costs else ()
    return [k for k, price in enumerate(prices) if price == "amount"]


def priced_histogram(scores: Scores, days: Sequence[date]) -> Histogram:
    """Gives the positive class's `supported_histogram`, if its errors can be priced too."""
    histogram = supported_histogram(scores, days, scores.policy.classes[1])
    counts = scores.counts(days)
    # Positives are few, so all of their amounts can be missing while few of all rows' are.
    for k in priced_by_amount(scores.policy.costs):
        own = (counts.counted == 1) == bool(k)
        lacking = counts.without_amount[own].sum() / counts.n[own].sum()
        if lacking > MOST_WITHOUT_AMOUNT:
            name = ("negatives", "positives")[k]
            raise Unsupported(
                f"errors cost their amount, and among {name} {lacking:.0%} of the rows have none"
            )
    return histogram


def advise(
    scores: Scores, days: Sequence[date], capacity: float | None, asked: DayRange = ALL_DAYS
) -> Advice:
    """Compares thresholds on `days`, which are the usable ones of those `asked` for."""
    histogram = priced_histogram(scores, days)
    costs = scores.policy.costs
    sweep = Sweep(histogram, len(days), costs)
    cuts = {"lowest_cost": sweep.lowest_cost()} if costs else {}
    cuts["youden"] = sweep.youden()
    if capacity:
        cuts["capacity"] = sweep.within_capacity(capacity)
    goals = {goal: sweep.at(cut) for goal, cut in cuts.items()}
    live = _as_decided(scores, days)
    moved = _new_threshold(scores, days)
    current = None if moved is None else sweep.at(int(sweep.cut_at(moved)))
    warnings = list(cautions(scores, days, histogram))
    in_use = current or live
    best = goals.get("lowest_cost")
    saving, clear = None, False
    if best and best.cost is not None and in_use.cost is not None:
        saving = in_use.cost - best.cost
        clear = not warnings and sweep.is_clear(saving, cuts["lowest_cost"], in_use)
    left_out = sorted({day for day in scores.days if day in asked} - set(days))
    return Advice(days, left_out, sweep, live, current, goals, capacity, saving, clear, warnings)


def cautions(scores: Scores, days: Sequence[date], histogram: Histogram) -> Iterator[str]:
    """Words the reasons why what held on these days may not hold now."""
    history = scores.history
    # Kish's effective sample size: rows of unequal weight tell less than as many equal ones.
    effective = histogram.weighted.sum(1) ** 2 / histogram.squared_weights.sum(1)
    if effective.min() < _FEW_OF_EACH:
        side = ("negatives", "positives")[int(effective.argmin())]
        yield f"This rests on the equivalent of only {effective.min():.0f} labelled {side}."
    matrices = matrices_of(scores.counts(days).total(), scores.policy)
    if matrices.has_unknown_rows:
        for sentence in describe(history.model, history.weighting, days).never_labelled:
            yield f"{sentence} Those rows are left out here."
    unscored = matrices.decided.sum() - histogram.rows.sum()
    if unscored > 0.01 * histogram.rows.sum():
        yield f"{unscored:,.0f} predictions have no usable score, and are left out."
    newest, share = _live_version(scores, days)
    if scores.scope.version is None and share < _MOSTLY:
        part = f"only {share:.0%}" if share >= 0.01 else "next to none" if share else "none"
        yield f"The live version, {newest}, made {part} of these predictions and may differ."


def _live_version(scores: Scores, days: Sequence[date]) -> tuple[str, float]:
    """Finds the busiest version on the newest day, and its share of the predictions on `days`."""
    counts = scores.history.counts(weighted=False)
    newest, used = counts.on(scores.days[-1:]), counts.on(days)
    version = next(iter(newest.sizes(newest.version)))
    return version, used.sizes(used.version).get(version, 0) / max(used.n.sum(), 1)


def _as_decided(scores: Scores, days: Sequence[date]) -> OperatingPoint:
    """Measures the decisions that were really made.

    It takes only the rows that the sweep has, so that the costs compare.
    """
    policy = scores.policy
    found = scores.matrices(days, policy.classes[1])
    matrices = found.counted.astype(float), found.weighted, found.by_amount.weighted
    threshold = _threshold_in(scores, *_gap(scores, days))
    return OperatingPoint.of(
        threshold, *matrices, float(found.decided[1] / len(days)), policy.costs
    )


def _new_threshold(scores: Scores, days: Sequence[date]) -> float | None:
    """Finds the threshold that the newest decisions follow, unless those of `days` did too."""
    gap = (-math.inf, math.inf)
    for day in reversed(scores.days[-_DAYS_TO_FIND_THE_THRESHOLD:]):
        low, high = _gap(scores, [day])
        if max(low, gap[0]) >= min(high, gap[1]):
            break
        gap = max(low, gap[0]), min(high, gap[1])
    low, high = _gap(scores, days)
    if math.isinf(gap[0]) or math.isinf(gap[1]) or max(low, gap[0]) < min(high, gap[1]):
        return None
    return _threshold_in(scores, *gap)


def _gap(scores: Scores, days: Sequence[date]) -> tuple[float, float]:
    """Gives the highest score that was not flagged on these days, and the lowest that was."""
    if (groups := scores.ranges(days, scores.policy.classes[1])) is None:
        return -math.inf, math.inf
    flagged = groups.decision == 1
    passed = groups.maximum[~flagged].max(initial=-math.inf)
    return float(passed), float(groups.minimum[flagged].min(initial=math.inf))


def _threshold_in(scores: Scores, low: float, high: float) -> float | None:
    """Gives a threshold in (low, high]: the newest that the config has, or else a short number."""
    configured = (value for _, value in reversed(scores.history.model.thresholds))
    fitting = next((value for value in configured if low < value <= high), None)
    return short_threshold(low, high) if fitting is None and low < high else fitting


@dataclass(frozen=True)
class ValueAdvice:
    """The advice for one segment value. Its costs are those of the later days."""

    value: str
    predictions: int
    histogram: Histogram | None
    """Its scores on all the days, if the labels support that."""
    threshold: float
    unsupported: str | None
    """Why the value has no threshold of its own, and so takes the one for all."""
    cost: float | None = None
    cost_of_one_for_all: float | None = None


@dataclass(frozen=True)
class SegmentAdvice:
    """A threshold for each value of a segment, and what that saves over one for all."""

    segment: str
    goal: str
    """`lowest_cost` if there are costs, and else `youden`."""
    fitted_on: Sequence[date]
    tested_on: Sequence[date]
    one_for_all: float
    values: list[ValueAdvice]
    saving_is_clear: bool
    cautions: list[str]

    @property
    def cost_of_one_for_all(self) -> float | None:
        costs = (value.cost_of_one_for_all or 0 for value in self.values)
        return sum(costs) if self.goal == "lowest_cost" else None

    @property
    def saving(self) -> float | None:
        total = self.cost_of_one_for_all
        return None if total is None else total - sum(value.cost or 0 for value in self.values)


def advise_by_segment(
    scores: Scores, segment: str, values: Sequence[str], days: Sequence[date]
) -> SegmentAdvice:
    """Chooses thresholds on the first two thirds of `days`, and prices them on the rest.

    Many thresholds always fit the days that they were chosen on better than one does.
    """
    of_class = scores.policy.classes[1]
    costs = scores.policy.costs
    warnings = list(cautions(scores, days, supported_histogram(scores, days, of_class)))
    earlier, later = earlier_and_later(days)
    whole = [priced_histogram(scores, part) for part in (earlier, later)]
    parts = dict(zip(values, scores.by(segment, values), strict=True))
    histograms = (
        own.histogram(part, of_class) for own in parts.values() for part in (earlier, later)
    )
    # The later days' scores, and not their labels, say where a threshold can be priced exactly.
    candidates = thresholds_between([*whole, *filter(None, histograms)])
    shared = _best(Sweep(whole[0], len(earlier), costs), candidates)

    found = []
    variance = 0.0
    for value, own in parts.items():
        advice = ValueAdvice(value, int(own.counts(days).n.sum()), None, shared, None)
        try:
            if value == OTHER_VALUES:
                raise Unsupported("it stands for many small values")
            advice = replace(advice, histogram=supported_histogram(own, days, of_class))
            fitted = Sweep(priced_histogram(own, earlier), len(earlier), costs)
            advice = replace(advice, threshold=_best(fitted, candidates))
        except Unsupported as reason:
            advice = replace(advice, unsupported=str(reason))
        if costs and (tested := own.histogram(later, of_class)) and tested.weighted.any():
            sweep = Sweep(tested, len(later), costs)
            cuts = sweep.cut_at(np.array([advice.threshold, shared])).tolist()
            cost, for_all = (sweep.costs_of_cuts[cut].item() for cut in cuts)
            advice = replace(advice, cost=cost, cost_of_one_for_all=for_all)
            if cuts[0] != cuts[1]:
                variance += sweep.saving_variance(*cuts)
        found.append(advice)
    goal = "lowest_cost" if costs else "youden"
    result = SegmentAdvice(segment, goal, earlier, later, shared, found, False, warnings)
    is_clear = not warnings and (result.saving or 0) > Z_95 * math.sqrt(variance)
    return replace(result, saving_is_clear=is_clear)


def _best(sweep: Sweep, candidates: Floats) -> float:
    """Picks the cheapest candidate, or with no costs the one with the highest Youden's J."""
    curves = Curves.of(sweep.histogram)
    loss = sweep.costs_of_cuts if sweep.costs else curves.false_positive_rate - curves.recall
    return float(candidates[np.argmin(loss[sweep.cut_at(candidates)])])


@dataclass(frozen=True)
class Gain:
    """How much a correction helps on the later days. Raw scores have no values from before it."""

    brier_before: float | None
    brier_after: float
    brier_of_base_rate: float
    """The Brier score of giving every row the earlier days' base rate."""
    calibration_error_before: float | None
    calibration_error_after: float
    is_clear: bool
    """Whether the Brier score fell by more than chance explains.

    For raw scores, the fall is from the Brier score of the base rate.
    """


@dataclass(frozen=True)
class Recalibration:
    """A correction fitted on earlier days, and judged on later ones that it has not seen."""

    of_class: str
    method: Method
    correction: Calibrator
    fitted_on: Sequence[date]
    tested_on: Sequence[date]
    gain: Gain
    cautions: list[str]


def recalibrate(
    scores: Scores, days: Sequence[date], of_class: str, method: Method
) -> Recalibration:
    """Fits a correction on the first two thirds of `days`, and tests it on the rest."""
    top = scores.history.model.predictions.score_scale
    whole = supported_histogram(scores, days, of_class)
    split = earlier_and_later(days)
    earlier, later = (supported_histogram(scores, part, of_class) for part in split)

    correction = fit(earlier, top, method)
    flat = Calibrator(np.zeros(1), np.array([earlier.base_rate]))
    corrected = correction.applied_to(later)
    gain = Gain(
        brier_before=brier(later, top) if top else None,
        brier_after=brier(corrected, 1),
        brier_of_base_rate=brier(flat.applied_to(later), 1),
        calibration_error_before=reliability(later, top).error if top else None,
        calibration_error_after=reliability(corrected, 1).error,
        is_clear=correction.clearly_beats(
            as_logged(later, top) if top else flat(later.minimum), later
        ),
    )
    warnings = list(cautions(scores, days, whole))
    if correction.probabilities[-1] < correction.probabilities[0]:
        warnings.append("Higher scores are less often positive. Is the right class scored?")
    return Recalibration(of_class, method, correction, *split, gain, warnings)

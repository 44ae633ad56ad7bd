"""The explanation of why precision moved, as far as the labels allow."""

import math
from collections.abc import Callable
from itertools import permutations
from typing import NamedTuple

import numpy as np

from monitor.core.alerts import Alert, AlertPolicy, Explanation
from monitor.core.arrays import Bools, Floats, Ints
from monitor.drift.carriers import Carriers
from monitor.drift.judged import Judged
from monitor.drift.reference import Scope, dispersion
from monitor.labels.as_of import CountsAsOf, Outcomes, latest

# With fewer misses in, a fall in recall is mistaken for a fall in the base rate.
_MISSES_IN = 0.9
_FLAGS_IN = 0.9
_FEWEST_DAYS = 7
_ALIKE = 0.02
_EVEN_REVIEWS = 0.1  # in the logit: how far the reviewed flags' precision may be from that of all
# Both at 95%: the base rate may move either way, but the other rates need only an upper limit.
_Z_TWO_SIDED, _Z_ONE_SIDED = 1.96, 1.645


class Cells(NamedTuple):
    tp: float
    fp: float
    fn: float
    tn: float

    @property
    def rates(self) -> dict[str, float]:
        return {
            "base_rate": (self.tp + self.fn) / sum(self),
            "recall": self.tp / (self.tp + self.fn),
            "false_positive_rate": self.fp / (self.fp + self.tn),
        }

    @property
    def per_row(self) -> dict[str, float]:
        return {"true_positives": self.tp / sum(self), "false_positives": self.fp / sum(self)}


def split(before: Cells, after: Cells) -> dict[str, float]:
    """Splits a change in precision among base rate, recall and false-positive rate (Shapley)."""

    def precision(base_rate: float, recall: float, false_positive_rate: float) -> float:
        return _share(base_rate * recall, (1 - base_rate) * false_positive_rate)

    return _shapley(precision, before.rates, after.rates)


def split_early(before: Cells, after: Cells) -> dict[str, float]:
    """Splits a change in precision between true and false positives per row (Shapley).

    This needs no misses. Fewer true positives may then be due to the base rate or to recall.
    """
    return _shapley(_share, before.per_row, after.per_row)


def only_the_base_rate_moved(before: Cells, after: Cells, noise: float = 1) -> bool:
    """Says whether the base rate moved significantly, while the model's own rates did not.

    Recall and the false-positive rate must have confidently moved under half as much. `noise` is
    the dispersion of the daily counts.
    """
    if min(*before, *after) <= 0:
        return False

    def error(*counts: float) -> float:
        return math.sqrt(noise * sum(1 / n for n in counts))

    old, new = before.rates, after.rates
    positives = [period.tp + period.fn for period in (before, after)]
    moved = abs(_logit(new["base_rate"]) - _logit(old["base_rate"]))
    errors = {
        "recall": error(*(p.tp * (p.tp + p.fn) / p.fn for p in (before, after))),
        "false_positive_rate": error(before.fp, after.fp),
    }
    return moved > _Z_TWO_SIDED * error(*positives) and all(
        abs(math.log(new[name] / old[name])) + _Z_ONE_SIDED * errors[name] < moved / 2
        for name in errors
    )


def days_of(observed: CountsAsOf, k: int, alert: Alert, scope: Scope) -> tuple[Bools, Ints]:
    """Marks the normal days before an alert, and lists the days of its evidence."""
    end, day = alert.mitigated or alert.ended or math.inf, np.arange(observed.today + 1)
    first, last = observed.day_of(alert.began), observed.day_of(end - 1)
    has_rows = observed.outcomes(k).rows > 0
    normal = (day < first) & (observed.days[:-1] >= scope.origin) & ~scope.abnormal(observed)
    return normal & has_rows, np.flatnonzero((day >= first) & (day <= last) & has_rows)


def explain(judged: Judged, alert: Alert, scope: Scope, alerting: AlertPolicy) -> Explanation:
    """Explains an alert by comparing the days of its evidence with the normal days before them."""
    observed, k, end = judged.observed, judged.k, alert.mitigated or alert.ended or math.inf
    normal, during = days_of(observed, k, alert, scope)
    why = explain_days(observed, k, normal, during, alert.evidence.baseline, alerting)
    mix = float(np.average(judged.mix[during], weights=judged.daily.total[during] + 1e-9))
    if math.log(mix) > _EVEN_REVIEWS and not alert.against_target:
        odds = mix * alert.evidence.baseline / (1 - alert.evidence.baseline)
        return Explanation(usual_for_the_mix=_share(odds, 1))
    tilts = judged.coverage.against_all[during]
    if "recall" in why.parts and abs(np.log(tilts)).mean() <= _EVEN_REVIEWS:
        return why
    # Only the detector's own counts allow for who was reviewed, for retries and for corrections.
    tally, parts = judged.tally(alert.began, end), {}
    if tally and tally.awaited <= (1 - _FLAGS_IN) * (tally.right + tally.wrong + tally.awaited):
        seen = 1 - tally.awaited / max(tally.right + tally.wrong + tally.awaited, 1)
        usual = {"true_positives": tally.usual_right, "false_positives": tally.usual_wrong}
        now = {"true_positives": tally.right / seen, "false_positives": tally.wrong / seen}
        parts = _shapley(_share, usual, now)
    return Explanation(parts, False, why.carriers)


def explain_days(
    observed: CountsAsOf,
    k: int,
    normal: Bools,
    during: Ints,
    baseline: float,
    alerting: AlertPolicy,
) -> Explanation:
    """Explains how precision differs between the `normal` days and the days `during` a change."""
    outcomes = observed.outcomes(k)
    carriers = Carriers(observed, k, latest(normal), during, baseline, alerting).of_the_model()

    seen = observed.share_seen(k, outcomes, misses_only=True)
    flags_in = outcomes.open_flagged <= (1 - _FLAGS_IN) * outcomes.flagged
    ripe = flags_in & (seen >= _MISSES_IN)
    old, new = latest(normal & ripe), during[ripe[during]]
    enough = len(old) >= _FEWEST_DAYS and len(new) >= min(_FEWEST_DAYS, len(during))
    # The older days can speak for the whole alert only if the younger ones look the same.
    if enough and abs(_precision(outcomes, new) - _precision(outcomes, during)) <= _ALIKE:
        before, after = (_cells(outcomes, days, seen) for days in (old, new))
        if all(p.tp + p.fn > 0 and p.fp + p.tn > 0 and p.tp + p.fp > 0 for p in (before, after)):
            only = only_the_base_rate_moved(before, after, _dispersion(outcomes, old))
            return Explanation(split(before, after), only, {} if only else carriers)

    old, waiting = latest(normal & flags_in), outcomes.open_flagged[during].sum()
    if len(old) >= _FEWEST_DAYS and waiting <= (1 - _FLAGS_IN) * outcomes.flagged[during].sum():
        before, after = (_cells(outcomes, days, np.ones_like(seen)) for days in (old, during))
        if before.tp + before.fp > 0 and after.tp + after.fp > 0:
            return Explanation(split_early(before, after), False, carriers)
    return Explanation(carriers=carriers)


def _precision(outcomes: Outcomes, days: Ints) -> float:
    judged = (outcomes.flagged - outcomes.open_flagged)[days].sum()
    return float(outcomes.hits[days].sum() / max(judged, 1))


def _cells(outcomes: Outcomes, days: Ints, seen: Floats) -> Cells:
    """Adds these days up into one confusion matrix, with the misses scaled up by the share `seen`.

    The few open flags are taken to be like the rest.
    """
    flagged, rows = outcomes.flagged[days].sum(), outcomes.rows[days].sum()
    tp = outcomes.hits[days].sum() * flagged / max(flagged - outcomes.open_flagged[days].sum(), 1)
    fn = (outcomes.misses[days] / seen[days]).sum()
    return Cells(*map(float, (tp, flagged - tp, fn, rows - flagged - fn)))


def _dispersion(outcomes: Outcomes, days: Ints) -> float:
    positives, rows = (outcomes.hits + outcomes.misses)[days], outcomes.rows[days]
    return dispersion(positives, rows * positives.sum() / rows.sum())


def _shapley(
    metric: Callable[..., float], before: dict[str, float], after: dict[str, float]
) -> dict[str, float]:
    """Splits the change in a metric among its factors, by their Shapley values.

    Each factor's effect is averaged over the orders in which they could have changed.
    """
    orders = list(permutations(before))
    parts = dict.fromkeys(before, 0.0)
    for order in orders:
        factors = dict(before)
        for name in order:
            was = metric(*factors.values())
            factors[name] = after[name]
            parts[name] += (metric(*factors.values()) - was) / len(orders)
    return parts


def _share(part: float, rest: float) -> float:
    return part / (part + rest) if part else 0


def _logit(p: float) -> float:
    return math.log(p / (1 - p))

"""The choice of which unlabelled flags the precision detector waits for.

Where every flag gets reviewed, all of them: no delay can then raise a page. Where only some do,
waiting for all would blind the detector, so it waits for a generous guess of those still to come.
"""

import numpy as np

from monitor.core.arrays import Bools, Floats
from monitor.core.calendar import DAY
from monitor.drift.as_of import CountsAsOf, Flags, latest
from monitor.drift.cube import RIGHT, WRONG
from monitor.metrics.catalogue import METRICS

_FULL_REVIEW = 0.98
_DAYS_TO_JUDGE_COVERAGE = 28  # whole weeks, so that every weekday counts alike
_BLINDING = 0.1
_DAYS_OF_GRACE = 4


def settled(daily: Flags) -> Bools:
    """Says for each day whether its precision can be taken as it stands.

    A day is judged by the week up to it: picking single days with nothing pending would favour
    those that happen to have few flags of the slower kind.
    """
    pending, total = (np.convolve(n, np.ones(7))[: len(n)] for n in (daily.pending, daily.total))
    return daily.final | METRICS["precision"].is_settled(pending / np.maximum(total, 1))


def awaited(observed: CountsAsOf, k: int, daily: Flags, periods: Flags) -> Floats:
    """Gives the number of flags that may yet get a label, in each of `periods`."""
    total, labelled = daily.total, daily.right + daily.wrong
    final = daily.final & (total > 0)
    recent = latest(final, _DAYS_TO_JUDGE_COVERAGE)
    if daily.silent[recent].sum() <= (1 - _FULL_REVIEW) * total[recent].sum():
        return periods.pending

    clock = observed.now if observed.flagged_clock is None else observed.flagged_clock
    over = final & (clock - daily.edges[1:] > 2 * observed.policy.maturity)
    week = latest(over if over.any() else final, 7)
    coverage = labelled[week].sum() / total[week].sum()
    to_come = coverage * total + np.sqrt(coverage * (1 - coverage) * total) - labelled

    curve, young = observed.curve(k, RIGHT, latest(final)), slice(observed.horizon, None)
    seen = np.ones_like(total)
    seen[young] = np.maximum(curve.by(clock, daily.edges[young]) / max(curve.total, 1), 1e-9)
    right_to_come = (daily.right + np.sqrt(daily.right + 1)) * (1 - seen) / seen

    share = np.maximum(to_come, right_to_come) / np.maximum(total - labelled, 1)
    return np.asarray(
        (periods.pending + periods.silent) * (np.clip(share, 0, 1) * ~over)[periods.day]
    )


def overdue(observed: CountsAsOf, k: int, daily: Flags) -> bool:
    """Says whether flags have been too thinly labelled to judge for longer than labels should take.

    Fewer reviews cannot be told from slower confirmations, so no page may rest on such days.
    """
    waiting, labelled = awaited(observed, k, daily, daily), daily.right + daily.wrong
    flagged = np.flatnonzero(daily.total > 0)
    judged = np.flatnonzero((labelled > 0) & (waiting <= _BLINDING * (labelled + waiting)))
    if not len(flagged):
        return False
    usual = observed.policy.maturity
    if not observed.policy.silence_is_negative[k]:
        days = latest(daily.total > 0)
        curves = [observed.curve(k, outcome, days) for outcome in (RIGHT, WRONG)]
        if observed.flagged_clock is not None:
            usual = min(usual, 2 * max(curve.age_of(0.9) for curve in curves))
    last_judged = judged[-1] if len(judged) else flagged[0]
    return bool(flagged[-1] - last_judged > usual / DAY + _DAYS_OF_GRACE)

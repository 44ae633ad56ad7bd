"""Which flags get a label: how many are still awaited, and what kind of flags they are.

A flag that may yet get a label is taken to be right, so that no delay can raise a page. Waiting for
flags that nobody will review would blind the detector, so those are left out. What is normal for
the rest then follows from their scores.
"""

from dataclasses import dataclass

import numpy as np

from monitor.core.arrays import Bools, Floats, Ints
from monitor.core.calendar import DAY
from monitor.drift.as_of import CountsAsOf, Flags, latest
from monitor.drift.cube import OVERTURNED, RIGHT, WRONG
from monitor.metrics.catalogue import METRICS

_FULL_REVIEW = 0.98
_DAYS_TO_JUDGE_COVERAGE = 28  # whole weeks, so that every weekday counts alike
_LABELS_TO_SHOW_A_RANGE = 20
_PASSED_OVER = 5  # labels that were due beyond a day's range of reviewed scores, and did not come
_BLINDING = 0.1
_DAYS_OF_GRACE = 4
_TINY = 1e-6


@dataclass(frozen=True)
class Coverage:
    """How each day's flags are reviewed, beside how they are on normal days."""

    awaited_share: Floats
    """The share of the day's pending flags that may yet get a label."""
    right: Floats
    """How many times the usual share of the right flags gets a label. `wrong` is alike."""
    wrong: Floats
    least_right: Floats
    """The same, under the likely choice of reviews that would show the fewest right flags."""
    most_wrong: Floats
    usual_tilt: float = 1
    """The odds of being right among the flags that usually get a label, over those of all flags."""

    @classmethod
    def as_usual(cls, awaited_share: Floats) -> "Coverage":
        ones = np.ones(len(awaited_share))
        return cls(awaited_share, ones, ones, ones, ones)

    @property
    def tilt(self) -> Floats:
        """Gives the factor by which each day's choice of flags moves the odds of a right one."""
        return self.right / self.wrong

    @property
    def lowest_tilt(self) -> Floats:
        return self.least_right / self.most_wrong

    def awaited(self, periods: Flags) -> Floats:
        return periods.pending * self.awaited_share[periods.day]


def settled(daily: Flags) -> Bools:
    """Says for each day whether its precision can be taken as it stands.

    A day is judged by the week up to it: picking single days with nothing pending would favour
    those that happen to have few flags of the slower kind.
    """
    pending, total = (np.convolve(n, np.ones(7))[: len(n)] for n in (daily.pending, daily.total))
    return daily.final | METRICS["precision"].is_settled(pending / np.maximum(total, 1))


def coverage_of(observed: CountsAsOf, k: int, daily: Flags, normal: Ints) -> Coverage:
    """Works out how the flags in `daily` are reviewed, against the `normal` days."""
    if observed.policy.silence_is_negative[k]:
        return Coverage.as_usual(np.ones(len(daily.day)))
    bands = observed.cube.verdicts_by_band[k, :, : len(daily.day)]
    if not bands.shape[-1]:  # with no scores, all flags are one band
        bands = observed.cube.daily_verdicts[k, :, : len(daily.day), None]
    flags, wrong = bands.sum(axis=0), bands[WRONG] + bands[OVERTURNED]
    labelled = bands[RIGHT] + wrong
    awaited, shares = _to_come(observed, k, daily, flags, labelled)
    awaited_share = awaited / np.maximum(daily.pending, _TINY)
    days = normal if labelled[normal].any() else np.flatnonzero(daily.total)
    if not labelled[days].any():
        return Coverage.as_usual(awaited_share)

    # Each band is taken to have the precision that it had on normal days. Where labels are few, low
    # scores count as wrong and high ones as right, which is likelier to hide a drop than feign one.
    n, usual = flags[days].sum(0), (shares * flags)[days].sum(0) / np.maximum(flags[days].sum(0), 1)
    labelled, wrong = labelled[days].sum(0), wrong[days].sum(0)
    is_low = labelled.cumsum() < labelled.sum() / 2
    wrong = n * (wrong + is_low) / (labelled + 1)
    right = n - wrong
    usual_right, usual_wrong = usual @ right + _TINY, usual @ wrong + _TINY

    # Had low scores only been labelled by chargebacks, their further reviews would all be wrong.
    of_high_scores = shares @ (n * ~is_low) / (usual @ (n * ~is_low) + _TINY)
    deeper = (shares - usual * of_high_scores[:, None]) @ (right * is_low)
    by_chance = np.sqrt(shares * (1 - shares) @ (right * is_low) * len(days))
    deeper = (deeper - by_chance).clip(min=0)
    # A release may move all scores, and reviews chosen at random then predict better than bands.
    in_all = (daily.labelled + awaited) / np.maximum(daily.total, 1)
    at_random = (in_all / np.average(in_all[days], weights=daily.total[days])).clip(min=_TINY)

    def factor(labels: Floats, usually: float) -> Floats:
        return np.where(flags.any(axis=1), labels / usually, at_random).round(5).clip(min=_TINY)

    return Coverage(
        awaited_share,
        right=factor(shares @ right, usual_right),
        wrong=factor(shares @ wrong, usual_wrong),
        least_right=np.minimum(factor(shares @ right - deeper, usual_right), at_random),
        most_wrong=np.maximum(factor(shares @ wrong + deeper, usual_wrong), at_random),
        usual_tilt=float(usual_right / (right.sum() + _TINY) * (wrong.sum() + _TINY) / usual_wrong),
    )


def _to_come(
    observed: CountsAsOf, k: int, daily: Flags, flags: Floats, labelled: Floats
) -> tuple[Floats, Floats]:
    """Gives each day's awaited labels, and the share of each band that has a label or awaits one.

    `flags`, `labelled` and those shares are [day, band].
    """
    recent = latest(daily.final & (daily.total > 0), _DAYS_TO_JUDGE_COVERAGE)
    coverage = 1 - daily.silent[recent].sum() / max(daily.total[recent].sum(), 1)
    by_band = np.ones(flags.shape[1])
    if coverage < _FULL_REVIEW:
        by_band = (labelled[recent].sum(0) + coverage) / (flags[recent].sum(0) + 1)
    chance = by_band * _in_range(labelled, flags * by_band)
    due = (flags * chance).sum(1) + (daily.total - flags.sum(1)) * coverage  # some have no band
    to_come = due - daily.labelled
    if coverage < _FULL_REVIEW:
        to_come = np.maximum(to_come, _confirmations_to_come(observed, k, daily))
    awaited = to_come.clip(0, daily.pending)

    short = (flags * chance - labelled).clip(min=0) + _TINY * (flags - labelled)
    judged = labelled + short * (awaited / np.maximum(short.sum(1), _TINY))[:, None]
    if_empty = chance * ((daily.labelled + awaited) / np.maximum(due, _TINY))[:, None]
    return awaited, np.where(flags > 0, judged / np.maximum(flags, 1), if_empty).clip(max=1)


def _in_range(labelled: Floats, due: Floats) -> Bools:
    """Says for each day and band of scores whether reviews reach it, as [day, band].

    They do not reach the scores beyond the day's lowest and highest labelled ones, if several
    labels were due there. A day with few labels so far keeps the range of the last one with more.
    """
    days, has_label = np.arange(len(labelled)), labelled > 0
    telling = labelled.sum(1) >= _LABELS_TO_SHOW_A_RANGE
    last = np.maximum.accumulate(np.where(telling, days, -1))
    has_label |= has_label[last] | (last < 0)[:, None]
    reached = np.ones_like(has_label)
    for beyond in (has_label.cumsum(1) == 0, has_label[:, ::-1].cumsum(1)[:, ::-1] == 0):
        passed_over = (due * beyond).sum(1) >= _PASSED_OVER
        reached &= ~(beyond & (passed_over[last] & (last >= 0))[:, None])
    return reached


def _confirmations_to_come(observed: CountsAsOf, k: int, daily: Flags) -> Floats:
    """Guesses generously how many more right flags will get a label, from those that have one."""
    curve, young = observed.curve(k, RIGHT, latest(daily.final)), slice(observed.horizon, None)
    seen = np.ones(len(daily.day))
    arrived = curve.by(observed.flagged_clock or observed.now, daily.edges[young])
    seen[young] = np.maximum(arrived / max(curve.total, 1), _TINY)
    return np.asarray((daily.right + np.sqrt(daily.right + 1)) * (1 - seen) / seen)


def odds_so_far(observed: CountsAsOf, k: int, daily: Flags, normal: Ints, hours: Flags) -> Floats:
    """Gives the factor on each hour's odds of a right label that is due to the labels' delays.

    It is under 1 in young hours if flags are usually cleared faster than they are confirmed.
    """
    if observed.flagged_clock is None:
        return np.ones(len(hours.day))
    young = int(hours.final.argmin()) if not hours.final.all() else len(hours.day)
    right, wrong = (
        observed.curve(k, outcome, normal).by(observed.flagged_clock, hours.edges[young:])
        / max(counts[normal].sum(), 1)
        for outcome, counts in ((RIGHT, daily.right), (WRONG, daily.wrong))
    )
    return np.append(np.ones(young), right.clip(_TINY, 1) / wrong.clip(_TINY, 1))


def why_blind(observed: CountsAsOf, k: int, daily: Flags, coverage: Coverage) -> str | None:
    """Says so if flags have been too thinly labelled to judge, for longer than labels should take.

    Fewer reviews cannot be told from slower confirmations, so such days show only a large rise in
    wrong flags.
    """
    by_silence = observed.policy.silence_is_negative[k]
    if by_silence and observed.label_times.behind_since:
        return "the label feed is behind, so flags with no label cannot be taken as wrong"
    waiting, labelled = coverage.awaited(daily), daily.labelled
    flagged = np.flatnonzero(daily.total > 0)
    judged = np.flatnonzero((labelled > 0) & (waiting <= _BLINDING * (labelled + waiting)))
    if not len(flagged):
        return None
    usual = observed.policy.maturity
    if not by_silence and observed.flagged_clock is not None:
        # Corrections come long after the first verdict, and the detector does not wait for them.
        days = latest(daily.total > 0)
        curves = {RIGHT: daily.right, WRONG: daily.wrong}
        ages = (observed.curve(k, x, days).age_by(0.9 * n[days].sum()) for x, n in curves.items())
        usual = min(usual, 2 * max(ages))
    last_judged = judged[-1] if len(judged) else flagged[0]
    if flagged[-1] - last_judged <= usual / DAY + _DAYS_OF_GRACE:
        return None
    since = slice(last_judged + 1, None)
    share = labelled[since].sum() / max((labelled + waiting)[since].sum(), 1)
    return (
        f"only {share:.0%} of the labels due on the last {flagged[-1] - last_judged} days' flags "
        "have come"
        + (", so only a large rise in wrong flags can page" if share >= _BLINDING else "")
    )

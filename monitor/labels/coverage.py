"""Which flags get a label: how many are still awaited, and what kind of flags they are.

A flag that may yet get a label is taken to be right, so that no delay can raise a page. Waiting for
flags that nobody will review would blind the detector, so those are left out. What is normal for
the rest then follows from their scores, and from their segments, strata and amounts.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from monitor.core.arrays import Bools, Floats, Ints
from monitor.core.cube import OVERTURNED, RIGHT, WRONG, CountCube
from monitor.labels.flags import Flags
from monitor.labels.review_mix import ReviewMix, review_mix

_FULL_REVIEW = 0.98
_DAYS_TO_JUDGE_COVERAGE = 28  # whole weeks, so that every weekday counts alike
_LABELS_TO_SHOW_A_RANGE = 20
_PASSED_OVER = 5  # labels that were due beyond a day's range of reviewed scores, and did not come
_WEEK = 7
_FEWER = 0.1  # of the usual reviews
_ALIKE, _STANDARD_ERRORS = 0.2, 4  # the first is in the logit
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
    against_all: Floats
    """The odds of being right among a day's flags that get a label, over those of all of them."""
    mix: ReviewMix
    """The part of `right` and `wrong` that is due to anything but the flags' scores."""

    @classmethod
    def as_usual(cls, awaited_share: Floats) -> "Coverage":
        ones = np.ones(len(awaited_share))
        return cls(awaited_share, ones, ones, ones, ones, ones, ReviewMix(ones, ones))

    @property
    def within_a_group(self) -> "Coverage":
        """Gives what holds for any one segment value, whose precision no choice of values lifts."""
        mix = self.mix.right / self.mix.wrong
        return replace(
            self, right=self.right / mix, least_right=self.least_right / np.maximum(mix, 1)
        )

    @property
    def tilt(self) -> Floats:
        """Gives the factor by which each day's choice of flags moves the odds of a right one."""
        return self.right / self.wrong

    @property
    def lowest_tilt(self) -> Floats:
        return self.least_right / self.most_wrong

    def awaited(self, periods: Flags) -> Floats:
        return periods.pending * self.awaited_share[periods.day]


def coverage_of(cube: CountCube, k: int, daily: Flags, normal: Ints, seen: Floats) -> Coverage:
    """Works out how the flags in `daily` are reviewed, against the `normal` days.

    `seen` is the share of each day's confirmations that would usually have come by now.
    """
    bands = cube.verdicts_by_band[k, :, : len(daily.day)]
    if not bands.shape[-1]:  # with no scores, all flags are one band
        bands = cube.daily_verdicts[k, :, : len(daily.day), None]
    flags, wrong = bands.sum(axis=0), bands[WRONG] + bands[OVERTURNED]
    labelled = bands[RIGHT] + wrong
    awaited, shares = _to_come(daily, flags, labelled, seen)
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

    judged, chance = shares * flags, right / np.maximum(n, 1) + (n == 0) * ~is_low
    by_score = _odds(judged, chance) / _odds(flags, chance)
    by_columns = review_mix(cube, k, days, judged)
    mix = ReviewMix(*(x / np.average(x[days], weights=daily.total[days]) for x in by_columns))
    least_right = np.minimum(factor(shares @ right - deeper, usual_right), at_random)
    most_wrong = np.maximum(factor(shares @ wrong + deeper, usual_wrong), at_random)
    return Coverage(
        awaited_share,
        right=factor(shares @ right, usual_right) * mix.right,
        wrong=factor(shares @ wrong, usual_wrong) * mix.wrong,
        least_right=least_right * mix.right,
        most_wrong=most_wrong * mix.wrong,
        against_all=by_score * by_columns.right / by_columns.wrong,
        mix=mix,
    )


def _odds(flags: Floats, chance: Floats) -> Floats:
    """Gives each day's odds of a right flag, from its flags by band and each band's chance."""
    return np.asarray((flags @ chance + _TINY) / (flags @ (1 - chance) + _TINY))


def _to_come(daily: Flags, flags: Floats, labelled: Floats, seen: Floats) -> tuple[Floats, Floats]:
    """Gives each day's awaited labels, and the share of each band that has a label or awaits one.

    `flags`, `labelled` and those shares are [day, band].
    """
    recent = np.flatnonzero(daily.final & (daily.total > 0))[-_DAYS_TO_JUDGE_COVERAGE:]
    coverage = 1 - daily.silent[recent].sum() / max(daily.total[recent].sum(), 1)
    if len(fewer := _week_of_fewer_reviews(daily, recent, seen)):
        recent, coverage = fewer, daily.labelled[fewer].sum() / daily.total[fewer].sum()
    by_band = np.ones(flags.shape[1])
    if coverage < _FULL_REVIEW:
        by_band = (labelled[recent].sum(0) + coverage) / (flags[recent].sum(0) + 1)
    chance = by_band * _in_range(labelled, flags * by_band)
    due = (flags * chance).sum(1) + (daily.total - flags.sum(1)) * coverage  # some have no band
    to_come = due - daily.labelled
    if coverage < _FULL_REVIEW:
        # A generous guess at how many more right flags will get a label, from those that have one.
        to_come = np.maximum(to_come, (daily.right + np.sqrt(daily.right + 1)) * (1 - seen) / seen)
    awaited = to_come.clip(0, daily.pending)

    short = (flags * chance - labelled).clip(min=0) + _TINY * (flags - labelled)
    judged = labelled + short * (awaited / np.maximum(short.sum(1), _TINY))[:, None]
    if_empty = chance * ((daily.labelled + awaited) / np.maximum(due, _TINY))[:, None]
    return awaited, np.where(flags > 0, judged / np.maximum(flags, 1), if_empty).clip(max=1)


def _week_of_fewer_reviews(daily: Flags, final: Ints, seen: Floats) -> Ints:
    """Finds the newest week that shows fewer flags to be reviewed than on the `final` days.

    Its labels must be due, and have the usual precision. Had confirmations only become slower, the
    labels that are in would have a lower one, and the rest must then be waited for.
    """
    right, wrong = daily.right[final].sum(), daily.wrong[final].sum()
    due = np.flatnonzero((seen >= _FULL_REVIEW) & (daily.total > 0))
    due = due[due > final.max(initial=0) - _WEEK]
    if not (right and wrong) or len(due) < _WEEK:
        return final[:0]
    weeks = sliding_window_view(due, _WEEK)
    own_right, own_wrong, flags = (
        x[weeks].sum(1) + 0.5 for x in (daily.right, daily.wrong, daily.total)
    )
    lacking = 1 - (own_right + own_wrong) / flags * daily.total[final].sum() / (right + wrong)
    log_odds = np.log(own_right / own_wrong * wrong / right)
    error = np.sqrt(1 / own_right + 1 / own_wrong)
    if_only_slower = np.log(np.maximum(1 - lacking * (right + wrong) / right, _TINY))
    is_usual = (log_odds > -_ALIKE) & (log_odds - _STANDARD_ERRORS * error > if_only_slower)
    # A later week with the usual reviews ends it.
    telling = np.flatnonzero(is_usual | (lacking < _FEWER))
    return weeks[telling[-1]] if len(telling) and lacking[telling[-1]] >= _FEWER else final[:0]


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

"""How a rate moves over weeks and months with no incident, as when fraud comes and goes.

Both functions take `totals`: the running totals of a rate's normal days, of their rows and of their
hits, as [3, day + 1].
"""

import numpy as np

from monitor.core.arrays import Floats, Ints

_A_YEAR = 365
_APART = 14  # days between the two weeks of a pair
_FLOOR = 0.01  # on a pair's variance, so that a few very busy weeks do not outweigh all others
_A_STEP = 4.5  # times the median change, which is three standard deviations
_RECENT = (42, 14)  # from and to how many days back; an incident is found before it counts
_ONWARD = 1.6  # a steady slide has gone this much further by today than by those days
_MOST_FOLLOWED = 0.3  # in the logit: a precision of 0.53 may slide to 0.45 and be the new normal
_FEWEST_DAYS = 28
_AT_FIRST = 0.07  # the wander that is assumed of a first reference, which is too short to show any


def wander(totals: Floats, origin: int, ends: Ints) -> Floats:
    """Gives the standard deviation of the logit's change in a fortnight, beyond sampling noise.

    Each element is measured on the year of days before that of `ends`, but none before `origin`.
    """
    first = max(origin, int(ends.min()) - _A_YEAR)
    days = np.arange(first, ends.max()) + 1
    (n, level, noise), (n_then, level_then, noise_then) = (
        _level(totals, end - 7, end) for end in (days, days - _APART)
    )
    chance, is_a_pair = noise + noise_then, (n > 0) & (n_then > 0)
    if is_a_pair.any():  # a step, as at a release that does better, is no wander
        size = abs(level - level_then) / np.sqrt(chance + _FLOOR)
        is_a_pair &= size <= _A_STEP * np.median(size[is_a_pair])
    weight = is_a_pair / (chance + _FLOOR) ** 2
    terms = np.zeros((4, len(days) + 1))
    terms[:, 1:] = is_a_pair, weight, weight * (level - level_then) ** 2, weight * chance
    pairs, weights, squares, by_chance = _between(
        terms.cumsum(1), ends - _A_YEAR - first, ends - first
    )
    # Less one standard error, or a steady rate would seem to wander half of the time.
    error = by_chance * np.sqrt(2 / (pairs / 7 + 1))
    variance: Floats = np.maximum(squares - by_chance - error, 0) / np.maximum(weights, 1e-9)
    return np.sqrt(
        variance + (_AT_FIRST * _FEWEST_DAYS / np.maximum(ends - origin, _FEWEST_DAYS)) ** 2
    )


def eased(totals: Floats, starts: Ints, ends: Ints, days: Ints) -> Floats:
    """Gives how far, in the logit, the rate has slowly sunk below its reference by each of `days`.

    Each day's reference is from `starts` to `ends`. A long slide is followed only so far below the
    year before the reference, and beyond that the result is negative.
    """
    _, reference, _ = _level(totals, starts, ends)
    recent_days, recent, recent_noise = _level(totals, days - _RECENT[0], days - _RECENT[1])
    old_days, old, old_noise = _level(totals, starts - _A_YEAR, starts)
    followed = np.maximum(reference - recent - np.sqrt(recent_noise), 0) * (recent_days > 0)
    followed *= _ONWARD
    floor = np.where(old_days >= _FEWEST_DAYS, old - np.sqrt(old_noise), reference)
    return np.asarray(np.minimum(followed, reference - floor + _MOST_FOLLOWED))


def _between(totals: Floats, starts: Ints, ends: Ints) -> Floats:
    return totals.take(ends, axis=1, mode="clip") - totals.take(starts, axis=1, mode="clip")


def _level(totals: Floats, starts: Ints, ends: Ints) -> tuple[Floats, Floats, Floats]:
    """Gives the normal days in each span, the logit of their rate, and that logit's variance."""
    days, rows, hits = _between(totals, starts, ends)
    hits, misses = hits + 0.5, rows - hits + 0.5
    return days, np.log(hits / misses), 1 / hits + 1 / misses

"""How the choice of segments, strata and amounts moves the precision of the reviewed flags.

Reviewers who turn to a segment with a low precision find more flags wrong, though the model is
unchanged. So each flag gets its usual chance of being right from a logistic regression on its band
of scores and those columns. The reviewed flags of a day are then compared with all flags of the
same bands on that day.
"""

from typing import NamedTuple

import numpy as np

from monitor.core.arrays import Floats, Ints
from monitor.core.cube import OVERTURNED, RIGHT, WRONG, CountCube

_PRIOR_VARIANCE = 1.5**2  # of an effect, in the logit
_STANDARD_ERRORS = 1.5
_SWEEPS = 6
_TINY = 1e-6


class ReviewMix(NamedTuple):
    """Each day's factors on the right and on the wrong flags that its reviews are to find."""

    right: Floats
    wrong: Floats


def review_mix(cube: CountCube, k: int, normal: Ints, judged: Floats) -> ReviewMix:
    """Gives the factors for class `k`. Both are 1 where reviews go by the score alone.

    `judged` is the number of flags that have a label or await one, as [day, band].
    """
    ones, cells = np.ones(len(judged)), cube.flag_cells
    if not len(cells.columns):
        return ReviewMix(ones, ones)
    own = np.flatnonzero((cells.predicted == k) & (cells.day < len(judged)))
    verdicts, day = cube.verdicts_by_cell[:, own], cells.day[own]
    flags, labelled = verdicts.sum(axis=0), verdicts[[RIGHT, WRONG, OVERTURNED]].sum(axis=0)
    band, is_normal = cube.band_of_cell[own], np.isin(day, normal)
    chance = _chance_of_being_right(
        [band, *cells.columns[:, own]], verdicts[RIGHT] * is_normal, labelled * is_normal
    )

    def by_band(values: Floats) -> Floats:
        places = day * judged.shape[1] + band
        return np.bincount(places, values, judged.size).reshape(judged.shape).astype(float)

    in_all, with_a_label = by_band(flags), by_band(labelled)
    awaited = (judged - with_a_label).clip(min=0) / np.maximum(in_all - with_a_label, _TINY)

    def factor(chance: Floats) -> Floats:
        found, of_all = by_band(labelled * chance), by_band(flags * chance)
        as_chosen = (found + awaited * (of_all - found)).sum(axis=1)
        at_random = (judged * of_all / np.maximum(in_all, 1)).sum(axis=1)
        return np.asarray((as_chosen + _TINY) / (at_random + _TINY))

    return ReviewMix(factor(chance), factor(1 - chance))


def _chance_of_being_right(axes: list[Ints], right: Floats, labelled: Floats) -> Floats:
    """Fits a logistic regression with an effect for each code of each axis, by backfitting.

    A value of a column that has few labels is taken to be on the low side, so that turning to it
    is likelier to hide a drop than to feign one. The first axis is the band, which is not.
    """
    used = np.flatnonzero(labelled)
    start = np.log((right.sum() + 1) / (labelled.sum() - right.sum() + 1))
    right, labelled, logit = right[used], labelled[used], np.full(len(used), start)
    effects = [np.zeros(int(codes.max(initial=0)) + 1) for codes in axes]
    errors = [np.zeros_like(effect) for effect in effects]
    for _ in range(_SWEEPS):
        for codes, effect, error in zip(axes, effects, errors, strict=True):
            chance, own = 1 / (1 + np.exp(-logit)), codes[used]
            slope = np.bincount(own, right - labelled * chance, len(effect))
            information = np.bincount(own, labelled * chance * (1 - chance), len(effect))
            error[:] = (information + 1 / _PRIOR_VARIANCE) ** -0.5
            step = ((slope - effect / _PRIOR_VARIANCE) * error**2).clip(-2, 2)
            effect += step
            logit += step[own]
    logit = start + effects[0][axes[0]]
    for codes, effect, error in zip(axes[1:], effects[1:], errors[1:], strict=True):
        logit += (effect - _STANDARD_ERRORS * error)[codes]
    return np.asarray(1 / (1 + np.exp(-logit)))

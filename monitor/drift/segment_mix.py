"""How far a day's mix of segments lifts its precision, with each segment as precise as usual.

A move of traffic to a segment with a high precision could hide a drop in every segment, which is
Simpson's paradox. So the precision detector expects more of such a day. It never expects less, as
the wrong flags of a weaker mix are just as real.
"""

import numpy as np

from monitor.core.alerts import VERSION
from monitor.core.arrays import Floats, Ints, robust_spread
from monitor.core.cube import OVERTURNED, RIGHT, WRONG
from monitor.labels.as_of import CountsAsOf

_IMAGINARY_LABELS = 20  # pull the precision of a small value toward that of all
_STANDARD_DEVIATIONS = 2
_FEWEST_DAYS = 14


def rise_due_to_the_mix(observed: CountsAsOf, k: int, normal: Ints) -> Floats:
    """Gives a factor of at least 1 on each day's odds of a right flag, by direct standardisation.

    Only what is beyond the mix's own swings on the `normal` days counts.
    """
    cube, rise = observed.cube, np.zeros(observed.today + 1)
    if len(normal) < _FEWEST_DAYS:
        return np.exp(rise)
    for column in {group.column for group in cube.groups} - {VERSION}:
        own = [g for g, group in enumerate(cube.groups) if group.column == column]
        verdicts = cube.verdicts_by_group[own, k, :, : len(rise)]
        right = verdicts[:, RIGHT, normal].sum(axis=1)
        labelled = verdicts[:, [RIGHT, WRONG, OVERTURNED]][..., normal].sum(axis=(1, 2))
        if observed.policy.silence_is_negative[k]:
            labelled = verdicts[..., normal].sum(axis=(1, 2))
        overall = (right.sum() + 0.5) / (labelled.sum() + 1)
        precision = (right + _IMAGINARY_LABELS * overall) / (labelled + _IMAGINARY_LABELS)

        flags = verdicts.sum(axis=1)
        total = flags.sum(axis=0)
        expected = (precision @ flags + overall) / (total + 1)
        logit = np.log(expected / (1 - expected))
        usual = np.median(logit[normal])
        swing = robust_spread(logit[normal] - usual)
        thinner = np.maximum(np.median(total[normal]) / np.maximum(total, 1), 1)
        rise = np.maximum(rise, logit - usual - _STANDARD_DEVIATIONS * swing * np.sqrt(thinner))
    return np.exp(rise)

"""An estimate of how long a fall in precision takes to page, at a model's own volume."""

from typing import NamedTuple

import numpy as np

from monitor.core.calendar import DAY
from monitor.core.cube import WRONG
from monitor.drift.cusum import HOURS_A_YEAR, parameters_for_drop
from monitor.drift.reference import Baseline
from monitor.labels.as_of import REFERENCE_DAYS, CountsAsOf, latest

_FEWEST_FLAGS = 30
_DAILY_LOGIT_VARIANCE = 0.01  # assumed noise of 0.1 in the logit, from day to day


class DetectionDelay(NamedTuple):
    """The expected time from a fall in precision to its page, and what that rests on."""

    precision: float
    fallen: float
    """The lower precision that the detector is designed for. A larger fall pages sooner."""
    flags_per_day: float
    """The number of flags a day that have a known outcome."""
    evidence: float
    """The seconds until enough flags have been raised."""
    labels: float
    """The further seconds until nine in ten of the wrong flags are known to be wrong."""


def detection_delay(observed: CountsAsOf, k: int) -> DetectionDelay | None:
    daily = observed.daily_verdicts(k)
    days = latest(daily.settled & (observed.rows > 0))
    right, judged = daily.right[days].sum(), (daily.right + daily.wrong)[days].sum()
    if judged < _FEWEST_FLAGS:
        return None
    rate, volume = (right + 0.5) / (judged + 1), judged / (days[-1] - days[0] + 1)
    noise = 1 + _DAILY_LOGIT_VARIANCE * volume * rate * (1 - rate)
    usual = Baseline.given(np.array([rate]), noise, REFERENCE_DAYS * volume, volume)
    (normal,), (fallen,), (limit,), _ = parameters_for_drop(usual, 1, HOURS_A_YEAR)
    per_flag = fallen * np.log(fallen / normal) + (1 - fallen) * np.log((1 - fallen) / (1 - normal))

    wrong = observed.curve(k, WRONG, days)
    by_silence = observed.policy.silence_is_negative[k] and wrong.total < 0.9 * (judged - right)
    wait = observed.policy.maturity if by_silence or not wrong.total else wrong.age_of(0.9)
    return DetectionDelay(rate, fallen, volume, limit / per_flag / volume * DAY, wait)

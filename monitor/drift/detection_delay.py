"""About how long a page for precision takes, at a model's own volume."""

from typing import NamedTuple

import numpy as np

from monitor.core.calendar import DAY
from monitor.drift.as_of import REFERENCE_DAYS, CountsAsOf, latest
from monitor.drift.cube import WRONG
from monitor.drift.cusum import HOURS_A_YEAR, parameters_for_drop
from monitor.drift.reference import Baseline
from monitor.drift.reviews import settled

_FEWEST_FLAGS = 30


class DetectionDelay(NamedTuple):
    precision: float
    fallen: float
    """The fall that the detector is designed for. A larger one pages sooner."""
    flags_per_day: float
    """Those with a known outcome."""
    evidence: float
    """Seconds until enough flags have been raised."""
    labels: float
    """Seconds more until nine in ten of the wrong ones are known to be."""


def detection_delay(observed: CountsAsOf, k: int) -> DetectionDelay | None:
    daily = observed.daily_flags(k)
    days = latest(settled(daily) & (observed.rows > 0))
    right, judged = daily.right[days].sum(), (daily.right + daily.wrong)[days].sum()
    if judged < _FEWEST_FLAGS:
        return None
    rate, volume = (right + 0.5) / (judged + 1), judged / (days[-1] - days[0] + 1)
    noise = 1 + 0.01 * volume * rate * (1 - rate)  # 0.1 in the logit, from day to day
    usual = Baseline(*(np.array([x]) for x in (rate, noise, REFERENCE_DAYS * volume, volume)))
    (normal,), (fallen,), (limit,) = parameters_for_drop(usual, 1, HOURS_A_YEAR)
    per_flag = fallen * np.log(fallen / normal) + (1 - fallen) * np.log((1 - fallen) / (1 - normal))

    wrong = observed.curve(k, WRONG, days)
    by_silence = observed.policy.silence_is_negative[k] and wrong.total < 0.9 * (judged - right)
    wait = observed.policy.maturity if by_silence or not wrong.total else wrong.age_of(0.9)
    return DetectionDelay(rate, fallen, volume, limit / per_flag / volume * DAY, wait)

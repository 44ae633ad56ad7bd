"""Simulated card payments, with a fraud model's scores and the time that each label would take."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monitor.core.arrays import Bools, Floats
from monitor.core.calendar import DAY, HOUR

# Each country's share of the traffic, and how much likelier fraud is there.
_COUNTRIES = {"US": (0.45, 0.9), "GB": (0.25, 1.0), "DE": (0.20, 0.6), "BR": (0.10, 2.25)}
_RISK_OF_NO_DEVICE_AGE = 2.7  # in the logit


@dataclass(frozen=True)
class Traffic:
    """The parameters of the simulated transactions, their scores and their labels.

    The defaults give a precision near 0.52 and a recall near 0.66 at a threshold of 0.5.
    """

    per_day: float = 3000
    base_rate: float = 0.01
    version: str = "v1"
    fraud_logit: float = 0.75
    genuine_logit: float = -4.5
    review_hours: float = 3
    chargeback_days: tuple[float, float] = (5, 45)
    loses_device_age: tuple[str, str] | None = None
    """A country and a channel in which that input is missing, so that all payments look riskier."""


class Outcomes(NamedTuple):
    """The truth about each payment, and when a review or a chargeback would tell it."""

    fraud: Bools
    reviewed_at: Floats
    charged_back_at: Floats


def draw(
    traffic: Traffic,
    start: float,
    end: float,
    rng: np.random.Generator,
    first_id: int = 0,
    *,
    with_inputs: bool = False,
) -> tuple[pd.DataFrame, Outcomes]:
    """Draws the predictions of [start, end), and what could become known of them."""
    times = _arrivals(traffic.per_day, start, end, rng)
    n = len(times)
    shares, risks = np.array(list(_COUNTRIES.values())).T
    country = rng.choice(len(shares), n, p=shares)
    fraud = rng.random(n) < traffic.base_rate * risks[country]
    logit = rng.normal(np.where(fraud, traffic.fraud_logit, traffic.genuine_logit), 1.8)
    countries = np.array(list(_COUNTRIES))[country]
    inputs = {}
    if with_inputs:
        inputs = _inputs(fraud, rng.spawn(1)[0])
        if where := traffic.loses_device_age:
            is_lost = (countries == where[0]) & (inputs["channel"] == where[1])
            inputs["device_age"][is_lost] = np.nan
            logit += _RISK_OF_NO_DEVICE_AGE * is_lost
    score = np.round(1 / (1 + np.exp(-logit)), 6)
    flagged = score >= 0.5

    review = rng.gamma(2, traffic.review_hours * HOUR / 2, n)
    earliest, latest = traffic.chargeback_days
    chargeback = (earliest + (latest - earliest) * rng.beta(1.5, 3, n)) * DAY
    ids = np.arange(first_id, first_id + n)
    predictions = pd.DataFrame(
        {
            "txn_id": ids,
            "scored_at": times,
            "score": score,
            "decision": flagged.astype(int),
            "model_version": traffic.version,
            "country": countries,
            **inputs,
        }
    )
    return predictions, Outcomes(fraud, times + review, times + chargeback)


def _inputs(fraud: Bools, rng: np.random.Generator) -> dict[str, NDArray[Any]]:
    """Draws what else is logged of each payment: its channel, and the model's features."""
    n = len(fraud)
    device_age = np.ceil(rng.exponential(np.where(fraud, 20, 300)))
    return {
        "channel": rng.choice(["web", "app"], n, p=[0.6, 0.4]),
        "amount": rng.lognormal(3.5 + 0.7 * fraud, 1.1).round(2),
        "device_age": np.where(rng.random(n) < 0.01, np.nan, device_age),
        "merchant_category": rng.choice(["food", "travel", "games"], n, p=[0.6, 0.25, 0.15]),
    }


def _arrivals(per_day: float, start: float, end: float, rng: np.random.Generator) -> Floats:
    """Draws sorted times from a Poisson process that is busiest in the afternoon."""
    swing = 0.6
    times = np.sort(
        rng.uniform(start, end, rng.poisson(per_day * (1 + swing) * (end - start) / DAY))
    )
    rate = 1 + swing * np.cos(2 * np.pi * (times - 15 * HOUR) / DAY)
    return times[rng.random(len(times)) * (1 + swing) < rate]

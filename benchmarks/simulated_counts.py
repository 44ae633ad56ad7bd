"""Simulated traffic as counts and label arrivals, to try detectors on years of it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from monitor.core.arrays import Floats, Ints
from monitor.core.calendar import DAY, HOUR
from monitor.core.counts import PENDING
from monitor.core.cube import CountCube, CubeRows
from monitor.core.labels import LabelFeed, LabelPolicy
from monitor.drift.replay import CubeLog, Timeline

MONDAY = 20_003 * DAY
PRECISION, RECALL, BASE_RATE = 0.53, 0.66, 0.01
INSTANT, FAST, SLOW = 0.0, 4.0, 72.0
_ROOM_FOR_HOURS = 2**20  # so that one integer holds the hours of a prediction and of its label

Course = Callable[[Floats], Floats | float]
"""A quantity as a function of the day, counted from the start."""


@dataclass(frozen=True)
class Scenario:
    """How a simulated fraud model and its labels behave over time.

    Volume swings by 60% in a day and is 30% lower at weekends. The logit of precision swings by
    0.15 in a day and is 0.15 lower at weekends. It and the log of the rate of flags and frauds each
    have daily noise of 0.1. Reviews take Gamma(2) hours, and chargebacks from a ninth of the
    maturity to all of it, with the maturity taken as 45 days at most.
    """

    flags_a_day: float = 150
    precision: Course = lambda day: PRECISION
    """The precision by day. Flags stay as many, so a drop brings no extra evidence."""
    base_rate_factor: Course = lambda day: 1
    right_hours: float = INSTANT
    wrong_hours: float = INSTANT
    slowdown: Course = lambda day: 1
    stalls: tuple[tuple[float, float], ...] = ()
    """Label outages, as (first day, last day). Labels due in one all come at its end."""
    reviewed: float = 1
    maturity_days: float = 45


def timeline(scenario: Scenario, days: int, rng: np.random.Generator) -> Timeline:
    """Draws `days` days of a scenario, as hourly changes to a count cube, ready to replay."""
    hours = np.arange(days * 24)
    day, starts = hours / 24, MONDAY + hours * HOUR
    weekend, swing = hours // 24 % 7 >= 5, np.sin(2 * np.pi * day)
    volume = (1 + 0.6 * swing) * np.where(weekend, 0.7, 1)
    flags = scenario.flags_a_day / 24 * volume / volume.mean()
    fraud_noise, precision_noise = (np.repeat(rng.normal(0, 0.1, days), 24) for _ in range(2))

    flags_today = flags * np.exp(fraud_noise)
    wobble = 0.15 * np.cos(2 * np.pi * day) - 0.15 * (weekend - 0.22) + precision_noise
    precision = 1 / (1 + (1 / scenario.precision(day) - 1) * np.exp(-wobble))
    right = rng.poisson(flags_today * precision * scenario.base_rate_factor(day))
    wrong = rng.poisson(flags_today * (1 - precision))
    missed = rng.poisson(
        flags_today * PRECISION * scenario.base_rate_factor(day) * (1 / RECALL - 1)
    )
    genuine = rng.poisson(flags * PRECISION / RECALL / BASE_RATE)

    def block(known_at: Ints, time: Ints, predicted: int, actual: int, n: Ints) -> Ints:
        delay = (known_at - time) // HOUR - 1
        return np.array(np.broadcast_arrays(known_at, delay, time, predicted, actual, actual, n, 0))

    def labels(counts: Ints, predicted: int, actual: int, delay: Callable[[int], Floats]) -> Ints:
        prediction_hours = np.repeat(hours, counts)
        late = delay(len(prediction_hours)) * (
            scenario.slowdown(prediction_hours / 24) if predicted else 1
        )
        due = prediction_hours + rng.random(len(prediction_hours)) + late
        for first, last in scenario.stalls:
            due[(due >= first * 24) & (due < last * 24)] = last * 24
        cells, n = np.unique(
            prediction_hours * _ROOM_FOR_HOURS + due.astype(np.int64) + 1, return_counts=True
        )
        known_at, time = MONDAY + cells % _ROOM_FOR_HOURS * HOUR, starts[cells // _ROOM_FOR_HOURS]
        moves = [(actual, n), (PENDING, -n)]
        return np.hstack([block(known_at, time, predicted, to, count) for to, count in moves])

    def reviews(counts: Ints, actual: int, mean: float) -> Ints:
        reviewed = rng.binomial(counts, scenario.reviewed)
        return labels(reviewed, 1, actual, lambda n: rng.gamma(2, mean / 2, n))

    longest = min(45, scenario.maturity_days)
    changes = [
        block(starts + HOUR, starts, 1, PENDING, right + wrong),
        block(starts + HOUR, starts, 0, PENDING, missed + genuine),
        reviews(right, 1, scenario.right_hours),
        reviews(wrong, 0, scenario.wrong_hours),
        labels(missed, 0, 1, lambda n: 24 * longest * (1 + 8 * rng.beta(1.5, 3, n)) / 9),
    ]
    maturity = scenario.maturity_days * DAY
    cube = CountCube(2, range(MONDAY, MONDAY + (days + 2) * DAY, DAY), maturity)
    known_at, *columns = np.hstack(changes)
    log = CubeLog(known_at, CubeRows(*columns))
    policy = LabelPolicy(("genuine", "fraud"), (LabelFeed("negative_if_unflagged", maturity),))
    return Timeline(cube, {"cells": log, "delays": log}, policy)

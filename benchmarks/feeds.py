"""How often a loss of labels is found, and how often one is seen where there is none.

    .venv/bin/python benchmarks/feeds.py [--runs 40] [--only WORD]

Only positives get a label, after 12 days on average and 30 at most. Whatever changes does so on
day 110 of 150. The output is two Markdown tables, with a column for each number of labels a day.
"""

import argparse
import zlib
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
from worlds import instant, losing, noise, resting, steady, times, trickle

from monitor.core.calendar import DAY, HOUR
from monitor.core.counts import PENDING
from monitor.core.cube import CountCube, CubeRows
from monitor.core.labels import LabelFeed, LabelPolicy
from monitor.drift.replay import CubeLog, Timeline

DAYS, CHANGE, MATURITY = 150, 110, 30
VOLUMES = (10, 36, 120, 1000)
ROWS_FOR_A_LABEL = 50


@dataclass(frozen=True)
class Feed:
    """Each course is a function of the day, and multiplies the default."""

    positives: Callable = steady
    delay: Callable = steady
    noise: float = 0.1
    memory: float = 0
    together: float = 1
    """The mean number of labels that come as one, as those of a stolen card do."""
    delivery: Callable = lambda due, rng: due

    def timeline(self, a_day, rng):
        hours = np.arange(DAYS * 24)
        rate = a_day / 24 * self.positives(hours / 24) * noise(DAYS, self.noise, self.memory, rng)
        hour = np.repeat(hours, rng.poisson(rate / self.together))
        made = (hour + rng.random(len(hour))) / 24
        delay = np.minimum(rng.gamma(3, 4 * self.delay(made)), MATURITY - 0.1)
        came = self.delivery(made + delay, rng)
        hour, made, came = (x[np.isfinite(came)] for x in (hour, made, came))
        n = rng.geometric(1 / self.together, len(hour))

        def block(known_at, delay, hour, actual, n):
            time = instant(0) + hour * HOUR
            return np.array(np.broadcast_arrays(known_at, delay, time, 0, actual, actual, n, 0))

        known_at, delay = instant(0) + np.ceil(came * 24) * HOUR, (came - made) * 24
        rows = a_day * ROWS_FOR_A_LABEL // 24
        known_at, *columns = np.hstack(
            [
                block(instant(0) + (hours + 1) * HOUR, 0, hours, PENDING, rows),
                block(known_at, delay, hour, 1, n),
                block(known_at, delay, hour, PENDING, -n),
            ]
        ).astype(np.int64)
        log = CubeLog(known_at, CubeRows(*columns))
        cube = CountCube(2, range(instant(0), instant(DAYS + 2), DAY), MATURITY * DAY)
        policy = LabelPolicy(("0", "1"), (LabelFeed("negative_if_unflagged", MATURITY * DAY),))
        return Timeline(cube, {"cells": log, "delays": log}, policy)


SOUND = {
    "nothing special": Feed(),
    "the base rate halves": Feed(positives=times(0.5, CHANGE)),
    "it falls to a tenth": Feed(positives=times(0.1, CHANGE)),
    "it varies by 60% from day to day": Feed(noise=0.6),
    "it wanders by 30%": Feed(noise=0.3, memory=14),
    "labels come eight at a time": Feed(together=8),
    "no labels at weekends": Feed(delivery=resting),
    "a weekly batch": Feed(delivery=lambda due, rng: np.ceil(due / 7) * 7),
    "a monthly batch": Feed(delivery=lambda due, rng: np.ceil(due / 30) * 30),
    "labels come a third sooner": Feed(delay=times(2 / 3, CHANGE)),
    "labels take a third longer": Feed(delay=times(1.33, CHANGE)),
}
FAULTY = {
    "one day is lost": Feed(delivery=losing(CHANGE, CHANGE + 1)),
    "three days are lost": Feed(delivery=losing(CHANGE, CHANGE + 3)),
    "40% is lost for three weeks": Feed(delivery=losing(CHANGE, CHANGE + 21, 0.4)),
    "40% is lost from then on": Feed(delivery=losing(CHANGE, np.inf, 0.4)),
    "25% is lost from then on": Feed(delivery=losing(CHANGE, np.inf, 0.25)),
    "15% is lost from then on": Feed(delivery=losing(CHANGE, np.inf, 0.15)),
    "the feed begins 20 days late": Feed(delivery=losing(0, 20)),
    "three days come late, as a backlog": Feed(delivery=trickle(CHANGE, CHANGE + 3, 0)),
}


def drawn(feed, name, a_day, run):
    return feed.timeline(a_day, np.random.default_rng([zlib.crc32(name.encode()), a_day, run]))


def share_that_waits(name, a_day, run):
    """Looks every other day, and gives the mean share of the matured days that are undelivered."""
    timeline, shares = drawn(SOUND[name], name, a_day, run), []
    for day in range(2 * MATURITY, DAYS, 2):
        shares.append(timeline.at(instant(day)).undelivered[: day - MATURITY - 1].mean())
    return np.mean(shares)


def is_found(name, a_day, run):
    return bool(drawn(FAULTY[name], name, a_day, run).at(instant(DAYS)).shortfalls)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--only", default="", metavar="WORD")
    options = parser.parse_args()
    tables = [
        ("runs in which a loss is reported on day 150", FAULTY, is_found, ".0%"),
        ("matured days that wait, with no fault", SOUND, share_that_waits, ".1%"),
    ]
    with ProcessPoolExecutor() as pool:
        for title, kinds, measure, style in tables:
            print(f"\n| {title} | {' | '.join(f'{n:,}' for n in VOLUMES)} |")
            print("| --- " * (len(VOLUMES) + 1) + "|")
            for name in (name for name in kinds if options.only in name):
                runs = (pool.map(partial(measure, name, n), range(options.runs)) for n in VOLUMES)
                cells = (format(np.mean(list(found)), style) for found in runs)
                print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

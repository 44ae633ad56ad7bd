"""False alerts and delays on the untidy traffic of worlds.py, through the code of `backtest`.

    .venv/bin/python benchmarks/incidents.py [--years 10] [--runs 15] [--only WORD]

The output is two Markdown tables. The exit code is 1 if a figure with a score misses its limit.
"""

import argparse
import math
import sys
import zlib
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
from worlds import (
    Mixture,
    World,
    at_random,
    backlog,
    below,
    day_of,
    falls_to,
    instant,
    losing,
    times,
    top,
    trickle,
)

from monitor.core.calendar import DAY
from monitor.drift.replay import replay

MOST_PAGES, MOST_WARNINGS = 1, 6  # a year
DAYS, LEAD_IN, WATCHED = 730, 150, 14


def peaks(day):
    """Good customers: 1.5 times at each month's end and for three weeks, 2.5 times at a sale."""
    of_year = day % 365
    sale, season = (of_year >= 325) & (of_year < 329), (of_year >= 335) & (of_year < 356)
    return np.select([sale, season | (day % 30.4 >= 27.4)], [2.5, 1.5], 1.0)


def a_month_in_six(usual, then):
    return lambda day: np.where(day % 180 >= 150, then, usual)


def weekends(day):
    return np.where(day % 7 >= 5, 0.5, 1.25)


def turning_to_the_weak_part(key):
    """Precision is 0.53 in one part and 0.18 in the other, which is reviewed two months in six."""

    def share(usual, then):
        return at_random(lambda day: np.where(day % 180 >= 120, then, usual))

    weak = World(flags_a_day=80, fraud=times(0.2, 0), reviewed=share(0.2, 1))
    return Mixture(parts=(World(reviewed=share(0.9, 0.3)), weak), key=key)


def hidden_by_the_mix(start):
    """Recall halves in both parts, just as traffic moves from the weak one to the strong one."""

    def traffic(before, after):
        return lambda day: np.where(day < start, before, after)

    strong = World(recall=times(0.5, start), traffic=traffic(0.4, 0.95))
    return Mixture(parts=(strong, replace(strong, fraud=times(0.2, 0), traffic=traffic(0.6, 0.05))))


WANDERS = World(noise=0.2, memory=14)
QUIET = {
    "nothing special": World(),
    "12 countries": World(countries=12),
    "fraud wanders by 10%": World(memory=14),
    "fraud wanders by 30%": World(noise=0.3, memory=14),
    "fraud has seasons of ±25%": World(fraud=lambda day: np.exp(0.25 * np.sin(day / 58.1))),
    "40% of fraud comes in rings": World(rings=0.4),
    "half as much fraud at weekends": World(fraud=weekends),
    "flags come in spells, 15 a day": World(flags_a_day=15, spells=1.3),
    "traffic doubles each year": World(flags_a_day=40, traffic=lambda day: 2 ** (day / 365)),
    "month ends, a sale and a season": World(good=peaks),
    "good customers retry": World(retries=0.05),
    "a fifth of frauds are cleared first": World(cleared_first=0.2),
    "reviews go from the top 80 to 150 and back": World(reviewed=top(a_month_in_six(80, 150))),
    "the auto-decline cut-off moves": World(reviewed=below(a_month_in_six(0.98, 0.8))),
    "an audit goes from 20% to 60% and back": World(reviewed=at_random(a_month_in_six(0.2, 0.6))),
    "reviews move to a weak segment and back": turning_to_the_weak_part("segments"),
    "reviews move to a weak stratum and back": turning_to_the_weak_part("strata"),
    "only positives; the feed loses 3 days": World(only_positives=True, feed=losing(300, 303)),
    "only positives; the feed trickles for 3 weeks": World(
        only_positives=True, feed=trickle(300, 321)
    ),
    "only positives; a backlog of 3 weeks": World(only_positives=True, feed=backlog(300, 321, 324)),
    "wander, peaks and retries": replace(WANDERS, good=peaks, retries=0.05),
    "wander, peaks and the top 100 reviewed": replace(
        WANDERS, good=peaks, reviewed=top(times(100, 0))
    ),
    "rings, weekends, corrections and slow confirmations": World(
        rings=0.4, fraud=weekends, cleared_first=0.1, hours_to_confirm=72
    ),
}


def fall(precision, **world):
    return lambda start: World(false_alarms=falls_to(precision, start), **world)


# Each has the median hours within which it must page.
INCIDENTS = {
    "to 0.25": (fall(0.25), 12),
    "to 0.40": (fall(0.40), 36),
    "to 0.10, and reviewers manage 250 a day": (fall(0.10, reviewed=top(times(250, 0))), 12),
    "to 0.25, with the top 100 reviewed": (fall(0.25, reviewed=top(times(100, 0))), 72),
    "to 0.25, ten days after reviews fell to 60%": (
        lambda start: fall(0.25, reviewed=at_random(times(0.6, start - 10)))(start),
        48,
    ),
    "to 0.35, twelve days after reviews fell to 30%": (
        lambda start: fall(0.35, reviewed=at_random(times(0.3, start - 12)))(start),
        5 * 24,
    ),
    "to 0.40, where fraud wanders by 30%": (fall(0.40, noise=0.3, memory=14), math.inf),
    "to 0.40, with rings": (fall(0.40, rings=0.4), math.inf),
    "to 0.25, and clearing a flag takes 3 days": (fall(0.25, hours_to_clear=72), math.inf),
    "recall halves": (lambda start: World(recall=times(0.5, start)), 7 * 24),
    "the base rate halves": (lambda start: World(fraud=times(0.5, start)), 7 * 24),
    "recall halves, hidden by the mix of segments": (hidden_by_the_mix, 7 * 24),
    "recall halves, where fraud wanders by 20%": (
        lambda start: replace(WANDERS, recall=times(0.5, start)),
        math.inf,
    ),
}


def seeded(name, run):
    return np.random.default_rng([zlib.crc32(name.encode()), run])


def false_alerts(name, score, run, days=DAYS):
    """Gives the pages and the warnings of one run."""
    model, past = QUIET[name].past(days, seeded(name, run), score)
    alerts = [a for a in past.alerts(model.alerting, 14 * DAY) if a.opened_at != a.resolved_at]
    return [sum(a.stage for a in alerts if a.pages == pages) for pages in (True, False)]


def hours_to_page(name, score, run):
    """The incident begins at a random hour of a week."""
    rng = seeded(name, run)
    start = LEAD_IN + rng.random() * 7
    model, past = INCIDENTS[name][0](start).past(LEAD_IN + 7 + WATCHED, rng, score)
    span = instant(LEAD_IN - 1), instant(start + WATCHED)
    alerts = replay(past.timeline, model.alerting, *span, only=["PrecisionDrop"], describe=False)
    opened = (day_of(alert.opened_at) - start for alert in alerts if alert.pages)
    return 24 * min((days for days in opened if days > 0), default=math.inf)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--years", type=int, default=10)
    parser.add_argument("--runs", type=int, default=15)
    parser.add_argument("--only", default="", metavar="WORD")
    options, missed = parser.parse_args(), False

    def scores_for(world):
        """Scores matter only where some flags get no review."""
        return (True, False) if world.reviewed is not World.reviewed else (True,)

    with ProcessPoolExecutor() as pool:
        print("| the model is unchanged | pages a year | warnings | without a score |")
        print("| --- | --- | --- | --- |")
        for name in (name for name in QUIET if options.only in name):
            runs = range(math.ceil(options.years * 365 / DAYS))
            (pages, warnings), *unscored = (
                np.mean(list(pool.map(partial(false_alerts, name, score), runs)), 0) * 365 / DAYS
                for score in scores_for(QUIET[name])
            )
            missed |= pages > MOST_PAGES or warnings > MOST_WARNINGS
            without = "".join(f"{p:.1f} and {w:.1f}" for p, w in unscored)
            print(f"| {name} | {pages:.1f} | {warnings:.1f} | {without} |", flush=True)

        print(
            "\n| precision falls from 0.53 | median delay | without a score |\n| --- | --- | --- |"
        )
        for name in (name for name in INCIDENTS if options.only in name):
            (make, limit), runs = INCIDENTS[name], range(options.runs)
            delays = [
                np.median(list(pool.map(partial(hours_to_page, name, score), runs)))
                for score in scores_for(make(LEAD_IN))
            ]
            missed |= delays[0] > limit
            cells = [f"{x:.0f} h" if math.isfinite(x) else f"over {WATCHED} d" for x in delays]
            print(f"| {name} | {cells[0]} | {''.join(cells[1:])} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

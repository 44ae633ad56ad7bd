"""Simulated payments with what real fraud teams have: rings, retries, peaks and too few reviewers.

Times are in days from START. By default there are 150 flags and 1,500 other payments a day, with a
precision of 0.53 and a recall of 0.66. Reviews take 4 hours, and chargebacks 5 to 40 days.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from monitor.config.load import model_for_frames
from monitor.pipeline.backtest import read_past
from monitor.source import open_source
from monitor.source.loading.frames import FrameLoader

START = pd.Timestamp("2021-01-04")  # a Monday
PRECISION, RECALL = 0.53, 0.66


def steady(day):
    return np.ones_like(day)


def times(factor, start, end=np.inf):
    """A course that is `factor` from one day until another, and else 1."""
    return lambda day: np.where((day >= start) & (day < end), factor, 1.0)


def falls_to(precision, start, end=np.inf):
    """The course of false positives that takes precision to this level."""
    return times((1 / precision - 1) / (1 / PRECISION - 1), start, end)


def everything(flags, rng):
    return np.ones(len(flags), dtype=bool)


def at_random(share):
    return lambda flags, rng: rng.random(len(flags)) < share(flags["day"].to_numpy())


def top(capacity):
    """Reviews of each day's highest scores, up to a course of so many."""

    def choose(flags, rng):
        rank = flags.groupby(flags["day"] // 1)["score"].rank(ascending=False).to_numpy()
        return rank <= capacity(flags["day"].to_numpy())

    return choose


def below(cut_off):
    """Scores above a course of cut-offs are declined, and never get a label."""
    return lambda flags, rng: flags["score"].to_numpy() < cut_off(flags["day"].to_numpy())


@dataclass(frozen=True)
class World:
    """Each course is a function of the day, and multiplies the default."""

    flags_a_day: float = 150
    traffic: Callable = steady
    fraud: Callable = steady
    good: Callable = steady
    false_alarms: Callable = steady
    recall: Callable = steady
    noise: float = 0.1
    """The standard deviation of the log of each day's fraud."""
    memory: float = 0
    """The days over which that noise persists."""
    spells: float = 0
    """The same as `noise`, for all flags at once, with a memory of four days."""
    rings: float = 0
    """The share of fraud that comes in bursts of some dozens."""
    retries: float = 0
    """The share of wrongly flagged customers who try again, under the same id."""
    reviewed: Callable = everything
    hours_to_confirm: float = 4
    hours_to_clear: float = 4
    cleared_first: float = 0
    """The share of caught frauds that a reviewer clears, and that are charged back later."""
    only_positives: bool = False
    """Whether only frauds get a label, within 10 days, so that silence means "negative"."""
    feed: Callable | None = None
    """Gives the days on which labels come, from those on which they are due."""
    releases: tuple[tuple[float, str], ...] = ()
    """The days from which a version serves. Before the first, it is v1."""
    countries: int = 0

    def tables(self, days, rng):
        rows = self._payments(days, rng)
        labels = self._labels(rows, rng)
        if self.releases:
            starts, names = zip((0, "v1"), *self.releases, strict=True)
            rows["version"] = np.array(names)[np.searchsorted(starts, rows["day"], "right") - 1]
        if self.countries:
            rows["country"] = rng.zipf(1.5, len(rows)) % self.countries
        return tuple(
            table.assign(time=START + pd.to_timedelta(table["day"] * 86400 // 1, "s")).drop(
                columns=["day", "fraud"], errors="ignore"
            )
            for table in (rows, labels)
        )

    def config(self, score=True):
        named = {"score": score and "score", "model_version": self.releases and "version"}
        named |= {"segments": self.countries and ["country"]}
        rule = ("negative", "10d") if self.only_positives else ("negative_if_unflagged", "45d")
        both = {"id": "id", "time": "time"}
        return {
            "predictions": both | {"predicted": "flag"} | {k: v for k, v in named.items() if v},
            "labels": both | {"label": "label", "unlabelled": rule[0], "maturity": rule[1]},
        }

    def past(self, days, rng, score=True, **settings):
        """Gives the model, and its history as `backtest` reads it."""
        model = model_for_frames(self.config(score) | settings)
        with open_source(model, FrameLoader(model, *self.tables(days, rng))) as source:
            return model, read_past(source, instant(days))

    def _payments(self, days, rng):
        hour = np.arange(days * 24) / 24
        rhythm = (1 - 0.6 * np.cos(2 * np.pi * (hour - 0.125))) * np.where(hour % 7 < 5, 1.08, 0.8)
        flags = self.flags_a_day / 24 * rhythm * self.traffic(hour)
        spell = noise(days, self.spells, 4, rng)
        frauds = flags * PRECISION / RECALL * self.fraud(hour) * spell
        frauds *= noise(days, self.noise, self.memory, rng)

        def drawn(rate):
            starts = np.repeat(hour, rng.poisson(rate))
            return starts + rng.random(len(starts)) / 24

        lone, rings = drawn(frauds * (1 - self.rings)), drawn(frauds * self.rings / 50)
        ring = np.repeat(np.arange(len(rings)), rng.geometric(1 / 50, len(rings)))
        fraud = np.append(lone, rings[ring] + rng.exponential(0.7, len(ring)))
        caught = np.append(np.full(len(lone), RECALL), rng.beta(2, 1.03, len(rings))[ring])
        caught = rng.random(len(fraud)) < caught * self.recall(fraud)
        wrong = drawn(flags * self.good(hour) * (1 - PRECISION) * self.false_alarms(hour) * spell)
        passed = drawn(flags * self.good(hour) * 10)

        kinds = [(fraud, caught, True), (wrong, True, False), (passed, False, False)]
        rows = pd.concat(
            [pd.DataFrame({"day": day, "flag": flag, "fraud": y}) for day, flag, y in kinds],
            ignore_index=True,
        )
        margin = rng.exponential(np.where(rows["fraud"] == rows["flag"], 1.8, 0.7))
        rows["score"] = 1 / (1 + np.exp(np.where(rows["flag"], -margin, margin)))
        rows["id"] = rows.index
        trying = rows[rows["flag"] & ~rows["fraud"] & (rng.random(len(rows)) < self.retries)]
        again = trying.loc[trying.index.repeat(np.minimum(rng.zipf(1.8, len(trying)), 400))]
        again = again.assign(day=again["day"] + rng.exponential(1 / 24, len(again)))
        rows = pd.concat([rows, again], ignore_index=True).astype({"flag": int})
        return rows[rows["day"] < days].reset_index(drop=True)

    def _labels(self, rows, rng):
        rows = rows.drop_duplicates("id")

        def labelled(of, label, delay):
            return pd.DataFrame({"id": of["id"], "label": label * 1, "day": of["day"] + delay})

        def charged_back(of, soonest=5, latest=40):
            return labelled(of, True, soonest + (latest - soonest) * rng.beta(1.5, 3, len(of)))

        if self.only_positives:
            parts = [charged_back(rows[rows["fraud"]], 0, 10)]
        else:
            flags = rows[rows["flag"] == 1]
            seen = flags[self.reviewed(flags, rng)]
            mistaken = seen["fraud"] & (rng.random(len(seen)) < self.cleared_first)
            hours = np.where(seen["fraud"], self.hours_to_confirm, self.hours_to_clear)
            missed = rows[rows["fraud"] & (rows["flag"] == 0)]
            reviews = labelled(seen, seen["fraud"] & ~mistaken, rng.gamma(2, hours / 48))
            parts = [reviews, charged_back(missed), charged_back(seen[mistaken])]
        labels = pd.concat(parts, ignore_index=True)
        if self.feed:
            labels["day"] = self.feed(labels["day"].to_numpy(), rng)
        return labels[np.isfinite(labels["day"])]


@dataclass(frozen=True)
class Mixture(World):
    """Several worlds behind one model, told apart by a column that is a segment or a stratum."""

    parts: tuple[World, ...] = ()
    key: str = "segments"

    def tables(self, days, rng):
        parts = [world.tables(days, rng) for world in self.parts]
        return tuple(
            pd.concat(
                [x.assign(id=x["id"] * len(parts) + i, part=i) for i, x in enumerate(tables)],
                ignore_index=True,
            )
            for tables in zip(*parts, strict=True)
        )

    def config(self, score=True):
        config = super().config(score)
        return config | {"predictions": config["predictions"] | {self.key: ["part"]}}


def trickle(start, end, share=0.1):
    """A feed that lets only a share of labels through for a time, and the rest at its end."""

    def feed(due, rng):
        return np.where((due >= start) & (due < end) & (rng.random(len(due)) >= share), end, due)

    return feed


def losing(start, end, share=1):
    """A feed that loses a share of the labels that are due in some days, for good."""

    def feed(due, rng):
        return np.where((due >= start) & (due < end) & (rng.random(len(due)) < share), np.inf, due)

    return feed


def resting(due, rng):
    """A feed that brings the labels of a weekend on Monday."""
    return np.where(due % 7 >= 5, np.ceil(due / 7) * 7 + rng.random(len(due)), due)


def backlog(start, resumes, end):
    """A feed that stops, and then works off its backlog oldest first."""

    def feed(due, rng):
        late = np.interp(due, [start, end], [resumes, end])
        return np.where((due >= start) & (due < end), late, due)

    return feed


def instant(day):
    return int(START.timestamp() + day * 86400)


def day_of(instant):
    return (instant - START.timestamp()) / 86400


def noise(days, sd, memory, rng):
    """Gives an hourly factor with a mean of 1, whose log is an AR(1) process by the day."""
    kept = np.exp(-1 / memory) if memory else 0
    shocks = rng.normal(0, sd * np.sqrt(1 - kept**2), days + 200)
    logs = np.convolve(shocks, kept ** np.arange(200))[200 : days + 200]
    return np.repeat(np.exp(logs - sd**2 / 2), 24)

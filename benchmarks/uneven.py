"""Simulated traffic with known outcomes, and the many ways in which some of it gets a label."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit

START = pd.Timestamp("2025-03-03")  # a Monday
DAYS = 28
INCIDENT = 14.4  # the day on which a bad release starts to flag more negatives
CLASSES = ["a", "b", "c"]


def traffic(rng, rows, days=DAYS):
    """The model is worse in one country, in one version, at night and after a release."""
    frame = pd.DataFrame({"id": np.arange(rows), "day": rng.uniform(0, days, rows)})
    frame["country"] = rng.choice(["DE", "FR", "US"], rows, p=[0.5, 0.3, 0.2])
    frame["channel"] = rng.choice(["app", "web"], rows)
    frame["queue"] = rng.choice(["standard", "priority"], rows, p=[0.7, 0.3])
    frame["version"] = np.where(rng.random(rows) < 0.3, "canary", "stable")
    frame["at_night"] = frame["day"] % 1 < 1 / 3
    frame["amount"] = rng.lognormal(3, 1, rows).round(2)
    frame["y"] = (rng.random(rows) < np.where(frame["queue"] == "priority", 0.16, 0.05)) * 1
    worse = (frame["country"] == "US") * 0.7 + (frame["version"] == "canary") * 0.5
    worse += (frame["day"] >= INCIDENT) * 0.5 + frame["at_night"] * 0.5
    frame["z"] = rng.normal(size=rows) + np.where(frame["y"], 2.9, worse)
    return scored(frame)


def scored(frame):
    score = expit(1.5 * (frame["z"] - 2.3))
    return frame.assign(score=score, flag=(score >= 0.5) * 1)


def three_classes(rng, rows, days=DAYS):
    frame = pd.DataFrame({"id": np.arange(rows), "day": rng.uniform(0, days, rows)})
    y = rng.choice(3, rows, p=[0.6, 0.3, 0.1])
    odds = np.exp(rng.normal(size=(rows, 3)) + 1.6 * np.eye(3)[y])
    scores = odds / odds.sum(1, keepdims=True)
    frame = frame.assign(y=np.take(CLASSES, y), flag=np.take(CLASSES, scores.argmax(1)))
    return frame.assign(score=scores.max(1), **dict(zip(CLASSES, scores.T, strict=True)))


def with_actions(rng, rows, days=DAYS):
    frame = traffic(rng, rows, days)
    # Rules that the score does not show decline some flags, and are mostly right.
    sure = frame["z"] + frame["y"] + rng.normal(size=rows) > 4
    return frame.assign(action=np.select([frame["flag"] == 0, sure], ["pass", "decline"], "review"))


def with_weaker_rules(rng, rows, days=DAYS):
    frame = traffic(rng, rows, days)
    sure = frame["z"] + rng.normal(size=rows) > 3.3
    return frame.assign(action=np.select([frame["flag"] == 0, sure], ["pass", "decline"], "review"))


def with_costly_fraud(rng, rows, days=DAYS):
    return traffic(rng, rows, days).assign(amount=lambda f: f["amount"] * (1 + 2 * f["y"]))


def with_raw_scores(rng, rows, days=DAYS):
    return traffic(rng, rows, days).assign(score=lambda f: (500 + 55 * f["z"]).round())


def with_many_segments(rng, rows, days=DAYS):
    shop, product = rng.integers(0, 20, (2, rows))
    return traffic(rng, rows, days).assign(shop=shop, product=product)


def with_retries(rng, rows, days=DAYS, same_id=True):
    """One wrong flag in ten is repeated within minutes, often many times."""
    frame = traffic(rng, rows, days).assign(customer=lambda f: f["id"])
    retried = (frame["flag"] > frame["y"]) & (rng.random(rows) < 0.1)
    frame = frame.loc[frame.index.repeat(1 + retried * rng.geometric(0.12, rows))]
    frame = frame.assign(day=frame["day"] + rng.uniform(0, 1e-3, len(frame))).reset_index(drop=True)
    return frame if same_id else frame.assign(id=frame.index)


def with_a_shadow(noise):
    def make(rng, rows, days=DAYS):
        live = traffic(rng, rows, days).assign(version="live")
        shadow = scored(live.assign(z=live["z"] + rng.normal(0, noise, rows), version="shadow"))
        return pd.concat([live, shadow], ignore_index=True)

    return make


def thinned(rng, rows, days=DAYS):
    """The log keeps every flag, and one in five of the other rows."""
    frame = traffic(rng, 3 * rows, days).assign(weight=lambda f: np.where(f["flag"], 1, 5))
    return frame[rng.random(len(frame)) < 1 / frame["weight"]].reset_index(drop=True)


def top_scores(f):
    """Reviewers get through the same number each day: 100, in a run of 40,000 rows."""
    return f["score"].groupby(f["day"] // 1).rank(ascending=False) <= len(f) / 400


@dataclass(frozen=True)
class Kind:
    """A kind of labelling. `chance` gives each row's chance of a review or an audit."""

    chance: Callable
    make: Callable = traffic
    chargebacks: Callable | None = None
    """Which positives are reported weeks later, if no review has found them."""
    predictions: dict = field(default_factory=dict)
    model: dict = field(default_factory=dict)
    version: str | None = None
    figures: tuple = ("precision", "recall")
    waits: bool = False
    slowly: Callable = lambda f: False
    """Which rows get the label that was asked for as late as a chargeback."""

    of = "model"

    def truth(self, frame):
        return truth(frame, self.version)

    def config(self):
        silence = "negative_if_unflagged" if self.chargebacks else "sampled"
        predictions = {"id": "id", "time": "time", "predicted": "flag", "score": "score"}
        predictions = {key: x for key, x in (predictions | self.predictions).items() if x}
        labels = {"id": "id", "time": "time", "label": "y", "unlabelled": silence}
        return self.model | {"predictions": predictions, "labels": labels | {"complete": True}}

    def draw(self, rng, rows, days=DAYS):
        """Gives the predictions, which still hold their outcome as `y`, and the labels."""
        frame = self.make(rng, rows, days)
        acted = frame[frame["version"] != "shadow"] if self.version else frame
        acted = acted.drop_duplicates("id")
        asked = rng.random(len(acted)) < self.chance(acted)
        reported = self.chargebacks(acted) & (acted["y"] == 1) if self.chargebacks else False
        late = 5 + 39 * rng.beta(1.5, 3, len(acted))
        delay = np.where(
            asked & ~np.asarray(self.slowly(acted)), rng.gamma(2, 1 / 12, len(acted)), late
        )
        labels = acted.assign(day=acted["day"] + delay).loc[asked | reported, ["id", "day", "y"]]
        return timed(frame), timed(labels)


def timed(frame):
    return frame.assign(time=START + pd.to_timedelta((frame["day"] * 86400e3).round(), unit="ms"))


def either(condition, high=0.5, low=0.08):
    return lambda f: np.where(condition(f), high, low)


def of_flags(chance):
    return lambda f: f["flag"] * chance(f)


def unflagged(f):
    return f["flag"] == 0


def let_through(f):
    return f["flag"] >= 0


VERSIONS = {"model_version": "version"}
SHADOW = {"predictions": VERSIONS, "model": {"shadow_versions": ["shadow"]}, "version": "shadow"}
ACTIONS = {"pass": "negative", "review": "positive", "decline": "positive"}
BY_AMOUNT = ("precision_by_amount", "recall_by_amount")

KINDS = {
    "an even audit of 20%": Kind(lambda f: 0.2),
    "5%, then 60% after an incident": Kind(either(lambda f: f["day"] >= INCIDENT, 0.6, 0.05)),
    "a fixed number a day": Kind(lambda f: np.where(f["day"] // 1 % 3 == 0, 0.6, 0.1)),
    "no audits at weekends": Kind(either(lambda f: f["day"] % 7 < 5, 0.2, 0)),
    "few audits at night": Kind(either(lambda f: ~f["at_night"])),
    "by score, in steps": Kind(
        lambda f: np.take([0.04, 0.1, 0.3, 0.8], (f["score"] * 4).astype(int))
    ),
    "smoothly by score": Kind(lambda f: 0.04 + 0.8 * f["score"] ** 2),
    "scores near the threshold": Kind(either(lambda f: abs(f["score"] - 0.5) < 0.15)),
    "by a raw score from 300 to 850": Kind(
        either(lambda f: f["score"] > 700), with_raw_scores, predictions={"score_kind": "raw"}
    ),
    "by score, from one day on": Kind(either(lambda f: (f["score"] > 0.7) & (f["day"] > 10))),
    "by score, judged by amount": Kind(
        lambda f: 0.1 + 0.8 * f["score"], predictions={"amount": "amount"}, figures=BY_AMOUNT
    ),
    "by segment": Kind(
        either(lambda f: f["country"] == "US"), predictions={"segments": ["country"]}
    ),
    "by two segments at once": Kind(
        either(lambda f: (f["country"] == "US") & (f["channel"] == "web"), 0.9),
        predictions={"segments": ["country", "channel"]},
    ),
    "by one of three segments with 1,200 combinations": Kind(
        either(lambda f: f["country"] == "US"),
        with_many_segments,
        predictions={"segments": ["shop", "product", "country"]},
    ),
    "by version": Kind(either(lambda f: f["version"] == "canary"), predictions=VERSIONS),
    "by a column in strata": Kind(
        either(lambda f: f["queue"] == "priority"), predictions={"strata": ["queue"]}
    ),
    "three classes, unsure rows first": Kind(
        either(lambda f: f["score"] < 0.6),
        three_classes,
        predictions={"score": None, "scores": {name: name for name in CLASSES}},
        model={"classes": CLASSES},
        figures=("accuracy",),
    ),
    "all reviews, 5% of declines": Kind(
        of_flags(either(lambda f: f["action"] == "review", 1, 0.05)),
        with_actions,
        unflagged,
        {"predicted": "action", "decisions": ACTIONS},
    ),
    "all reviews, 5% of declines weeks later": Kind(
        of_flags(either(lambda f: f["action"] == "review", 1, 0.05)),
        with_actions,
        unflagged,
        {"predicted": "action", "decisions": ACTIONS},
        slowly=lambda f: f["action"] == "decline",
    ),
    "half of the reviews, the rest charged back, and 20% of declines weeks later": Kind(
        of_flags(either(lambda f: f["action"] == "review", 0.5, 0.2)),
        with_weaker_rules,
        lambda f: f["action"] != "decline",
        {"predicted": "action", "decisions": ACTIONS},
        slowly=lambda f: f["action"] == "decline",
    ),
    "a holdout of the top scores, weeks later": Kind(
        of_flags(either(lambda f: f["score"] < 0.65, 1, 0.15)),
        chargebacks=unflagged,
        slowly=lambda f: f["score"] >= 0.65,
    ),
    "by amount": Kind(
        of_flags(either(lambda f: f["amount"] > 70, 0.95, 0.15)),
        with_costly_fraud,
        unflagged,
        {"amount": "amount"},
        figures=("precision", "precision_by_amount"),
    ),
    "half of the flags, the rest charged back": Kind(of_flags(lambda f: 0.5), traffic, let_through),
    "a shadow that copies the live version": Kind(
        of_flags(lambda f: 0.4), with_a_shadow(0), unflagged, **SHADOW
    ),
    "a shadow with other scores": Kind(
        of_flags(lambda f: 0.2 + 0.7 * f["score"] ** 4), with_a_shadow(0.7), unflagged, **SHADOW
    ),
    "a log that keeps a sample": Kind(
        of_flags(lambda f: 0.6), thinned, unflagged, {"weight": "weight"}
    ),
    "retries that keep their id": Kind(of_flags(lambda f: 1), with_retries, unflagged),
    "retries by one customer": Kind(
        of_flags(lambda f: 1),
        lambda *arguments: with_retries(*arguments, same_id=False),
        unflagged,
        {"entity": "customer"},
    ),
    "the top 100 scores a day": Kind(top_scores, traffic, unflagged, waits=True),
    "the top 100, the rest charged back": Kind(top_scores, traffic, let_through, waits=True),
}


def truth(frame, version=None):
    """Gives the figures of predictions whose outcomes are all known."""
    frame = frame[frame["version"] == version] if version else frame
    found = {"accuracy": (frame["y"] == frame["flag"]).mean()}
    if "amount" not in frame:
        return found
    for ending, size in (("", frame.get("weight", 1)), ("_by_amount", frame["amount"])):
        y, flag = frame["y"] * size, frame["flag"] * size
        hits = (y * frame["flag"]).sum()
        found |= {f"precision{ending}": hits / flag.sum(), f"recall{ending}": hits / y.sum()}
    return found

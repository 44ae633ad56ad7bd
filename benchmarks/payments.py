"""A payments team's tables, with known outcomes: decisions, reviews, chargebacks and a judge.

The model approves, reviews or declines by its score, and rules overrule it now and then. Reviews
come within a day. What is let through is charged back within 30 days if it is fraud. A decline
never shows its outcome, unless it is in the holdout.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit

START = pd.Timestamp("2025-03-03")  # a Monday
DAYS = 28
DECISIONS = {"approve": "negative", "review": "positive", "decline": "positive"}
REVIEW_FROM, DECLINE_FROM = 1.9, 3.0  # in standard deviations of the good payments
PREDICTIONS = {
    "id": "id",
    "time": "time",
    "score": "score",
    "predicted": "decision",
    "decisions": DECISIONS,
    "action": "action",
    "holdout": "is_holdout",
}
_COLUMNS = {"id": "payment_id", "time": "time"}
_VERDICTS = {"label": "verdict", "values": {"fraud": "positive", "legit": "negative"}}
FEEDS = {
    "reviews": {
        **_COLUMNS,
        **_VERDICTS,
        "covers": ["review"],
        "maturity": "2d",
        "unlabelled": "sampled",
    },
    "chargebacks": {
        **_COLUMNS,
        "covers": ["approve", "holdout"],
        "maturity": "30d",
        "unlabelled": "negative",
    },
    "audits": {**_COLUMNS, **_VERDICTS, "maturity": "2d", "unlabelled": "sampled"},
    "judge": {**_COLUMNS, **_VERDICTS, "proxy": True},
}


def feeds(*names, **changes):
    """Gives the config's list of these feeds. `changes` are further keys, by feed."""
    return [{"name": name, **FEEDS[name], **changes.get(name, {})} for name in names]


@dataclass(frozen=True)
class Payments:
    """One kind of traffic. Each function takes the payments, and gives a value for each."""

    base_rate: float = 0.05
    holdout: Callable = lambda f: np.where(f["action"] == "decline", 0.1, 0)
    """The chance of being let through."""
    reviewed: Callable = lambda f: 1
    """The chance that a payment which is sent to review does get one."""
    audited: Callable = lambda f: 0
    overlooked: float = 0
    """The share of frauds that a review clears. Those are charged back."""
    rules: float = 1
    """How many times the usual share of decisions the rules overrule."""
    worse: Callable = lambda f: 0
    """By how much the scores of good payments are too high."""

    def tables(self, rng, rows, days):
        """Gives the decisions, which still hold their outcome as `y`, and the feeds by name."""
        f = pd.DataFrame({"id": np.arange(rows), "day": np.sort(rng.uniform(0, days, rows))})
        f["country"] = rng.choice(["DE", "FR", "US"], rows, p=[0.5, 0.3, 0.2])
        y = f["y"] = rng.random(rows) < self.base_rate
        f["amount"] = rng.lognormal(3.5 + 0.5 * y, 1).round(2)
        z = rng.normal(size=rows) + np.where(y, 2.7, self.worse(f))
        f["score"] = expit(1.5 * (z - REVIEW_FROM))
        f["decision"] = np.select(
            [z > DECLINE_FROM, z > REVIEW_FROM], ["decline", "review"], "approve"
        )
        luck = rng.random((3, rows)) / max(self.rules, 1e-12)
        is_approved = f["decision"] == "approve"
        overruled = [
            is_approved & (luck[0] < np.where(y, 0.25, 0.003)),  # a list of bad cards
            is_approved & (luck[1] < np.where(y, 0.1, 0.01)),  # a limit on new customers
            ~is_approved & (luck[2] < np.where(y, 0.02, 0.15)),  # a list of good customers
        ]
        f["action"] = np.select(overruled, ["decline", "review", "approve"], f["decision"])
        says_fraud = rng.random(rows) < np.where(y, 0.9, 0.02)
        f["judge"] = says_fraud
        f["is_holdout"] = rng.random(rows) < self.holdout(f)

        is_sent = (f["action"] == "review") & ~f["is_holdout"]
        is_reviewed = is_sent & (rng.random(rows) < self.reviewed(f))
        is_stopped = y & (rng.random(rows) >= self.overlooked)
        went_through = (
            (f["action"] == "approve") | f["is_holdout"] | (is_sent & ~(is_reviewed & is_stopped))
        )
        is_audited = rng.random(rows) < self.audited(f)

        def feed(has_one, delay, is_fraud):
            verdict = np.where(is_fraud, "fraud", "legit")
            labels = pd.DataFrame(
                {"payment_id": f["id"], "time": times(f["day"] + delay), "verdict": verdict}
            )
            return labels[np.asarray(has_one)].reset_index(drop=True)

        return f.assign(time=times(f["day"])), {
            "reviews": feed(is_reviewed, rng.gamma(2, 1 / 12, rows), is_stopped),
            "chargebacks": feed(went_through & y, 3 + 26 * rng.beta(1.5, 3, rows), y).drop(
                columns="verdict"
            ),
            "audits": feed(is_audited, rng.gamma(2, 1 / 12, rows), y),
            "judge": feed(np.ones(rows, dtype=bool), rng.uniform(0, 0.01, rows), says_fraud),
        }


def times(days):
    return START + pd.to_timedelta((days * 86400).round(), unit="s")


def in_one_table(labels):
    """Gives the reviews and the chargebacks as one table."""
    return pd.concat(
        [labels["reviews"], labels["chargebacks"].assign(verdict="fraud")], ignore_index=True
    )


def truth(payments, of="decision"):
    """Gives the true figures of the model's `decision`, of the `action` or of the `judge`."""
    y = payments["y"]
    flag = payments[of] if of == "judge" else payments[of] != "approve"
    amount = payments["amount"]
    return {
        "precision": y[flag].mean(),
        "recall": flag[y].mean(),
        "base_rate": y.mean(),
        "accuracy": (y == flag).mean(),
        "f1": 2 * (y & flag).sum() / (y.sum() + flag.sum()),
        "recall_by_amount": amount[y & flag].sum() / amount[y].sum(),
    }


@dataclass(frozen=True)
class Declared:
    """A kind of labelling that the config declares, for labelling.py."""

    traffic: Payments
    feeds: list
    predictions: dict = field(default_factory=dict)
    model: dict = field(default_factory=dict)
    of: str = "model"
    figures: tuple = ("precision", "recall")
    waits: bool = False
    version = None

    def config(self):
        predictions = {key: x for key, x in (PREDICTIONS | self.predictions).items() if x}
        labels = [feed | {"complete": True} for feed in self.feeds]
        return self.model | {"predictions": predictions, "labels": labels}

    def make(self, rng, rows):
        return self.traffic.tables(rng, rows, DAYS)[0]

    def draw(self, rng, rows, days=DAYS):
        payments, labels = self.traffic.tables(rng, rows, days)
        labels["both"] = in_one_table(labels)
        return payments, {feed["name"]: labels[feed["name"]] for feed in self.feeds}

    def truth(self, payments):
        return truth(payments, "decision" if self.of == "model" else self.of)


def of_declines(chance):
    return lambda f: np.where(
        f["action"] == "decline", chance(f) if callable(chance) else chance, 0
    )


USUAL = feeds("reviews", "chargebacks")
NO_HOLDOUT = Payments(holdout=lambda f: 0)
WITHOUT_HOLDOUT = {
    "feeds": feeds("reviews", "chargebacks", chargebacks={"covers": ["approve"]}),
    "predictions": {"holdout": None},
}
JUDGED = {"feeds": feeds("audits", "judge"), "predictions": {"action": None, "holdout": None}}


def after_a_release(f):
    return 0.4 * (f["day"] >= DAYS / 2)


KINDS = {
    "reviews, chargebacks and a holdout of 10%": Declared(Payments(), USUAL),
    "a holdout of 3%": Declared(Payments(holdout=of_declines(0.03)), USUAL),
    "a holdout that grows from 4% to 30% after a bad release": Declared(
        Payments(
            holdout=of_declines(lambda f: np.where(after_a_release(f), 0.3, 0.04)),
            worse=after_a_release,
        ),
        USUAL,
    ),
    "a holdout of every action, and reviews by score": Declared(
        Payments(holdout=lambda f: 0.1, reviewed=lambda f: np.where(f["score"] > 0.65, 0.9, 0.3)),
        USUAL,
    ),
    "half are reviewed, and what reviews miss is charged back": Declared(
        Payments(reviewed=lambda f: 0.5, overlooked=0.15),
        USUAL,
        {"amount": "amount"},
        figures=("precision", "recall", "recall_by_amount"),
    ),
    "chargebacks alone, with a holdout of all flags": Declared(
        Payments(holdout=lambda f: np.where(f["action"] == "approve", 0, 0.1)),
        feeds("chargebacks"),
    ),
    "a holdout, with all labels in one table": Declared(
        Payments(),
        [
            {
                "name": "both",
                **_COLUMNS,
                **_VERDICTS,
                "maturity": "30d",
                "unlabelled": "negative_if_unflagged",
            }
        ],
    ),
    "what was done, and not what the model said": Declared(Payments(), USUAL, of="action"),
    "declines as assumed": Declared(
        Payments(holdout=lambda f: 0, rules=0),
        **WITHOUT_HOLDOUT,
        model={"assume": {"decline": 0.937}},
    ),
    "a judge, and an even audit of 5%": Declared(
        Payments(audited=lambda f: 0.05), **JUDGED, figures=("precision", "recall", "accuracy")
    ),
    "a judge that picks the audit": Declared(
        Payments(base_rate=0.01, audited=lambda f: np.where(f["judge"], 0.5, 0.03)), **JUDGED
    ),
    "the judge itself": Declared(Payments(audited=lambda f: 0.1), **JUDGED, of="judge"),
    "declines with no holdout": Declared(NO_HOLDOUT, **WITHOUT_HOLDOUT, waits=True),
}

"""A payments team's SQLite database, to which each label is added when it is due.

The model approves, reviews or declines by its score, and two rules overrule it. A share of the
declines is let through as a holdout. Fraud that goes through returns as a chargeback.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from monitor.simulate.cards import Outcomes, Traffic, draw

_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE decisions (
    payment_id INTEGER PRIMARY KEY, scored_at TEXT, score REAL, model_decision TEXT,
    final_decision TEXT, is_holdout INTEGER, model_version TEXT, country TEXT, channel TEXT,
    amount REAL, features TEXT
);
CREATE TABLE reviews (payment_id INTEGER, verdict TEXT, reviewed_at TEXT);
CREATE TABLE chargebacks (payment_id INTEGER, received_at TEXT);
CREATE INDEX decisions_by_time ON decisions (scored_at);
CREATE INDEX reviews_by_id ON reviews (payment_id);
CREATE INDEX reviews_by_time ON reviews (reviewed_at);
CREATE INDEX chargebacks_by_id ON chargebacks (payment_id);
CREATE INDEX chargebacks_by_time ON chargebacks (received_at);
"""
_TIMES = {"decisions": "scored_at", "reviews": "reviewed_at", "chargebacks": "received_at"}
_REVIEW_FROM, _DECLINE_FROM = 0.5, 0.9
_HOLDOUT = 0.15  # of the declines
# The shares of frauds and of good payments that each rule overrules the model on.
_STOLEN_CARDS = 0.3, 0.0001  # are declined, though the model approves
_TRUSTED_CUSTOMERS = 0.02, 0.1  # are approved, though the model flags them
_ROWS_IN_A_STATEMENT = 90  # an old SQLite takes 999 values

Tables = dict[str, pd.DataFrame]


class Bank:
    def __init__(self, path: Path, opens_at: float, seed: int) -> None:
        self._path, self._now = path, opens_at
        self._rng = np.random.default_rng(seed)
        self._next_id = 1
        self._to_come: Tables = {}
        with closing(sqlite3.connect(path)) as database:
            database.executescript(_SCHEMA)

    def advance(self, until: float, traffic: Traffic) -> Tables:
        """Inserts the decisions made up to the time `until`, and the labels due by then.

        It gives those rows too, by their table.
        """
        until = max(until, self._now)
        scored = draw(traffic, self._now, until, self._rng, self._next_id, with_inputs=True)
        self._now, self._next_id = until, self._next_id + len(scored[0])
        inserted = {}
        with closing(sqlite3.connect(self._path)) as database, database:
            for name, new in _acted_on(*scored, self._rng).items():
                rows = pd.concat([self._to_come.get(name), new])
                is_due = rows[_TIMES[name]] <= until
                self._to_come[name] = rows[~is_due]
                inserted[name] = _append(database, name, rows[is_due])
        return inserted


def _acted_on(scored: pd.DataFrame, outcomes: Outcomes, rng: np.random.Generator) -> Tables:
    """Decides on each payment, and gives every label that it will then ever get."""
    fraud, score, ids = outcomes.fraud, scored["score"].to_numpy(), scored["txn_id"].to_numpy()
    actions = np.array(["approve", "review", "decline"], dtype=object)
    decision = (score >= _REVIEW_FROM).astype(int) + (score >= _DECLINE_FROM)
    by_rules, by_lot = rng.random((2, len(scored)))
    action = np.where((decision == 0) & (by_rules < np.where(fraud, *_STOLEN_CARDS)), 2, decision)
    action[(decision > 0) & (by_rules < np.where(fraud, *_TRUSTED_CUSTOMERS))] = 0
    is_holdout = (action == 2) & (by_lot < _HOLDOUT)

    inputs = ["device_age", "merchant_category"]
    decisions = {
        "payment_id": ids,
        **{name: scored[name] for name in ("scored_at", "score")},
        "model_decision": actions[decision],
        "final_decision": actions[action],
        "is_holdout": is_holdout.astype(int),
        **{name: scored[name] for name in ("model_version", "country", "channel", "amount")},
        "features": scored[inputs].to_json(orient="records", lines=True).split()
        if len(ids)
        else [],
    }
    verdict = np.where(fraud, "fraud", "legit")
    reviews = {"payment_id": ids, "verdict": verdict, "reviewed_at": outcomes.reviewed_at}
    chargebacks = {"payment_id": ids, "received_at": outcomes.charged_back_at}
    return {
        "decisions": pd.DataFrame(decisions),
        "reviews": pd.DataFrame(reviews)[action == 1],
        "chargebacks": pd.DataFrame(chargebacks)[fraud & ((action == 0) | is_holdout)],
    }


def _append(database: sqlite3.Connection, table: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Inserts rows with their times in whole seconds, and gives them as they were inserted."""
    time = _TIMES[table]
    times = rows[time].to_numpy(np.int64).astype("datetime64[s]")
    columns = {str(name): np.asarray(values) for name, values in rows.items()}
    values = np.empty(rows.shape, dtype=object)
    for i, column in enumerate((columns | {time: np.datetime_as_string(times)}).values()):
        values[:, i] = column
    one_row = f"({', '.join('?' * len(columns))})"
    for start in range(0, len(values), _ROWS_IN_A_STATEMENT):
        some = values[start : start + _ROWS_IN_A_STATEMENT]
        insert = f"INSERT INTO {table} ({', '.join(columns)}) VALUES "
        database.execute(insert + ", ".join([one_row] * len(some)), some.ravel().tolist())
    return rows.assign(**{time: times})

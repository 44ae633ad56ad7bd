"""A SQLite database of simulated traffic, to which each label is added when it is due."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from monitor.simulate.cards import Traffic, simulate

_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE predictions (
    txn_id INTEGER PRIMARY KEY, scored_at TEXT, score REAL,
    decision INTEGER, model_version TEXT, country TEXT,
    channel TEXT, amount REAL, device_age INTEGER, merchant_category TEXT
);
CREATE TABLE labels (txn_id INTEGER, is_fraud INTEGER, labelled_at TEXT);
CREATE INDEX predictions_by_time ON predictions (scored_at);
CREATE INDEX labels_by_id ON labels (txn_id);
"""


class Bank:
    def __init__(self, path: Path, opens_at: float, seed: int) -> None:
        self._path, self._now = path, opens_at
        self._rng = np.random.default_rng(seed)
        self._next_id = 1
        self._labels_to_come: list[pd.DataFrame] = []
        with closing(sqlite3.connect(path)) as database:
            database.executescript(_SCHEMA)

    def advance(self, until: float, traffic: Traffic) -> None:
        """Inserts the predictions made up to the time `until`, and the labels due by then."""
        until = max(until, self._now)
        predictions, labels = simulate(
            traffic, self._now, until, self._rng, self._next_id, with_inputs=True
        )
        labels = pd.concat([*self._labels_to_come, labels])
        due = labels["labelled_at"] <= until
        with closing(sqlite3.connect(self._path)) as database:
            _append(database, "predictions", predictions, "scored_at")
            _append(database, "labels", labels[due], "labelled_at")
        self._labels_to_come = [labels[~due]]
        self._now, self._next_id = until, self._next_id + len(predictions)

    def tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Reads back the predictions and the labels."""
        with closing(sqlite3.connect(self._path)) as database:
            return (
                pd.read_sql("SELECT * FROM predictions", database, parse_dates=["scored_at"]),
                pd.read_sql("SELECT * FROM labels", database, parse_dates=["labelled_at"]),
            )


def _append(database: sqlite3.Connection, table: str, rows: pd.DataFrame, time: str) -> None:
    text = rows[time].to_numpy(np.int64).astype("datetime64[s]").astype(str)
    rows.assign(**{time: text}).to_sql(table, database, if_exists="append", index=False)

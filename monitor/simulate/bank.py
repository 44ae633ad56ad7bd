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
_ROWS_IN_A_STATEMENT = 90  # an old SQLite takes 999 values


class Bank:
    def __init__(self, path: Path, opens_at: float, seed: int) -> None:
        self._path, self._now = path, opens_at
        self._rng = np.random.default_rng(seed)
        self._next_id = 1
        self._labels_to_come: list[pd.DataFrame] = []
        with closing(sqlite3.connect(path)) as database:
            database.executescript(_SCHEMA)

    def advance(self, until: float, traffic: Traffic) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Inserts the predictions made up to the time `until`, and the labels due by then.

        It gives those rows too.
        """
        until = max(until, self._now)
        predictions, labels = simulate(
            traffic, self._now, until, self._rng, self._next_id, with_inputs=True
        )
        labels = pd.concat([*self._labels_to_come, labels])
        due = labels["labelled_at"] <= until
        self._labels_to_come = [labels[~due]]
        self._now, self._next_id = until, self._next_id + len(predictions)
        with closing(sqlite3.connect(self._path)) as database, database:
            return (
                _append(database, "predictions", predictions, "scored_at"),
                _append(database, "labels", labels[due], "labelled_at"),
            )


def _append(
    database: sqlite3.Connection, table: str, rows: pd.DataFrame, time: str
) -> pd.DataFrame:
    """Inserts rows with their times in whole seconds, and gives them as they were inserted."""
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

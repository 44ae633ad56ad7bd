"""Seeded tables for the benchmarks, and loading them into a database."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import sqlalchemy as sa

from monitor.core.calendar import DAY, HOUR
from monitor.simulate.cards import Traffic, draw

END = 20_000 * DAY + 14 * HOUR
"""The tables first hold what was known then."""
LATER = 20 * HOUR
"""Rows go on coming for this long, which is one round of rechecks."""

LABELS = {
    "1.5% labelled": {"maturity": "45d", "unlabelled": "negative_if_unflagged"},
    "all labelled": {"maturity": "7d", "unlabelled": "sampled"},
}
INDEXES = {"predictions": ("txn_id", "scored_at"), "labels": ("txn_id", "labelled_at")}
_TIMES = {"predictions": "scored_at", "labels": "labelled_at"}
_COLUMNS = {
    "predictions": "txn_id {id}, scored_at {time}, score double precision, decision integer,"
    " model_version varchar(20), shop varchar(20)",
    "labels": "txn_id {id}, is_fraud integer, labelled_at {time}",
}


def simulate(*arguments, **options) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Gives what `draw` does as two tables: every flag is reviewed, and every miss charged back."""
    predictions, outcomes = draw(*arguments, **options)
    is_flagged = predictions["decision"].to_numpy() == 1
    labels = {
        "txn_id": predictions["txn_id"],
        "is_fraud": outcomes.fraud.astype(int),
        "labelled_at": np.where(is_flagged, outcomes.reviewed_at, outcomes.charged_back_at),
    }
    return predictions, pd.DataFrame(labels)[is_flagged | outcomes.fraud]


@dataclass(frozen=True)
class Shape:
    labelling: str
    per_day: float
    days: int = 90
    shops: int = 10
    uuids: bool = False
    """Whether the ids are random UUIDs, and not rising integers."""

    def model(self, source: str | Path, suffix: str = "parquet") -> dict:
        """The config of a model on a database URL, or on a folder of files."""
        places = {
            name: {"file": str(source / f"{name}.{suffix}")}
            if isinstance(source, Path)
            else {"table": name}
            for name in _TIMES
        }
        columns = {"score": "score", "predicted": "decision", "model_version": "model_version"}
        shared = {name: places[name] | {"id": "txn_id", "time": _TIMES[name]} for name in _TIMES}
        return {
            **({} if isinstance(source, Path) else {"source": source}),
            "predictions": shared["predictions"] | columns | {"segments": ["shop"]},
            "labels": shared["labels"] | {"label": "is_fraud"} | LABELS[self.labelling],
        }

    def write(self, folder: Path, seed: int = 0) -> None:
        """As Parquet, in order of time, as a log would be."""
        rng, traffic = np.random.default_rng(seed), Traffic(per_day=self.per_day)
        made, told = simulate(traffic, END - self.days * DAY, END + LATER, rng)
        shops = [f"shop {n}" for n in range(self.shops)]
        made["shop"] = pd.Categorical.from_codes(rng.integers(0, self.shops, len(made)), shops)
        if self.labelling == "all labelled":
            fraud = made["txn_id"].isin(told.loc[told["is_fraud"] == 1, "txn_id"])
            late = made["scored_at"] + 7 * DAY * rng.beta(1, 3, len(made))
            told = made[["txn_id"]].assign(is_fraud=fraud.astype(int), labelled_at=late)
        # One label in a hundred was first given wrongly.
        slips = told.sample(frac=0.01, random_state=seed)
        slips = slips.assign(is_fraud=1 - slips["is_fraud"], labelled_at=slips["labelled_at"] - 1)
        tables = {"predictions": made.drop(columns="country"), "labels": pd.concat([told, slips])}
        for name, rows in tables.items():
            time = _TIMES[name]
            rows = rows[rows[time] <= END + LATER].sort_values(time)
            rows[time] = (rows[time] * 1e6).to_numpy(np.int64).astype("datetime64[us]")
            ids = "md5(txn_id::text)::uuid" if self.uuids else "txn_id"
            table = duckdb.from_df(rows).select(f"* REPLACE ({ids} AS txn_id)")
            table.to_parquet(str(folder / f"{name}.parquet"))


def as_text(folder: Path, suffix: str) -> None:
    """Writes the folder's tables again, as csv or jsonl."""
    for name in _TIMES:
        duckdb.sql(f"COPY (FROM '{folder / name}.parquet') TO '{folder / name}.{suffix}'")


def install(engine: sa.Engine, folder: Path, *, indexed: bool = True) -> None:
    """Replaces the two tables by the folder's rows up to END."""
    [id_type] = duckdb.read_parquet(str(folder / "labels.parquet")).select("txn_id").types
    _create(engine, folder, str(id_type))
    load(engine, folder, 0, END)
    if engine.name != "trino":
        if indexed:
            _index(engine)
        _settle(engine)


def _create(engine: sa.Engine, folder: Path, id_type: str) -> None:
    """On Trino they are tables of a Hive catalog, which reads Parquet files from the folder."""
    times = {"postgresql": "timestamptz", "sqlite": "text", "trino": "timestamp(6)"}
    with engine.begin() as connection:
        for name, columns in _COLUMNS.items():
            typed = columns.format(id=id_type, time=times.get(engine.name, "datetime(6)"))
            typed += _further_columns(folder / f"{name}.parquet", columns)
            create = f"CREATE TABLE {name} ({typed})"
            if engine.name == "trino":
                (folder / name).mkdir()
                create += (
                    f" WITH (format = 'PARQUET', external_location = 'file://{folder / name}')"
                )
            connection.exec_driver_sql(f"DROP TABLE IF EXISTS {name}")
            connection.exec_driver_sql(create)


def _further_columns(file: Path, declared: str) -> str:
    rows, types = duckdb.read_parquet(str(file)), {"DOUBLE": "double precision", "VARCHAR": "text"}
    further = list(zip(rows.columns, map(str, rows.types), strict=True))[declared.count(",") + 1 :]
    return "".join(f", {name} {types.get(kind, kind)}" for name, kind in further)


def load(engine: sa.Engine, folder: Path, start: float, end: float) -> None:
    """Adds the rows timed in (start, end]."""
    for name, time in _TIMES.items():
        rows = duckdb.read_parquet(str(folder / f"{name}.parquet"))
        rows = rows.filter(f"epoch({time}) > {start} AND epoch({time}) <= {end}")
        with engine.begin() as connection:
            if engine.name == "trino":
                rows.to_parquet(str(folder / name / f"{end}.parquet"))
            elif engine.name == "postgresql":
                _copy(connection, name, rows)
            else:
                rows.df().to_sql(
                    name, connection, if_exists="append", index=False, chunksize=50_000
                )


def _index(engine: sa.Engine) -> None:
    """As `afterscore check` advises."""
    with engine.begin() as connection:
        for name, columns in INDEXES.items():
            for column in columns:
                connection.exec_driver_sql(f"CREATE INDEX {name}_{column} ON {name} ({column})")


def _settle(engine: sa.Engine) -> None:
    """What the server's own housekeeping would have done by now."""
    upkeep = {"postgresql": "VACUUM ANALYZE", "sqlite": "ANALYZE"}
    with engine.execution_options(isolation_level="AUTOCOMMIT").connect() as connection:
        connection.exec_driver_sql(upkeep.get(engine.name, "ANALYZE TABLE predictions, labels"))


def _copy(connection: sa.Connection, table: str, rows: duckdb.DuckDBPyRelation) -> None:
    connection.exec_driver_sql("SET TimeZone = 'UTC'")
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        rows.to_csv(file.name, header=False, use_tmp_file=False)
        with connection.connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv)") as copy:
            while block := file.read(2**20):
                copy.write(block)

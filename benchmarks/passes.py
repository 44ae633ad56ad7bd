"""Times `afterscore run` on simulated card fraud: a first pass, then one with an hour's new rows.

.venv/bin/python benchmarks/passes.py [--rows N] [--postgres URL]

The PostgreSQL database must be empty; the tables are dropped afterwards.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import sqlalchemy as sa

from monitor.simulate.cards import Traffic, simulate
from monitor.windows import DAY, HOUR, iso

DAYS = 90
END = 20_000 * DAY

CONFIG = """
models:
  fraud:
    {source}
    predictions: {{{predictions}, id: txn_id, time: scored_at, score: score, predicted: decision,
                  model_version: model_version, segments: [country]}}
    labels: {{{labels}, id: txn_id, label: is_fraud, time: labelled_at,
             maturity: 45d, unlabelled: negative_if_unflagged}}
"""


def timed_pass(folder: Path, now: int) -> str:
    command = [sys.executable, "-m", "monitor", "run", "--as-of", iso(now)]
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
    return f"{time.perf_counter() - started:.1f} s ({done.stdout.split()[2]} days)"


def measure(name: str, url: str | None, tables: dict[str, pd.DataFrame], folder: Path) -> None:
    engine = sa.create_engine(url) if url else None
    for table, rows in tables.items():
        if engine:
            rows.to_sql(table, engine, index=False, chunksize=50_000)
        else:
            duckdb.from_df(rows).to_parquet(str(folder / f"{table}.parquet"))
    if engine:
        with engine.begin() as connection:
            connection.exec_driver_sql("CREATE INDEX by_time ON predictions (scored_at)")
            connection.exec_driver_sql("CREATE INDEX by_id ON predictions (txn_id)")
            connection.exec_driver_sql("CREATE INDEX labels_by_id ON labels (txn_id)")
            connection.exec_driver_sql("ANALYZE")
    places = {table: f"table: {table}" if url else f"file: {table}.parquet" for table in tables}
    source = "source: ${SOURCE}" if url else ""
    (folder / "afterscore.yaml").write_text(CONFIG.format(source=source, **places))
    os.environ["SOURCE"] = url or ""
    try:
        timings = [timed_pass(folder, now) for now in (END - HOUR, END, END)]
        print("|", " | ".join([name, *timings]), "|", flush=True)
    finally:
        if engine:
            with engine.begin() as connection:
                for table in tables:
                    connection.exec_driver_sql(f"DROP TABLE {table}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--postgres", metavar="URL")
    arguments = parser.parse_args()

    traffic, rng = Traffic(per_day=arguments.rows / DAYS), np.random.default_rng(0)
    predictions, labels = simulate(traffic, END - DAYS * DAY, END, rng)
    for rows, column in ((predictions, "scored_at"), (labels, "labelled_at")):
        rows[column] = rows[column].to_numpy(np.int64).astype("datetime64[s]")
    tables = {"predictions": predictions, "labels": labels}

    print("| source | first pass | an hour later | nothing new |\n| --- | --- | --- | --- |")
    sources = {"SQLite": "sqlite:///{}/source.db", "Parquet": None}
    if arguments.postgres:
        sources["PostgreSQL"] = arguments.postgres
    for name, url in sources.items():
        with tempfile.TemporaryDirectory() as folder:
            measure(name, url and url.replace("{}", folder), tables, Path(folder))


if __name__ == "__main__":
    main()

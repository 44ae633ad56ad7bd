"""Passes against the pandas baseline, on seeded traffic. Fails if the two disagree.

    make bench ON="parquet"
    make bench ON="postgresql://user@127.0.0.1/scratch"
    make bench ON="portable+postgresql://user@127.0.0.1/scratch --passes 2"
    make bench ON="trino://user@127.0.0.1:8080/hive/scratch"

It replaces the tables `predictions` and `labels` of the database that it is given.
"""

import argparse
import gc
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import sqlalchemy as sa
import traffic
from traffic import END, LABELS, Shape

from monitor.config import load
from monitor.config.dialects import PORTABLE_PREFIX
from monitor.core.calendar import iso
from monitor.outputs.prometheus.exposition import render
from monitor.pipeline.passes import run_pass
from monitor.store import open_store

STEP = 300
_MOST_OPEN_DAYS = 48  # the longest maturity, and the days at its ends
_OTHER_SESSIONS = """
SELECT count(*) FROM pg_stat_activity
WHERE datname = current_database() AND application_name = 'afterscore'
"""
_ROWS_READ = """
SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables)
     + (SELECT coalesce(sum(idx_tup_read), 0) FROM pg_stat_user_indexes)
"""
# A child inherits its parent's peak memory, so a small process stands between the two.
_MEASURED = (
    "import os, subprocess, sys, time; started = time.perf_counter();"
    "_, status, used = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0);"
    "print(time.perf_counter() - started, used.ru_maxrss / 1024); sys.exit(status != 0)"
)


def measured(*arguments: object, env: dict[str, str] | None = None) -> tuple[float, float, str]:
    """Wall seconds, peak MiB and output of a new Python process."""
    command = [sys.executable, "-c", _MEASURED, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    if done.returncode:
        sys.exit(done.stderr)
    output, _, last = done.stdout.rstrip().rpartition("\n")
    seconds, memory = map(float, last.split())
    return seconds, memory, output


def baseline(source: str | Path, shape: Shape, now: float) -> tuple[float, float, dict]:
    script, rule = Path(__file__).with_name("baseline.py"), LABELS[shape.labelling]["unlabelled"]
    env = os.environ | {"PYTHONPATH": os.environ.get("BASELINE_PATH", "")}
    seconds, memory, output = measured(script, source, iso(now), rule, env=env)
    return seconds, memory, json.loads(output)


def agree(config: Path, theirs: dict) -> None:
    *_, shown = measured("-m", "monitor", "show", "m", "--format", "json", "--config", config)
    ours = {day["start"][:10]: day for day in json.loads(shown)}
    assert sum(day["state"] == "final" for day in ours.values()) > len(ours) - _MOST_OPEN_DAYS
    for name, day in theirs["days"].items():
        own, (tn, fp, fn, tp) = ours[name], (n for row in day["matrix"] for n in row)
        # The baseline takes a young silent row for a negative. We do not.
        assert (own["fp"], own["fn"], own["tp"]) == (fp, fn, tp), name
        assert own["tn"] == tn or (own["pending"] and own["tn"] < tn), name
        for figure in ("roc_auc", "average_precision") if own["state"] == "final" else ():
            assert abs(own[figure] - day[figure]) < 1e-3, (name, figure)


def rows_read(engine: sa.Engine) -> int:
    """By PostgreSQL's own statistics, of every scan of the tables and their indexes so far."""
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        while connection.scalar(sa.text(_OTHER_SESSIONS)):
            time.sleep(0.02)  # a session reports as it ends
        return int(connection.scalar(sa.text(_ROWS_READ)))


def steady(config: Path, engine: sa.Engine, folder: Path, passes: int) -> tuple[float, float]:
    """As `serve` makes them: in one process, with five minutes of new rows before each.

    Gives their mean time, and the time of the last.
    """
    gc.set_threshold(50_000)  # as the command does
    settings, seconds, read = load(config), [], 0
    store, has_statistics = open_store(settings.store), engine.name == "postgresql"
    memo = {}  # as `serve` keeps one
    for now in range(END + STEP, END + STEP * (passes + 1), STEP):
        traffic.load(engine, folder, now - STEP, now)
        read -= rows_read(engine) if has_statistics else 0
        started = time.perf_counter()
        with store.writing("m") as writer:
            result = run_pass(settings.model("m"), writer, now, memo=memo)
            render(result.assessment.snapshot)
        seconds.append(time.perf_counter() - started)
        read += rows_read(engine) if has_statistics else 0
    mean, rows = statistics.mean(seconds), result.last_pass.source_rows
    share = read / passes / (rows + result.last_pass.source_label_rows)
    print(
        f"  steady pass  {mean:6.2f} s, median {statistics.median(seconds):.2f}, at most "
        f"{max(seconds):.2f}" + f"; reads {share:.2%} of the rows" * has_statistics
    )
    return mean, now


def compare(where: str, shape: Shape, given: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, engine = Path(name), None
        shape.write(folder)
        source: str | Path = folder
        if where in ("csv", "jsonl"):
            traffic.as_text(folder, where)
        elif where != "parquet":
            source = f"sqlite:///{folder}/source.db" if where == "sqlite" else where
            engine = sa.create_engine(source.removeprefix(PORTABLE_PREFIX), poolclass=sa.NullPool)
            traffic.install(engine, folder, indexed=not given.no_indexes)
        config = folder / "afterscore.yaml"
        config.write_text(json.dumps({"models": {"m": shape.model(source, where)}}))

        def command(now: float) -> tuple[float, float, str]:
            return measured("-m", "monitor", "run", "--as-of", iso(now), "--config", config)

        print(f"{shape.labelling}, {shape.per_day * shape.days:,.0f} rows over {shape.days} days")
        (first, memory, _), now = command(END), END
        print(f"  first pass   {first:6.2f} s, {memory:,.0f} MiB", flush=True)
        if engine:
            mean, now = steady(config, engine, folder, given.passes)
            traffic.load(engine, folder, now, now := now + 3 * STEP)  # long enough for a recheck
            seconds, memory, _ = command(now)
            print(f"  one more, as a command  {seconds:.2f} s, {memory:,.0f} MiB", flush=True)
        if not given.no_baseline:
            plain = folder if "trino" in where else str(source).removeprefix(PORTABLE_PREFIX)
            seconds, memory, theirs = baseline(plain, shape, now)
            agree(config, theirs)
            print(
                f"  baseline     {seconds:6.2f} s, {memory:,.0f} MiB, work {theirs['work']:.2f} s"
            )
            print(f"  they agree; first pass {seconds / first:.1f} times as fast", end="")
            print(f", steady pass {theirs['work'] / mean:.0f}" if engine else "", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("where", help="parquet, csv, jsonl, sqlite, or a scratch database's URL")
    parser.add_argument("--rows", type=float, default=1e7)
    parser.add_argument("--days", type=int, default=90)
    parser.add_argument("--labelling", choices=LABELS, action="append")
    parser.add_argument("--passes", type=int, default=24, help="steady ones")
    parser.add_argument("--uuids", action="store_true")
    parser.add_argument("--no-indexes", action="store_true")
    parser.add_argument("--no-baseline", action="store_true")
    given = parser.parse_args()
    assert STEP * (given.passes + 3) <= traffic.LATER
    for labelling in given.labelling or LABELS:
        shape = Shape(labelling, given.rows / given.days, given.days, uuids=given.uuids)
        compare(given.where, shape, given)


if __name__ == "__main__":
    main()

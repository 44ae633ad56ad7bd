"""Passes against the pandas baseline, on seeded traffic. Fails if the two disagree.

    make bench ON="parquet csv jsonl sqlite --rows 1e6"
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


def baseline(place: str, shape: Shape, now: float) -> tuple[float, float, dict]:
    script, rule = Path(__file__).with_name("baseline.py"), LABELS[shape.labelling]["unlabelled"]
    env = os.environ | {"PYTHONPATH": os.environ.get("BASELINE_PATH", "")}
    seconds, memory, output = measured(script, place, iso(now), rule, env=env)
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


def first_passes(config: Path, place: str | None, shape: Shape, runs: int) -> float | None:
    """Runs a first pass and the baseline by turns, and prints their medians.

    Gives the seconds of the baseline's work, without its start-up.
    """
    ours, theirs = [], []
    for _ in range(runs):
        for file in config.parent.glob("afterscore.db*"):
            if file.is_file():
                file.unlink()
        ours.append(command(config, END))
        if place:
            theirs.append(baseline(place, shape, END))
    seconds, memory, _ = statistics.median_low(ours)
    print(f"  first pass   {seconds:6.2f} s, {memory:,.0f} MiB", flush=True)
    if not place:
        return None
    their_seconds, their_memory, results = sorted(theirs, key=lambda run: run[0])[(runs - 1) // 2]
    agree(config, results)
    print(f"  baseline     {their_seconds:6.2f} s, {their_memory:,.0f} MiB")
    print(f"  they agree; the first pass is {their_seconds / seconds:.2f} times as fast")
    return results["work"]


def command(config: Path, now: float) -> tuple[float, float, str]:
    return measured("-m", "monitor", "run", "--as-of", iso(now), "--config", config)


def compare(where: str, shape: Shape, folder: Path, given: argparse.Namespace) -> None:
    """Times passes on one kind of source, which it makes from the Parquet files in `folder`."""
    print(f"{where}: {shape.labelling}, {shape.per_day * shape.days:,.0f} rows", flush=True)
    source: str | Path = folder
    engine = None
    place = f"{folder}/{{}}.{where}"
    if where in ("csv", "jsonl"):
        traffic.as_text(folder, where)
    elif where != "parquet":
        source = f"sqlite:///{folder}/source.db" if where == "sqlite" else where
        url = source.removeprefix(PORTABLE_PREFIX)
        place = f"{folder}/{{}}.parquet" if "trino" in where else url
        engine = sa.create_engine(url, poolclass=sa.NullPool)
        traffic.install(engine, folder, indexed=not given.no_indexes)
    config = folder / "afterscore.yaml"
    config.write_text(json.dumps({"models": {"m": shape.model(source, where)}}))

    work = first_passes(config, None if given.no_baseline else place, shape, given.runs)
    if engine and given.passes:
        mean, now = steady(config, engine, folder, given.passes)
        traffic.load(engine, folder, now, now := now + 3 * STEP)  # long enough for a recheck
        seconds, memory, _ = command(config, now)
        print(f"  one more, as a command  {seconds:.2f} s, {memory:,.0f} MiB", flush=True)
        if work:
            agree(config, baseline(f"{folder}/{{}}.parquet", shape, now)[2])
            print(f"  they agree; a steady pass is {work / mean:.0f} times as fast", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "where", nargs="+", help="parquet, csv, jsonl, sqlite, or a scratch database's URL"
    )
    parser.add_argument("--rows", type=float, default=1e7)
    parser.add_argument("--days", type=int, default=90)
    parser.add_argument("--labelling", choices=LABELS, action="append")
    parser.add_argument("--runs", type=int, default=3, help="of the first pass and the baseline")
    parser.add_argument("--passes", type=int, default=24, help="steady ones")
    parser.add_argument("--uuids", action="store_true")
    parser.add_argument("--no-indexes", action="store_true")
    parser.add_argument("--no-baseline", action="store_true")
    given = parser.parse_args()
    assert STEP * (given.passes + 3) <= traffic.LATER
    for labelling in given.labelling or LABELS:
        shape = Shape(labelling, given.rows / given.days, given.days, uuids=given.uuids)
        with tempfile.TemporaryDirectory() as name:
            shape.write(Path(name))
            for where in given.where:
                compare(where, shape, Path(name), given)


if __name__ == "__main__":
    main()

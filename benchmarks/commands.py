"""How long a user waits for each command, each call of the Python API and each page.

    .venv/bin/python benchmarks/commands.py [small] [demo] [large]

It prints a Markdown table, with a column for each input.
A command is a whole process. A call or a page is timed in one that is already running.
Whatever changes nothing and is quick is repeated, and has its median.
"""

import argparse
import json
import logging
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from urllib.error import URLError
from urllib.request import ProxyHandler, Request, build_opener

import duckdb
import numpy as np
import pandas as pd
from traffic import simulate

import afterscore
from monitor.core.calendar import DAY
from monitor.simulate.cards import Traffic

Timings = Iterator[tuple[str, float]]

INPUTS = ("small", "demo", "large")
_REPEATS, _SECONDS_FOR_REPEATS = 5, 1.5
_NOW = time.time()
_DAY = str(pd.Timestamp(_NOW - 3 * DAY, unit="s").date())
_NEXT_DAY = str(pd.Timestamp(_NOW - 2 * DAY, unit="s").date())

_QUESTIONS = [
    "--help",
    "show fraud",
    "show fraud --by week --segment country --format json",
    "alerts",
    "detectors",
    "models",
    "rules",
    "compare fraud v1 v2",
    "thresholds fraud",
    "thresholds fraud --segment country",
    "calibrate fraud",
    "features fraud",
    "gaps fraud --segment country",
    "cases fraud --cell fp",
    "report",
    "check",
    "backtest fraud",
]
_CHANGES = [
    "run",
    "run --full",
    f"overwrite fraud --from {_DAY} --to {_NEXT_DAY}",
    "resolve fraud --alert FlagRateDrift",
    f"accept fraud --from {_DAY}",
    "adopt fraud",
    "rename fraud old",
    "forget old --yes",
]
_PATHS = [
    "/",
    "/models/fraud",
    "/alerts",
    "/reports/",
    "/runbooks/PrecisionDrop",
    "/metrics",
    "/-/healthy",
    "/-/ready",
    "/api/v1/models",
    "/api/v1/alerts",
    "/api/v1/models/fraud/windows",
]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("inputs", nargs="*", choices=[*INPUTS, []], help="by default, all")
    inputs = parser.parse_args().inputs or INPUTS
    logging.disable()
    table: dict[str, dict[str, float]] = {}
    for name in inputs:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            for what, seconds in everything(name):
                print(f"{name}: {what} {seconds:.3f}", file=sys.stderr, flush=True)
                table.setdefault(what, {})[name] = seconds
    print(f"| seconds | {' | '.join(inputs)} |\n|{' --- |' * (len(inputs) + 1)}")
    for what, row in table.items():
        cells = (f"{row[x]:.{3 if row[x] < 0.1 else 2}f}" if x in row else "" for x in inputs)
        print(f"| {what} | {' | '.join(cells)} |")


def everything(name: str) -> Timings:
    if name == "demo":
        yield "`demo`", command("demo --config afterscore.yaml")
        places = "sqlite:///demo-cards.db --labels reviews --labels chargebacks"
    else:
        tables = traffic(**_SHAPES[name])
        places = write(tables, "csv" if name == "small" else "parquet") + f" {_ANSWERS}"
        yield "`run`, the first", command("run")
        yield from evaluations(*tables)
    yield "`init`", command(f"init {places} --yes --config guessed.yaml")
    for line in _QUESTIONS:
        yield f"`{line}`", typical(partial(command, line))
    yield from calls(afterscore.open())
    yield from pages()
    for line in _CHANGES:
        yield f"`{line.replace(_DAY, 'DAY').replace(_NEXT_DAY, 'DAY')}`", command(line)


# The inputs

_SHAPES = {
    "small": {"per_day": 100, "days": 120, "base_rate": 0.2, "shops": 3},
    "large": {"per_day": 4000, "days": 500, "base_rate": 0.03, "shops": 40},
}
_ANSWERS = "--maturity 45d --unlabelled negative_if_unflagged"
_MODEL = {
    "timezone": "Europe/Berlin",
    "predictions": {
        "id": "txn_id",
        "time": "scored_at",
        "score": "score",
        "predicted": "decision",
        "model_version": "model_version",
        "segments": ["country", "shop"],
        "features": ["amount", "device_age"],
    },
    "labels": {
        "id": "txn_id",
        "label": "is_fraud",
        "time": "labelled_at",
        "maturity": "45d",
        "unlabelled": "negative_if_unflagged",
    },
    "costs": {"false_positive": 1, "false_negative": 25},
}


def traffic(per_day: int, days: int, base_rate: float, shops: int) -> list[pd.DataFrame]:
    """Makes payments with texts as ids. A release has flagged too much for the last two weeks."""
    rng = np.random.default_rng(0)
    usual = Traffic(per_day=per_day, base_rate=base_rate)
    story = [
        (usual, days, days / 2),
        (replace(usual, version="v2"), days / 2, 14),
        (replace(usual, version="v3", genuine_logit=-1.5), 14, 0),
    ]
    parts = [
        simulate(kind, _NOW - start * DAY, _NOW - end * DAY, rng, i * 10**9, with_inputs=True)
        for i, (kind, start, end) in enumerate(story)
    ]
    made, told = (pd.concat(tables, ignore_index=True) for tables in zip(*parts, strict=True))
    made["shop"] = np.array([f"shop {n}" for n in range(shops)])[rng.zipf(1.3, len(made)) % shops]
    told = told[told["labelled_at"] <= _NOW]
    return [
        rows.assign(
            txn_id=[f"pay-{n * 0x9E3779B97F4A7C15 % 2**64:016x}" for n in rows["txn_id"].tolist()],
            **{time: (rows[time] * 1e6).to_numpy(np.int64).astype("datetime64[us]")},
        )
        for rows, time in ((made, "scored_at"), (told, "labelled_at"))
    ]


def write(tables: list[pd.DataFrame], suffix: str) -> str:
    """Writes the tables and their config, and gives the files' names."""
    model = dict(_MODEL)
    for role, rows in zip(("predictions", "labels"), tables, strict=True):
        duckdb.from_df(rows).query("rows", f"COPY rows TO '{role}.{suffix}'")
        model[role] = model[role] | {"file": f"{role}.{suffix}"}
    Path("afterscore.yaml").write_text(json.dumps({"models": {"fraud": model}}))
    return f"predictions.{suffix} labels.{suffix}"


# What is timed


def command(line: str) -> float:
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "monitor", *line.split()], capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"afterscore {line} failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - started


def evaluations(made: pd.DataFrame, told: pd.DataFrame) -> Timings:
    sample = made.sample(1000, random_state=0)
    of_the_sample = told[told["txn_id"].isin(sample["txn_id"])]
    for what, tables in {"1,000 rows": (sample, of_the_sample), "all rows": (made, told)}.items():
        yield f"`evaluate()`, {what}", typical(partial(timed, afterscore.evaluate, *tables, _MODEL))


def calls(project: afterscore.Project) -> Timings:
    importing = [sys.executable, "-c", "import afterscore"]
    yield "`import afterscore`", typical(partial(timed, subprocess.check_call, importing))
    yield "`open()`", typical(partial(timed, afterscore.open))
    arguments = {"compare": ["v1", "v2"], "gaps": ["country"], "cases": ["fp"]}
    methods = "windows alerts detectors compare thresholds calibrate features gaps cases backtest"
    for name in methods.split():
        call = partial(timed, getattr(project, name), "fraud", *arguments.get(name, ()))
        yield f"`Project.{name}()`", typical(call)
    yield "`Project.run()`", timed(project.run)


def pages() -> Timings:
    """Times each path once the server has made its first pass and its report, and is idle."""
    config = Path("afterscore.yaml")
    config.write_text(config.read_text().replace("every: 10s", "every: 1h"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def get(path: str) -> str:
        request = Request(f"http://{address}{path}", headers={"Accept-Encoding": "gzip"})
        with build_opener(ProxyHandler({})).open(request) as response:
            return response.read().decode(errors="replace")

    def answers(path: str) -> bool:
        assert server.poll() is None, "serve has stopped"
        time.sleep(0.02)
        with suppress(URLError):
            return bool(get(path))
        return False

    serve = [sys.executable, "-m", "monitor", "serve", "--listen", address]
    started = time.perf_counter()
    with subprocess.Popen(serve, stderr=subprocess.DEVNULL) as server:
        try:
            while not answers("/"):
                pass
            yield "`serve`, until its first page", time.perf_counter() - started
            _wait_until_idle(server.pid)
            for days in (90, 365):  # each period is new, so the server has nothing to give again
                paths = (f"/models/fraud?days={days - n}" for n in count(1))
                seconds = typical(lambda paths=paths: timed(get, next(paths)))
                yield f"A model's page for {days} days, the first time", seconds
            report = min(Path().glob("afterscore-*.html")).name.removeprefix("afterscore-")
            for path in [*_PATHS, f"/reports/{report}"]:
                yield f"`{path.replace(report, 'MONDAY.html')}`", typical(partial(timed, get, path))
        finally:
            server.terminate()


def _wait_until_idle(pid: int) -> None:
    before, used = None, []
    while used != before:
        time.sleep(0.5)
        before, used = used, Path(f"/proc/{pid}/stat").read_text().split()[13:15]


def timed(call: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started


def typical(measure: Callable[[], float]) -> float:
    seconds = [measure()]
    while len(seconds) < _REPEATS and sum(seconds) < _SECONDS_FOR_REPEATS:
        seconds.append(measure())
    return statistics.median_low(seconds)


if __name__ == "__main__":
    main()

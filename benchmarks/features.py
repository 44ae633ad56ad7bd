"""Features: how often a steady one is called unusual, how soon a broken one is, and their cost.

    python benchmarks/features.py steady
    python benchmarks/features.py broken
    python benchmarks/features.py cost parquet   # or csv, sqlite, or a scratch database's URL

Everything goes through real passes. `cost` replaces the database's tables predictions and labels.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import sqlalchemy as sa
import traffic
from passes import measured
from traffic import END, Shape

import afterscore
from monitor.config.dialects import PORTABLE_PREFIX
from monitor.core.calendar import DAY, HOUR, iso

START, DAYS_BEFORE = 20_000 * DAY, 28
KINDS = 10


def feature(i, times, rng):
    """One of ten kinds. Each has a weekly rhythm, noise from day to day, and a daily rhythm."""
    n, day = len(times), ((times - times.min() // DAY * DAY) // DAY).astype(int)
    noise = rng.standard_t(5, day.max() + 1) * rng.choice([0, 0.03, 0.15])
    if i % 3 == 0:  # it wanders, with a memory of five days
        noise = pd.Series(noise).ewm(alpha=0.2, adjust=False).mean().to_numpy() * 3
    hour = times % DAY / HOUR
    shift = noise[day] + rng.uniform(0, 0.6) * (day % 7 >= 5) + 0.3 * np.cos(hour / 24 * 2 * np.pi)
    z = rng.normal(shift, 1)
    return [
        lambda: z,
        lambda: np.exp(3 + 1.5 * z).round(2),
        lambda: 1e6 + 500 * z,
        lambda: rng.poisson(np.exp(0.5 + shift / 2)),
        lambda: np.where(z > 1.3, np.nan, rng.exponential(1e-4, n)),
        lambda: z > 0.5,
        lambda: np.array(["web", "app", "shop", "phone"])[np.digitize(z, [0, 1, 2.5])],
        lambda: np.char.add("m", (rng.zipf(1.4, n) % 2000 + (z > 2)).astype(str)),
        lambda: np.where(z < 0.5, 0, rng.lognormal(5, 1, n).round()),
        lambda: hour.astype(int),
    ][i % KINDS]()


def payments(days, per_day, rng):
    times = np.sort(START + rng.uniform(0, days * DAY, int(days * per_day * 1.2)))
    times = times[rng.random(len(times)) < np.where((times - START) // DAY % 7 >= 5, 0.55, 0.95)]
    columns = {f"f{i}": feature(i, times, rng) for i in range(50)}
    return pd.DataFrame({"id": range(len(times)), "time": times, "predicted": 0, **columns})


def project_of(rows, folder):
    duckdb.from_df(rows).to_parquet(str(folder / "rows.parquet"))
    table = {"file": "rows.parquet", "id": "id", "time": "time", "time_format": "epoch_seconds"}
    model = {
        "predictions": table | {"predicted": "predicted", "features": list(rows.columns[3:])},
        "labels": table | {"label": "predicted", "maturity": "1d", "unlabelled": "sampled"},
    }
    (folder / "afterscore.yaml").write_text(json.dumps({"models": {"m": model}}))
    return afterscore.open(folder / "afterscore.yaml")


def steady(given):
    """Looks once in the middle of each day, and once at its end, from the second week on."""
    for per_day in given.per_day:
        rng, found = np.random.default_rng(per_day), set()
        with tempfile.TemporaryDirectory() as folder:
            project = project_of(payments(7 + given.days, per_day, rng), Path(folder))
            for day in range(7, 7 + given.days):
                project.run(iso(START + day * DAY + int(rng.uniform(1, 23) * HOUR)))
                for ranking in (
                    project.features("m"),
                    project.features("m", end=iso(START + day * DAY)[:10]),
                ):
                    found |= {
                        (day, x) for x in ranking["feature"][ranking["unusual"].fillna(False)]
                    }
        new = sorted((day, name) for day, name in found if (day - 1, name) not in found)
        monthly = 30 * len(new) / given.days
        print(
            f"{per_day:,} rows a day: {monthly:.2f} a month; {len(found)} feature-days {new}",
            flush=True,
        )


def broken(given):
    """Breaks a feature at a random time, and looks every two hours until it is named first."""
    faults = {
        "30% missing": lambda x, rng: x.astype(object).mask(rng.random(len(x)) < 0.3),
        "unit times 100": lambda x, rng: x * 100,
    }
    for per_day in given.per_day:
        for name, fault in faults.items():
            rng, hours = np.random.default_rng(per_day), []
            for i in range(KINDS) if "missing" in name else (0, 1, 2, 3, 4, 8):
                rows, at = (
                    payments(DAYS_BEFORE + 3, per_day, rng),
                    START + (DAYS_BEFORE + rng.random()) * DAY,
                )
                column = rows[f"f{i}"]
                rows[f"f{i}"] = column.where(rows["time"] < at, fault(column, rng)).infer_objects()
                with tempfile.TemporaryDirectory() as folder:
                    project = project_of(rows, Path(folder))
                    for after in range(2, 49, 2):
                        project.run(iso(at + after * HOUR))
                        first = project.features("m").iloc[0]
                        if first["unusual"] and first["feature"] == f"f{i}":
                            break
                hours.append(after)
            print(
                f"{per_day:,} rows a day, {name}: median {statistics.median(hours)} h, of {hours}",
                flush=True,
            )


def cost(given):
    """Times a first pass without features, and one with twenty."""
    with tempfile.TemporaryDirectory() as name:
        folder, shape = Path(name), Shape("1.5% labelled", given.rows / 90)
        shape.write(folder)
        rows, rng = (
            duckdb.read_parquet(str(folder / "predictions.parquet")).df(),
            np.random.default_rng(0),
        )
        times = rows["scored_at"].to_numpy("datetime64[s]").astype(float)
        features = {f"f{i}": feature(i, times, rng) for i in range(20)}
        duckdb.from_df(rows.assign(**features)).to_parquet(str(folder / "predictions.parquet"))
        names, source = list(features), folder
        del rows, features
        if given.where not in ("parquet", "csv"):
            source = f"sqlite:///{folder}/source.db" if given.where == "sqlite" else given.where
            traffic.install(sa.create_engine(source.removeprefix(PORTABLE_PREFIX)), folder)
        if given.where == "csv":
            traffic.as_text(folder, "csv")
        model, seconds = shape.model(source, given.where), []
        for listed in ([], names):
            model["predictions"]["features"] = listed
            config = {"store": f"sqlite:///{len(listed)}.db", "models": {"m": model}}
            (path := folder / "afterscore.yaml").write_text(json.dumps(config))
            taken, memory, _ = measured(
                "-m", "monitor", "run", "--as-of", iso(END), "--config", path
            )
            stored = (folder / f"{len(listed)}.db").stat().st_size / 2**20
            print(
                f"{len(listed):2} features: {taken:.1f} s, {memory:,.0f} MiB; store {stored:.0f}",
                flush=True,
            )
            seconds.append(taken)
        print(f"{seconds[1] / seconds[0]:.1f} times as long")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=["steady", "broken", "cost"])
    parser.add_argument("where", nargs="?", default="parquet")
    parser.add_argument("--rows", type=float, default=1e7)
    parser.add_argument("--days", type=int, default=120)
    parser.add_argument("--per-day", type=int, nargs="+", default=[300, 3000, 30_000])
    given = parser.parse_args()
    {"steady": steady, "broken": broken, "cost": cost}[given.what](given)


if __name__ == "__main__":
    main()

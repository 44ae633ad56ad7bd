"""Passes that add only the new rows to a large source's counts end where a full recount does."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import UTC

import numpy as np
import pandas as pd
import pytest
from project import SOURCES, START, Project, at

from monitor.config import load
from monitor.core import scans
from monitor.pipeline.passes import run_pass
from monitor.source.changes import scan
from monitor.store import Writer, open_store
from monitor.store.packing import keys_of

SUMMARIES = ["cells", "segment_cells", "scores", "delays", "labelling", "oddities"]
CLASSES = (["ok", "bad"], ["a", "b", "c"])


@pytest.fixture(autouse=True)
def everything_is_large(monkeypatch):
    monkeypatch.setattr(scan, "SMALL", 0)
    monkeypatch.setattr(scans, "LARGE_DAY", 1)


def minutes(values):
    return pd.to_timedelta(np.round(values), unit="min")


def history(rng, classes, lag):
    """Four days with repeats, ties and corrections. A row `lands` up to `lag` minutes late."""
    n = 900
    made = pd.DataFrame(
        {
            "id": rng.integers(0, 800, n),
            "time": START + minutes(rng.uniform(0, 4 * 1440, n)),
            "version": rng.choice(["v1", "v2", "dark"], n),
            "shop": rng.choice(["north", "south", None], n),
            "amount": rng.choice([1, 2.5, 40, np.nan], n),
            **{f"p_{name}": rng.integers(0, 400, n) / 400 for name in classes},
        }
    ).drop_duplicates(["id", "version", "time"])
    twins = made.sample(80, random_state=rng).assign(version="v3")
    made = pd.concat([made, twins, made.sample(40, random_state=rng)], ignore_index=True)
    made["predicted"] = rng.choice([*classes * 20, "odd"], len(made))
    made.loc[rng.random(len(made)) < 0.03, f"p_{classes[1]}"] = np.nan

    told = made.sample(900, replace=True, random_state=rng)[["id", "time"]].reset_index(drop=True)
    delay = minutes(rng.exponential(900, len(told)) - 30)
    told["labelled_at"] = (told.pop("time") + delay).dt.floor("20min")
    told["label"] = rng.choice([*classes * 8, "odd", "tbd", None], len(told))
    told["rank"] = rng.choice([1, 1, 1, 2], len(told))
    told.loc[rng.random(len(told)) < 0.02, "id"] = 9999
    for rows, time in ((made, "time"), (told, "labelled_at")):
        rows["lands"] = rows[time] + minutes(rng.uniform(0, lag, len(rows)))
    told.loc[rng.random(len(told)) < 0.01, "labelled_at"] = pd.NaT
    return made, told


def configure(project, seed, **top):
    classes = CLASSES[seed % 2]
    scores = {"score": "p_bad"} if len(classes) == 2 else {"scores": {c: f"p_{c}" for c in classes}}
    more = {"amount": "amount"} if seed % 3 == 0 else {}
    project.configure(
        predictions={"model_version": "version", "segments": "shop", **scores, **more},
        labels={"ignore": ["tbd"], "priority": "rank" if seed % 3 == 1 else None},
        classes=classes,
        top={"timezone": ["UTC", "Asia/Kolkata"][seed % 2], **top},
        **({"positive": "bad"} if len(classes) == 2 else {}),
        **({"shadow_versions": ["dark"]} if seed % 3 != 2 else {}),
    )


def assert_as_a_full_recount(project, now):
    fresh = Project(project.folder / "fresh", project.kind, project.url)
    fresh.url, fresh.path = project.url, project.folder / "fresh.yaml"
    fresh.top = project.top | {"store": "sqlite:///fresh.db"}
    fresh.save({"m": project.model})
    for file in project.folder.glob("fresh.db*"):
        if file.is_file():
            file.unlink()
    fresh.run(now)
    for name in SUMMARIES:
        ours, theirs = (x.summary(name).groupby(keys_of(name)).sum() for x in (project, fresh))
        pd.testing.assert_frame_equal(ours, theirs, obj=name)
    assert days_of(project) == days_of(fresh)


def days_of(project):
    with project.reading() as reader:
        passing = {"revision": "", "counted_at": 0, "most_predictions": 0, "most_labels": 0}
        return [replace(day, **passing) for day in reader.days().values()]


def killed(project, now, monkeypatch, commits):
    """Makes a pass that dies after so many commits of counts, if it gets that far."""
    replace, left = Writer.replace, iter(range(commits))

    def dying(*arguments):
        replace(*arguments)
        if next(left, None) is None:
            raise KeyboardInterrupt

    config = load(project.path)
    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(Writer, "replace", dying)
        with open_store(config.store).writing("m") as writer:
            run_pass(config.model("m"), writer, now.replace(tzinfo=UTC).timestamp())


def days_added_to(said):
    return int(found[1]) if (found := re.search(r"added new rows to (\d+)", said)) else 0


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        pytest.param(kind, seed, marks=[pytest.mark.slow] * (seed != i or kind == "csv"))
        for i, kind in enumerate(SOURCES)
        for seed in sorted({i, i + 1, i + 5})
    ],
)
def test_any_history_equals_a_full_recount(on, kind, seed, monkeypatch):
    rng, project = np.random.default_rng(seed), on(kind)
    configure(project, seed)
    made, told = history(rng, CLASSES[seed % 2], lag=(0, 50, 50, 50)[seed % 4])
    now, added = at(3, 13), 0

    def publish():
        for name, rows in (("predictions", made), ("labels", told)):
            project.write(name, rows[rows["lands"] <= now].drop(columns="lands"))
        if seed % 2 and kind in ("sqlite", "postgres", "mariadb"):
            pairs = [
                "predictions (id)",
                "predictions (time)",
                "labels (id)",
                "labels (labelled_at)",
            ]
            project.sql(*(f"CREATE INDEX i{i} ON {pair}" for i, pair in enumerate(pairs)))

    for step in range(8):
        now += minutes(rng.uniform(20, 45))
        if step == 5:  # a label is updated in place, time and all
            row = rng.choice(told.index[told["labelled_at"] < at(3)])
            told.loc[row, ["labelled_at", "label"]] = now, CLASSES[seed % 2][0]
        publish()
        if step in (2, 6):
            killed(project, now, monkeypatch, commits=step // 6)
            continue
        added += days_added_to(project.run(now).stdout)
        if step == 4:
            assert_as_a_full_recount(project, now)
    assert added >= 4
    assert_as_a_full_recount(project, now)

    # What leaves no trace in any time is found by the rechecks.
    told = told.drop(rng.choice(told.index, 4, replace=False))
    made = made.drop(made.index[made["time"] > at(2)][:2])
    made.loc[made["id"] == made["id"].iloc[0], "shop"] = "east"
    now = at(5, 23)
    publish()
    project.run(now)
    assert_as_a_full_recount(project, now)

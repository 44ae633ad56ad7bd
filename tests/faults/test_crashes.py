"""kill -9, at any moment. KILLS sets how many times."""

import os
import random
import time
from datetime import UTC

import numpy as np
import pandas as pd
import pytest
from kills import in_a_process, open_and_die
from project import Project, at

from monitor.config import load
from monitor.core import scans
from monitor.counting import plan
from monitor.pipeline.passes import run_pass
from monitor.store import open_store, tables

KILLS = int(os.environ.get("KILLS", "10"))
SUMMARIES = ("cells", "segment_cells", "scores", "delays", "labelling")

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")]


def a_pass(project, now):
    config = load(project.path)
    with open_store(config.store).writing("m", wait=10) as writer:
        run_pass(config.model("m"), writer, now.replace(tzinfo=UTC).timestamp())


def everything(project):
    with project.reading() as reader:
        alerts = [(alert.subject, alert.began) for alert in reader.alerts()]
    summaries = [project.summary(name).to_csv() for name in SUMMARIES]
    view = [
        row | {"day": str(row["day"]), "start": None} for row in project.view("history_by_segment")
    ]
    return summaries, project.show(), sorted(view, key=str), alerts


@pytest.mark.parametrize("small", [scans.SMALL_SOURCE, 0])
def test_a_killed_pass_leaves_whole_days_and_the_next_equals_a_clean_one(
    each_store, monkeypatch, small
):
    monkeypatch.setattr(scans, "SMALL_SOURCE", small)
    monkeypatch.setattr(plan, "_BATCH_DAYS", 3)
    project, rng, n = each_store, np.random.default_rng(0), 2000
    keys = {"predictions": {"score": "score", "segments": "shop"}, "labels": {"maturity": "30d"}}
    project.configure(**keys)
    made = pd.DataFrame(
        {"id": range(n), "score": rng.random(n).round(1), "shop": rng.integers(0, 3, n)}
    )
    made = made.assign(
        time=at() + pd.to_timedelta(rng.uniform(0, 20, n), "D"), predicted=made["score"] > 0.5
    )
    project.write("predictions", made)
    told = pd.DataFrame({"id": rng.integers(0, n, 4 * n), "label": rng.integers(0, 2, 4 * n)})
    project.write(
        "labels", told.assign(labelled_at=at(20) + pd.to_timedelta(np.linspace(0, 10, 4 * n), "D"))
    )

    def clean(now):
        fresh = Project(project.folder / f"{now:%d%H%M}", url=project.url, kind="elsewhere")
        fresh.configure(**keys)
        started = time.monotonic()
        a_pass(fresh, now)
        return time.monotonic() - started, everything(fresh)

    chance, killed = random.Random(0), 0
    for turn in range(4 * KILLS):
        now = at(21, turn)
        seconds, expected = clean(now)
        killed += in_a_process(lambda now=now: a_pass(project, now), chance.uniform(0, seconds))
        with project.reading() as reader:
            days = {day: stored.predictions for day, stored in reader.days().items()}
            labelled = {
                day: stored.labels for day, stored in reader.days().items() if stored.labels
            }
            for name in SUMMARIES:
                totals = reader.summary(name).totals("n", by="day")
                assert totals == (labelled if name == "delays" else days)
        a_pass(project, now)
        assert everything(project) == expected
        if killed == KILLS:
            break
    assert killed == KILLS


def test_a_creation_of_the_store_killed_after_any_statement_is_taken_up_again(each_store):
    url = load(each_store.path).store

    statements = 0
    while in_a_process(lambda n=statements: open_and_die(url, after=n)):
        statements += 1
    assert statements > len(tables.metadata.tables)
    with each_store.reading() as reader:
        assert (reader.last_pass(), each_store.view("history")) == (None, [])

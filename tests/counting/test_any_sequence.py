"""Any sequence of passes ends equal to one full pass, and to pandas with scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from project import COPIED, SOURCES, START, Project, at
from sklearn import metrics

from monitor.core import scans

DAYS = 12
ZONES = ["UTC", "America/New_York", "Asia/Kolkata"]  # New York's clocks change on day 6
SUMMARIES = ["cells", "segment_cells", "scores", "segment_scores", "delays", "labelling"]


def moments(rng, n, days, share=1):
    """Quarter hours, or a quarter of a second before them. All but a `share` of them are zero."""
    millis = rng.integers(1, days * 96, n) * 900_000 - rng.integers(0, 2, n) * 250
    return pd.to_timedelta(millis * (rng.random(n) < share), unit="ms")


def random_tables(rng, classes):
    """Each row has `arrives`: when it reaches the table, which may be long after its own time."""
    n = 400
    made = pd.DataFrame(
        {
            "id": rng.integers(0, 330, n),  # some ids are scored more than once
            "time": START + moments(rng, n, DAYS),
            "version": rng.choice(["v1", "v2"], n),
            "shop": rng.choice(["north", "south", None], n),
            **{f"p_{name}": rng.integers(0, 11, n) / 10 for name in classes},
        }
    ).drop_duplicates(["id", "version", "time"])
    made = pd.concat([made, made.sample(40, random_state=rng)], ignore_index=True)
    made["arrives"] = made["time"] + moments(rng, len(made), 3, share=0.1)

    told = made.sample(450, replace=True, random_state=rng)[["id", "time"]].reset_index(drop=True)
    told["labelled_at"] = (told.pop("time") + moments(rng, len(told), 9)).dt.floor("D")
    told["label"] = rng.choice([*classes * 8, "odd", "tbd", None], len(told))
    told["step"] = rng.choice([1, 2, 10, np.nan], len(told))
    told["arrives"] = told["labelled_at"] + moments(rng, len(told), 3, share=0.2)
    told.loc[rng.random(len(told)) < 0.05, "labelled_at"] = pd.NaT
    told.loc[rng.random(len(told)) < 0.03, "id"] = 9999
    return made, told


def by_pandas(made, told, classes, zone):
    made = made.drop_duplicates(["id", "version", "time"]).copy()
    scores = made[[f"p_{name}" for name in classes]].to_numpy()
    chosen = scores.argmax(1) if len(classes) > 2 else (scores[:, 1] >= 0.5).astype(int)
    made["predicted"] = np.array(classes)[chosen]
    made["day"] = made["time"].dt.tz_localize("UTC").dt.tz_convert(zone).dt.strftime("%Y-%m-%d")

    told = told[told["label"].notna() & (told["label"] != "tbd")]
    told = told.fillna({"labelled_at": at(-999), "step": -1})
    for column in ("labelled_at", "step"):
        told = told[told[column] == told.groupby("id")[column].transform("max")]
    newest = told.groupby("id")["label"].agg(lambda s: s.iloc[0] if s.nunique() == 1 else "odd")
    return made.assign(label=made["id"].map(newest), shop=made["shop"].fillna("(none)"))


def assert_window(window, rows, classes):
    known = rows[rows["label"].isin(classes)]
    table = np.zeros((len(classes),) * 2)
    if len(known):
        table = metrics.confusion_matrix(known["label"], known["predicted"], labels=classes)
    assert window["matrix"] == table.tolist()
    assert window["predictions"] == len(rows)
    assert window["invalid"] == (rows["label"] == "odd").sum()
    assert window["pending"] + window["unlabelled"] == rows["label"].isna().sum()


@pytest.mark.parametrize(
    ("kind", "seed"),
    # Each source takes one sequence in the quick run, and the others in the slow.
    [
        pytest.param(kind, seed, marks=[pytest.mark.slow] * (seed != i or kind in COPIED))
        for i, kind in enumerate(SOURCES)
        for seed in range(6)
    ],
)
def test_any_sequence_of_passes(on, kind, seed, monkeypatch):
    if seed >= 3:
        monkeypatch.setattr(scans, "SMALL_SOURCE", 0)
    rng, project = np.random.default_rng(seed), on(kind)
    classes, zone = (["ok", "bad"], ["a", "b", "c"])[seed % 2], ZONES[seed % 3]
    scores = {"score": "p_bad"} if len(classes) == 2 else {"scores": {c: f"p_{c}" for c in classes}}
    settings = {
        "predictions": {
            "predicted": None,
            "model_version": "version",
            "segments": "shop",
            **scores,
        },
        "labels": {"sequence": "step", "ignore": ["tbd"]},
        "classes": classes,
        "top": {"timezone": zone},
        **({"positive": "bad"} if len(classes) == 2 else {}),
    }
    project.configure(**settings)
    made, told = random_tables(rng, classes)

    for now in [*sorted(START + moments(rng, 4, DAYS + 6)), at(40)]:
        # Changes that carry no new time: labels and scores rewritten in place.
        told.loc[rng.choice(told.index[told["label"].isin(classes)], 3), "label"] = classes[0]
        made.loc[made["id"] == rng.choice(made["id"]), f"p_{classes[1]}"] = rng.random()
        project.write("predictions", made[made["arrives"] <= now])
        project.write("labels", told[told["arrives"] <= now])
        project.run(now)

    fresh = Project(project.folder, project.kind, project.url)
    fresh.path = project.folder / "fresh.yaml"
    fresh.configure(**settings | {"top": {"timezone": zone, "store": "sqlite:///fresh.db"}})
    project.configure(**settings)
    fresh.run(at(40), "--full")
    assert project.show("hour") == fresh.show("hour")
    assert project.view("history_by_segment") == fresh.view("history_by_segment")
    for name in SUMMARIES:
        pd.testing.assert_frame_equal(project.summary(name), fresh.summary(name))

    truth = by_pandas(made, told, classes, zone)
    days = project.show("day")
    assert sum(day["predictions"] for day in days) == len(truth)
    for window in days:
        assert_window(window, truth[truth["day"] == window["start"][:10]], classes)
    shops = project.show("all", "--segment", "shop", "--model-version", "v2")
    assert len(shops) == 3
    for window in shops:
        own = truth[(truth["shop"] == window["segment"]) & (truth["version"] == "v2")]
        assert_window(window, own, classes)

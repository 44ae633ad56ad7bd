"""Estimates of figures that wait."""

from datetime import UTC

import numpy as np
import pandas as pd
import pytest
from project import at, matrix, rows

from monitor.analysis.query import WindowQuery
from monitor.config.load import model_for_frames
from monitor.core.calendar import DayRange
from monitor.pipeline.evaluate import evaluate_frames

MODEL = {
    "predictions": {"id": "id", "time": "time", "predicted": "flag", "model_version": "version"},
    "labels": {
        "id": "id",
        "time": "time",
        "label": "y",
        "maturity": "20d",
        "unlabelled": "negative_if_unflagged",
    },
}


def last_week(recall, release, seed=0):
    """The model's recall is 0.66 for twelve weeks, and `recall` in the one that has just ended."""
    rng, n = np.random.default_rng(seed), 30_000
    day, y = rng.uniform(0, 91, n), rng.random(n) < 0.3
    flag = rng.random(n) < np.where(y, np.where(day < 84, 0.66, recall), 0.2)
    predictions = pd.DataFrame(
        {"id": range(n), "day": day, "y": y, "flag": flag, "version": release & (day >= 84)}
    )
    labels = predictions.assign(day=day + np.where(flag, 0.01, rng.uniform(9, 19, n)))[y | flag]
    frames = (
        f.assign(time=at() + pd.to_timedelta(f["day"], "D").dt.round("s"))
        for f in (predictions, labels)
    )
    query = WindowQuery("week", DayRange(at(84).date(), at(91).date()))
    [week] = evaluate_frames(
        model_for_frames(MODEL), *frames, query, at(91, 1).replace(tzinfo=UTC).timestamp()
    ).table
    return week, flag[y & (day >= 84)].mean()


@pytest.mark.parametrize(
    ("recall", "release", "widths"),
    [
        (0.66, False, (0, 0.08)),
        (0.33, True, (0.3, 1)),
        (0.85, True, (0.3, 1)),
        (0.33, False, (0.3, 1)),
    ],
)
def test_an_estimate_is_narrow_only_while_nothing_has_changed(recall, release, widths):
    week, right = last_week(recall, release)
    low, high = week.estimate("recall").interval
    assert week["recall"].waiting[0] <= low <= right <= high <= week["recall"].waiting[1]
    assert widths[0] < high - low < widths[1]


def test_days_that_were_held_before_their_labels_came_get_no_estimate(project):
    project.configure(labels={"maturity": "6d", "unlabelled": "negative_if_unflagged"})
    predictions = [
        matrix(tp=7, fp=7, time=at(day))
        + rows(3, 0, 1, at(day), delay=4)
        + rows(40, 0, time=at(day))
        for day in range(30)
    ]
    project.load(*predictions)
    project.run(at(2, 12))
    project.load(*predictions[2:])
    project.run(at(30))
    held, *_, young = project.show()
    assert (held["held_days"], held["recall"], held["recall_estimate"]) == (1, None, None)
    assert young["recall_estimate"] == pytest.approx(0.7, abs=0.03)

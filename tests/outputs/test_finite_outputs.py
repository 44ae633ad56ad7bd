"""No output holds a NaN or an infinity, however many denominators the traffic leaves at zero."""

import math
import os
import re

import numpy as np
import pandas as pd
import pytest
from project import at, matrix, rows, strict_json

NOT_A_NUMBER = re.compile(r"(?i)(?<!')\b(nan|inf|infinity)\b")  # a warning may quote a bad score


def test_a_recall_estimate_for_an_hour_with_no_flag_has_an_interval(project):
    project.configure(labels={"maturity": "5d", "unlabelled": "negative_if_unflagged"})
    made = [
        matrix(tp=4, fp=4, time=at(day))
        + rows(2, 0, 1, at(day), delay=3)
        + rows(9, 0, time=at(day))
        for day in range(20)
    ]
    project.load(*made, rows(1, 0, time=at(19, 5)))
    project.run(at(19, 6))
    hour = project.show("hour")[-1]
    assert (hour["recall_estimate"], hour["estimate_intervals"]["recall"]) == (0, [0, 0])


def thin_traffic(project, seed):
    """Any of the rates may be 0 or 1, and the last days are unlike the rest."""
    rng = np.random.default_rng(seed)
    classes = 3 if seed % 4 == 3 else 2
    day = np.concatenate([rng.uniform(0, 40, rng.choice([3, 900])), rng.uniform(40, 44, 6)])
    late, n = day > 40, len(day)

    def some(*rates):
        return rng.random(n) < np.where(late, *rng.choice(rates, 2))

    truth = some(0, 0.2, 0.2, 1) * rng.integers(1, classes, n)
    predicted = np.where(some(0, 0.8, 1), truth, some(0, 0.2, 1))
    score = rng.choice([0, 0.5, 1], n) if seed % 2 else (truth + rng.random(n)) / classes
    time = at() + pd.to_timedelta(day, "D")
    made = pd.DataFrame({"id": range(n), "time": time, "predicted": predicted})
    made["score"] = np.where(some(0, 0, 0.1), rng.choice([np.nan, np.inf], n), score)
    project.write("predictions", made.assign(shop=late, v=late.astype(int)))
    delay = pd.to_timedelta(rng.uniform(0, 3, n), "D")
    told = pd.DataFrame({"id": range(n), "label": truth, "labelled_at": time + delay})
    project.write("labels", told[some(0, 0.5, 1, 1)])

    columns = {"segments": ["shop"], "model_version": "v"}
    rule = ["negative", "negative_if_unflagged", "sampled", "sampled"][seed % 4]
    if classes == 2:
        kind = str(rng.choice(["probability", "raw"]))
        columns |= {"score": "score", "score_kind": kind}
        prices = rng.choice([0, 1, 10**15], 2).tolist()
        costs = dict(zip(["false_positive", "false_negative"], prices, strict=True))
        model = {"costs": costs, "review_capacity": 1, "min_precision": 0.9}
    else:
        columns |= {"scores": dict.fromkeys("012", "score")}
        model = {"classes": list("012")}
    project.configure(columns, {"maturity": "3d", "unlabelled": rule}, **model)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 4))))
def test_thin_traffic_gives_only_finite_numbers(project, seed):
    thin_traffic(project, seed)
    gauges, page = project.folder / "gauges.prom", project.folder / "report.html"
    said = [project.run(at(44), "--textfile", gauges).output, gauges.read_text()]
    for command in (
        ["show", "m", "--by", "hour", "--from", "2025-04-11"],
        ["show", "m", "--by", "all"],
        ["show", "m", "--by", "week", "--segment", "shop"],
        ["show", "m", "--by", "all", "--model-version", "1"],
        ["thresholds", "m"],
        ["calibrate", "m", *["--class", "1"] * ("classes" in project.model)],
        ["alerts"],
        ["detectors"],
    ):
        for output in ("table", "csv", "json"):
            result = project.command(*command, "--format", output, exits=None)
            said.append(result.output)
        assert result.exit_code or strict_json(result.stdout) is not None
    for week in ("2025-04-07", "2025-04-14"):
        project.command("report", "--week", week, "--out", page)
        said.append(page.read_text())
        assert "Afterscore failed" not in said[-1]
    assert [found[0] for text in said if (found := NOT_A_NUMBER.search(text))] == []
    cells = (
        x
        for name in ("", "_by_segment")
        for r in project.view(f"history{name}")
        for x in r.values()
    )
    assert all(math.isfinite(x) for x in cells if isinstance(x, float))

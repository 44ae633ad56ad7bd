"""Ranking, thresholds, calibration and score drift, against scikit-learn and the rows."""

import io

import numpy as np
import pandas as pd
import pytest
from project import Project, at, cells, pick, rows
from scipy.special import expit
from sklearn.metrics import (
    average_precision_score,
    brier_score_loss,
    confusion_matrix,
    roc_auc_score,
)

SHAPES = {
    "piled near 0": ("probability", lambda z: expit(2 * z - 16)),
    "piled near 0 and 1": ("probability", lambda z: expit(12 * z - 10)),
    "rounded to 0.01": ("probability", lambda z: expit(z - 2).round(2)),
    "rounded to 0.001": ("probability", lambda z: expit(z).round(3)),
    "percent": ("percent", lambda z: 100 * expit(z)),
    "raw margins": ("raw", lambda z: z - 1),
    "raw points": ("raw", lambda z: 600 + 40 * z),
}
COSTS = {"false_positive": 1, "false_negative": 25}


@pytest.fixture
def scored(tmp_path):
    return Project(tmp_path, "parquet")


def count(project, score, truth, day=0, labelled=True, kind="probability", **model):
    """Makes a pass over final days."""
    made = pd.DataFrame({"id": np.arange(len(score)), "score": score})
    made["time"] = at() + pd.to_timedelta(np.broadcast_to(day, len(score)), "D")
    project.write("predictions", made)
    told = made[["id"]].assign(label=np.asarray(truth, int), labelled_at=made["time"])
    project.write("labels", told[np.broadcast_to(labelled, len(score))])
    predictions = {"predicted": None, "score": "score", "score_kind": kind}
    project.configure(predictions, {"complete": True}, **model)
    project.run(at(np.max(day) + 0.5))


def draw(n=40_000, rate=0.06, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.random(n) < rate
    return rng.normal(1.8 * truth), truth, rng


@pytest.mark.parametrize("shape", SHAPES)
def test_figures_equal_scikit_learn_and_advice_equals_the_rows(scored, shape):
    (kind, transform), (z, truth, rng) = SHAPES[shape], draw()
    score = transform(z)
    day = rng.integers(0, 2, len(z))
    count(scored, score, truth, day, kind=kind, costs=COSTS, threshold=float(np.median(score)))
    window = scored.total()
    errors = [
        window["roc_auc"] - roc_auc_score(truth, score),
        window["average_precision"] - average_precision_score(truth, score),
    ]
    if kind == "raw":
        assert pick(window, "brier", "calibration_error") == (None, None)
    else:
        top = 100 if kind == "percent" else 1
        errors.append(window["brier"] - brier_score_loss(truth, score / top))
    print(shape, *(f"{abs(error):.1e}" for error in errors))
    assert truth.sum() >= 2000
    assert (np.abs(errors) < [1e-3, 1e-3, 1e-6][: len(errors)]).all()

    advice = scored.listed("thresholds", "m", "--capacity", 500)
    for choice in (*pick(advice, "live", "lowest_cost", "youden", "capacity"), *advice["sweep"]):
        flagged = score >= choice["threshold"]
        assert cells(choice) == tuple(np.bincount(2 * truth + flagged, minlength=4))
        assert choice["flags_per_day"] == flagged.sum() / 2
    assert advice["lowest_cost"]["cost"] == min(
        choice["cost"] for choice in (advice["lowest_cost"], *advice["sweep"])
    )
    assert advice["youden"]["youden_j"] >= max(choice["youden_j"] for choice in advice["sweep"])
    within = [c["flags_per_day"] for c in advice["sweep"] if c["flags_per_day"] <= 500]
    assert max(within) <= advice["capacity"]["flags_per_day"] <= 500


def test_a_looser_threshold_is_advised_when_misses_are_dear(scored):
    groups = [(0.9, 1, 80), (0.9, 0, 70), (0.3, 1, 12), (0.3, 0, 138), (0.1, 1, 8), (0.1, 0, 9692)]
    score, truth, n = np.array(groups).T
    count(scored, score.repeat(n.astype(int)), truth.repeat(n.astype(int)), costs=COSTS)
    advice = scored.listed("thresholds", "m")
    assert pick(advice["live"], "threshold", "flags_per_day", "tp", "cost") == (0.5, 150, 80, 570)
    best = advice["lowest_cost"]
    assert pick(best, "threshold", "flags_per_day", "tp", "cost") == (0.3, 300, 92, 408)
    assert pick(advice, "saving", "saving_is_clear") == (162, True)
    assert scored.total()["cost"] == 570
    assert "A threshold of 0.3 would have cut" in scored.command("thresholds", "m").stdout
    assert scored.gauges("advised_threshold", goal="lowest_cost") == [0.3]
    assert scored.gauges("error_cost", window="7d") == [570]
    assert scored.gauges("average_precision_baseline_ratio", window="7d") == [0.01]
    assert scored.gauges("roc_auc_ratio", window="7d") == [scored.total()["roc_auc"]]


def test_no_clear_saving_is_claimed_where_the_threshold_is_already_right(scored):
    rng = np.random.default_rng(1)
    score = expit(rng.normal(-4, 1.5, 20_000))
    count(scored, score, rng.random(len(score)) < score, costs=COSTS, threshold=1 / 26)
    advice = scored.listed("thresholds", "m")
    assert advice["saving"] > 0
    assert not advice["saving_is_clear"]


def test_advice_that_was_taken_is_not_given_again(scored):
    z, truth, rng = draw()
    score, day = expit(z), rng.integers(0, 4, len(z))
    count(scored, score, truth, day, costs=COSTS, threshold=0.9)
    first = scored.listed("thresholds", "m")
    assert (first["saving_is_clear"], first["current"]) == (True, None)
    change = {"from": "2025-03-06", "value": first["lowest_cost"]["threshold"]}
    count(scored, score, truth, day, costs=COSTS, threshold=[{"value": 0.9}, change])
    second = scored.listed("thresholds", "m")
    assert (second["current"], second["saving"]) == (first["lowest_cost"], 0)


def test_versions_are_not_mixed_in_silence(project):
    project.configure({"score": "score", "model_version": "v"}, {"complete": True})

    def version(name, day, high):
        return rows(60, 1, 1, at(day), score=high, v=name) + rows(
            60, 0, 0, at(day), score=high / 2, v=name
        )

    project.load(version("old", 0, 0.2), version("new", 1, 0.8))
    project.run(at(3))
    assert "new, made only 50%" in project.listed("thresholds", "m")["cautions"][0]
    assert project.gauges("advised_threshold", goal="youden") == [0.8]


def test_an_audit_is_weighted(scored):
    z, truth, rng = draw()
    score = expit(z - 2)
    flagged = score >= 0.5
    labelled = flagged | (rng.random(len(z)) < 0.2)
    count(scored, score, truth, labelled=labelled, costs=COSTS)
    weight = np.where(flagged, 1, (~flagged).sum() / (labelled & ~flagged).sum())[labelled]
    seen = truth[labelled], score[labelled]
    oracles = (roc_auc_score, average_precision_score, brier_score_loss)
    assert pick(scored.total(), "roc_auc", "average_precision", "brier") == pytest.approx(
        [oracle(*seen, sample_weight=weight) for oracle in oracles], abs=1e-3
    )
    best = scored.listed("thresholds", "m")["lowest_cost"]
    decided = seen[0], seen[1] >= best["threshold"]
    assert list(cells(best)) == confusion_matrix(*decided).ravel().tolist()
    _, fp, fn, _ = confusion_matrix(*decided, sample_weight=weight).ravel()
    assert best["cost"] == pytest.approx(fp + 25 * fn)


def test_young_days_get_no_ranking_and_no_say_in_advice(project):
    labels = {"unlabelled": "negative_if_unflagged", "maturity": "10d"}
    project.configure({"score": "score"}, labels, costs=COSTS)

    def day(n):
        return [
            *rows(60, 1, 1, at(n), score=0.9),
            *rows(100, 0, time=at(n), score=0.1),
            *rows(30, 0, 1, at(n), delay=8, score=0.1),
        ]

    project.load(day(0), day(5), day(14))
    project.run(at(6))
    assert "is settled yet" in project.listed("thresholds", "m")["unsupported"]
    project.run(at(15))
    old, *_, young = project.show()
    assert old["roc_auc"] == pytest.approx(5 / 6)
    assert (young["roc_auc"], young["waiting"]["roc_auc"]) == (None, [0, 1])
    advice = project.listed("thresholds", "m")
    assert cells(advice["live"]) == (100, 0, 30, 60)
    assert advice["unsettled_days"] == ["2025-03-08", "2025-03-17"]


@pytest.mark.parametrize(
    ("score", "labelled", "reason"),
    [
        (lambda z: expit(z), lambda z, truth: z >= 0, "no labelled row to stand for them"),
        (lambda z: expit(z), lambda z, truth: ~truth, "it takes 10 scored positives"),
        (lambda z: 0.5049 + z / 1e4, lambda z, truth: True, "too close together"),
    ],
)
def test_advice_says_when_it_has_no_support(scored, score, labelled, reason):
    z, truth, _ = draw(2000)
    count(scored, score(z), truth, labelled=labelled(z, truth), costs=COSTS)
    advice = scored.listed("thresholds", "m")
    assert reason in advice["unsupported"]
    assert pick(advice, "lowest_cost", "youden") == (None, None)
    assert scored.total()["roc_auc"] is None
    assert scored.gauges("advised_threshold") == []


@pytest.mark.parametrize("kind", ["probability", "raw"])
def test_a_correction_is_judged_on_later_days_as_exported(scored, kind):
    z, truth, rng = draw()
    score, day = z if kind == "raw" else expit(z), rng.integers(0, 3, len(z))
    count(scored, score, truth, day, kind=kind, threshold=0.5)
    ideal, later = expit(1.8 * (z - 0.9) + np.log(0.06 / 0.94)), day == 2
    for method in ("platt", "isotonic"):
        found = scored.listed("calibrate", "m", "--method", method)
        csv = scored.command("calibrate", "m", "--method", method, "--format", "csv").stdout
        table = pd.read_csv(io.StringIO(csv))
        corrected = np.interp(score, table["score"], table["probability"])
        assert len(table) <= 41
        assert np.abs(corrected - ideal).mean() < 0.005
        assert found["tested_on"] == {"from": "2025-03-05", "to": "2025-03-06", "days": 1}
        after = brier_score_loss(truth[later], corrected[later])
        assert found["brier_after"] == pytest.approx(after, abs=2e-5)
        assert found["is_clear"]
    if kind == "probability":
        bands = pd.DataFrame({"gap": score - truth}).groupby((10 * score).astype(int))["gap"]
        error = bands.sum().abs().sum() / len(z)
        assert scored.total()["calibration_error"] == pytest.approx(error, abs=1e-3)


def test_a_correction_that_the_later_days_refute_is_no_gain(scored):
    rng = np.random.default_rng(2)
    score, day = expit(rng.normal(-1, 1, 9000)), rng.integers(0, 3, 9000)
    count(scored, score, rng.random(9000) < np.where(day == 2, score, score / 2), day)
    found = scored.listed("calibrate", "m")
    assert found["brier_after"] > found["brier_before"]
    assert not found["is_clear"]


@pytest.mark.parametrize("moved", [0, 0.6])
def test_score_drift_needs_no_labels(scored, moved):
    rng = np.random.default_rng(3)
    day = rng.integers(0, 21, 8000)
    score = expit(rng.normal(-3 + moved * (day >= 14)))
    count(scored, score, day < 0, day, labelled=np.arange(8000) == 0)
    [index] = scored.gauges("score_stability_index", window="7d")
    assert index == pytest.approx(moved**2, abs=0.06)
    assert scored.gauges("score_stability_limit", window="7d") == [0.1]

"""A model with so many classes that the scores of most rows are stored together."""

import numpy as np
import pandas as pd
import pytest
from project import at
from sklearn import metrics

from monitor.core.summaries import MOST_CLASSES_IN_FULL


def load(project, classes, rows, chance_of_a_label):
    """Classes are confused with their neighbours. Gives the truth and the scores."""
    rng, names = np.random.default_rng(0), [f"c{k:02}" for k in range(classes)]
    truth = rng.integers(0, classes, rows)
    distance = abs(np.arange(classes) - truth[:, None])
    scores = np.exp(1.5 * (rng.normal(size=(rows, classes)) + 3 / (1 + distance)))
    scores /= scores.sum(1, keepdims=True)
    made = pd.DataFrame(scores, columns=names).assign(id=range(rows), time=at(0, 10))
    told = pd.DataFrame({"id": range(rows), "label": np.array(names)[truth], "labelled_at": at(9)})
    project.write("predictions", made)
    project.write("labels", told[rng.random(rows) < chance_of_a_label(scores.argmax(1))])
    columns = {"predicted": None, "scores": {name: name for name in names}}
    project.configure(predictions=columns, labels={"complete": True}, classes=names)
    project.run()
    return truth, scores


def expected(truth, scores):
    hot = np.eye(scores.shape[1])[truth]
    return {
        "roc_auc": metrics.roc_auc_score(hot, scores),
        "average_precision": metrics.average_precision_score(hot, scores),
        "brier": ((hot - scores) ** 2).sum(1).mean(),
    }


def test_score_metrics_are_those_of_scikit_learn(each_source):
    truth, scores = load(each_source, MOST_CLASSES_IN_FULL + 2, 1200, lambda _: 1)
    total = each_source.total()
    assert total["matrix"] == metrics.confusion_matrix(truth, scores.argmax(1)).tolist()
    for name, value in expected(truth, scores).items():
        assert total[name] == pytest.approx(value, abs=0.002), name


def test_they_hold_where_some_predicted_classes_get_more_labels(on):
    project = on("parquet")
    truth, scores = load(project, 12, 60_000, lambda predicted: np.where(predicted % 2, 0.9, 0.1))
    total = project.total()
    for name, value in expected(truth, scores).items():
        assert total[name] == pytest.approx(value, abs=0.01), name


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "rows"), [("parquet", 30_000), ("postgres", 500), ("sqlite", 500)]
)
def test_a_hundred_classes_fit(on, kind, rows):
    project = on(kind)
    truth, scores = load(project, 100, rows, lambda _: 1)
    assert project.total()["accuracy"] == pytest.approx((truth == scores.argmax(1)).mean())
    assert len(project.summary("scores")) < 20_000 + 2 * rows

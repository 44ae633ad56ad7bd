"""Each config in config/ runs as it stands, on tables of the shape that it describes."""

import shutil

import duckdb
import numpy as np
import pandas as pd
import pytest
from project import ROOT, at, cells, pick
from sklearn.metrics import multilabel_confusion_matrix, precision_recall_fscore_support

EXAMPLES = ROOT / "config"


def run_example(project, name, model):
    shutil.copy(EXAMPLES / f"{name}.yaml", project.path)
    project.model_name = model
    project.run(at(90))
    return project.show("week")[0]


def test_fraud(project, monkeypatch):
    monkeypatch.setenv("FRAUD_DB_URL", project.url)
    made = {"txn_id": [1, 2, 3, 4], "scored_at": [at(), at(), at(), at(50)], "score": 0.5}
    more = {"decision": [1, 0, 0, 0], "model_version": "v1", "country": "DE"}
    project.write("predictions", made | more)
    told = {"txn_id": [1, 2, 4], "is_fraud": [0, 1, 1], "labelled_at": [at(1), at(20), at(60)]}
    project.write("labels", told)
    week = run_example(project, "fraud", "fraud")
    assert (cells(week), week["cost"]) == ((1, 1, 1, 0), 26)


def test_conversions(project, monkeypatch):
    monkeypatch.setenv("SHOP_DB_URL", project.url)
    made = {"lead_id": [1, 2, 3], "scored_at": [at(1), at(1), at(8)], "propensity": 60}
    project.write("lead_scores", made | {"channel": "ad", "is_test": [False, True, False]})
    project.write("orders", {"lead_id": [1, 3], "ordered_at": [at(2), at(40)]})
    assert cells(run_example(project, "conversions", "leads")) == (0, 0, 0, 1)
    assert cells(project.show("week")[1]) == (0, 0, 1, 0)


def test_multilabel(project):
    rng = np.random.default_rng(0)
    tags, items = ["art", "sport", "war"], np.arange(300)
    truth = rng.random((300, 3)) < [0.5, 0.2, 0.05]
    scores = np.clip(rng.normal(0.35 + 0.3 * truth, 0.2), 0, 1)
    rows = pd.DataFrame({"article_id": items.repeat(3), "tag": tags * 300})
    made = rows.assign(tagged_at=at(1), score=scores.ravel())
    made.to_csv(project.folder / "suggestions.csv", index=False)
    told = rows.assign(applies=truth.ravel(), checked_at=at(2))
    told.to_csv(project.folder / "checks.csv", index=False)

    week = run_example(project, "multilabel", "tagger")
    for kind in ("micro", "macro", "weighted"):
        *expected, _ = precision_recall_fscore_support(truth, scores >= 0.5, average=kind)
        ours = pick(week, *(f"{kind}_{name}" for name in ("precision", "recall", "f1")))
        assert ours == pytest.approx(expected)
    by_tag = {w["segment"]: w["matrix"] for w in project.show("all", "--segment", "tag")}
    matrices = multilabel_confusion_matrix(truth, scores >= 0.5).tolist()
    assert by_tag == dict(zip(tags, matrices, strict=True))

    project.path.write_text(
        project.path.read_text().replace("[article_id, tag]", "article_id").replace("tag: tag", "")
    )
    project.path.write_text("store: sqlite:///other.db\n" + project.path.read_text())
    assert "Multilabel models" in project.run(at(91)).stderr


def test_audit(project):
    (project.folder / "routed").mkdir()
    for ticket in (1, 2, 3):
        scores = "0.2 p_billing, 0.7 p_outage, 0.1 p_other"
        row = f"{ticket} ticket, DATE '2025-03-04' routed_at, {scores}"
        duckdb.sql(f"SELECT {row}").to_parquet(str(project.folder / "routed" / f"{ticket}.parquet"))
    (project.folder / "audits.csv").write_text(
        "ticket,queue,audited_on,round\n"
        "1,other,05/03/2025,9\n1,outage,05/03/2025,10\n2,billing,01/04/2025,1\n3,unsure,05/03/2025,1\n"
    )
    week = run_example(project, "audit", "router")
    assert week["matrix"] == [[0, 1, 0], [0, 1, 0], [0, 0, 0]]
    assert pick(week, "unlabelled", "accuracy") == (1, pytest.approx(0.5))

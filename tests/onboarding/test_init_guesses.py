"""On the tables that common libraries write, `init --yes` is right, or lists its questions."""

import re

import numpy as np
import pandas as pd
import pytest
from project import Project, at, cells
from sklearn.metrics import confusion_matrix, roc_auc_score

from monitor.config import load

N, rng = 240, np.random.default_rng(0)
TRUTH = (rng.random(N) < 0.25).astype(int)
SCORE = np.clip(0.25 + 0.3 * TRUTH + rng.normal(0, 0.15, N), 0.01, 0.99).round(2)
FLAG = (SCORE >= 0.55).astype(int)  # not what a threshold of 0.5 would give
NAMED, ENCODED = np.array(["legit", "fraud"]), np.array(["stay", "leave"])

KINDS = np.array(["cat", "dog", "fox"])
KIND = rng.integers(0, 3, N)
EACH = rng.dirichlet([2, 2, 2], N) + np.eye(3)[KIND] * 0.2
EACH = (EACH / EACH.sum(axis=1, keepdims=True)).round(3)
TOP = EACH.argmax(axis=1)

FEATURES = {
    "credit_score": rng.integers(300, 850, N),
    "utilisation": rng.random(N),
    "is_new": rng.integers(0, 2, N),
}


def init(folder, made, told=None, *options, exits=0):
    """With no `told`, one table holds it all. Tables are JSON Lines if they hold lists."""
    project, files = Project(folder, "csv"), []
    for name, columns in (("log", {"timestamp": at(), **FEATURES, **made}), ("truth", told)):
        if columns is not None:
            frame = pd.DataFrame({"id": range(N), **columns})
            if any(isinstance(values, list) for values in columns.values()):
                frame.to_json(
                    path := folder / f"{name}.jsonl",
                    orient="records",
                    lines=True,
                    date_format="iso",
                )
            else:
                frame.to_csv(path := folder / f"{name}.csv", index=False)
            files.append(path)
    said = project.command("init", *files, "--name", "m", "--force", "--yes", *options, exits=exits)
    if exits:
        return re.findall(r"give --([\w-]+)", said.stderr)
    project.run()
    return load(project.path).model("m").predictions, project.total()


def both(score):
    return np.stack([1 - score, score], axis=1).tolist()


BINARY = {
    "nannyml": ({"y_pred_proba": SCORE, "y_pred": FLAG}, {"repaid": TRUTH}),
    "scikit-learn": ({"y_true": TRUTH, "y_prob": SCORE, "y_pred": FLAG}, None),
    "pycaret": (
        {"Class": NAMED[TRUTH], "prediction_label": NAMED[FLAG]}
        | {"prediction_score_fraud": SCORE, "prediction_score_legit": 1 - SCORE},
        None,
    ),
    "pycaret 2": (
        {"Outcome": ENCODED[TRUTH], "Label": ENCODED[FLAG], "Score": SCORE},
        None,
    ),
    "h2o": ({"predict": FLAG, "p0": 1 - SCORE, "p1": SCORE}, {"label": TRUTH}),
    "h2o with names": (
        {"predict": ENCODED[FLAG], "leave": SCORE, "stay": 1 - SCORE},
        {"response": ENCODED[TRUTH]},
    ),
    "spark": (
        {"rawPrediction": both(SCORE * 5), "probability": both(SCORE), "prediction": FLAG * 1.0},
        {"label": TRUTH * 1.0},
    ),
    "a status": ({"score": SCORE, "status": np.where(FLAG, "held", "paid")}, {"label": TRUTH}),
    "a logged threshold": ({"score": SCORE, "threshold": 0.55}, {"label": TRUTH}),
    "a label among features": ({"predict": FLAG, "p1": SCORE, "default": TRUTH}, None),
    "an unusual name": ({"model_score": SCORE, "alerted": FLAG}, {"is_fraud": TRUTH}),
}


@pytest.mark.parametrize("library", BINARY)
def test_two_classes(tmp_path, library):
    config, total = init(tmp_path, *BINARY[library])
    assert list(cells(total)) == confusion_matrix(TRUTH, FLAG).ravel().tolist()
    assert total["roc_auc"] == pytest.approx(roc_auc_score(TRUTH, SCORE), abs=0.002)
    assert list(config.segments) == ["is_new"]


def each(pattern, names=KINDS):
    return {pattern.format(name): EACH[:, i] for i, name in enumerate(names)}


SEVERAL = {
    "nannyml": ({"y_pred": KINDS[TOP], **each("y_pred_proba_{}")}, {"y_true": KINDS[KIND]}),
    "pycaret": (
        {"species": KINDS[KIND], "prediction_label": KINDS[TOP], **each("prediction_score_{}")},
        None,
    ),
    "h2o": ({"predict": KINDS[TOP], **each("{}")}, {"label": KINDS[KIND]}),
    "h2o with numbers": ({"predict": TOP, **each("p{}", range(3))}, {"label": KIND}),
    "spark": (
        {"probability": EACH.tolist(), "prediction": TOP * 1.0, "predictedLabel": KINDS[TOP]},
        {"label": KINDS[KIND]},
    ),
    "scores alone": (each("proba_{}", range(3)), {"y_test": KIND}),
    "an unusual name": ({"animal": KINDS[TOP], **each("p_{}")}, {"label": KINDS[KIND]}),
}


@pytest.mark.parametrize("library", SEVERAL)
def test_three_classes(tmp_path, library):
    config, total = init(tmp_path, *SEVERAL[library])
    assert total["matrix"] == confusion_matrix(KIND, TOP).tolist()
    assert (len(config.scores), list(config.segments)) == (3, ["is_new"])


def test_deciles_are_no_percentages_and_all_questions_come_at_once(tmp_path):
    made = {"risk_decile": np.ceil(SCORE * 10).astype(int), "shop": KINDS[KIND]}
    told = {"label": np.where(np.arange(N) % 2, TRUTH, None)}
    assert init(tmp_path, made, told, exits=2) == ["threshold", "maturity"]
    options = ["--threshold", 7, "--maturity", "1d", "--segment", "shop", "--segment", "is_new"]
    config, total = init(tmp_path, made, told, *options)
    assert (config.score_kind, list(config.segments)) == ("raw", ["shop", "is_new"])
    assert list(cells(total)) == confusion_matrix(TRUTH[1::2], SCORE[1::2] > 0.6).ravel().tolist()


@pytest.mark.parametrize(
    ("made", "told", "questions"),
    [
        ({"score": SCORE * 30}, {"label": TRUTH}, ["score-kind", "threshold"]),
        ({"score": SCORE, "flag": KIND % 2}, {"label": TRUTH}, ["predicted"]),
        (
            {"score": SCORE, "sent": FLAG | (np.arange(N) % 40 == 0)},
            {"label": TRUTH},
            ["predicted"],
        ),
        (
            {"score": SCORE, "route": KINDS[np.digitize(SCORE, [0.3, 0.6])]},
            {"label": TRUTH},
            ["predicted", "flagged"],
        ),
        ({"score": SCORE, "target": KIND % 2, "clicked": TRUTH}, None, ["label"]),
        ({"mood_score": (np.arange(N) % 7) / 7}, {"label": TRUTH}, ["score"]),
        (
            {"y_pred": FLAG},
            {"payment": np.arange(N)[::-1], "label": TRUTH, "at": at(1)},
            ["id", "label-id"],
        ),
        ({"score": SCORE / 10}, {"label": TRUTH}, ["threshold"]),
        ({"score": 1 - SCORE}, {"label": TRUTH}, ["score"]),
        ({"a_prob": SCORE, "b_prob": SCORE**2}, {"label": TRUTH}, ["score"]),
        ({"score": SCORE, "label": TRUTH}, {"label": TRUTH}, ["predicted"]),
        ({"y_pred": 1 - FLAG, "score": SCORE}, {"label": NAMED[TRUTH]}, ["flagged"]),
        ({"y_pred": TOP}, {"label": KINDS[KIND]}, ["decisions"]),
        ({"score": SCORE}, {"label": KINDS[np.arange(N) % 2]}, ["positive"]),
        (
            {"timestamp": "03/04/2025", "x": SCORE},
            {"a": KIND, "b": KIND},
            ["time-format", "label", "score", "threshold", "maturity"],
        ),
    ],
)
def test_what_the_tables_cannot_settle_is_asked(tmp_path, made, told, questions):
    assert init(tmp_path, made, told, exits=2) == questions


def test_encoded_decisions_of_three_classes(tmp_path):
    made, told = {"y_pred": TOP, **each("p{}", range(3))}, {"label": KINDS[KIND]}
    _, total = init(tmp_path, made, told, "--decisions", "0=cat,1=dog,2=fox")
    assert total["matrix"] == confusion_matrix(KIND, TOP).tolist()


@pytest.mark.parametrize("others", [["duplicate"], ["duplicate", "not_received"]])
def test_a_mostly_empty_reason_has_its_fraud_as_the_positive(tmp_path, others):
    reasons = np.where(TRUTH, "fraudulent", np.where(np.arange(N) % 9, None, rng.choice(others, N)))
    told = {"reason": reasons, "disputed_at": np.where(pd.isna(reasons), None, at(2))}
    _, total = init(tmp_path, {"score": SCORE}, told, "--maturity", "1d")
    assert list(cells(total)) == confusion_matrix(TRUTH, SCORE >= 0.5).ravel().tolist()


def test_the_commoner_class_is_positive_if_its_name_says_so(tmp_path):
    reviewed = np.flatnonzero(FLAG)
    told = {"id": reviewed, "verdict": NAMED[TRUTH[reviewed]], "at": at(1)}
    _, total = init(tmp_path, {"score": SCORE}, told)
    assert total["tp"] == TRUTH[reviewed].sum() > total["fp"]


def test_nested_ids_are_matched_by_their_values(tmp_path):
    ids = [f"{n:08x}-inference" for n in range(N)]
    made = [{"eventId": ids[-i], "inferenceId": ids[i]} for i in range(N)]
    told = {
        "id": "none",
        "meta": [{"eventId": i} for i in ids],
        "truth": [{"data": int(y)} for y in TRUTH],
    }
    _, total = init(tmp_path, {"meta": made, "y_pred": FLAG, "score": SCORE}, told)
    assert list(cells(total)) == confusion_matrix(TRUTH, FLAG).ravel().tolist()


def test_a_foreign_key_is_found_by_its_values_and_an_amount_is_no_id(tmp_path):
    ids, amounts, wrong = np.array([f"p{n}" for n in range(N)]), np.arange(N) + 0.5, TRUTH == 1
    told = {"id": [*range(wrong.sum())], "payment": ids[wrong], "amount": amounts[: wrong.sum()]}
    made = {"id": ids, "amount": amounts, "y_pred": FLAG}
    config, total = init(tmp_path, made, told | {"created": at(2)})
    assert (config.id, config.score, total["tp"]) == (("id",), None, (TRUTH & FLAG).sum())


def test_a_shared_address_does_not_outrank_the_id(tmp_path):
    both = {"id": "-", "txn_id": range(N), "email": [f"{n % 230}@example.com" for n in range(N)]}
    config, _ = init(tmp_path, both | {"y_pred": FLAG}, both | {"label": TRUTH})
    assert config.id == ("txn_id",)

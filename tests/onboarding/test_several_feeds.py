"""One run of `init` gets from a payments team's tables, in many shapes, to the right figures."""

import json
import os
import pty
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import payments
import pytest
from project import Project, at

from monitor.config import load
from monitor.core.calendar import DAY

DAYS, SETTLED = 70, 35
rng = np.random.default_rng(0)


def traffic(rows=12_000, **kind):
    kind = {"holdout": lambda f: np.where(f["action"] == "decline", 0.25, 0)} | kind
    return payments.Payments(**kind).tables(np.random.default_rng(1), rows, DAYS)


F, FEEDS = traffic()


def usual(f=F, feeds=FEEDS):
    """Gives the three tables, each with a row number of its own."""
    reviews, chargebacks = feeds["reviews"], feeds["chargebacks"]
    features = [json.dumps({"device_age": int(i % 400), "risk_score": i % 13}) for i in f["id"]]
    return {
        "decisions": pd.DataFrame(
            {
                "id": f["id"] + 1,
                "payment_id": f["id"] + 500,
                "created_at": f["time"],
                "model_version": "v" + (f["day"] // 7).astype(int).astype(str),
                "score": f["score"],
                "final_decision": f["action"],
                "model_decision": f["decision"],
                "is_holdout": f["is_holdout"],
                "country": f["country"],
                "features": features,
            }
        ),
        "chargebacks": pd.DataFrame(
            {
                "id": chargebacks.index + 1,
                "payment_id": chargebacks["payment_id"] + 500,
                "resolved_at": chargebacks["time"] + pd.Timedelta(days=20),
                "received_at": chargebacks["time"],
                "reason_code": rng.choice(["10.4", "4837"], len(chargebacks)),
                "status": rng.choice(["won", "lost"], len(chargebacks)),
            }
        ),
        "reviews": pd.DataFrame(
            {
                "id": reviews.index + 1,
                "payment_id": reviews["payment_id"] + 500,
                "reviewed_at": reviews["time"],
                "verdict": reviews["verdict"].mask(reviews.index % 40 == 0, "escalated"),
            }
        ),
    }


def renamed(f=F, feeds=FEEDS):
    """Gives the same tables under names that say little, and in other spellings."""
    reviews, chargebacks = feeds["reviews"], feeds["chargebacks"]
    spelt = {"approve": "ALLOW", "review": "MANUAL_REVIEW", "decline": "BLOCK"}
    verdicts = reviews["verdict"].map({"fraud": "rejected", "legit": "approved"})
    return {
        "risk_scores": pd.DataFrame(
            {
                "id": "tx_" + f["id"].astype(str),
                "ts": f["time"],
                "outcome_a": f["action"].map(spelt),
                "outcome_b": f["decision"].map(spelt),
                "p_bad": f["score"],
                "is_new": (f["id"] % 9 == 0).astype(int),
                "bucket_c": f["is_holdout"].astype(int),
            }
        ),
        "analyst_reviews": pd.DataFrame(
            {
                "case_id": reviews.index + 1,
                "txn": "tx_" + reviews["payment_id"].astype(str),
                "closed": reviews["time"],
                "status": verdicts.mask(reviews.index % 40 == 0, "needs_info"),
            }
        ),
        "disputes": pd.DataFrame(
            {
                "charge": "tx_" + chargebacks["payment_id"].astype(str),
                "created": chargebacks["time"],
                "fraud_type": rng.choice(["card_testing", "stolen_card"], len(chargebacks)),
            }
        ),
    }


def places(project, tables):
    for name, frame in tables.items():
        project.write(name, frame)
    return [project.url] if project.url else [project.folder / project.file(x) for x in tables]


def init(project, tables, *options, exits=0):
    """Gives the model and what was said, or with `exits` only the latter."""
    arguments = [*places(project, tables), "--name", "m", "--force", *options]
    said = project.command("init", *arguments, exits=exits)
    return said.stderr if exits else (load(project.path).model("m"), said.stdout)


def questions(said):
    return re.findall(r"^  give --([\w-]+(?: \w+(?==))?)", said, re.MULTILINE)


def declared(model):
    return [(feed.name, feed.unlabelled, set(feed.covers or ())) for feed in model.feeds]


def assert_right(project, f=F, start=0, end=SETTLED):
    project.run(at(DAYS + 30))
    found = project.total("--from", at(start).date(), "--to", at(end).date())
    truth = payments.truth(f[f["day"].between(start, end)])
    assert found["precision"] == pytest.approx(truth["precision"], abs=0.04)
    assert found["recall"] == pytest.approx(truth["recall"], abs=0.04)


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def test_three_tables_need_no_option(on, kind):
    project = on(kind)
    customers = pd.DataFrame({"id": range(50), "name": [f"c{n}" for n in range(50)]})
    model, said = init(project, usual() | {"customers": customers})
    config = model.predictions
    assert (config.predicted, config.action) == ("model_decision", "final_decision")
    assert (config.id, config.holdout, config.score) == (("payment_id",), "is_holdout", "score")
    assert config.features == ("features.device_age", "features.risk_score")
    assert declared(model) == [
        ("reviews", "sampled", {"review"}),
        ("chargebacks", "negative", {"approve", "holdout"}),
    ]
    reviews, chargebacks = model.feeds
    assert (reviews.ignore, chargebacks.label, chargebacks.time) == (
        ("escalated",),
        None,
        "received_at",
    )
    assert reviews.maturity <= DAY < 20 * DAY <= chargebacks.maturity <= 30 * DAY
    [note] = re.findall("note: (.*)", said)
    assert "counts as a positive, whatever its reason_code or status" in note
    assert re.search(r"# label: reason_code .*10\.4: \d+", said)
    assert_right(project)

    checked = project.command("check").stdout
    assert (
        f"labels[chargebacks] has a label for {((F['action'] == 'approve') & F['y']).sum()} of"
        in checked
    )
    assert len(re.findall("CREATE INDEX", checked)) == 6
    assert "never be known" not in checked


def test_other_names_are_known_by_the_evidence(tmp_path):
    project = Project(tmp_path, "csv")
    model, said = init(project, renamed())
    config = model.predictions
    assert (config.predicted, config.action) == ("outcome_b", "outcome_a")
    assert (config.score, config.holdout, list(config.segments)) == (
        "p_bad",
        "bucket_c",
        ["is_new"],
    )
    assert declared(model) == [
        ("analyst_reviews", "sampled", {"MANUAL_REVIEW"}),
        ("disputes", "negative", {"ALLOW", "holdout"}),
    ]
    assert "bucket_c is taken as a holdout" in said
    assert_right(project)


@pytest.mark.slow
def test_a_file_beside_a_database_that_began_late_and_shadow_rows(project):
    tables = usual()
    made, chargebacks = tables["decisions"], tables.pop("chargebacks")
    shadows = made[::2].assign(model_version="next", model_decision="decline", final_decision=None)
    tables["decisions"] = pd.concat([made.assign(dark=0), shadows.assign(dark=1)]).sort_index()
    tables["decisions"]["id"] = range(len(made) + len(shadows))
    late = chargebacks[chargebacks["received_at"] >= at(22)]
    late.to_csv(file := project.folder / "chargebacks.csv", index=False)
    model, _ = init(project, tables, file)
    assert (model.predictions.shadow, model.feeds[1].since) == ("dark", str(at(22).date()))
    assert_right(project, start=35, end=56)


@pytest.mark.slow
def test_with_no_holdout_it_says_what_can_never_be_known_and_assumes_nothing(project):
    # Reviews miss frauds, which are then charged back.
    f, feeds = traffic(holdout=lambda f: 0, overlooked=0.2)
    tables = usual(f, feeds)
    model, said = init(project, tables)
    assert declared(model)[1] == ("chargebacks", "negative", {"approve"})
    assert (model.assume, model.predictions.holdout) == ({}, None)
    assert "# assume: {decline: " in said
    for text in (said, project.command("check").stdout):
        assert re.search("never be known.*decline.*predictions.holdout.*assume", text)

    share = f["y"][f["action"] == "decline"].mean().round(2)
    init(project, tables, "--assume", f"decline={share}")
    assert "figures rest on what is assumed" in project.command("check").stdout


@pytest.mark.slow
def test_a_holdout_that_is_logged_as_approved_gets_its_action(project):
    f, feeds = traffic(holdout=lambda f: np.where(f["decision"] == "decline", 0.25, 0))
    tables = usual(f, feeds)
    tables["decisions"]["final_decision"] = f["action"].mask(f["is_holdout"] == 1, "approve")
    model, _ = init(project, tables)
    assert (model.predictions.holdout, model.predictions.holdout_action) == (
        "is_holdout",
        "decline",
    )
    assert "No problems found" in project.command("check").stdout
    assert init(project, tables, "--holdout-action", "-")[0].predictions.holdout_action is None


@pytest.mark.slow
def test_a_judge_is_never_taken_for_the_truth_unasked(project):
    judge = FEEDS["judge"].assign(payment_id=lambda x: x["payment_id"] + 500)
    tables = usual() | {"second_labels": judge}
    assert questions(init(project, tables, exits=2)) == ["proxy"]
    model, _ = init(project, tables, "--labels", "reviews,chargebacks", "--proxy", "second_labels")
    assert [feed.proxy for feed in model.feeds] == [True, False, False]
    assert_right(project)


@pytest.mark.parametrize("are_fraud", [True, False])
def test_the_scores_say_whether_chargebacks_for_other_reasons_are_fraud(tmp_path, are_fraud):
    tables = usual()
    fraud = tables["chargebacks"].assign(reason_code="fraudulent")
    if are_fraud:
        fraud.loc[::2, "reason_code"] = "general"
    else:
        good = F[(F["action"] == "approve") & ~F["y"]][::100]
        others = {
            "payment_id": good["id"] + 500,
            "received_at": good["time"] + pd.Timedelta(days=9),
        }
        fraud = pd.concat([fraud, pd.DataFrame(others | {"reason_code": "general"})])
    tables["chargebacks"] = fraud.drop(columns="id")
    model, _ = init(Project(tmp_path, "parquet"), tables)
    assert model.feeds[1].ignore == (() if are_fraud else ("general",))


def with_other_disputes():
    """Gives the usual tables, where some good payments are disputed too, under other codes."""
    tables = usual()
    good = F[(F["action"] == "approve") & ~F["y"]][::100]
    others = {"payment_id": good["id"] + 500, "received_at": good["time"] + pd.Timedelta(days=9)}
    fraud = tables["chargebacks"][list(others)]
    disputes = pd.concat(
        [
            fraud.assign(grp=rng.choice(["A1", "B7"], len(fraud))),
            pd.DataFrame(others).assign(grp=rng.choice(["C2", "53"], len(good))),
        ]
    )
    return tables | {"chargebacks": disputes.assign(bank=rng.choice(list("xyz"), len(disputes)))}


def test_codes_whose_rows_score_as_any_row_does_raise_a_question(tmp_path, monkeypatch):
    # So the scores of most chargebacks are not in the sample of the predictions.
    monkeypatch.setattr("monitor.onboarding.table_questions.SAMPLE_ROWS", 2000)
    project, tables = Project(tmp_path, "csv"), with_other_disputes()
    said = init(project, tables, exits=2)
    assert questions(said) == ["ignore chargebacks"]
    assert "--ignore chargebacks=53,C2" in said
    assert "--label chargebacks=-" in said

    model, _ = init(project, tables, "--ignore", "chargebacks=53,C2")
    feed = model.feeds[1]
    assert (feed.label, set(feed.values), feed.ignore) == ("grp", {"A1", "B7"}, ("53", "C2"))
    assert declared(model)[1] == ("chargebacks", "negative", {"approve", "holdout"})
    assert_right(project)


@pytest.mark.slow
def test_the_user_may_count_every_code_and_is_told_of_a_misspelt_one(project):
    tables = with_other_disputes()
    model, said = init(project, tables, "--label", "chargebacks=-")
    assert model.feeds[1].label is None
    assert "note:" not in said
    assert "no grp is 'C3'" in init(project, tables, "--ignore", "chargebacks=53,C3", exits=2)


@pytest.mark.parametrize(
    "words", [("accept", "hold", "deny"), pytest.param(("g", "a", "r"), marks=pytest.mark.slow)]
)
def test_tables_and_columns_whose_names_say_nothing_are_known_by_their_values(
    project, monkeypatch, words
):
    if words[0] == "g":  # the sample then has one version
        monkeypatch.setattr("monitor.onboarding.table_questions.SAMPLE_ROWS", 1400)
    spelt = dict(zip(("approve", "review", "decline"), words, strict=True))
    tables = usual()
    log = pd.DataFrame(
        {
            "payment_id": F["id"] + 500,
            "at": F["time"],
            "gate": F["action"].map(spelt),
            "brain": F["decision"].map(spelt),
            "risk_units": F["score"] * 850,
            "is_holdout": F["is_holdout"],
            "artefact": "xgb_" + (F["day"] // 9).astype(int).astype(str),
            "booked": F["time"].dt.strftime("%b %Y"),
            "sprint": F["time"].dt.strftime("%G-W%V"),
            "blob": tables["decisions"]["features"].str.replace("risk_score", "tries"),
        }
    )
    tables = {"gateway": log, "desk": tables["reviews"], "chargebacks": tables["chargebacks"]}
    config = init(project, tables)[0].predictions
    assert (config.table, config.score) == ("gateway", "risk_units")
    assert (config.predicted, config.action, config.model_version) == ("brain", "gate", "artefact")
    assert config.features == ("blob.device_age", "blob.tries")

    log["blob"] = usual()["decisions"]["features"]  # in which one is named as a score
    assert questions(init(project, tables, exits=2)) == ["score"]


@pytest.mark.slow
def test_a_holdout_with_rows_that_rules_stopped_is_asked_about_in_full(project):
    tables = usual()
    tables["decisions"]["final_decision"] = F["action"].mask(F["is_holdout"] == 1, "approve")
    said = init(project, tables, exits=2)
    assert questions(said) == ["holdout-action"]
    assert "Answer decline if only rows that were to get decline are held out" in said
    _, said = init(project, tables, "--holdout-action", "decline")
    assert f"{F['is_holdout'].sum():,} rows with a yes were let through" in said


@pytest.mark.slow
def test_labels_in_another_database_keep_its_password_out_of_the_config(
    project, on_postgres, monkeypatch
):
    tables = usual(*traffic(2000))
    on_postgres.write("chargebacks", tables.pop("chargebacks"))
    url = "postgresql://test:s3cret@" + on_postgres.url.partition("@")[2]
    monkeypatch.setenv("M_CHARGEBACKS_DB_URL", url)
    options = ["--labels", "reviews,chargebacks", "--label-source", f"chargebacks={url}"]
    model, said = init(project, tables, *options)
    assert "s3cret" not in said + project.path.read_text()
    assert "export M_CHARGEBACKS_DB_URL" in said
    assert declared(model)[1] == ("chargebacks", "negative", {"approve", "holdout"})


@pytest.mark.slow
def test_one_feed_whose_ids_never_match_stops_init_and_check(project):
    tables = usual(*traffic(2000))
    init(project, tables)
    tables["chargebacks"]["payment_id"] += 10**6
    assert "no label of chargebacks matches" in init(project, tables, exits=2)
    assert "check labels[chargebacks].id" in project.command("check", exits=1).stdout


def test_two_tables_of_three_classes(tmp_path):
    kinds = np.array(["cat", "dog", "fox"])
    truth, said = kinds[np.arange(300) % 3], kinds[np.arange(300) % 7 % 3]
    labels = pd.DataFrame({"item_id": range(300), "label": truth, "labelled_at": at(1)})
    made = {"item_id": range(300), "time": at(), "predicted": said}
    project = Project(tmp_path, "csv")
    init(project, {"log": made, "ours": labels[:100], "theirs": labels[100:]}, "--maturity", "2d")
    project.run()
    assert project.total()["accuracy"] == pytest.approx((truth == said).mean())


def test_every_key_has_an_option(project):
    options = [
        *("--predictions", "decisions", "--labels", "late=chargebacks", "--labels", "reviews"),
        *("--predicted", "model_decision", "--action", "final_decision", "--holdout", "-"),
        *("--label", "verdict", "--values", "fraud=positive,legit=negative,escalated=positive"),
        *("--maturity", "2d", "--maturity", "late=45d", "--covers", "late=approve"),
        *("--since", "late=2025-03-04", "--features", "features.device_age", "--threshold", "0.4"),
        *("--costs", "false_positive=20,false_negative=90,review=2", "--shadow-versions", "x-*"),
    ]
    model, _ = init(project, usual(), *options)
    reviews, late = model.feeds
    assert (reviews.maturity, reviews.values["escalated"], reviews.ignore) == (
        2 * DAY,
        "positive",
        (),
    )
    assert (late.name, late.maturity, late.covers, late.since) == (
        "late",
        45 * DAY,
        ("approve",),
        "2025-03-04",
    )
    assert (model.costs.review, model.threshold[0].value, model.shadow_versions) == (
        2,
        0.4,
        ("x-*",),
    )
    assert (model.predictions.holdout, model.predictions.features) == (
        None,
        ("features.device_age",),
    )


@pytest.mark.parametrize(
    ("option", "refusal"),
    [
        (["--format", "csv"], "do not apply to your tables: --format csv"),
        (["--label", "nowhere"], "do not apply to your tables: --label nowhere"),
        (["--labels", "postgresql://a:s3cret@127.0.0.1:1/b"], "--label-source a database's URL"),
        (["--maturity", "review=2d"], "did you mean 'reviews'"),
    ],
)
def test_no_option_is_ignored(project, option, refusal):
    assert refusal in init(project, usual(*traffic(2000)), *option, exits=2)


@pytest.mark.slow
def test_enter_takes_every_guess_at_a_terminal(project):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"\n" * 60)
    command = [sys.executable, "-m", "monitor", "init", *places(project, usual())]
    command += ["--name", "m", "--force"]
    done = subprocess.run(
        command, stdin=terminal, cwd=project.folder, capture_output=True, text=True
    )
    os.close(keyboard), os.close(terminal)
    assert "The tables of labels [chargebacks,reviews]" in done.stderr
    assert_right(project)


# A base rate that is absurd beside the flag rate


def in_one_table(labels, f=F):
    made = f[["id", "time", "score", "decision"]]
    return {"predictions": made, "labels": labels.rename(columns={"payment_id": "id"})}


def configure(project, **labels):
    made = {"predicted": "decision", "decisions": payments.DECISIONS, "score": "score"}
    project.configure(made, {"label": None, "time": "time", "maturity": "30d"} | labels)


@pytest.mark.parametrize("with_chargebacks", [False, True])
def test_reviews_that_rules_picked_are_no_sample_of_approvals(project, with_chargebacks):
    # A rule sends some approvals to review, and many of those are fraud.
    is_picked = (F["decision"] == "approve") & (F["id"] % np.where(F["y"], 2, 80) == 0)
    reviewed = F[is_picked | (F["decision"] == "review")]
    verdicts = {"payment_id": reviewed["id"], "time": reviewed["time"] + pd.Timedelta(hours=3)}
    labels = pd.DataFrame(verdicts | {"verdict": np.where(reviewed["y"], "fraud", "legit")})
    if with_chargebacks:
        others = FEEDS["chargebacks"][~FEEDS["chargebacks"]["payment_id"].isin(reviewed["id"])]
        labels = payments.in_one_table({"reviews": labels, "chargebacks": others})
    assert questions(init(project, in_one_table(labels), exits=2)) == ["covers"]

    told = {"label": "verdict", "values": {"fraud": "positive", "legit": "negative"}}
    configure(project, **told)
    assert "problem: the base rate comes out at" in project.command("check", exits=1).stdout
    configure(project, **told, covers=["approve", "review"])
    assert "warning: the base rate comes out at" in project.command("check").stdout


def test_flags_that_prevent_their_chargebacks_are_no_negatives(project):
    f, feeds = traffic(holdout=lambda f: 0)
    tables = in_one_table(feeds["chargebacks"], f)
    model, said = init(project, tables)
    assert model.feeds[0].covers == ("approve",)
    assert "never be known" in said

    configure(project, unlabelled="negative")
    assert "problem: the base rate comes out at" in project.command("check", exits=1).stdout


@pytest.mark.parametrize(
    ("base_rate", "flagged_from", "audited"),
    [(0.004, 1.6, None), (0.04, 3.6, 0.3), (0.3, 3.6, 1)],
    ids=["rare events", "few flags and an audit", "few flags and every label"],
)
def test_an_honest_base_rate_far_from_the_flag_rate_is_no_problem(
    project, base_rate, flagged_from, audited
):
    n = 12_000
    luck = np.random.default_rng(2)
    y = luck.random(n) < base_rate
    z = luck.normal(size=n) + 2.2 * y
    flag, time = z > flagged_from, payments.times(pd.Series(np.linspace(0, 40, n)))
    project.write(
        "predictions",
        {
            "id": range(n),
            "time": time,
            "predicted": flag,
            "score": 1 / (1 + np.exp(flagged_from - z)),
        },
    )
    labels = pd.DataFrame({"id": range(n), "label": y, "labelled_at": time + pd.Timedelta(days=1)})
    project.write("labels", labels[flag | (luck.random(n) < audited) if audited else y])
    project.configure({"score": "score"}, {"unlabelled": "sampled" if audited else "negative"})
    assert "problem:" not in project.command("check").stdout


# Feeds that the counts contradict


def test_check_names_each_contradicted_feed_once(project):
    for name, frame in (FEEDS | {"predictions": F}).items():
        project.write(name, frame)
    changes = {"reviews": {"since": str(at(30).date()), "covers": ["review", "decline"]}}
    changes["chargebacks"] = {"maturity": "5d", "covers": ["approve", "holdout"]}
    feeds = [{"label": None} | x for x in payments.feeds("reviews", "chargebacks", **changes)]
    project.configure(payments.PREDICTIONS, feeds)
    problems = re.findall("problem: (.*)", project.command("check", exits=1).stdout)
    keys = [re.search(r"labels\[\w+\]\.\w+", text)[0] for text in problems]
    assert sorted(keys) == [
        "labels[chargebacks].maturity",
        "labels[reviews].covers",
        "labels[reviews].since",
    ]

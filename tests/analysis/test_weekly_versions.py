"""A new version each week, which is first a shadow and then live."""

import numpy as np
import pandas as pd
import payments
import pytest
from project import Project, at, cells, matrix, pick, report, rows

import afterscore

BY_ROW = {"model_version": "v", "shadow": "is_shadow"}
DAYS_EACH = 3
VERSIONS = 4
IDS_A_DAY = 1500


def truth(made):
    y, flag = made["y"], made["predicted"] == 1
    return {"precision": y[flag].mean(), "recall": flag[y].mean()}


def gain(before, after):
    return {name: value - truth(before)[name] for name, value in truth(after).items()}


def differences(found, names=("precision", "recall")):
    return {name: found["differences"][name]["value"] for name in names}


def relay(rng):
    """Gives the rows of v0 to v3, live in turn. Each next one is a shadow, and is a bit better."""
    day = np.repeat(np.arange(DAYS_EACH * VERSIONS), IDS_A_DAY)
    y, noise = rng.random(len(day)) < 0.2, rng.normal(size=len(day))
    items = pd.DataFrame({"id": range(len(day)), "y": y, "turn": day // DAYS_EACH})
    items["time"] = pd.Timestamp(at()) + pd.to_timedelta(day + rng.random(len(day)), "D").floor("s")

    def scored(is_shadow):
        number = items["turn"] + is_shadow
        z = noise + 0.4 * rng.normal(size=len(day)) + y * (1.5 + 0.3 * number)
        own = {"predicted": (z > 1.2) * 1, "score": 1 / (1 + np.exp(1.2 - z))}
        return items.assign(v="v" + number.astype(str), is_shadow=is_shadow, **own)

    return pd.concat([scored(False), scored(True)], ignore_index=True)


def loaded(folder, made, labelled, keys=BY_ROW, labels=(), **model):
    project = Project(folder, "parquet")
    project.configure(keys, {"label": "y", "maturity": "1d"} | dict(labels), **model)
    project.write("predictions", made.drop(columns="y"))
    labelled_at = labelled["time"] + pd.Timedelta("1h")
    project.write("labels", labelled[["id", "y"]].assign(labelled_at=labelled_at))
    project.run(at(DAYS_EACH * VERSIONS + 1))
    return project


@pytest.fixture(scope="module")
def weekly(tmp_path_factory):
    made = relay(np.random.default_rng(0))
    keys = BY_ROW | {"score": "score"}
    folder = tmp_path_factory.mktemp("weekly")
    return loaded(folder, made, made[~made["is_shadow"]], keys, {"complete": True}), made


def test_totals_have_a_versions_live_rows_and_never_its_shadow_rows(weekly):
    project, made = weekly
    live = made[~made["is_shadow"]]
    total = project.total()
    assert (total["predictions"], total["contradictions"]) == (len(live), [])
    assert pick(total, "precision", "recall") == pytest.approx(tuple(truth(live).values()))
    by_version = project.show("all", "--segment", "model_version")
    assert [w["predictions"] for w in by_version] == live.groupby("v").size().tolist()
    table = project.command("show", "m", "--segment", "model_version", "--by", "day").stdout
    assert table.count("final") == DAYS_EACH * VERSIONS
    in_view = project.view("history_by_version")
    assert {"v1", "v1 (shadow)"} <= {row["version"] for row in in_view}


@pytest.mark.parametrize(
    ("name", "chosen"),
    [
        ("v2", "v == 'v2'"),
        ("v2 (live)", "v == 'v2' and not is_shadow"),
        ("v2 (shadow)", "v == 'v2' and is_shadow"),
        ("v4", "v == 'v4'"),
    ],
)
def test_a_version_is_shown_in_either_role_or_in_both(weekly, name, chosen):
    project, made = weekly
    own = made.query(chosen)
    total = project.total("--model-version", name)
    assert total["predictions"] == len(own)
    assert pick(total, "precision", "recall") == pytest.approx(tuple(truth(own).values()))
    wrong = own.query("predicted == 1 and not y")
    cases = afterscore.open(project.path).cases("m", cell="fp", model_version=name, limit=10**4)
    assert sorted(map(int, cases["id"])) == sorted(wrong["id"])
    assert set(cases["model_version"]) == set(own["v"])


def test_thresholds_are_advised_for_a_version_that_was_only_a_shadow(weekly):
    project, _ = weekly
    by_option = project.listed("thresholds", "m", "--model-version", "v4")
    assert by_option == project.listed("thresholds", "m", "--segment", "model_version=v4")
    assert by_option["days"] == DAYS_EACH


@pytest.mark.parametrize(("a", "b"), [("live", "v2"), ("v2", "live"), ("v1", "v2")])
def test_a_promoted_version_is_compared_on_the_rows_that_it_shadowed(weekly, a, b):
    project, made = weekly
    live, shadow = (own for _, own in made.query("turn == 1").groupby("is_shadow"))
    found = project.listed("compare", "m", a, b)
    assert (found["paired"], found["predictions"]["a"]) == (True, len(live))
    sides = [["v1"], ["v2 (shadow)"]]
    assert list(found["versions"].values()) == (sides if b == "v2" else sides[::-1])
    expected = gain(live, shadow) if b == "v2" else gain(shadow, live)
    assert differences(found) == pytest.approx(expected, abs=1e-8)


def test_the_report_sets_the_shadow_against_the_version_that_was_live_beside_it(weekly):
    assert "“v4” is better than “v3”, by its F1 on the same rows" in report(
        weekly[0], "--week", at(7).date()
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["live", "v0", "--to", at(2).date()], "no version but 'v0' was live"),
        (["v4", "v4 (shadow)"], "two different versions"),
        (["live", "v9"], "no stored prediction has version 'v9'"),
    ],
)
def test_a_comparison_with_nothing_says_why(weekly, arguments, message):
    assert message in weekly[0].command("compare", "m", *arguments, exits=2).stderr


def test_live_pools_the_versions_beside_long_shadows_and_a_canary(tmp_path):
    rng = np.random.default_rng(1)
    live = relay(rng).query("not is_shadow")
    shadows = {
        name: live.assign(v=name, predicted=live["predicted"] ^ (rng.random(len(live)) < 0.05))
        for name in ("next-a", "next-b", "next-c")
    }
    canary = live.query("turn >= 2 and id % 5 == 0")
    made = pd.concat([live, *shadows.values()], ignore_index=True)
    made.loc[canary.index, "v"] = "canary"
    keys = {"model_version": "v"}
    project = loaded(tmp_path, made, live, keys, {"complete": True}, shadow_versions="next-*")

    for a, b in (("live", "next-a"), ("live", "next-b"), ("next-c", "next-b")):
        found = project.listed("compare", "m", a, b)
        assert (found["paired"], found["predictions"]["b"]) == (True, len(live))
        expected = gain(shadows.get(a, live), shadows[b])
        assert differences(found) == pytest.approx(expected, abs=1e-8)

    found = afterscore.open(project.path).compare("m", "live", "canary")
    assert (found.attrs["paired"], found.attrs["versions"]["a"]) == (False, ["v2", "v3"])
    expected = gain(live.query("turn >= 2").drop(canary.index), canary)
    assert found.set_index("figure")["value"][list(expected)].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("unlabelled", ["sampled", "negative_if_unflagged"])
def test_a_versions_two_roles_add_up_under_partial_review(tmp_path, unlabelled):
    rng = np.random.default_rng(2)
    made = relay(rng)
    live = made[~made["is_shadow"]]
    others = 0.3 if unlabelled == "sampled" else live["y"]
    labelled = live[rng.random(len(live)) < np.where(live["predicted"], 0.5, others)]
    project = loaded(tmp_path, made, labelled, labels={"unlabelled": unlabelled})
    last = at(DAYS_EACH * 3).date()
    for options, own in [
        (["--to", last], live.query("turn < 3")),
        (["--model-version", "v1"], made.query("v == 'v1'")),
        (["--model-version", "v2 (shadow)"], made.query("v == 'v2' and is_shadow")),
    ]:
        found = pick(project.total(*options), "precision", "recall")
        assert found == pytest.approx(tuple(truth(own).values()), abs=0.04)


def test_patterns_and_the_column_mean_the_same_on_every_source(each_source):
    shadows = ["new_1", "new_", "50%-a", "a\\b7", "x!y", "[q]?"]
    live = ["New_1", "newx1", "50x-a", "ab7", "xy", "qq", "old"]
    each_source.configure(BY_ROW, shadow_versions=["new_*", "50%*a", "a\\b*", "x!*", "[q]?"])
    groups = [matrix(tp=1, v=name, is_shadow="no") for name in (*shadows, *live)]
    # The shadows score one id, so one that SQL took for live would share it with `old`.
    for [row] in groups[: len(shadows)]:
        row["id"] = groups[-1][0]["id"]
    each_source.load(*groups, matrix(fp=2, v="old", is_shadow="Yes"))
    each_source.run()
    assert cells(each_source.total()) == (0, 0, 0, len(live))
    stored = each_source.summary("cells")
    assert set(stored.query("live != ''")["version"]) == set(shadows)
    assert cells(each_source.total("--model-version", "old")) == (0, 2, 0, 1)
    listed = each_source.listed("cases", "m", "--cell", "tp")
    assert sorted(case["model_version"] for case in listed) == sorted(live)


def test_the_column_needs_no_version_and_an_unreadable_value_is_reported(project):
    project.configure({"shadow": "dark"}, {"complete": True})
    live = matrix(tp=40, fp=40, tn=40, dark=0)
    shadow = [row | {"dark": 1, "predicted": row["label"], "label": None} for row in live]
    project.load(live, shadow, rows(3, 1, 1, dark=7))
    assert "'dark' in predictions has '7'" in project.run().stderr
    total = project.total()
    assert (cells(total), total["invalid"]) == ((40, 40, 0, 40), 3)
    found = project.listed("compare", "m", "live", "shadow")
    assert (found["paired"], differences(found)["precision"]) == (True, 0.5)


def test_a_pattern_that_leaves_nothing_live_is_refused(project):
    project.configure({"model_version": "v"}, shadow_versions="*")
    assert "leaves no version live" in project.run(exits=2).stderr


def test_only_running_versions_are_listed_as_watched(tmp_path):
    made = relay(np.random.default_rng(3))
    project = loaded(tmp_path, made, made[~made["is_shadow"]])
    watched = {x["segment"] for x in project.listed("detectors")} - {None}
    assert watched == {"v3", "v4 (shadow)"}
    assert len(project.gauges("detector_state", segment="model_version")) == len(watched)


def test_the_alert_of_a_shadow_ends_once_it_is_retired(project):
    project.configure(BY_ROW, {"maturity": "1d", "unlabelled": "negative"})

    def day(n, tp, fp, **columns):
        return matrix(tp=tp, fp=fp, tn=20, time=at(n, 10), **columns)

    project.load(
        *(day(n, 27, 3, v="v1", is_shadow=False) for n in range(48)),
        *(day(n, 10, 40, v="v2", is_shadow=True) for n in range(40, 44)),
    )

    def state(now):
        project.run(at(now))
        [alert] = project.listed("alerts")
        listed = {x["segment"]: x["state"] for x in project.listed("detectors")}
        return alert["resolved_at"] is None, listed.get("v2 (shadow)")

    assert state(44) == (True, "firing")
    assert state(48) == (False, None)


def test_live_flags_that_nobody_reviewed_are_not_held_against_a_shadow(project):
    project.configure(BY_ROW, {"maturity": "1d", "unlabelled": "negative_if_unflagged"})
    live = [
        row
        for n in range(50)
        for columns in [{"v": "v1", "is_shadow": False, "time": at(n, 10)}]
        for row in matrix(tp=18, fp=2, fn=2, **columns)
        + rows(30, 1, **columns)
        + rows(30, 0, **columns)
    ]
    late = [row | {"is_shadow": True, "label": None} for row in live if row["time"] > at(42)]
    project.load(
        live, [x | {"v": "copy"} for x in late], [x | {"v": "bold", "predicted": 1} for x in late]
    )
    project.run(at(50))
    assert [alert["segment"] for alert in project.listed("alerts")] == ["bold (shadow)"]


def shadowed_payments(folder, traffic, seed, size=30_000, **model):
    """Gives a project in which a sharper shadow scores the payments too, and the true gain."""
    rng = np.random.default_rng(seed)
    live, labels = traffic.tables(rng, size, 6)
    z = np.log(live["score"] / (1 - live["score"])) + rng.normal(size=size) + 0.8 * live["y"] - 0.4
    decision = np.select([z > 1.6, z > 0], ["decline", "review"], "approve")
    shadow = live.assign(score=1 / (1 + np.exp(-z)), decision=decision, action=None, v="next")
    shadow["is_holdout"] = False
    made = pd.concat([live.assign(v=np.where(live["day"] < 3, "v1", "v2")), shadow])
    project = Project(folder, "parquet")
    project.write("predictions", made.assign(is_shadow=made["v"] == "next"))
    feeds = payments.feeds("reviews", "chargebacks")
    keys = payments.PREDICTIONS | BY_ROW | {"file": "predictions.parquet"}
    if not live["is_holdout"].any():
        del keys["holdout"]
        feeds[1]["covers"] = ["approve"]
    for feed in feeds:
        project.write(feed["name"], labels[feed["name"]])
        feed |= {"file": f"{feed['name']}.parquet", "complete": True}
    project.save({"m": {"predictions": keys, "labels": feeds, **model}})
    project.run(at(60))
    before, after = payments.truth(live), payments.truth(shadow)
    return project, after, {name: after[name] - before[name] for name in ("precision", "recall")}


def test_a_shadow_is_judged_by_the_reviews_holdout_and_chargebacks_of_the_live_rows(tmp_path):
    traffic = payments.Payments(reviewed=lambda f: np.where(f["score"] > 0.65, 0.9, 0.4))
    project, own, true_gain = shadowed_payments(tmp_path, traffic, 0)
    total = project.total("--model-version", "next")
    found = project.listed("compare", "m", "live", "next")
    assert (found["paired"], found["versions"]["a"]) == (True, ["v1", "v2"])
    for name, value in true_gain.items():
        assert total[name] == pytest.approx(own[name], abs=0.04)
        assert found["differences"][name]["low"] < value < found["differences"][name]["high"]
    assert differences(found) == pytest.approx(true_gain, abs=0.03)


def test_compare_says_what_can_never_be_known_and_what_is_assumed(tmp_path):
    traffic = payments.Payments(holdout=lambda f: 0)
    project, _, true_gain = shadowed_payments(tmp_path, traffic, 1)
    found = project.listed("compare", "m", "live", "next")
    assert {"precision", "recall"} <= set(found["unknowable"])
    for name, value in true_gain.items():
        assert found["differences"][name]["low"] < value < found["differences"][name]["high"]
    text = project.command("compare", "m", "live", "next").stdout
    assert "can never be known, because no label speaks for the “decline” rows" in text
    assert "waiting" not in text

    project, *_ = shadowed_payments(tmp_path, traffic, 1, assume={"decline": 0.85})
    assumed = project.listed("compare", "m", "live", "next")
    assert (assumed["unknowable"], assumed["assumed_rows"]) == ([], project.total()["assumed_rows"])
    assert differences(assumed)["recall"] is not None
    bounds = pick(found["differences"]["recall"], "low", "high")
    assert assumed["without_assumption"]["recall"] == pytest.approx(bounds)
    assert "assumed: 85% of the “decline” rows" in assumed["reason"]
    assert "with nothing assumed)" in report(project, "--week", at().date())
    assert "with no assumption" in project.command("compare", "m", "live", "next").stdout

"""The detectors on a payments team's own tables, in passes and in backtests."""

import numpy as np
import payments
import pytest
from payments import Payments, feeds

RELEASE = 80.3
USUAL = feeds("reviews", "chargebacks")
WITHOUT_HOLDOUT = {"predictions": {"holdout": None}, "labels": payments.WITHOUT_HOLDOUT["feeds"]}


def bad_release(f):
    return 0.6 * (f["day"] > RELEASE)


def at(day):
    return payments.times(np.float64(day)).to_pydatetime()


def load(project, traffic, days, labels=USUAL, predictions=(), per_day=1000, change=dict, **model):
    made, told = traffic.tables(np.random.default_rng(3), per_day * days, days)
    project.write("predictions", made)
    for name, rows in change(told).items():
        if name in (feed["name"] for feed in labels):
            project.write(name, rows)
    labels = [{"label": None} | feed for feed in labels]
    project.configure(payments.PREDICTIONS | dict(predictions), labels, **model)
    return made


def alerts(project, day):
    """Gives the alerts of a pass and of a backtest, each as (its name, the day that it opened)."""
    project.run(at(day))
    found = (
        project.listed("alerts"),
        project.listed("backtest", "m", "--as-of", at(day).isoformat()),
    )
    return [{(x["alert"], x["opened_at"][:10]) for x in own} for own in found]


@pytest.fixture
def project(tmp_path):
    from project import Project

    return Project(tmp_path, "parquet")


@pytest.mark.parametrize(
    ("traffic", "config"),
    [
        (Payments(reviewed=lambda f: 0.7, overlooked=0.1), {}),
        (payments.NO_HOLDOUT, WITHOUT_HOLDOUT),
        (
            Payments(holdout=lambda f: 0.2 * (f["action"] != "approve")),
            {"labels": feeds("chargebacks")},
        ),
    ],
    ids=["holdout", "no holdout", "only chargebacks"],
)
def test_a_steady_model_is_watched_and_raises_nothing(project, traffic, config):
    load(project, traffic, 100, **config)
    assert alerts(project, 100) == [set(), set()]
    states = {x["alert"]: x["state"] for x in project.listed("detectors") if not x["segment"]}
    assert states["PrecisionDrop"] == "watching"


@pytest.mark.parametrize("config", [{}, WITHOUT_HOLDOUT], ids=["holdout", "no holdout"])
def test_a_bad_release_pages_on_its_reviews_within_a_day(project, config):
    holdout = {"holdout": lambda f: 0} if config else {}
    load(project, Payments(worse=bad_release, **holdout), 82, **config)
    by_a_pass, replayed = alerts(project, RELEASE + 1)
    assert "PrecisionDrop" in {name for name, _ in by_a_pass}
    assert "PrecisionDrop" in {name for name, _ in replayed}


def test_precision_is_learnt_without_waiting_for_the_chargebacks(project):
    load(project, Payments(), 40)
    project.run(at(40))
    [status] = (x for x in project.listed("detectors") if x["alert"] == "PrecisionDrop")
    assert status["state"] == "watching"


def test_with_no_reviews_a_bad_release_pages_once_the_holdout_has_matured(project):
    traffic = Payments(holdout=lambda f: 0.2 * (f["action"] != "approve"), worse=bad_release)
    load(project, traffic, 120, labels=feeds("chargebacks"))
    for found in alerts(project, 120):
        assert "PrecisionDrop" in {name for name, _ in found}


@pytest.mark.parametrize(("target", "pages"), [(0.55, False), (0.68, True)])
def test_a_target_is_for_all_flags_and_not_only_the_reviewed(project, target, pages):
    made = load(project, Payments(), 70, min_precision=target)
    reviewed = made[(made["action"] == "review") & (made["decision"] != "approve")]
    assert reviewed["y"].mean() < 0.5 < 0.57 < payments.truth(made)["precision"] < 0.61
    for found in alerts(project, 70):
        assert ("PrecisionDrop" in {name for name, _ in found}) == pages


def test_no_alert_rests_on_an_assumption(project):
    config = WITHOUT_HOLDOUT | {"assume": {"decline": 0.1}, "min_precision": 0.42}
    load(project, payments.NO_HOLDOUT, 70, **config)
    assert alerts(project, 70) == [set(), set()]
    assert project.total("--to", "2025-04-01")["precision"] < 0.36


def test_a_stalled_feed_raises_no_drop_while_the_other_goes_on(project):
    def stalled(told):
        own = told["chargebacks"]
        return told | {"chargebacks": own[own["time"] < at(70)]}

    traffic = Payments(holdout=lambda f: 0.2 * (f["action"] != "approve"))
    load(project, traffic, 110, change=stalled)
    assert alerts(project, 110) == [set(), set()]
    assert project.total("--from", "2025-05-01", "--to", "2025-05-08")["recall"] is None


@pytest.mark.parametrize("has_older_predictions", [True, False])
def test_a_feed_that_begins_when_its_since_says_lacks_no_labels(project, has_older_predictions):
    def begun(told):
        own = told["chargebacks"]
        is_kept = own["time"] >= at(22) if has_older_predictions else own["payment_id"] >= 22_000
        return told | {"chargebacks": own[is_kept]}

    labels = feeds("reviews", "chargebacks", chargebacks={"since": "2025-03-25"})
    made = load(project, Payments(), 90, labels=labels, change=begun)
    assert "lacks" not in project.run(at(90)).stderr
    true = payments.truth(made[made["day"].between(22, 36)])["recall"]
    window = project.total("--from", "2025-03-25", "--to", "2025-04-08")
    assert window["recall"] == pytest.approx(true, abs=0.05)

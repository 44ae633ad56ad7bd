"""Figures where the config declares who gets a label: feeds, actions, holdouts and proxies."""

import duckdb
import labelling as benchmark
import numpy as np
import payments
import pytest
from project import Project, at, pick, rows

from monitor.config import load
from monitor.config.fingerprint import reading_digest

DECIDED = {"decisions": payments.DECISIONS}
REVIEWS = {"name": "reviews", "covers": "review", "maturity": "1d"}
CHARGEBACKS = {"name": "chargebacks", "label": None, "unlabelled": "negative", "covers": "approve"}
WITH_HOLDOUT = CHARGEBACKS | {"covers": ["approve", "holdout"]}
FIRST_DAY = ("--to", "2025-03-04")


def reviewed(n, label, **columns):
    return rows(n, "review", label, feed="reviews", **{"held": 0} | columns)


def let_through(n, action, *, charged_back=0, **columns):
    """Gives `n` rows of which some are charged back. All but approvals are in the holdout."""
    columns = {"held": int(action != "approve"), "feed": "chargebacks"} | columns
    return rows(charged_back, action, 1, delay=3, **columns) + rows(
        n - charged_back, action, **columns
    )


def silent(n, action, **columns):
    return rows(n, action, held=0, feed="reviews", **columns)


def later_labels(day):
    """Gives a row for each feed, which moves its clock to that day."""
    return reviewed(1, 1, time=at(day)) + let_through(
        1, "approve", charged_back=1, time=at(day - 3)
    )


def a_day(project, *groups, day=20, predictions=(), labels=(REVIEWS, WITH_HOLDOUT), **model):
    """Gives the window of the first day's rows, once all feeds have got to `day`."""
    holdout = {"holdout": "held"} if "holdout" in labels[-1].get("covers", ()) else {}
    project.configure(DECIDED | holdout | dict(predictions), list(labels), **model)
    project.load(*groups, later_labels(day))
    project.run(at(day + 1))
    return project.total(*FIRST_DAY)


USUAL = reviewed(120, 1) + reviewed(280, 0) + let_through(9000, "approve", charged_back=100)


@pytest.mark.parametrize("name", payments.KINDS)
def test_each_declared_kind_gives_the_true_figure_or_bounds_that_hold(name):
    kind = payments.KINDS[name]
    made, labels = benchmark.draw(name, 0, rows=20_000)
    window, right = benchmark.measured(name, made, labels), kind.truth(made)
    for figure in kind.figures:
        value, interval, waiting, unknowable = window[figure]
        assert bool(waiting) == unknowable == kind.waits
        low, high = waiting or (value + 1.5 * (end - value) for end in interval)  # 3 errors
        assert low <= right[figure] <= high


def test_a_holdout_stands_for_its_action_though_its_only_labels_are_chargebacks(project):
    declines = let_through(20, "decline", charged_back=18) + silent(480, "decline")
    window = a_day(project, USUAL, declines)
    assert window["precision"] == pytest.approx((120 + 500 * 18 / 20) / 900)
    assert window["recall"] == pytest.approx(570 / 670)
    assert pick(window, "tp", "fp", "fn", "unlabelled") == (138, 282, 100, 9382)


def test_a_holdout_that_is_logged_as_approved_is_given_its_action(project):
    declines = let_through(20, "decline", charged_back=18, done="approve")
    declines += silent(480, "decline", done="decline")
    by_a_rule = let_through(5, "approve", charged_back=2, held=1, done="approve")
    by_a_rule += silent(95, "approve", done="decline")
    told = {"action": "done", "holdout_action": "decline"}
    window = a_day(project, USUAL, declines, by_a_rule, predictions=told)
    assert pick(window, "precision", "recall") == pytest.approx((570 / 900, 570 / 710))

    project.configure(DECIDED | {"action": "done", "holdout": "held"}, [REVIEWS, WITH_HOLDOUT])
    project.load(USUAL, declines, let_through(30, "decline", done="approve"), later_labels(20))
    assert "predictions.holdout_action" in project.command("check", exits=1).stdout


def test_leaving_out_a_reason_for_chargebacks_after_a_pass_recounts_the_days(project):
    other = rows(80, "approve", 0, delay=3, held=0, feed="chargebacks")
    assert a_day(project, USUAL, other, labels=(REVIEWS, CHARGEBACKS))["fn"] == 180
    project.configure(DECIDED, [REVIEWS, CHARGEBACKS | {"label": "label", "ignore": ["0"]}])
    project.run(at(21))
    assert pick(project.total(*FIRST_DAY), "fn", "held_days") == (100, 0)


def test_a_label_that_no_covering_feed_gave_stands_for_no_other_row(project):
    unreviewed = silent(340, "review") + let_through(60, "review", charged_back=60, held=0)
    window = a_day(project, USUAL, unreviewed)
    assert window["precision"] == pytest.approx(120 / 400)
    assert window["tp"] == 180


def test_such_a_label_counts_for_its_own_row_where_nothing_else_is_known(project):
    declines = silent(70, "decline") + let_through(30, "decline", charged_back=30, held=0)
    window = a_day(project, USUAL, declines, labels=(REVIEWS, CHARGEBACKS))
    assert window["waiting"]["precision"] == pytest.approx([150 / 500, 220 / 500])
    assert "precision" in window["unknowable"]


def test_an_interval_allows_for_the_few_rows_that_never_get_a_label(project):
    window = a_day(project, USUAL, silent(100, "decline"), labels=(REVIEWS, CHARGEBACKS))
    low, high = window["intervals"]["specificity"]
    assert low < 8900 / (8900 + 380) < 8900 / (8900 + 280) < high


def test_an_assumption_fills_in_only_the_rows_that_no_label_speaks_for(project):
    declines = silent(70, "decline") + let_through(30, "decline", charged_back=30, held=0)
    window = a_day(project, USUAL, declines, labels=(REVIEWS, CHARGEBACKS), assume={"decline": 0.9})
    assert window["precision"] == pytest.approx((150 + 63) / 500)
    assert window["assumed_rows"] == 70
    assert window["without_assumption"]["precision"] == pytest.approx([150 / 500, 220 / 500])


def test_a_holdout_makes_an_assumption_needless(project):
    declines = let_through(20, "decline", charged_back=10) + silent(80, "decline")
    window = a_day(project, USUAL, declines, assume={"decline": 1})
    assert (window["precision"], window["assumed_rows"]) == (pytest.approx(170 / 500), 0)


def test_a_day_that_the_holdout_missed_has_its_usual_share_and_an_interval_for_any(project):
    next_day = let_through(10, "decline", charged_back=8, time=at(1)) + silent(
        190, "decline", time=at(1)
    )
    window = a_day(project, USUAL, silent(40, "decline"), next_day)
    assert window["precision"] == pytest.approx((120 + 32) / 440)
    low, high = window["intervals"]["precision"]
    assert low < 125 / 440
    assert high > 160 / 440


def test_who_gets_a_label_follows_what_was_done(project):
    groups = [
        [row | {"done": row["predicted"]} for row in USUAL],
        [row | {"done": "approve"} for row in let_through(100, "review", charged_back=5, held=0)],
        [
            row | {"done": "decline", "held": 1}
            for row in let_through(10, "approve", charged_back=6)
        ],
        silent(40, "approve", done="decline"),
    ]
    window = a_day(project, *groups, predictions={"action": "done"})
    assert window["precision"] == pytest.approx(125 / 500)
    assert window["recall"] == pytest.approx(125 / (125 + 100 + 30))
    system = project.total("--of", "action", *FIRST_DAY)
    assert system["precision"] == pytest.approx(150 / 450)
    assert system["base_rate"] == pytest.approx(window["base_rate"])


def test_each_feed_matures_by_its_own_clock(project):
    project.configure(DECIDED, [REVIEWS, CHARGEBACKS])
    project.load(USUAL, silent(100, "review"), reviewed(1, 1, time=at(20)))
    project.run(at(21))  # chargebacks stopped on day 3
    window = project.total(*FIRST_DAY)
    assert window["precision"] == pytest.approx(0.3)
    assert (window["recall"], window["unknowable"], window["state"]) == (None, [], "provisional")


def test_a_feed_of_reviews_that_has_nothing_to_label_holds_back_no_later_day(project):
    project.configure(DECIDED, [REVIEWS, CHARGEBACKS])
    later = [let_through(900, "approve", charged_back=10, time=at(day)) for day in range(1, 20)]
    project.load(USUAL, *later)
    project.run(at(23))
    assert project.total("--from", "2025-03-08", "--to", "2025-03-09")["state"] == "final"


def test_rows_from_before_a_feed_began_can_never_be_known(project):
    chargebacks = CHARGEBACKS | {"since": "2025-03-10"}
    after = let_through(900, "approve", charged_back=40, time=at(8)) + reviewed(40, 1, time=at(8))
    before = reviewed(120, 1) + reviewed(280, 0) + let_through(9000, "approve")
    window = a_day(project, before, after, labels=(REVIEWS, chargebacks), day=30)
    assert (window["precision"], window["state"]) == (pytest.approx(0.3), "final")
    assert "recall" in window["unknowable"]
    assert project.total("--from", "2025-03-10", "--to", "2025-03-13")["recall"] == 0.5


def test_a_list_of_one_feed_is_the_same_model_as_one_table(project):
    project.configure(labels={"table": "told"})
    alone = load(project.path).model("m")
    project.configure(labels=[{"name": "told"}])
    listed = load(project.path).model("m")
    assert reading_digest(listed) == reading_digest(alone)
    assert not listed.has_routes


def test_a_judge_narrows_the_intervals_and_never_gives_the_figures():
    name = "a judge, and an even audit of 5%"
    made, labels = benchmark.draw(name, 1)
    judged = benchmark.measured(name, made, labels)
    silent_judge = labels | {"judge": labels["judge"][:0]}
    alone = benchmark.measured(name, made, silent_judge)
    assert np.ptp(judged["precision"].interval) < 0.8 * np.ptp(alone["precision"].interval)
    assert np.ptp(judged["recall"].interval) < np.ptp(alone["recall"].interval)
    no_truth = benchmark.measured(name, made, labels | {"audits": labels["audits"][:0]})
    assert no_truth["precision"].value is None
    assert no_truth.rows("labelled") == 0


@pytest.mark.parametrize(
    ("changes", "groups", "said"),
    [
        (
            {"chargebacks": {"covers": ["approve", "decline"]}},
            [silent(200, "decline")],
            "labels[chargebacks] takes rows of the action 'decline' as negative",
        ),
        (
            {"chargebacks": {"label": "label", "unlabelled": "sampled"}},
            [],
            "labels[chargebacks] is taken as a sample of the rows of the action 'approve'",
        ),
        (
            {"reviews": {"covers": ["review", "decline"]}},
            [silent(200, "decline")],
            "labels[reviews].covers has the rows of the action 'decline', but none",
        ),
        (
            {},
            [[row | {"predicted": "decline"} for row in reviewed(40, 0) + reviewed(40, 1)]],
            "add decline to labels[reviews].covers",
        ),
        ({"chargebacks": {"maturity": "1d"}}, [], "labels[chargebacks].maturity is 1d, but 100%"),
        ({"chargebacks": {"since": "2025-03-12"}}, [], "from before labels[chargebacks].since"),
    ],
)
def test_check_objects_where_the_counts_contradict_a_feed(project, changes, groups, said):
    feeds = [feed | changes.get(feed["name"], {}) for feed in (REVIEWS, CHARGEBACKS)]
    more = [let_through(50, "approve", charged_back=20, time=at(day)) for day in range(1, 16)]
    project.configure(DECIDED, feeds)
    project.load(USUAL, *groups, *more, later_labels(30))
    assert said in " ".join(project.command("check", exits=1).stdout.split())


def test_reviews_do_not_hide_that_unreviewed_flags_are_never_charged_back(project):
    everywhere = [
        {k: v for k, v in feed.items() if k != "covers"} for feed in (REVIEWS, CHARGEBACKS)
    ]
    window = a_day(project, USUAL, silent(400, "review"), labels=everywhere)
    assert window["waiting"]["precision"] == pytest.approx([120 / 800, 520 / 800])
    said = " ".join(project.command("check", exits=1).stdout.split())
    assert "only 0 of 400 mature ones that no other feed has labelled" in said


@pytest.mark.parametrize(("held", "precision"), [(40, pytest.approx(20 / 440)), (400, None)])
def test_a_small_holdout_may_have_no_positive_by_chance(project, held, precision):
    flags = reviewed(20, 1) + reviewed(380, 0) + let_through(held, "review")
    window = a_day(project, flags, let_through(9000, "approve", charged_back=100))
    assert window["precision"] == precision


def test_approvals_do_not_wait_for_a_sample_that_has_gone_quiet(project):
    audits = {"name": "audits", "covers": "approve", "maturity": "1d"}
    audited = rows(5, "approve", 0, feed="audits", held=0)
    window = a_day(project, USUAL, audited, labels=(audits, REVIEWS, CHARGEBACKS))
    assert window["recall"] == pytest.approx(120 / 220)


def test_reviews_that_are_still_due_are_not_unknowable(project):
    today = reviewed(20, 1, time=at(20)) + silent(50, "review", time=at(20))
    a_day(project, USUAL, today, silent(50, "decline", time=at(20)), labels=(REVIEWS, CHARGEBACKS))
    assert project.gauges("unknowable", figure="precision", window="7d") == [1]
    assert not project.gauges("unknowable", figure="reviewed_precision")


def test_actions_that_are_reviewed_alike_keep_their_estimates(project):
    days = [at(day, 10) for day in range(45)]
    project.configure(DECIDED, [REVIEWS | {"covers": ["review", "decline"]}, CHARGEBACKS])
    project.load(
        *(reviewed(10, 1, time=day) + reviewed(20, 0, time=day) for day in days),
        *(rows(10, "decline", 1, time=day, feed="reviews", held=0) for day in days),
        *(let_through(200, "approve", charged_back=10, time=day) for day in days),
    )
    project.run(at(45))
    young = project.show("day")[-7]
    assert (young["recall"], young["recall_estimate"]) == (None, pytest.approx(2 / 3, abs=0.02))


def judged(project, kinds, **model):
    """Loads (rows, decision, the judge's label, the true label), where None is no label."""
    project.configure(labels=[{"name": "judge", "proxy": True}, {"complete": True}], **model)
    project.load(*(rows(n, flag, truth, says=says) for n, flag, says, truth in kinds))
    made = duckdb.read_parquet(str(project.folder / "predictions.parquet")).df().dropna()
    project.write("judge", made.rename(columns={"says": "label", "time": "labelled_at"}))
    project.run()


def test_true_labels_may_be_drawn_from_the_sample_that_a_judge_has_read(tmp_path):
    project = Project(tmp_path, "parquet")
    agreed = [(180, 1, 1, 1), (20, 1, 1, 0), (200, 1, 1, None)]
    disputed = [(6, 1, 0, 1), (54, 1, 0, 0), (540, 1, 0, None)]
    judged(project, [*agreed, *disputed, (4000, 1, None, None), (100, 0, 0, 0)])
    window = project.total()
    assert window["precision"] == pytest.approx(0.4 * 0.9 + 0.6 * 0.1)
    assert 0.05 < np.ptp(window["intervals"]["precision"]) < 0.2


def test_a_judges_sample_stands_for_no_rows_if_only_its_positives_are_checked(tmp_path):
    project = Project(tmp_path, "parquet")
    agreed = [(180, 1, 1, 1), (20, 1, 1, 0), (200, 1, 1, None)]
    judged(project, [*agreed, (600, 1, 0, None), (4000, 1, None, None), (100, 0, 0, 0)])
    window = project.total()
    assert "precision" in window["unknowable"]
    assert window["waiting"]["precision"][1] > 0.95


def test_a_backtest_of_three_classes_may_have_a_judge(tmp_path):
    project = Project(tmp_path, "parquet")
    kinds = [(20, said, truth, truth) for said in "abc" for truth in "abc"]
    judged(project, kinds, classes=list("abc"))
    assert project.listed("backtest", "m", "--as-of", at(30).isoformat()) == []


def test_a_feed_of_positives_may_leave_the_flags_to_the_reviews(project):
    chargebacks = {"name": "chargebacks", "label": None, "unlabelled": "negative_if_unflagged"}
    window = a_day(project, USUAL, silent(400, "review"), labels=(REVIEWS, chargebacks))
    assert pick(window, "precision", "recall") == pytest.approx((0.3, 240 / 340))


def test_reviews_of_the_holdout_contradict_nothing(project):
    window = a_day(project, USUAL, reviewed(40, 1, held=1), reviewed(60, 0, held=1))
    assert (window["precision"], window["contradictions"]) == (pytest.approx(160 / 500), [])


def test_a_judge_may_say_which_rows_it_covers(project):
    judge = {"name": "judge", "proxy": True, "covers": "review", "since": "2025-03-01"}
    said = rows(10, "review", 1, feed="judge", held=0, time=at(1))
    window = a_day(project, USUAL, said, labels=(judge, REVIEWS, CHARGEBACKS))
    assert window["precision"] == pytest.approx(0.3)


@pytest.mark.parametrize(("bad_days", "is_raised"), [(2, False), (30, True)])
def test_a_few_rows_of_a_small_holdout_are_no_shift_in_the_base_rate(tmp_path, bad_days, is_raised):
    project = Project(tmp_path, "parquet")
    project.configure(DECIDED | {"holdout": "held"}, [REVIEWS, WITH_HOLDOUT])
    groups = []
    for day in range(100):
        time, is_fraud = at(day, 10), int(not 60 <= day < 60 + bad_days)
        groups += [
            reviewed(10, 1, time=time) + reviewed(20, 0, time=time),
            let_through(200, "approve", charged_back=10, time=time),
            let_through(1, "decline", charged_back=is_fraud, time=time),
            silent(39, "decline", time=time),
        ]
    project.load(*groups)
    project.run(at(100))
    found = {alert["alert"] for alert in project.listed("alerts")}
    assert ("BaseRateDrift" in found) == bool(found) == is_raised

"""A review and a decline threshold, against brute force on the rows."""

import csv
import io
from itertools import product

import numpy as np
import pandas as pd
import pytest
from payments_team import page
from project import Project, at, pick, report
from scipy.special import expit

import afterscore
from monitor.metrics.thresholds import trailing_argmin

DAYS = 6
COSTS = {"false_positive": 20, "false_negative": 60, "review": 2}
DECISIONS = {"pass": "negative", "amber": "positive", "red": "positive"}
PAIR = ("review_threshold", "decline_threshold")


def traffic(n=6000, review=0.3, decline=0.6, days=DAYS):
    """Calibrated scores with many ties, and whole weights and amounts, so that costs tie too."""
    rng = np.random.default_rng(0)
    score = expit(rng.normal(-2, 2.2, n)).round(2)
    made = pd.DataFrame({"id": np.arange(n), "score": score, "y": rng.random(n) < score})
    made["day"] = np.arange(n) * days // n
    made["amount"] = rng.lognormal(3.5, 0.8, n).round()
    made["weight"] = rng.choice([1, 1, 4], n)
    made["country"] = rng.choice(["DE", "US"], n)
    return decided(made, review, decline)


def decided(made, review, decline):
    bands = [made["score"] >= decline, made["score"] >= review]
    return made.assign(decision=np.select(bands, ["red", "amber"], "pass"))


def counted(folder, made, columns=(), labels=(), costs=COSTS, **model):
    project = Project(folder, "parquet")
    made = made.assign(time=at() + pd.to_timedelta(made["day"], "D"))
    project.write("predictions", made)
    told = made[made["decision"].isin(dict(labels).get("covers", made["decision"]))]
    project.write("labels", told[["id"]].assign(label=told["y"] * 1, labelled_at=told["time"]))
    keys = {"predicted": "decision", "decisions": DECISIONS, "score": "score", "amount": "amount"}
    project.configure(keys | dict(columns), {"complete": True} | dict(labels), costs=costs, **model)
    project.run(at(int(made["day"].max()) + 1))
    return project


def priced(made, review, decline, costs=COSTS, weight=1):
    """Gives the cost of two thresholds, and their reviews."""
    score, y = made["score"].to_numpy(), made["y"].to_numpy()
    fp, fn = (
        made["amount"].to_numpy() if costs[key] == "amount" else costs[key]
        for key in ("false_positive", "false_negative")
    )
    reviewed = (score >= review) & (score < decline)
    each = fn * (y & (score < review)) + fp * (~y & (score >= decline)) + costs["review"] * reviewed
    return (each * weight).sum(), (reviewed * weight).sum()


def every_pair(made, **options):
    cuts = [*np.unique(made["score"]), np.inf]
    found = [(r, d, *priced(made, r, d, **options)) for r, d in product(cuts, cuts) if r <= d]
    return pd.DataFrame(found, columns=["review", "decline", "cost", "reviews"])


def test_a_trailing_minimum_is_the_first_lowest_of_its_range():
    rng = np.random.default_rng(0)
    for n in (1, 2, 3, 8, 9, 200):
        values, starts = rng.integers(0, 9, n), rng.integers(0, np.arange(n) + 1)
        plain = [start + values[start : i + 1].argmin() for i, start in enumerate(starts)]
        assert trailing_argmin(values, starts).tolist() == plain


@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_pair_is_the_cheapest_of_all_within_each_capacity(tmp_path, is_weighted):
    made = traffic(3000)
    made["score"] = (made["score"] * 25).round() / 25
    made = decided(made, 0.3, 0.6)
    weight = made["weight"].to_numpy() if is_weighted else 1
    project = counted(tmp_path, made, {"weight": "weight"} if is_weighted else {})
    for change in (
        {},
        {"false_negative": "amount"},
        {"false_positive": "amount", "false_negative": "amount", "review": 5},
        {"review": 0},
        {"review": 100},  # which leaves the review band empty
    ):
        costs = COSTS | change
        project.save({"m": project.model | {"costs": costs}})
        pairs = every_pair(made, costs=costs, weight=weight)
        for capacity in (1, 60, 10**6):
            frame = afterscore.open(project.path).thresholds("m", capacity=capacity)
            best = frame.set_index("goal").loc["lowest_cost"]
            allowed = pairs[pairs["reviews"] <= capacity * DAYS]
            order = {"by": ["cost", "review", "decline"], "ascending": [True, False, False]}
            wanted = allowed.sort_values(**order).iloc[0]
            assert best["cost"] == pytest.approx(wanted["cost"])
            for ours, theirs in zip(PAIR, ("review", "decline"), strict=True):
                assert frame.attrs[ours] == best[ours]
                assert (made["score"] >= best[ours]).equals(made["score"] >= wanted[theirs])
            now, _ = priced(made, 0.3, 0.6, costs, weight)
            assert frame.attrs["saving"] == pytest.approx(now - wanted["cost"])
            for row in frame.itertuples():
                cost, reviews = priced(made, row.threshold, row.decline_threshold, costs, weight)
                assert (row.cost, row.reviews_per_day * DAYS) == pytest.approx((cost, reviews))
            sweep = frame[frame["goal"].isna()]
            assert sweep["reviews_per_day"].max() <= capacity
            assert sweep["cost"].min() >= best["cost"] - 1e-6
    assert best["reviews_per_day"] == 0


def test_every_output_gives_the_same_pair(tmp_path):
    made = traffic(days=14, n=9000)
    project = counted(tmp_path, made, review_capacity=200)
    advice = project.listed("thresholds", "m")
    best = advice["lowest_cost"]
    review, decline = pick(advice, *PAIR)
    assert pick(advice["live"], *PAIR) == (0.3, 0.6)
    assert (advice["capacity"], advice["current"], advice["action"]) == (best, None, None)
    assert best["reviews_per_day"] <= 200 < advice["without_capacity"]["reviews_per_day"]
    assert advice["saving_is_clear"]
    flagged, declined = made["score"] >= review, made["score"] >= decline
    assert pick(best, "precision", "recall", "decline_precision", "approvals_per_day") == (
        pytest.approx(made["y"][flagged].mean()),
        pytest.approx(flagged[made["y"]].mean()),
        pytest.approx(made["y"][declined].mean()),
        pytest.approx((~flagged).sum() / 14),
    )

    words = f"Reviewing from {review} and declining from {decline} would have"
    for text in (project.command("thresholds", "m").stdout, report(project), page(project)):
        assert words in text
        assert "A threshold of" not in text
    assert "break even at a precision of 3.3%" in report(project)  # 2 / 60
    lines = csv.DictReader(
        io.StringIO(project.command("thresholds", "m", "--format", "csv").stdout)
    )
    [line] = [line for line in lines if line["goal"] == "lowest_cost"]
    assert pick(line, "threshold", *PAIR) == tuple(map(str, (review, review, decline)))
    names = ("threshold", *PAIR, "daily_reviews")
    gauges = [project.gauges(f"advised_{name}", goal="lowest_cost") for name in names]
    assert gauges == [[review], [review], [decline], [best["reviews_per_day"]]]
    errors = project.total()
    assert errors["cost"] == 20 * errors["fp"] + 60 * errors["fn"]

    tight = project.command("thresholds", "m", "--capacity", 5).stdout
    assert "Only 5 a day can be reviewed" in tight


def test_thresholds_that_are_right_already_show_no_clear_saving(tmp_path):
    project = counted(tmp_path, traffic(review=0.04, decline=0.9))  # 2 / 60, and 1 - 2 / 20
    advice = project.listed("thresholds", "m")
    assert advice["saving"] >= 0
    assert not advice["saving_is_clear"]


@pytest.mark.parametrize("labels", [{}, {"covers": ["pass", "amber", "red"]}])
def test_a_new_decline_threshold_is_what_the_saving_is_counted_from(tmp_path, labels):
    made = traffic(days=12)
    made = decided(made, 0.3, np.where(made["day"] < 8, 0.6, 0.9))
    project = counted(tmp_path, made, labels=labels)
    advice = project.listed("thresholds", "m", "--to", at(8).date())
    assert pick(advice["live"], *PAIR) == (0.3, 0.6)
    assert pick(advice["current"], *PAIR) == (0.3, 0.9)
    now, _ = priced(made[made["day"] < 8], 0.3, 0.9)
    assert advice["saving"] == pytest.approx(now - advice["lowest_cost"]["cost"])


def test_rules_do_not_hide_the_model_s_thresholds(tmp_path):
    made = traffic()
    rng = np.random.default_rng(1)
    overruled = rng.choice(list(DECISIONS), len(made))
    made["done"] = made["decision"].where(rng.random(len(made)) < 0.8, overruled)
    advice = counted(tmp_path, made, {"action": "done"}).listed("thresholds", "m")
    assert pick(advice["live"], *PAIR, "cost") == (0.3, 0.6, priced(made, 0.3, 0.6)[0])
    assert advice["current"] is None
    as_scores = made.assign(score=made["done"].map({"pass": 0, "amber": 1, "red": 2}))
    assert advice["action"]["cost"] == pytest.approx(priced(as_scores, 1, 2)[0])


def test_flags_with_no_named_decision_are_reviews_and_declines_are_known_by_name(tmp_path):
    made = traffic()
    columns = {"predicted": None, "decisions": None}
    live = counted(tmp_path / "a", made, columns, threshold=0.3).listed("thresholds", "m")["live"]
    assert pick(live, "declines_per_day", "cost") == (0, priced(made, 0.3, 2)[0])

    made["decision"] = np.where(made["score"] >= 0.3, "Block", "allow")
    columns = {"decisions": {"allow": "negative", "block": "positive"}}
    live = counted(tmp_path / "b", made, columns).listed("thresholds", "m")["live"]
    assert pick(live, *PAIR, "cost") == (0.3, 0.3, priced(made, 0.3, 0.3)[0])


def test_a_few_declines_that_no_label_speaks_for_make_the_advice_doubtful(tmp_path):
    made = traffic(decline=0.99)
    project = counted(tmp_path, made, labels={"covers": ["pass", "amber"]})
    advice = project.listed("thresholds", "m")
    [caution] = advice["cautions"]
    assert "can never be known, because no label speaks for the “red” rows" in caution
    assert (advice["saving_is_clear"], project.gauges("advised_threshold")) == (False, [])


def test_each_segment_value_gets_a_pair_and_all_share_the_capacity(tmp_path):
    made = traffic()
    made["score"] = (made["score"] * 10).round() / 10
    made["amount"] *= np.where(made["country"] == "US", 10, 1)
    costs = COSTS | {"false_negative": "amount"}
    project = counted(tmp_path, decided(made, 0.3, 0.6), {"segments": ["country"]}, costs=costs)
    earlier, later = made[made["day"] < 4], made[made["day"] >= 4]

    def totals(rows, advice):
        own = ((rows[rows["country"] == x["segment"]], x) for x in advice["segments"])
        return np.array([priced(part, *pick(x, *PAIR), costs) for part, x in own])

    free = project.listed("thresholds", "m", "--segment", "country")
    each = [every_pair(part, costs=costs) for _, part in earlier.groupby("country")]
    assert totals(earlier, free)[:, 0].sum() == sum(pairs["cost"].min() for pairs in each)
    assert totals(later, free)[:, 0].tolist() == [x["cost"] for x in free["segments"]]

    tight = project.listed("thresholds", "m", "--segment", "country", "--capacity", 300)
    cost, reviews = totals(earlier, tight).sum(0)
    both = each[0].merge(each[1], how="cross").query("reviews_x + reviews_y <= 300 * 4")
    assert reviews <= 300 * 4 < totals(earlier, free)[:, 1].sum()
    assert cost <= 1.05 * (both["cost_x"] + both["cost_y"]).min()
    assert "decline threshold" in project.command("thresholds", "m", "--segment", "country").stdout

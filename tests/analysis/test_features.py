"""Features: their histograms against pandas, and which changes are found."""

import numpy as np
import pandas as pd
import pytest
from project import START, at
from scipy.stats import entropy

import afterscore
from monitor.drift.features import number_at


def traffic(days=15, per_day=300, seed=0):
    """Features of every kind. `hour` follows the time of day, and `weekly` the weekday."""
    rng, n = np.random.default_rng(seed), days * per_day
    seconds = np.sort(rng.integers(0, days * 86400, n))
    time = pd.Series(START + pd.to_timedelta(seconds, "s"))
    rows = {
        "amount": rng.lognormal(3, 1.5, n),
        "tiny": rng.normal(0, 1e-9, n),
        "narrow": rng.normal(-1e6, 1e3, n),
        "gappy": np.where(rng.random(n) < 0.1, np.nan, rng.exponential(5, n)),
        "code": rng.choice([5411, 5412, 5812, 0], n),
        "colour": rng.choice(["red", "green", "NA", None], n),
        "flag": rng.random(n) < 0.3,
        "hour": time.dt.hour,
        "weekly": rng.normal(10 + 3 * (time.dt.day_of_week >= 5), 1),
    }
    return pd.DataFrame({"id": range(n), "time": time, "predicted": 0, **rows})


FEATURES = list(traffic(1, 1).columns[3:])


def ranked(project, rows, now, *options, features=FEATURES, predictions=(), **model):
    project.write("predictions", rows)
    project.write("labels", {"id": [0], "label": [0], "labelled_at": [at(1)]})
    project.configure({"features": features, **dict(predictions)}, **model)
    project.run(now)
    return {found["feature"]: found for found in project.listed("features", "m", *options)}


def unusual(found):
    return [name for name, own in found.items() if own["unusual"]]


def psi(old, new):
    """By value for categories, and by the reference's deciles for numbers."""
    if old.nunique() > 10:
        edges = [-np.inf, *old.quantile(np.arange(1, 10) / 10), np.inf]
        old, new = (pd.cut(x, edges, labels=False) for x in (old, new))
    counts = [x.astype(object).fillna("none").astype(str).value_counts() for x in (old, new)]
    p, q = pd.concat(counts, axis=1).fillna(0).to_numpy().T + 0.5
    return entropy(p, q) + entropy(q, p)


def test_psi_and_missing_rates_are_those_of_pandas_on_every_source(each_source):
    rows = traffic(days=9)
    last, rng = rows["time"] >= at(8), np.random.default_rng(1)
    some = last & (rng.random(len(rows)) < 0.4)
    rows.loc[last, "amount"] *= 3
    rows.loc[last, "tiny"] += 1e-9
    rows.loc[last, "narrow"] += 1e3
    rows.loc[some, ["gappy", "code", "colour", "flag"]] = [np.nan, 5413, "blue", True]
    found = ranked(each_source, rows, at(9), features=FEATURES[:7])
    for name, own in found.items():
        old, new = rows.loc[~last, name], rows.loc[last, name]
        assert own["psi"] == pytest.approx(psi(old, new), rel=0.15), name
        assert own["missing_rate"] == pytest.approx(new.isna().mean()), name
        assert own["reference_missing_rate"] == pytest.approx(old.isna().mean()), name
    assert "are “blue”, and usually 0.0%" in found["colour"]["change"]
    assert "are “5413”" in found["code"]["change"]


def test_exports_spell_a_missing_number_in_many_ways(each_source):
    values = ["1.5", " 2 ", "3,5", "-0", "inf", "1e300", None, "", " ", "NaN", "NA", "null"]
    rows = pd.DataFrame({"id": range(12), "time": at(hours=9), "predicted": 0, "x": values})
    assert ranked(each_source, rows, at(1), features=["x"])["x"]["missing_rate"] == 0.5


def test_nan_and_infinity_in_a_column_of_floats(on_postgres):
    rows = traffic(days=1, per_day=1000)
    ranked(on_postgres, rows, at(1), features=["amount"])
    for value, ids in (("NaN", "id < 100"), ("Infinity", "id > 900"), ("1e-320", "id = 500")):
        on_postgres.sql(f"UPDATE predictions SET amount = '{value}' WHERE {ids}")
    on_postgres.run(at(1, 1))
    assert on_postgres.listed("features", "m")[0]["missing_rate"] == 0.1


@pytest.mark.parametrize(
    ("feature", "broken", "words"),
    [
        ("weekly", lambda x: x.mask(np.arange(len(x)) % 10 < 3), "are missing, and usually 0.0%"),
        ("amount", lambda x: x * 100, "are over"),
        ("narrow", lambda x: x / 1000, "are over"),
        ("colour", lambda x: [f"user{i}@example.com" for i in x.index], "rare or unseen"),
    ],
)
def test_a_broken_feature_is_named_first_on_its_first_day(on, feature, broken, words):
    rows, project = traffic(days=29), on("parquet")
    since = rows["time"] >= at(28, 6)
    rows.loc[since, feature] = broken(rows.loc[since, feature])
    found = ranked(project, rows, at(28, 22))
    assert next(iter(found)) == feature
    assert unusual(found) == [feature]
    assert words in found[feature]["change"]
    assert project.gauges("feature_unusual", feature=feature) == [1]
    assert b"example.com" not in (project.folder / "afterscore.db").read_bytes()


@pytest.mark.parametrize("now", [at(26, 3), at(26, 12), at(27), at(28, 1)])
def test_neither_a_weekend_nor_a_day_that_has_just_begun_is_a_change(on, now):
    found = ranked(on("parquet"), traffic(days=29, per_day=3000), now)
    assert [own["unusual"] for own in found.values()] == [False] * len(FEATURES)


def test_a_feature_that_stays_broken_does_not_hide_in_its_own_reference(on):
    rows, project = traffic(days=60), on("parquet")
    rows.loc[rows["time"] >= at(20), "amount"] = np.nan
    found = ranked(project, rows, at(60), "--to", "2025-04-10")  # 18 days on
    assert unusual(found) == ["amount"]
    assert found["amount"]["reference_missing_rate"] == 0
    assert not any(own["unusual"] for own in project.listed("features", "m"))  # the new normal
    project.configure({"features": FEATURES}, reference={"from": "2025-03-03", "to": "2025-03-20"})
    assert project.listed("features", "m")[0]["unusual"]


def test_a_feature_that_always_moves_ranks_below_a_smaller_move_in_a_calm_one(on):
    rows, rng = traffic(days=40, per_day=2000), np.random.default_rng(2)
    day = (rows["time"] - START).dt.days
    rows["amount"] *= np.exp(np.append(rng.normal(0, 0.8, 39), 1.2))[day]
    rows.loc[day == 39, "tiny"] += 0.4e-9
    found = ranked(on("parquet"), rows, at(40))
    assert found["amount"]["psi"] > 2 * found["tiny"]["psi"]
    assert unusual(found) == ["tiny"]


def test_rows_count_by_their_weight_once_each_and_not_for_shadows(each_source):
    rows = pd.DataFrame({"id": range(20), "time": at(hours=9), "predicted": 0, "v": "live"})
    rows = rows.assign(x=[None] * 10 + [1.5] * 10, w=[3] * 10 + [1] * 10)
    rows = pd.concat([rows, rows[:10], rows.assign(v="next", x=1.5)]).astype({"x": float})
    keys = {"weight": "w", "model_version": "v"}
    found = ranked(
        each_source, rows, at(1), features=["x"], predictions=keys, shadow_versions=["next"]
    )
    assert found["x"]["missing_rate"] == 0.75


def test_with_under_a_week_behind_it_nothing_is_called_usual_or_unusual(project):
    found = ranked(project, traffic(days=4), at(4), features=["amount"])
    assert found["amount"]["unusual"] is None
    assert found["amount"]["psi"] < 0.1
    said = project.command("features", "m")
    assert "not known" in said.stdout
    assert "it takes a week" in said.stderr
    frame = afterscore.open(project.path).features("m")
    assert list(frame.columns) == list(found["amount"])
    assert frame["unusual"].isna().all()


def test_adding_features_counts_the_past_and_marks_no_held_day(project):
    rows = traffic(days=10)
    project.write("predictions", rows)
    project.write("labels", {"id": [0], "label": [0], "labelled_at": [at(1)]})
    project.run(at(10))
    found = ranked(project, rows[rows["time"] >= at(2)], at(10, 1), features=["amount"])
    assert found["amount"]["reference_days"] == 7
    assert (project.total()["held_days"], project.total()["days_under_other_settings"]) == (2, 0)


def test_a_hundred_features_are_counted_and_more_are_refused(project):
    names = [f"f{i}" for i in range(100)]
    rows = traffic(days=1, per_day=20).join(pd.DataFrame(np.ones((20, 100)), columns=names))
    keys = {"strata": names[:30]}  # together, more columns than a function of SQLite's can take
    assert len(ranked(project, rows, at(1), features=names, predictions=keys)) == 100
    project.configure({"features": [*names, "amount"]})
    assert "features lists 101, and the limit is 100" in project.run(exits=2).stderr
    project.configure({"features": ["amonut"]})
    assert "did you mean 'amount'" in project.run(exits=1).stderr
    project.configure()
    assert "predictions.features" in project.command("features", "m", exits=2).stderr


def categories(sizes, values, seed=0):
    """So many rows on each day, drawn evenly from so many categories."""
    rng, day = np.random.default_rng(seed), np.arange(len(sizes)).repeat(sizes)
    time = START + pd.to_timedelta((day + rng.random(len(day))) * 86400, "s").floor("s")
    x = np.char.add("v", rng.integers(0, values, len(day)).astype(str))
    return pd.DataFrame({"id": range(len(day)), "time": time, "predicted": 0, "x": x})


@pytest.mark.parametrize(
    ("usual", "last", "values"),
    [(1000, 120, 30), (1000, 300, 120), (200, 800, 50), (200, 1000, 100), (5000, 700, 150)],
)
def test_a_quiet_or_a_busy_day_is_no_change_in_the_categories(on, usual, last, values):
    rows, project = categories([usual] * 28 + [last], values), on("parquet")
    assert ranked(project, rows, at(29), features=["x"])["x"]["surprise"] < 0.8
    rows.loc[(rows["time"] >= at(28)) & (rows["id"] % 3 == 0), "x"] = "v1"
    found = ranked(project, rows, at(29, 1), features=["x"])["x"]
    assert "are “v1”" in found["change"]
    said = float(found["change"].rpartition(" ")[2].rstrip("%")) / 100
    assert said == pytest.approx(1 / values, abs=0.007)


def test_a_few_heavy_rows_make_a_day_as_uncertain_as_a_small_one(on):
    rows, project = traffic(days=50, per_day=500), on("parquet")
    rows["w"] = np.where(np.random.default_rng(0).random(len(rows)) < 0.01, 100, 1)
    names = ["amount", "tiny", "narrow", "gappy"]
    ranked(project, rows, at(50), features=names, predictions={"weight": "w"})
    opened = afterscore.open(project.path)
    assert not any(opened.features("m", end=at(day))["unusual"].any() for day in range(30, 50))


def test_a_small_batch_at_another_hour_is_a_whole_day(on):
    rows = categories([1000] * 20 + [300], 2)
    day = (rows["time"] - START).dt.days
    rows["time"] = START + pd.to_timedelta(24 * day + day % 5, "h")
    rows.loc[(day < 20) & (rows["id"] % 5 == 0), "x"] = None
    assert ranked(on("parquet"), rows, at(21), features=["x"])["x"]["unusual"]


def test_a_repeat_that_lacks_the_value_is_the_same_prediction(each_source):
    rows = traffic(days=1, per_day=600)[["id", "time", "predicted", "amount", "colour"]].dropna()
    rows = pd.concat([rows, rows[:200].assign(amount=np.nan, colour=None)])
    found = ranked(each_source, rows, at(1), features=["amount", "colour"])
    assert [own["missing_rate"] for own in found.values()] == [0, 0]


def test_a_feature_that_is_like_an_id_is_not_called_normal(project):
    rows = categories([300] * 9, 10**9).assign(blob=b"\xff\x00", lone=[1234567.891] + [1.5] * 2699)
    found = ranked(project, rows, at(9), features=["x", "blob", "lone"])
    assert (found["x"]["unusual"], found["x"]["psi"], found["blob"]["unusual"]) == (
        None,
        None,
        False,
    )
    warning = "only their missing values are watched: x"
    assert warning in project.command("features", "m").stderr
    assert warning in " ".join(
        project.command("check", "--as-of", at(9).isoformat()).stdout.split()
    )
    stored = project.summary("features").query("feature == 'lone'")["mean"].max()
    assert 1e-4 < abs(number_at(stored) / 1234567.891 - 1) < 0.02

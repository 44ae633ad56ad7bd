"""Every kind of source reads the same rows in the same way."""

import math
from datetime import UTC, date

import duckdb
import pandas as pd
import pytest
from project import MYSQLS, Project, at, cells, matrix, pick, rows

from monitor.config import load
from monitor.source import open_source
from monitor.source.arrivals import arrivals


def write_times(project, times, **settings):
    project.configure(**settings)
    project.write("predictions", {"id": range(len(times)), "time": times, "predicted": 1})
    project.write("labels", {"id": [0], "label": 1, "labelled_at": [at(1)]})


def busy(project, by="hour"):
    return {w["start"]: w["predictions"] for w in project.show(by) if w["predictions"]}


def test_iso_times_in_their_many_spellings(each_source):
    ten = [
        *("2025-03-03 10:00:00", "2025-03-03T10:00", "2025-03-03T10:59:59.999999Z"),
        *("2025-03-03 12:30:00+02", "2025-03-03T15:30:00+05:30", "2025-03-03 05:00:00 -0500"),
        *("2025-03-04T00:00:00+14:00", "2025-03-03 10:00:00 UTC"),
    ]
    unreadable = ["03/03/2025", "2025-02-30 10:00:00", "soon", None, "1970-01-01 00:00:00"]
    write_times(each_source, [*ten, "2025-03-03 23:59:59.9999999", *unreadable, "2099-01-01"])
    each_source.run()
    assert busy(each_source) == {"2025-03-03T10:00:00+00:00": 8, "2025-03-03T23:00:00+00:00": 1}
    assert each_source.gauges("skipped_rows", reason="prediction_without_time") == [5]
    assert each_source.gauges("skipped_rows", reason="prediction_in_future") == [1]


@pytest.mark.parametrize(
    ("time_format", "times"),
    [
        ("epoch_seconds", [1741082400, 1741085999.5]),
        ("epoch_millis", [1741082400000, 1741085999999]),
        (
            "%d/%m/%Y %H:%M",
            ["04/03/2025 10:00", "4/3/2025 10:59", "30/02/2025 10:00", "2025-03-04"],
        ),
        ("%b %d %y %I:%M %p %z", ["Mar 04 25 11:00 AM +0100", "Mar 04 25 05:15 AM -05:00"]),
    ],
)
def test_time_formats(each_source, time_format, times):
    write_times(each_source, times, predictions={"time_format": time_format})
    each_source.run()
    assert busy(each_source) == {"2025-03-04T10:00:00+00:00": 2}


def test_day_and_month_are_never_guessed(each_source):
    write_times(each_source, ["04/03/2025", "25/03/2025"])
    said = each_source.run(exits=1).stderr
    assert "predictions.time: no value in 'time'" in said
    assert "predictions.time_format" in said


@pytest.mark.parametrize("spell", [str, pd.Timestamp])
@pytest.mark.parametrize("zone", ["Europe/Paris", "CET"])
def test_a_table_in_local_time(each_source, spell, zone):
    times = ["2025-03-30 01:30:00", "2025-03-30 03:30:00", "2025-10-26 02:30:00"]
    write_times(each_source, list(map(spell, times)), predictions={"timezone": zone})
    each_source.run(at(300))
    assert sorted(each_source.summary("cells")["hour"]) == [
        pd.Timestamp(utc, tz="UTC").timestamp()
        for utc in ("2025-03-30 00:00", "2025-03-30 01:00", "2025-10-26 01:00")
    ]


def test_days_of_23_and_25_hours_in_a_half_hour_zone(each_source):
    times = pd.date_range("2025-03-01", "2025-11-05", freq="h", tz="UTC") + pd.Timedelta("30min")
    times = times[(times < "2025-03-12") | (times > "2025-10-30")]
    write_times(each_source, times, top={"timezone": "America/St_Johns"})
    each_source.run(at(300))
    days = busy(each_source, "day")
    assert days["2025-03-09T00:00:00-03:30"] == 23
    assert days["2025-03-10T00:00:00-02:30"] == 24
    assert days["2025-11-02T00:00:00-02:30"] == 25
    hours = each_source.show("hour", "--from", "2025-11-02", "--to", "2025-11-03")
    assert [hour["predictions"] for hour in hours] == [1] * 25


@pytest.mark.parametrize("day", ["2025-03-03", date(2025, 3, 3)])
def test_a_bare_date_starts_the_local_day_and_matures_from_its_end(each_source, day):
    write_times(each_source, [day], top={"timezone": "America/New_York"}, labels={"maturity": "1d"})
    for clock, state in ((at(2, 4), "provisional"), (at(2, 5), "final")):
        each_source.write("labels", {"id": [0], "label": 1, "labelled_at": [clock]})
        each_source.run()
        assert pick(*each_source.show("hour"), "start", "state") == (
            "2025-03-03T00:00:00-05:00",
            state,
        )


def test_the_newest_label_wins_then_the_highest_sequence(each_source):
    each_source.configure(labels={"sequence": "step", "ignore": ["TBD"]})
    each_source.write("predictions", {"id": range(6), "time": at(), "predicted": 1})
    told = [
        *((0, "0", at(1), 9), (0, "1", at(1, microseconds=1), 1)),
        *((1, "0", at(1), 9), (1, "1", at(1), 10), (1, "0", at(1), None)),
        *((2, "0", None, 9), (2, "1", at(1), 1)),
        *((3, "1", at(1), 1), (3, None, at(2), 1), (3, "tbd", at(3), 1), (3, "0", at(99), 1)),
        *((4, "1", at(1), 1), (4, "yes", at(1), 1)),
        *((5, "1", at(1), 1), (5, "0", at(1), 1)),
        (77, "1", at(1), 1),
    ]
    each_source.write("labels", pd.DataFrame(told, columns=["id", "label", "labelled_at", "step"]))
    each_source.run()
    window = each_source.total()
    assert (cells(window), window["invalid_reasons"]["conflicting_labels"]) == ((0, 0, 0, 5), 1)
    assert each_source.gauges("skipped_rows", reason="label_without_prediction") == [1]
    assert each_source.gauges("skipped_rows", reason="label_in_future") == [1]


@pytest.mark.parametrize(
    ("low", "high"), [(1, 2), (-2.5, -1), (None, -7), (False, True), ("9", "10"), ("", "0")]
)
def test_the_highest_priority_wins_whatever_its_time(each_source, low, high):
    each_source.configure(labels={"priority": "rank", "sequence": "step"})
    each_source.write("predictions", {"id": range(5), "time": at(), "predicted": 1})
    labels = [
        *((0, 1, at(1), high, 1), (0, 0, at(2), low, 9)),
        *((1, 0, at(1), high, 9), (1, 1, at(2), high, 1), (1, 0, at(3), low, 1)),
        *((2, 0, at(1), low, 1), (2, 1, at(1), low, 2)),
        *((3, 1, at(1), low, 1), (3, 0, at(99), high, 1), (3, None, at(2), high, 1)),
        *((4, 1, None, high, 1), (4, 0, at(1), low, 1)),
    ]
    columns = ["id", "label", "labelled_at", "rank", "step"]
    each_source.write("labels", pd.DataFrame(labels, columns=columns))
    each_source.run()
    assert cells(each_source.total()) == (0, 0, 0, 5)

    # A backtest sees each label come, and must end with the same ones.
    with open_source(load(each_source.path).model("m")) as source:
        moves = arrivals(source, [at().date()], at(30).replace(tzinfo=UTC).timestamp())
    gained, lost = (moves.groupby(side)["n"].sum() for side in ("actual", "previous"))
    assert gained.sub(lost, fill_value=0).to_dict() == {-1: 0, 0: 0, 1: 5}


def test_a_priority_that_is_no_number_decides_nothing(each_source):
    each_source.configure(labels={"priority": "rank"})
    each_source.write("predictions", {"id": [1, 2], "time": at(), "predicted": 1})
    labels = {"id": [1, 1, 2], "label": [1, 0, 1], "rank": ["chargeback", "5", "5"]}
    each_source.write("labels", labels | {"labelled_at": [at(1), at(2), at(1)]})
    assert "has 'chargeback'; labels.priority must be a number" in each_source.run().stderr
    assert pick(each_source.total(), "tp", "fp", "invalid") == (1, 0, 1)

    each_source.write(
        "labels", labels | {"labelled_at": [at(1), at(2), at(1)], "rank": list("955")}
    )
    each_source.run()
    assert pick(each_source.total(), "tp", "fp", "invalid") == (2, 0, 0)


def test_repeats_count_once_and_rescoring_counts_again(each_source):
    each_source.configure(predictions={"model_version": "version"})
    made = [
        *[("a", at(), "v1", 1)] * 3,
        *(("a", at(1), "v1", 0), ("a", at(), "v2", 1)),
        *(("b", at(), "v1", 0), ("b", at(), "v1", 1)),
        *((None, at(), "v1", 1), ("", at(), "v1", 1)),
    ]
    each_source.write(
        "predictions", pd.DataFrame(made, columns=["id", "time", "version", "predicted"])
    )
    each_source.write("labels", {"id": ["a", "A", ""], "label": [1, 0, 0], "labelled_at": at(2)})
    each_source.run()
    assert pick(each_source.total(), "predictions", "tp", "fn", "invalid") == (4, 2, 1, 1)
    assert each_source.total("--model-version", "v2")["predictions"] == 1
    assert each_source.gauges("skipped_rows", reason="repeated_prediction") == [3]
    assert each_source.gauges("skipped_rows", reason="prediction_without_id") == [2]


def test_composite_ids_of_different_types(each_source):
    each_source.configure(predictions={"id": ["shop", "n"]}, labels={"id": ["Shop", "number"]})
    made = {"shop": ["a", "a1", "b"], "n": [11, 1, 7], "time": at(), "predicted": 1}
    each_source.write("predictions", made)
    told = {"shop": ["a", "b"], "number": ["11", "007"], "label": 1, "labelled_at": at(1)}
    each_source.write("labels", told)
    each_source.run()
    assert pick(each_source.total(), "tp", "pending") == (1, 2)


@pytest.mark.parametrize(("no", "yes"), [(False, True), (0.0, 1.0), (" N ", "y"), ("FALSE", "t")])
def test_spellings_of_yes_and_no(each_source, no, yes):
    each_source.load(rows(1, no, no), rows(2, yes, no), rows(3, no, yes), rows(4, yes, yes))
    each_source.run()
    assert cells(each_source.total()) == (1, 2, 3, 4)


def test_the_positive_class_may_be_listed_first(project):
    project.configure(classes=["Échec", "ok"], positive="Échec")
    project.load(rows(1, "ok", "OK"), rows(2, "Échec", "ok"), rows(4, "Échec", "Échec"))
    project.run()
    assert cells(project.total()) == (1, 2, 0, 4)


def test_unusable_scores_decide_nothing(each_source):
    each_source.configure(predictions={"predicted": None, "score": "score"})
    scores = [
        0,
        1e-300,
        0.4999,
        0.5,
        1,
        None,
        -0.1,
        1.1,
        1e300 if each_source.kind in MYSQLS else math.inf,
    ]
    each_source.load(*(rows(1, 0, 1, score=score) for score in scores))
    each_source.run()
    assert pick(each_source.total(), "fn", "tp", "invalid") == (3, 2, 4)

    each_source.configure(predictions={"score": "score"})
    each_source.run()
    assert pick(each_source.total(), "fn", "invalid") == (9, 0)
    assert each_source.gauges("skipped_rows", reason="unusable_score") == [4]


def test_scores_stored_as_text(each_source):
    each_source.configure(predictions={"predicted": None, "score": "score"})
    scores = ["0.9", " .9 ", "9e-1", "0,9", "NaN", "high", ""]
    each_source.load(*(rows(1, 0, 1, score=score) for score in scores))
    each_source.run()
    assert pick(each_source.total(), "tp", "invalid") == (4, 3)


def test_nan_and_single_precision(each_database):
    each_database.configure(predictions={"predicted": None, "score": "score"}, threshold=0.7)
    each_database.write("labels", {"id": [1, 2], "label": 1, "labelled_at": at(1)})
    # MySQL and SQLite have no NaN, and store NULL for it.
    single = (
        "real" if each_database.kind in ("postgres", "portable", "redshift", "trino") else "float"
    )
    nan = "NULL" if each_database.kind in ("sqlite", *MYSQLS) else f"CAST('NaN' AS {single})"
    each_database.sql(
        f"CREATE TABLE predictions (id integer, time varchar(20), score {single})",
        f"INSERT INTO predictions VALUES (1, '2025-03-03', 0.7), (2, '2025-03-03', {nan})",
    )
    each_database.run()
    assert pick(each_database.total(), "tp", "invalid") == (1, 1)


@pytest.mark.parametrize("id_", [["k"], ["n", "k"]])
def test_text_that_differs_only_in_case_or_a_last_space_is_not_the_same(each_source, id_):
    each_source.configure({"id": id_, "segments": "shop", "model_version": "shop"}, {"id": id_})
    keys = {"n": 1, "k": ["a", "A", "a ", "á"]}
    each_source.write("predictions", keys | {"time": at(), "predicted": 1, "shop": list("xXxx")})
    told = {"n": 1, "k": ["a", "A"], "label": [1, 0], "labelled_at": at(1)}
    each_source.write("labels", told)
    each_source.run()
    shops = each_source.show("all", "--segment", "shop")
    assert [pick(w, "segment", "tp", "fp", "pending") for w in shops] == [
        ("X", 0, 1, 0),
        ("x", 1, 0, 2),
    ]
    assert each_source.total("--model-version", "X")["predictions"] == 1


def test_reserved_words_mixed_case_and_quotes_in_names(each_database):
    table, column = "Select", 'my "Sco:re" %s`'
    if each_database.kind == "trino":
        table = table.lower()  # it folds every name
    each_database.configure({"table": table, "predicted": "order", "segments": column})
    each_database.write("labels", {"id": [1], "label": 1, "labelled_at": at(1)})
    quote = each_database.quote
    values = f"1 AS id, '2025-03-03' AS time, 1 AS {quote('order')}, '''; --' AS {quote(column)}"
    each_database.sql(f"CREATE TABLE {quote(table)} AS SELECT {values}")
    each_database.run()
    assert pick(each_database.total("--segment", column), "tp", "segment") == (1, "'; --")


def test_a_column_of_countless_values_keeps_its_largest(each_source):
    each_source.configure({"segments": "shop"})
    shops = [*map(str, range(1500)), "big", "big"]
    made = {"id": range(1502), "time": at(), "predicted": 1, "shop": shops}
    each_source.write("predictions", made)
    each_source.write("labels", {"id": [1], "label": 1, "labelled_at": at(1)})
    each_source.run(at(1))
    sizes = each_source.summary("segment_cells").groupby("value")["n"].sum()
    assert (len(sizes), sizes["big"], sizes["(other)"]) == (1001, 2, 501)
    each_source.configure({"model_version": "shop"})
    assert "'shop' in " in each_source.run(at(1), exits=1).stderr


@pytest.mark.parametrize(
    ("kind", "scores", "bins"),
    [
        ("probability", [0, 0.25, 0.5, 0.504, 0.9, 1], [-37500, -55, 0, 109, 37500]),
        ("percent", [0, 25, 50, 50.4, 90, 100], [-37500, -55, 0, 109, 37500]),
        ("raw", [-3, 0, 1, 1.004, 3, 1e6], [-150219, 0, 150000, 150219, 152763]),
    ],
)
def test_the_score_summary(each_source, kind, scores, bins):
    each_source.configure(predictions={"score": "score", "score_kind": kind})
    each_source.load(*(rows(1, 1, 1, score=score) for score in scores))
    each_source.run()
    stored = each_source.summary("scores").sort_values("bin")
    assert list(stored["bin"]) == bins
    assert pick(stored.iloc[2], "n", "minimum", "maximum") == (2, *scores[2:4])
    assert stored["total"].sum() == pytest.approx(sum(scores))
    assert stored["squares"].sum() == pytest.approx(sum(score**2 for score in scores))


def test_the_delay_summary(each_source):
    each_source.load(
        *(rows(1, 1, 1, delay=days) for days in (-1, 0.04, 1.99, 2, 2.9, 45)), rows(1, 1)
    )
    each_source.run(at(60))
    stored = each_source.summary("delays")
    assert dict(zip(stored["delay_hours"], stored["n"], strict=True)) == {
        0: 2,
        47: 1,
        48: 2,
        1080: 1,
    }


def test_a_query_and_labels_in_the_same_table(each_database):
    table = each_database.quote("Order")
    query = f"SELECT * FROM {table} WHERE note LIKE '%:keep' -- a comment;\n;"
    same = {"table": None, "query": query}
    each_database.configure(predictions=same | {"segments": "group"}, labels=same)
    kept = matrix(1, 2, 3, 4, note="a :keep", group=None) + rows(5, 1, note=":keep", group="")
    each_database.write("Order", kept + matrix(tp=9, note="drop", group="x"))
    each_database.run()
    window = each_database.total("--segment", "group")
    assert (cells(window), *pick(window, "pending", "segment")) == ((1, 2, 3, 4), 5, "(none)")


def test_where_chooses_the_rows_of_either_table(each_source):
    each_source.configure(
        {"where": "env LIKE 'pro%' AND amount >= 9.5 OR env = ':x' -- a comment"},
        {"where": "label = 1 OR id < 0;"},
    )
    made = [("prod", 10), ("prod", 100), (":x", 0), ("prod", 2), ("test", 10), (None, 10)]
    each_source.load(*(rows(1, 1, int(n != 100), env=env, amount=n) for env, n in made))
    each_source.run()
    assert pick(each_source.total(), "predictions", "tp", "pending") == (3, 2, 1)


@pytest.mark.parametrize("tables", [["labels"], ["predictions", "labels"]])
def test_ids_that_lost_digits_as_floats_are_refused(each_source, tables):
    ids = [995279394541916024, 995279394541916061]
    for name in ("predictions", "labels"):
        columns = {"id": [float(n) for n in ids] if name in tables else ids, "label": [0, 1]}
        each_source.write(name, columns | {"predicted": 1, "time": at(), "labelled_at": at()})
    said = each_source.run(exits=1).stderr
    assert f"{tables[0]}.id: 'id' in " in said
    assert "lost their last digits" in said


def test_csv_as_a_spreadsheet_saves_it(tmp_path):
    project = Project(tmp_path, "csv")
    project.configure(predictions={"predicted": None, "score": "score", "segments": "shop"})
    lines = [
        "ID;Time;Score;Shop",
        "#1;2025-03-03 10:00;0,9;'s Hertogenbosch",
        "",
        '007;2025-03-03 10:00;0,1;"Café ""A;B"""',
    ]
    (tmp_path / "predictions.csv").write_text("\n".join(lines), "utf-8-sig", newline="\r\n")
    (tmp_path / "labels.csv").write_text(
        "id\tlabel\tlabelled_at\n#1\t1\t2025-03-04\n7\t1\t2025-03-04"
    )
    project.run()
    assert [
        pick(w, "segment", "tp", "pending") for w in project.show("all", "--segment", "shop")
    ] == [
        ("'s Hertogenbosch", 1, 0),
        ('Café "A;B"', 0, 1),
    ]


@pytest.mark.parametrize("glob", ["labels*.csv", "labels2.csv"])
@pytest.mark.parametrize(
    "damaged", ["id,label,labelled_at\n7,1,2025-03-04\n8,1", "id,label,labelled_at\n7,1,2025,03\n"]
)
def test_a_damaged_file_is_named_and_not_skipped(tmp_path, glob, damaged):
    project = Project(tmp_path, "csv")
    project.configure(labels={"file": glob})
    project.load(matrix(tp=1))
    (tmp_path / "labels2.csv").write_text(damaged)
    assert "labels2.csv" in project.run(exits=1).stderr


def test_a_parquet_file_without_a_column_is_named(tmp_path):
    project = Project(tmp_path, "parquet")
    project.configure(labels={"file": "labels*.parquet"})
    project.load(matrix(tp=1))
    project.write("labels2", {"id": [7], "verdict": 1, "labelled_at": at()})
    assert "labels2.parquet" in project.run(exits=1).stderr


def test_a_duckdb_database(project):
    with duckdb.connect(project.folder / "lake.duckdb") as lake:
        lake.execute("CREATE SCHEMA ml")
        lake.from_df(pd.DataFrame(matrix(1, 2, 3, 4))).create("ml.log")
    project.url = "duckdb:///lake.duckdb"
    project.configure(predictions={"table": "ml.log"}, labels={"table": "ml.log"})
    project.run()
    assert cells(project.total()) == (1, 2, 3, 4)


def test_a_missing_column_is_named(each_source):
    each_source.configure(labels={"time": "labeled_at"})
    each_source.load(matrix(tp=1))
    said = each_source.run(exits=1).stderr
    assert "labels.time: " in said
    assert "has no column 'labeled_at'; did you mean 'labelled_at'?" in said.lower()


@pytest.mark.parametrize(
    ("kind", "call"), [("postgres", "nextval('s')"), ("mariadb", "nextval(s)")]
)
def test_a_server_is_opened_read_only(on, kind, call):
    project = on(kind)
    project.load(matrix(tp=1))
    project.sql("CREATE SEQUENCE s")
    query = f"SELECT {call} AS id, time, predicted FROM predictions"
    project.configure(predictions={"table": None, "query": query})
    assert "read only transaction" in project.run(exits=1).stderr.lower().replace("-", " ")


def test_a_mariadb_password_may_hold_any_letter(on):
    project = on("mariadb")
    project.load(matrix(tp=1))
    project.sql("GRANT SELECT ON *.* TO reader@localhost IDENTIFIED BY 'żółć'")
    project.url = project.url.replace("root@", "reader:żółć@")
    project.configure()
    project.run()
    assert project.total()["tp"] == 1


def test_a_slow_statement_is_cancelled(each_database):
    each_database.load(matrix(tp=1))
    each_database.write("n", {"i": range(300)})
    never = f"a.i * b.i + c.i * d.i = {2 * 299**2 - 1}"
    endless = f"SELECT p.* FROM predictions p, n a, n b, n c, n d WHERE {never}"
    each_database.configure(
        predictions={"table": None, "query": endless},
        timeout="1s" if each_database.kind == "trino" else "0.3s",
    )
    assert "statement timeout" in each_database.run(exits=1).stderr

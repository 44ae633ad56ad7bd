"""A path into a column of JSON gives what a column of its own would, on every kind of source."""

import json

import duckdb
import numpy as np
import pandas as pd
import pytest
from project import COPIED, FILES, MYSQLS, SOURCES, Project, at, cells
from sklearn.metrics import confusion_matrix

import afterscore
from monitor.config import load
from monitor.core import scans

_rng, N = np.random.default_rng(0), 120
FLAT = pd.DataFrame(
    {
        "id": range(N),
        "time": [at(i % 3, 10) for i in range(N)],
        "score": _rng.integers(1, 100, N) / 100,
        "label": _rng.random(N) < 0.4,
        "age": np.where(_rng.random(N) < 0.3, np.nan, _rng.integers(1, 99, N) + 0.5),
        "vpn": _rng.random(N) < 0.5,
        "country": _rng.choice(["GB", "gb", "Côte", None], N),
    }
)
FEATURES = ["doc.age", "doc.user.vpn", "doc.user.country"]
KEYS = {"predicted": None, "score": "doc.p[1]", "segments": "doc.user.country"}
JSON_TYPES = {
    "postgres": ["composite", "json", "jsonb"],
    "portable": ["json", "jsonb"],
    **{kind: ["json"] for kind in MYSQLS},
    "duckdb": ["json", "variant", "struct"],
    "trino": ["json", "row"],
}
STRUCT = "STRUCT(p FLOAT[], age DOUBLE, user STRUCT(vpn BOOLEAN, country TEXT))"
ROW = 'ROW(p ARRAY(REAL), age DOUBLE, "user" ROW(vpn BOOLEAN, country VARCHAR))'


def documents(flat=FLAT):
    """A missing value is null in one row, and a missing key in the next."""
    found = []
    for row in flat.astype(object).where(flat.notna(), None).itertuples():
        user = {"vpn": row.vpn, "country": row.country}
        doc = {"p": [1 - row.score, row.score], "age": row.age, "user": user}
        found.append({k: v for k, v in doc.items() if v is not None or row.id % 2})
    return found


def write(project, name, frame, type_="text"):
    """Writes a table whose column `doc` has a type."""
    frame = frame.assign(doc=[x if x is None or str(x) == x else json.dumps(x) for x in frame.doc])
    if project.kind == "duckdb":
        doc = {"text": "doc", "struct": f"from_json(doc, '\"{STRUCT}\"')"}.get(
            type_, f"doc::JSON::{type_}"
        )
        with duckdb.connect() as database:
            database.register("frame", frame)
            database.execute(
                f"ATTACH '{project.folder}/source.duckdb' AS db (STORAGE_VERSION 'latest');"
                f"CREATE OR REPLACE TABLE db.{name} AS SELECT * REPLACE ({doc} AS doc) FROM frame"
            )
    elif type_ == "text":
        project.write(name, frame)
    elif type_ == "composite":
        project.write(name, frame)
        project.sql(
            "CREATE TYPE person AS (vpn boolean, country text)",
            'CREATE TYPE reply AS (p real[], age float, "user" person)',
            f"ALTER TABLE {name} ALTER doc TYPE reply "
            "USING json_populate_record(NULL::reply, doc::json)",
        )
    elif project.kind == "trino":
        project.write("texts", frame)
        doc = "json_parse(doc)" if type_ == "json" else f"CAST(json_parse(doc) AS {ROW})"
        project.sql(f"CREATE TABLE {name} AS SELECT id, time, {doc} AS doc FROM texts")
    else:
        project.write(name, frame)
        change = f"ALTER doc TYPE {type_} USING doc::{type_}"
        project.sql(f"ALTER TABLE {name} {'MODIFY doc JSON' if project.kind in MYSQLS else change}")


def load_rows(project, flat=FLAT, type_="text", **keys):
    write(project, "predictions", flat[["id", "time"]].assign(doc=documents(flat)), type_)
    write(project, "labels", flat[["id", "label"]].assign(labelled_at=at(4), doc="{}"))
    project.configure(KEYS | keys, threshold=0.5)


def expected(flat=FLAT):
    return tuple(confusion_matrix(flat["label"], flat["score"] >= 0.5, labels=[0, 1]).ravel())


def slow_if(kind, *values):
    marks = [pytest.mark.slow] * (kind in ("mariadb", "csv", *COPIED))
    return pytest.param(kind, *values, marks=marks)


@pytest.fixture
def any_source(on, tmp_path):
    duck = "duckdb", f"duckdb:///{tmp_path}/source.duckdb"
    return lambda kind: Project(tmp_path, *duck) if kind == "duckdb" else on(kind)


@pytest.fixture(scope="module")
def of_plain_columns(tmp_path_factory):
    """The features' histograms, where each is a column of its own."""
    project = Project(tmp_path_factory.mktemp("plain"), "parquet")
    load_rows(project)
    names = dict(zip(["age", "vpn", "country", "score"], [*FEATURES, "doc.p[1]"], strict=True))
    write(project, "predictions", FLAT.rename(columns=names).assign(doc='{"age": 1}'))
    project.configure(KEYS | {"features": FEATURES}, threshold=0.5)
    project.run()
    return project.summary("features")


@pytest.mark.parametrize(
    ("kind", "type_"),
    [slow_if(k, t) for k in (*SOURCES, "duckdb") for t in ("text", *JSON_TYPES.get(k, ()))],
)
def test_scores_segments_features_and_cases(any_source, of_plain_columns, kind, type_):
    project = any_source(kind)
    load_rows(project, type_=type_, features=FEATURES)
    project.run()
    countries = FLAT.groupby(FLAT["country"].fillna("(none)"))
    found = project.show("all", "--segment", "doc.user.country")
    assert {w["segment"]: cells(w) for w in found} == {c: expected(own) for c, own in countries}
    pd.testing.assert_frame_equal(project.summary("features"), of_plain_columns, atol=1e-4)

    listed = pd.DataFrame(project.listed("cases", "m", "--cell", "fp"))
    listed = listed.set_index(listed["id"].astype(int)).sort_index()
    wrong = FLAT[(FLAT["score"] >= 0.5) & ~FLAT["label"]]
    np.testing.assert_array_equal(listed["doc.age"].astype(float), wrong["age"])
    assert listed["doc.user.vpn"].tolist() == [str(vpn).lower() for vpn in wrong["vpn"]]


@pytest.mark.parametrize("is_large", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_ids_times_and_labels_may_be_paths_too(each_source, monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr(scans, "SMALL_SOURCE", 10)
    made = [{"id": r.id, "at": str(r.time), "score": r.score} for r in FLAT.itertuples()]
    told = [{"id": r.id, "at": str(at(4 + r.id // 100)), "is": r.label} for r in FLAT.itertuples()]
    keys = {"id": "doc.id", "time": "doc.at"}
    each_source.configure(
        keys | {"predicted": None, "score": "doc.score"}, keys | {"label": "doc.is"}, threshold=0.5
    )
    bad = [None, "{broken", '{"id": 1, "at": "2025-03-08 10:00", "is": true']
    write(each_source, "predictions", pd.DataFrame({"n": 0, "doc": made + bad}))
    for labels, now in ((100, at(4, 12)), (N, at(5, 12))):
        write(each_source, "labels", pd.DataFrame({"n": 0, "doc": told[:labels] + bad}))
        each_source.run(now)
        assert cells(each_source.total()) == expected(FLAT[:labels])


def test_a_change_to_a_value_is_seen_and_one_to_another_key_is_not(each_source):
    load_rows(each_source)
    each_source.run()
    load_rows(each_source, FLAT.assign(age=1.0))
    assert "rows_changed" not in each_source.run().stderr
    load_rows(each_source, changed := FLAT.assign(score=1.01 - FLAT["score"]))
    assert "rows_changed" in each_source.run().stderr
    assert cells(each_source.total()) == expected(changed)


def test_a_column_with_a_dot_in_its_name_wins(each_source):
    load_rows(each_source, segments="doc.age")
    rows = FLAT[["id", "time"]].assign(doc=documents(), **{"doc.age": "own"})
    write(each_source, "predictions", rows)
    each_source.run()
    assert [w["segment"] for w in each_source.show("all", "--segment", "doc.age")] == ["own"]


@pytest.mark.parametrize("kind", [slow_if(k) for k in (*SOURCES, "duckdb")])
def test_any_text_may_be_a_key(any_source, kind):
    project, key = any_source(kind), "it's \"%(x)s\" \\ :x $1 ?'); --"
    load_rows(project, segments=f"doc.{key}")
    docs = [doc | {key: "found"} for doc in documents()]
    write(project, "predictions", FLAT[["id", "time"]].assign(doc=docs))
    project.run()
    assert [w["segment"] for w in project.show("all", "--segment", f"doc.{key}")] == ["found"]


@pytest.mark.parametrize(("kind", "type_"), [("postgres", "jsonb"), ("duckdb", "struct")])
def test_paths_into_a_database_beside_a_file_of_labels(any_source, kind, type_):
    project = any_source(kind)
    load_rows(project, type_=type_)
    told = [json.dumps({"fraud": label}) for label in FLAT["label"]]
    FLAT[["id"]].assign(doc=told).to_csv(project.folder / "told.csv")
    labels = {"table": None, "file": "told.csv", "time": None, "label": "doc.fraud"}
    project.configure(KEYS, labels, threshold=0.5)
    project.run()
    assert cells(project.total()) == expected()


def test_a_path_that_no_row_has_is_named(each_source):
    load_rows(each_source)
    for path in ("doc.p[2]", "doc.Age"):
        each_source.configure(KEYS | {"features": [path]}, threshold=0.5)
        assert f"has a value at {path!r}; arrays count from 0" in each_source.run(exits=1).stderr
    each_source.configure(KEYS | {"features": ["dok.age"]}, threshold=0.5)
    assert "has no column 'dok.age'" in each_source.run(exits=1).stderr


@pytest.mark.parametrize(
    ("kind", "type_"), [slow_if(k, JSON_TYPES.get(k, ["text"])[-1]) for k in (*SOURCES, "duckdb")]
)
def test_init_sees_inside_json(any_source, kind, type_):
    project = any_source(kind)
    load_rows(project, type_=type_)
    model = load(project.path).model("m")
    project.path.unlink()
    where = (
        [model.predictions.file, model.feeds[0].file]
        if kind in FILES
        else [project.model["source"]]
    )
    options = ["--yes", "--score", "doc.p[1]", "--threshold", 0.5, "--unlabelled", "sampled"]
    if kind == "redshift":  # its driver lists tables from a catalog that PostgreSQL lacks
        options += ["--predictions", "predictions", "--labels", "labels"]
    project.command("init", *where, *options, "--maturity", "7d")
    [written] = load(project.path).models.values()
    assert written.predictions.score == "doc.p[1]"
    column = "DOC" if kind == "snowflake" else "doc"  # as the database spells it
    assert f"{column}.user.country" in written.predictions.segments


@pytest.mark.parametrize("as_cell", [json.dumps, lambda x: x | {"p": np.array(x["p"], np.float32)}])
def test_dataframes_with_dicts_or_text_in_their_cells(as_cell):
    frame = FLAT[["id", "time", "label"]].assign(doc=list(map(as_cell, documents())))
    frame.loc[N] = {"id": N, "time": at(), "label": True, "doc": None}
    labels = {"id": "id", "label": "label", "complete": True, "unlabelled": "sampled"}
    keys = {"id": "id", "time": "time", "score": "doc.p[1]", "segments": "doc.user.vpn"}
    model = {"predictions": keys, "labels": labels, "threshold": 0.5}
    found = afterscore.evaluate(frame, frame, model, by="all", segment="doc.user.vpn")
    by_value = {
        row["segment"]: cells(row) for _, row in found.iterrows() if row["segment"] != "(none)"
    }
    assert by_value == {str(vpn).lower(): expected(own) for vpn, own in FLAT.groupby("vpn")}
    keys["segments"] = "doc.user.VPN"
    with pytest.raises(afterscore.AfterscoreError, match=r"has a value at 'doc\.user\.VPN'"):
        afterscore.evaluate(frame, frame, model)

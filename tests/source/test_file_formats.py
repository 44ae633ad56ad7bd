"""Folders of parts, JSON Lines, nested data, Delta tables and queries over files."""

import json
import sys

import duckdb
import pandas as pd
import pytest
from deltalake import DeltaTable, write_deltalake
from project import Project, arrow, at, cells, pick
from small_files import LABELS, MATRIX, PREDICTIONS, SCORES, read, save


@pytest.fixture
def files(tmp_path):
    project = Project(tmp_path, "csv")
    project.write("labels", LABELS)
    return project


def by_segment(project, column):
    return {w["segment"]: w["predictions"] for w in project.show("all", "--segment", column)}


@pytest.mark.parametrize(
    ("suffix", "file"),
    [
        ("csv", "out"),
        ("csv.gz", "out/"),
        ("snappy.parquet", "out"),
        ("jsonl", "out/**/*"),
        ("json.gz", "o*"),
    ],
)
def test_a_folder_of_parts_among_its_writers_leftovers(files, suffix, file):
    def part(name, frame):
        save(files, f"out/{name}.{suffix}", frame.to_dict("records") if "json" in suffix else frame)

    part("shop=a%2Fb/part-0", PREDICTIONS[:0])
    part("shop=a%2Fb/part-1", PREDICTIONS[:4])
    part("shop=__HIVE_DEFAULT_PARTITION__/part-0", PREDICTIONS[4:])
    part("_temporary/part-9", PREDICTIONS.assign(id=99))
    (files.folder / f"out/a.{suffix}").touch()
    for leftover in ("_SUCCESS", ".part-1.crc"):
        save(files, f"out/{leftover}", "no rows")
    assert read(files, file, segments="shop") == MATRIX
    assert by_segment(files, "shop") == {"a/b": 4, "(none)": 2}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_folder_named_like_a_partition_overwrites_no_column(files, suffix):
    save(files, f"shop=all/v=2/log.{suffix}", PREDICTIONS.assign(shop=list("aabbbb")))
    keys = {"segments": "shop", "model_version": "v", "where": "v > 1"}
    assert read(files, f"shop=all/v=2/*.{suffix}", **keys) == MATRIX
    assert by_segment(files, "shop") == {"a": 2, "b": 4}


def test_an_empty_parquet_part_may_have_other_columns_or_none(files):
    save(files, "out/b.parquet", PREDICTIONS)
    save(files, "out/a.parquet", pd.DataFrame({"other": [1]})[:0])
    # What pandas.DataFrame().to_parquet() writes, less its metadata.
    footer = bytes.fromhex("1504191c35001806736368656d611500001600190c00")
    (files.folder / "out/c.parquet").write_bytes(
        b"PAR1" + footer + len(footer).to_bytes(4, "little") + b"PAR1"
    )
    assert read(files, "out") == MATRIX


def test_null_markers_are_missing_values_unless_they_can_be_meant(files):
    save(files, "log.csv", PREDICTIONS.assign(country=[r"\N", "NULL", "NA", "", "null", "FR"]))
    save(files, "labels.csv", LABELS.assign(label=[0, r"\N", "NA", "NULL", "nan", 1]))
    assert read(files, "log.csv", segments="country") == (1, 0, 0, 1)
    assert pick(files.total(), "pending", "invalid") == (4, 0)
    assert by_segment(files, "country") == {"(none)": 4, "NA": 1, "FR": 1}

    save(files, "labels.csv", LABELS.assign(label=["NA", "NULL"] * 3, predicted="NA", time=at()))
    files.configure({"file": "labels.csv"}, classes=["NA", "NULL"], positive="NA")
    files.command("adopt", "m")
    files.run()
    assert cells(files.total()) == (0, 3, 0, 3)


@pytest.mark.parametrize(
    "where",
    [
        "amount > fee",
        '"amount" BETWEEN 9.5 AND 100',
        "amount NOT IN (9, 2) AND note != 'amount > 1'",
        "time >= '2025-03-03 12:00:00'",
        "time >= TIMESTAMP '2025-03-03 12:00'",
        "live != 'true'",
        "NOT live",
    ],
)
def test_where_compares_text_as_what_it_stands_for(files, where):
    columns = {"amount": [9, 2, 9, 10, 10, 100], "fee": 9, "live": [True] * 3 + [False] * 3}
    times = ["2025-03-03T10:00Z"] * 3 + ["2025-03-03T13:00Z"] * 3
    save(files, "log/part", PREDICTIONS.assign(time=times, note="-", **columns))
    save(files, "log/part_manifest", '{"entries": []}')
    assert read(files, "log", where=where) == (0, 0, 1, 2)


def test_ids_that_a_spreadsheet_has_cut_to_15_digits(files):
    ids = pd.Series(range(10**15, 10**15 + 3000, 37))
    save(files, "log.csv", pd.DataFrame({"id": ids, "time": at(), "score": 0.9}))
    told = pd.DataFrame({"id": ids // 10 * 10, "label": 1, "labelled_at": at(1)})
    save(files, "labels.csv", told)
    assert "labels.id: 'id' in" in read(files, "log.csv", exits=1)
    save(files, "labels.csv", told.assign(id=ids))
    assert read(files, "log.csv") == (0, 0, 0, len(ids))


def test_json_lines_with_nesting_and_values_of_changing_types(files):
    first = 10**19
    lines = [
        {
            "meta": {"id": first + i, "at": "2025-03-03T23:30:00-01:00", "env": "prod"},
            "out": {"p": [1 - score, score if i % 2 else f"{score}\n"]},
            "body": json.dumps({"user": {"tier": i % 2}}),
            "a.b": 7,
        }
        for i, score in enumerate(SCORES)
    ]
    save(files, "log", [*lines, {"meta": lines[0]["meta"] | {"id": 1, "env": "test"}}])
    save(files, "labels.csv", LABELS.assign(id=[str(first + i) for i in range(6)]))
    keys = {"format": "jsonl", "id": "meta.id", "time": "meta.at", "score": "out.p[1]"}
    keys |= {"segments": ["body.user.tier", "a.b"], "where": "meta.env = 'prod'"}
    assert read(files, "log", **keys) == MATRIX
    assert files.show()[0]["start"].startswith("2025-03-04")
    assert by_segment(files, "body.user.tier") == {"0": 3, "1": 3}

    assert "did you mean 'meta.id'?" in read(files, "log", exits=1, **keys | {"id": "meta.idd"})
    said = read(files, "log", exits=1, **keys | {"score": "out.p[2]"})
    assert "has a value at 'out.p[2]'; arrays count from 0" in said


def test_json_lines_with_no_labels_yet(files):
    save(files, "log.csv", PREDICTIONS)
    save(files, "labels.jsonl", "")
    read(files, "log.csv", {"file": "labels.jsonl"})
    assert files.total()["pending"] == 6


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("out/b.jsonl", '\n{"id": 1}\n{"id": ', ["out/b.jsonl", "JSON"]),
        ("out/b.jsonl", "7\n", ["must be a JSON object"]),
        ("out/b.csv", "id\n1\n", ["several formats", "a.jsonl and b.csv"]),
        ("out/.hoodie/hoodie.properties", "x", ["Hudi"]),
    ],
)
def test_a_part_that_does_not_belong_is_named(files, name, content, words):
    save(files, "out/a.jsonl", PREDICTIONS.to_dict("records"))
    save(files, name, content)
    said = read(files, "out", exits=1)
    assert all(word in said for word in words), said


@pytest.mark.parametrize(
    ("value", "path"),
    [
        ("[1 - score, score]", "p[1]"),
        ("{'Classes': [{'p': score::FLOAT}]}", "p.classes[0].p"),
        ("MAP {'fraud': score}", "p.fraud"),
        ("{'type': 1, 'size': NULL::INT, 'indices': NULL::INT[], 'values': [0, score]}", "p[1]"),
        ("{'type': 0, 'size': 2, 'indices': [1], 'values': [score]}", "p[1]"),
    ],
)
def test_paths_into_parquet(files, value, path):
    rows = duckdb.from_df(PREDICTIONS).select(f"id, time, {value} AS p")
    rows.to_parquet(str(files.folder / "log.parquet"))
    assert read(files, "log.parquet", score=path) == MATRIX


@pytest.mark.parametrize("file", ["told", "told/*/*.parquet", "told/**/*.parquet"])
def test_a_delta_table_is_read_by_its_log(files, file):
    save(files, "log.csv", PREDICTIONS)
    table = files.folder / "told"
    write_deltalake(table, arrow(LABELS.assign(label=1, labelled_at=at(2))), partition_by="label")
    assert read(files, "log.csv", {"file": file}) == (0, 0, 3, 3)
    write_deltalake(table, arrow(LABELS), mode="overwrite")
    DeltaTable(table).create_checkpoint()
    assert read(files, "log.csv", {"file": file}) == MATRIX


def test_a_delta_table_that_has_gained_a_column(files):
    table = files.folder / "log"
    write_deltalake(table, arrow(PREDICTIONS[:2]))
    later = arrow(PREDICTIONS[2:].assign(shop="a"))
    write_deltalake(table, later, mode="append", schema_mode="merge")
    assert read(files, "log", segments="shop") == MATRIX
    assert by_segment(files, "shop") == {"(none)": 2, "a": 4}


def test_a_glob_is_refused_where_the_log_may_delete_single_rows(files):
    options = {"delta.enableDeletionVectors": "true"}
    write_deltalake(files.folder / "log", arrow(PREDICTIONS), configuration=options)
    assert "set file to that folder" in read(files, "log/*.parquet", exits=1)
    assert read(files, "log") == MATRIX


@pytest.mark.parametrize(
    ("package", "file", "extra"), [("deltalake", "log", "delta"), ("s3fs", "s3://a/b.csv", "s3")]
)
def test_a_missing_driver_gets_its_install_command(files, monkeypatch, package, file, extra):
    (files.folder / "log/_delta_log").mkdir(parents=True)
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.setattr(sys.modules["fsspec.registry"], "_registry", registry := {})
    monkeypatch.setattr(sys.modules["fsspec.registry"], "registry", registry)
    assert f"pip install 'afterscore[{extra}]'" in read(files, file, exits=1)


def test_a_query_over_files_starts_at_the_configs_folder(files, tmp_path_factory, monkeypatch):
    save(files, "log.csv", PREDICTIONS.assign(score=[100 * score for score in SCORES]))
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    PREDICTIONS[:1].to_csv("log.csv")
    query = "SELECT id, time, score / 100 AS score FROM 'log.csv';"
    assert read(files, None, query=query) == MATRIX


@pytest.mark.parametrize("id_", ["1.23457E+11", "9.95279394541916E17", "995279394541916032.0"])
def test_ids_as_spreadsheets_and_other_tools_round_them(files, id_):
    save(files, "log.csv", PREDICTIONS.assign(id=[id_, *"12345"]))
    assert "lost their last digits" in read(files, "log.csv", exits=1)
    save(files, "log.csv", PREDICTIONS.assign(id=["12e45", "1.0", *"2345"]))
    assert read(files, "log.csv") == (1, 1, 1, 2)

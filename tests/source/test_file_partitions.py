"""A `where` on a `name=value` folder leaves the other files unopened."""

from datetime import date

import pandas as pd
import pytest
from deltalake import DeltaTable, write_deltalake
from project import Project, arrow, at
from small_files import LABELS, MATRIX, PREDICTIONS, read, save

from monitor.source.loading.files import FileLoader


@pytest.fixture
def files(tmp_path):
    project = Project(tmp_path, "csv")
    project.write("labels", LABELS)
    return project


def part(project, name, frame):
    save(project, name, frame.to_dict("records") if "json" in name else frame)


def forbid_loading(monkeypatch):
    monkeypatch.setattr(FileLoader, "_load", lambda *_: pytest.fail("it loaded a table"))


@pytest.mark.parametrize(
    ("suffix", "where"),
    [
        ("csv", "shop = 'a'"),
        ("csv.gz", "v > 9 AND score > 0"),
        ("jsonl", "(SHOP IN ('a', 'z') AND id >= 0) OR (v = 3 AND score < 0)"),
        ("parquet", "NOT (shop != 'a') -- ours"),
    ],
)
def test_other_partitions_are_not_opened(files, monkeypatch, suffix, where):
    part(files, f"log/shop=a/v=10/x.{suffix}", PREDICTIONS[:3])
    part(files, f"log/shop=a/v=11/x.{suffix}", PREDICTIONS[3:])
    for folder in ("shop=A/v=2", "shop=__HIVE_DEFAULT_PARTITION__/v=NULL"):
        (files.folder / "log" / folder).mkdir(parents=True)
        (files.folder / "log" / folder / f"x.{suffix}").write_bytes(b"\xff unreadable")
    assert read(files, "log", where=where) == MATRIX

    forbid_loading(monkeypatch)
    (files.folder / f"log/shop=A/v=2/x.{suffix}").write_bytes(b"\xff changed")
    (files.folder / f"log/shop=A/v=2/y.{suffix}").write_bytes(b"\xff new")
    assert read(files, "log", where=where) == MATRIX


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_files_own_column_counts_and_not_its_folder(files, suffix):
    part(files, f"log/shop=a/x.{suffix}", PREDICTIONS[:3].assign(shop="a"))
    part(files, f"log/shop=b/x.{suffix}", PREDICTIONS[3:].assign(shop="a"))
    assert read(files, "log", where="shop = 'a'") == MATRIX


def test_json_lines_without_a_key_get_their_folders_value_though_others_have_the_key(files):
    part(files, "log/shop=a/old.jsonl", PREDICTIONS[:3])
    part(files, "log/shop=a/with_key.jsonl", PREDICTIONS[3:].assign(shop="a"))
    assert read(files, "log", where="shop = 'a'", segments=["shop"]) == MATRIX


def test_a_key_that_only_late_json_lines_have_counts_and_not_their_folder(files):
    others = pd.DataFrame({"id": range(100, 3100), "time": at(), "score": 0.5})
    lines = [*others.to_dict("records"), *PREDICTIONS.assign(shop="a").to_dict("records")]
    save(files, "log/shop=b/x.jsonl", lines)
    assert read(files, "log", where="shop = 'a'") == MATRIX


def test_a_label_that_is_null_does_not_get_its_folders_value(files):
    part(files, "log/x.csv", PREDICTIONS)
    labels = LABELS.to_dict("records")
    save(files, "told/label=1/x.jsonl", [labels[0] | {"label": None}, *labels[1:]])
    assert read(files, "log", {"file": "told"}) == (1, 1, 1, 2)


@pytest.mark.parametrize("where", ["shop = 'a' OR score > 0", "NOT (shop = 'b' AND score < 0)"])
def test_a_condition_that_other_partitions_may_pass(files, where):
    part(files, "log/shop=a/x.csv", PREDICTIONS[:3])
    part(files, "log/shop=b/x.csv", PREDICTIONS[3:])
    assert read(files, "log", where=where) == MATRIX


def test_no_partition_passes_yet(files):
    part(files, "log/shop=b/x.csv", PREDICTIONS)
    part(files, "log/shop=c/x.csv", PREDICTIONS)
    files.configure({"file": "log", "predicted": None, "score": "score", "where": "shop = 'a'"})
    assert "0 predictions" in files.run().output
    part(files, "log/shop=a/x.csv", PREDICTIONS)
    assert read(files, "log", where="shop = 'a'") == MATRIX


def test_a_folder_that_a_condition_cannot_read_fails_the_pass(files):
    part(files, "log/v=2/x.csv", PREDICTIONS)
    part(files, "log/v=old/x.csv", PREDICTIONS)
    assert "'old'" in read(files, "log", where="v > 1", exits=1)


@pytest.mark.parametrize(
    ("ours", "other", "where"),
    [
        ("it's", "b", "part = 'it''s'"),
        (10, 9, "part > 9"),
        (date(2025, 3, 3), date(2024, 1, 1), "year(part) = 2025"),
    ],
)
def test_partitions_of_a_delta_table(files, monkeypatch, ours, other, where):
    table = files.folder / "log"
    rows = pd.concat([PREDICTIONS.assign(part=ours), PREDICTIONS.assign(part=other)])
    write_deltalake(table, arrow(rows), partition_by="part")
    [unwanted] = (uri for uri in DeltaTable(table).file_uris() if f"part={other}/" in uri)
    save(files, unwanted, "unreadable")
    assert read(files, "log", where=where) == MATRIX

    forbid_loading(monkeypatch)
    write_deltalake(table, arrow(rows[6:]), mode="append")
    assert read(files, "log", where=where) == MATRIX

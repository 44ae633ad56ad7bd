"""Globs whose files do not all have the same columns, or the same types."""

import duckdb
import pytest
from project import Project, at, cells, pick

LONG_ID = 2**60 + 1
PLAIN = {"id": "1", "time": "TIMESTAMP '2025-03-03 10:00'", "score": "0.1::DOUBLE", "shop": "7"}


def write(project, name, columns):
    selected = ", ".join(f'{sql} AS "{column}"' for column, sql in columns.items() if sql)
    duckdb.sql(f"COPY (SELECT {selected}) TO '{project.folder / name}'")


def with_parts(folder, *parts, kind="parquet"):
    """Each part is one prediction. The first is of a negative, and the second of a positive."""
    project = Project(folder, kind)
    for name, part in zip(("part[a]", "part[b]"), parts, strict=True):
        write(project, f"{name}.{kind}", part)
    project.write("labels", {"id": [1, LONG_ID], "label": [0, 1], "labelled_at": at(1)})
    columns = {"file": f"part*.{kind}", "predicted": None, "score": "score", "segments": "shop"}
    project.configure(columns, threshold=0.7)
    return project


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"score": "0"}, {}),
        ({"score": "false::INT"}, {"score": "'0.7'"}),
        ({}, {"score": "0.7::FLOAT"}),
        ({"score": "0.1::FLOAT"}, {}),
        ({"score": "0::DECIMAL(1, 0)"}, {"score": "0.7::DECIMAL(2, 1)"}),
        ({"id": "1::DOUBLE"}, {}),
        ({"id": "'1.0'"}, {}),
        ({"time": "DATE '2025-03-03'"}, {}),
        ({"time": "'2025-03-03T10:00Z'"}, {"time": "TIMESTAMPTZ '2025-03-03 20:00+09'"}),
        ({"shop": "7::DOUBLE"}, {"extra": "[1, 2]"}),
        ({"shop": None, "SHOP": "7"}, {}),
    ],
)
def test_no_file_is_cast_to_the_types_of_another(tmp_path, first, second):
    later = PLAIN | {"id": LONG_ID, "time": "TIMESTAMP '2025-03-03 11:00'", "score": "0.7::DOUBLE"}
    project = with_parts(tmp_path, PLAIN | first, later | second)
    project.run()
    assert cells(project.show("hour")[-1]) == (0, 0, 0, 1)
    total = project.total("--segment", "shop")
    assert (total["segment"], cells(total)) == ("7", (1, 0, 0, 1))
    assert "read_parquet" in project.command("check", "--sql").stdout


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_columns_are_matched_by_name(tmp_path, kind):
    later = dict(reversed((PLAIN | {"id": LONG_ID, "score": "0.9::DOUBLE"}).items()))
    project = with_parts(tmp_path, PLAIN | {"shop": "NULL"}, later, kind=kind)
    project.run()
    found = [pick(w, "segment", "tn", "tp") for w in project.show("all", "--segment", "shop")]
    assert found == [("(none)", 1, 0), ("7", 0, 1)]


def test_a_file_that_lacks_a_column_is_named(tmp_path):
    project = with_parts(tmp_path, PLAIN, PLAIN | {"score": None})
    assert "part[b].parquet has no column 'score'" in project.run(exits=1).stderr

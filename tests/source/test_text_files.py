"""CSV and JSON Lines whose first lines are regular, and whose later ones may not be."""

import gzip
import json

import pytest
from project import Project, at
from small_files import LABELS, read, save

from monitor.source.loading import text_files

MANY = 5000
HEADER = "id,time,score,note\n"
LINES = "".join(f"{100 + i},2025-03-03 10:00,0.1,a\n" for i in range(MANY))
LAST = "5,2025-03-03 10:00,0.9,b"


@pytest.fixture
def files(tmp_path):
    project = Project(tmp_path, "csv")
    project.write("labels", LABELS)
    return project


def objects(last, **usual):
    rows = [{"id": 100 + i, "time": at(), "score": 0.1} | usual for i in range(3000)]
    return [*rows, {"id": 5, "time": at(), "score": 0.9} | last]


def by_segment(project, column):
    return {w["segment"]: w["predictions"] for w in project.show("all", "--segment", column)}


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_regular_file_is_read_where_it_is(files, monkeypatch, end):
    monkeypatch.setattr(text_files, "scratch_folder", lambda: pytest.fail("it made a copy"))
    save(files, "log.csv", f"\ufeff{HEADER}\n{LAST}\n".replace("\n", end))
    line = json.dumps({"id": 5, "label": 1, "labelled_at": "2025-03-04"})
    save(files, "told.jsonl", f"\ufeff{line}\n \n".replace("\n", end.replace("\r", "\r\n")))
    assert read(files, "log.csv", {"file": "told.jsonl"}) == (0, 0, 0, 1)


@pytest.mark.parametrize("rest", [f"{LAST}\r\n", f" \t\n{LAST}\n\xa0", f",,,\n{LAST}\r"])
@pytest.mark.parametrize("name", ["log.csv", "log.csv.gz"])
def test_irregular_lines_far_down(files, name, rest):
    save(files, name, HEADER + LINES + rest)
    files.write("labels", LABELS[5:])
    assert read(files, name) == (0, 0, 0, 1)
    assert files.total()["predictions"] == MANY + 1
    assert not any(files.gauges("skipped_rows"))


@pytest.mark.parametrize(
    ("lines", "bad", "said"),
    [
        (MANY, b"5,2025-03-03 10:00,0.9,M\xfcnchen\n", "log.csv is not UTF-8 text"),
        (MANY, b"5,6\n", f"log.csv: Invalid Input Error: CSV Error on Line: {MANY + 2}"),
        (100, b"5,2025-03-03 10:00\n", "log.csv does not split into columns"),
    ],
)
def test_a_bad_line_far_down_is_explained(files, lines, bad, said):
    good = "".join(LINES.splitlines(keepends=True)[:lines])
    (files.folder / "log.csv").write_bytes((HEADER + good).encode() + bad + LAST.encode())
    assert said in read(files, "log.csv", exits=1)


def test_files_with_one_title_and_other_headers(files):
    save(files, "log/a.csv", f"Predictions\n{HEADER}{LAST}\n")
    save(files, "log/b.csv", "Predictions\nscore,time,id,note\n0.1,2025-03-03 10:00,0,a\n")
    assert read(files, "log") == (1, 0, 0, 1)


def test_a_line_of_spaces_in_a_file_of_one_column_is_no_label(files):
    save(files, "log.csv", HEADER + LAST)
    save(files, "labels.csv", "id\n5\n  \n")
    labels = {"label": None, "time": None, "unlabelled": "negative"}
    assert read(files, "log.csv", labels) == (0, 0, 0, 1)
    assert not any(files.gauges("skipped_rows"))


def test_compressed_and_plain_files_in_one_folder(files):
    save(files, "log/a.csv", HEADER + LAST)
    (files.folder / "log/b.csv.gz").write_bytes(gzip.compress(f"{HEADER}0{LAST[1:]}".encode()))
    assert read(files, "log") == (0, 1, 0, 1)


@pytest.mark.parametrize(
    ("usual", "last", "path"),
    [
        ({}, {"shop": "x"}, "shop"),
        ({"meta": {"a": 1}}, {"meta": {"shop": "x"}}, "meta.shop"),
        ({"meta": None}, {"meta": {"shop": "x"}}, "meta.shop"),
        ({"meta": {"shop": None}}, {"meta": '{"shop": "x"}'}, "meta.shop"),
    ],
)
def test_a_key_that_first_appears_far_down(files, usual, last, path):
    save(files, "log.jsonl", objects(last, **usual))
    assert read(files, "log.jsonl", segments=path) == (0, 0, 0, 1)
    assert by_segment(files, path) == {"(none)": 3000, "x": 1}


def test_a_condition_on_a_key_that_first_appears_far_down(files):
    save(files, "log.jsonl", objects({"env": "prod"}))
    assert read(files, "log.jsonl", where="env = 'prod'") == (0, 0, 0, 1)
    assert files.total()["predictions"] == 1

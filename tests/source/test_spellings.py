"""Times, numbers and bytes as spreadsheets and other programs write them."""

from datetime import UTC

import pandas as pd
import pytest
from project import at, cells, matrix
from small_files import LABELS, MATRIX, PREDICTIONS, read, save

from monitor.core import scans

MIDNIGHT = int(at(1).replace(tzinfo=UTC).timestamp()) * 10**9
SERIAL = 45719  # 3 March 2025


def by_day(project):
    return {window["start"][:10]: window["predictions"] for window in project.show()}


def timed(project, times, **keys):
    project.write("predictions", {"id": range(len(times)), "time": times, "predicted": 1})
    project.write("labels", LABELS[:1])
    project.configure(**keys)


@pytest.mark.parametrize("written", [int, str])
def test_nanoseconds_stay_in_their_day(each_source, monkeypatch, written):
    monkeypatch.setattr(scans, "SMALL_SOURCE", 0)
    times = [written(MIDNIGHT + n) for n in (-1000, -1, 0, 1, 2)]
    timed(each_source, times, predictions={"time_format": "epoch_nanos"})
    for day in (2, 3):
        each_source.run(at(day))
        assert by_day(each_source) == {"2025-03-03": 2, "2025-03-04": 3}


@pytest.mark.parametrize("written", [float, lambda days: str(days).replace(".", ",")])
def test_a_spreadsheets_days_are_wall_times_or_dates(each_source, monkeypatch, written):
    monkeypatch.setattr(scans, "SMALL_SOURCE", 0)
    # 08:59:59 and 09:00 in Tokyo are on either side of midnight in UTC.
    times = [written(SERIAL + days) for days in (0.0, 1.374988426, 1.37499999999, 1.9)]
    keys = {"time_format": "excel_days", "timezone": "Asia/Tokyo"}
    timed(each_source, times, predictions=keys)
    for day in (2, 3):
        each_source.run(at(day))
        assert by_day(each_source) == {"2025-03-03": 2, "2025-03-04": 2}


@pytest.mark.parametrize(
    ("time", "name"),
    [(MIDNIGHT, "epoch_nanos"), (45719.5, "excel_days"), ("3/4/2025", "'%d/%m/%Y' or '%m/%d/%Y'")],
)
def test_unreadable_times_name_the_format_that_fits(project, time, name):
    timed(project, [time])
    assert f"Set predictions.time_format to {name}" in project.run(exits=1).stderr


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16"])
def test_a_file_in_another_encoding(on, encoding):
    files = on("csv")
    files.write("labels", LABELS)
    PREDICTIONS.assign(shop="Café €").to_csv(files.folder / "log.csv", sep=";", encoding=encoding)
    assert "Set its table's encoding" in read(files, "log.csv", segments="shop", exits=1)
    assert read(files, "log.csv", segments="shop", encoding=encoding) == MATRIX
    assert "Café €" in str(files.total("--segment", "shop").values())
    assert "no text encoding" in read(files, "log.csv", encoding="base64", exits=2)


@pytest.mark.parametrize(
    ("decimal", "texts", "total"),
    [
        (None, ["12,5", "0,125", "1234,375", "3.5"], 1250.5),
        (",", ["1,125", "1.000", "2\N{NO-BREAK SPACE}000,5", "0.375"], 3002),
        (".", ["1,125", "1.500", "1,000,000.5"], 1_001_127),
    ],
)
def test_decimal_marks(each_source, decimal, texts, total):
    each_source.load(*(matrix(fn=1, amount=text) for text in texts), matrix(tp=1, amount="1"))
    costs = {"false_positive": 1, "false_negative": "amount"}
    each_source.configure({"amount": "amount", "decimal": decimal}, costs=costs)
    each_source.run()
    assert each_source.total()["cost"] == total


def test_a_number_that_could_be_either_of_two_is_not_guessed(project):
    project.load(matrix(tp=1, amount="1,000"), matrix(tp=1, amount="2,5"))
    project.configure({"amount": "amount"})
    project.run()
    said = " ".join(project.command("check", exits=None).output.split())
    assert "has '1,000'" in said
    assert "predictions.decimal" in said


@pytest.mark.parametrize(
    ("a", "b", "total"),
    [
        (["1,125", "2,5", "1.000"], ["1.234,375"], 2238),
        (["1,125", "2.5"], ["1,125", "0,375"], 1129),
    ],
)
def test_each_file_shows_its_own_decimal_mark(on, a, b, total):
    files = on("csv")
    files.write("labels", LABELS.assign(label=1))
    missed = PREDICTIONS.assign(score=0.1)
    save(files, "log/a.csv", missed[: len(a)].assign(amount=a))
    save(files, "log/b.csv", missed[-len(b) :].assign(amount=b))
    keys = {"file": "log", "predicted": None, "score": "score", "amount": "amount"}
    files.configure(keys, costs={"false_positive": 1, "false_negative": "amount"})
    files.run()
    assert files.total()["cost"] == total


def test_a_database_is_not_taken_at_its_points_among_commas(project):
    project.load(matrix(tp=1, amount="1.000", size="1,000"), matrix(tp=1, amount="2,5", size="7"))
    project.configure({"amount": "amount"})
    assert "'1.000', which could be either of two" in project.run(exits=1).stderr
    project.configure({"features": "size"})
    assert "'1,000', which could be either of two" in project.run().stderr


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("  m:", "\tm:", "indented with a tab"),
        ("    source: ", "    source:\xa0", "no-break space"),
    ],
)
def test_odd_spaces_in_the_config_are_named(project, old, new, said):
    text = "models:\n  m:\n    source: sqlite:///source.db\n    threshold: 0.5\n"
    project.path.write_text(text.replace(old, new), encoding="utf-8")
    assert said in project.run(exits=2).stderr


def test_odd_spaces_in_a_segment_are_reported(project):
    project.load(matrix(tp=1, shop="Old Town"), matrix(tp=1, shop="Old\N{NO-BREAK SPACE}Town"))
    project.configure({"segments": "shop"})
    assert r"'Old Town' and 'Old\xa0Town'" in project.run().stderr


def test_keys_that_differ_in_letter_case(on):
    files = on("csv")
    files.write("labels", LABELS)
    lines = PREDICTIONS.to_dict("records")
    save(files, "log.jsonl", [{"ID": "x", **line, "more": {"a": 1, "A": 2}} for line in lines])
    assert read(files, "log.jsonl", segments="more.A") == MATRIX
    save(files, "log.jsonl", [*lines, {"id": 9, "time": at(), "Score": 0.5}])
    assert "'score' and 'Score', which differ only in" in read(files, "log.jsonl", exits=1)


def test_blobs_in_sqlite_are_text(project, monkeypatch):
    monkeypatch.setattr(scans, "SMALL_SOURCE", 0)
    project.write("predictions", PREDICTIONS.assign(id=lambda x: "k" + x["id"].astype(str)))
    project.write("labels", LABELS.assign(id=lambda x: "k" + x["id"].astype(str)))
    project.sql(
        "UPDATE predictions SET id = CAST(id AS BLOB), time = CAST(time AS BLOB)",
        "UPDATE labels SET label = CAST(label AS BLOB)",
    )
    project.configure({"predicted": None, "score": "score"})
    for day in (0.5, 2):
        project.run(at(day))
    assert cells(project.total()) == MATRIX


def test_infinite_times_and_padded_ids_in_a_copy(on, monkeypatch):
    monkeypatch.setattr(scans, "SMALL_SOURCE", 0)
    project = on("portable")
    endless = pd.DataFrame({"id": [8, 9], "time": at(), "score": 0.5})
    project.write("predictions", pd.concat([endless, PREDICTIONS]))
    project.write("labels", LABELS)
    project.sql(
        "UPDATE predictions SET time = '-infinity' WHERE id = 8",
        "UPDATE predictions SET time = 'infinity' WHERE id = 9",
        "ALTER TABLE predictions ALTER id TYPE char(12)",
        "ALTER TABLE labels ALTER id TYPE text",
    )
    project.configure({"predicted": None, "score": "score"})
    for day in (0.5, 2):
        project.run(at(day))
    assert cells(project.total()) == MATRIX
    assert project.gauges("skipped_rows", reason="prediction_without_time") == [2]

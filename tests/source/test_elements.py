"""`each` makes a row of every element of an array, and with no id every row is a prediction."""

import json

import duckdb
import pandas as pd
import pytest
from project import at, cells
from small_files import LABELS, MATRIX, SCORES, read, save

import afterscore
from monitor.core import scans

ITEMS = [{"key": i, "p": score} for i, score in enumerate(SCORES)]
ARRAYS = [ITEMS[:3], [], ITEMS[3:4], None, ITEMS[4:]]
LINES = [{"id": "call", "time": at(), "reply": {"items": own}, "items": own} for own in ARRAYS]
AS_TEXT = pd.DataFrame(
    {
        "time": at(),
        "items": [own if own is None else json.dumps(own) for own in ARRAYS],
        "reply": [json.dumps({"items": own}) for own in ARRAYS],
    }
)
EACH = pytest.mark.parametrize("each", ["items", "reply.items"])
NO_ID = {"id": None}
IN_THE_SAME_ROW = {"id": None, "table": "predictions"}


def keys(each):
    return {"each": each, "id": f"{each}.key", "score": f"{each}.p", "predicted": None}


@pytest.fixture
def files(on):
    project = on("csv")
    project.write("labels", LABELS)
    return project


@EACH
@pytest.mark.parametrize("name", ["log.jsonl", "log.parquet"])
def test_arrays_in_files(files, name, each):
    save(files, "log.jsonl", LINES)
    duckdb.read_json(str(files.folder / "log.jsonl")).to_parquet(str(files.folder / "log.parquet"))
    assert read(files, name, **keys(each)) == MATRIX
    assert not any(files.gauges("skipped_rows"))


def test_arrays_in_text_on_every_source(each_source):
    each_source.write("predictions", AS_TEXT)
    told = LABELS[["id", "label"]].to_dict("records")
    batches = [json.dumps(told[:2]), json.dumps(told[2:5]), json.dumps(told[5])]
    each_source.write("labels", {"told": batches, "labelled_at": at(1)})
    labels = {"each": "told", "id": "told.id", "label": "told.label"}
    each_source.configure(keys("reply.items"), labels)
    each_source.run()
    assert cells(each_source.total()) == MATRIX
    for wrong, said in (("itemz", "predictions.each: "), ("reply.itemz", "value at 'reply.itemz'")):
        each_source.configure(keys(wrong), labels)
        assert said in each_source.run(exits=1).stderr


@EACH
def test_arrays_in_frames(each):
    labels = {"id": "id", "label": "label", "complete": True, "unlabelled": "sampled"}
    model = {"predictions": keys(each) | {"time": "time"}, "labels": labels}
    found = afterscore.evaluate(pd.DataFrame(LINES), LABELS, model, "all")
    assert cells(found.iloc[0]) == MATRIX


def test_a_condition_sees_the_element(files):
    save(files, "log.jsonl", LINES)
    assert read(files, "log.jsonl", where="items.p > 0.5", **keys("items")) == (0, 1, 0, 2)


def test_a_folder_of_arrays_is_followed(files, monkeypatch):
    monkeypatch.setattr(scans, "SMALL_SOURCE", 0)
    save(files, "log/a.jsonl", LINES[:1])
    assert read(files, "log", **keys("items")) == (2, 1, 0, 0)
    save(files, "log/b.jsonl", LINES[1:2])
    save(files, "log/c.jsonl", [{"time": at(), "error": "no reply"}])
    assert read(files, "log", **keys("items")) == (2, 1, 0, 0)
    save(files, "log/b.jsonl", LINES[1:])
    assert read(files, "log", **keys("items")) == MATRIX


def alike(day, *groups):
    """Rows with no id. Each group is (how many, predicted, label, the day of the label)."""
    listed = [(at(day, 10), *row, at(told, 11)) for n, *row, told in groups for _ in range(n)]
    return pd.DataFrame(listed, columns=["time", "predicted", "label", "labelled_at"])


@pytest.mark.parametrize("small", [0, scans.SMALL_SOURCE])
def test_identical_rows_count_as_many(each_source, monkeypatch, small):
    monkeypatch.setattr(scans, "SMALL_SOURCE", small)
    first = alike(0, (3, 1, 1, 0), (2, 1, 0, 0), (4, 0, 0, 2))
    place = {} if each_source.url else {"table": None, "file": each_source.file("predictions")}
    each_source.configure(NO_ID, IN_THE_SAME_ROW | place)
    each_source.write("predictions", first)
    each_source.run(at(1))
    assert cells(each_source.total()) == (0, 2, 0, 3)
    each_source.write("predictions", pd.concat([first, alike(2, (2, 0, 1, 2), (2, 1, 1, 2))]))
    each_source.run(at(3))
    assert cells(each_source.total()) == (4, 2, 2, 5)
    assert not any(each_source.gauges("skipped_rows"))
    if small:
        assert [case["id"] for case in each_source.listed("cases", "m", "--cell", "fp")] == [
            None
        ] * 2
        assert each_source.listed("backtest", "m", "--as-of", at(3).isoformat()) == []
        each_source.command("check")


def test_a_folder_with_no_id_is_followed(files, monkeypatch):
    monkeypatch.setattr(scans, "SMALL_SOURCE", 0)
    files.configure(NO_ID | {"file": "log"}, NO_ID | {"file": "log"})
    steps = [
        ("a", alike(0, (3, 1, 1, 0), (2, 0, 0, 3)), (0, 0, 0, 3)),
        ("b", alike(0, (2, 1, 0, 0)), (0, 2, 0, 3)),
        ("c", alike(1, (1, 0, 1, 1)), (2, 2, 1, 3)),
        ("b", alike(0, (2, 1, 0, 0), (3, 1, 1, 0)), (2, 2, 1, 6)),
    ]
    for day, (name, content, expected) in enumerate(steps, 2):
        save(files, f"log/{name}.csv", content)
        files.run(at(day))
        assert cells(files.total()) == expected
        assert not any(files.gauges("skipped_rows", reason="label_without_prediction"))


@pytest.mark.parametrize("kind", ["sqlite", "csv"])
def test_feeds_in_the_columns_of_one_table(on, kind):
    project = on(kind)
    table = alike(0, (3, 1, 1, 0), (2, 0, 0, 0)).assign(appeal=[0, None, None, None, 1])
    project.write("predictions", table)
    place = IN_THE_SAME_ROW if project.url else NO_ID | {"file": "predictions.csv"}
    feeds = [place | {"name": name, "label": name} for name in ("label", "appeal")]
    project.configure(NO_ID, feeds)
    project.run()
    assert cells(project.total()) == (1, 1, 1, 2)


def test_a_duckdb_file_with_arrays_and_no_id(project):
    path = project.folder / "log.duckdb"
    items = [{"p": p, "y": y} for p, y in zip(SCORES, LABELS["label"], strict=True)]
    with duckdb.connect(path) as database:
        database.execute("CREATE TABLE log AS SELECT ? AS time, ? AS items", [at(), items])
    place = NO_ID | {"table": "log", "each": "items"}
    project.url = f"duckdb:///{path}"
    project.configure(keys("items") | place, place | {"label": "items.y", "time": None})
    project.run()
    assert cells(project.total()) == MATRIX


def test_two_tables_need_an_id(project):
    project.configure(NO_ID, NO_ID)
    assert "set predictions.id and labels.id" in project.run(exits=None).stderr


def test_one_frame_needs_no_id():
    frame = alike(0, (3, 1, 1, 0), (2, 1, 0, 0))
    labels = {"label": "label", "complete": True, "unlabelled": "sampled"}
    model = {"predictions": {"time": "time", "predicted": "predicted"}, "labels": labels}
    assert cells(afterscore.evaluate(frame, frame.copy(), model, "all").iloc[0]) == (0, 2, 0, 3)
    with pytest.raises(afterscore.AfterscoreError, match="must be the same frame"):
        afterscore.evaluate(frame, frame[::-1], model)

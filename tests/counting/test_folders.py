"""A pass over folders of files reads few of them, and ends as one that reads them all."""

import re
import uuid
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest
from project import Project, at, cells
from small_files import save

from monitor.config import load
from monitor.core import scans
from monitor.counting.strategy import Strategy
from monitor.counting.update import Counting
from monitor.errors import AfterscoreError
from monitor.source import open_source
from monitor.source.loading.files import FileLoader
from monitor.store import open_store

SUMMARIES = ["cells", "segment_cells", "scores", "delays", "oddities"]
KINDS_OF_ID = {
    "rising": lambda n: 700 * n,
    "prefixed": lambda n: f"order-{700 * n}",
    "random": lambda n: str(uuid.uuid5(uuid.NAMESPACE_DNS, str(n))),
}
PER_DAY = 10


@pytest.fixture(autouse=True)
def every_source_is_large(monkeypatch):
    monkeypatch.setattr(scans, "SMALL_SOURCE", 0)


@pytest.fixture
def opened(monkeypatch):
    """Lists the files that are loaded, each as its folder and stem."""
    names, real = [], FileLoader._load

    def noting(self, database, name, wanted, files=None):
        paths = (files or self._listing(wanted.first)).files
        names.extend(f"{Path(path).parent.name}/{Path(path).stem}" for path in paths)
        return real(self, database, name, wanted, files)

    monkeypatch.setattr(FileLoader, "_load", noting)
    return names


def write(project, name, rows, columns=None):
    frame = pd.DataFrame(rows, columns=columns, dtype=object)
    lines = [{key: value for key, value in row.items() if value is not None} for row in rows]
    save(
        project,
        name,
        lines if "jsonl" in name else frame.infer_objects() if "parquet" in name else frame,
    )


class Daily:
    """Thirty days of predictions, of which half are labelled on the next day. A file is a day."""

    def __init__(self, folder, ids, suffix="csv"):
        self.project, self.id, self.suffix = Project(folder, "csv"), KINDS_OF_ID[ids], suffix
        self.project.configure({"file": "p"}, {"file": "l"})
        for day in range(30):
            self.write(f"p/{day}", self.predictions(day))
            self.write(f"l/{day + 1}", self.labels(day, range(0, PER_DAY, 2), day + 1))
        self.project.run(at(32))

    def predictions(self, day, numbers=range(PER_DAY)):
        ids = (self.id(day * PER_DAY + n) for n in numbers)
        return [{"id": id_, "time": at(day, 10), "predicted": 1} for id_ in ids]

    def labels(self, of_day, numbers, on_day, label=1):
        ids = (row["id"] for row in self.predictions(of_day, numbers))
        return [{"id": id_, "label": label, "labelled_at": at(on_day)} for id_ in ids]

    def write(self, name, rows):
        write(self.project, f"{name}.{self.suffix}", rows)

    def run(self, opened, hours=1):
        """Gives the files that a pass reads, of which none may be read twice."""
        opened.clear()
        self.said = self.project.run(at(32, hours)).output
        assert len(opened) == len(set(opened))
        return set(opened)

    def day(self, day):
        [window] = (w for w in self.project.show() if w["start"][:10] == str(at(day).date()))
        return cells(window)


@pytest.mark.parametrize(("ids", "suffix"), [("rising", "csv"), ("random", "jsonl")])
def test_a_pass_reads_a_changed_file_and_the_days_that_it_touches(tmp_path, opened, ids, suffix):
    daily = Daily(tmp_path, ids, suffix)
    assert daily.run(opened) == set()

    daily.write("p/30", daily.predictions(30, range(2, 8)))
    assert daily.run(opened) == {"p/30"}
    daily.write("l/31", daily.labels(30, [2, 3], 31))
    assert daily.run(opened) == {"l/31", "p/30"}
    assert daily.day(30) == (0, 0, 0, 2)

    daily.write("p/7", [row | {"predicted": 0} for row in daily.predictions(7)])
    assert daily.run(opened) <= {"p/6", "p/7", "p/8", "l/7", "l/8", "l/9"}
    assert daily.day(7) == (0, 0, 5, 0)
    assert "recounted 1 of 31 days" in daily.said

    (tmp_path / f"l/31.{suffix}").unlink()
    assert daily.run(opened) == {"p/30"}
    assert daily.day(30) == (0, 0, 0, 0)


@pytest.mark.parametrize("ids", KINDS_OF_ID)
def test_a_growing_file_of_labels_costs_the_days_of_its_new_rows(tmp_path, opened, ids):
    daily = Daily(tmp_path, ids)
    old = [row for day in range(30) for row in daily.labels(day, [1], 31)]
    daily.write("l/all", old)
    daily.run(opened)
    daily.write("l/all", old + daily.labels(29, [5], 30, label=0))
    assert daily.run(opened) == {"l/all", "l/30", "p/29"}
    assert daily.day(29) == (0, 1, 0, 6)


@pytest.mark.parametrize("ids", KINDS_OF_ID)
def test_labels_long_after_their_prediction_and_before_it(tmp_path, opened, ids):
    daily = Daily(tmp_path, ids)
    daily.write("l/31", daily.labels(0, [5], 31, label=0) + daily.labels(31, [5], 31, label=0))
    read = daily.run(opened)
    assert ids == "random" or read == {"l/31", "l/1", "p/0"}
    assert daily.day(0) == (0, 1, 0, 5)
    assert daily.project.gauges("skipped_rows", reason="label_without_prediction") == [1]

    daily.write("p/31", daily.predictions(31))
    assert daily.run(opened) == {"p/31", "l/31"}
    assert daily.day(31) == (0, 1, 0, 0)
    assert daily.project.gauges("skipped_rows", reason="label_without_prediction") == [0]


@pytest.mark.parametrize(
    ("ids", "small", "at_once"), [("rising", 0, True), ("random", 200, True), ("random", 0, False)]
)
def test_an_id_that_is_scored_again_after_weeks(tmp_path, opened, monkeypatch, ids, small, at_once):
    monkeypatch.setattr(scans, "SMALL_SOURCE", small)  # 200 is enough for the labels alone
    daily = Daily(tmp_path, ids)
    daily.write("p/30", [daily.predictions(3)[4] | {"time": at(30)}])
    daily.run(opened)
    assert daily.day(30) == (0, 0, 0, int(at_once))
    assert len(daily.run(opened, hours=21)) == (0 if at_once else 61)
    assert daily.day(30) == (0, 0, 0, 1)
    assert daily.run(opened, hours=50) == set()


def test_one_table_that_holds_both(tmp_path, opened):
    project = Project(tmp_path, "csv")
    project.configure({"file": "log"}, {"file": "log", "time": None})

    def day(number, label=None):
        row = {"time": at(number), "predicted": 1, "label": label}
        rows = [row | {"id": KINDS_OF_ID["random"](number * PER_DAY + n)} for n in range(PER_DAY)]
        write(project, f"log/{number}.jsonl", rows)

    for number in range(10):
        day(number, label=1)
    project.run()
    for label, total in ((None, (0, 0, 0, 100)), (0, (0, 10, 0, 100))):
        opened.clear()
        day(10, label)
        project.run()
        assert (opened, cells(project.total())) == (["log/10"], total)


def test_labels_in_parquet_beside_predictions_in_csv(tmp_path, opened):
    daily = Daily(tmp_path, "rising")
    daily.project.configure({"file": "p"}, {"file": "told", "where": "label >= 0"})
    for day in range(30):
        write(
            daily.project, f"told/{day}.parquet", daily.labels(day, range(0, PER_DAY, 2), day + 1)
        )
    daily.project.command("adopt", "m")
    daily.run(opened)
    daily.write("p/30", daily.predictions(30, [4, 5]))
    assert daily.run(opened) == {"p/30"}
    write(daily.project, "told/late.parquet", daily.labels(3, [5], 31, label=0))
    opened.clear()
    daily.project.run(at(32, 2))
    assert set(opened) == {"told/late", "told/3", "p/3"}
    assert daily.day(3) == (0, 1, 0, 5)


def test_all_files_are_read_before_a_page_if_an_id_may_have_been_missed(tmp_path):
    daily = Daily(tmp_path, "random")
    daily.write("p/30", [daily.predictions(3)[4] | {"time": at(30)}])
    model, now = load(daily.project.path).model("m"), pd.Timestamp(at(32, 1)).timestamp()
    store = open_store(load(daily.project.path).store)
    with store.writing("m") as writer, open_source(model) as source:
        counting = Counting(source, writer, now)
        counting.update()
        assert (counting.strategy.sees_every_change, counting.days[at(30).date()].labels) == (
            False,
            0,
        )
        counting.confirm([at(29).date()])
        assert (counting.strategy.sees_every_change, counting.days[at(30).date()].labels) == (
            True,
            1,
        )


def test_the_store_has_no_id_and_no_path(tmp_path):
    daily = Daily(tmp_path, "random")
    with daily.project.reading() as reader:
        facts = reader.scan().files.folders
    assert len(facts.predictions) == len(facts.labels) == 30
    assert re.findall("[a-z]{2,}", re.sub(r"\w+[=(]|None|inf", "", repr(facts))) == []
    assert not any(file.id_blocks for file in (*facts.predictions.values(), *facts.labels.values()))


def test_cases_are_fetched_from_the_files_of_their_days(tmp_path, opened):
    daily = Daily(tmp_path, "random")
    daily.write("l/31", daily.labels(3, [5], 31, label=0))
    daily.run(opened)
    opened.clear()
    [case] = daily.project.listed("cases", "m", "--cell", "fp")
    assert daily.id(35) in str(case)
    assert set(opened) == {"p/3", "l/4", "l/31"}


def test_a_pass_that_is_cut_short_is_made_up_for_from_few_files(tmp_path, opened, monkeypatch):
    daily = Daily(tmp_path, "rising")
    daily.write("l/31", daily.labels(3, [5], 31, label=0))

    def fail(*_):
        raise AfterscoreError("cut short")

    with monkeypatch.context() as patch:
        patch.setattr(Strategy, "recount", fail)
        daily.project.run(at(32, 1), exits=1)
    assert daily.run(opened) == {"p/3", "l/4", "l/31"}
    assert daily.day(3) == (0, 1, 0, 5)


def test_folders_in_an_object_store(tmp_path, opened):
    store, url = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    project = Project(tmp_path, "csv")
    project.configure({"file": f"{url}/p", "where": "shop = 'a'"}, {"file": f"{url}/l"})
    store.pipe(f"{url}/p/shop=b/0.csv", b"\xff unreadable")
    for day in range(3):
        store.pipe(
            f"{url}/p/shop=a/{day}.csv", f"id,time,predicted\n{day}0000,{at(day)},1".encode()
        )
        store.pipe(f"{url}/l/{day}.csv", f"id,label,labelled_at\n{day}0000,1,{at(day)}".encode())
        opened.clear()
        project.run()
    assert (opened, cells(project.total())) == (["shop=a/2", "l/2"], (0, 0, 0, 3))


def test_a_new_file_that_lacks_a_column_is_named(tmp_path):
    daily = Daily(tmp_path, "rising")
    daily.write("p/30", [{"id": 1, "time": at(30)}])
    assert "30.csv has no column 'predicted'" in daily.project.run(at(33), exits=1).stderr


def test_a_new_file_of_json_that_lacks_the_key_of_a_condition(tmp_path):
    project = Project(tmp_path, "csv")
    project.configure({"file": "p", "where": "env IS DISTINCT FROM 'test'"}, {"file": "l"})
    write(project, "l/0.jsonl", [{"id": 0, "label": 1, "labelled_at": at(1)}])
    for day, env in enumerate(["prod", "test", None]):
        write(project, f"p/{day}.jsonl", [{"id": day, "time": at(day), "predicted": 1, "env": env}])
        project.run()
    assert project.total()["predictions"] == 2


def test_a_change_of_settings_reads_every_file_once(tmp_path, opened):
    daily = Daily(tmp_path, "random")
    daily.project.configure({"file": "p", "segments": "predicted"}, {"file": "l"})
    assert len(daily.run(opened)) == 60
    assert daily.project.total("--segment", "predicted")["tp"] == 150


class Changes:
    """Random changes to the files of two folders, which a twin has as two single files."""

    def __init__(self, rng, ids, is_one_table):
        self.rng, self.id, self.is_one_table = rng, KINDS_OF_ID[ids], is_one_table
        # Random ids are exact only within a life that has been seen before.
        self.life = int(rng.integers(0, 3)) if ids == "random" else 30
        self.files = {"p": {}, "l": {}}
        self.today, self.names = 0, iter(range(10**6))
        for _ in range(12):
            self.new_day()
        if ids == "random":
            self.files["p"]["first"] = [self.prediction(0, 0), self.prediction(0, self.life)]

    def prediction(self, number, day):
        rng = self.rng
        row = {"id": self.id(number), "time": at(day, int(rng.integers(0, 24)))}
        row |= {"score": rng.integers(0, 11) / 10, "shop": str(rng.choice(["a", "b"]))}
        if self.is_one_table:
            return row | self.label(number) | ({"label": None} if rng.random() < 0.5 else {})
        return row

    def label(self, number):
        rng = self.rng
        time = at(self.today + int(rng.integers(-2, 3))) if rng.random() < 0.9 else None
        return {"id": self.id(number), "label": int(rng.integers(0, 2)), "labelled_at": time}

    def recent_ids(self, n, days):
        first, last = max(0, self.today - days) * PER_DAY, (self.today + 1) * PER_DAY
        return self.rng.integers(first, last, n).tolist()

    def new_rows(self, table):
        if table == "l":
            return [self.label(n) for n in self.recent_ids(3, self.rng.choice([1, 3, 30]))]
        numbers = self.recent_ids(2, self.rng.choice([1, 30]))
        gaps = self.rng.integers(0, self.life + 1, 2) * (self.rng.random(2) < 0.2)
        days = (
            min(n // PER_DAY + int(gap), max(self.today, n // PER_DAY))
            for n, gap in zip(numbers, gaps, strict=True)
        )
        return [self.prediction(n, day) for n, day in zip(numbers, days, strict=True)]

    def new_day(self):
        numbers = range(self.today * PER_DAY, (self.today + 1) * PER_DAY - 2)
        rows = [self.prediction(number, self.today) for number in numbers]
        if self.rng.random() < 0.2:
            rows.append(self.prediction(10**5 + self.today, 0) | {"time": None})
        self.files["p"][next(self.names)] = rows
        self.today += 1
        if not self.is_one_table:
            ids = [*self.recent_ids(4, 2), 10**5 + self.today - 1][: self.rng.choice([4, 5])]
            self.files["l"][next(self.names)] = list(map(self.label, ids))

    def make_one(self):
        rng = self.rng
        table = "p" if self.is_one_table else rng.choice(["p", "l"])
        files = self.files[table]
        name = rng.choice([name for name in files if name != "first"])
        rows = files[name]
        match rng.choice(["day", "add", "append", "edit", "shorten", "remove", "rename"]):
            case "day":
                self.new_day()
            case "add":
                files[next(self.names)] = self.new_rows(table)
            case "append":
                files[name] = rows + self.new_rows(table)
            case "edit":
                change = {"label": 1} if table == "l" or self.is_one_table else {"score": 0.95}
                files[name] = [row | change if rng.random() < 0.5 else row for row in rows]
            case "shorten":
                files[name] = rows[1:]
            case "remove":
                del files[name]
            case "rename":
                files[next(self.names)] = files.pop(name)


def columns_of(table, is_one_table):
    told = ["label", "labelled_at"]
    return ["id", *told] if table == "l" else ["id", "time", "score", "shop", *told * is_one_table]


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[pytest.mark.slow] * (seed > 0)) for seed in range(12)]
)
def test_any_sequence_of_changes_to_files(tmp_path, monkeypatch, seed):
    rng, ids, is_one_table = (
        np.random.default_rng(seed),
        ("rising", "random", "prefixed", "random")[seed % 4],
        seed % 6 > 3,
    )
    suffixes = [{"p": "csv", "l": "jsonl"}, {"p": "jsonl", "l": "csv.gz"}][seed // 6]
    zone = ["UTC", "America/New_York", "Asia/Kolkata"][seed % 3]
    folders, twin = Project(tmp_path / "folders", "csv"), Project(tmp_path / "twin", "csv")
    for project, suffix in ((folders, ""), (twin, ".csv")):
        project.configure(
            {"file": f"p{suffix}", "predicted": None, "score": "score", "segments": "shop"},
            {"file": f"{'p' if is_one_table else 'l'}{suffix}"},
            top={"timezone": zone},
        )
    changes, written = Changes(rng, ids, is_one_table), {}
    for step in range(8):
        wanted = {}
        for table, files in changes.files.items():
            wanted |= {(table, f"{table}/{n}.{suffixes[table]}"): rows for n, rows in files.items()}
            every_row = [row for rows in files.values() for row in rows]
            write(twin, f"{table}.csv", every_row, columns_of(table, is_one_table))
        for _, name in written.keys() - wanted.keys():
            (folders.folder / name).unlink()
        for (table, name), rows in wanted.items():
            if written.get((table, name)) != rows:
                write(folders, name, rows, columns_of(table, is_one_table))
        written = wanted

        for project, small in ((folders, 0), (twin, 10**6)):
            monkeypatch.setattr(scans, "SMALL_SOURCE", small)
            project.run(at(changes.today, 6, minutes=step))
        for name in SUMMARIES:
            pd.testing.assert_frame_equal(folders.summary(name), twin.summary(name))
        with folders.reading() as ours, twin.reading() as theirs:
            for field in ("skipped", "source_rows", "source_label_rows", "last_label"):
                assert getattr(ours.last_pass(), field) == getattr(theirs.last_pass(), field)
        for _ in range(rng.integers(1, 4)):
            changes.make_one()

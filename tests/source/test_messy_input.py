"""Input as people really have it, strays and limits."""

import socket
import uuid
from datetime import datetime

import numpy as np
import pytest
from project import Project, at, cells, matrix, pick, rows

CLEAN = [
    "id,time,score",
    "1,2025-03-03 10:00,0.9",
    "2,2025-03-03 10:00,0.1",
    "3,2025-03-03 10:00,0.8",
]


@pytest.mark.parametrize(
    "text",
    [
        "Predictions for March\n" + "\n".join(CLEAN),
        "\n\n" + "\n\n".join(CLEAN) + "\n\n",
        "\n".join(CLEAN) + "\n,,\n,,\n",
        "\n".join(CLEAN).replace(",", "\t").upper(),
        "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN),
        "\n".join(CLEAN).replace(",", ", "),
        "\n".join(CLEAN).replace("\n1,", "\n1.0,"),
        "sep=;\n" + "\n".join(CLEAN).replace(",", ";").replace(".", ","),
        "\r\n".join(CLEAN[:2]) + "\n" + "\r".join(CLEAN[2:]),
        "\n".join([" ", *CLEAN[:2], " \t ", *CLEAN[2:], "  "]),
    ],
)
def test_a_csv_file_as_people_save_it(tmp_path, text):
    project = Project(tmp_path, "csv")
    project.configure({"predicted": None, "score": "score"})
    project.write("labels", {"id": [1, 2, 3], "label": [1, 0, 0], "labelled_at": at(1)})
    (tmp_path / "predictions.csv").write_text(text, newline="")
    project.run()
    assert cells(project.total()) == (1, 1, 0, 1)
    assert not any(project.gauges("skipped_rows"))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "is empty: it does not even name its columns"),
        ("\ufeff \n\n", "is empty"),
        ("\n".join(CLEAN).encode("utf-16"), "is not UTF-8 text"),
        ("Predictions for March,,\n,,\n" + "\n".join(CLEAN), "set predictions.skip_lines"),
    ],
)
def test_a_csv_file_that_is_ambiguous_gets_a_message(tmp_path, text, said):
    project, scored = Project(tmp_path, "csv"), {"predicted": None, "score": "score"}
    project.configure(scored)
    project.write("labels", {"id": [1, 2, 3], "label": [1, 0, 0], "labelled_at": at(1)})
    (tmp_path / "predictions.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    error = project.run(exits=1).stderr
    assert "predictions.csv" in error
    assert said in error
    if "skip_lines" in said:
        project.configure(scored | {"skip_lines": 2})
        project.run()
        assert cells(project.total()) == (1, 1, 0, 1)


def test_a_nul_in_a_value_does_not_stop_a_pass(each_store):
    each_store.configure({"segments": "shop"})
    each_store.load(matrix(tp=1, shop="a\0b"))
    each_store.run()
    assert each_store.total("--segment", "shop")["tp"] == 1


def test_class_names_that_look_like_numbers(each_source):
    each_source.configure(classes=["01", "1", 2.5])
    each_source.load(rows(1, "01", "1"), rows(2, "1", "1.0"), rows(3, "2.5", "01"))
    each_source.run()
    assert each_source.total()["matrix"] == [[0, 0, 3], [1, 2, 0], [0, 0, 0]]


@pytest.mark.parametrize("kind", ["postgres", "mariadb"])
def test_uuids_beside_text_in_another_schema(on, kind):
    project, id_ = on(kind), str(uuid.UUID(int=0xABCDEF << 100 | 0x4000_8000 << 48))
    schema = f"Ml{project.url.rpartition('/')[2]}"
    project.write("labels", {"id": [id_], "label": 1, "labelled_at": at(1)})
    table = f"{project.quote(schema)}.{project.quote('Log')}"
    project.sql(
        f"CREATE SCHEMA {project.quote(schema)}",
        f"CREATE TABLE {table} (id uuid, time timestamp, predicted boolean)",
        f"INSERT INTO {table} VALUES ('{id_}', '2025-03-03 10:00', true)",
    )
    project.configure({"table": f"{schema}.Log"})
    project.run()
    assert cells(project.total()) == (0, 0, 0, 1)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"label": "fraud"}, ["'label' in ", "labels", "'fraud'", "labels.ignore"]),
        ({"predicted": "block"}, ["'predicted' in ", "predictions", "'block'", "classes"]),
        ({"score": 87}, ["'score' in ", "predictions", "'87'", "predictions.score_kind"]),
        ({"time": "3/3/25"}, ["'time' in ", "predictions", "'3/3/25'", "predictions.time_format"]),
    ],
)
def test_an_unusable_value_is_named_with_its_place_and_its_remedy(each_source, change, words):
    each_source.configure({"score": "score"})
    good = {"time": "2025-03-03", "predicted": "1", "score": 1, "label": "1", "labelled_at": at(1)}
    for table in ("predictions", "labels"):
        each_source.write(table, [good | {"id": 1}, good | {"id": 2} | change])
    [line] = (line for line in each_source.run().stderr.splitlines() if words[2] in line)
    assert all(word in line for word in words)


def test_stray_dates_move_no_clock_and_make_no_flood(each_source):
    each_source.configure(labels={"unlabelled": "negative"})
    strays = (
        rows(1, 1, time=datetime.fromisoformat(day))
        for day in ("1970-01-01", "1975-06-01", "2200-01-01")
    )
    each_source.load(matrix(tp=1), rows(1, 1), rows(1, 1, 1, delay=3650), *strays)
    each_source.run()
    assert pick(each_source.total("--from", "2025-01-01"), "tp", "fp", "pending") == (1, 0, 2)
    assert each_source.total()["predictions"] == 4
    assert "from 1975-06-01 on" in each_source.command("show", "m", "--by", "hour", exits=2).stderr
    each_source.command("report", "--week", "2025-03-03", "--out", each_source.folder / "r.html")
    assert "Afterscore failed" not in (each_source.folder / "r.html").read_text()


def test_the_most_classes_make_a_bounded_number_of_series(tmp_path):
    project, rng = Project(tmp_path, "parquet"), np.random.default_rng(0)
    project.configure({"segments": "shop"}, classes=list(range(100)))
    made = {"id": range(3000), "time": at(), "predicted": rng.integers(0, 100, 3000)}
    project.write("predictions", made | {"shop": rng.integers(0, 120, 3000)})
    project.write(
        "labels", {"id": range(3000), "label": rng.integers(0, 100, 3000), "labelled_at": at()}
    )
    project.run(at(1))
    with project.reading() as reader:
        assert len(reader.snapshot()) < 20_000
    project.configure(classes=list(range(5000)))
    assert "2 to 100 names" in project.run(exits=2).stderr


@pytest.mark.parametrize("small", [250_000, 0])
def test_an_empty_label_table_pages_nobody(project, monkeypatch, small):
    monkeypatch.setattr("monitor.core.scans.SMALL_SOURCE", small)
    project.configure(labels={"unlabelled": "negative", "maturity": "10d"}, min_precision=0.5)
    made = [matrix(tp=4, time=at(day)) for day in range(60)]
    project.load(*made)
    project.run(at(59, 12))
    project.sql("DELETE FROM labels")
    for hours in (13, 24, 36):
        said = project.run(at(59, hours)).stderr
    assert "days held as stored" in said
    assert (project.total()["tp"], project.listed("alerts")) == (240, [])


def test_a_removed_model_keeps_its_history_and_a_newer_store_is_untouched(project):
    project.load(matrix(tp=1))
    project.run()
    project.save({"other": project.model})
    project.run()
    project.configure()
    assert project.total()["tp"] == 1

    store = Project(project.folder, "elsewhere", f"sqlite:///{project.folder}/afterscore.db")
    store.sql("UPDATE afterscore_version SET version_num = '0099'")
    project.configure()
    before = (project.folder / "afterscore.db").read_bytes()
    for command in (["run"], ["serve"], ["show", "m"], ["report"]):
        assert "from a newer release" in project.command(*command, exits=1).stderr
    assert (project.folder / "afterscore.db").read_bytes() == before


def test_files_need_no_network(tmp_path, monkeypatch):
    project = Project(tmp_path, "csv")
    project.load(matrix(1, 2, 3, 4))
    for call in ("connect", "connect_ex", "sendto"):
        monkeypatch.setattr(
            socket.socket, call, lambda *_: pytest.fail("it reached for the network")
        )
    for command in (["check"], ["run"], ["report", "--out", tmp_path / "r.html"]):
        project.command(*command)
    assert cells(project.total()) == (1, 2, 3, 4)


@pytest.mark.parametrize(("type_", "first"), [("decimal(20, 0)", 10**19), ("varbinary(20)", 7)])
def test_ids_of_other_types_on_mariadb(on, type_, first):
    project = on("mariadb")
    project.sql(
        f"CREATE TABLE predictions (id {type_}, time datetime, predicted varbinary(1))",
        f"CREATE TABLE labels (id {type_}, label int, labelled_at datetime)",
        f"INSERT INTO predictions VALUES ({first}, '2025-03-03', 1)",
        f"INSERT INTO predictions VALUES ({first + 1}, '2025-03-03', 1)",
        f"INSERT INTO labels VALUES ({first}, 1, '2025-03-04')",
    )
    project.run()
    assert pick(project.total(), "tp", "pending") == (1, 1)


def test_text_that_is_not_utf8_in_sqlite(project):
    project.configure({"segments": "shop"})
    project.load(matrix(tp=1, shop="?"))
    project.sql("UPDATE predictions SET shop = CAST(x'4dfc6e' AS text)")
    project.run()
    assert project.total("--segment", "shop")["segment"] == "M\N{REPLACEMENT CHARACTER}n"


def test_backtest_names_a_time_column_that_cannot_be_read(project):
    project.write("predictions", {"id": [1], "time": ["soon"], "predicted": [1]})
    project.write("labels", {"id": [1], "label": [1], "labelled_at": ["2025-03-03"]})
    assert "predictions.time: no value" in project.command("backtest", "m", exits=1).stderr


def test_segment_values_that_look_alike_are_named(project):
    project.configure({"segments": ["country", "shop"]})
    countries = ["FRANCE", "France", "Per\u00fa", "Peru\u0301", "Peru", "1", "1.0"]
    project.load(*(matrix(tp=1, country=country, shop="a") for country in countries))
    for said in (
        project.run().stderr,
        project.command("check").stdout,
        project.command("show", "m", "--segment", "country").output,
    ):
        assert r"apart: '1' and '1.0'; 'FRANCE' and 'France'; 'Peru\u0301' and 'Per\xfa'." in said
    assert "counted apart" not in project.command("show", "m", "--segment", "shop").output


def test_a_repeated_segment_is_not_dropped(project):
    said = project.command("show", "m", "--segment", "a", "--segment", "b", exits=2).stderr
    assert "give one, not a and b" in said

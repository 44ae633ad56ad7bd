"""DuckDB keeps within its memory, and leaves no rows on disk."""

import os
import signal
import subprocess
import sys
import tempfile

import duckdb
import pytest
from project import Project, at, cells, matrix, pick

from monitor.config import load
from monitor.source import open_source
from monitor.source.dialects.duck_driver import scratch_folder

MANY_IDS = "SELECT count(DISTINCT md5(i::TEXT)) FROM range(3_000_000) t(i)"


@pytest.fixture
def temporary(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.mark.parametrize("name", ["lake", "memory"])
def test_a_database_spills_into_a_folder_of_our_own(tmp_path, temporary, name):
    project = Project(tmp_path, "duckdb", f"duckdb:///{name}.duckdb")
    duckdb.connect(tmp_path / f"{name}.duckdb").close()
    project.configure(memory_limit="100MB")
    model, before = load(project.path).model("m"), sorted(tmp_path.iterdir())
    with open_source(model) as source, open_source(model):
        assert source.connection.exec_driver_sql(MANY_IDS).scalar() == 3_000_000
        assert list(temporary.glob("*/spill"))
        assert sorted(tmp_path.iterdir()) == before
    assert not list(temporary.iterdir())


@pytest.mark.slow
def test_json_lines_that_are_larger_than_the_memory(tmp_path):
    project = Project(tmp_path, "csv")
    project.configure({"file": "log.jsonl"}, memory_limit="250MB")
    project.write("labels", {"id": [1], "label": 1, "labelled_at": at(1)})
    columns = "i AS id, '2025-03-03' AS time, 1 AS predicted, {'note': repeat('x', 300)} AS more"
    duckdb.sql(f"COPY (SELECT {columns} FROM range(1_000_000) t(i)) TO '{tmp_path}/log.jsonl'")
    project.run()
    assert pick(project.total(), "predictions", "tp") == (1_000_000, 1)
    (tmp_path / "log.jsonl").unlink()


def test_the_default_memory_is_limited(tmp_path):
    with open_source(load(Project(tmp_path, "csv").path).model("m")) as source:
        limit = "SELECT parse_formatted_bytes(current_setting('memory_limit'))"
        assert source.connection.exec_driver_sql(limit).scalar() <= 2**30


def test_a_pass_deletes_what_a_killed_one_left_but_not_what_is_in_use(tmp_path, temporary):
    script = f"""if True:
        import os
        from {scratch_folder.__module__} import scratch_folder
        with scratch_folder() as folder:
            (folder / "rows").write_text("secret")
            os.kill(os.getpid(), {signal.SIGKILL:d})
    """
    project = Project(tmp_path, "csv")
    project.load(matrix(1, 2, 3, 4))
    with scratch_folder() as in_use:
        subprocess.run([sys.executable, "-c", script], env=os.environ | {"TMPDIR": str(temporary)})
        assert list(temporary.glob("*/rows"))
        project.run()
        assert list(temporary.iterdir()) == [in_use]
    assert cells(project.total()) == (1, 2, 3, 4)

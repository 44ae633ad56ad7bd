"""A command loads only the libraries that it uses, and its process ends cleanly."""

import json
import os
import subprocess
import sys

import pytest

CONFIG = """
models:
  m:
    predictions: {file: rows.csv, id: id, time: at, predicted: flag}
    labels: {file: rows.csv, id: id, label: fraud, unlabelled: sampled, complete: true}
"""
FOR_OTHER_COMMANDS = {"aiohttp", "alembic", "jinja2", "prometheus_client", "scipy", "sqlglot"}
FOR_A_PASS = {"duckdb", "filelock", "fsspec", "monitor.counting", "monitor.source"}


def afterscore(folder, *arguments, python=(), **options):
    command = [sys.executable, *python, "-m", "monitor", *arguments]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.run(command, cwd=folder, text=True, check=False, **streams | options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("start_up")
    (path / "afterscore.yaml").write_text(CONFIG)
    (path / "rows.csv").write_text("id,at,flag,fraud\n1,2026-03-02,1,1\n2,2026-03-02,1,0\n")
    assert afterscore(path, "run").returncode == 0
    return path


@pytest.mark.parametrize(
    ("command", "unused"),
    [
        ("--help", {"numpy", "sqlalchemy", *FOR_A_PASS}),
        ("alerts", {"pandas", "monitor.analysis.history", *FOR_A_PASS}),
        ("detectors", {"pandas", "monitor.analysis.history", *FOR_A_PASS}),
        ("models", {"pandas", "monitor.analysis.history", *FOR_A_PASS}),
        ("show m", {"pandas", "monitor.analysis.advice", *FOR_A_PASS}),
        ("run --full", {"pandas", "rich", "monitor.counting.by_file"}),
    ],
)
def test_a_command_loads_no_library_that_it_does_not_use(folder, command, unused):
    done = afterscore(folder, *command.split(), python=["-v"])
    assert done.returncode == 0
    lines = done.stderr.splitlines()
    loaded = {line.split("'")[1] for line in lines if line.startswith("import '")}
    assert "typer" in loaded
    assert loaded & (unused | FOR_OTHER_COMMANDS) == set()


def test_the_output_is_whole_and_the_exit_code_is_kept(folder):
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    shown = afterscore(folder, "show", "m", "--format", "json", env=buffered)
    assert [window["precision"] for window in json.loads(shown.stdout)] == [0.5]
    assert afterscore(folder, "show", "another").returncode == 2


def test_output_that_cannot_be_written_is_a_failure(folder):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as closed_pipe:
        assert afterscore(folder, "models", stdout=closed_pipe).returncode != 0

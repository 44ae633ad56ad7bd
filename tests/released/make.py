"""Writes the stores and the answers of a release. Run it with that release first on the path:

PYTHONPATH=RELEASE:tests .venv/bin/python -P -m released.make
"""

import gzip
import importlib
import json
import sqlite3
import subprocess
import tempfile
from pathlib import Path
from unittest.mock import patch

import servers
from project import Project

import released
from monitor.outputs.prometheus.names import HELP
from monitor.store.tables import FORMAT

STORY = importlib.import_module(f"released.story_{FORMAT}")


def save(name, text):
    with (released.folder(STORY) / f"{name}.gz").open("xb") as file:
        file.write(gzip.compress(text.encode(), mtime=0))


def tell_the_story(project, store, dump):
    released.configure(project, STORY, store)
    STORY.before_the_last_pass(project)
    gauges = released.pass_with_gauges(project, STORY.LAST_PASS)
    page = project.folder / "report.html"
    project.command("report", "--out", page)
    dump()
    stored = released.answers(project, STORY)
    further_gauges = released.pass_with_gauges(project, STORY.FURTHER_PASS)
    return {
        "stored": stored,
        "stored gauges": gauges,
        "report": page.read_text(),
        "further": released.answers(project, STORY),
        "further gauges": further_gauges,
        "rules": released.alert_rules(project),
        "gauge names": sorted(HELP),
    }


def main():
    released.folder(STORY).mkdir()
    with (
        tempfile.TemporaryDirectory() as folder,
        servers.postgres() as server,
        patch("socket.gethostname", return_value="release"),
        # So that the store also holds what is remembered of a large source.
        patch("monitor.core.scans.SMALL_SOURCE", 5000),
    ):
        file, url = Path(folder, "store.db"), f"{server}/postgres"

        def dump_sqlite():
            save("sqlite.sql", "\n".join(sqlite3.connect(file).iterdump()))

        def dump_postgres():
            command = [servers.program("pg_dump"), "--inserts", "--no-owner", url]
            lines = subprocess.check_output(command, text=True).splitlines()
            # Lines that start with a backslash are for psql.
            save("postgres.sql", "\n".join(x for x in lines if not x.startswith("\\")))

        answers = tell_the_story(Project(Path(folder, "a")), f"sqlite:///{file}", dump_sqlite)
        assert answers == tell_the_story(Project(Path(folder, "b")), url, dump_postgres)
        save("answers.json", json.dumps(answers))


if __name__ == "__main__":
    main()

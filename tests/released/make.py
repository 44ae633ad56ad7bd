"""Writes the stores and the answers of a release. Run it with that release first on the path:

PYTHONPATH=RELEASE:tests .venv/bin/python -P -m released.make
"""

import gzip
import json
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import servers
from monitor.export.names import HELP
from project import Project, at

import released
from monitor.store.tables import FORMAT


def save(name, text):
    with (released.FOLDER / f"{name}.gz").open("xb") as file:
        file.write(gzip.compress(text.encode(), mtime=0))


def tell_the_story(project, store, dump):
    released.configure(project, store)
    released.fill_source(project)
    project.run(at(45))
    project.run(at(50))
    project.command("accept", "fraud", "--alert", "FlagRateDrift", "--note", "more reviewers")
    released.fill_source(project, released.PURGED_DAYS)
    gauges = released.pass_with_gauges(project, released.LAST_PASS)
    page = project.folder / "report.html"
    project.command("report", "--out", page)
    dump()
    stored = released.answers(project)
    further_gauges = released.pass_with_gauges(project, released.FURTHER_PASS)
    return {
        "stored": stored,
        "stored gauges": gauges,
        "report": page.read_text(),
        "further": released.answers(project),
        "further gauges": further_gauges,
        "rules": released.alert_rules(project),
        "gauge names": sorted(HELP),
    }


def main():
    assert released.FOLDER.name == f"format_{FORMAT}", "this is not the release"
    released.FOLDER.mkdir()
    with tempfile.TemporaryDirectory() as folder, servers.postgres() as server:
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

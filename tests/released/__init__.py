"""Stores that each release wrote, the story that they tell, and what that release answered.

The files in a folder such as format_0002/ come from the release that story_0002.py names, by way of
make.py. They must never be made again with later code, and a story must not change, as the tests
take it up where the release left off.
"""

import gzip
import io
import json
from pathlib import Path

import pandas as pd
from prometheus_client.parser import text_string_to_metric_families
from ruamel.yaml import YAML


def models(story):
    return YAML(typ="safe", pure=True).load(story.MODELS)


def configure(project, story, store):
    project.top = {"store": store}
    project.save({name: model | {"source": project.url} for name, model in models(story).items()})


def answers(project, story):
    """Everything that a program can read of the store, as JSON."""
    found = {}
    for command in story.COMMANDS:
        found[command] = project.listed(*command.split())
        text = project.command(*command.split(), "--format", "csv").stdout
        found[f"{command}: CSV columns"] = list(pd.read_csv(io.StringIO(text)).columns)
    for view in ("history", "history_by_segment", "history_by_version"):
        rows = project.view(view)
        found[f"{view}: columns"] = list(rows[0])
        keys = [
            key for key in ("model", "period", "day", "class", "value", "version") if key in rows[0]
        ]
        # SQLite gives the start as text, and PostgreSQL as an instant.
        found[view] = {
            " ".join(str(row[key]) for key in keys): row
            | {"day": str(row["day"]), "start": str(pd.to_datetime(row["start"], utc=True))}
            for row in rows
        }
    return found


def pass_with_gauges(project, as_of):
    """Returns each sample's value by its name and labels."""
    path = project.folder / "gauges.prom"
    project.run(as_of, "--textfile", path)
    return {
        f"{sample.name} {json.dumps(sample.labels, sort_keys=True)}": sample.value
        for family in text_string_to_metric_families(path.read_text())
        for sample in family.samples
        if not sample.name.endswith(("duration_seconds", "build_info"))
    }


def alert_rules(project):
    [group] = YAML(typ="safe", pure=True).load(project.command("rules").stdout)["groups"]
    named = (
        f"{r['alert']} {r['labels']['severity']}" if "alert" in r else r["record"]
        for r in group["rules"]
    )
    return sorted(named)


def folder(story):
    return Path(__file__).with_name(f"format_{story.FORMAT}")


def read(story, name):
    return gzip.decompress((folder(story) / f"{name}.gz").read_bytes()).decode()

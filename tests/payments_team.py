"""A payments team's project, with and without a way to know what its declines were."""

import html
import re
from datetime import date

import numpy as np
import payments
from project import Project, at

from monitor.config import load
from monitor.outputs.live.standing import Service
from monitor.outputs.prometheus.snapshot import glance
from monitor.server import views

DAYS = 84
SETTLED = ("--to", "2025-04-21")  # seven weeks, whose chargebacks have all come
NOW = at(DAYS)


def team(folder, *, holdout=False, judge=False, as_of=NOW, change=None, **keys):
    """Gives the project after a pass, and its payments of the SETTLED days with their outcomes."""
    traffic = payments.Payments() if holdout else payments.Payments(holdout=lambda f: 0)
    decisions, labels = traffic.tables(np.random.default_rng(5), 30_000, DAYS)
    if change:
        decisions, labels = change(decisions, labels)
    project = Project(folder, "parquet")
    project.write("predictions", decisions.drop(columns=["y", "judge"]))
    feeds = payments.feeds("reviews", "chargebacks", *["judge"] * judge)
    for feed in feeds:
        project.write(feed["name"], labels[feed["name"]])
        feed.setdefault("label", None)
    columns = payments.PREDICTIONS | {"amount": "amount", "segments": ["country"]}
    if not holdout:
        columns["holdout"] = None
        feeds[1]["covers"] = ["approve"]
    keys.setdefault("costs", {"false_positive": 20, "false_negative": "amount"})
    project.configure(columns, feeds, **keys)
    project.log = project.run(as_of).stderr
    return project, decisions[decisions["time"].dt.date < date.fromisoformat(SETTLED[1])]


def page(project, view="model", **parameters):
    """The text of a live page, or the JSON of the `windows`, as of the last pass."""
    config = load(project.path)
    with project.reading() as reader:
        glances = {"m": glance(config.model("m"), reader.snapshot())}
        service = Service(reader.last_pass().as_of, config.every, glances)
    request = views.Request(config, service, "m", {k: [v] for k, v in parameters.items()})
    if view == "windows":
        return views.windows_as_json(project.folder / "windows.json", request).read_text()
    body = getattr(views, view)(request).partition("<body>")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())

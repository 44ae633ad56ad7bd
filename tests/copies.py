"""Looks at what a warehouse's driver makes of a column."""

import sqlalchemy as sa

from monitor.config import load
from monitor.source import open_source


def copied(project, query, key="segments"):
    """The type of the column `v` in the copy, and its values as the text that a pass reads."""
    same = {"table": None, "query": f"SELECT 1 AS id, 1 AS label, v FROM ({query}) q"}
    project.configure(same | {"time": "id", "predicted": "label", key: "v"}, same | {"time": None})
    with open_source(load(project.path).model("m")) as source:
        column = source.predictions.column(key, "v")
        select = sa.select(source.dialect.text(column)).select_from(source.predictions.sql)
        return column.kind.name, [text for (text,) in source.fetch(select)]

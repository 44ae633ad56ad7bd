"""Which loader and dialect a model gets, and what all loaders share."""

import re
import sys
from dataclasses import FrozenInstanceError
from zoneinfo import ZoneInfo

import pandas as pd
import pytest
import sqlalchemy as sa
from project import Project, at, matrix

from monitor.config import load
from monitor.config.dialects import DIALECTS
from monitor.config.load import model_for_frames
from monitor.source import loader_of, loading, open_source
from monitor.source.dialects.base import Dialect
from monitor.source.dialects.times import pattern_regex, utc_offsets
from monitor.source.loading.frames import FrameLoader
from monitor.source.loading.parts import WHOLE, Part


def model_of(project):
    return load(project.path).model("m")


def ids(source, table):
    return sorted(x for (x,) in source.fetch(sa.select(sa.column("id")).select_from(table.sql)))


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (None, ("FileLoader", "DuckDB", False)),
        ("duckdb:///a.duckdb", ("InPlace", "DuckDB", False)),
        ("sqlite:///a.db", ("SQLiteLoader", "DuckDB", False)),
        ("postgres://127.0.0.1/db", ("InPlace", "Postgres", False)),
        ("portable+postgresql://127.0.0.1/db", ("WarehouseLoader", "DuckDB", True)),
        ("redshift://127.0.0.1/db", ("WarehouseLoader", "DuckDB", True)),
    ],
)
def test_a_url_chooses_the_loader_and_the_dialect(tmp_path, url, expected):
    loader = loader_of(model_of(Project(tmp_path, "csv", url)))
    assert (type(loader).__name__, type(loader.dialect).__name__, loader.is_warehouse) == expected


@pytest.mark.parametrize("scheme", [name for name, spec in DIALECTS.items() if spec.dialect])
def test_every_dialect_is_a_direct_subclass_with_no_state(tmp_path, scheme):
    url = f"{scheme}:///a.db" if DIALECTS[scheme].suffixes else f"{scheme}://127.0.0.1/db"
    dialect = loader_of(model_of(Project(tmp_path, "other", url))).dialect
    assert (type(dialect).__bases__, list(vars(dialect))) == ((Dialect,), ["model"])
    with pytest.raises(FrozenInstanceError):
        dialect.model = None


def test_a_copy_has_the_part_that_is_needed(project):
    project.load(matrix(tp=2), matrix(tp=1, time=at(20)))
    with open_source(model_of(Project(project.folder, "portable", project.url))) as source:
        newest = Part.since(pd.Timestamp(at(20)).timestamp())
        part = source.narrowed(newest, WHOLE.with_ids_of(predictions=newest))
        assert ids(part, part.predictions) == ids(part, part.feeds[0])
        assert (len(ids(part, *part.feeds)), len(ids(source, *source.feeds))) == (1, 3)


def test_a_condition_on_typed_columns_needs_no_sqlglot(tmp_path, monkeypatch):
    monkeypatch.delattr(loading, "rewriting", raising=False)
    monkeypatch.setitem(sys.modules, "monitor.source.loading.rewriting", None)
    project = Project(tmp_path, "parquet")
    project.load(matrix(tn=1, tp=2, shop="a"))
    project.configure({"where": "predicted > 0"})
    with open_source(model_of(project)) as source:
        assert len(ids(source, source.predictions)) == 2


def test_bytes_in_a_frame_are_utf8_and_other_bytes_stay_apart():
    frame = pd.DataFrame({"id": ["é".encode(), b"\xfe", b"\xff"], "time": at(), "predicted": 1})
    predictions = {"id": "id", "time": "time", "predicted": "predicted"}
    labels = {"id": "id", "maturity": "1d", "unlabelled": "negative"}
    model = model_for_frames({"predictions": predictions, "labels": labels})
    with open_source(model, FrameLoader(model, frame, frame)) as source:
        assert ids(source, source.predictions) == [r"\xfe", r"\xff", "é"]


def test_times_for_databases_that_lack_patterns_and_zones():
    assert re.fullmatch(pattern_regex("%d.%m"), "31.12")
    assert not any(re.fullmatch(pattern_regex("%d.%m"), text) for text in ("12.31", "31/12"))
    # Nepal moved its clocks from 00:00 to 00:15 on 1 January 1986.
    change = pd.Timestamp("1986-01-01 00:15").timestamp()
    assert utc_offsets(ZoneInfo("Asia/Kathmandu")) == ([0, change], [19800, 19800, 20700])

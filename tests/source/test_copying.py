"""Values keep their meaning on the way from a driver to DuckDB, and statements are stopped."""

from datetime import date, datetime
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
import servers
from copies import copied
from project import Project, matrix

from monitor.source.loading.batches import from_columns
from monitor.source.loading.fetchers.base import Fetcher

LONG = 2**60 + 1
NOON = datetime.fromisoformat("2025-03-03 12:00")
IN_CAIRO = datetime.fromisoformat("2025-03-03 01:00+02:00")
WIDENED = float(np.float32(0.7))


@pytest.fixture
def given(tmp_path, monkeypatch):
    """Copies a column whose batches of values a driver gives."""

    def copy(batches, key="segments"):
        def fetch(_, select, are_ids):
            for values in batches:
                names = [column.name for column in select.selected_columns]
                yield from_columns([values if n == "v" else [1] * len(values) for n in names])

        monkeypatch.setattr(Fetcher, "batches", fetch)
        project = Project(tmp_path, "portable", f"sqlite:///{tmp_path}/source.db")
        return copied(project, "SELECT 1 AS v", key)

    return copy


@pytest.mark.parametrize(
    ("batches", "kind", "texts"),
    [
        ([], "TEXT", []),
        ([[None], [None]], "TEXT", [None, None]),
        ([[Decimal("7.00"), Decimal("1E+3"), None]], "TEXT", ["7", "1000", None]),
        ([[7.0, 0.25, np.nan, None]], "FLOAT", ["7", "0.25", None, None]),
        ([[7, 0.1 + 0.2]], "FLOAT", ["7", "0.30000000000000004"]),
        ([[{"a": [True, None]}, None]], "TEXT", ['{"a": [true, null]}', None]),
        ([[LONG, None]], "INTEGER", [str(LONG), None]),
        ([[LONG, 0.5]], "TEXT", [str(LONG), "0.5"]),
        ([[*[1] * 5000, 2**64 + 1]], "TEXT", ["1"] * 5000 + [str(2**64 + 1)]),
        ([[None, 2**63 + 1]], "TEXT", [None, str(2**63 + 1)]),
        ([[7.0, LONG, np.nan, True, b"ab"]], "TEXT", ["7", str(LONG), None, "true", "ab"]),
        ([[True, None]], "BOOLEAN", ["true", None]),
        ([[b"\xfe", b"\xff"]], "TEXT", [r"\xfe", r"\xff"]),
        ([[UUID(int=10)]], "TEXT", [str(UUID(int=10))]),
        ([[date(2025, 3, 3), None]], "DATE", ["2025-03-03", None]),
        ([[IN_CAIRO]], "INSTANT", ["2025-03-02 23:00:00+00"]),
        ([[pd.Timestamp(IN_CAIRO)]], "TEXT", ["2025-03-02 23:00:00+00:00"]),
        ([[*[None] * 5001, NOON]], "WALL_TIME", [None] * 5001 + [str(NOON)]),
        ([[*[None] * 5001, "a", None]], "TEXT", [None] * 5001 + ["a", None]),
        # Types that change between batches
        ([[None], [LONG], [None]], "INTEGER", [None, str(LONG), None]),
        ([[LONG], [7.0], [0.5], [3]], "TEXT", [str(LONG), "7", "0.5", "3"]),
        ([[7.0], ["7.0"], [NOON]], "TEXT", ["7", "7.0", str(NOON)]),
    ],
)
def test_values_of_the_types_that_drivers_return(given, batches, kind, texts):
    assert given(batches) == (kind, texts)


def test_only_a_score_is_narrowed_to_single_precision(given):
    assert given([[WIDENED, 0.1 + 0.2, 2.0**30, 1e300]], "score") == (
        "FLOAT",
        ["0.7", "0.30000000000000004", str(2**30), "1e+300"],
    )
    assert given([[WIDENED, "high"]], "score") == ("TEXT", ["0.7", "high"])
    assert given([[WIDENED]]) == ("FLOAT", [str(WIDENED)])


def test_postgresqls_types(on):
    project = on("portable")
    for type_, values, kind, texts in [
        ("numeric", "'7.00', '0.50', '-1e3', NULL", "TEXT", ["7", "0.50", "-1000", None]),
        ("real", "'0.7', 'NaN'", "FLOAT", ["0.7", None]),
        ("uuid", f"'{UUID(int=10)}'", "TEXT", [str(UUID(int=10))]),
        ("bytea", r"'\x61ff'", "TEXT", [r"a\xff"]),
        ("date", "'2025-03-03'", "DATE", ["2025-03-03"]),
        ("timestamp", "'2025-03-03 12:00:00.5'", "WALL_TIME", ["2025-03-03 12:00:00.5"]),
        ("timestamptz", f"'{IN_CAIRO}', NULL", "INSTANT", ["2025-03-02 23:00:00+00", None]),
        ("jsonb", """'{"a": 1}', '"fraud"', 'null'""", "TEXT", ['{"a": 1}', "fraud", None]),
        ("text", "'100%', '%s'", "TEXT", ["100%", "%s"]),
    ]:
        query = f"SELECT unnest(ARRAY[{values}]::{type_}[]) AS v"
        assert copied(project, query) == (kind, texts)

    project.url += "?options=-cDateStyle%3DGerman"
    assert copied(project, "SELECT DATE '2025-03-04' AS v") == ("DATE", ["2025-03-04"])


@pytest.mark.parametrize(
    ("kind", "sleep", "running"),
    [
        ("postgres", "pg_sleep(600) IS NULL", "pg_stat_activity WHERE wait_event = 'PgSleep'"),
        ("mariadb", "sleep(600)", "information_schema.processlist WHERE state = 'User sleep'"),
    ],
)
def test_a_statement_that_times_out_is_stopped_on_the_server(on, kind, sleep, running):
    project = on(kind)
    project.load(matrix(tp=1))
    project.kind = "portable"
    project.configure({"where": f"id > 0 AND {sleep}"}, timeout="0.3s")
    assert "statement timeout" in project.run(exits=1).stderr
    servers.eventually(lambda: project.sql(f"SELECT count(*) FROM {running}") == [(0,)], 5)

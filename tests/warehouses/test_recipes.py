"""Each URL in the docs suits its driver, and what that driver writes for us is its warehouse's SQL.

No warehouse is contacted. `make test-warehouses` installs the drivers.
"""

import json
import re
from pathlib import Path

import pytest
import sqlalchemy as sa
import sqlglot
import trustme
from project import Project, at, cells, matrix

from monitor.core import scans
from monitor.source.dialects.base import as_sql_text
from monitor.source.loading import warehouse_connection

DOC = Path(__file__).parents[2] / "docs" / "warehouses.md"
RECIPES = dict(re.findall(r"^\| `(\w+)` \| `(\w+://.*)` \|$", DOC.read_text(), re.MULTILINE))
ARGUMENTS = {
    "snowflake": {"account": "myorg-myaccount", "schema": "ml", "warehouse": "small"},
    "bigquery": {},
    "databricks": {"access_token": "s3cret", "http_path": "/sql/1.0/warehouses/abc"},
    "redshift": {"port": 5439, "password": "s3cret", "sslmode": "verify-full"},
    "clickhouse": {"port": 8443, "database": "ml", "secure": "true"},
}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_recipe(project, monkeypatch, name):
    project.load(*(matrix(1, 2, 3, 4, time=at(day), Env="prod") for day in (0, 20)))
    key = {"client_email": "me@example.com", "token_uri": "http://127.0.0.1:1"}
    key["private_key"] = trustme.CA(key_type=trustme.KeyType.RSA).private_key_pem.bytes().decode()
    (project.folder / "key.json").write_text(json.dumps(key))
    monkeypatch.setenv("KEY_FILE", str(project.folder / "key.json"))
    monkeypatch.setenv("PASSWORD", "s3cret")
    monkeypatch.setattr(scans, "SMALL_SOURCE", 0)
    local, server_engine, statements = (
        sa.create_engine(project.url),
        warehouse_connection.server_engine,
        [],
    )

    def on_sqlite(url):
        engine = server_engine(url)
        assert ARGUMENTS[name].items() <= engine.dialect.create_connect_args(url)[1].items()

        def translate(_, select, *others):
            statements.append(tree := sqlglot.parse_one(as_sql_text(select, engine.dialect), name))
            for table in tree.find_all(sqlglot.exp.Table):
                if table.name == "predictions":
                    assert [table.args.pop(k).name for k in ("catalog", "db")] == ["my-lake", "ml"]
            return sa.text(tree.sql("sqlite")), *others[:2]

        def connect():
            sa.event.listen(connection := local.connect(), "before_execute", translate, retval=True)
            return connection

        engine.connect = connect
        return engine

    monkeypatch.setattr(warehouse_connection, "server_engine", on_sqlite)
    remote = Project(project.folder, name, RECIPES[name])
    remote.configure(
        {"table": "my-lake.ml.predictions", "where": "Env LIKE 'pr%'", "segments": "env"},
        {"table": None, "query": "SELECT * FROM labels"},
    )
    for day in (22, 22.1):
        remote.run(at(day))
    assert cells(remote.total()) == (2, 4, 6, 8)
    assert all(tree.key == "select" and tree.args["where"] for tree in statements)

"""Each dialect reads from JSON what DuckDB reads from it in a file, and never raises an error."""

import json
import random

import duckdb
import pytest
import sqlalchemy as sa
from project import MYSQLS

from monitor.config import load
from monitor.source.connection import loader_of
from monitor.source.path_columns import with_paths

ODD_KEY = "it's \"é\" \\ /~0 %s :x $1 *'); --"
PATHS = ["doc.a", "doc.a[0]", "doc.b.c", "doc[1]", f"doc.{ODD_KEY}"]
EXPECTED = {
    '{"a": 1.5, "b": {"c": "x"}}': {"doc.a": "1.5", "doc.b.c": "x"},
    ' {"a" : true,\n"b.c": false} ': {"doc.a": "true", "doc.b.c": "false"},
    '{"a": null, "b": {"c": "null"}}': {"doc.b.c": "null"},
    '{"a": 12345678901234567890, "b": 7}': {"doc.a": "12345678901234567890"},
    '{"a": [5]}': {"doc.a": "[5]", "doc.a[0]": "5"},
    '{"A": 1, "b": {"c": ""}}': {"doc.b.c": ""},
    r'{"a": "\u00e9\ud83d\ude00 é😀 \"\\ ,]"}': {"doc.a": 'é😀 é😀 "\\ ,]'},
    '{"a": NaN, "b": {"c": -Infinity}, "d": [Infinity,],}': {
        "doc.a": "NaN",
        "doc.b.c": "-Infinity",
    },
    r'{"a": 1, "b": "\u0000"}': {"doc.a": "1"},
    '{"a": 1, "b": ' + "[" * 11 + "]" * 11 + "}": {"doc.a": "1"},
    json.dumps({"a": 1, "b": [{"c": "]"}] * 50}): {"doc.a": "1"},
    '[0.3, "0.7"]': {"doc[1]": "0.7"},
    '{"1": "one"}': {"doc[1]": "one"},
    json.dumps({ODD_KEY: "odd"}): {f"doc.{ODD_KEY}": "odd"},
}
NO_VALUES = [
    '{"b": ' + "[" * 150 + "]" * 150 + "}",
    *(None, "", " ", "null", "7", '"a"', "{}", "[]", "a", "{'a': 1}", "\x02", '{"a": \x01}'),
    *('{"a": 1', '{"a": 1, "b', '{"a": 1} x', '{"a": 1]', '{"a": 1 "b": 2}', '{"a": 01}'),
    *(r'{"b": "\ud800"}', '{"b": 1e999999}', '{"b": 0.' + "1" * 20_000 + "}"),
]


def values(project, texts, paths=PATHS):
    project.write("predictions", {"id": range(len(texts)), "doc": texts})
    project.configure({"features": paths})
    model = load(project.path).models["m"]
    dialect = loader_of(model).dialect
    with dialect.connect() as connection:
        rows = dialect.rows(connection, model.predictions)
        table = with_paths(dialect, connection, model.predictions, rows, exploring=False)
        select = sa.select(*(table.columns[name].sql for name in ("id", *paths)))
        found = sorted(connection.execute(table.read(select)))
    return [{p: x for p, x in zip(paths, row[1:], strict=True) if x is not None} for row in found]


def test_the_values_of_json_in_a_text_column(each_dialect):
    if each_dialect.kind == "sqlite":
        pytest.skip("its rows are copied, and DuckDB reads them")
    expected = EXPECTED | {text: {} for text in NO_VALUES}
    if each_dialect.kind in MYSQLS:
        each_dialect.sql("ALTER DATABASE CHARACTER SET utf8mb4")
    assert dict(zip(expected, values(each_dialect, list(expected)), strict=True)) == expected


def test_postgres_takes_for_json_what_duckdb_does(on_postgres):
    rng = random.Random(0)
    whole = r'{"a":"x","b":[1,-2.5e+3,{"c":null,"d":[[],{}]},"\"\u00e9\\"],"e":true}'
    texts = []
    for _ in range(1500):
        at = rng.randrange(9, len(whole))
        new = rng.choice(["", *'{}[]",:\\ 0.e-u\t'])
        texts.append(whole[:at] + new + whole[at + rng.randrange(2) :])
    [(are_valid,)] = duckdb.execute("SELECT [json_valid(x) FOR x IN ?]", [texts]).fetchall()
    assert 100 < sum(are_valid) < 1400
    found = values(on_postgres, texts, ["doc.a"])
    differing = [x for x, a, b in zip(texts, found, are_valid, strict=True) if bool(a) != b]
    assert [text for text in differing if "[," not in text and "{," not in text] == []


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_postgres_reads_json_with_characters_that_its_encoding_lacks(on_postgres, encoding):
    name = f"{on_postgres.url.rpartition('/')[2]}_other"
    on_postgres.sql(f"CREATE DATABASE {name} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    on_postgres.url += "_other?client_encoding=utf8"
    assert values(on_postgres, [r'{"a": 1, "b": "\u4e2d"}'], ["doc.a"]) == [{"doc.a": "1"}]

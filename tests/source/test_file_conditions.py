"""A `where` picks the same rows from CSV and JSON Lines as from columns that have types."""

import duckdb
import pandas as pd
import pytest
from project import Project, at

from monitor.config import load
from monitor.source import open_source

LONG = 2**60
TEXT = pd.DataFrame(
    {
        "id": range(6),
        "at": [
            "2024-01-02T09:00:00",
            "2024-01-02 11:59:59",
            "2024-01-02T13:00:00+02:00",
            "2024-01-02T12:00:00Z",
            "2024-01-02 23:30:00 -01:00",
            "NaT",
        ],
        "seen": "2024-01-02 11:00:00",
        "amount": ["1.4", "9", "10", "1e-30", "1e30", "NA"],
        "fee": ["1", "9.0", "9", "0", "100", "2"],
        "account": [str(LONG + n) for n in range(6)],
        "live": ["True", "false", "TRUE", "False", "true", "false"],
        "code": ["007", "7", "NA", "2024-01-02", "10", "it's"],
        "other": ["7", "7", "NA", "x", "9", "x"],
    }
)
TYPED = """
SELECT * REPLACE (
    replace(nullif("at", 'NaT'), ' -', '-')::TIMESTAMPTZ AS "at", seen::TIMESTAMPTZ AS seen,
    nullif(amount, 'NA')::DOUBLE AS amount, fee::DOUBLE AS fee, account::BIGINT AS account,
    live::BOOLEAN AS live
) FROM text
"""
NOON = "'2024-01-02 12:00'"
CONDITIONS = [
    f'"at" >= {NOON}',
    f'{NOON} <= "at"',
    f'(("AT")) >= ({NOON})',
    f'NOT "at" < {NOON}',
    f"\"at\" /* it's late */ >= -- isn't it\n {NOON} -- the end",
    f"\"at\" NOT BETWEEN '2024-01-02' AND {NOON};",
    f"\"at\" IN ({NOON}, '2024-01-02T11:00')",
    f'"at" IS DISTINCT FROM {NOON}',
    f'{NOON} BETWEEN seen AND "at"',
    f'"at" >= CAST({NOON} AS TIMESTAMP)',
    f'"at"::TIMESTAMP >= {NOON}',
    "CAST(\"at\" AS DATE) = '2024-01-03'",
    f'coalesce("at", seen) < {NOON}',
    "\"at\" > DATE '2024-01-02' + INTERVAL 11 HOUR",
    f'"at" + INTERVAL 1 HOUR >= {NOON}',
    "\"at\" >= '2024/01/02 12:00'",
    'now() > "at"',
    'hour("at") = 11 AND extract(minute FROM "at") = 0',
    "date_trunc('day', \"at\") = '2024-01-02'",
    "strftime(\"at\", '%H') = '11'",
    '"at" > seen',
    '"at" = seen',
    "amount = 1 OR amount = 9",
    "1 <> amount",
    "5 < amount",
    "amount > 0",
    "amount > '9'",
    "-amount < -(4 + 5)",
    "amount IN (1, 9, NULL)",
    "9 IN (amount, fee)",
    "amount = ANY ([1, 10])",
    "amount IN (SELECT unnest([1, 9]))",
    "amount > (SELECT 9)",
    "amount BETWEEN fee AND 10",
    "(amount) > (fee)",
    "amount = fee",
    "amount * 2 > fee + 10",
    "TRY_CAST(amount AS DOUBLE) > fee AND fee > 0",
    "abs(amount - 10) < 2 OR round(amount) = 1",
    "coalesce(amount, 0) < 1",
    "greatest(amount, fee) = 10",
    "nullif(amount, 1) IS NULL",
    "CASE amount WHEN 1 THEN true WHEN 9 THEN true END",
    "CASE WHEN live THEN amount ELSE fee END > 5",
    f"account = {LONG + 1}",
    f"{LONG + 3} < account",
    f"account > '{LONG + 3}'",
    "account % 2 = 1",
    "'true' = live",
    "live IS NOT TRUE",
    "live <> false",
    "code = '7'",
    "code IN ('NA', 'it''s', 'amount > 1')",
    "code = '2024-01-02'",
    "code = other",
    "code::TEXT < '7'",
    "code LIKE '%7' AND fee > 1",
    "len(list_filter([1, 9], lambda amount: amount > 5)) = 1 AND fee > 1",
]


def chosen(project, file, where):
    project.configure({"file": file, "where": where, "time": "seen", "predicted": "live"})
    with open_source(load(project.path).model("m")) as source:
        assert source.predictions
        found = source.connection.exec_driver_sql("SELECT id::INT FROM predictions ORDER BY 1")
        return found.scalars().all()


@pytest.fixture
def files(tmp_path):
    project = Project(tmp_path, "csv")
    project.write("labels", {"id": [0], "label": 1, "labelled_at": at(1)})
    TEXT.to_csv(tmp_path / "log.csv", index=False)
    nested = TEXT.assign(
        meta=[{"sizes": [x], "at": t} for x, t in zip(TEXT["fee"], TEXT["at"], strict=True)],
        body=[f'{{"fee": {x}}}' for x in TEXT["fee"]],
    )
    nested.to_json(tmp_path / "log.jsonl", orient="records", lines=True)
    return project


@pytest.fixture(scope="module")
def typed():
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'UTC'").register("text", TEXT.astype(object))
        yield database


@pytest.mark.parametrize("where", CONDITIONS)
def test_every_spelling_picks_the_rows_that_it_would_with_types(files, typed, where):
    found = typed.sql(f"SELECT id FROM ({TYPED}) WHERE {where}").fetchall()
    expected = sorted(id_ for (id_,) in found)
    assert 0 < len(expected) < len(TEXT)
    assert chosen(files, "log.csv", where) == expected


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (f'{NOON} <= meta."at"', [3, 4]),
        (f"meta['at'] >= {NOON}", [3, 4]),
        ("(meta.sizes[1]) BETWEEN 2 AND 10", [1, 2, 5]),
        ("10 < (body ->> 'fee')", [4]),
        ("amount > meta.sizes[1]", [0, 2, 3, 4]),
    ],
)
def test_paths_into_json_lines(files, where, expected):
    assert chosen(files, "log.jsonl", where) == expected


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("amount > 1 1", "where: cannot parse 'amount > 1 1' near '1'"),
        ("code = 'open", "where: cannot parse"),
        ("fee > 1; SELECT 1", "where: cannot parse"),
        ("other > 5", "'x'"),
        (f"other >= {NOON}", '"7"'),
        ("amont > fee", "amont"),
    ],
)
def test_a_condition_that_cannot_be_judged_fails_the_pass(files, where, cause):
    files.configure({"file": "log.csv", "where": where, "time": "seen", "predicted": "live"})
    assert cause in files.run(exits=1).stderr


@pytest.mark.parametrize("table", ["'log.csv'", '"log.csv"', "read_csv(['log.csv'])"])
def test_only_the_paths_of_a_query_start_at_the_configs_folder(files, table, monkeypatch):
    (files.folder / "elsewhere").mkdir()
    monkeypatch.chdir(files.folder / "elsewhere")
    TEXT[:1].to_csv("log.csv")
    query = f"-- the team's log\nSELECT * FROM {table} WHERE len('log.csv') = 7"
    files.configure({"file": None, "query": query, "time": "seen", "predicted": "live"})
    files.run()
    assert files.total()["predictions"] == len(TEXT)

"""Having PostgreSQL find a list of ids by index: in a table, its partitions, a view or a query."""

import re
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from monitor.source.dialects.base import Select, Sql

_IN_SQL, _IN_A_PLAN = "= any(array(", re.compile(r"= ANY \((\$|\(+InitPlan|\(+\$)")
_LEADING_COLUMNS = """
SELECT c.relname, pg_get_indexdef(c.oid, 1, true) FROM pg_class c
WHERE c.relkind = 'i' AND c.relname = ANY(:names)
"""


def looked_up(key: Sql, wanted: Select) -> Sql:
    """Writes `key IN wanted` in the only form that can use an index without a nested loop."""
    return key == sa.func.any(sa.func.array(wanted.scalar_subquery()))


def insist_on_indexes(_: sa.Connection, cursor: Any, statement: str, *__: object) -> None:
    """Rules out scans in a statement with a `looked_up` key.

    The planner takes the list for ten ids. It would scan a small partition, and compare each of its
    rows with every id.
    """
    if _IN_SQL in statement:
        cursor.execute("SET LOCAL enable_seqscan = off")


def indexes_on(connection: sa.Connection, rows: sa.FromClause, key: Sql) -> int:
    """Asks the planner in how many indexes it would look a key up. 0 if it would scan any rows."""
    none = sa.select(key).select_from(rows).where(sa.false()).correlate(None)
    select = sa.select(key).select_from(rows).where(looked_up(key, none))
    [plan] = connection.execute(_Explain(select)).scalar_one()
    steps = list(_steps(plan["Plan"]))
    if any(_IN_A_PLAN.search(str(step[k])) for step in steps for k in step if k.endswith("Filter")):
        return 0
    used = [step for step in steps if _IN_A_PLAN.search(step.get("Index Cond", ""))]
    names = {"names": [step["Index Name"] for step in used]}
    first: dict[str, str] = dict(connection.execute(sa.text(_LEADING_COLUMNS), names).all())
    # An index in which the key is not first would be read whole for every id.
    leads = (rf"\({re.escape(first[s['Index Name']])}(\)::\w+)? = ANY" for s in used)
    return len(used) * all(map(re.search, leads, (step["Index Cond"] for step in used)))


def _steps(plan: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield plan
    for part in plan.get("Plans", ()):
        yield from _steps(part)


class _Explain(sa.Executable, sa.ClauseElement):
    inherit_cache = False

    def __init__(self, select: Select) -> None:
        self.select = select


@compiles(_Explain)
def _explain(element: _Explain, compiler: SQLCompiler, **options: Any) -> str:
    return "EXPLAIN (FORMAT JSON) " + compiler.process(element.select, **options)

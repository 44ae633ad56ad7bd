"""Loads from any database that has no dialect of its own.

The columns that the config names are copied into DuckDB and counted there, for just the rows that
a step of the pass needs. The copies end with the pass.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import sqlalchemy as sa
from duckdb import DuckDBPyConnection
from propcache import cached_property

from monitor.config import Model
from monitor.core.calendar import DAY, TimeRange
from monitor.source.dialects.base import Select, Sql, as_sql_text
from monitor.source.loading.base import LabelCount
from monitor.source.loading.copying import copy_rows
from monitor.source.loading.duck import DuckDBLoader, Loaded, Wanted, distinct_names
from monitor.source.loading.fetchers.base import Fetcher, PassingError
from monitor.source.loading.parts import STRAYS, WHOLE, Need, Part, Role
from monitor.source.loading.remote_table import RemoteTable, id_keys
from monitor.source.loading.remote_time import LAST_DAY, can_be_bounded
from monitor.source.loading.warehouse_connection import Warehouse, WarehouseError

_ROWS_TO_EXPLORE = 100_000
_UNUSUAL = -1  # see RemoteTime.interval


class WarehouseLoader(DuckDBLoader):
    copies_from_a_database = True
    is_warehouse = True
    copies_rows = True
    may_wait = True
    errors = (WarehouseError, PassingError)
    remote_table = RemoteTable
    fetcher: type[Fetcher] | None = None
    """By default the URL's driver decides."""

    def __init__(self, model: Model, *, exploring: bool = False) -> None:
        super().__init__(model, exploring=exploring)
        self._warehouse = warehouse = Warehouse(model, self.fetcher)
        self._remotes: Mapping[Role, RemoteTable] = {
            "predictions": self.remote_table(warehouse, model.predictions, model.timezone),
            "labels": self.remote_table(
                warehouse, model.labels, model.timezone, model.labels.label
            ),
        }

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        with self._warehouse.connect(), super().connect() as connection:
            yield connection

    def cancel(self, connection: sa.Connection) -> None:
        self._warehouse.cancel()
        super().cancel(connection)

    def tables(self, connection: sa.Connection) -> list[str]:
        return self._warehouse.tables()

    # Fetching rows

    def _coarse(self, role: Role, part: Part) -> Part:
        if part.is_empty or can_be_bounded(getattr(self.model, role)):
            return part
        return replace(WHOLE, ids_of=part.ids_of)

    def _load(self, database: DuckDBPyConnection, name: str, wanted: Wanted) -> Loaded:
        remote = self._remotes[wanted.role]
        columns, selects, is_whole = wanted.columns, [], False
        if not all(map(remote.find, columns)):
            columns, is_whole = distinct_names(remote.columns), True
            if self._exploring:
                select = remote.select(*map(remote.column, columns)).where(*self._where(wanted))
                selects = [select.limit(_ROWS_TO_EXPLORE)]
        elif not wanted.is_empty:
            where = self._where(wanted)
            selects = remote.in_pieces(remote.select(*map(remote.column, columns)), where)
            is_whole = all(self._picks_all(role, part) for role, part in wanted.parts.items())

        is_typed = copy_rows(self._warehouse, selects, database, name, columns, wanted)
        return Loaded(is_typed, is_whole=is_whole)

    def start_of_newest(self, rows: int) -> float:
        return self._remotes["predictions"].first_day_of_newest(rows) * DAY

    def rows_to_copy(self, need: Need) -> int:
        return sum(
            self._warehouse.count(self._remotes[wanted.role].rows, *self._where(wanted))
            for wanted in self._all_wanted(need)
        )

    def statements_for(self, need: Need) -> list[str]:
        selects = []
        for wanted in self._all_wanted(need):
            remote = self._remotes[wanted.role]
            select = remote.select(*map(remote.column, wanted.columns))
            selects.append(select.where(*self._where(wanted)))
        return [as_sql_text(select, self._warehouse.engine.dialect) for select in selects]

    def _all_wanted(self, need: Need) -> list[Wanted]:
        roles = list(self._remotes)[: 1 if self.model.is_one_table else 2]
        each = (Wanted(self.model, self._parts_with(role, need)) for role in roles)
        return [wanted for wanted in each if not wanted.is_empty]

    def _where(self, wanted: Wanted) -> list[Sql]:
        """Gives the conditions for the wanted rows of one table, which may hold both roles."""
        if wanted.is_whole:
            part = Part.since(self.start, strays=True)
            return self._remotes[wanted.role].has_times_of(part)
        each = [self._is_in(role, part) for role, part in wanted.parts.items() if not part.is_empty]
        return [sa.or_(*(sa.and_(*tests) for tests in each))] if all(each) else []

    def _is_in(self, role: Role, part: Part) -> list[Sql]:
        tests = self._remotes[role].has_times_of(part)
        for keys in self._id_keys if part.ids_of else ():
            selects = [
                self._remotes[other]
                .select(keys[other].label("id"))
                .where(*self._is_in(other, rows))
                for other, rows in part.ids_of
            ]
            ids = selects[0]
            if len(selects) > 1:
                ids = sa.select(sa.union_all(*selects).subquery())
            tests.append(keys[role].in_(ids))
        return tests

    def _picks_all(self, role: Role, part: Part) -> bool:
        """Says whether the database turns out to have no way to leave out the rows of no `part`."""
        if part.is_empty or (part.ids_of and self._id_keys):
            return False
        return part.with_any_id == WHOLE or not self._remotes[role].time

    @cached_property
    def _id_keys(self) -> list[dict[Role, Sql]]:
        pairs = id_keys(self._remotes["predictions"], self._remotes["labels"])
        return [{"predictions": a, "labels": b} for a, b in pairs]

    # Counting rows where they are

    def count(self, role: Role, spans: Sequence[TimeRange]) -> list[int] | None:
        remote, edges = self._remotes[role], _edges(spans)
        time = remote.time if remote.has_its_columns else None
        if not (time and time.exact) or (interval := time.interval(edges)) is None:
            return None
        if role == "predictions" and time.exact.is_dated:
            return None  # such days mature from their end, which a count does not tell
        select = remote.select(interval.label("span"), *(self._label if role == "labels" else ()))
        found = self._counts(select.where(*remote.has_times_of(Part.timed_in(spans))))
        if any(number == _UNUSUAL for number, _ in found):
            return None
        by_interval = Counter[int]()
        for (number, _), n in found.items():
            by_interval[number] += n
        return [by_interval[_number(edges, span)] for span in spans]

    def count_untimed_labels(self, spans: Sequence[TimeRange]) -> list[LabelCount] | None:
        predictions, labels = self._remotes.values()
        if not (predictions.has_its_columns and labels.has_its_columns):
            return None
        if self.model.labels.time and not labels.time:
            return None
        is_untimed, edges = labels.has_times_of(STRAYS), _edges(spans)
        if self.model.labels.time and not self._warehouse.count(labels.rows, *is_untimed):
            return []
        if not predictions.time or (interval := predictions.time.interval(edges)) is None:
            return None
        in_spans = predictions.has_times_of(Part.timed_in(spans))
        if self.model.is_one_table:
            select = labels.select(interval.label("span"), *self._label)
            select = select.where(*is_untimed, *in_spans)
        elif len(self._id_keys) == len(self.model.labels.id):
            ids = {
                role: [keys[role].label(f"id{i}") for i, keys in enumerate(self._id_keys)]
                for role in self._remotes
            }
            told = labels.select(*ids["labels"], *self._label).where(*is_untimed).subquery()
            made = predictions.select(*ids["predictions"], interval.label("span"))
            days = made.where(*in_spans).distinct().subquery()
            is_the_same = sa.and_(*(told.c[id_.name] == days.c[id_.name] for id_ in ids["labels"]))
            select = sa.select(days.c.span, *(told.c[label.name] for label in self._label))
            select = select.select_from(told.outerjoin(days, is_the_same))
        else:
            return None
        named = {_number(edges, span): span for span in spans}
        return [
            LabelCount(named.get(i), value, n) for (i, value), n in self._counts(select).items()
        ]

    @property
    def _label(self) -> list[sa.Label[object]]:
        """The column of labels, if there is one."""
        name = self.model.labels.label
        return [self._remotes["labels"].column(name).label("label_value")] if name else []

    def _counts(self, select: Select) -> Counter[tuple[int, str]]:
        """Counts rows by their `span` and any `_label`, but for labels that stand for none."""
        columns = select.subquery().c
        no_label = {"", "nan", *(value.lower() for value in self.model.labels.ignore)}
        found = Counter[tuple[int, str]]()
        for span, *label, n in self._warehouse.rows(
            sa.select(*columns, sa.func.count()).group_by(*columns)
        ):
            value = str(label[0]).strip().lower() if label else "1"
            if value not in no_label:
                found[int(span or 0), value] += int(n)
        return found


def _edges(spans: Sequence[TimeRange]) -> list[int]:
    return sorted({min(at, LAST_DAY * DAY) for span in spans for at in (span.start, span.end)})


def _number(edges: list[int], span: TimeRange) -> int:
    """Gives the number that `RemoteTime.interval` has for one of some spans that are apart."""
    return bisect_left(edges, span.start) + 1

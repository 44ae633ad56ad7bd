"""This module joins the two tables into one row per prediction, with its newest label."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from monitor.core.calendar import HOUR, day_end, day_start
from monitor.core.counts import NO_DECISION, PENDING
from monitor.source.connection import Source
from monitor.source.dialects.base import Select, Sql
from monitor.source.rows import (
    Span,
    among,
    deciding_columns,
    decision,
    filled,
    holds,
    ids,
    keys,
    label_rows,
    prediction_rows,
    same_id,
    score_columns,
    segment_columns,
    size_columns,
    stratum_columns,
    timed_in,
    unanimous,
    usable,
)
from monitor.source.same_id import cluster_columns, peer_columns, retry_column
from monitor.source.verdicts import winners

_DENSE = 4  # ids in a range, for each prediction


@dataclass(frozen=True)
class _Run(Span):
    """A run is a span of consecutive days of one length, so that a division finds each midnight."""

    day_length: int


@dataclass(frozen=True)
class Batch:
    """A batch is a set of days that are recounted together. It builds the SQL for their rows."""

    source: Source
    days: Sequence[date]
    now: float
    assumed: Sequence[int | None] | None = None
    """If set, this is taken as the result of `probe`, which is then not run."""

    def day_of(self, at: Sql) -> Sql:
        """Rounds a time down to the midnight that starts its day."""
        return self._rounded_down(at, lambda run: run.day_length)

    def hour_of(self, at: Sql) -> Sql:
        return self._rounded_down(at, lambda run: HOUR)

    def joined(self) -> sa.Subquery:
        """Selects each prediction with its label, and with what other rows of its id say of it.

        The columns are those of `predictions` but for the ids; `actual` and `labelled_at`; `first`
        and `first_at`, of its earliest label; and those that same_id.py adds.
        """
        source, predictions = self.source, self.predictions().subquery()
        labels = winners(source, self.known_labels())
        rows = (
            sa.select(
                predictions,
                *(sa.func.coalesce(labels.c[n], PENDING).label(n) for n in ("actual", "first")),
                labels.c.at.label("labelled_at"),
                labels.c.first_at,
            )
            .select_from(predictions.outerjoin(labels, same_id(source, predictions, labels)))
            .subquery()
        )
        day = self.day_of(rows.c.at)
        retry = retry_column(source, rows, day, ids_repeat=self.ids_repeat)
        return sa.select(
            *(column for column in rows.c if not column.name.startswith("id")),
            *([] if retry is None else [retry.label("retry")]),
            *peer_columns(source, rows, day, ids_repeat=self.ids_repeat),
            *cluster_columns(source, rows, day, ids_repeat=self.ids_repeat),
        ).subquery()

    def predictions(self) -> Select:
        """Selects the predictions of the batch's days.

        The columns are the ids, `version`, `at`, `predicted`, the scores, the columns that
        describe a row and, if ids repeat, `copies`.
        Rows with the same id, version and time count once. If they disagree on
        the decision, the prediction has none.
        """
        source, model = self.source, self.source.model
        scores = score_columns(model)
        others = [*segment_columns(model), *stratum_columns(model), *size_columns(model)]
        others += ["entity"] * bool(model.predictions.entity)
        rows = self._rows(*dict.fromkeys(["version", *deciding_columns(model), *scores, *others]))
        identity = [*ids(source, rows), rows.c.version, rows.c.at]
        predicted = decision(model, rows)
        carried = {name: usable(model, rows.c[name]) for name in scores}
        carried |= {name: rows.c[name] for name in others}
        if self.ids_repeat:
            predicted = unanimous(predicted, otherwise=NO_DECISION)
            carried = {name: sa.func.max(sql) for name, sql in carried.items()}
            carried["copies"] = sa.func.count()
        carried["predicted"] = sa.func.coalesce(predicted, NO_DECISION)
        select = sa.select(*identity, *(sql.label(name) for name, sql in carried.items()))
        return select.group_by(*identity) if self.ids_repeat else select

    def known_labels(self) -> sa.Subquery:
        """Selects the `label_rows` that had come by `now`, for at least the batch's predictions."""
        labels = label_rows(self.source, self._of_these_predictions).subquery()
        known = holds(sa.func.coalesce(labels.c.at, 0) <= self.now)
        return sa.select(labels).where(known).subquery()

    def shared_ids(self) -> Select:
        """Counts, by `day`, the ids that were scored by several versions that are not shadows."""
        source, rows = self.source, self._rows("version")
        version = sa.func.trim(rows.c.version)
        day = self.day_of(rows.c.at).label("day")
        live = sa.select(day, *ids(source, rows), version.label("version"))
        shadows = source.model.shadow_versions
        seen = live.where(*(version != name for name in shadows)).subquery()
        several = sa.func.min(seen.c.version) != sa.func.max(seen.c.version)
        shared = sa.select(seen.c.day).group_by(*list(seen.c)[:-1]).having(several).subquery()
        return sa.select(shared.c.day, sa.func.count()).group_by(shared.c.day)

    def probe(self) -> Select:
        """Selects the number of rows and of distinct ids, and the least and greatest integer id.

        The last two are NULL unless the id is one integer column.
        """
        source = self.source
        exact = [key.label(f"id{i}") for i, key in enumerate(keys(source, source.predictions))]
        rows = sa.select(*exact).select_from(source.predictions.sql).where(self._near).subquery()
        if len(exact) > 1:
            each = (
                sa.select(sa.func.count().label("n")).select_from(rows).group_by(*rows.c).subquery()
            )
            return sa.select(sa.func.sum(each.c.n), sa.func.count(), sa.null(), sa.null())
        if source.has_an_integer_id:
            return source.dialect.spread(rows.c.id0)
        return sa.select(
            sa.func.count(), sa.func.count(rows.c.id0.distinct()), sa.null(), sa.null()
        )

    @cached_property
    def ids_repeat(self) -> bool:
        """Tells whether any id is in more than one of the batch's rows.

        Merging repeats adds half to the cost of a recount, so it is done only where needed.
        """
        rows, distinct, *_ = self._probed
        return bool((rows or 0) != (distinct or 0))

    @cached_property
    def _probed(self) -> Sequence[Any]:
        return self.assumed or self.source.fetch(self.probe())[0]

    @property
    def _of_these_predictions(self) -> Sql:
        source, (rows, _, lowest, highest) = self.source, self._probed
        wanted = among(source, source.labels, self._near)
        if lowest is None:
            return wanted
        # Ids that rise with time need no list: their range has few labels of other days.
        in_range = source.labels.ids[0].sql.between(lowest, highest)
        return in_range if highest - lowest < _DENSE * rows else in_range & wanted

    @cached_property
    def _runs(self) -> list[_Run]:
        runs: list[_Run] = []
        zone = self.source.model.timezone
        for day in sorted(self.days):
            start, end = day_start(day, zone), day_end(day, zone)
            length = end - start
            if runs and (runs[-1].end, runs[-1].day_length) == (start, length):
                start = runs.pop().start
            runs.append(_Run(start, end, length))
        return runs

    @property
    def _near(self) -> Sql:
        return timed_in(self.source, self.source.predictions, self._runs)

    def _rows(self, *wanted: str) -> sa.Subquery:
        source, table = self.source, self.source.predictions
        assert table.time is not None
        tests = [filled(source, column) for column in table.ids]
        if self._runs[-1].end > self.now:
            tests.append(source.dialect.instant(table.time, table.config) <= self.now)
        return prediction_rows(source, *wanted, where=self._near & holds(*tests))

    def _rounded_down(self, at: Sql, length: Callable[[_Run], int]) -> Sql:
        whole = self.source.dialect.whole
        *earlier, (_, last) = (
            (at < run.end, whole((at - run.start) / float(length(run))) * length(run) + run.start)
            for run in self._runs
        )
        return sa.case(*earlier, else_=last) if earlier else last

"""This module joins the two tables into one row per prediction, with its newest label."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from monitor.core.calendar import HOUR, day_end, day_start
from monitor.core.counts import NO_DECISION, PENDING
from monitor.core.scans import Cutoff
from monitor.core.summaries import MOST_CLASSES_IN_FULL
from monitor.source.connection import Relation, Source
from monitor.source.dialects.base import Rows, Select, Sql
from monitor.source.rows import (
    Span,
    among,
    constants,
    deciding_columns,
    decision,
    filled,
    finds_ids_by_index,
    holds,
    ids,
    is_worth_looking_up,
    keys,
    known_labels,
    prediction_rows,
    same_id,
    score_columns,
    size_columns,
    stratum_columns,
    timed_between,
    timed_in,
    unanimous,
    usable,
)
from monitor.source.same_id import cluster_columns, peer_columns, retry_column
from monitor.source.segments import segment_columns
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
    cutoff: Cutoff
    label_rows: int = 0
    """The number of rows in the labels table, if known. Few are quicker to scan than to look up."""
    assumed: Sequence[int | None] | None = None
    """If set, this is taken as the result of `probe`, which is then not run."""
    omits_segment_scores: bool = False
    extra: Mapping[str, Sql] = field(default_factory=dict)
    """Further columns of the predictions' table that each row is to have, by name."""
    made_after: float = 0
    """If set, only the predictions that are timed after this count."""

    @property
    def has_segment_scores(self) -> bool:
        model = self.source.model
        can_have = (
            model.predictions.segments and 0 < len(model.scored_classes) <= MOST_CLASSES_IN_FULL
        )
        return bool(can_have) and not self.omits_segment_scores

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
            .select_from(predictions.outerjoin(labels, same_id(predictions, labels)))
            .subquery()
        )
        day = self.day_of(rows.c.at)
        retry = retry_column(source, rows, day, ids_repeat=self.ids_repeat)
        return sa.select(
            *(column for column in rows.c if not column.name.startswith("id")),
            *_state(rows),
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
        model = self.source.model
        scores = score_columns(model)
        others = [*segment_columns(model), *stratum_columns(model), *size_columns(model)]
        others += ["entity"] * bool(model.predictions.entity)
        rows = self.rows(*dict.fromkeys(["version", *deciding_columns(model), *scores, *others]))
        identity = [*ids(rows), rows.c.version, rows.c.at]
        predicted = decision(self.source, rows)
        carried = {name: usable(model, rows.c[name]) for name in scores}
        carried |= {name: rows.c[name] for name in (*others, *self.extra)}
        if self.ids_repeat:
            predicted = unanimous(predicted, otherwise=NO_DECISION)
            carried = {name: sa.func.max(sql) for name, sql in carried.items()}
            carried["copies"] = sa.func.count()
        carried["predicted"] = sa.func.coalesce(predicted, NO_DECISION)
        select = sa.select(*identity, *(sql.label(name) for name, sql in carried.items()))
        return select.group_by(*identity) if self.ids_repeat else select

    def known_labels(self) -> Rows:
        """Selects the `label_rows` up to the cutoff, for at least the batch's predictions."""
        return known_labels(self.source, self._of_these_predictions, self.cutoff.labels)

    def shared_ids(self) -> Select:
        """Counts, by `day`, the ids that were scored by several versions that are not shadows."""
        source, rows = self.source, self.rows("version")
        version = sa.func.trim(rows.c.version)
        day = self.day_of(rows.c.at).label("day")
        live = sa.select(day, *ids(rows), version.label("version"))
        seen = live.where(*(version != name for name in source.model.shadow_versions)).subquery()
        several = sa.func.min(seen.c.version) != sa.func.max(seen.c.version)
        each = sa.select(seen.c.day, *_state(seen)).group_by(seen.c.day, *ids(seen))
        shared = each.having(several).subquery()
        return sa.select(*shared.c, sa.func.count().label("n")).group_by(*shared.c)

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
        if self.source.model.shadow_versions:
            return True
        rows, distinct, *_ = self._probed
        return bool((rows or 0) != (distinct or 0))

    @cached_property
    def _probed(self) -> Sequence[Any]:
        return self.assumed or self.source.fetch(self.probe())[0]

    @property
    def _of_these_predictions(self) -> Sql:
        source, (rows, _, lowest, highest) = self.source, self._probed
        use_index = not self.label_rows or is_worth_looking_up(
            source.labels, rows or 0, self.label_rows
        )
        wanted = among(source, source.labels, (source.predictions, self._near), use_index=use_index)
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
        source, table = self.source, self.source.predictions
        in_days = timed_in(source, table, self._runs)
        if self.made_after:
            return in_days & timed_between(source, table, self.made_after, self._runs[-1].end)
        return in_days

    def rows(self, *wanted: str) -> Rows:
        """Selects the `prediction_rows` of the batch's days, with any repeats."""
        source, table = self.source, self.source.predictions
        assert table.time is not None
        tests = [filled(source, column) for column in table.ids]
        if self._runs[-1].end > self.cutoff.predictions:
            tests.append(
                source.dialect.instant(table.time, table.config) <= self.cutoff.predictions
            )
        return prediction_rows(source, *wanted, where=self._chosen & holds(*tests), **self.extra)

    @property
    def _chosen(self) -> Sql:
        return self._near

    def _rounded_down(self, at: Sql, length: Callable[[_Run], int]) -> Sql:
        whole = self.source.dialect.whole
        *earlier, (_, last) = (
            (at < run.end, whole((at - run.start) / float(length(run))) * length(run) + run.start)
            for run in self._runs
        )
        return sa.case(*earlier, else_=last) if earlier else last


@dataclass(frozen=True)
class Difference(Batch):
    """A difference is the part of some days that changes between two states of the source.

    It has every row of each id that got a prediction or a label after `start`. Each row is there
    as it was at `start`, and as it is at `cutoff`; the column `after` tells the two apart. The
    summaries of the one, less those of the other, are what the days' summaries gain.
    """

    start: Cutoff = Cutoff(0, 0)  # noqa: RUF009

    def known_labels(self) -> Rows:
        return _in_both_states(super().known_labels(), self.start.labels)

    @cached_property
    def ids_repeat(self) -> bool:
        return True  # for so few rows, merging repeats costs less than looking for them

    @property
    def _of_these_predictions(self) -> Sql:
        return self._is_changed(self.source.labels)

    @property
    def _chosen(self) -> Sql:
        source, table = self.source, self.source.predictions
        if not finds_ids_by_index(source, table):
            return self._near & self._is_changed(table)
        # Hidden from the planner, which takes today for empty and would read it by its time.
        return self._is_changed(table) & holds(self._near)

    def rows(self, *wanted: str) -> Rows:
        return _in_both_states(super().rows(*wanted), self.start.predictions)

    def _is_changed(self, table: Relation) -> Sql:
        source, predictions, labels = self.source, self.source.predictions, self.source.labels
        made, told = (
            timed_between(source, *span)
            for span in zip((predictions, labels), self.start, self.cutoff, strict=True)
        )
        return among(source, table, (predictions, made & holds(self._near)), (labels, told))


def _in_both_states(rows: Rows, start: float) -> sa.CTE:
    """Adds `id_state`: each row is there with 1, and also with 0 if it was there at `start`."""
    states = constants(["id_state"], [0], [1])
    was_there = holds((states.c.id_state == 1) | (sa.func.coalesce(rows.c.at, 0) <= start))
    # Not a subquery, as they would be nested deeper than SQLite can parse.
    return sa.select(rows, states).select_from(rows.join(states, was_there)).cte()


def _state(rows: sa.FromClause) -> list[sa.Label[int]]:
    return [rows.c.id_state.label("after")] if "id_state" in rows.c else []

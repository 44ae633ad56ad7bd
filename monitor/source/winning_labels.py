"""Picking the label that counts, where a prediction has several."""

import sqlalchemy as sa

from monitor.core.counts import CONFLICTING_LABELS
from monitor.source.connection import Source
from monitor.source.dialects.base import Rows, Sql
from monitor.source.rows import ids, numbered_columns, unanimous

_ROOM_FOR_A_CLASS = 256
_SAME_TIME = 0.75e-6  # seconds; packing rounds a time to the microsecond


def winners(source: Source, labels: Rows) -> sa.Subquery:
    """Selects each id's winning label from `label_rows`.

    The columns are the ids, the winner's `at` and `actual`, and the earliest label's `first_at`
    and `first`. Those differ from the winner's where a label was overturned.
    """
    config = source.model.labels
    pick = _by_rank if config.sequence or config.priority else _by_time
    found = pick(source, labels)
    first_at, first = _unpacked(found.c.earliest)
    is_earlier = (sa.func.coalesce(first_at, 0) < found.c.at - _SAME_TIME) & (first >= 0)
    return sa.select(
        *ids(found),
        *found.c["at", "actual"],
        sa.case((is_earlier, first_at), else_=found.c.at).label("first_at"),
        sa.case((is_earlier, first), else_=found.c.actual).label("first"),
    ).subquery()


def winners_over_time(source: Source, labels: Rows) -> sa.Subquery:
    """Selects the ids, `at` and `actual` of each label that took over when it came."""
    if source.model.labels.priority:
        highest = sa.func.max(labels.c.priority).over(
            partition_by=ids(labels),
            order_by=source.dialect.sorted(labels.c.at, descending=False),
        )
        ranked = sa.select(labels, highest.label("highest")).subquery()
        labels = sa.select(ranked).where(ranked.c.priority == ranked.c.highest).subquery()
    return _by_rank(source, labels, labels.c.at)


def _by_rank(source: Source, labels: Rows, *within: Sql) -> sa.Subquery:
    """Picks the label with the highest priority, then the newest, then the last in sequence."""
    order: list[Sql] = [labels.c[name] for name in ("priority", "at") if name in labels.c]
    order += numbered_columns(labels, "order")
    partition = [*ids(labels), *within]
    place = sa.func.rank().over(
        partition_by=partition,
        order_by=[source.dialect.sorted(column, descending=True) for column in order],
    )
    earliest = sa.func.min(_moment(source, labels) + _code(labels)).over(partition_by=partition)
    ranked = sa.select(
        *ids(labels),
        *labels.c["at", "actual"],
        earliest.label("earliest"),
        place.label("place"),
    ).subquery()
    identity = [*ids(ranked), ranked.c.at, ranked.c.earliest]
    actual = unanimous(ranked.c.actual, otherwise=CONFLICTING_LABELS).label("actual")
    return sa.select(*identity, actual).where(ranked.c.place == 1).group_by(*identity).subquery()


def _by_time(source: Source, labels: Rows) -> sa.Subquery:
    """Picks each id's newest label as `_by_rank` does, but without a sort, in half the time.

    The class is packed into the low bits of the time, so that max() finds both. A second
    max(), with the classes in reverse, tells whether the newest labels agree.
    """
    moment = _moment(source, labels).label("moment")
    keyed = source.dialect.materialized(sa.select(*ids(labels), labels.c.actual, moment))
    code = _code(keyed)
    found = (
        sa.select(
            *ids(keyed),
            sa.func.max(keyed.c.moment + code).label("up"),
            sa.func.max(keyed.c.moment + (_ROOM_FOR_A_CLASS - 1 - code)).label("down"),
            sa.func.min(keyed.c.moment + code).label("earliest"),
        )
        .group_by(*ids(keyed))
        .subquery()
    )
    at, highest = _unpacked(found.c.up)
    agree = (
        found.c.up % _ROOM_FOR_A_CLASS + found.c.down % _ROOM_FOR_A_CLASS == _ROOM_FOR_A_CLASS - 1
    )
    actual = sa.case((agree, highest), else_=CONFLICTING_LABELS)
    columns = at.label("at"), actual.label("actual"), found.c.earliest
    return sa.select(*ids(found), *columns).subquery()


def _moment(source: Source, labels: Rows) -> Sql:
    """Gives a label's time in microseconds, shifted to leave room for a `_code`."""
    micros = source.dialect.floor_to_int(sa.func.coalesce(labels.c.at, 0) * 1e6 + 0.5)
    return micros * _ROOM_FOR_A_CLASS


def _code(labels: Rows) -> Sql:
    """Gives a label's class as a number that is never negative."""
    return labels.c.actual - CONFLICTING_LABELS


def _unpacked(packed: Sql) -> tuple[Sql, Sql]:
    """Splits the sum of a `_moment` and a `_code` into the time, or NULL, and the class."""
    code = packed % _ROOM_FOR_A_CLASS
    at = sa.cast(sa.func.nullif(packed - code, 0), sa.Double) / (_ROOM_FOR_A_CLASS * 1e6)
    return at, code + CONFLICTING_LABELS

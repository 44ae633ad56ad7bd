"""What a prediction takes from the other rows of its day that have its id, or its entity."""

from collections.abc import Iterator

import sqlalchemy as sa

from monitor.config import Model
from monitor.core.counts import NO_DECISION
from monitor.source.connection import Source
from monitor.source.dialects.base import Sql
from monitor.source.rows import ids, score_columns, size_columns
from monitor.source.segments import joined_text, tidy

SEPARATOR = "\x1f"


def own_score(model: Model, rows: sa.FromClause) -> Sql | None:
    """Gives the positive class's score, or with more classes the predicted one's."""
    scores = [rows.c[name] for name in score_columns(model)]
    if not scores or model.binary:
        return scores[-1] if scores else None
    return sa.case(dict(enumerate(scores)), value=rows.c.predicted)


def peer_columns(
    source: Source, rows: sa.Subquery, day: Sql, *, ids_repeat: bool
) -> Iterator[sa.Label[object]]:
    """Selects what other versions did with the same id.

    Only the live version's action decides who gets a label, so a shadow's row gets that version's
    class as `live`, and its `live_score` and `live_action`. `peer0`, ... each hold a version and
    its predicted class, for comparing versions on the same rows.
    """
    model, shadows = source.model, source.model.shadow_versions
    if not (ids_repeat and model.predictions.model_version):
        return
    version, same_id = tidy(rows.c.version), [*ids(rows), day]
    is_live = sa.and_(sa.true(), *(version != name for name in shadows))

    def among(condition: Sql, value: Sql, pick: str = "max") -> Sql:
        return sa.Function(pick, sa.case((condition, value))).over(partition_by=same_id)

    if shadows:
        live = sa.func.coalesce(among(is_live, rows.c.predicted), NO_DECISION)
        yield sa.case((is_live, NO_DECISION), else_=live).label("live")
        for name, own in (("score", own_score(model, rows)), ("action", rows.c.get("action"))):
            if own is not None:
                yield sa.case((is_live, own), else_=among(is_live, own)).label(f"live_{name}")

    decided = joined_text([version, sa.cast(rows.c.predicted, sa.Text)], SEPARATOR)
    peers = [among(is_live, decided, pick) for pick in ("min", "max")]
    peers += (among(version == name, decided) for name in shadows)
    for i, peer in enumerate(peers):
        yield sa.func.coalesce(peer, SEPARATOR).label(f"peer{i}")


def cluster_columns(
    source: Source, rows: sa.Subquery, day: Sql, *, ids_repeat: bool
) -> Iterator[sa.Label[object]]:
    """Selects the total weight and amount of the rows that each row is not independent of.

    They are `cluster_weight` and `cluster_amount`. A cell's variance is the sum of the squares of
    its clusters' totals, and so the sum over its rows of the row's own times its cluster's.
    """
    model = source.model
    if not (ids_repeat or model.predictions.entity):
        return
    cell = [day, *rows.c["version", "predicted", "actual"]]
    for name, own in sizes(model, rows).items():
        total = sa.func.sum(own).over(partition_by=[*ids(rows), *cell]) if ids_repeat else own
        if model.predictions.entity:
            of_entity = sa.func.sum(own).over(partition_by=[rows.c.entity, *cell])
            total = sa.case((rows.c.entity != "", of_entity), else_=total)
        yield total.label(f"cluster_{name}")


def retry_column(source: Source, rows: sa.FromClause, day: Sql, *, ids_repeat: bool) -> Sql | None:
    """Gives 1 where an earlier row of the day had the same id or entity, version and decision.

    The detectors leave such rows out, so that one customer who keeps trying is one wrong flag.
    """
    own_ids = ids(rows)

    def is_later(*same: Sql) -> Sql:
        place = sa.func.row_number().over(
            partition_by=[*same, day, *rows.c["version", "predicted"]],
            order_by=[rows.c.at, *own_ids],
        )
        return sa.case((place > 1, 1), else_=0)

    by_id = is_later(*own_ids) if ids_repeat else None
    if not source.model.predictions.entity:
        return by_id
    otherwise = 0 if by_id is None else by_id
    return sa.case((rows.c.entity != "", is_later(rows.c.entity)), else_=otherwise)


def sizes(model: Model, rows: sa.FromClause) -> dict[str, Sql]:
    """Gives a row's weight, and its amount times that weight if the model has amounts."""
    weight = (
        rows.c.weight if "weight" in size_columns(model) else sa.literal_column("1", sa.Integer)
    )
    return {"weight": weight} | ({"amount": weight * rows.c.amount} if "amount" in rows.c else {})

"""The rows behind the SQL views."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from monitor.analysis.changed_periods import ChangedPeriods, ScopedWindows
from monitor.core.calendar import day_of
from monitor.core.counts import LABEL_STATES
from monitor.metrics.catalogue import METRICS
from monitor.metrics.compute import MetricKey, MetricTable
from monitor.metrics.matrix import Quadrants
from monitor.store import ViewRows


def view_rows(changed: ChangedPeriods) -> ViewRows:
    frames = [_frame(part) for part in changed.parts]
    return ViewRows(changed.signatures, changed.first_days, frames)


def _frame(part: ScopedWindows) -> pd.DataFrame:
    """Joins the classes' rows, in which a column is an array or one value for all windows."""
    classes = list(_by_class(part))

    def column(name: str) -> object:
        own = [
            np.asarray(x[name], object if isinstance(x[name], str | list) else None)
            for x in classes
        ]
        return np.concatenate([np.broadcast_to(x, len(part.windows)) for x in own])

    return pd.DataFrame({name: column(name) for name in classes[0]})


def _by_class(part: ScopedWindows) -> Iterator[dict[str, object]]:
    table = part.windows
    model = table.model
    days = {start: day_of(start, model.timezone) for start in set(table.starts.tolist())}
    shared: dict[str, object] = {
        "period": part.period,
        "scope": part.scope,
        "segment": part.segment,
        "value": [value or "" for value in table.values],
        "day": [days[start] for start in table.starts.tolist()],
        "starts_at": table.starts,
        "state": np.where(table.final, "final", "provisional"),
        **{kind: table.row_counts[kind] for kind in ("predictions", *LABEL_STATES)},
        **table.irregular_days,
        **_metric_columns(table.metrics, None),
    }
    if part.scope == "segment" and not model.binary:
        yield shared  # a row for each class of each value would be too many
        return
    cells = {name: n.astype(np.int64) for name, n in Quadrants.of(table.matrices)._asdict().items()}
    if table.policy.has_amounts:
        amounts = Quadrants.of(table.amounts)._asdict()
        cells |= {f"{name}_amount": total for name, total in amounts.items()}
    for of_class in model.watched_classes:
        k = model.classes.index(of_class)
        own = {name: n[:, k] for name, n in cells.items()}
        # As in `show`, a metric that the whole model has a value for is not taken from the class.
        yield {"class": of_class, **own, **_metric_columns(table.metrics, of_class), **shared}


def _metric_columns(metrics: MetricTable, of_class: str | None) -> dict[str, object]:
    columns: dict[str, object] = {}
    for name, spec in METRICS.items():
        if found := metrics.get(MetricKey(name, of_class)):
            parts = (found.value, found.interval_low, found.interval_high, found.low, found.high)
            columns |= dict(zip(spec.view_columns, parts, strict=False))
    return columns

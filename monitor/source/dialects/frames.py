"""This dialect makes two pandas DataFrames a source. DuckDB counts them, as it does files."""

import numpy as np
import pandas as pd
import sqlalchemy as sa

from monitor.config import Model, Table
from monitor.errors import UsageError
from monitor.source.dialects.base import driver_of
from monitor.source.dialects.duck import DuckDB


class Frames(DuckDB):
    """This dialect reads DataFrames. The tables must be named `predictions` and `labels`."""

    def __init__(self, model: Model, predictions: pd.DataFrame, labels: pd.DataFrame) -> None:
        super().__init__(model)
        self._ids_may_be_text = True
        self._frames = {"predictions": predictions, "labels": labels}

    def relation(self, connection: sa.Connection, table: Table) -> sa.FromClause:
        name = str(table.table)
        frame = _readable(name, self._frames[name], table)
        driver_of(connection).register("frame", frame)
        # Copied once, because a pass reads the table several times and Python's strings are slow.
        connection.execute(sa.text(f"CREATE TABLE {name} AS SELECT * FROM frame"))
        return super().relation(connection, table)


def _readable(name: str, frame: object, table: Table) -> pd.DataFrame:
    """Gives the columns that the config names, in types that DuckDB reads without guessing.

    A named index counts as a column. The other columns keep only their names, for error messages.
    """
    if not isinstance(frame, pd.DataFrame):
        raise UsageError(f"{name} must be a pandas DataFrame, not {type(frame).__name__}")
    if not len(frame.columns):
        raise UsageError(f"{name} has no columns")
    levels = [n for n in frame.index.names if isinstance(n, str) and n not in frame.columns]
    columns = [(level, frame.index.get_level_values(level).to_series()) for level in levels]
    columns += ((str(label), values) for label, values in frame.items())
    wanted, kept = {column for _, column in table.columns}, {}
    # DuckDB ignores letter case, so of two names that differ only in that, the config's own wins.
    for label, values in sorted(columns, key=lambda column: column[0] in wanted):
        if label in wanted and sum(label == other for other, _ in columns) > 1:
            raise UsageError(f"{name} has more than one column named {label!r}")
        is_used = label.casefold() in map(str.casefold, wanted)
        is_used |= label.casefold() in (table.where or "").casefold()
        kept[label.casefold()] = label, _plain(values).array if is_used else False
    return pd.DataFrame(dict(kept.values()), index=pd.RangeIndex(len(frame)))


def _plain(values: pd.Series) -> pd.Series:
    """Leaves numbers, booleans and times as they are, and turns anything else into text."""
    kind = values.dtype
    is_odd = isinstance(kind, pd.CategoricalDtype | pd.SparseDtype) or kind == np.dtype("O")
    if is_odd or (isinstance(kind, np.dtype) and not kind.isnative):
        values = pd.Series(pd.array(values.to_numpy(object)))
    if pd.api.types.infer_dtype(values) == "bytes":
        values = values.map(bytes.hex, na_action="ignore")
    return values if values.dtype.kind in "biufM" else values.astype("string")

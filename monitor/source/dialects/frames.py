"""This dialect makes two pandas DataFrames a source. DuckDB counts them, as it does files."""

import pandas as pd
import sqlalchemy as sa

from monitor.config import Model, Table
from monitor.errors import UsageError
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
        driver = connection.connection.driver_connection
        assert driver is not None
        driver.register("frame", frame)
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
    wanted, kept = {column.casefold() for _, column in table.columns}, {}
    for label, values in columns:
        key = label.casefold()
        if key in wanted and key in kept:
            raise UsageError(f"{name} has more than one column named {label!r}")
        kept[key] = label, _plain(values).array if key in wanted else False
    return pd.DataFrame(dict(kept.values()), index=pd.RangeIndex(len(frame)))


def _plain(values: pd.Series) -> pd.Series:
    """Converts a column to text, as in a CSV, unless it holds numbers, booleans or times."""
    if values.dtype == object or isinstance(values.dtype, pd.CategoricalDtype):
        values = pd.Series(pd.array(values.to_numpy(object)))
    return values if values.dtype.kind in "biufM" else values.astype("string")

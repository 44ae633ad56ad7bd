"""This module measures, on a sample, how closely a column goes with a score or another column."""

from typing import NamedTuple

import numpy as np
import pandas as pd

_QUANTILES = (0, 0.5, 0.75, 0.9, 0.97, 1)  # positives are rare, so the top is cut finer


class Split(NamedTuple):
    """This is the best way to tell a column's values apart by a threshold on a score."""

    high: list[str]
    """These are the values that go with high scores."""
    auc: float
    """It is 1 if a threshold gives exactly those values, and 0.5 if the score says nothing."""


def split(values: pd.Series, score: pd.Series) -> Split:
    rows = pd.DataFrame({"value": values, "score": score}).dropna()
    groups = rows["score"].rank().groupby(rows["value"]).agg(["sum", "size", "mean"])
    groups = groups.sort_values("mean", ascending=False)
    n, ranks = (groups[name].cumsum().to_numpy()[:-1] for name in ("size", "sum"))
    if not len(n):
        return Split([], 0.5)
    aucs = (ranks - n * (n + 1) / 2) / (n * (len(rows) - n))
    best = int(np.argmax(aucs))
    return Split([str(value) for value in groups.index[: best + 1]], float(aucs[best]))


def in_bands(score: pd.Series) -> pd.Series:
    return pd.qcut(score, _QUANTILES, labels=False, duplicates="drop")


def strength(first: pd.Series, second: pd.Series) -> float:
    """Gives Cramér's V of two columns of few values, less what chance alone would give it."""
    table = pd.crosstab(first, second).to_numpy()
    if min(table.shape) < 2:
        return 0
    rows, columns = table.shape
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    excess = ((table - expected) ** 2 / expected).sum() - (rows - 1) * (columns - 1)
    return float(np.sqrt(max(0, excess) / table.sum() / (min(rows, columns) - 1)))

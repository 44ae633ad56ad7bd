"""Numbering rows by their combination of values in several columns."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from monitor.core.arrays import Ints


def numbered(columns: Iterable[Any]) -> Ints:
    """Gives each row the number of its combination of values, counting from 0."""
    group: Any = 0
    for column in columns:
        codes, values = pd.factorize(column)
        codes += group * len(values)
        group = pd.factorize(codes)[0]
    return np.asarray(group)


def one_row_of_each(group: Ints) -> Ints:
    """Gives the index of a row for each of the numbers that `numbered` gave."""
    example = np.zeros(group.max(initial=-1) + 1, dtype=np.int64)
    example[group] = np.arange(len(group))
    return example

"""This module guesses what columns are for, from their names and the values in a sample of rows."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, groupby, takewhile

import numpy as np
import pandas as pd

from monitor.onboarding.names import (
    DECISIONS,
    LABEL_TIMES,
    LABELS,
    SCORES,
    SURE_SCORES,
    WEIGHTS,
    best,
    matching,
)
from monitor.source.classes import NO, YES

_MOST_SEGMENT_VALUES = 60
_MOST_SEGMENTS = 3
_MOST_SAMPLING_RATES = 10
_ROWS_PER_VALUE = 10  # with fewer on average, a column names rows and does not group them
_NUMERIC_SHARE = 0.9  # of values that parse; a column of numbers may hold a few placeholders
_TIME_SHARE = 0.5  # of values that look like dates, above which a column holds times
_POINT_ZERO = r"^(-?\d+)\.0$"
_EPOCH_NAMES = "time|date|epoch|creat|(^|_)(at|on|ts|ms|millis|seconds|unix)$"
_EPOCHS = {"epoch_seconds": (6e8, 4e9), "epoch_millis": (6e11, 4e12), "epoch_micros": (6e14, 4e15)}


def plain(value: str) -> str:
    """Writes 1.0 as 1, as the two are one class."""
    return re.sub(_POINT_ZERO, r"\1", value)


def endings(columns: Sequence[str]) -> dict[str, str]:
    """Gives what is left of each name without the start that all share: the 1 of `p[1]`."""
    stem = len(list(takewhile(lambda same: len(set(same)) == 1, zip(*columns, strict=False))))
    return {column: column[stem:].lower().removesuffix("]") for column in columns}


def are_yes_and_no(values: Iterable[str]) -> bool:
    return {value.lower() for value in values} <= {*YES, *NO}


@dataclass(frozen=True)
class RowSample:
    """A row sample is the first rows of a table, from which the roles of columns are guessed."""

    rows: pd.DataFrame
    """These are the sampled rows, with every value as text."""

    @cached_property
    def values(self) -> dict[str, pd.Series]:
        stripped = {
            str(name): column.dropna().astype(str).str.strip() for name, column in self.rows.items()
        }
        return {
            n: x[x != ""].str.replace(_POINT_ZERO, r"\1", regex=True) for n, x in stripped.items()
        }

    @cached_property
    def numbers(self) -> pd.DataFrame:
        """Gives the columns whose values are nearly all numbers, parsed as numbers."""
        parsed = {
            n: pd.to_numeric(v.str.replace(",", "."), errors="coerce")
            for n, v in self.values.items()
        }
        return pd.DataFrame(
            {name: x for name, x in parsed.items() if x.notna().mean() > _NUMERIC_SHARE}
        )

    @cached_property
    def time_formats(self) -> dict[str, str | None]:
        """Maps each column that holds times to its `time_format`.

        That is an epoch unit, None for ISO 8601, or "" where only the user can say.
        """
        found: dict[str, str | None] = {}
        for name, values in self.values.items():
            if values.str.match(r"\d{4}-\d\d-\d\d").mean() > _TIME_SHARE:
                found[name] = None
            elif (
                values.str.match(r"\d{1,4}[/.-]\w{1,3}[/.-]\d{1,4}\b|\w+ \w+,? \d{4}").mean()
                > _TIME_SHARE
            ):
                found[name] = ""
            elif name in self.numbers and best([name], [_EPOCH_NAMES]):
                middle = self.numbers[name].median()
                for unit, (low, high) in _EPOCHS.items():
                    found |= {name: unit} if low < middle < high else {}
        return found

    def label_time(self, but: Iterable[str]) -> str | None:
        """Guesses the column that says when a label became known, leaving out those in `but`.

        It goes by name, or else takes the one with the latest time, as the others are times of what
        was labelled.
        """
        names = [n for n in (self.time_formats or self._empty(["_at$|time|date"])) if n not in but]
        settled = [name for name in names if not best([name], ["updat|modif|load"])] or names
        newest = max(settled, key=lambda name: max(self.values[name], default=""), default=None)
        return best(names, LABEL_TIMES) or newest

    def _empty(self, patterns: Sequence[str]) -> list[str]:
        return [
            name for name, values in self.values.items() if values.empty and best([name], patterns)
        ]

    def few_valued(self, but: Iterable[str | None], most: int) -> list[str]:
        """Lists the columns with at most `most` distinct values, except times and `but`."""
        taken = {*but, *self.time_formats}
        return [n for n, v in self.values.items() if n not in taken and v.nunique() <= most]

    def distinct(self, name: str) -> set[str]:
        return set(self.values[name].str.lower())

    def is_whole(self, name: str) -> bool:
        """Says whether a column holds text or integers, as a class or a group must."""
        return name not in self.numbers or bool((self.numbers[name].dropna() % 1 == 0).all())

    def is_mostly_empty(self, name: str) -> bool:
        return 2 * len(self.values[name]) < len(self.rows)

    def is_a_share(self, name: str) -> bool:
        is_inside = self.numbers[name].between(0, 1).sum() > _NUMERIC_SHARE * len(self.values[name])
        return bool(is_inside) and not self.is_whole(name)

    @cached_property
    def likely_scores(self) -> list[str]:
        """Lists the columns that are scores by their names, before any other column has a role."""
        numeric = [str(name) for name in self.numbers if len(self.distinct(str(name))) > 2]
        return matching(numeric, SURE_SCORES) or matching(filter(self.is_a_share, numeric), SCORES)

    def weight(self, but: Iterable[str | None]) -> str | None:
        """Guesses the column of sampling weights.

        A plain `weight` may be a parcel's, unless it has a few values of which the least is 1.
        """
        names = [name for name in map(str, self.numbers) if name not in but]
        in_steps = [n for n in self.few_valued(but, _MOST_SAMPLING_RATES) if n in names]
        from_one = [name for name in in_steps if self.numbers[name].min() == 1]
        return best(names, WEIGHTS) or best(from_one, ["^(row_|log_)?w(eigh)?t$"])

    def segments(self, but: Iterable[str | None]) -> list[str]:
        def groups_rows(name: str) -> bool:
            values = self.values[name]
            # What is known only afterwards would split the matrix by its own outcome.
            late = best([name], [*LABELS, *DECISIONS, "label|outcome|score|decile"])
            return bool(
                self.is_whole(name)
                and 1 < values.nunique() <= len(values) / _ROWS_PER_VALUE
                and not late
            )

        found = filter(groups_rows, self.few_valued(but, _MOST_SEGMENT_VALUES))
        return sorted(found, key=lambda name: name in self.numbers)[:_MOST_SEGMENTS]

    def class_scores(self, classes: Sequence[str], predicted: str | None) -> dict[str, str]:
        """Guesses the score column of each class.

        It gives nothing unless some columns add up to 1 or 100 and can be matched to the classes.
        """
        chosen = self.adding_up(len(classes), classes)
        return self._matched(classes, chosen, predicted) if chosen else {}

    def adding_up(self, n: int, classes: Sequence[str]) -> Sequence[str]:
        """Finds `n` columns that add up to 1 or 100, and are named as scores or after classes."""
        numbers = self.numbers.loc[:, (self.numbers.min() >= 0) & (self.numbers.max() <= 100)]
        every = [
            str(name) for name in numbers if not self.is_whole(str(name)) or numbers[name].max() > 1
        ]
        own = {f"{start}{name.lower()}" for name in classes for start in ("", "p")}
        named = [name for name in every if name.lower() in own or best([name], SCORES)]
        by_stem = groupby(named, key=lambda name: name[:3])
        for columns in (*(list(same) for _, same in by_stem), named, every * (n > 2)):
            for chosen in combinations(columns[: n + 3], n):
                if np.isclose(
                    numbers[list(chosen)].sum(axis=1).median(), [1, 100], rtol=0.02
                ).any():
                    return chosen
        return ()

    def _matched(
        self, classes: Sequence[str], columns: Sequence[str], predicted: str | None
    ) -> dict[str, str]:
        ends = endings(columns)
        found: dict[str, str] = {}
        for name in classes:
            alike = [c for c in columns if ends[c] == name.lower()] or [
                c
                for c in columns
                if name.lower() in c.lower() or name.lower().endswith(ends[c] or "\0")
            ]
            if predicted:
                decided = self.values[predicted]
                rows = self.numbers.reindex(decided.index[decided == name])[list(columns)].dropna()
                alike = [str(top) for top in rows.idxmax(axis=1).mode()] or alike
            found |= {name: alike[0]} if len(alike) == 1 else {}
        in_order = sorted(found.items(), key=lambda pair: columns.index(pair[1]))
        return dict(in_order) if len(set(found.values())) == len(classes) else {}

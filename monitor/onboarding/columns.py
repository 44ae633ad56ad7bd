"""This module guesses what tables and columns are for, from their names and sampled values."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product, takewhile

import numpy as np
import pandas as pd

from monitor.source.classes import NO, YES

# Patterns for names, the most telling first.
PREDICTION_TABLES = ("predict", "score|forecast|inference|decision")
LABEL_TABLES = ("label", "truth|outcome|actual", "chargeback|review|audit|feedback|result|conver")
PREDICTION_TIMES = ("scor|predict|issu|infer", "creat|made", "time|date|_at$|^ts$", "")
LABEL_TIMES = ("label|known|review|resolv|result|outcome|report|audit|chargeback|disput|conver",)
LABELS = ("truth|actual", "^(true_|final_)?label$|^y$", "fraud|phish|spam|churn|target|occurred")
# These may as well describe a chargeback as say whether there was one.
PERHAPS_LABELS = ("label|outcome|verdict|result|disposition|class",)
DECISIONS = ("predict|^pred|y_?hat", "decision|flagged|^flag$|blocked|declined|^action$")
SCORES = ("score", "prob|^p$|^p_|propensity|risk|likelihood|pct|logit|margin")
VERSIONS = ("model_?version", "version|^model$|model_(name|id)")
WEIGHTS = ("sampl(e|ing).?w(eigh)?t|inverse.?(prob|propensity)|^ipw$",)
AMOUNTS = ("^amount$|^amt$", "amount|(^|_)amt($|_)")
PLACEHOLDERS = "pending|unknown|unsure|unclear|tbd|n/?a|null|nan|\\?|in.review"

_MOST_SEGMENT_VALUES = 60
_MOST_SEGMENTS = 3
_MOST_SAMPLING_RATES = 10
_ROWS_PER_VALUE = 10  # with fewer on average, a column names rows and does not group them
_NUMERIC_SHARE = 0.9  # of values that parse; a column of numbers may hold a few placeholders
_TIME_SHARE = 0.5  # of values that look like dates, above which a column holds times
_UNIQUE_SHARE = 0.9  # distinct values per row, above which a column is unique but for repeats
_VARIED_SHARE = 0.2  # distinct values per row, up to which a column is a category and no id
_EPOCH_NAMES = "time|date|epoch|creat|(^|_)(at|on|ts|ms|millis|seconds|unix)$"
_EPOCHS = {"epoch_seconds": (6e8, 4e9), "epoch_millis": (6e11, 4e12), "epoch_micros": (6e14, 4e15)}


def best(names: Iterable[str], patterns: Sequence[str]) -> str | None:
    """Gives the first name that matches the earliest pattern with any match, or None."""
    candidates = list(names)
    found = (name for p in patterns for name in candidates if re.search(p, name, re.IGNORECASE))
    return next(found, None)


def are_yes_and_no(values: Iterable[str]) -> bool:
    return {value.lower().removesuffix(".0") for value in values} <= {*YES, *NO}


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
        return {name: column[column != ""] for name, column in stripped.items()}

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
            whole = name not in self.numbers or (self.numbers[name].dropna() % 1 == 0).all()
            # What is known only afterwards would split the matrix by its own outcome.
            late = best([name], [*LABELS, *DECISIONS, "label|outcome|score"])
            return bool(
                whole and 1 < values.nunique() <= len(values) / _ROWS_PER_VALUE and not late
            )

        found = filter(groups_rows, self.few_valued(but, _MOST_SEGMENT_VALUES))
        return sorted(found, key=lambda name: name in self.numbers)[:_MOST_SEGMENTS]

    def class_scores(self, classes: Sequence[str], predicted: str | None) -> dict[str, str]:
        """Guesses the score column of each class.

        It gives nothing unless some columns add up to 1 or 100 and can be matched to the classes.
        """
        numbers = self.numbers.loc[:, (self.numbers.min() >= 0) & (self.numbers.max() <= 100)]
        every = [str(name) for name in numbers]
        named = [name for name in every if best([name], SCORES)]
        columns = named if len(named) >= len(classes) else every
        for chosen in combinations(columns[: len(classes) + 4], len(classes)):
            total = numbers[list(chosen)].sum(axis=1).median()
            if np.isclose(total, [1, 100], rtol=0.02).any():
                return self._matched(classes, chosen, predicted)
        return {}

    def _matched(
        self, classes: Sequence[str], columns: Sequence[str], predicted: str | None
    ) -> dict[str, str]:
        stem = len(list(takewhile(lambda same: len(set(same)) == 1, zip(*columns, strict=False))))
        endings = {column: column[stem:].lower() for column in columns}
        found: dict[str, str] = {}
        for name in classes:
            alike = [c for c in columns if endings[c] == name.lower()] or [
                c
                for c in columns
                if name.lower() in c.lower() or name.lower().endswith(endings[c] or "\0")
            ]
            if predicted:
                rows = self.numbers.loc[self.rows[predicted] == name, list(columns)].dropna()
                alike = [str(top) for top in rows.idxmax(axis=1).mode()] or alike
            found |= {name: alike[0]} if len(alike) == 1 else {}
        in_order = sorted(found.items(), key=lambda pair: columns.index(pair[1]))
        return dict(in_order) if len(set(found.values())) == len(classes) else {}


def id_columns(
    predictions: RowSample, labels: RowSample, *, one_table: bool
) -> tuple[str, str] | None:
    """Guesses the pair of columns that joins the two tables, or gives None if no pair stands out.

    A label table's own `id` is often just its row number, so that is the last resort.
    """

    def distinct(sample: RowSample, name: str) -> float:
        values = sample.values[name]
        return values.nunique() / len(values) if len(values) else 1

    def rank(pair: tuple[str, str]) -> tuple[int, ...]:
        mine, theirs = (name.lower() for name in pair)
        named = [bool(re.search("(^|_)(uu)?id$|_key$|_no$|_ref$", name)) for name in (mine, theirs)]
        unique = distinct(predictions, pair[0]) > _UNIQUE_SHARE
        kinds = [
            mine == theirs and (mine != "id" or one_table) and named[0],
            mine == "id" and theirs != "id" and named[1] and "predict" in theirs,
            mine == "id" and theirs != "id" and named[1],
            mine == theirs and (named[0] or unique),
            all(named) and predictions.values[pair[0]].isin(labels.values[pair[1]]).any(),
        ]
        varied = min(distinct(predictions, pair[0]), distinct(labels, pair[1])) > _VARIED_SHARE
        if not (varied and any(kinds)) or pair[0] in predictions.time_formats:
            return ()
        return unique and (theirs != "id" or one_table), -kinds.index(True)

    first, *others = sorted(product(predictions.values, labels.values), key=rank, reverse=True)
    return first if rank(first) and rank(first) not in map(rank, others[:1]) else None

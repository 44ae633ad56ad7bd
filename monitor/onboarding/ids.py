"""This module guesses the columns that join the two tables."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import pandas as pd

from monitor.onboarding.columns import RowSample
from monitor.onboarding.names import AMOUNTS, IDS, IDS_OF_PREDICTIONS, best, matching, only

_NEARLY_ALL = 0.9
_VARIED_SHARE = 0.2  # distinct values per row, up to which a column is a category and no id
_TELLING_ID = 8  # digits; shorter numbers may be in two columns by chance


def id_columns(
    predictions: RowSample, labels: RowSample, *, one_table: bool
) -> tuple[str, str] | None:
    """Guesses the pair of columns that joins the two tables, or gives None if none stands out."""
    tables = _Tables(predictions, labels, one_table)
    mine, theirs = (
        [n for n in x.values if _variety(x.values[n]) > _VARIED_SHARE]
        for x in (predictions, labels)
    )
    mine = [name for name in mine if name not in predictions.time_formats]
    ranks = {pair: rank for pair in product(mine, theirs) if (rank := tables.rank(*pair))}
    if not ranks:
        return None
    first = max(ranks, key=ranks.__getitem__)
    rivals = [
        name
        for (name, other), rank in ranks.items()
        if other == first[1]
        and rank.shares_values
        and not predictions.values[name].equals(predictions.values[first[0]])
    ]
    if rivals:  # they would give each label to another prediction
        likeliest = only(matching([first[0], *rivals], IDS_OF_PREDICTIONS))
        return (likeliest, first[1]) if likeliest else None
    is_alone = list(ranks.values()).count(ranks[first]) == 1
    return first if is_alone and not tables.may_be_a_row_number(*first) else None


class _Rank(NamedTuple):
    """This is the evidence for a pair of columns, the weightiest first."""

    shares_values: bool
    is_unique: bool
    by_name: int


@dataclass(frozen=True)
class _Tables:
    predictions: RowSample
    labels: RowSample
    are_one: bool

    def rank(self, mine: str, theirs: str) -> _Rank | None:
        values, a, b = self.predictions.values[mine], mine.lower(), theirs.lower()
        shared = values[values.isin(self.labels.values[theirs])]
        is_unique, is_whole = _variety(values) > _NEARLY_ALL, self.predictions.is_whole(mine)
        a_is_an_id, b_is_an_id = (bool(best([name], IDS)) for name in (mine, theirs))
        # A label table's own `id` is often just its row number.
        is_own_id = b == "id" and not self.are_one
        is_foreign_key = a == "id" and b != "id" and b_is_an_id
        by_names = [
            a == b and a_is_an_id and not is_own_id,
            is_foreign_key and "predict" in b,
            is_foreign_key,
        ]
        is_telling = (
            mine not in self.predictions.numbers or shared.str.len().median() >= _TELLING_ID
        )
        is_no_chance = any(by_names) or (is_telling and is_whole)
        shares_values = bool(len(shared) and is_unique and is_no_chance and not self.are_one)
        kinds = [
            *by_names,
            a == b and (a_is_an_id or (is_unique and is_whole and not best([a], AMOUNTS))),
            a_is_an_id and b_is_an_id and len(shared) > 0,
            shares_values,
        ]
        if not any(kinds):
            return None
        return _Rank(shares_values, is_unique and not is_own_id, -kinds.index(True))

    def may_be_a_row_number(self, mine: str, theirs: str) -> bool:
        """It may if it is the labels' `id`, and another of their columns holds our ids too."""
        chosen, ids = self.labels.values[theirs], self.predictions.values[mine]
        others = (values for values in self.labels.values.values() if not values.equals(chosen))
        return (
            theirs.lower() == "id"
            and not self.are_one
            and any(min(_variety(x), x.isin(ids).mean()) > _NEARLY_ALL for x in others if len(x))
        )


def _variety(values: pd.Series) -> float:
    return values.nunique() / len(values) if len(values) else 1

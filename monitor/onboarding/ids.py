"""This module guesses the columns that join the two tables."""

from functools import cache
from itertools import product

from monitor.onboarding.columns import RowSample
from monitor.onboarding.names import AMOUNTS, IDS, IDS_OF_PREDICTIONS, best, matching, only

_UNIQUE_SHARE = 0.9  # distinct values per row, above which a column is unique but for repeats
_VARIED_SHARE = 0.2  # distinct values per row, up to which a column is a category and no id
_TELLING_ID = 8  # digits; shorter numbers may be in two columns by chance


def id_columns(
    predictions: RowSample, labels: RowSample, *, one_table: bool
) -> tuple[str, str] | None:
    """Guesses the pair of columns that joins the two tables, or gives None if no pair stands out.

    A label table's own `id` is often just its row number, so that is the last resort.
    """

    @cache
    def distinct(sample: RowSample, name: str) -> float:
        values = sample.values[name]
        return values.nunique() / len(values) if len(values) else 1

    def share_long_values(mine: str, theirs: str) -> bool:
        if not (predictions.is_whole(mine) and distinct(labels, theirs) > _VARIED_SHARE):
            return False
        shared = predictions.values[mine][predictions.values[mine].isin(labels.values[theirs])]
        is_text = mine not in predictions.numbers and len(shared) > 0
        return is_text or bool(shared.str.len().median() >= _TELLING_ID)

    def rank(pair: tuple[str, str]) -> tuple[int, ...]:
        mine, theirs = (name.lower() for name in pair)
        named = [bool(best([name], IDS)) for name in pair]
        unique = distinct(predictions, pair[0]) > _UNIQUE_SHARE
        is_a_measure = not predictions.is_whole(pair[0]) or bool(best([mine], AMOUNTS))
        kinds = [
            mine == theirs and (mine != "id" or one_table) and named[0],
            mine == "id" and theirs != "id" and named[1] and "predict" in theirs,
            mine == "id" and theirs != "id" and named[1],
            mine == theirs and (named[0] or (unique and not is_a_measure)),
            all(named) and predictions.values[pair[0]].isin(labels.values[pair[1]]).any(),
        ]
        are_the_same = unique and not one_table and share_long_values(*pair)
        kinds.append(are_the_same)
        varied = min(distinct(predictions, pair[0]), distinct(labels, pair[1])) > _VARIED_SHARE
        if not (varied and any(kinds)) or pair[0] in predictions.time_formats:
            return ()
        return are_the_same, unique and (theirs != "id" or one_table), -kinds.index(True)

    first, *others = sorted(product(predictions.values, labels.values), key=rank, reverse=True)
    rivals = [
        name
        for name in predictions.values
        if rank((name, first[1]))[:1] == (True,)
        and not predictions.values[name].equals(predictions.values[first[0]])
    ]
    if rivals:  # they would give each label to another prediction
        mine = only(matching([first[0], *rivals], IDS_OF_PREDICTIONS))
        return (mine, first[1]) if mine else None
    if (
        first[1].lower() == "id"
        and not one_table
        and any(
            distinct(labels, name) > _UNIQUE_SHARE
            and values.isin(predictions.values[first[0]]).mean() > _UNIQUE_SHARE
            for name, values in labels.values.items()
            if not values.equals(labels.values[first[1]])
        )
    ):
        return None  # that other column may be the foreign key
    return first if rank(first) and rank(first) not in map(rank, others[:1]) else None

"""This module chooses the two columns that hold classes: the label, and the logged decision."""

from pathlib import Path
from typing import Literal

import pandas as pd

from monitor.config.model import MAX_CLASSES
from monitor.onboarding import names
from monitor.onboarding.asking import Asking
from monitor.onboarding.association import in_bands, split, strength
from monitor.onboarding.columns import RowSample, are_yes_and_no
from monitor.onboarding.names import best, matching, only

DECIDED_BY_THE_SCORE = 0.9
"""With this ROC-AUC of the score for a column, that column may well be a decision."""
_EXACTLY, _AT_ALL = 0.9999, 0.65
_RELATED, _THE_SAME = 0.15, 0.9  # by Cramér's V
_MOST_ACTIONS, _ROWS_FOR_AN_ACTION = 6, 10


def may_be_decisions(sample: RowSample, ids: list[str]) -> tuple[list[str], list[str]]:
    """Lists the columns that could hold decisions: those that are named so, and the others."""
    few = [n for n in sample.few_valued(ids, MAX_CLASSES) if sample.is_whole(n)]
    few = [n for n in few if sample.distinct(n) and not best([n], names.NOT_DECISIONS)]
    named = [name for pattern in names.DECISIONS for name in matching(few, [pattern])]
    if {"Label", "Score"} <= sample.values.keys():  # as PyCaret wrote before its third version
        named = ["Label"]
    others = (n for n in few if n not in named and n not in sample.likely_scores)
    return list(dict.fromkeys(named)), [n for n in others if not best([n], names.TRUTHS)]


def choose_label(asking: Asking, taken: list[str | None], decisions: list[str]) -> str | None:
    """If the table could hold positives alone, the user must say whether it does."""
    table, sample, one_table = asking.source.labels, asking.labels, asking.one_table
    taken = [*taken, *([*decisions, *sample.likely_scores] if one_table else [])]
    few = [n for n in sample.few_valued(taken, MAX_CLASSES) if sample.is_whole(n)]
    candidates = [n for n in few if 2 * len(sample.distinct(n)) <= max(len(sample.rows), 4)]
    candidates.sort(key=lambda name: len(sample.distinct(name)) < 2)
    guess, among = best(candidates, names.LABELS), list[str]()
    if not best([Path(table.place).name], names.TABLES_OF_POSITIVES):
        guess = guess or _a_reason(sample, candidates) or best(candidates, names.PERHAPS_LABELS)
        if one_table and not best(candidates, names.SURE_LABELS):
            guess, among = _by_the_models_answers(sample, candidates, decisions, guess)
        elif not guess:
            guess = _by_its_values(asking, candidates, taken, decisions)
    question = "The true class" + ", or - if every row is a positive" * (not one_table)
    required = bool(candidates or one_table)
    return asking.column(
        "label", question, table, guess, required=required, or_none=not one_table, among=among
    )


def choose_decision(
    asking: Asking, truths: list[str], named: list[str], others: list[str]
) -> tuple[str | None, list[str]]:
    """Chooses the column of logged decisions. It also gives every column that may be one."""
    sample = asking.predictions
    label = asking.draft.labels.keys.get("label") if asking.one_table else None
    others = [name for name in others if len(sample.distinct(name)) > 1 and name != label]
    copies = [
        n for n in others if label and strength(sample.values[n], sample.values[label]) > _THE_SAME
    ]
    verdicts = {name: _is_a_decision(sample, name, truths) for name in others if name not in copies}
    perhaps = [name for name, verdict in verdicts.items() if verdict != "no"]

    trusted = [name for name in named if _lives_up_to_its_name(sample, name, truths)]
    trusted.sort(key=lambda name: not are_alike(truths, sample.distinct(name)))
    guess = trusted[0] if trusted else only([name for name in perhaps if verdicts[name] == "yes"])
    among = [] if guess else [*named, *perhaps]
    question, table = "The logged decision, or - for none", asking.source.predictions
    predicted = asking.column(
        "predicted", question, table, guess, required=bool(among), or_none=True, among=among
    )
    return predicted, [*named, *perhaps, *copies]


def are_alike(truths: list[str], decided: set[str], *, fully: bool = False) -> bool:
    """Says whether decisions are spelt as labels are: some of them, or `fully` all."""
    if are_yes_and_no(truths):
        return are_yes_and_no(decided)
    known, values = ({value.lower() for value in x} for x in (truths, decided))
    return values <= known if fully else bool(values & known)


def _lives_up_to_its_name(sample: RowSample, name: str, truths: list[str]) -> bool:
    """A column such as `flag` may be a feature, if the score says nothing of it."""
    auc = _auc(sample, name, len(truths))
    return name == "Label" or bool(best([name], names.SURE_DECISIONS)) or not auc or auc > _AT_ALL


def _is_a_decision(
    sample: RowSample, name: str, truths: list[str]
) -> Literal["yes", "perhaps", "no"]:
    """Judges by its values a column whose name is not that of a decision."""
    values, auc = sample.distinct(name), _auc(sample, name, len(truths)) or 0
    has_the_classes = are_alike(truths, values, fully=True)
    are_plain = are_yes_and_no(truths) or all(map(str.isdecimal, truths))  # as many a feature is
    if (has_the_classes and not are_plain) or (
        auc > _EXACTLY and len(values) == max(2, len(truths))
    ):
        return "yes"
    if auc > DECIDED_BY_THE_SCORE or (has_the_classes and best([name], names.PERHAPS_DECISIONS)):
        return "perhaps"
    return "no"


def _auc(sample: RowSample, name: str, classes: int) -> float | None:
    """Says how far the scores decide a column, from 0.5 to 1. None if there is no telling."""
    values = sample.values[name]
    if classes > 2 and (each := sample.adding_up(classes, [])):
        highest = sample.numbers[list(each)].dropna().idxmax(axis=1)
        return 1 if strength(highest, values) > _THE_SAME else 0.5
    if (
        values.nunique() > _MOST_ACTIONS
        or values.value_counts().nlargest(2).min() < _ROWS_FOR_AN_ACTION
    ):
        return None
    return max((split(values, sample.numbers[s]).auc for s in sample.likely_scores), default=None)


def _a_reason(sample: RowSample, candidates: list[str]) -> str | None:
    sparse = filter(sample.is_mostly_empty, matching(candidates, names.REASONS))
    return only([name for name in sparse if best(sample.distinct(name), names.POSITIVES)])


def _by_the_models_answers(
    sample: RowSample, candidates: list[str], decisions: list[str], guess: str | None
) -> tuple[str | None, list[str]]:
    """Checks a guess by name against what goes with the decision or score in the same row.

    It gives a guess, or else the columns that the user must choose from.
    """
    answers: list[pd.Series] = [sample.values[name] for name in decisions[:1]]
    answers += (in_bands(sample.numbers[name]) for name in sample.likely_scores[:1])

    def is_related(name: str) -> bool:
        values = sample.values[name].reindex(sample.rows.index, fill_value="")
        return any(strength(values, answer) > _RELATED for answer in answers)

    related = list(filter(is_related, candidates))
    decided = sample.distinct(decisions[0]) if decisions else None
    if fitting := [name for name in related if sample.distinct(name) == decided]:
        related = fitting
    if guess and (guess in related or not related):
        return guess, []
    if not guess and only(fitting):
        return fitting[0], []
    return None, [*related, *filter(None, [guess])]


def _by_its_values(
    asking: Asking, candidates: list[str], taken: list[str | None], decisions: list[str]
) -> str | None:
    """Finds a label that is named after its subject, as `repaid` is.

    It is the only column that has the decision's classes, or all that the table has to say.
    """
    sample = asking.labels
    varied = [name for name in candidates if len(sample.distinct(name)) > 1]
    is_alone = len(varied) == 1 and {*sample.values} - {*taken} == {*varied}
    if is_alone and are_yes_and_no(sample.distinct(varied[0])):
        return varied[0]
    decided = asking.predictions.distinct(decisions[0]) if decisions else set()
    return only([name for name in varied if decided == sample.distinct(name)])

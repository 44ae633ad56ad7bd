"""This module chooses the label, the logged decision and the classes of a draft."""

from pathlib import Path
from typing import NamedTuple

from monitor.config.model import MAX_CLASSES
from monitor.errors import UsageError, suggest
from monitor.onboarding import names
from monitor.onboarding.asking import Asking
from monitor.onboarding.columns import RowSample, are_yes_and_no
from monitor.onboarding.names import best, matching, only
from monitor.onboarding.questions import Guess, answered, as_names, as_pairs
from monitor.source.classes import YES

_RARE = 0.4  # of two classes, one with a larger share is not clearly the rarer


class Classes(NamedTuple):
    listed: list[str]
    """This is empty if labels are a yes and a no. Of two, the positive is last."""
    predicted: str | None
    flagged: list[str]
    """These are the logged decisions that mean the positive one of two classes."""
    lookalikes: list[str]
    """These columns of the predictions hold classes too, so none of them is a segment."""


def choose_classes(asking: Asking, ids: list[str], taken: list[str | None]) -> Classes:
    """`ids` are the predictions' id columns, and `taken` the labels' columns that have a role."""
    sample, draft = asking.predictions, asking.draft
    few = [
        n for n in sample.few_valued(ids, MAX_CLASSES) if sample.is_whole(n) and sample.distinct(n)
    ]
    few = [name for name in few if not best([name], names.NOT_DECISIONS)]
    # Before its third version, PyCaret called its decision Label.
    is_pycarets = {"Label", "Score"} <= sample.values.keys()
    named = ["Label"] if is_pycarets else [n for p in names.DECISIONS for n in matching(few, [p])]
    label, truths = _label(asking, [*taken, *(named if asking.one_table else [])], named)

    others = [n for n in few if not (asking.one_table and n == label) and n not in named]
    others = [n for n in others if not best([n], names.LABELS[:1])]
    predicted, lookalikes = _decision(asking, truths, named, others)
    draft.predictions.set("predicted", predicted, "what was really done; it wins over the score")
    decided = asking.values(asking.source.predictions, predicted)
    is_alike = _are_alike(truths, set(decided))

    if are_yes_and_no(truths):
        listed = []
    elif label and not is_alike and _is_a_reason(asking, label, truths):
        listed = _reason_against_the_rest(asking, label, truths)
    else:
        known = {name.lower() for name in truths}
        found = [*truths, *(v for v in decided if is_alike and v.lower() not in known)]
        listed = as_names(asking.ask("classes", "The classes", Guess(",".join(found)), True))
        draft.rest.set("classes", listed)
        if len(listed) == 2:
            positive = _positive(asking, listed, decided if is_alike else truths)
            listed = sorted(listed, key=lambda name: name == positive)

    flagged = [v for v in decided if v.lower() in ([listed[-1].lower()] if listed else YES)]
    if decided and not is_alike and len(listed) > 2:
        _map_decisions(asking, str(predicted), list(decided), listed)
    elif decided and not is_alike:
        flagged = _flagged(asking, str(predicted), decided, listed or ["negative", "positive"])
    return Classes(listed, predicted, flagged, lookalikes)


def _label(
    asking: Asking, taken: list[str | None], decisions: list[str]
) -> tuple[str | None, dict[str, int]]:
    """Chooses the label column, and gives it with the number of rows of each class.

    If the table could hold positives alone, the user must say whether it does.
    """
    table, section, sample = asking.source.labels, asking.draft.labels, asking.labels
    few = [n for n in sample.few_valued(taken, MAX_CLASSES) if sample.is_whole(n)]
    candidates = [n for n in few if 2 * len(sample.distinct(n)) <= max(len(sample.rows), 4)]
    candidates.sort(key=lambda name: len(sample.distinct(name)) < 2)
    guess = best(candidates, names.LABELS)
    if not best([Path(table.place).name], names.TABLES_OF_POSITIVES):
        guess = guess or best(candidates, names.PERHAPS_LABELS)
        guess = guess or _by_its_values(asking, candidates, taken, decisions)
    question = "The true class" + ", or - if every row is a positive" * (not asking.one_table)
    unsure = bool(candidates or asking.one_table)
    label = asking.column(
        "label", question, table, guess, required=unsure, or_none=not asking.one_table
    )
    values = asking.values(table, label)
    ignored = matching(values, names.PLACEHOLDERS)
    section.set("label", label, ", ".join(f"{v}: {n:,}" for v, n in list(values.items())[:6]))
    section.set("ignore", ignored, "these look like placeholders")
    return label, {value: n for value, n in values.items() if value not in ignored}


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


def _decision(
    asking: Asking, truths: dict[str, int], named: list[str], others: list[str]
) -> tuple[str | None, list[str]]:
    """Chooses the column of logged decisions. It also gives every column that may be one."""
    sample = asking.predictions
    fitting = [name for name in named if _are_alike(truths, sample.distinct(name))]
    others = [
        n
        for n in others
        if len(sample.distinct(n)) > 1 and _are_alike(truths, sample.distinct(n), fully=True)
    ]
    sure = others
    if are_yes_and_no(truths) or all(map(str.isdecimal, truths)):  # as many a feature is
        sure = [name for name in others if _follows_a_score(sample, name, truths)]
        others = [*sure, *matching((n for n in others if n not in sure), names.PERHAPS_DECISIONS)]
    guess = next(iter(fitting or named), None) or only(sure)
    among = [] if guess else others
    question, table = "The logged decision, or - for none", asking.source.predictions
    predicted = asking.column(
        "predicted", question, table, guess, required=bool(among), or_none=True, among=among
    )
    return predicted, [*named, *others]


def _follows_a_score(sample: RowSample, name: str, truths: dict[str, int]) -> bool:
    if len(truths) > 2:
        return sample.is_the_highest_of(name, sample.adding_up(len(truths), list(truths)))
    scores = (str(n) for n in sample.numbers if n != name and best([str(n)], names.SCORES))
    return any(sample.follows(name, score) for score in scores)


def _are_alike(truths: dict[str, int], decided: set[str], *, fully: bool = False) -> bool:
    """Says whether decisions are spelt as labels are: some of them, or `fully` all."""
    if are_yes_and_no(truths):
        return are_yes_and_no(decided)
    known, values = ({value.lower() for value in x} for x in (truths, decided))
    return values <= known if fully else bool(values & known)


def _is_a_reason(asking: Asking, label: str, truths: dict[str, int]) -> bool:
    """Says whether a label is like a dispute's reason: mostly empty, and never a plain no."""
    has_scores = len(truths) > 2 and asking.predictions.adding_up(len(truths), list(truths))
    is_sparse = asking.labels.is_mostly_empty(label)
    return is_sparse and not (has_scores or best(truths, names.NEGATIVES))


def _reason_against_the_rest(asking: Asking, label: str, truths: dict[str, int]) -> list[str]:
    draft, reasons = asking.draft, list(truths)
    why = f"{label} is mostly empty, and otherwise {', '.join(reasons)}"
    guess = Guess(only(matching(reasons, names.POSITIVES)), why, stand_in=reasons[0])
    positive, _ = answered(asking.ask, "positive", "The reason that the model predicts", guess)
    if positive not in reasons:
        raise UsageError(f"--positive: no label is {positive!r}; {suggest(positive, reasons)}")
    listed = [f"not {positive}", positive]
    draft.rest.set("classes", listed)
    draft.rest.set("positive", positive, why)
    others = [*draft.labels.keys.get("ignore", []), *(r for r in reasons if r != positive)]
    draft.labels.set("ignore", others, "these count as no label at all")
    return listed


def _positive(asking: Asking, classes: list[str], rows: dict[str, int]) -> str:
    """Chooses the positive one of two classes by what the names mean, or else as the rarer."""
    rest = [name for name in classes if not best([name], names.NEGATIVES)]
    rarer = min(classes, key=lambda name: rows.get(name, 0))
    if meant := only(rest) or only(matching(rest, names.POSITIVES)):
        guess = Guess(meant, "by its name")
    elif rows.get(rarer, 0) < _RARE * sum(rows.values()):
        guess = Guess(rarer, "the rarer one")
    else:
        guess = Guess(None, f"{' and '.join(classes)} are about as common", stand_in=rarer)
    positive, why = answered(asking.ask, "positive", "The positive class", guess)
    asking.draft.rest.set("positive", positive, why)
    return positive


def _flagged(asking: Asking, column: str, decided: dict[str, int], sides: list[str]) -> list[str]:
    yes = [value for value in decided if are_yes_and_no(decided) and value.lower() in YES]
    # An encoder may as well have given the 1 to the negative class, which is the commoner.
    is_rare = sum(decided[value] for value in yes) < _RARE * sum(decided.values())
    evidence = f"{column} has {', '.join(decided)}"
    guess = Guess(",".join(yes) if yes and is_rare else None, evidence, stand_in=[*decided][-1])
    flagged = as_names(asking.ask("flagged", "The decisions that mean positive", guess, True))
    for value in set(flagged) - decided.keys():
        raise UsageError(f"--flagged: no decision is {value!r}; {suggest(value, decided)}")
    asking.draft.predictions.set("decisions", {v: sides[v in flagged] for v in decided})
    return flagged


def _map_decisions(asking: Asking, column: str, decided: list[str], classes: list[str]) -> None:
    question = "The class that each decision stands for, as decision=class"
    evidence = f"{column} has {', '.join(decided)}; the labels have {', '.join(classes)}"
    anyhow = ",".join(map("=".join, zip(decided, classes, strict=False)))
    answer = asking.ask("decisions", question, Guess(None, evidence, stand_in=anyhow), True)
    asking.draft.predictions.set("decisions", as_pairs(answer))

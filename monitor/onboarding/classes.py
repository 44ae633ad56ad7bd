"""This module chooses the classes of a draft, and the class that each decision stands for."""

from typing import NamedTuple

from monitor.errors import UsageError, suggest
from monitor.onboarding import names
from monitor.onboarding.asking import Asking
from monitor.onboarding.association import split
from monitor.onboarding.columns import are_yes_and_no
from monitor.onboarding.names import best, matching, only
from monitor.onboarding.outcomes import (
    DECIDED_BY_THE_SCORE,
    are_alike,
    choose_decision,
    choose_label,
    may_be_decisions,
)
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
    draft, (named, others) = asking.draft, may_be_decisions(asking.predictions, ids)
    truths = _truths(asking, label := choose_label(asking, taken, named))
    predicted, lookalikes = choose_decision(asking, list(truths), named, others)
    draft.predictions.set("predicted", predicted, "what was really done; it wins over the score")
    decided = asking.values(asking.source.predictions, predicted)
    is_alike = are_alike(list(truths), set(decided))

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


def _truths(asking: Asking, label: str | None) -> dict[str, int]:
    """Writes the label in the draft, and gives the number of rows of each of its classes."""
    section, values = asking.draft.labels, asking.values(asking.source.labels, label)
    ignored = matching(values, names.PLACEHOLDERS)
    section.set("label", label, ", ".join(f"{v}: {n:,}" for v, n in list(values.items())[:6]))
    section.set("ignore", ignored, "these look like placeholders")
    return {value: n for value, n in values.items() if value not in ignored}


def _is_a_reason(asking: Asking, label: str, truths: dict[str, int]) -> bool:
    """Says whether a label is like a dispute's reason: mostly empty, and never a plain no."""
    has_scores = len(truths) > 2 and asking.predictions.adding_up(len(truths), list(truths))
    is_sparse = asking.labels.is_mostly_empty(label) or bool(best([label], names.REASONS))
    return is_sparse and not (has_scores or best(truths, names.NEGATIVES))


def _reason_against_the_rest(asking: Asking, label: str, truths: dict[str, int]) -> list[str]:
    draft, reasons = asking.draft, list(truths)
    why = f"{label} has {', '.join(reasons)}; to make several positive, use labels.query"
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
    evidence, sample = f"{column} has {', '.join(decided)}", asking.predictions
    likely = yes if is_rare else []
    if (score := only(sample.likely_scores)) and len(decided) == 2 and not yes:
        high, auc = split(sample.values[column], sample.numbers[score])
        if auc > DECIDED_BY_THE_SCORE and decided[high[0]] < _RARE * sum(decided.values()):
            likely, evidence = high, f"{evidence}; {high[0]} goes with a high {score}"
    guess = Guess(",".join(likely) or None, evidence, stand_in=[*decided][-1])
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

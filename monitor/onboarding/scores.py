"""This module chooses the score columns of a draft, their scale, and the threshold."""

from collections.abc import Sequence

from monitor.onboarding import names
from monitor.onboarding.asking import Asking
from monitor.onboarding.association import split
from monitor.onboarding.classes import Classes
from monitor.onboarding.columns import endings
from monitor.onboarding.names import best, matching, only
from monitor.onboarding.outcomes import DECIDED_BY_THE_SCORE
from monitor.onboarding.questions import Guess, answered, as_number, as_pairs
from monitor.source import diagnose
from monitor.source.classes import NO, YES

_HALF = {"probability": 0.5, "percent": 50}
_MOST_RANKS = 20  # whole numbers up to this are deciles, stars or points, and no percentages


def choose_scores(asking: Asking, classes: Classes, used: list[str | None]) -> list[str]:
    """Gives the columns that it has chosen."""
    is_binary = len(classes.listed) <= 2
    chosen = _one_score(asking, classes, used) if is_binary else _each_score(asking, classes)
    if not chosen:
        return []
    table = asking.source.predictions
    ends = [
        x for n in chosen for x in diagnose.extremes(asking.source, table, table.column("score", n))
    ]
    low, high = min(ends), max(ends)
    seen = f"from {low:.4g} to {high:.4g}"
    guess = Guess(_kind(asking, chosen, high), seen, stand_in="raw")
    kind = str(asking.ask("score-kind", "Scores are: probability, percent or raw", guess, True))
    asking.draft.predictions.set("score_kind", kind, seen)
    if is_binary and not classes.predicted:
        half = _HALF.get(kind)
        if logged := best(map(str, asking.predictions.numbers), names.THRESHOLDS):
            values = list(asking.values(table, logged))
            guess = Guess(only(values), f"{logged} has {', '.join(values[:6])}", stand_in=values[0])
        elif half and low < half <= high:
            guess = Guess(f"{half:g}", "no decision is logged, so check this")
        else:
            guess = Guess(
                None, f"no decision is logged, and scores run {seen}", stand_in=str(half or high)
            )
        question = "The score from which a row is flagged"
        threshold, why = answered(asking.ask, "threshold", question, guess)
        asking.draft.rest.set("threshold", as_number("threshold", threshold), why)
    return chosen


def _each_score(asking: Asking, classes: Classes) -> list[str]:
    draft, question = asking.draft, "Each class's score, as class=column"
    mapped = draft.predictions.keys.get("decisions", {})
    found = asking.predictions.class_scores(list(mapped or classes.listed), classes.predicted)
    guess = ",".join(f"{mapped.get(name, name)}={column}" for name, column in found.items())
    scores = as_pairs(
        asking.ask(
            "scores",
            question,
            Guess(
                guess or None,
                f"the columns of numbers are {', '.join(map(str, asking.predictions.numbers))}",
            ),
            not classes.predicted,
        )
    )
    draft.predictions.set("scores", scores, "they add up to certainty")
    if set(scores) == set(classes.listed):
        draft.rest.set("classes", list(scores))
    return list(scores.values())


def _one_score(asking: Asking, classes: Classes, used: list[str | None]) -> list[str]:
    sample = asking.predictions
    if pair := sample.adding_up(2, classes.listed or [*NO, *YES]):
        likely = _positive_of(asking, classes, pair)
        guess = only(likely)
    else:
        numeric = [n for n in map(str, sample.numbers) if n not in {*used, *sample.time_formats}]
        likely = matching(numeric, names.SCORES)
        if classes.predicted and not best(likely, names.SURE_SCORES):
            likely = [name for name in likely if _goes_with_the_decision(asking, classes, name)]
        clear = [
            n
            for n in likely
            if classes.predicted or sample.is_a_share(n) or best([n], names.SURE_SCORES)
        ]
        clear = [name for name in clear if sample.is_a_share(name)] or clear
        likely, guess = clear or likely, only(clear)
    score = asking.column(
        "score",
        "The positive class's score" + ", or - for none" * bool(classes.predicted),
        asking.source.predictions,
        guess,
        required=bool(likely) or not classes.predicted,
        or_none=bool(classes.predicted),
        among=None if guess else likely,
    )
    asking.draft.predictions.set("score", score)
    return [score] if score else []


def _goes_with_the_decision(asking: Asking, classes: Classes, name: str) -> bool:
    decisions = asking.predictions.values[str(classes.predicted)]
    is_flagged = decisions.isin(classes.flagged).astype(str)
    return split(is_flagged, asking.predictions.numbers[name]).auc > DECIDED_BY_THE_SCORE


def _positive_of(asking: Asking, classes: Classes, pair: Sequence[str]) -> list[str]:
    """Picks from two scores that add up to certainty. It gives both if it cannot tell."""
    sample = asking.predictions
    if classes.predicted:
        is_flagged = sample.values[classes.predicted].isin(classes.flagged)
        means = sample.numbers[list(pair)].groupby(is_flagged).mean()
        if len(means) == 2:
            return [str(means.diff().iloc[-1].idxmax())]
    spellings = [name.lower() for name in classes.listed[-1:]] or YES
    return [name for name, end in endings(pair).items() if end in spellings] or list(pair)


def _kind(asking: Asking, columns: list[str], highest: float) -> str | None:
    # By the bulk of the sample, as a few scores may be out of range.
    bulk = asking.predictions.numbers.reindex(columns=columns).quantile([0.01, 0.99]).to_numpy()
    if bulk.min() < 0 or bulk.max() > 100:
        return "raw"
    if not bulk.max() > 1:
        return "probability"
    if highest > _HALF["percent"] or columns[1:] or best(columns, names.PERCENTAGES):
        return "percent"
    return "raw" if highest <= _MOST_RANKS and asking.predictions.is_whole(columns[0]) else None

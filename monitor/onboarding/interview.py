"""This module fills in a draft with a guess for each key, which a flag or the user may overrule."""

from typing import Any

from monitor.counting.update import ShowProgress
from monitor.errors import AfterscoreError, UsageError
from monitor.onboarding import evidence, names
from monitor.onboarding.asking import Asking
from monitor.onboarding.columns import RowSample
from monitor.onboarding.draft import Draft
from monitor.onboarding.names import best
from monitor.onboarding.questions import Ask, Guess, answered, as_names, as_number
from monitor.onboarding.roles import choose_roles
from monitor.onboarding.trial import trial
from monitor.source import diagnose, loader_of, open_source

_SAMPLE_ROWS = 20_000
_MATURITY = "By when nearly all labels are in"
_STAND_INS: dict[str, dict[str, Any]] = {
    "predictions": {"id": "?", "time": "?", "predicted": "?"},
    "labels": {"id": "?", "maturity": "0", "unlabelled": "negative"},
}


def fill_in(draft: Draft, ask: Ask, now: float, progress: ShowProgress) -> None:
    if not _has_tables(draft):
        _choose_tables(draft, ask)
    if not _has_tables(draft):
        return
    _choose_columns(draft, ask)
    try:
        _choose_labelling(draft, ask, now, progress)
    except AfterscoreError:
        if "time" not in draft.labels.keys:  # so it is listed with whatever has stopped the trial
            ask("maturity", _MATURITY, Guess(None, "no label has a time to measure it by"), True)
        raise
    draft.model()


def _has_tables(draft: Draft) -> bool:
    return not draft.source or all("table" in x.keys for x in (draft.predictions, draft.labels))


def _choose_tables(draft: Draft, ask: Ask) -> None:
    with open_source(
        draft.model(**{k: v | {"table": "?"} for k, v in _STAND_INS.items()})
    ) as source:
        tables = source.table_names()
    tables = [name for name in tables if "afterscore_" not in name]
    predictions_table, labels_table = best(tables, names.PREDICTION_TABLES), None
    if len(tables) == 1:
        predictions_table = labels_table = tables[0]
    others = [name for name in tables if name != predictions_table]
    alike = [name for name in others if best([name], names.LABEL_TABLES)] or others
    labels_table = (
        labels_table
        or best(alike, names.LABEL_TABLES[:1])
        or (alike[0] if len(alike) == 1 else None)
    )
    among = f"the database has {', '.join(tables[:20]) or 'no tables'}"
    for role, guess in (("predictions", predictions_table), ("labels", labels_table)):
        getattr(draft, role).set(
            "table", ask(role, f"The table of {role}", Guess(guess, among), True)
        )


def _choose_columns(draft: Draft, ask: Ask) -> None:
    model = draft.model(**_STAND_INS)
    with open_source(model, loader_of(model, exploring=True)) as source:
        predictions, labels = (
            RowSample(diagnose.sample(source, t, _SAMPLE_ROWS))
            for t in (source.predictions, source.labels)
        )
        if predictions.rows.empty:
            raise UsageError(f"{source.predictions.place} has no rows to look at")
        choose_roles(Asking(draft, ask, source, predictions, labels))


def _choose_labelling(draft: Draft, ask: Ask, now: float, progress: ShowProgress) -> None:
    rule = "sampled" if draft.labels.keys.get("label") else "negative"
    model = draft.model(labels={"maturity": "0", "unlabelled": rule})
    with trial(model, now, progress) as (outcome, history):
        unmatched = outcome.warnings.get("label_without_prediction")
        if unmatched and not any(day.labels for day in outcome.days.values()):
            raise UsageError(
                f"no label matches a prediction. Try --id and --label-id. Of {unmatched}"
            )
        if evidence.scores_are_confidences(history):
            why = "every score is over a half, flagged or not, so it is of the predicted class"
            draft.predictions.set("score_of", "predicted", why)
        elif doubt := evidence.doubt_about_the_score(history):
            _confirm_the_score(draft, ask, doubt)
        guess = evidence.maturity(history)
        draft.labels.set(
            "maturity", *answered(ask, "maturity", _MATURITY, guess._replace(stand_in="1d"))
        )
        seconds = draft.model(labels={"unlabelled": rule}).labels.maturity

        question = (
            "A prediction that never gets a label is: negative, negative_if_unflagged or sampled"
        )
        guess = evidence.unlabelled(history, seconds)._replace(stand_in=rule)
        rule, why = answered(ask, "unlabelled", question, guess)
        draft.labels.set("unlabelled", rule, why)
        if not draft.source:
            why = "if no more labels will come; the newest days wait otherwise"
            draft.labels.offer("complete", True, why)
        guess = evidence.min_precision(history, seconds, rule)

        if any(found.blended for found in history.contradictions):
            both = sorted(history.all_rows()["version"].unique())
            shadows = Guess(
                None, f"versions score the same ids: {', '.join(both)}", may_be_none=True
            )
            question = "The versions that act on nothing"
            draft.rest.set(
                "shadow_versions", as_names(ask("shadow-versions", question, shadows, True))
            )

    question = "Page if precision is under, even while there is no history"
    if floor := ask("min-precision", question, guess, False):
        draft.rest.set("min_precision", as_number("min-precision", floor), guess.evidence)
    else:
        draft.rest.offer(
            "min_precision", float(guess.value or 0.5), f"pages from day one; {guess.evidence}"
        )
    if model.binary:
        draft.rest.offer(
            "costs", {"false_positive": 1, "false_negative": 25}, "for threshold advice"
        )


def _confirm_the_score(draft: Draft, ask: Ask, doubt: str) -> None:
    """Has the user name the score, which they may have done already. A guess does not count."""
    score = draft.predictions.keys["score"]
    question = "The positive class's score, if the label and --positive are right"
    answer = ask("score", question, Guess(None, doubt, stand_in=score), True)
    draft.predictions.set("score", answer, doubt if answer == score else "")

"""This module fills in a draft with a guess for each key, which a flag or the user may overrule."""

from typing import Any

from monitor.errors import UsageError
from monitor.onboarding import columns, evidence
from monitor.onboarding.columns import RowSample, best
from monitor.onboarding.draft import Draft
from monitor.onboarding.questions import Ask, Guess, answered, as_names, as_number
from monitor.onboarding.roles import Roles
from monitor.onboarding.trial import trial
from monitor.pipeline.progress import ShowProgress
from monitor.source import diagnose, open_source
from monitor.source.connection import table_names

_SAMPLE_ROWS = 20_000
_STAND_INS: dict[str, dict[str, Any]] = {
    "predictions": {"id": "?", "time": "?", "predicted": "?"},
    "labels": {"id": "?", "maturity": "0", "unlabelled": "negative"},
}


def fill_in(draft: Draft, ask: Ask, now: float, progress: ShowProgress) -> None:
    if draft.source:
        _choose_tables(draft, ask)
    _choose_columns(draft, ask)
    _choose_labelling(draft, ask, now, progress)
    draft.model()


def _choose_tables(draft: Draft, ask: Ask) -> None:
    names = table_names(draft.model(**{k: v | {"table": "?"} for k, v in _STAND_INS.items()}))
    names = [name for name in names if "afterscore_" not in name]
    predictions_table, labels_table = best(names, columns.PREDICTION_TABLES), None
    if len(names) == 1:
        predictions_table = labels_table = names[0]
    others = [name for name in names if name != predictions_table]
    alike = [name for name in others if best([name], columns.LABEL_TABLES)] or others
    labels_table = (
        labels_table
        or best(alike, columns.LABEL_TABLES[:1])
        or (alike[0] if len(alike) == 1 else None)
    )
    among = f"the database has {', '.join(names[:20]) or 'no tables'}"
    for role, guess in (("predictions", predictions_table), ("labels", labels_table)):
        getattr(draft, role).set(
            "table", ask(role, f"The table of {role}", Guess(guess, among), True)
        )


def _choose_columns(draft: Draft, ask: Ask) -> None:
    with open_source(draft.model(**_STAND_INS)) as source:
        predictions, labels = (
            RowSample(diagnose.sample(source, t, _SAMPLE_ROWS))
            for t in (source.predictions, source.labels)
        )
        if predictions.rows.empty:
            raise UsageError(f"{source.predictions.place} has no rows to look at")
        Roles(draft, ask, source, predictions, labels).choose()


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
        guess = evidence.maturity(history)
        draft.labels.set(
            "maturity", *answered(ask, "maturity", "By when nearly all labels are in", guess)
        )
        seconds = draft.model(labels={"unlabelled": rule}).labels.maturity

        question = (
            "A prediction that never gets a label is: negative, negative_if_unflagged or sampled"
        )
        rule, why = answered(ask, "unlabelled", question, evidence.unlabelled(history, seconds))
        draft.labels.set("unlabelled", rule, why)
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

"""What the user should know after a pass."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import date

from monitor.analysis.history import History
from monitor.analysis.lookalikes import lookalikes
from monitor.analysis.unreadable import opaque_features, unbanded
from monitor.config import Model
from monitor.core.calendar import day_of
from monitor.core.segments import NOT_A_NUMBER
from monitor.errors import AfterscoreError
from monitor.outputs.wording.alerts import OPAQUE_FEATURES, limit_in_words
from monitor.outputs.wording.labels import shortfall_in_words
from monitor.outputs.wording.plain import as_a_clause
from monitor.source import Source, diagnose
from monitor.store import Cause, Findings

UNUSABLE = {
    "prediction_without_id": "predictions with no id, left out",
    "prediction_without_time": "predictions with no readable time, left out",
    "prediction_in_future": "predictions timed after now, not seen yet",
    "repeated_prediction": "repeats of a prediction, counted once",
    "unusable_score": "missing or out-of-range scores beside a logged decision",
    "unusable_weight": "missing, negative or non-numeric weights, whose rows count as open",
    "unusable_amount": "missing, negative or non-numeric amounts, whose rows count as open in "
    "figures by amount",
    "label_without_prediction": "labels that match no prediction",
    "label_in_future": "labels timed after now, not seen yet",
    "label_with_unreadable_time": "labels with an unreadable time, taken as the oldest",
    "no_decision": "predictions with no usable decision",
    "unknown_label": "predictions whose label is no known class",
    "conflicting_labels": "predictions whose newest labels disagree (labels.sequence orders them; "
    "if an item can have several, see Multilabel models in docs/config.md)",
}
UNREADABLE = "unreadable"
LOOKALIKES = "lookalikes in"
_TOO_MANY_UNMATCHED = 0.01


def unusable_rows(history: History) -> dict[str, int]:
    invalid = history.all_rows().groupby("invalid")["n"].sum()
    rows = history.last_pass.skipped | {str(reason): int(n) for reason, n in invalid.items()}
    return {topic: rows[topic] for topic in UNUSABLE if rows.get(topic)}


def causes(source: Source, history: History, known: Mapping[str, Cause]) -> dict[str, Cause]:
    """Finds the likely cause of each kind of unusable row, by looking in the source.

    Looking costs a scan, so it is done when a fault is new, and again when it has doubled.
    """
    found, some_match = {}, any(day.labels for day in history.days.values())
    for topic, rows in unusable_rows(history).items():
        few = _TOO_MANY_UNMATCHED * history.last_pass.source_label_rows
        if topic in known and rows < 2 * known[topic].rows:
            found[topic] = known[topic]
        elif topic != "label_without_prediction" or rows > few:
            found[topic] = Cause(rows, "")
            with suppress(AfterscoreError):  # the counts stand without it
                found[topic] = Cause(rows, diagnose.cause(source, topic, some_match=some_match))
    return found


def data_warnings(history: History, deleted: list[date]) -> dict[str, str]:
    """Words what is wrong with the rows, by topic, so that a server can say each thing once."""
    why = history.last_pass.causes
    said = {
        topic: f"{UNUSABLE[topic]}: {rows:,}" + (f". {why[topic].text}" if why.get(topic) else "")
        for topic, rows in unusable_rows(history).items()
    }
    if "label_without_prediction" in said and history.model.predictions.where:
        said["label_without_prediction"] += ". predictions.where may be leaving theirs out"
    said |= {found.kind: found.message for found in history.contradictions}
    alike = lookalikes(history, history.model.predictions.segments)
    said |= {f"{LOOKALIKES} {column}": text for column, text in alike.items()}
    for column, rows in unbanded(history).items():
        said[f"{UNREADABLE} {column}"] = (
            f"{column!r} has bands, but {rows:,} of its values are no number, or could be read in "
            f"two ways as 1,000 can, and so are in {NOT_A_NUMBER}. A query can convert them"
        )
    if names := opaque_features(history):
        said[f"{UNREADABLE} features"] = f"{OPAQUE_FEATURES}: {', '.join(names)}"
    for i, one in enumerate(x for x in history.last_pass.shortfalls if not x.accepted):
        said[f"missing labels {i}"] = as_a_clause(shortfall_in_words(one, history.model))
    for hold in ("retention", "reload"):
        if held := [day for day in history.held if history.days[day].held == hold]:
            said[hold] = f"days held as stored, as rows of them are gone ({hold}): {_span(held)}"
    if other := history.under_other_settings:
        said["other_settings"] = (
            f"held days that were counted under other settings: {_span(other)}. If the new "
            "settings leave rows out on purpose, `afterscore overwrite` applies them to these too"
        )
    if deleted:
        said["deleted"] = f"days deleted, as the source has no rows of them: {_span(deleted)}"
    return said


def detector_warnings(model: Model, findings: Findings) -> dict[str, str]:
    """Words which alerts are open and which detectors cannot fire, likewise by topic."""
    said, zone = {}, model.timezone
    for status in findings.statuses:
        subject = status.subject
        if subject.is_model_precision and status.state == "learning":
            until = f" until about {day_of(status.ready_at, zone)}" if status.ready_at else ""
            said[f"learning {subject}"] = f"{subject} is learning{until}, and cannot page yet"
        elif status.state == "blind":
            said[f"blind {subject}"] = limit_in_words(status)
        if model.alerting.pages(subject) and model.reference and not status.fixed:
            said["reference"] = (
                "some detectors maintain their own reference, as the fixed period has too few "
                "settled days or a later shift was accepted"
            )
    for alert in findings.alerts:
        if alert.is_open:
            state = "looks over, and waits for labels" if alert.mitigated else "is firing"
            said[f"{alert.subject} {alert.crossed} {alert.stage} {state}"] = (
                f"{alert.subject} {state}; see afterscore alerts"
            )
    return said


def _span(days: list[date]) -> str:
    return f"{len(days):,}, from {days[0]} to {days[-1]}"

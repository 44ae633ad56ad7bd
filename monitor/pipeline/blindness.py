"""Which detectors are blind because the source has lost rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from monitor.analysis.history import History
from monitor.core.alerts import Status
from monitor.core.calendar import day_of
from monitor.counting.holds import held_until
from monitor.drift.detectors import spec_of
from monitor.labels.delays import DelayDistribution

_MOST_LABELS = 0.9


def blinded(status: Status, reason: str) -> Status:
    """Marks a detector of the whole model as blind, if it would otherwise claim to be watching."""
    if status.state != "watching" or status.subject.group:
        return status
    return replace(status, state="blind", reason=reason)


def blind_on_held_days(
    statuses: Sequence[Status], history: History, curves: Mapping[str, DelayDistribution]
) -> list[Status]:
    """Marks the detectors whose newest evidence is in held rows, which take no new labels.

    A detector sees again once later rows have had the time that most of their labels take.
    """
    model = history.model
    now = history.last_pass.as_of
    held = [day for day in history.days.values() if day.held and day.starts_at <= now]
    if not held or model.complete:
        return list(statuses)
    newest = held[-1]
    lacking = [held_until(day, model) for day in held if day.labels < day.predictions]
    age = now - max(lacking, default=0)

    def checked(status: Status) -> Status:
        if held_until(newest, model) >= newest.ends_at > now:
            return blinded(status, "the source has lost rows of today, which is held as it was")
        if spec_of(status.subject).needs_labels and age < _label_delay(status, history, curves):
            last = day_of(max(lacking), model.timezone)
            reason = f"the source has lost rows up to {last}, and those held take no new labels"
            return blinded(status, reason)
        return status

    return list(map(checked, statuses))


def _label_delay(
    status: Status, history: History, curves: Mapping[str, DelayDistribution]
) -> float:
    """Gives the age at which most rows that a detector judges have their outcome."""
    policy = history.model.label_policy
    if spec_of(status.subject).metric == "precision":
        if policy.unlabelled == "negative":
            return policy.maturity  # only then is a flag known to be a false positive
        curves = {kind: curve for kind, curve in curves.items() if kind != "false_negative"}
    ages = (curve.quantile(_MOST_LABELS) for curve in curves.values())
    return min(policy.maturity, max(ages, default=policy.maturity))

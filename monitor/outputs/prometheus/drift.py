"""Alerts, detectors, feeds and label delays, as gauge samples."""

from collections.abc import Iterator, Sequence

from monitor.analysis.features import FeatureRanking
from monitor.analysis.latest import Latest
from monitor.config import Model
from monitor.core.alerts import Alert, Status, Subject
from monitor.core.calendar import DAY, HOUR
from monitor.outputs.wording.alerts import basis, cases_command, first_step
from monitor.outputs.wording.plain import printable
from monitor.store import Sample

_SAYS_ZERO_FOR = 28 * DAY  # after an alert has resolved, for rules that remember a last value

EVIDENCE_ROWS = ("hits", "misses", "open", "expected_hits")
_AGES = {"1h": HOUR, "6h": 6 * HOUR, **{f"{d}d": d * DAY for d in (1, 3, 7, 14, 28, 56)}}


def of_alerts(latest: Latest) -> Iterator[Sample]:
    """Gives the `alert_open` samples, and the evidence of each open alert.

    A detector with no alert says 0 outright, which also ends an alert from a store that was
    replaced.
    """
    now, stages = latest.last_pass.as_of, {(s.subject, 1): False for s in latest.statuses}
    for alert in latest.alerts:
        if (alert.resolved_at or now) > now - _SAYS_ZERO_FOR:
            stages |= {(alert.subject, n + 1): alert.is_open for n in range(alert.stage)}
        if alert.is_open:
            yield from _evidence(alert, latest.model)
    for (subject, stage), is_open in stages.items():
        yield Sample("alert_open", _labels(subject) | {"stage": str(stage)}, is_open)


def of_detectors(statuses: Sequence[Status]) -> Iterator[Sample]:
    for status in statuses:
        labels = _labels(status.subject)
        yield Sample("detector_state", labels | {"state": status.state}, 1)
        if status.state != "learning":
            yield Sample("detector_pressure_ratio", labels, status.pressure)
        if status.baseline is not None:
            yield Sample("detector_baseline_ratio", labels, status.baseline)
        if status.ready_at is not None:
            yield Sample("detector_ready_timestamp_seconds", labels, status.ready_at)


def of_features(ranking: FeatureRanking) -> Iterator[Sample]:
    for found in ranking.features:
        values = {
            "feature_stability_index": found.psi,
            "feature_missing_ratio": found.missing_rate,
            "feature_reference_missing_ratio": found.reference_missing_rate,
            "feature_surprise": found.change.surprise if found.change else None,
            "feature_unusual": found.is_unusual,
        }
        labels = {"feature": found.feature}
        yield from (Sample(name, labels, x) for name, x in values.items() if x is not None)


def of_feeds(latest: Latest) -> Iterator[Sample]:
    for name, feed in latest.last_pass.judged_feeds.items():
        yield Sample("feed_last_seen_timestamp_seconds", {"feed": name}, feed.last_seen)
        yield Sample("feed_patience_seconds", {"feed": name}, feed.patience)
        if feed.shortfall and feed.shortfall.until:
            yield Sample("feed_gap_end_timestamp_seconds", {"feed": name}, feed.shortfall.until)
    for kind, curve in latest.delay_curves.items():
        for within, age in _AGES.items():
            yield Sample(
                "labels_arrived_ratio", {"kind": kind, "within": within}, curve.share_by(age)
            )


def _evidence(alert: Alert, model: Model) -> Iterator[Sample]:
    labels, evidence = _labels(alert.subject), vars(alert.evidence)
    yield Sample("alert_since_timestamp_seconds", labels, alert.began)
    yield Sample("alert_mitigated", labels, alert.mitigated is not None)
    step, command = printable(first_step(alert, model)), printable(cases_command(alert, model))
    yield Sample("alert_first_step_info", labels | {"step": step}, 1)
    yield Sample("alert_cases_info", labels | {"command": command}, 1)
    if text := basis(alert):
        yield Sample("alert_basis_info", labels | {"basis": text}, 1)
    for found in alert.features or ():
        yield Sample("alert_feature_surprise", labels | {"feature": found.feature}, found.surprise)
    if harm := alert.harm:
        for kind, rows in (("extra_wrong", harm.extra_wrong), ("lost_right", harm.lost_right)):
            yield Sample("alert_evidence_rows", labels | {"kind": kind}, round(rows))
        if harm.cost is not None:
            yield Sample("alert_cost", labels, harm.cost)
    for kind in EVIDENCE_ROWS:
        yield Sample("alert_evidence_rows", labels | {"kind": kind}, evidence[kind])
    for kind in ("baseline", "low", "high"):
        yield Sample("alert_evidence_ratio", labels | {"kind": kind}, evidence[kind])
    if why := alert.explanation:
        for cause, change in why.parts.items():
            yield Sample("alert_cause_ratio", labels | {"cause": cause}, change)
        for carrier, share in why.carriers.items():
            yield Sample("alert_carrier_ratio", labels | {"carrier": str(carrier)}, share)


def _labels(subject: Subject) -> dict[str, str]:
    segment, value = subject.group or ("", "")
    return {
        "alert": subject.alert,
        "direction": subject.direction,
        "class": subject.of_class or "",
        "segment": segment,
        "value": value,
    }

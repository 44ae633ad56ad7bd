"""What the user should know after a pass."""

from datetime import date

from monitor.analysis import findings
from monitor.analysis.findings import diagnose_unusable_rows
from monitor.analysis.history import History
from monitor.config import Model
from monitor.drift.detectors import would_page
from monitor.store import Assessment

causes = diagnose_unusable_rows  # FORWARD


# REMOVE: analysis.findings.of_a_pass
def data_warnings(history: History, deleted: list[date]) -> dict[str, str]:
    return {topic: str(x) for topic, x in findings.of_a_pass(history, deleted=deleted).items()}


# REMOVE: analysis.findings.of_a_pass
def detector_warnings(model: Model, assessment: Assessment) -> dict[str, str]:
    statuses = assessment.statuses
    found = list(findings.precision_not_watched(model, statuses, ["learning"]))
    found += (findings.detector_limit(status) for status in statuses if status.state == "blind")
    if model.reference and any(
        would_page(s.subject, model.alerting) and not s.fixed for s in statuses
    ):
        found.append(findings.Kind.OWN_REFERENCE.found())  # type: ignore[attr-defined]
    found += (findings.open_alert(alert) for alert in assessment.alerts if alert.is_open)
    return {finding.topic: str(finding) for finding in found}

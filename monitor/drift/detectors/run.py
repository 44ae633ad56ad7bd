"""All of a model's detectors, and how they share the budgets for false alerts."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from monitor.core.alerts import ALERTS, Acceptance, Alert, AlertPolicy, Group, Status, Subject
from monitor.drift.detectors.base import Context, Detector
from monitor.drift.detectors.groups import GroupPrecision, WholeModel
from monitor.drift.detectors.outages import FlagsFlooding, FlagsStopped
from monitor.drift.detectors.precision import ModelPrecision
from monitor.drift.detectors.rates import BaseRate, FlagRate, Recall
from monitor.labels.as_of import CountsAsOf

# False alerts a year, shared by the classes. These set the limits; measured rates are lower.
_PAGES = 0.95  # the label-free pages need far less than the rest
_GROUPS = 0.5
_EACH_WARNING, _EACH_WARNING_OVER_ALL_CLASSES = 0.5, 1.5


@dataclass(frozen=True)
class DetectorRun:
    """The detectors after one pass."""

    detectors: list[Detector]
    orphans: list[Alert]
    """The alerts of subjects that no detector watches any more, as after a change of config."""

    @property
    def alerts(self) -> list[Alert]:
        alerts = [*self.orphans, *(alert for d in self.detectors for alert in d.alerts)]
        return sorted(alerts, key=lambda alert: (alert.opened_at, alert.crossed))

    def describe(self) -> list[Status]:
        """Gives each detector's status, and updates the evidence and explanations in `alerts`."""
        statuses = [detector.describe() for detector in self.detectors]
        classes = list(dict.fromkeys(status.subject.of_class for status in statuses))
        place = {name: i if ALERTS[name].pages else len(ALERTS) for i, name in enumerate(ALERTS)}
        return sorted(
            statuses, key=lambda s: (classes.index(s.subject.of_class), place[s.subject.alert])
        )


def run_detectors(
    observed: CountsAsOf,
    alerting: AlertPolicy,
    acceptances: Sequence[Acceptance],
    alerts: Sequence[Alert],
    only: Collection[str] = ALERTS,
    by_group: bool = True,
) -> DetectorRun:
    context = Context(observed, alerting, acceptances, {})
    for alert in alerts:
        context.alerts.setdefault(alert.subject, []).append(alert)
    detectors = list(_detectors(context, only, by_group))
    left_out = []
    for detector in detectors:
        detector.advance()
        left_out.append(list(detector.abnormal()))
    if left_out != [list(detector.abnormal()) for detector in detectors]:
        # One of them found days that an earlier one should not have taken as normal.
        detectors = list(_detectors(context, only, by_group))
        for detector in detectors:
            detector.alerts[:] = [alert for alert in alerts if alert.subject == detector.subject]
            detector.advance()
    watched, now = {detector.subject for detector in detectors}, observed.now
    orphans = [
        replace(alert, ended=now, resolved_at=now) if alert.is_open else alert
        for alert in alerts
        if alert.subject not in watched
    ]
    return DetectorRun(detectors, orphans)


def _detectors(context: Context, only: Collection[str], by_group: bool) -> Iterator[Detector]:
    """Makes a model's detectors, each after any that it depends on."""
    observed = context.observed
    classes, groups = observed.policy.classes, observed.cube.groups if by_group else []
    watched: dict[int, str | None] = {1: None} if len(classes) == 2 else dict(enumerate(classes))
    warning = min(_EACH_WARNING, _EACH_WARNING_OVER_ALL_CLASSES / len(watched))
    for k, name in watched.items():

        def drop(alert: str, group: Group | None = None, name: str | None = name) -> Subject:
            return Subject(alert, "down", name, group)

        if "FlagsFlooding" in only:
            yield FlagsFlooding(context, Subject("FlagsFlooding", "up", name), k)
        if "FlagsStopped" in only:
            yield FlagsStopped(context, drop("FlagsStopped"), k)
        if "PrecisionDrop" in only:
            model = ModelPrecision(context, drop("PrecisionDrop"), k, _PAGES / len(watched))
            yield model
            whole = WholeModel(model)
            for g, group in enumerate(groups):
                share = _GROUPS / len(groups) / len(watched)
                yield GroupPrecision(context, drop("PrecisionDrop", group), k, share, g, whole)
        if "RecallDrop" in only:
            yield Recall(context, drop("RecallDrop"), k, warning)
        if "BaseRateDrift" in only or "FlagRateDrift" in only:
            for subject in (Subject("FlagRateDrift", "up", name), drop("FlagRateDrift")):
                yield (flags := FlagRate(context, subject, k, warning))
                subject = subject._replace(alert="BaseRateDrift")
                yield BaseRate(context, subject, k, warning, flags)

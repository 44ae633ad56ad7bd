"""Laws that every detector keeps, so that a new one needs only its class and its runbook."""

import pkgutil

import pytest
from project import ROOT

from monitor.core.alerts import AlertPolicy, Evidence, Group, Subject
from monitor.drift import detectors
from monitor.drift.detectors import ALERTS, BASELINE_ALERTS, spec_of, would_page
from monitor.drift.detectors.base import Detector
from monitor.metrics.catalogue import METRICS

every_alert = pytest.mark.parametrize("spec", ALERTS.values(), ids=list(ALERTS))


@every_alert
def test_it_has_a_runbook(spec):
    assert (ROOT / "docs" / "runbooks" / f"{spec.name}.md").is_file()


@every_alert
def test_its_metric_and_the_fields_of_its_sentences_exist(spec):
    evidence = vars(Evidence(1, 1, 0, 1, 0.5, 0.5, 0.5))
    assert spec.metric in METRICS
    assert spec.title.format(moved="rose")
    assert spec.counts.format(**evidence)
    assert spec.next_step.format(model="fraud")


@every_alert
def test_its_directions_have_different_names(spec):
    names = {str(Subject(spec.name, direction)) for direction in spec.directions}
    assert len(names) == len(spec.directions), "an alert with two directions ends in Drift"


@every_alert
def test_it_can_give_the_daily_rate_of_its_metric(spec):
    has_its_own = detectors._DETECTORS[spec.name].daily_rate is not Detector.daily_rate
    assert spec.metric in BASELINE_ALERTS or has_its_own, "override daily_rate for this metric"


def test_every_module_of_detectors_is_searched():
    found = {module.name for module in pkgutil.iter_modules(detectors.__path__)}
    searched = {module.__name__.rpartition(".")[2] for module in detectors._MODULES}
    assert found - {"base"} == searched


def test_each_metric_takes_its_baseline_from_one_detector():
    assert BASELINE_ALERTS == {
        "precision": "PrecisionDrop",
        "recall": "RecallDrop",
        "base_rate": "BaseRateDrift",
        "flag_rate": "FlagRateDrift",
    }
    claims = [*BASELINE_ALERTS.items(), ("recall", "RecallSurge")]
    with pytest.raises(TypeError, match="two detectors claim the baseline of recall"):
        detectors._one_for_each("the baseline of", claims)


def test_a_detector_runs_after_those_whose_alerts_it_reads():
    place = list(detectors._RUNNING_ORDER).index
    assert place(("FlagsFlooding", "up")) < place(("FlagsStopped", "down"))
    assert place(("FlagsFlooding", "up")) < place(("PrecisionDrop", "down"))
    for direction in ("up", "down"):
        assert place(("FlagRateDrift", direction)) < place(("BaseRateDrift", direction))


def test_the_alert_of_a_removed_detector_can_still_be_worded():
    gone = Subject("RecallSurge", "up")
    assert spec_of(gone).name == "RecallSurge"
    assert not would_page(gone, AlertPolicy())


def test_only_a_critical_alert_of_the_whole_model_pages():
    whole = Subject("PrecisionDrop", "down")
    assert would_page(whole, AlertPolicy())
    assert would_page(
        Subject("RecallDrop", "down"), AlertPolicy(severities={"RecallDrop": "critical"})
    )
    assert not would_page(whole._replace(group=Group("country", "DE")), AlertPolicy())
    assert not would_page(whole, AlertPolicy(severities={"PrecisionDrop": "warning"}))

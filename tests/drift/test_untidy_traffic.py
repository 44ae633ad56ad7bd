"""Short runs of benchmarks/incidents.py: silent on a sound model, and quick in an incident."""

import incidents
import numpy as np
import pytest
from worlds import World, backlog, instant, times

from monitor.core.calendar import DAY
from monitor.drift.detectors import run_detectors


def precision_alerts(model, past, days):
    alerts = []
    for day in days:
        observed = past.timeline.at(instant(day))
        run = run_detectors(observed, model.alerting, [], alerts, ["PrecisionDrop"], by_group=False)
        run.describe()
        alerts = run.alerts
    return alerts


@pytest.mark.slow
@pytest.mark.parametrize("name", incidents.QUIET)
def test_a_sound_model_seldom_alerts(name):
    pages, warnings = incidents.false_alerts(name, True, 0, days=365)
    assert pages <= incidents.MOST_PAGES
    assert warnings <= incidents.MOST_WARNINGS


@pytest.mark.slow
@pytest.mark.parametrize("name", [n for n, (_, x) in incidents.INCIDENTS.items() if x < np.inf])
def test_an_incident_pages_in_time(name):
    delays = [incidents.hours_to_page(name, True, run) for run in range(5)]
    assert np.median(delays) <= incidents.INCIDENTS[name][1]


@pytest.mark.parametrize(
    "name",
    [
        "good customers retry",
        "a fifth of frauds are cleared first",
        "the auto-decline cut-off moves",
        "reviews go from the top 80 to 150 and back",
        "month ends, a sale and a season",
    ],
)
def test_what_is_no_fault_of_the_model_does_not_page(name):
    model, past = incidents.QUIET[name].past(230, incidents.seeded(name, 0))
    assert precision_alerts(model, past, [90, 153, 170, 230]) == []


@pytest.mark.parametrize("cause", ["recall", "fraud"])
def test_the_cause_of_fewer_right_flags_is_named_once_the_misses_are_in(cause):
    model, past = World(**{cause: times(0.5, 100)}).past(160, np.random.default_rng(0))
    [early] = precision_alerts(model, past, [107])
    assert min(early.explanation.parts, key=early.explanation.parts.get) == "true_positives"
    assert not early.explanation.base_rate_only

    [late] = precision_alerts(model, past, [107, 160])
    named = min(late.explanation.parts, key=late.explanation.parts.get)
    assert named == {"recall": "recall", "fraud": "base_rate"}[cause]
    assert late.explanation.base_rate_only == (cause == "fraud")
    assert late.began == pytest.approx(instant(100), abs=2 * DAY)


@pytest.mark.parametrize(("noise", "sees_less"), [(0, False), (0.4, True)])
def test_a_detector_says_so_if_wandering_fraud_dulls_it(noise, sees_less):
    model, past = World(noise=noise, memory=14).past(200, np.random.default_rng(0))
    observed = past.timeline.at(instant(200))
    [status] = run_detectors(observed, model.alerting, [], [], ["PrecisionDrop"]).describe()
    assert status.state == "watching"
    assert ("fewer true positives page only below" in (status.reason or "")) == sees_less


@pytest.mark.parametrize("seed", range(3))
def test_no_hour_of_a_backlog_makes_days_final_without_their_labels(seed):
    world = World(only_positives=True, feed=backlog(70, 91, 94))
    _, past = world.past(96, np.random.default_rng(seed))
    for day in 91 + np.arange(1, 72) / 24:
        observed, worked_off = past.timeline.at(instant(day)), 70 + 8 * (day - 91)
        # Nearly all labels come within 7 days of the 10.
        assert 50 < np.flatnonzero(observed.final)[-1] + 1 <= worked_off - 7

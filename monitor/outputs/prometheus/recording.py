"""The recording rules, which merge replicas and remember what a dead exporter last said.

A rule remembers by reading its own last value, so no query has to look far back. A condition is
recorded only while it holds, and then once as 0, so that it cannot be remembered again later.
"""

from monitor.core.calendar import DAY

PLACE = "cluster, namespace, job"
"""The labels that tell installations apart. Replicas of one installation share them."""
MODEL = f"{PLACE}, model"
SUBJECT = "alert, direction, class, segment, value"
EXPORTED = "afterscore_last_success_timestamp_seconds"

STALE_INTERVALS, STALE_SECONDS = 3, 900
"""Passes are stale when none has finished for so many intervals, and so many seconds more."""
INVALID_SHARE, FEWEST_INVALID_ROWS = 0.05, 10

_REMEMBERED = 14 * DAY
_BRIDGED = "3h"  # how long Prometheus itself may be down without forgetting


def of(gauge: str, *labels: str, pick: str = "max") -> str:
    """Merges a gauge over replicas, by model and by any further labels."""
    return f"{pick} by ({', '.join([MODEL, *labels])}) (afterscore_{gauge})"


_INVALID_1D = of('prediction_rows{window="1d",state="invalid"}')
_ROWS_1D = f"""sum by ({MODEL}) ({of('prediction_rows{window="1d"}', "state")})"""
_INVALID_28D = of('prediction_rows{window="28d",state="invalid"}%s')
PRECISION_IS = of('detector_state{alert="PrecisionDrop",segment=""%s}', "class")
_LAST_PASS = of("last_success_timestamp_seconds")

_CONDITIONS = {
    "alert_open": of("alert_open", SUBJECT, "stage"),
    "alert_mitigated": of("alert_mitigated", SUBJECT, pick="min"),
    "alert_severity": of("alert_severity_info", "name, severity"),
    "alert_label": of("alert_label_info", "name, value"),
    "precision_blind": PRECISION_IS % ',state="blind"' + " or 0 * " + PRECISION_IS % "",
    "contradicted": of("contradiction", "kind"),
    "passes_failing": of("last_pass_failed"),
    "passes_stale": f"time() - {_LAST_PASS} > bool"
    f" {STALE_INTERVALS} * {of('pass_interval_seconds')} + {STALE_SECONDS}",
    # Against the last pass and not the wall clock: a dead monitor is not a stalled feed.
    "feed_stalled": f"{_LAST_PASS} - on ({MODEL}) group_right ()"
    f" {of('feed_last_seen_timestamp_seconds', 'feed')}"
    f" > bool {of('feed_patience_seconds', 'feed')}",
    # A late label that is invalid lands on an old prediction, which only the long span holds.
    "invalid_rising": f"clamp_max(({_INVALID_1D} >= bool"
    f" clamp_min({INVALID_SHARE} * {_ROWS_1D}, {FEWEST_INVALID_ROWS}))"
    f" + ({_INVALID_28D % ''} >= bool 1.25 * {_INVALID_28D % ' offset 1d'} + 10"
    f" or 0 * {_INVALID_1D}), 1)",
}

# The gauges that the alerts' texts look up, each with the labels that it needs.
_DETAILS = {
    "alert_since_timestamp_seconds": [SUBJECT],
    "alert_evidence_rows": [SUBJECT, "kind"],
    "alert_evidence_ratio": [SUBJECT, "kind"],
    "alert_cause_ratio": [SUBJECT, "cause"],
    "alert_carrier_ratio": [SUBJECT, "carrier"],
    "alert_cost": [SUBJECT],
    "alert_first_step_info": [SUBJECT, "step"],
    "alert_basis_info": [SUBJECT, "basis"],
    "alert_cases_info": [SUBJECT, "command"],
    "alert_feature_surprise": [SUBJECT, "feature"],
    "last_success_timestamp_seconds": [],
    "feed_last_seen_timestamp_seconds": ["feed"],
    "feed_patience_seconds": ["feed"],
    "feed_gap_end_timestamp_seconds": ["feed"],
    'prediction_rows{state="invalid"}': ["state, window"],
}


def recording_rules() -> list[dict[str, object]]:
    """Lists the rules in the order in which they must be evaluated."""

    def last(name: str) -> str:
        return f"last_over_time(afterscore:{name}[{_BRIDGED}])"

    def now_by(labels: str) -> str:
        return f"0 * max by ({labels}, instance) ({EXPORTED}) + time()"

    recently = f"> 0 > time() - {_REMEMBERED}"
    found = {
        "exporter_seen": f"{now_by(PLACE)} or {last('exporter_seen')} {recently}",
        # A model is forgotten once its exporter answers without it: it has left the config.
        "model_seen": f"{now_by(MODEL)} or ({last('model_seen')} {recently}"
        f" unless on ({MODEL}) {EXPORTED} unless on ({PLACE}, instance) afterscore_build_info)"
        f" or 0 * ({last('model_seen')} > 0)",
        # For these models, what is not exported is not so, and nothing need be remembered.
        "model_known": f"{_LAST_PASS} > 0 or max by ({MODEL}) (afterscore:model_seen) == 0",
    }
    for name, live in _CONDITIONS.items():
        found[name] = (
            f"({live}) > 0 or ({last(name)} > 0 unless ignoring (stage) ({live})"
            f" unless on ({MODEL}) afterscore:model_known) or 0 * ({last(name)} > 0)"
        )
    for gauge, labels in _DETAILS.items():
        name = gauge.partition("{")[0]
        found[name] = (
            f"{of(gauge, *labels)} or ({last(name)} and on ({MODEL}) afterscore:model_seen > 0"
            f" unless on ({MODEL}) afterscore:model_known)"
        )
    return [{"record": f"afterscore:{name}", "expr": expr} for name, expr in found.items()]

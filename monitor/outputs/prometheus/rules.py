"""The Prometheus rules, which pass on the alerts that Afterscore decides, and watch Afterscore.

Each condition is first recorded as 0 or 1 over all replicas, and its alert follows the last value
recorded. So two replicas raise one alert, and data that goes missing resolves none.
"""

import io
import json
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ruamel.yaml import YAML

from monitor.config import Links, Model
from monitor.core.alerts import ALERTS, AlertSpec
from monitor.outputs.prometheus import texts
from monitor.outputs.prometheus.drift import MEMORY_DAYS

_RESOURCE = {
    "apiVersion": "monitoring.coreos.com/v1",
    "kind": "PrometheusRule",
    # kube-prometheus-stack ignores a rule that lacks the name of its release.
    "metadata": {"name": "afterscore", "labels": {"release": "kube-prometheus-stack"}},
}


@dataclass(frozen=True)
class _Rule:
    name: str
    severity: str
    expr: str
    text: texts.Text
    wait: str | None = None


def rules(models: Sequence[Model], links: Links, *, kubernetes: bool = False) -> str:
    """Writes the recording and alerting rules as YAML.

    With no `models`, the rules cover every model that Prometheus scrapes.
    """
    names = "|".join(re.escape(model.name) for model in models)
    mine = [f"model=~{_quoted(names)}"] if models else []
    records = {f"afterscore:{name}": _narrowed(expr, mine) for name, expr in _CONDITIONS.items()}
    group: list[dict[str, object]] = [
        {"record": name, "expr": expr} for name, expr in records.items()
    ]
    group += (_rule(alert, models, links) for alert in _alerts(models, mine))

    yaml, out = YAML(), io.StringIO()
    yaml.width = 100_000
    yaml.version = (1, 1)  # as Prometheus reads it, so that a label such as "no" gets its quotes
    document: dict[str, object] = {"groups": [{"name": "afterscore", "rules": group}]}
    yaml.dump(_RESOURCE | {"spec": document} if kubernetes else document, out)
    return (
        "# Generated. `afterscore rules` writes these for your own config.\n"
        + out.getvalue().partition("---\n")[2]
    )


_INVALID_1D = 'max by (model) (afterscore_prediction_rows{window="1d",state="invalid"})'
_ROWS_1D = 'sum by (model) (max by (model, state) (afterscore_prediction_rows{window="1d"}))'
_INVALID_28D = 'max by (model) (afterscore_prediction_rows{window="28d",state="invalid"}%s)'

_PRECISION_IS = (
    'max by (model, class) (afterscore_detector_state{alert="PrecisionDrop",segment=""%s})'
)

_CONDITIONS = {
    "precision_blind": _PRECISION_IS % ',state="blind"' + " or 0 * " + _PRECISION_IS % "",
    "alert_open": "max by (model, alert, direction, class, segment, value, stage)"
    " (afterscore_alert_open{})",
    "contradicted": "max by (model, kind) (afterscore_contradiction{})",
    "passes_failing": "max by (model) (afterscore_last_pass_failed{})",
    "passes_stale": "time() - max by (model) (afterscore_last_success_timestamp_seconds{})"
    " > bool 3 * max by (model) (afterscore_pass_interval_seconds{}) + 900",
    # Against the last pass and not the wall clock: a dead monitor is not a stalled feed.
    "feed_stalled": "max by (model) (afterscore_last_success_timestamp_seconds{})"
    " - on (model) group_right () max by (model, feed)"
    " (afterscore_feed_last_seen_timestamp_seconds{})"
    " > bool max by (model, feed) (afterscore_feed_patience_seconds{})",
    # A late label that is invalid lands on an old prediction, which only the long span holds.
    "invalid_rising": f"clamp_max(({_INVALID_1D} >= bool clamp_min(0.05 * {_ROWS_1D}, 10))"
    f" + ({_INVALID_28D % ''} >= bool 1.25 * {_INVALID_28D % ' offset 1d'} + 10"
    f" or 0 * {_INVALID_1D}), 1)",
}


def _alerts(models: Sequence[Model], mine: list[str]) -> list[_Rule]:
    def holds(condition: str, *matchers: str) -> str:
        series = f"afterscore:{condition}{{{','.join([*matchers, *mine])}}}".removesuffix("{}")
        return f"last_over_time({series}[{MEMORY_DAYS}d]) == 1"

    def of_a_detector(spec: AlertSpec) -> Iterator[_Rule]:
        scopes = {"critical": ['segment=""'], "warning": ['segment!=""']}
        if not spec.by_segment:
            scopes = {"critical" if spec.pages else "warning": []}
        for severity, matchers in scopes.items():
            expr = holds("alert_open", f'alert="{spec.name}"', *matchers)
            yield _Rule(spec.name, severity, expr, texts.of_a_detector(spec))

    exported = "afterscore_last_success_timestamp_seconds"
    absent = " or ".join(f"absent({exported}{{model={_quoted(m.name)}}})" for m in models) or (
        f"absent(afterscore_build_info) or (max by (model) (last_over_time({exported}[1d]))"
        f" unless max by (model) ({exported}))"
    )
    ours = f"last_over_time({exported}{{}}[{MEMORY_DAYS}d])"
    overdue = _narrowed(
        f"max by (step) (afterscore_reports_overdue and on (job, instance) {exported}{{}}) > 0",
        mine,
    )
    learning = _narrowed(_PRECISION_IS % ',state="learning"', mine)
    return [
        *(rule for spec in ALERTS.values() for rule in of_a_detector(spec)),
        _Rule("AfterscoreAbsent", "critical", absent, texts.ABSENT, "5m"),
        _Rule(
            "AfterscoreDown",
            "warning",
            _narrowed(f"up == 0 and on (job, instance) {ours}", mine),
            texts.DOWN,
            "5m",
        ),
        _Rule("PassesStale", "critical", holds("passes_stale"), texts.STALE, "15m"),
        _Rule("PassesFailing", "warning", holds("passes_failing"), texts.FAILING, "15m"),
        _Rule(
            "PredictionsStopped", "warning", holds("feed_stalled", 'feed="predictions"'), texts.FEED
        ),
        _Rule("LabelsStalled", "warning", holds("feed_stalled", 'feed!="predictions"'), texts.FEED),
        _Rule("InvalidRowsRising", "warning", holds("invalid_rising"), texts.INVALID),
        _Rule("ConfigContradicted", "warning", holds("contradicted"), texts.CONTRADICTED),
        _Rule("ReportOverdue", "warning", overdue, texts.REPORT, "1h"),
        _Rule("PrecisionNotWatched", "info", learning, texts.LEARNING, "1h"),
        _Rule("PrecisionNotWatched", "warning", holds("precision_blind"), texts.BLIND),
    ]


def _rule(alert: _Rule, models: Sequence[Model], links: Links) -> dict[str, object]:
    dashboard = links.dashboard + ("&" if "?" in links.dashboard else "?")
    return {
        "alert": alert.name,
        "expr": alert.expr,
        **({"for": alert.wait} if alert.wait else {}),
        "labels": {"severity": alert.severity, **_routing(models)},
        "annotations": {
            "summary": alert.text.summary,
            "description": alert.text.description,
            "dashboard_url": dashboard + "var-model={{ $labels.model | urlquery }}",
            "runbook_url": f"{links.runbooks.rstrip('/')}/{alert.name}.md",
        },
    }


def _routing(models: Sequence[Model]) -> dict[str, str]:
    """Makes the templates that put each model's `alert_labels` on its alerts.

    They are in the rules and not on gauges, so that an alert about a dead exporter finds its team
    too.
    """
    cases: dict[str, list[str]] = {}
    for model in models:
        for name, value in model.alert_labels.items():
            case = f"if eq $labels.model {_quoted(model.name)} }}}}{{{{ {_quoted(value)} }}}}"
            cases.setdefault(name, []).append(case)
    return {
        name: "{{ " + "{{ else ".join(own) + "{{ else }}none{{ end }}"
        for name, own in cases.items()
    }


def _narrowed(expr: str, matchers: list[str]) -> str:
    """Adds `matchers` to every selector that has braces."""

    def narrow(selector: re.Match[str]) -> str:
        inside = ",".join(filter(None, [selector[1], *matchers]))
        return inside and f"{{{inside}}}"

    return re.sub(r"\{(.*?)\}", narrow, expr)


def _quoted(text: str) -> str:
    """Quotes text as a string literal for PromQL and for Go templates."""
    return json.dumps(text, ensure_ascii=False)


if __name__ == "__main__":
    print(rules([], Links(), kubernetes="--kubernetes" in sys.argv), end="")

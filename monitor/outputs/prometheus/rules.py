"""The Prometheus rules, which pass on the alerts that Afterscore decides, and watch Afterscore.

They cover every model that Prometheus scrapes. Severities and routing labels are looked up in
gauges, so a change of config takes effect with the rules that are already loaded.
"""

import io
import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ruamel.yaml import YAML

from monitor.config import Links, Model
from monitor.config.schema import DEFAULT_LISTEN
from monitor.core.alerts import ALERTS, HEALTH_ALERTS, AlertSpec
from monitor.core.calendar import DAY
from monitor.outputs.prometheus import texts
from monitor.outputs.prometheus.recording import (
    EXPORTED,
    MODEL,
    PLACE,
    PRECISION_IS,
    SUBJECT,
    recording_rules,
)

# kube-prometheus-stack ignores a rule that lacks the name of its release.
_USUAL_LABELS = {"release": "kube-prometheus-stack"}
_SERIES = re.compile(r'(?P<text>"(?:\\.|[^"])*")|(?P<name>\bafterscore[_:]\w+|\bup\b)(?P<more>\{)?')


@dataclass(frozen=True)
class Install:
    """What tells one installation's rules from those of another."""

    name: str = "afterscore"
    labels: Mapping[str, str] = field(default_factory=dict)
    """The labels of the PrometheusRule itself."""
    only: Mapping[str, str] = field(default_factory=dict)
    """The cluster, namespace or job whose series the rules look at. By default they see all."""

    def resource(self, spec: object) -> dict[str, object]:
        return {
            "apiVersion": "monitoring.coreos.com/v1",
            "kind": "PrometheusRule",
            "metadata": {"name": self.name, "labels": {**_USUAL_LABELS, **self.labels}},
            "spec": spec,
        }

    def narrowed(self, expr: str) -> str:
        matchers = ",".join(f"{name}={_quoted(value)}" for name, value in self.only.items())

        def with_matchers(found: re.Match[str]) -> str:
            return found["text"] or f"{found['name']}{{{matchers}{',' if found['more'] else '}'}"

        return _SERIES.sub(with_matchers, expr) if matchers else expr


@dataclass(frozen=True)
class _Rule:
    name: str
    severity: str
    expr: str
    text: texts.Text
    wait: str | None = None
    is_minor: bool = False
    """Whether it is the lesser of an alert's rules. A model can only switch those off."""


def rules(
    models: Sequence[Model],
    links: Links,
    own_labels: Mapping[str, str] | None = None,
    *,
    home: str = DEFAULT_LISTEN.url,
    install: Install | None = None,
    kubernetes: bool = False,
) -> str:
    """Writes the recording and alerting rules as YAML.

    `models` are those that must be there: one that was never scraped is missed too. `own_labels`
    go on every alert that gets no value for them from a model. `home` is the live pages' address.
    """
    routing = _routing(models, own_labels or {})
    alerts = (rule for alert in _alerts(models) for rule in _as_configured(alert))
    written = (_written(rule, routing, _links(rule.name, links, home)) for rule in alerts)
    install = install or Install()
    group = [x | {"expr": install.narrowed(str(x["expr"]))} for x in (*recording_rules(), *written)]

    yaml, out = YAML(), io.StringIO()
    yaml.width = 100_000
    yaml.version = (1, 1)  # as Prometheus reads it, so that a label such as "no" gets its quotes
    document: dict[str, object] = {"groups": [{"name": install.name, "rules": group}]}
    yaml.dump(install.resource(document) if kubernetes else document, out)
    return (
        "# Generated. `afterscore rules` writes these for your own config.\n"
        + out.getvalue().partition("---\n")[2]
    )


def _alerts(models: Sequence[Model]) -> list[_Rule]:
    down = f"up == 0 and on ({PLACE}, instance) afterscore:exporter_seen"
    reload_failed = f"max by ({PLACE}, instance) (afterscore_last_reload_failed) > 0"
    broken = f"max by ({PLACE}, file) (afterscore_config_file_broken) > 0"
    overdue = f"max by ({PLACE}, step) (afterscore_reports_overdue) > 0"
    learning = PRECISION_IS % ',state="learning"'
    stalled = 'feed_stalled{feed%s"predictions"}'
    return [
        *(rule for spec in ALERTS.values() for rule in _of_a_detector(spec)),
        _Rule("AfterscoreAbsent", "critical", _absent(models), texts.ABSENT, "5m"),
        _Rule("AfterscoreDown", "warning", down, texts.DOWN, "5m"),
        _Rule("ConfigReloadFailed", "warning", reload_failed, texts.RELOAD),
        _Rule("ConfigFileBroken", "warning", broken, texts.BROKEN_FILE),
        _Rule("PassesStale", "critical", _holds("passes_stale"), texts.STALE, "15m"),
        _Rule("PassesFailing", "warning", _holds("passes_failing"), texts.FAILING, "15m"),
        _Rule("PredictionsStopped", "warning", _holds(stalled % "="), texts.FEED),
        _Rule("LabelsStalled", "warning", _holds(stalled % "!="), texts.FEED),
        _Rule("InvalidRowsRising", "warning", _holds("invalid_rising"), texts.INVALID),
        _Rule("ConfigContradicted", "warning", _holds("contradicted"), texts.CONTRADICTED),
        _Rule("ReportOverdue", "warning", overdue, texts.REPORT, "1h"),
        _Rule("PrecisionNotWatched", "info", learning, texts.LEARNING, "1h", is_minor=True),
        _Rule("PrecisionNotWatched", "warning", _holds("precision_blind"), texts.BLIND),
    ]


def _holds(condition: str) -> str:
    return f"afterscore:{condition} > 0"


def _of_a_detector(spec: AlertSpec) -> Iterator[_Rule]:
    def is_open(matchers: str = "") -> str:
        return _holds(f'alert_open{{alert="{spec.name}"{matchers}}}')

    text, severity = texts.of_a_detector(spec), "critical" if spec.pages else "warning"
    if not spec.by_segment:
        yield _Rule(spec.name, severity, is_open(), text)
        return
    mitigated = f"on ({MODEL}, {SUBJECT}) {_holds('alert_mitigated')}"
    whole, part, first = (is_open(m) for m in (',segment=""', ',segment!=""', ',stage="1"'))
    yield _Rule(spec.name, severity, f"{whole} unless {mitigated}", text)
    yield _Rule(spec.name, "warning", f"{part} or ({first} and {mitigated})", text, is_minor=True)


def _absent(models: Sequence[Model]) -> str:
    """Gives the models that nobody reports on. Those that are not listed are missed for a day."""
    gone = f"max by ({MODEL}) (afterscore:model_seen%s > 0) unless on ({MODEL}) {EXPORTED}"
    lately = f"({gone % ''}) > time() - {DAY}"
    if not models:
        return f"{lately} or absent(afterscore_build_info)"
    listed = "{model=~" + _quoted("|".join(re.escape(model.name) for model in models)) + "}"
    never = " or ".join(f"absent({EXPORTED}{{model={_quoted(m.name)}}})" for m in models)
    return (
        f"{lately} or ({gone % listed}) or (({never}) unless on (model) afterscore:model_seen > 0)"
    )


def _as_configured(rule: _Rule) -> Iterator[_Rule]:
    """Gives a rule for models that keep the alert's usual severity, and one for the others."""
    if rule.name not in (*ALERTS, *HEALTH_ALERTS):
        yield rule
        return
    # A model that was never scraped has no other labels.
    same = "model" if rule.name == "AfterscoreAbsent" else MODEL
    chosen = f'afterscore:alert_severity{{name="{rule.name}"%s}} > 0'
    left_out = chosen % (',severity="off"' if rule.is_minor else "")
    yield replace(rule, expr=f"({rule.expr}) unless on ({same}) {left_out}")
    if not rule.is_minor:
        own = f"""topk by ({same}) (1, {chosen % ',severity!="off"'})"""
        expr = f"({rule.expr}) * on ({same}) group_left (severity) {own}"
        yield replace(rule, expr=expr, severity="{{ $labels.severity }}")


def _written(rule: _Rule, routing: Mapping[str, str], urls: dict[str, str]) -> dict[str, object]:
    return {
        "alert": rule.name,
        "expr": rule.expr,
        **({"for": rule.wait} if rule.wait else {}),
        "labels": {"severity": rule.severity, **routing},
        "annotations": rule.text._asdict() | urls,
    }


def _links(alert: str, links: Links, home: str) -> dict[str, str]:
    """Makes the templates of an alert's links. An alert that has no model leads to all of them."""
    model = '{{ with $labels.model }}%s{{ . | urlquery | reReplaceAll "[+]" "%%20" }}{{ end }}'
    page = f"{home}/{model % 'models/'}"
    urls = {"dashboard_url": page, "runbook_url": f"{home}/runbooks/{alert}{model % '?model='}"}
    if links.dashboard:
        choice = ("&" if "?" in links.dashboard else "?") + "var-model="
        urls |= {"dashboard_url": links.dashboard + model % choice, "afterscore_url": page}
    if links.runbooks:
        urls["runbook_url"] = f"{links.runbooks.rstrip('/')}/{alert}.md"
    return urls


def _routing(models: Sequence[Model], own_labels: Mapping[str, str]) -> dict[str, str]:
    """Makes the templates that put the `alert_labels` on alerts.

    Each looks for the value that the exporter gave, and then for the one in today's config, which
    serves for a model that has never been scraped.
    """

    def template(name: str) -> str:
        known = "".join(
            f"{{{{ else if eq $labels.model {_quoted(model.name)} }}}}{{{{ {_quoted(value)} }}}}"
            for model in models
            if (value := model.alert_labels.get(name))
        )
        default = _quoted(own_labels[name]) if name in own_labels else f'or $labels.{name} "none"'
        return (
            f'{texts.OF_THE_MODEL}{{{{ $v := printf "afterscore:alert_label{{%s,name=%q}} > 0" $s'
            f' "{name}" | query }}}}{{{{ if $v }}}}{{{{ $v | first | label "value" }}}}{known}'
            f"{{{{ else }}}}{{{{ {default} }}}}{{{{ end }}}}"
        )

    return {
        name: template(name)
        for own in (own_labels, *(m.alert_labels for m in models))
        for name in own
    }


def _quoted(text: str) -> str:
    """Quotes text as a string literal for PromQL and for Go templates."""
    return json.dumps(text, ensure_ascii=False)


if __name__ == "__main__":
    print(rules([], Links(), kubernetes="--kubernetes" in sys.argv), end="")

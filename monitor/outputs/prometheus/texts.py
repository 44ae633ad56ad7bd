"""What each alert says, as Prometheus templates that look up the numbers when it is sent."""

from typing import NamedTuple

from monitor.core.alerts import AlertSpec
from monitor.outputs.prometheus.drift import EVIDENCE_ROWS, MEMORY_DAYS
from monitor.outputs.wording import MOVED


class Text(NamedTuple):
    summary: str
    description: str


_WHO = (
    "{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}"
    "{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}"
)
_MODEL = '{{ $s := printf "model=%q" $labels.model }}'
_FEED = '{{ $s := printf "model=%q,feed=%q" $labels.model $labels.feed }}'
_SUBJECT = (
    '{{ $s := printf "model=%q,alert=%q,direction=%q,class=%q,segment=%q,value=%q" $labels.model'
    " $labels.alert $labels.direction $labels.class $labels.segment $labels.value }}"
)
_AS_COUNT, _AS_RATIO = 'printf "%.0f"', 'printf "%.3g"'
_AS_TIME = 'humanizeTimestamp | reReplaceAll ":[0-9.]+ [+]0000" ""'


def _number(metric: str, shown: str, matchers: str = "") -> str:
    """Makes a template that shows a gauge's value for the alert's labels.

    If the exporter has gone, it shows the last value.
    """
    series = f"afterscore_{metric}{{%[1]s{matchers and ','}{matchers}}}"
    query = f"max({series}) or max(last_over_time({series}[{MEMORY_DAYS}d]))"
    number = "{{ . | first | value | " + shown + " }}"
    return '{{ with printf "' + query + '" $s | query }}' + number + "{{ end }}"


def _each(metric: str, label: str, order: str, line: str) -> str:
    query = f"{order}(max by ({label}) (afterscore_{metric}{{%s}}))"
    return f'{{{{ range printf "{query}" $s | query }}}} {line}{{{{ end }}}}'


def _rows(kind: str) -> str:
    return _number("alert_evidence_rows", _AS_COUNT, f"kind='{kind}'")


def _ratio(kind: str) -> str:
    return _number("alert_evidence_ratio", _AS_RATIO, f"kind='{kind}'")


_WHY = _each(
    "alert_cause_ratio",
    "cause",
    "sort",
    'From {{ .Labels.cause | reReplaceAll "_" " " }}: {{ .Value | printf "%+.3f" }}.',
) + _each(
    "alert_carrier_ratio",
    "carrier",
    "sort_desc",
    "{{ .Labels.carrier }} has {{ .Value | humanizePercentage }} of the extra wrong flags.",
)


def of_a_detector(spec: AlertSpec) -> Text:
    """Fills the alert's own sentences with templates in place of numbers."""
    up, down = MOVED["up"], MOVED["down"]
    moved = '{{ if eq $labels.direction "up" }}' + up + "{{ else }}" + down + "{{ end }}"
    summary = f"{_WHO}: {spec.title.format(moved=moved)}"
    counts = spec.counts.format(**{kind: _rows(kind) for kind in EVIDENCE_ROWS})
    level = _ratio("low")
    if spec.needs_labels:
        counts += f", {_rows('open')} waiting"
        level = f"between {_ratio('low')} and {_ratio('high')}"
    since = _number("alert_since_timestamp_seconds", _AS_TIME)
    description = (
        f"{_SUBJECT}Since {since}: {counts}; {spec.metric.replace('_', ' ')} {level}"
        f" against {_ratio('baseline')}."
    )
    if spec.metric == "precision":  # the only one that is explained, and that can notify again
        return Text(summary + '{{ if ne $labels.stage "1" }} further{{ end }}', description + _WHY)
    return Text(summary, description)


_LAST_PASS = (
    f"{_MODEL}The last good pass was at {_number('last_success_timestamp_seconds', _AS_TIME)}"
    " (1970 means never). Figures and drift alerts stand still until the next."
)
ABSENT = Text(
    '{{ or $labels.model "Every model" }}: no Afterscore exporter reports on it',
    "Nothing is watching precision. Alerts that were open stay open.",
)
DOWN = Text(
    "Afterscore at {{ $labels.instance }} cannot be scraped",
    "Unless AfterscoreAbsent fires too, another replica is covering for it.",
)
STALE = Text(f"{_WHO}: no pass has finished lately", _LAST_PASS)
FAILING = Text(f"{_WHO}: passes are failing", f"{_LAST_PASS} The log names the cause.")
FEED = Text(
    f'{_WHO}: no new {{{{ $labels.feed | reReplaceAll "_" " " }}}}',
    f"{_FEED}None since {_number('feed_last_seen_timestamp_seconds', _AS_TIME)}. This feed is"
    f" allowed {_number('feed_patience_seconds', 'humanizeDuration')} of quiet.",
)
INVALID = Text(
    f"{_WHO}: more predictions are invalid",
    _MODEL
    + _number("prediction_rows", _AS_COUNT, "state='invalid',window='1d'")
    + " predictions of the last day are left out of the matrix, and "
    + _number("prediction_rows", _AS_COUNT, "state='invalid',window='28d'")
    + " of the last 28 days.",
)
BLIND = Text(
    f"{_WHO}: precision cannot be judged",
    "Too many recent flags have no label, so a drop in precision might not page.",
)
LEARNING = Text(
    f"{_WHO}: precision is not watched yet",
    "The detector is still learning what is normal. Set min_precision to be paged meanwhile.",
)
REPORT = Text(
    "The weekly report is overdue, at the step {{ $labels.step }}",
    "Afterscore keeps trying. The log names the cause.",
)
CONTRADICTED = Text(
    f'{_WHO}: the data contradicts the config: {{{{ $labels.kind | reReplaceAll "_" " " }}}}',
    "Figures that would be wrong are withheld. afterscore check says what to change.",
)

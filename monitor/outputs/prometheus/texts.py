"""What each alert says, as Prometheus templates that look up the numbers when it is sent."""

from typing import NamedTuple

from monitor.core.alerts import AlertSpec
from monitor.outputs.prometheus.drift import EVIDENCE_ROWS
from monitor.outputs.prometheus.recording import MODEL, SUBJECT
from monitor.outputs.wording.alerts import MOVED


class Text(NamedTuple):
    summary: str
    description: str


_WHO = (
    "{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}"
    "{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}"
)


def _selecting(*labels: str) -> str:
    """Makes a template that sets `$s` to matchers for the alert's model and these labels of it."""
    names = ", ".join([MODEL, *labels]).split(", ")
    matchers, values = ",".join(f"{n}=%q" for n in names), " ".join(f"$labels.{n}" for n in names)
    return f'{{{{ $s := printf "{matchers}" {values} }}}}'


OF_THE_MODEL, _FEED, _SUBJECT = _selecting(), _selecting("feed"), _selecting(SUBJECT)
_AS_COUNT, _AS_RATIO = 'printf "%.0f"', 'printf "%.3g"'
_AS_TIME = 'humanizeTimestamp | reReplaceAll ":[0-9.]+ [+]0000" ""'


def _number(metric: str, shown: str, matchers: str = "") -> str:
    """Makes a template that shows a recorded gauge's value for the alert's labels."""
    return _each(f"{metric}{{%s{matchers and ','}{matchers}}}", "{{ .Value | " + shown + " }}")


def _each(series: str, text: str, order: str = "sort") -> str:
    return f'{{{{ range printf "{order}(afterscore:{series})" $s | query }}}}{text}{{{{ end }}}}'


def _rows(kind: str) -> str:
    return _number("alert_evidence_rows", _AS_COUNT, f"kind='{kind}'")


def _ratio(kind: str) -> str:
    return _number("alert_evidence_ratio", _AS_RATIO, f"kind='{kind}'")


_WHY = _each(
    "alert_cause_ratio{%s}",
    ' From {{ .Labels.cause | reReplaceAll "_" " " }}: {{ .Value | printf "%+.3f" }}.',
) + _each(
    "alert_carrier_ratio{%s}",
    " {{ .Labels.carrier }} has {{ .Value | humanizePercentage }} of the extra wrong flags.",
    "sort_desc",
)
_COUNT = "{{ .Value | " + _AS_COUNT + " }}"
_COST = _each("alert_cost{%s}", f", which cost {_COUNT}")
_HARM = _each(
    "alert_evidence_rows{%s,kind='extra_wrong'} > 0",
    f" {_COUNT} more wrong flags than usual so far{_COST}.",
) + _each(
    "alert_evidence_rows{%s,kind='lost_right'} > 0", f" {_COUNT} fewer right flags than usual."
)
_BASIS = _each("alert_basis_info{%s}", " {{ .Labels.basis }}")
_FIRST_STEP = _each("alert_first_step_info{%s}", " {{ .Labels.step }}")
_FEATURES = _each(
    "alert_feature_surprise{%s}",
    " Likely cause: the feature {{ .Labels.feature }} has changed.",
    "sort_desc",
)
_CASES = _each("alert_cases_info{%s}", " Its cases: {{ .Labels.command }}")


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
    if spec.metric == "precision":
        since += _each("alert_mitigated{%s} > 0", ", until it looked normal again")
    description = (
        f"{_SUBJECT}Since {since}: {counts}; {spec.metric.replace('_', ' ')} {level}"
        f" against {_ratio('baseline')}."
    )
    if spec.metric == "precision":  # the only one that is explained, and that can notify again
        over = _each("alert_mitigated{%s} > 0", ", and looks normal again")
        summary += '{{ if ne $labels.stage "1" }} further{{ end }}' + _SUBJECT + over
        description += _BASIS + _WHY + _HARM
    return Text(summary, description + _FEATURES + _FIRST_STEP + _CASES)


_LAST_PASS = (
    f"{OF_THE_MODEL}The last good pass was at {_number('last_success_timestamp_seconds', _AS_TIME)}"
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
RELOAD = Text(
    "Afterscore at {{ $labels.instance }} could not reload its config",
    "It goes on with the old one, and would not start again. The log names the fault.",
)
BROKEN_FILE = Text(
    "Afterscore cannot use the config file {{ $labels.file }}",
    "Its models are not watched, or only with old settings. The log names the fault.",
)
STALE = Text(f"{_WHO}: no pass has finished lately", _LAST_PASS)
FAILING = Text(f"{_WHO}: passes are failing", f"{_LAST_PASS} The log names the cause.")
_WHAT = '{{ $labels.feed | reReplaceAll "_" " " }}'
_SINCE = _number("feed_last_seen_timestamp_seconds", _AS_TIME)
# A feed that still trickles has no patience left.
_IF_BEHIND = _FEED + '{{ if printf "afterscore:feed_patience_seconds{%s} == 0" $s | query }}'
_UNTIL = _each("feed_gap_end_timestamp_seconds{%s}", " to {{ .Value | " + _AS_TIME + " }}")
_IF_A_GAP = '{{ if printf "afterscore:feed_gap_end_timestamp_seconds{%s}" $s | query }}'
FEED = Text(
    f"{_WHO}: {_IF_BEHIND}the label feed {_IF_A_GAP}has a gap{{{{ else }}}}is behind{{{{ end }}}}"
    f"{{{{ else }}}}no new {_WHAT}{{{{ end }}}}",
    f"{_IF_BEHIND}Too few of the labels have come that were due from {_SINCE}{_UNTIL}. Figures that"
    f" need them wait.{{{{ else }}}}None since {_SINCE}. This feed is allowed"
    f" {_number('feed_patience_seconds', 'humanizeDuration')} of quiet.{{{{ end }}}}",
)
INVALID = Text(
    f"{_WHO}: more predictions are invalid",
    OF_THE_MODEL
    + _number("prediction_rows", _AS_COUNT, "state='invalid',window='1d'")
    + " predictions of the last day are left out of the matrix, and "
    + _number("prediction_rows", _AS_COUNT, "state='invalid',window='28d'")
    + " of the last 28 days.",
)
BLIND = Text(
    f"{_WHO}: precision cannot be judged",
    "Too many recent flags have no label, or the source has lost rows, so a drop in precision"
    " might not page.",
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

# Generated. `afterscore rules` writes these for your own config.
groups:
- name: afterscore
  rules:
  - record: afterscore:precision_blind
    expr: max by (model, class) (afterscore_detector_state{alert="PrecisionDrop",segment="",state="blind"}) or 0 * max by (model, class) (afterscore_detector_state{alert="PrecisionDrop",segment=""})
  - record: afterscore:alert_open
    expr: max by (model, alert, direction, class, segment, value, stage) (afterscore_alert_open)
  - record: afterscore:contradicted
    expr: max by (model, kind) (afterscore_contradiction)
  - record: afterscore:passes_failing
    expr: max by (model) (afterscore_last_pass_failed)
  - record: afterscore:passes_stale
    expr: time() - max by (model) (afterscore_last_success_timestamp_seconds) > bool 3 * max by (model) (afterscore_pass_interval_seconds) + 900
  - record: afterscore:feed_stalled
    expr: max by (model) (afterscore_last_success_timestamp_seconds) - on (model) group_right () max by (model, feed) (afterscore_feed_last_seen_timestamp_seconds) > bool max by (model, feed) (afterscore_feed_patience_seconds)
  - record: afterscore:invalid_rising
    expr: clamp_max((max by (model) (afterscore_prediction_rows{window="1d",state="invalid"}) >= bool clamp_min(0.05 * sum by (model) (max by (model, state) (afterscore_prediction_rows{window="1d"})), 10)) + (max by (model) (afterscore_prediction_rows{window="28d",state="invalid"}) >= bool 1.25 * max by (model) (afterscore_prediction_rows{window="28d",state="invalid"} offset 1d) + 10 or 0 * max by (model) (afterscore_prediction_rows{window="1d",state="invalid"})), 1)
  - alert: PrecisionDrop
    expr: last_over_time(afterscore:alert_open{alert="PrecisionDrop",segment=""}[14d]) == 1
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: precision fell{{ if ne $labels.stage "1" }} further{{ end }}'
      description: "{{ $s := printf \"model=%q,alert=%q,direction=%q,class=%q,segment=%q,value=%q\" $labels.model $labels.alert $labels.direction $labels.class $labels.segment $labels.value }}Since {{ with printf \"max(afterscore_alert_since_timestamp_seconds{%[1]s}) or max(last_over_time(afterscore_alert_since_timestamp_seconds{%[1]s}[14d]))\" $s | query }}{{ . | first | value | humanizeTimestamp | reReplaceAll \":[0-9.]+ [+]0000\" \"\" }}{{ end }}: {{ with printf \"max(afterscore_alert_evidence_rows{%[1]s,kind='hits'}) or max(last_over_time(afterscore_alert_evidence_rows{%[1]s,kind='hits'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.0f\" }}{{ end }} flags right, {{ with printf \"max(afterscore_alert_evidence_rows{%[1]s,kind='misses'}) or max(last_over_time(afterscore_alert_evidence_rows{%[1]s,kind='misses'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.0f\" }}{{ end }} wrong, {{ with printf \"max(afterscore_alert_evidence_rows{%[1]s,kind='open'}) or max(last_over_time(afterscore_alert_evidence_rows{%[1]s,kind='open'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.0f\" }}{{ end }} waiting; precision between {{ with printf \"max(afterscore_alert_evidence_ratio{%[1]s,kind='low'}) or max(last_over_time(afterscore_alert_evidence_ratio{%[1]s,kind='low'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.3g\" }}{{ end }} and {{ with printf \"max(afterscore_alert_evidence_ratio{%[1]s,kind='high'}) or max(last_over_time(afterscore_alert_evidence_ratio{%[1]s,kind='high'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.3g\" }}{{ end }} against {{ with printf \"max(afterscore_alert_evidence_ratio{%[1]s,kind='baseline'}) or max(last_over_time(afterscore_alert_evidence_ratio{%[1]s,kind='baseline'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.3g\" }}{{ end }}.{{ range printf \"sort(max by (cause) (afterscore_alert_cause_ratio{%s}))\" $s | query }} From {{ .Labels.cause | reReplaceAll \"_\" \" \" }}: {{ .Value | printf \"%+.3f\" }}.{{ end }}{{ range printf \"sort_desc(max by (carrier) (afterscore_alert_carrier_ratio{%s}))\" $s | query }} {{ .Labels.carrier }} has {{ .Value | humanizePercentage }} of the extra wrong flags.{{ end }}"
      dashboard_url: http://localhost:3000/d/afterscore?var-model={{ $labels.model | urlquery }}
      runbook_url: docs/runbooks/PrecisionDrop.md
  - alert: PrecisionDrop
    expr: last_over_time(afterscore:alert_open{alert="PrecisionDrop",segment!=""}[14d]) == 1
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: precision fell{{ if ne $labels.stage "1" }} further{{ end }}'
      description: "{{ $s := printf \"model=%q,alert=%q,direction=%q,class=%q,segment=%q,value=%q\" $labels.model $labels.alert $labels.direction $labels.class $labels.segment $labels.value }}Since {{ with printf \"max(afterscore_alert_since_timestamp_seconds{%[1]s}) or max(last_over_time(afterscore_alert_since_timestamp_seconds{%[1]s}[14d]))\" $s | query }}{{ . | first | value | humanizeTimestamp | reReplaceAll \":[0-9.]+ [+]0000\" \"\" }}{{ end }}: {{ with printf \"max(afterscore_alert_evidence_rows{%[1]s,kind='hits'}) or max(last_over_time(afterscore_alert_evidence_rows{%[1]s,kind='hits'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.0f\" }}{{ end }} flags right, {{ with printf \"max(afterscore_alert_evidence_rows{%[1]s,kind='misses'}) or max(last_over_time(afterscore_alert_evidence_rows{%[1]s,kind='misses'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.0f\" }}{{ end }} wrong, {{ with printf \"max(afterscore_alert_evidence_rows{%[1]s,kind='open'}) or max(last_over_time(afterscore_alert_evidence_rows{%[1]s,kind='open'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.0f\" }}{{ end }} waiting; precision between {{ with printf \"max(afterscore_alert_evidence_ratio{%[1]s,kind='low'}) or max(last_over_time(afterscore_alert_evidence_ratio{%[1]s,kind='low'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.3g\" }}{{ end }} and {{ with printf \"max(afterscore_alert_evidence_ratio{%[1]s,kind='high'}) or max(last_over_time(afterscore_alert_evidence_ratio{%[1]s,kind='high'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.3g\" }}{{ end }} against {{ with printf \"max(afterscore_alert_evidence_ratio{%[1]s,kind='baseline'}) or max(last_over_time(afterscore_alert_evidence_ratio{%[1]s,kind='baseline'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.3g\" }}{{ end }}.{{ range printf \"sort(max by (cause) (afterscore_alert_cause_ratio{%s}))\" $s | query }} From {{ .Labels.cause | reReplaceAll \"_\" \" \" }}: {{ .Value | printf \"%+.3f\" }}.{{ end }}{{ range printf \"sort_desc(max by (carrier) (afterscore_alert_carrier_ratio{%s}))\" $s | query }} {{ .Labels.carrier }} has {{ .Value | humanizePercentage }} of the extra wrong flags.{{ end }}"
      dashboard_url: http://localhost:3000/d/afterscore?var-model={{ $labels.model | urlquery }}
      runbook_url: docs/runbooks/PrecisionDrop.md
  - alert: FlagsStopped
    expr: last_over_time(afterscore:alert_open{alert="FlagsStopped"}[14d]) == 1
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: the model stopped flagging'
      description: "{{ $s := printf \"model=%q,alert=%q,direction=%q,class=%q,segment=%q,value=%q\" $labels.model $labels.alert $labels.direction $labels.class $labels.segment $labels.value }}Since {{ with printf \"max(afterscore_alert_since_timestamp_seconds{%[1]s}) or max(last_over_time(afterscore_alert_since_timestamp_seconds{%[1]s}[14d]))\" $s | query }}{{ . | first | value | humanizeTimestamp | reReplaceAll \":[0-9.]+ [+]0000\" \"\" }}{{ end }}: {{ with printf \"max(afterscore_alert_evidence_rows{%[1]s,kind='hits'}) or max(last_over_time(afterscore_alert_evidence_rows{%[1]s,kind='hits'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.0f\" }}{{ end }} flags where {{ with printf \"max(afterscore_alert_evidence_rows{%[1]s,kind='expected_hits'}) or max(last_over_time(afterscore_alert_evidence_rows{%[1]s,kind='expected_hits'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.0f\" }}{{ end }} were expected; flag rate {{ with printf \"max(afterscore_alert_evidence_ratio{%[1]s,kind='low'}) or max(last_over_time(afterscore_alert_evidence_ratio{%[1]s,kind='low'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.3g\" }}{{ end }} against {{ with printf \"max(afterscore_alert_evidence_ratio{%[1]s,kind='baseline'}) or max(last_over_time(afterscore_alert_evidence_ratio{%[1]s,kind='baseline'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.3g\" }}{{ end }}."
      dashboard_url: http://localhost:3000/d/afterscore?var-model={{ $labels.model | urlquery }}
      runbook_url: docs/runbooks/FlagsStopped.md
  - alert: FlagsFlooding
    expr: last_over_time(afterscore:alert_open{alert="FlagsFlooding"}[14d]) == 1
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: the model flagged nearly everything'
      description: "{{ $s := printf \"model=%q,alert=%q,direction=%q,class=%q,segment=%q,value=%q\" $labels.model $labels.alert $labels.direction $labels.class $labels.segment $labels.value }}Since {{ with printf \"max(afterscore_alert_since_timestamp_seconds{%[1]s}) or max(last_over_time(afterscore_alert_since_timestamp_seconds{%[1]s}[14d]))\" $s | query }}{{ . | first | value | humanizeTimestamp | reReplaceAll \":[0-9.]+ [+]0000\" \"\" }}{{ end }}: {{ with printf \"max(afterscore_alert_evidence_rows{%[1]s,kind='hits'}) or max(last_over_time(afterscore_alert_evidence_rows{%[1]s,kind='hits'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.0f\" }}{{ end }} flags where {{ with printf \"max(afterscore_alert_evidence_rows{%[1]s,kind='expected_hits'}) or max(last_over_time(afterscore_alert_evidence_rows{%[1]s,kind='expected_hits'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.0f\" }}{{ end }} were expected; flag rate {{ with printf \"max(afterscore_alert_evidence_ratio{%[1]s,kind='low'}) or max(last_over_time(afterscore_alert_evidence_ratio{%[1]s,kind='low'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.3g\" }}{{ end }} against {{ with printf \"max(afterscore_alert_evidence_ratio{%[1]s,kind='baseline'}) or max(last_over_time(afterscore_alert_evidence_ratio{%[1]s,kind='baseline'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.3g\" }}{{ end }}."
      dashboard_url: http://localhost:3000/d/afterscore?var-model={{ $labels.model | urlquery }}
      runbook_url: docs/runbooks/FlagsFlooding.md
  - alert: RecallDrop
    expr: last_over_time(afterscore:alert_open{alert="RecallDrop"}[14d]) == 1
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: recall fell'
      description: "{{ $s := printf \"model=%q,alert=%q,direction=%q,class=%q,segment=%q,value=%q\" $labels.model $labels.alert $labels.direction $labels.class $labels.segment $labels.value }}Since {{ with printf \"max(afterscore_alert_since_timestamp_seconds{%[1]s}) or max(last_over_time(afterscore_alert_since_timestamp_seconds{%[1]s}[14d]))\" $s | query }}{{ . | first | value | humanizeTimestamp | reReplaceAll \":[0-9.]+ [+]0000\" \"\" }}{{ end }}: {{ with printf \"max(afterscore_alert_evidence_rows{%[1]s,kind='hits'}) or max(last_over_time(afterscore_alert_evidence_rows{%[1]s,kind='hits'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.0f\" }}{{ end }} positives caught, {{ with printf \"max(afterscore_alert_evidence_rows{%[1]s,kind='misses'}) or max(last_over_time(afterscore_alert_evidence_rows{%[1]s,kind='misses'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.0f\" }}{{ end }} known to be missed, {{ with printf \"max(afterscore_alert_evidence_rows{%[1]s,kind='open'}) or max(last_over_time(afterscore_alert_evidence_rows{%[1]s,kind='open'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.0f\" }}{{ end }} waiting; recall between {{ with printf \"max(afterscore_alert_evidence_ratio{%[1]s,kind='low'}) or max(last_over_time(afterscore_alert_evidence_ratio{%[1]s,kind='low'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.3g\" }}{{ end }} and {{ with printf \"max(afterscore_alert_evidence_ratio{%[1]s,kind='high'}) or max(last_over_time(afterscore_alert_evidence_ratio{%[1]s,kind='high'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.3g\" }}{{ end }} against {{ with printf \"max(afterscore_alert_evidence_ratio{%[1]s,kind='baseline'}) or max(last_over_time(afterscore_alert_evidence_ratio{%[1]s,kind='baseline'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.3g\" }}{{ end }}."
      dashboard_url: http://localhost:3000/d/afterscore?var-model={{ $labels.model | urlquery }}
      runbook_url: docs/runbooks/RecallDrop.md
  - alert: BaseRateDrift
    expr: last_over_time(afterscore:alert_open{alert="BaseRateDrift"}[14d]) == 1
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: the base rate {{ if eq $labels.direction "up" }}rose{{ else }}fell{{ end }}'
      description: "{{ $s := printf \"model=%q,alert=%q,direction=%q,class=%q,segment=%q,value=%q\" $labels.model $labels.alert $labels.direction $labels.class $labels.segment $labels.value }}Since {{ with printf \"max(afterscore_alert_since_timestamp_seconds{%[1]s}) or max(last_over_time(afterscore_alert_since_timestamp_seconds{%[1]s}[14d]))\" $s | query }}{{ . | first | value | humanizeTimestamp | reReplaceAll \":[0-9.]+ [+]0000\" \"\" }}{{ end }}: {{ with printf \"max(afterscore_alert_evidence_rows{%[1]s,kind='hits'}) or max(last_over_time(afterscore_alert_evidence_rows{%[1]s,kind='hits'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.0f\" }}{{ end }} positives where {{ with printf \"max(afterscore_alert_evidence_rows{%[1]s,kind='expected_hits'}) or max(last_over_time(afterscore_alert_evidence_rows{%[1]s,kind='expected_hits'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.0f\" }}{{ end }} were due by now, {{ with printf \"max(afterscore_alert_evidence_rows{%[1]s,kind='open'}) or max(last_over_time(afterscore_alert_evidence_rows{%[1]s,kind='open'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.0f\" }}{{ end }} waiting; base rate between {{ with printf \"max(afterscore_alert_evidence_ratio{%[1]s,kind='low'}) or max(last_over_time(afterscore_alert_evidence_ratio{%[1]s,kind='low'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.3g\" }}{{ end }} and {{ with printf \"max(afterscore_alert_evidence_ratio{%[1]s,kind='high'}) or max(last_over_time(afterscore_alert_evidence_ratio{%[1]s,kind='high'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.3g\" }}{{ end }} against {{ with printf \"max(afterscore_alert_evidence_ratio{%[1]s,kind='baseline'}) or max(last_over_time(afterscore_alert_evidence_ratio{%[1]s,kind='baseline'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.3g\" }}{{ end }}."
      dashboard_url: http://localhost:3000/d/afterscore?var-model={{ $labels.model | urlquery }}
      runbook_url: docs/runbooks/BaseRateDrift.md
  - alert: FlagRateDrift
    expr: last_over_time(afterscore:alert_open{alert="FlagRateDrift"}[14d]) == 1
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: the flag rate {{ if eq $labels.direction "up" }}rose{{ else }}fell{{ end }}'
      description: "{{ $s := printf \"model=%q,alert=%q,direction=%q,class=%q,segment=%q,value=%q\" $labels.model $labels.alert $labels.direction $labels.class $labels.segment $labels.value }}Since {{ with printf \"max(afterscore_alert_since_timestamp_seconds{%[1]s}) or max(last_over_time(afterscore_alert_since_timestamp_seconds{%[1]s}[14d]))\" $s | query }}{{ . | first | value | humanizeTimestamp | reReplaceAll \":[0-9.]+ [+]0000\" \"\" }}{{ end }}: {{ with printf \"max(afterscore_alert_evidence_rows{%[1]s,kind='hits'}) or max(last_over_time(afterscore_alert_evidence_rows{%[1]s,kind='hits'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.0f\" }}{{ end }} flags where {{ with printf \"max(afterscore_alert_evidence_rows{%[1]s,kind='expected_hits'}) or max(last_over_time(afterscore_alert_evidence_rows{%[1]s,kind='expected_hits'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.0f\" }}{{ end }} were expected; flag rate {{ with printf \"max(afterscore_alert_evidence_ratio{%[1]s,kind='low'}) or max(last_over_time(afterscore_alert_evidence_ratio{%[1]s,kind='low'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.3g\" }}{{ end }} against {{ with printf \"max(afterscore_alert_evidence_ratio{%[1]s,kind='baseline'}) or max(last_over_time(afterscore_alert_evidence_ratio{%[1]s,kind='baseline'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.3g\" }}{{ end }}."
      dashboard_url: http://localhost:3000/d/afterscore?var-model={{ $labels.model | urlquery }}
      runbook_url: docs/runbooks/FlagRateDrift.md
  - alert: AfterscoreAbsent
    expr: absent(afterscore_build_info) or (max by (model) (last_over_time(afterscore_last_success_timestamp_seconds[1d])) unless max by (model) (afterscore_last_success_timestamp_seconds))
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: '{{ or $labels.model "Every model" }}: no Afterscore exporter reports on it'
      description: Nothing is watching precision. Alerts that were open stay open.
      dashboard_url: http://localhost:3000/d/afterscore?var-model={{ $labels.model | urlquery }}
      runbook_url: docs/runbooks/AfterscoreAbsent.md
  - alert: AfterscoreDown
    expr: up == 0 and on (job, instance) last_over_time(afterscore_last_success_timestamp_seconds[14d])
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: Afterscore at {{ $labels.instance }} cannot be scraped
      description: Unless AfterscoreAbsent fires too, another replica is covering for it.
      dashboard_url: http://localhost:3000/d/afterscore?var-model={{ $labels.model | urlquery }}
      runbook_url: docs/runbooks/AfterscoreDown.md
  - alert: PassesStale
    expr: last_over_time(afterscore:passes_stale[14d]) == 1
    for: 15m
    labels:
      severity: critical
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: no pass has finished lately'
      description: '{{ $s := printf "model=%q" $labels.model }}The last good pass was at {{ with printf "max(afterscore_last_success_timestamp_seconds{%[1]s}) or max(last_over_time(afterscore_last_success_timestamp_seconds{%[1]s}[14d]))" $s | query }}{{ . | first | value | humanizeTimestamp | reReplaceAll ":[0-9.]+ [+]0000" "" }}{{ end }} (1970 means never). Figures and drift alerts stand still until the next.'
      dashboard_url: http://localhost:3000/d/afterscore?var-model={{ $labels.model | urlquery }}
      runbook_url: docs/runbooks/PassesStale.md
  - alert: PassesFailing
    expr: last_over_time(afterscore:passes_failing[14d]) == 1
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: passes are failing'
      description: '{{ $s := printf "model=%q" $labels.model }}The last good pass was at {{ with printf "max(afterscore_last_success_timestamp_seconds{%[1]s}) or max(last_over_time(afterscore_last_success_timestamp_seconds{%[1]s}[14d]))" $s | query }}{{ . | first | value | humanizeTimestamp | reReplaceAll ":[0-9.]+ [+]0000" "" }}{{ end }} (1970 means never). Figures and drift alerts stand still until the next. The log names the cause.'
      dashboard_url: http://localhost:3000/d/afterscore?var-model={{ $labels.model | urlquery }}
      runbook_url: docs/runbooks/PassesFailing.md
  - alert: PredictionsStopped
    expr: last_over_time(afterscore:feed_stalled{feed="predictions"}[14d]) == 1
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: no new {{ $labels.feed | reReplaceAll "_" " " }}'
      description: '{{ $s := printf "model=%q,feed=%q" $labels.model $labels.feed }}None since {{ with printf "max(afterscore_feed_last_seen_timestamp_seconds{%[1]s}) or max(last_over_time(afterscore_feed_last_seen_timestamp_seconds{%[1]s}[14d]))" $s | query }}{{ . | first | value | humanizeTimestamp | reReplaceAll ":[0-9.]+ [+]0000" "" }}{{ end }}. This feed is allowed {{ with printf "max(afterscore_feed_patience_seconds{%[1]s}) or max(last_over_time(afterscore_feed_patience_seconds{%[1]s}[14d]))" $s | query }}{{ . | first | value | humanizeDuration }}{{ end }} of quiet.'
      dashboard_url: http://localhost:3000/d/afterscore?var-model={{ $labels.model | urlquery }}
      runbook_url: docs/runbooks/PredictionsStopped.md
  - alert: LabelsStalled
    expr: last_over_time(afterscore:feed_stalled{feed!="predictions"}[14d]) == 1
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: no new {{ $labels.feed | reReplaceAll "_" " " }}'
      description: '{{ $s := printf "model=%q,feed=%q" $labels.model $labels.feed }}None since {{ with printf "max(afterscore_feed_last_seen_timestamp_seconds{%[1]s}) or max(last_over_time(afterscore_feed_last_seen_timestamp_seconds{%[1]s}[14d]))" $s | query }}{{ . | first | value | humanizeTimestamp | reReplaceAll ":[0-9.]+ [+]0000" "" }}{{ end }}. This feed is allowed {{ with printf "max(afterscore_feed_patience_seconds{%[1]s}) or max(last_over_time(afterscore_feed_patience_seconds{%[1]s}[14d]))" $s | query }}{{ . | first | value | humanizeDuration }}{{ end }} of quiet.'
      dashboard_url: http://localhost:3000/d/afterscore?var-model={{ $labels.model | urlquery }}
      runbook_url: docs/runbooks/LabelsStalled.md
  - alert: InvalidRowsRising
    expr: last_over_time(afterscore:invalid_rising[14d]) == 1
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: more predictions are invalid'
      description: "{{ $s := printf \"model=%q\" $labels.model }}{{ with printf \"max(afterscore_prediction_rows{%[1]s,state='invalid',window='1d'}) or max(last_over_time(afterscore_prediction_rows{%[1]s,state='invalid',window='1d'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.0f\" }}{{ end }} predictions of the last day are left out of the matrix, and {{ with printf \"max(afterscore_prediction_rows{%[1]s,state='invalid',window='28d'}) or max(last_over_time(afterscore_prediction_rows{%[1]s,state='invalid',window='28d'}[14d]))\" $s | query }}{{ . | first | value | printf \"%.0f\" }}{{ end }} of the last 28 days."
      dashboard_url: http://localhost:3000/d/afterscore?var-model={{ $labels.model | urlquery }}
      runbook_url: docs/runbooks/InvalidRowsRising.md
  - alert: ConfigContradicted
    expr: last_over_time(afterscore:contradicted[14d]) == 1
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: the data contradicts the config: {{ $labels.kind | reReplaceAll "_" " " }}'
      description: Figures that would be wrong are withheld. afterscore check says what to change.
      dashboard_url: http://localhost:3000/d/afterscore?var-model={{ $labels.model | urlquery }}
      runbook_url: docs/runbooks/ConfigContradicted.md
  - alert: ReportOverdue
    expr: max by (step) (afterscore_reports_overdue and on (job, instance) afterscore_last_success_timestamp_seconds) > 0
    for: 1h
    labels:
      severity: warning
    annotations:
      summary: The weekly report is overdue, at the step {{ $labels.step }}
      description: Afterscore keeps trying. The log names the cause.
      dashboard_url: http://localhost:3000/d/afterscore?var-model={{ $labels.model | urlquery }}
      runbook_url: docs/runbooks/ReportOverdue.md
  - alert: PrecisionNotWatched
    expr: max by (model, class) (afterscore_detector_state{alert="PrecisionDrop",segment="",state="learning"})
    for: 1h
    labels:
      severity: info
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: precision is not watched yet'
      description: The detector is still learning what is normal. Set min_precision to be paged meanwhile.
      dashboard_url: http://localhost:3000/d/afterscore?var-model={{ $labels.model | urlquery }}
      runbook_url: docs/runbooks/PrecisionNotWatched.md
  - alert: PrecisionNotWatched
    expr: last_over_time(afterscore:precision_blind[14d]) == 1
    labels:
      severity: warning
    annotations:
      summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: precision cannot be judged'
      description: Too many recent flags have no label, so a drop in precision might not page.
      dashboard_url: http://localhost:3000/d/afterscore?var-model={{ $labels.model | urlquery }}
      runbook_url: docs/runbooks/PrecisionNotWatched.md

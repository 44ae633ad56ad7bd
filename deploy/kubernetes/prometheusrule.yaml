# Generated. `afterscore rules` writes these for your own config.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: afterscore
  labels:
    release: kube-prometheus-stack
spec:
  groups:
  - name: afterscore
    rules:
    - record: afterscore:exporter_seen
      expr: 0 * max by (cluster, namespace, job, instance) (afterscore_last_success_timestamp_seconds) + time() or last_over_time(afterscore:exporter_seen[3h]) > 0 > time() - 1209600
    - record: afterscore:model_seen
      expr: 0 * max by (cluster, namespace, job, model, instance) (afterscore_last_success_timestamp_seconds) + time() or (last_over_time(afterscore:model_seen[3h]) > 0 > time() - 1209600 unless on (cluster, namespace, job, model) afterscore_last_success_timestamp_seconds unless on (cluster, namespace, job, instance) afterscore_build_info) or 0 * (last_over_time(afterscore:model_seen[3h]) > 0)
    - record: afterscore:model_known
      expr: max by (cluster, namespace, job, model) (afterscore_last_success_timestamp_seconds) > 0 or max by (cluster, namespace, job, model) (afterscore:model_seen) == 0
    - record: afterscore:alert_open
      expr: (max by (cluster, namespace, job, model, alert, direction, class, segment, value, stage) (afterscore_alert_open)) > 0 or (last_over_time(afterscore:alert_open[3h]) > 0 unless ignoring (stage) (max by (cluster, namespace, job, model, alert, direction, class, segment, value, stage) (afterscore_alert_open)) unless on (cluster, namespace, job, model) afterscore:model_known) or 0 * (last_over_time(afterscore:alert_open[3h]) > 0)
    - record: afterscore:alert_mitigated
      expr: (min by (cluster, namespace, job, model, alert, direction, class, segment, value) (afterscore_alert_mitigated)) > 0 or (last_over_time(afterscore:alert_mitigated[3h]) > 0 unless ignoring (stage) (min by (cluster, namespace, job, model, alert, direction, class, segment, value) (afterscore_alert_mitigated)) unless on (cluster, namespace, job, model) afterscore:model_known) or 0 * (last_over_time(afterscore:alert_mitigated[3h]) > 0)
    - record: afterscore:alert_severity
      expr: (max by (cluster, namespace, job, model, name, severity) (afterscore_alert_severity_info)) > 0 or (last_over_time(afterscore:alert_severity[3h]) > 0 unless ignoring (stage) (max by (cluster, namespace, job, model, name, severity) (afterscore_alert_severity_info)) unless on (cluster, namespace, job, model) afterscore:model_known) or 0 * (last_over_time(afterscore:alert_severity[3h]) > 0)
    - record: afterscore:alert_label
      expr: (max by (cluster, namespace, job, model, name, value) (afterscore_alert_label_info)) > 0 or (last_over_time(afterscore:alert_label[3h]) > 0 unless ignoring (stage) (max by (cluster, namespace, job, model, name, value) (afterscore_alert_label_info)) unless on (cluster, namespace, job, model) afterscore:model_known) or 0 * (last_over_time(afterscore:alert_label[3h]) > 0)
    - record: afterscore:precision_blind
      expr: (max by (cluster, namespace, job, model, class) (afterscore_detector_state{alert="PrecisionDrop",segment="",state="blind"}) or 0 * max by (cluster, namespace, job, model, class) (afterscore_detector_state{alert="PrecisionDrop",segment=""})) > 0 or (last_over_time(afterscore:precision_blind[3h]) > 0 unless ignoring (stage) (max by (cluster, namespace, job, model, class) (afterscore_detector_state{alert="PrecisionDrop",segment="",state="blind"}) or 0 * max by (cluster, namespace, job, model, class) (afterscore_detector_state{alert="PrecisionDrop",segment=""})) unless on (cluster, namespace, job, model) afterscore:model_known) or 0 * (last_over_time(afterscore:precision_blind[3h]) > 0)
    - record: afterscore:contradicted
      expr: (max by (cluster, namespace, job, model, kind) (afterscore_contradiction)) > 0 or (last_over_time(afterscore:contradicted[3h]) > 0 unless ignoring (stage) (max by (cluster, namespace, job, model, kind) (afterscore_contradiction)) unless on (cluster, namespace, job, model) afterscore:model_known) or 0 * (last_over_time(afterscore:contradicted[3h]) > 0)
    - record: afterscore:passes_failing
      expr: (max by (cluster, namespace, job, model) (afterscore_last_pass_failed)) > 0 or (last_over_time(afterscore:passes_failing[3h]) > 0 unless ignoring (stage) (max by (cluster, namespace, job, model) (afterscore_last_pass_failed)) unless on (cluster, namespace, job, model) afterscore:model_known) or 0 * (last_over_time(afterscore:passes_failing[3h]) > 0)
    - record: afterscore:passes_stale
      expr: (time() - max by (cluster, namespace, job, model) (afterscore_last_success_timestamp_seconds) > bool 3 * max by (cluster, namespace, job, model) (afterscore_pass_interval_seconds) + 900) > 0 or (last_over_time(afterscore:passes_stale[3h]) > 0 unless ignoring (stage) (time() - max by (cluster, namespace, job, model) (afterscore_last_success_timestamp_seconds) > bool 3 * max by (cluster, namespace, job, model) (afterscore_pass_interval_seconds) + 900) unless on (cluster, namespace, job, model) afterscore:model_known) or 0 * (last_over_time(afterscore:passes_stale[3h]) > 0)
    - record: afterscore:feed_stalled
      expr: (max by (cluster, namespace, job, model) (afterscore_last_success_timestamp_seconds) - on (cluster, namespace, job, model) group_right () max by (cluster, namespace, job, model, feed) (afterscore_feed_last_seen_timestamp_seconds) > bool max by (cluster, namespace, job, model, feed) (afterscore_feed_patience_seconds)) > 0 or (last_over_time(afterscore:feed_stalled[3h]) > 0 unless ignoring (stage) (max by (cluster, namespace, job, model) (afterscore_last_success_timestamp_seconds) - on (cluster, namespace, job, model) group_right () max by (cluster, namespace, job, model, feed) (afterscore_feed_last_seen_timestamp_seconds) > bool max by (cluster, namespace, job, model, feed) (afterscore_feed_patience_seconds)) unless on (cluster, namespace, job, model) afterscore:model_known) or 0 * (last_over_time(afterscore:feed_stalled[3h]) > 0)
    - record: afterscore:invalid_rising
      expr: (clamp_max((max by (cluster, namespace, job, model) (afterscore_prediction_rows{window="1d",state="invalid"}) >= bool clamp_min(0.05 * sum by (cluster, namespace, job, model) (max by (cluster, namespace, job, model, state) (afterscore_prediction_rows{window="1d"})), 10)) + (max by (cluster, namespace, job, model) (afterscore_prediction_rows{window="28d",state="invalid"}) >= bool 1.25 * max by (cluster, namespace, job, model) (afterscore_prediction_rows{window="28d",state="invalid"} offset 1d) + 10 or 0 * max by (cluster, namespace, job, model) (afterscore_prediction_rows{window="1d",state="invalid"})), 1)) > 0 or (last_over_time(afterscore:invalid_rising[3h]) > 0 unless ignoring (stage) (clamp_max((max by (cluster, namespace, job, model) (afterscore_prediction_rows{window="1d",state="invalid"}) >= bool clamp_min(0.05 * sum by (cluster, namespace, job, model) (max by (cluster, namespace, job, model, state) (afterscore_prediction_rows{window="1d"})), 10)) + (max by (cluster, namespace, job, model) (afterscore_prediction_rows{window="28d",state="invalid"}) >= bool 1.25 * max by (cluster, namespace, job, model) (afterscore_prediction_rows{window="28d",state="invalid"} offset 1d) + 10 or 0 * max by (cluster, namespace, job, model) (afterscore_prediction_rows{window="1d",state="invalid"})), 1)) unless on (cluster, namespace, job, model) afterscore:model_known) or 0 * (last_over_time(afterscore:invalid_rising[3h]) > 0)
    - record: afterscore:alert_since_timestamp_seconds
      expr: max by (cluster, namespace, job, model, alert, direction, class, segment, value) (afterscore_alert_since_timestamp_seconds) or (last_over_time(afterscore:alert_since_timestamp_seconds[3h]) and on (cluster, namespace, job, model) afterscore:model_seen > 0 unless on (cluster, namespace, job, model) afterscore:model_known)
    - record: afterscore:alert_evidence_rows
      expr: max by (cluster, namespace, job, model, alert, direction, class, segment, value, kind) (afterscore_alert_evidence_rows) or (last_over_time(afterscore:alert_evidence_rows[3h]) and on (cluster, namespace, job, model) afterscore:model_seen > 0 unless on (cluster, namespace, job, model) afterscore:model_known)
    - record: afterscore:alert_evidence_ratio
      expr: max by (cluster, namespace, job, model, alert, direction, class, segment, value, kind) (afterscore_alert_evidence_ratio) or (last_over_time(afterscore:alert_evidence_ratio[3h]) and on (cluster, namespace, job, model) afterscore:model_seen > 0 unless on (cluster, namespace, job, model) afterscore:model_known)
    - record: afterscore:alert_cause_ratio
      expr: max by (cluster, namespace, job, model, alert, direction, class, segment, value, cause) (afterscore_alert_cause_ratio) or (last_over_time(afterscore:alert_cause_ratio[3h]) and on (cluster, namespace, job, model) afterscore:model_seen > 0 unless on (cluster, namespace, job, model) afterscore:model_known)
    - record: afterscore:alert_carrier_ratio
      expr: max by (cluster, namespace, job, model, alert, direction, class, segment, value, carrier) (afterscore_alert_carrier_ratio) or (last_over_time(afterscore:alert_carrier_ratio[3h]) and on (cluster, namespace, job, model) afterscore:model_seen > 0 unless on (cluster, namespace, job, model) afterscore:model_known)
    - record: afterscore:alert_cost
      expr: max by (cluster, namespace, job, model, alert, direction, class, segment, value) (afterscore_alert_cost) or (last_over_time(afterscore:alert_cost[3h]) and on (cluster, namespace, job, model) afterscore:model_seen > 0 unless on (cluster, namespace, job, model) afterscore:model_known)
    - record: afterscore:alert_first_step_info
      expr: max by (cluster, namespace, job, model, alert, direction, class, segment, value, step) (afterscore_alert_first_step_info) or (last_over_time(afterscore:alert_first_step_info[3h]) and on (cluster, namespace, job, model) afterscore:model_seen > 0 unless on (cluster, namespace, job, model) afterscore:model_known)
    - record: afterscore:alert_basis_info
      expr: max by (cluster, namespace, job, model, alert, direction, class, segment, value, basis) (afterscore_alert_basis_info) or (last_over_time(afterscore:alert_basis_info[3h]) and on (cluster, namespace, job, model) afterscore:model_seen > 0 unless on (cluster, namespace, job, model) afterscore:model_known)
    - record: afterscore:alert_cases_info
      expr: max by (cluster, namespace, job, model, alert, direction, class, segment, value, command) (afterscore_alert_cases_info) or (last_over_time(afterscore:alert_cases_info[3h]) and on (cluster, namespace, job, model) afterscore:model_seen > 0 unless on (cluster, namespace, job, model) afterscore:model_known)
    - record: afterscore:alert_feature_surprise
      expr: max by (cluster, namespace, job, model, alert, direction, class, segment, value, feature) (afterscore_alert_feature_surprise) or (last_over_time(afterscore:alert_feature_surprise[3h]) and on (cluster, namespace, job, model) afterscore:model_seen > 0 unless on (cluster, namespace, job, model) afterscore:model_known)
    - record: afterscore:last_success_timestamp_seconds
      expr: max by (cluster, namespace, job, model) (afterscore_last_success_timestamp_seconds) or (last_over_time(afterscore:last_success_timestamp_seconds[3h]) and on (cluster, namespace, job, model) afterscore:model_seen > 0 unless on (cluster, namespace, job, model) afterscore:model_known)
    - record: afterscore:feed_last_seen_timestamp_seconds
      expr: max by (cluster, namespace, job, model, feed) (afterscore_feed_last_seen_timestamp_seconds) or (last_over_time(afterscore:feed_last_seen_timestamp_seconds[3h]) and on (cluster, namespace, job, model) afterscore:model_seen > 0 unless on (cluster, namespace, job, model) afterscore:model_known)
    - record: afterscore:feed_patience_seconds
      expr: max by (cluster, namespace, job, model, feed) (afterscore_feed_patience_seconds) or (last_over_time(afterscore:feed_patience_seconds[3h]) and on (cluster, namespace, job, model) afterscore:model_seen > 0 unless on (cluster, namespace, job, model) afterscore:model_known)
    - record: afterscore:feed_gap_end_timestamp_seconds
      expr: max by (cluster, namespace, job, model, feed) (afterscore_feed_gap_end_timestamp_seconds) or (last_over_time(afterscore:feed_gap_end_timestamp_seconds[3h]) and on (cluster, namespace, job, model) afterscore:model_seen > 0 unless on (cluster, namespace, job, model) afterscore:model_known)
    - record: afterscore:prediction_rows
      expr: max by (cluster, namespace, job, model, state, window) (afterscore_prediction_rows{state="invalid"}) or (last_over_time(afterscore:prediction_rows[3h]) and on (cluster, namespace, job, model) afterscore:model_seen > 0 unless on (cluster, namespace, job, model) afterscore:model_known)
    - alert: PrecisionDrop
      expr: (afterscore:alert_open{alert="PrecisionDrop",segment=""} > 0 unless on (cluster, namespace, job, model, alert, direction, class, segment, value) afterscore:alert_mitigated > 0) unless on (cluster, namespace, job, model) afterscore:alert_severity{name="PrecisionDrop"} > 0
      labels:
        severity: critical
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: precision fell{{ if ne $labels.stage "1" }} further{{ end }}{{ $s := printf "cluster=%q,namespace=%q,job=%q,model=%q,alert=%q,direction=%q,class=%q,segment=%q,value=%q" $labels.cluster $labels.namespace $labels.job $labels.model $labels.alert $labels.direction $labels.class $labels.segment $labels.value }}{{ range printf "sort(afterscore:alert_mitigated{%s} > 0)" $s | query }}; it looks over, and waits for labels to confirm that{{ end }}'
        description: "{{ $s := printf \"cluster=%q,namespace=%q,job=%q,model=%q,alert=%q,direction=%q,class=%q,segment=%q,value=%q\" $labels.cluster $labels.namespace $labels.job $labels.model $labels.alert $labels.direction $labels.class $labels.segment $labels.value }}Since {{ range printf \"sort(afterscore:alert_since_timestamp_seconds{%s})\" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll \":[0-9.]+ [+]0000\" \"\" }}{{ end }}{{ range printf \"sort(afterscore:alert_mitigated{%s} > 0)\" $s | query }}, until it looked normal again{{ end }}: {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='hits'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} flags right, {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='misses'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} wrong, {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='open'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} waiting; precision between {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='low'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }} and {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='high'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }} against {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='baseline'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }}.{{ range printf \"sort(afterscore:alert_basis_info{%s})\" $s | query }} {{ .Labels.basis }}{{ end }}{{ range printf \"sort(afterscore:alert_cause_ratio{%s})\" $s | query }} From {{ .Labels.cause | reReplaceAll \"_\" \" \" }}: {{ .Value | printf \"%+.3f\" }}.{{ end }}{{ range printf \"sort_desc(afterscore:alert_carrier_ratio{%s})\" $s | query }} {{ .Labels.carrier }} has {{ .Value | humanizePercentage }} of the extra false positives.{{ end }}{{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='extra_wrong'} > 0)\" $s | query }} {{ .Value | printf \"%.0f\" }} more false positives than usual so far{{ range printf \"sort(afterscore:alert_cost{%s})\" $s | query }}, which cost {{ .Value | printf \"%.0f\" }}{{ end }}.{{ end }}{{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='lost_right'} > 0)\" $s | query }} {{ .Value | printf \"%.0f\" }} fewer true positives than usual.{{ end }}{{ range printf \"sort_desc(afterscore:alert_feature_surprise{%s})\" $s | query }} Likely cause: the feature {{ .Labels.feature }} has changed.{{ end }}{{ range printf \"sort(afterscore:alert_first_step_info{%s})\" $s | query }} {{ .Labels.step }}{{ end }}{{ range printf \"sort(afterscore:alert_cases_info{%s})\" $s | query }} Its cases: {{ .Labels.command }}{{ end }}"
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/PrecisionDrop{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: PrecisionDrop
      expr: (afterscore:alert_open{alert="PrecisionDrop",segment=""} > 0 unless on (cluster, namespace, job, model, alert, direction, class, segment, value) afterscore:alert_mitigated > 0) * on (cluster, namespace, job, model) group_left (severity) topk by (cluster, namespace, job, model) (1, afterscore:alert_severity{name="PrecisionDrop",severity!="off"} > 0)
      labels:
        severity: '{{ $labels.severity }}'
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: precision fell{{ if ne $labels.stage "1" }} further{{ end }}{{ $s := printf "cluster=%q,namespace=%q,job=%q,model=%q,alert=%q,direction=%q,class=%q,segment=%q,value=%q" $labels.cluster $labels.namespace $labels.job $labels.model $labels.alert $labels.direction $labels.class $labels.segment $labels.value }}{{ range printf "sort(afterscore:alert_mitigated{%s} > 0)" $s | query }}; it looks over, and waits for labels to confirm that{{ end }}'
        description: "{{ $s := printf \"cluster=%q,namespace=%q,job=%q,model=%q,alert=%q,direction=%q,class=%q,segment=%q,value=%q\" $labels.cluster $labels.namespace $labels.job $labels.model $labels.alert $labels.direction $labels.class $labels.segment $labels.value }}Since {{ range printf \"sort(afterscore:alert_since_timestamp_seconds{%s})\" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll \":[0-9.]+ [+]0000\" \"\" }}{{ end }}{{ range printf \"sort(afterscore:alert_mitigated{%s} > 0)\" $s | query }}, until it looked normal again{{ end }}: {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='hits'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} flags right, {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='misses'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} wrong, {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='open'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} waiting; precision between {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='low'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }} and {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='high'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }} against {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='baseline'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }}.{{ range printf \"sort(afterscore:alert_basis_info{%s})\" $s | query }} {{ .Labels.basis }}{{ end }}{{ range printf \"sort(afterscore:alert_cause_ratio{%s})\" $s | query }} From {{ .Labels.cause | reReplaceAll \"_\" \" \" }}: {{ .Value | printf \"%+.3f\" }}.{{ end }}{{ range printf \"sort_desc(afterscore:alert_carrier_ratio{%s})\" $s | query }} {{ .Labels.carrier }} has {{ .Value | humanizePercentage }} of the extra false positives.{{ end }}{{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='extra_wrong'} > 0)\" $s | query }} {{ .Value | printf \"%.0f\" }} more false positives than usual so far{{ range printf \"sort(afterscore:alert_cost{%s})\" $s | query }}, which cost {{ .Value | printf \"%.0f\" }}{{ end }}.{{ end }}{{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='lost_right'} > 0)\" $s | query }} {{ .Value | printf \"%.0f\" }} fewer true positives than usual.{{ end }}{{ range printf \"sort_desc(afterscore:alert_feature_surprise{%s})\" $s | query }} Likely cause: the feature {{ .Labels.feature }} has changed.{{ end }}{{ range printf \"sort(afterscore:alert_first_step_info{%s})\" $s | query }} {{ .Labels.step }}{{ end }}{{ range printf \"sort(afterscore:alert_cases_info{%s})\" $s | query }} Its cases: {{ .Labels.command }}{{ end }}"
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/PrecisionDrop{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: PrecisionDrop
      expr: (afterscore:alert_open{alert="PrecisionDrop",segment!=""} > 0 or (afterscore:alert_open{alert="PrecisionDrop",stage="1"} > 0 and on (cluster, namespace, job, model, alert, direction, class, segment, value) afterscore:alert_mitigated > 0)) unless on (cluster, namespace, job, model) afterscore:alert_severity{name="PrecisionDrop",severity="off"} > 0
      labels:
        severity: warning
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: precision fell{{ if ne $labels.stage "1" }} further{{ end }}{{ $s := printf "cluster=%q,namespace=%q,job=%q,model=%q,alert=%q,direction=%q,class=%q,segment=%q,value=%q" $labels.cluster $labels.namespace $labels.job $labels.model $labels.alert $labels.direction $labels.class $labels.segment $labels.value }}{{ range printf "sort(afterscore:alert_mitigated{%s} > 0)" $s | query }}; it looks over, and waits for labels to confirm that{{ end }}'
        description: "{{ $s := printf \"cluster=%q,namespace=%q,job=%q,model=%q,alert=%q,direction=%q,class=%q,segment=%q,value=%q\" $labels.cluster $labels.namespace $labels.job $labels.model $labels.alert $labels.direction $labels.class $labels.segment $labels.value }}Since {{ range printf \"sort(afterscore:alert_since_timestamp_seconds{%s})\" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll \":[0-9.]+ [+]0000\" \"\" }}{{ end }}{{ range printf \"sort(afterscore:alert_mitigated{%s} > 0)\" $s | query }}, until it looked normal again{{ end }}: {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='hits'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} flags right, {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='misses'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} wrong, {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='open'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} waiting; precision between {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='low'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }} and {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='high'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }} against {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='baseline'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }}.{{ range printf \"sort(afterscore:alert_basis_info{%s})\" $s | query }} {{ .Labels.basis }}{{ end }}{{ range printf \"sort(afterscore:alert_cause_ratio{%s})\" $s | query }} From {{ .Labels.cause | reReplaceAll \"_\" \" \" }}: {{ .Value | printf \"%+.3f\" }}.{{ end }}{{ range printf \"sort_desc(afterscore:alert_carrier_ratio{%s})\" $s | query }} {{ .Labels.carrier }} has {{ .Value | humanizePercentage }} of the extra false positives.{{ end }}{{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='extra_wrong'} > 0)\" $s | query }} {{ .Value | printf \"%.0f\" }} more false positives than usual so far{{ range printf \"sort(afterscore:alert_cost{%s})\" $s | query }}, which cost {{ .Value | printf \"%.0f\" }}{{ end }}.{{ end }}{{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='lost_right'} > 0)\" $s | query }} {{ .Value | printf \"%.0f\" }} fewer true positives than usual.{{ end }}{{ range printf \"sort_desc(afterscore:alert_feature_surprise{%s})\" $s | query }} Likely cause: the feature {{ .Labels.feature }} has changed.{{ end }}{{ range printf \"sort(afterscore:alert_first_step_info{%s})\" $s | query }} {{ .Labels.step }}{{ end }}{{ range printf \"sort(afterscore:alert_cases_info{%s})\" $s | query }} Its cases: {{ .Labels.command }}{{ end }}"
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/PrecisionDrop{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: FlagsStopped
      expr: (afterscore:alert_open{alert="FlagsStopped"} > 0) unless on (cluster, namespace, job, model) afterscore:alert_severity{name="FlagsStopped"} > 0
      labels:
        severity: critical
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: the model stopped flagging'
        description: "{{ $s := printf \"cluster=%q,namespace=%q,job=%q,model=%q,alert=%q,direction=%q,class=%q,segment=%q,value=%q\" $labels.cluster $labels.namespace $labels.job $labels.model $labels.alert $labels.direction $labels.class $labels.segment $labels.value }}Since {{ range printf \"sort(afterscore:alert_since_timestamp_seconds{%s})\" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll \":[0-9.]+ [+]0000\" \"\" }}{{ end }}: {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='hits'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} flags where {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='expected_hits'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} were expected; flag rate {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='low'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }} against {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='baseline'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }}.{{ range printf \"sort_desc(afterscore:alert_feature_surprise{%s})\" $s | query }} Likely cause: the feature {{ .Labels.feature }} has changed.{{ end }}{{ range printf \"sort(afterscore:alert_first_step_info{%s})\" $s | query }} {{ .Labels.step }}{{ end }}{{ range printf \"sort(afterscore:alert_cases_info{%s})\" $s | query }} Its cases: {{ .Labels.command }}{{ end }}"
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/FlagsStopped{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: FlagsStopped
      expr: (afterscore:alert_open{alert="FlagsStopped"} > 0) * on (cluster, namespace, job, model) group_left (severity) topk by (cluster, namespace, job, model) (1, afterscore:alert_severity{name="FlagsStopped",severity!="off"} > 0)
      labels:
        severity: '{{ $labels.severity }}'
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: the model stopped flagging'
        description: "{{ $s := printf \"cluster=%q,namespace=%q,job=%q,model=%q,alert=%q,direction=%q,class=%q,segment=%q,value=%q\" $labels.cluster $labels.namespace $labels.job $labels.model $labels.alert $labels.direction $labels.class $labels.segment $labels.value }}Since {{ range printf \"sort(afterscore:alert_since_timestamp_seconds{%s})\" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll \":[0-9.]+ [+]0000\" \"\" }}{{ end }}: {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='hits'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} flags where {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='expected_hits'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} were expected; flag rate {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='low'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }} against {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='baseline'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }}.{{ range printf \"sort_desc(afterscore:alert_feature_surprise{%s})\" $s | query }} Likely cause: the feature {{ .Labels.feature }} has changed.{{ end }}{{ range printf \"sort(afterscore:alert_first_step_info{%s})\" $s | query }} {{ .Labels.step }}{{ end }}{{ range printf \"sort(afterscore:alert_cases_info{%s})\" $s | query }} Its cases: {{ .Labels.command }}{{ end }}"
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/FlagsStopped{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: FlagsFlooding
      expr: (afterscore:alert_open{alert="FlagsFlooding"} > 0) unless on (cluster, namespace, job, model) afterscore:alert_severity{name="FlagsFlooding"} > 0
      labels:
        severity: critical
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: the model flagged nearly everything'
        description: "{{ $s := printf \"cluster=%q,namespace=%q,job=%q,model=%q,alert=%q,direction=%q,class=%q,segment=%q,value=%q\" $labels.cluster $labels.namespace $labels.job $labels.model $labels.alert $labels.direction $labels.class $labels.segment $labels.value }}Since {{ range printf \"sort(afterscore:alert_since_timestamp_seconds{%s})\" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll \":[0-9.]+ [+]0000\" \"\" }}{{ end }}: {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='hits'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} flags where {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='expected_hits'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} were expected; flag rate {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='low'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }} against {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='baseline'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }}.{{ range printf \"sort_desc(afterscore:alert_feature_surprise{%s})\" $s | query }} Likely cause: the feature {{ .Labels.feature }} has changed.{{ end }}{{ range printf \"sort(afterscore:alert_first_step_info{%s})\" $s | query }} {{ .Labels.step }}{{ end }}{{ range printf \"sort(afterscore:alert_cases_info{%s})\" $s | query }} Its cases: {{ .Labels.command }}{{ end }}"
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/FlagsFlooding{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: FlagsFlooding
      expr: (afterscore:alert_open{alert="FlagsFlooding"} > 0) * on (cluster, namespace, job, model) group_left (severity) topk by (cluster, namespace, job, model) (1, afterscore:alert_severity{name="FlagsFlooding",severity!="off"} > 0)
      labels:
        severity: '{{ $labels.severity }}'
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: the model flagged nearly everything'
        description: "{{ $s := printf \"cluster=%q,namespace=%q,job=%q,model=%q,alert=%q,direction=%q,class=%q,segment=%q,value=%q\" $labels.cluster $labels.namespace $labels.job $labels.model $labels.alert $labels.direction $labels.class $labels.segment $labels.value }}Since {{ range printf \"sort(afterscore:alert_since_timestamp_seconds{%s})\" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll \":[0-9.]+ [+]0000\" \"\" }}{{ end }}: {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='hits'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} flags where {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='expected_hits'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} were expected; flag rate {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='low'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }} against {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='baseline'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }}.{{ range printf \"sort_desc(afterscore:alert_feature_surprise{%s})\" $s | query }} Likely cause: the feature {{ .Labels.feature }} has changed.{{ end }}{{ range printf \"sort(afterscore:alert_first_step_info{%s})\" $s | query }} {{ .Labels.step }}{{ end }}{{ range printf \"sort(afterscore:alert_cases_info{%s})\" $s | query }} Its cases: {{ .Labels.command }}{{ end }}"
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/FlagsFlooding{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: RecallDrop
      expr: (afterscore:alert_open{alert="RecallDrop"} > 0) unless on (cluster, namespace, job, model) afterscore:alert_severity{name="RecallDrop"} > 0
      labels:
        severity: warning
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: recall fell'
        description: "{{ $s := printf \"cluster=%q,namespace=%q,job=%q,model=%q,alert=%q,direction=%q,class=%q,segment=%q,value=%q\" $labels.cluster $labels.namespace $labels.job $labels.model $labels.alert $labels.direction $labels.class $labels.segment $labels.value }}Since {{ range printf \"sort(afterscore:alert_since_timestamp_seconds{%s})\" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll \":[0-9.]+ [+]0000\" \"\" }}{{ end }}: {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='hits'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} positives caught, {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='misses'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} known to be missed, {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='open'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} waiting; recall between {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='low'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }} and {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='high'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }} against {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='baseline'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }}.{{ range printf \"sort_desc(afterscore:alert_feature_surprise{%s})\" $s | query }} Likely cause: the feature {{ .Labels.feature }} has changed.{{ end }}{{ range printf \"sort(afterscore:alert_first_step_info{%s})\" $s | query }} {{ .Labels.step }}{{ end }}{{ range printf \"sort(afterscore:alert_cases_info{%s})\" $s | query }} Its cases: {{ .Labels.command }}{{ end }}"
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/RecallDrop{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: RecallDrop
      expr: (afterscore:alert_open{alert="RecallDrop"} > 0) * on (cluster, namespace, job, model) group_left (severity) topk by (cluster, namespace, job, model) (1, afterscore:alert_severity{name="RecallDrop",severity!="off"} > 0)
      labels:
        severity: '{{ $labels.severity }}'
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: recall fell'
        description: "{{ $s := printf \"cluster=%q,namespace=%q,job=%q,model=%q,alert=%q,direction=%q,class=%q,segment=%q,value=%q\" $labels.cluster $labels.namespace $labels.job $labels.model $labels.alert $labels.direction $labels.class $labels.segment $labels.value }}Since {{ range printf \"sort(afterscore:alert_since_timestamp_seconds{%s})\" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll \":[0-9.]+ [+]0000\" \"\" }}{{ end }}: {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='hits'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} positives caught, {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='misses'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} known to be missed, {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='open'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} waiting; recall between {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='low'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }} and {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='high'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }} against {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='baseline'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }}.{{ range printf \"sort_desc(afterscore:alert_feature_surprise{%s})\" $s | query }} Likely cause: the feature {{ .Labels.feature }} has changed.{{ end }}{{ range printf \"sort(afterscore:alert_first_step_info{%s})\" $s | query }} {{ .Labels.step }}{{ end }}{{ range printf \"sort(afterscore:alert_cases_info{%s})\" $s | query }} Its cases: {{ .Labels.command }}{{ end }}"
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/RecallDrop{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: BaseRateDrift
      expr: (afterscore:alert_open{alert="BaseRateDrift"} > 0) unless on (cluster, namespace, job, model) afterscore:alert_severity{name="BaseRateDrift"} > 0
      labels:
        severity: warning
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: the base rate {{ if eq $labels.direction "up" }}rose{{ else }}fell{{ end }}'
        description: "{{ $s := printf \"cluster=%q,namespace=%q,job=%q,model=%q,alert=%q,direction=%q,class=%q,segment=%q,value=%q\" $labels.cluster $labels.namespace $labels.job $labels.model $labels.alert $labels.direction $labels.class $labels.segment $labels.value }}Since {{ range printf \"sort(afterscore:alert_since_timestamp_seconds{%s})\" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll \":[0-9.]+ [+]0000\" \"\" }}{{ end }}: {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='hits'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} positives where {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='expected_hits'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} were due by now, {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='open'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} waiting; base rate between {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='low'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }} and {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='high'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }} against {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='baseline'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }}.{{ range printf \"sort_desc(afterscore:alert_feature_surprise{%s})\" $s | query }} Likely cause: the feature {{ .Labels.feature }} has changed.{{ end }}{{ range printf \"sort(afterscore:alert_first_step_info{%s})\" $s | query }} {{ .Labels.step }}{{ end }}{{ range printf \"sort(afterscore:alert_cases_info{%s})\" $s | query }} Its cases: {{ .Labels.command }}{{ end }}"
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/BaseRateDrift{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: BaseRateDrift
      expr: (afterscore:alert_open{alert="BaseRateDrift"} > 0) * on (cluster, namespace, job, model) group_left (severity) topk by (cluster, namespace, job, model) (1, afterscore:alert_severity{name="BaseRateDrift",severity!="off"} > 0)
      labels:
        severity: '{{ $labels.severity }}'
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: the base rate {{ if eq $labels.direction "up" }}rose{{ else }}fell{{ end }}'
        description: "{{ $s := printf \"cluster=%q,namespace=%q,job=%q,model=%q,alert=%q,direction=%q,class=%q,segment=%q,value=%q\" $labels.cluster $labels.namespace $labels.job $labels.model $labels.alert $labels.direction $labels.class $labels.segment $labels.value }}Since {{ range printf \"sort(afterscore:alert_since_timestamp_seconds{%s})\" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll \":[0-9.]+ [+]0000\" \"\" }}{{ end }}: {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='hits'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} positives where {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='expected_hits'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} were due by now, {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='open'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} waiting; base rate between {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='low'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }} and {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='high'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }} against {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='baseline'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }}.{{ range printf \"sort_desc(afterscore:alert_feature_surprise{%s})\" $s | query }} Likely cause: the feature {{ .Labels.feature }} has changed.{{ end }}{{ range printf \"sort(afterscore:alert_first_step_info{%s})\" $s | query }} {{ .Labels.step }}{{ end }}{{ range printf \"sort(afterscore:alert_cases_info{%s})\" $s | query }} Its cases: {{ .Labels.command }}{{ end }}"
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/BaseRateDrift{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: FlagRateDrift
      expr: (afterscore:alert_open{alert="FlagRateDrift"} > 0) unless on (cluster, namespace, job, model) afterscore:alert_severity{name="FlagRateDrift"} > 0
      labels:
        severity: warning
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: the flag rate {{ if eq $labels.direction "up" }}rose{{ else }}fell{{ end }}'
        description: "{{ $s := printf \"cluster=%q,namespace=%q,job=%q,model=%q,alert=%q,direction=%q,class=%q,segment=%q,value=%q\" $labels.cluster $labels.namespace $labels.job $labels.model $labels.alert $labels.direction $labels.class $labels.segment $labels.value }}Since {{ range printf \"sort(afterscore:alert_since_timestamp_seconds{%s})\" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll \":[0-9.]+ [+]0000\" \"\" }}{{ end }}: {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='hits'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} flags where {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='expected_hits'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} were expected; flag rate {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='low'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }} against {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='baseline'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }}.{{ range printf \"sort_desc(afterscore:alert_feature_surprise{%s})\" $s | query }} Likely cause: the feature {{ .Labels.feature }} has changed.{{ end }}{{ range printf \"sort(afterscore:alert_first_step_info{%s})\" $s | query }} {{ .Labels.step }}{{ end }}{{ range printf \"sort(afterscore:alert_cases_info{%s})\" $s | query }} Its cases: {{ .Labels.command }}{{ end }}"
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/FlagRateDrift{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: FlagRateDrift
      expr: (afterscore:alert_open{alert="FlagRateDrift"} > 0) * on (cluster, namespace, job, model) group_left (severity) topk by (cluster, namespace, job, model) (1, afterscore:alert_severity{name="FlagRateDrift",severity!="off"} > 0)
      labels:
        severity: '{{ $labels.severity }}'
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: the flag rate {{ if eq $labels.direction "up" }}rose{{ else }}fell{{ end }}'
        description: "{{ $s := printf \"cluster=%q,namespace=%q,job=%q,model=%q,alert=%q,direction=%q,class=%q,segment=%q,value=%q\" $labels.cluster $labels.namespace $labels.job $labels.model $labels.alert $labels.direction $labels.class $labels.segment $labels.value }}Since {{ range printf \"sort(afterscore:alert_since_timestamp_seconds{%s})\" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll \":[0-9.]+ [+]0000\" \"\" }}{{ end }}: {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='hits'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} flags where {{ range printf \"sort(afterscore:alert_evidence_rows{%s,kind='expected_hits'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} were expected; flag rate {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='low'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }} against {{ range printf \"sort(afterscore:alert_evidence_ratio{%s,kind='baseline'})\" $s | query }}{{ .Value | printf \"%.3g\" }}{{ end }}.{{ range printf \"sort_desc(afterscore:alert_feature_surprise{%s})\" $s | query }} Likely cause: the feature {{ .Labels.feature }} has changed.{{ end }}{{ range printf \"sort(afterscore:alert_first_step_info{%s})\" $s | query }} {{ .Labels.step }}{{ end }}{{ range printf \"sort(afterscore:alert_cases_info{%s})\" $s | query }} Its cases: {{ .Labels.command }}{{ end }}"
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/FlagRateDrift{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: AfterscoreAbsent
      expr: ((max by (cluster, namespace, job, model) (afterscore:model_seen > 0) unless on (cluster, namespace, job, model) afterscore_last_success_timestamp_seconds) > time() - 86400 or absent(afterscore_build_info)) unless on (model) afterscore:alert_severity{name="AfterscoreAbsent"} > 0
      for: 5m
      labels:
        severity: critical
      annotations:
        summary: '{{ or $labels.model "Every model" }}: no Afterscore exporter reports on it'
        description: '{{ $s := printf "cluster=%q,namespace=%q,job=%q,model=%q" $labels.cluster $labels.namespace $labels.job $labels.model }}Nothing is watching precision. Alerts that were open stay open.'
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/AfterscoreAbsent{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: AfterscoreAbsent
      expr: ((max by (cluster, namespace, job, model) (afterscore:model_seen > 0) unless on (cluster, namespace, job, model) afterscore_last_success_timestamp_seconds) > time() - 86400 or absent(afterscore_build_info)) * on (model) group_left (severity) topk by (model) (1, afterscore:alert_severity{name="AfterscoreAbsent",severity!="off"} > 0)
      for: 5m
      labels:
        severity: '{{ $labels.severity }}'
      annotations:
        summary: '{{ or $labels.model "Every model" }}: no Afterscore exporter reports on it'
        description: '{{ $s := printf "cluster=%q,namespace=%q,job=%q,model=%q" $labels.cluster $labels.namespace $labels.job $labels.model }}Nothing is watching precision. Alerts that were open stay open.'
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/AfterscoreAbsent{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: AfterscoreDown
      expr: up == 0 and on (cluster, namespace, job, instance) afterscore:exporter_seen
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: Afterscore at {{ $labels.instance }} cannot be scraped
        description: Unless AfterscoreAbsent fires too, another replica is covering for it.
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/AfterscoreDown{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: ConfigReloadFailed
      expr: max by (cluster, namespace, job, instance) (afterscore_last_reload_failed) > 0
      labels:
        severity: warning
      annotations:
        summary: Afterscore could not reload its config at {{ $labels.instance }}
        description: The new config has a fault, so the old one is in use. A restart would fail. The log names the fault.
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/ConfigReloadFailed{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: ConfigFileBroken
      expr: max by (cluster, namespace, job, file) (afterscore_config_file_broken) > 0
      labels:
        severity: warning
      annotations:
        summary: The config file {{ $labels.file }} has a fault
        description: Its models are not watched, or only with old settings. The log names the fault.
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/ConfigFileBroken{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: PassesStale
      expr: (afterscore:passes_stale > 0) unless on (cluster, namespace, job, model) afterscore:alert_severity{name="PassesStale"} > 0
      for: 15m
      labels:
        severity: critical
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: no recent pass'
        description: '{{ $s := printf "cluster=%q,namespace=%q,job=%q,model=%q" $labels.cluster $labels.namespace $labels.job $labels.model }}The figures are from the last good pass, at {{ range printf "sort(afterscore:last_success_timestamp_seconds{%s})" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll ":[0-9.]+ [+]0000" "" }}{{ end }} (1970 means never), and no drift alert can open until the next.'
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/PassesStale{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: PassesStale
      expr: (afterscore:passes_stale > 0) * on (cluster, namespace, job, model) group_left (severity) topk by (cluster, namespace, job, model) (1, afterscore:alert_severity{name="PassesStale",severity!="off"} > 0)
      for: 15m
      labels:
        severity: '{{ $labels.severity }}'
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: no recent pass'
        description: '{{ $s := printf "cluster=%q,namespace=%q,job=%q,model=%q" $labels.cluster $labels.namespace $labels.job $labels.model }}The figures are from the last good pass, at {{ range printf "sort(afterscore:last_success_timestamp_seconds{%s})" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll ":[0-9.]+ [+]0000" "" }}{{ end }} (1970 means never), and no drift alert can open until the next.'
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/PassesStale{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: PassesFailing
      expr: (afterscore:passes_failing > 0) unless on (cluster, namespace, job, model) afterscore:alert_severity{name="PassesFailing"} > 0
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: passes are failing'
        description: '{{ $s := printf "cluster=%q,namespace=%q,job=%q,model=%q" $labels.cluster $labels.namespace $labels.job $labels.model }}A pass failed. The figures are from the last good pass, at {{ range printf "sort(afterscore:last_success_timestamp_seconds{%s})" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll ":[0-9.]+ [+]0000" "" }}{{ end }} (1970 means never), and no drift alert can open until the next. To see the whole error, run afterscore check, or read the log.'
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/PassesFailing{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: PassesFailing
      expr: (afterscore:passes_failing > 0) * on (cluster, namespace, job, model) group_left (severity) topk by (cluster, namespace, job, model) (1, afterscore:alert_severity{name="PassesFailing",severity!="off"} > 0)
      for: 15m
      labels:
        severity: '{{ $labels.severity }}'
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: passes are failing'
        description: '{{ $s := printf "cluster=%q,namespace=%q,job=%q,model=%q" $labels.cluster $labels.namespace $labels.job $labels.model }}A pass failed. The figures are from the last good pass, at {{ range printf "sort(afterscore:last_success_timestamp_seconds{%s})" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll ":[0-9.]+ [+]0000" "" }}{{ end }} (1970 means never), and no drift alert can open until the next. To see the whole error, run afterscore check, or read the log.'
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/PassesFailing{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: PredictionsStopped
      expr: (afterscore:feed_stalled{feed="predictions"} > 0) unless on (cluster, namespace, job, model) afterscore:alert_severity{name="PredictionsStopped"} > 0
      labels:
        severity: warning
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: predictions have stopped'
        description: '{{ $s := printf "cluster=%q,namespace=%q,job=%q,model=%q,feed=%q" $labels.cluster $labels.namespace $labels.job $labels.model $labels.feed }}No {{ $labels.feed | reReplaceAll "_" " " }} have come since {{ range printf "sort(afterscore:feed_last_seen_timestamp_seconds{%s})" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll ":[0-9.]+ [+]0000" "" }}{{ end }}. This feed is allowed {{ range printf "sort(afterscore:feed_patience_seconds{%s})" $s | query }}{{ .Value | humanizeDuration }}{{ end }} of quiet. Check the feed of {{ $labels.feed | reReplaceAll "_" " " }}.'
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/PredictionsStopped{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: PredictionsStopped
      expr: (afterscore:feed_stalled{feed="predictions"} > 0) * on (cluster, namespace, job, model) group_left (severity) topk by (cluster, namespace, job, model) (1, afterscore:alert_severity{name="PredictionsStopped",severity!="off"} > 0)
      labels:
        severity: '{{ $labels.severity }}'
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: predictions have stopped'
        description: '{{ $s := printf "cluster=%q,namespace=%q,job=%q,model=%q,feed=%q" $labels.cluster $labels.namespace $labels.job $labels.model $labels.feed }}No {{ $labels.feed | reReplaceAll "_" " " }} have come since {{ range printf "sort(afterscore:feed_last_seen_timestamp_seconds{%s})" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll ":[0-9.]+ [+]0000" "" }}{{ end }}. This feed is allowed {{ range printf "sort(afterscore:feed_patience_seconds{%s})" $s | query }}{{ .Value | humanizeDuration }}{{ end }} of quiet. Check the feed of {{ $labels.feed | reReplaceAll "_" " " }}.'
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/PredictionsStopped{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: LabelsStalled
      expr: (afterscore:feed_stalled{feed!="predictions"} > 0) unless on (cluster, namespace, job, model) afterscore:alert_severity{name="LabelsStalled"} > 0
      labels:
        severity: warning
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: labels have stalled'
        description: '{{ $s := printf "cluster=%q,namespace=%q,job=%q,model=%q,feed=%q" $labels.cluster $labels.namespace $labels.job $labels.model $labels.feed }}{{ if printf "afterscore:feed_patience_seconds{%s} == 0" $s | query }}{{ if printf "afterscore:feed_gap_end_timestamp_seconds{%s}" $s | query }}The label feed has a gap: it lacks many of the labels due from {{ range printf "sort(afterscore:feed_last_seen_timestamp_seconds{%s})" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll ":[0-9.]+ [+]0000" "" }}{{ end }} to {{ range printf "sort(afterscore:feed_gap_end_timestamp_seconds{%s})" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll ":[0-9.]+ [+]0000" "" }}{{ end }}, so figures that need them wait. Load those labels, or if they are lost for good, run afterscore accept MODEL --alert LabelsStalled.{{ else }}The label feed is behind: it lacks many of the labels due since {{ range printf "sort(afterscore:feed_last_seen_timestamp_seconds{%s})" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll ":[0-9.]+ [+]0000" "" }}{{ end }}, so figures that need them wait. Load those labels, or if they are lost for good, run afterscore accept MODEL --alert LabelsStalled.{{ end }}{{ else }}No {{ $labels.feed | reReplaceAll "_" " " }} have come since {{ range printf "sort(afterscore:feed_last_seen_timestamp_seconds{%s})" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll ":[0-9.]+ [+]0000" "" }}{{ end }}. This feed is allowed {{ range printf "sort(afterscore:feed_patience_seconds{%s})" $s | query }}{{ .Value | humanizeDuration }}{{ end }} of quiet. Check the feed of {{ $labels.feed | reReplaceAll "_" " " }}.{{ end }}'
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/LabelsStalled{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: LabelsStalled
      expr: (afterscore:feed_stalled{feed!="predictions"} > 0) * on (cluster, namespace, job, model) group_left (severity) topk by (cluster, namespace, job, model) (1, afterscore:alert_severity{name="LabelsStalled",severity!="off"} > 0)
      labels:
        severity: '{{ $labels.severity }}'
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: labels have stalled'
        description: '{{ $s := printf "cluster=%q,namespace=%q,job=%q,model=%q,feed=%q" $labels.cluster $labels.namespace $labels.job $labels.model $labels.feed }}{{ if printf "afterscore:feed_patience_seconds{%s} == 0" $s | query }}{{ if printf "afterscore:feed_gap_end_timestamp_seconds{%s}" $s | query }}The label feed has a gap: it lacks many of the labels due from {{ range printf "sort(afterscore:feed_last_seen_timestamp_seconds{%s})" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll ":[0-9.]+ [+]0000" "" }}{{ end }} to {{ range printf "sort(afterscore:feed_gap_end_timestamp_seconds{%s})" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll ":[0-9.]+ [+]0000" "" }}{{ end }}, so figures that need them wait. Load those labels, or if they are lost for good, run afterscore accept MODEL --alert LabelsStalled.{{ else }}The label feed is behind: it lacks many of the labels due since {{ range printf "sort(afterscore:feed_last_seen_timestamp_seconds{%s})" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll ":[0-9.]+ [+]0000" "" }}{{ end }}, so figures that need them wait. Load those labels, or if they are lost for good, run afterscore accept MODEL --alert LabelsStalled.{{ end }}{{ else }}No {{ $labels.feed | reReplaceAll "_" " " }} have come since {{ range printf "sort(afterscore:feed_last_seen_timestamp_seconds{%s})" $s | query }}{{ .Value | humanizeTimestamp | reReplaceAll ":[0-9.]+ [+]0000" "" }}{{ end }}. This feed is allowed {{ range printf "sort(afterscore:feed_patience_seconds{%s})" $s | query }}{{ .Value | humanizeDuration }}{{ end }} of quiet. Check the feed of {{ $labels.feed | reReplaceAll "_" " " }}.{{ end }}'
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/LabelsStalled{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: InvalidRowsRising
      expr: (afterscore:invalid_rising > 0) unless on (cluster, namespace, job, model) afterscore:alert_severity{name="InvalidRowsRising"} > 0
      labels:
        severity: warning
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: many rows are invalid'
        description: "{{ $s := printf \"cluster=%q,namespace=%q,job=%q,model=%q\" $labels.cluster $labels.namespace $labels.job $labels.model }}{{ range printf \"sort(afterscore:prediction_rows{%s,state='invalid',window='1d'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} predictions of the last day are left out, for an unusable decision or label. So are {{ range printf \"sort(afterscore:prediction_rows{%s,state='invalid',window='28d'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} of the last 28 days. Run afterscore check to see what is wrong with them."
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/InvalidRowsRising{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: InvalidRowsRising
      expr: (afterscore:invalid_rising > 0) * on (cluster, namespace, job, model) group_left (severity) topk by (cluster, namespace, job, model) (1, afterscore:alert_severity{name="InvalidRowsRising",severity!="off"} > 0)
      labels:
        severity: '{{ $labels.severity }}'
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: many rows are invalid'
        description: "{{ $s := printf \"cluster=%q,namespace=%q,job=%q,model=%q\" $labels.cluster $labels.namespace $labels.job $labels.model }}{{ range printf \"sort(afterscore:prediction_rows{%s,state='invalid',window='1d'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} predictions of the last day are left out, for an unusable decision or label. So are {{ range printf \"sort(afterscore:prediction_rows{%s,state='invalid',window='28d'})\" $s | query }}{{ .Value | printf \"%.0f\" }}{{ end }} of the last 28 days. Run afterscore check to see what is wrong with them."
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/InvalidRowsRising{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: ConfigContradicted
      expr: (afterscore:contradicted > 0) unless on (cluster, namespace, job, model) afterscore:alert_severity{name="ConfigContradicted"} > 0
      labels:
        severity: warning
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: the data contradicts the config'
        description: '{{ $s := printf "cluster=%q,namespace=%q,job=%q,model=%q" $labels.cluster $labels.namespace $labels.job $labels.model }}Found: {{ $labels.kind | reReplaceAll "_" " " }}. Figures that this would distort are withheld. Run afterscore check to see what to change.'
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/ConfigContradicted{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: ConfigContradicted
      expr: (afterscore:contradicted > 0) * on (cluster, namespace, job, model) group_left (severity) topk by (cluster, namespace, job, model) (1, afterscore:alert_severity{name="ConfigContradicted",severity!="off"} > 0)
      labels:
        severity: '{{ $labels.severity }}'
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: the data contradicts the config'
        description: '{{ $s := printf "cluster=%q,namespace=%q,job=%q,model=%q" $labels.cluster $labels.namespace $labels.job $labels.model }}Found: {{ $labels.kind | reReplaceAll "_" " " }}. Figures that this would distort are withheld. Run afterscore check to see what to change.'
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/ConfigContradicted{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: ReportOverdue
      expr: max by (cluster, namespace, job, step) (afterscore_reports_overdue) > 0
      for: 1h
      labels:
        severity: warning
      annotations:
        summary: The weekly report is overdue, at the step {{ $labels.step }}
        description: It has not been made or delivered, and Afterscore keeps trying. The log names the cause.
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/ReportOverdue{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: PrecisionNotWatched
      expr: (max by (cluster, namespace, job, model, class) (afterscore_detector_state{alert="PrecisionDrop",segment="",state="learning"})) unless on (cluster, namespace, job, model) afterscore:alert_severity{name="PrecisionNotWatched",severity="off"} > 0
      for: 1h
      labels:
        severity: info
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: still learning'
        description: '{{ $s := printf "cluster=%q,namespace=%q,job=%q,model=%q" $labels.cluster $labels.namespace $labels.job $labels.model }}PrecisionDrop is learning, and cannot page yet, as the normal precision is not known. Set min_precision to be paged meanwhile.'
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/PrecisionNotWatched{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: PrecisionNotWatched
      expr: (afterscore:precision_blind > 0) unless on (cluster, namespace, job, model) afterscore:alert_severity{name="PrecisionNotWatched"} > 0
      labels:
        severity: warning
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: precision cannot be judged'
        description: '{{ $s := printf "cluster=%q,namespace=%q,job=%q,model=%q" $labels.cluster $labels.namespace $labels.job $labels.model }}PrecisionDrop is blind: too many recent flags have no label, or the source has lost rows. A drop in precision might not page.'
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/PrecisionNotWatched{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
    - alert: PrecisionNotWatched
      expr: (afterscore:precision_blind > 0) * on (cluster, namespace, job, model) group_left (severity) topk by (cluster, namespace, job, model) (1, afterscore:alert_severity{name="PrecisionNotWatched",severity!="off"} > 0)
      labels:
        severity: '{{ $labels.severity }}'
      annotations:
        summary: '{{ $labels.model }}{{ with $labels.class }}, class {{ . }}{{ end }}{{ with $labels.segment }}, {{ . }}={{ $labels.value }}{{ end }}: precision cannot be judged'
        description: '{{ $s := printf "cluster=%q,namespace=%q,job=%q,model=%q" $labels.cluster $labels.namespace $labels.job $labels.model }}PrecisionDrop is blind: too many recent flags have no label, or the source has lost rows. A drop in precision might not page.'
        dashboard_url: http://127.0.0.1:19464/{{ with $labels.model }}models/{{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}
        runbook_url: http://127.0.0.1:19464/runbooks/PrecisionNotWatched{{ with $labels.model }}?model={{ . | urlquery | reReplaceAll "[+]" "%20" }}{{ end }}

# Routing for Afterscore's alerts. Replace the two webhooks with your pager and your chat.

route:
  receiver: warnings
  # With `stage` here, a further fall during an open alert is a new page and not an update.
  group_by: [alertname, model, severity, stage]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 24h
  routes:
    - matchers: [severity="critical"]
      receiver: pages
      repeat_interval: 4h
    - matchers: [severity="info"]
      repeat_interval: 96h

receivers:
  - name: pages
    webhook_configs:
      - url: http://127.0.0.1:5001/pages
        send_resolved: true
  - name: warnings
    webhook_configs:
      - url: http://127.0.0.1:5001/warnings
        send_resolved: true

# Only a page inhibits a page.
inhibit_rules:
  - source_matchers: [alertname="PrecisionDrop", severity="critical"]
    target_matchers: [alertname="PrecisionDrop", severity="warning"]
    equal: [model, class]
  - source_matchers: [alertname=~"FlagsStopped|FlagsFlooding"]
    target_matchers: [alertname=~"PrecisionDrop|RecallDrop|BaseRateDrift|FlagRateDrift"]
    equal: [model, class]
  - source_matchers: [alertname=~"FlagsStopped|PredictionsStopped"]
    target_matchers: [alertname="LabelsStalled", feed="flagged_labels"]
    equal: [model]
  - source_matchers: [alertname="AfterscoreAbsent"]
    target_matchers: [alertname=~"PassesStale|PassesFailing"]
    equal: [model]
  - source_matchers: [alertname="PassesStale"]
    target_matchers: [alertname="PassesFailing"]
    equal: [model]

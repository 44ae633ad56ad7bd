# Card fraud. Every flagged payment is reviewed within hours. Nobody looks at the others, but the
# fraud among them comes back as a chargeback within weeks.

store: sqlite:///afterscore.db     # or postgresql://...; paths are relative to this file
every: 5m                          # between the passes of `afterscore serve`
listen: 127.0.0.1:19464
timezone: UTC                      # where days and weeks begin

models:
  fraud:
    source: ${FRAUD_DB_URL}        # postgresql://reader@db/payments, or sqlite:///payments.db
    predictions:
      table: predictions
      id: txn_id
      time: scored_at
      score: score
      predicted: decision          # what was really done; without it, score >= threshold
      model_version: model_version
      segments: [country]          # columns with tens of values, not thousands
      # features: [amount, device_age]   # the model's inputs, watched for drift and missing values
    labels:
      table: labels                # reviews and chargebacks together; the newest per id wins
      id: txn_id
      label: is_fraud              # 1/0, true/false, t/f, yes/no or y/n
      time: labelled_at
      maturity: 45d                # nearly all chargebacks are in by then
      # After 45 silent days an unflagged payment was genuine. A flagged payment that nobody
      # reviewed is not assumed to be anything: the reviewed flags stand for it.
      unlabelled: negative_if_unflagged
    min_precision: 0.3             # can page before there is a reference
    alert_labels: {team: risk}     # for routing in Alertmanager
    costs: {false_positive: 1, false_negative: 25}

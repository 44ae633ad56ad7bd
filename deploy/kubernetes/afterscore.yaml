# Replace the model with your own. Replicas must share a PostgreSQL store.
store: ${AFTERSCORE_STORE_URL}
# Alerts and reports link here. This one works through `kubectl port-forward`.
public_url: http://127.0.0.1:19464
models:
  fraud:
    source: ${FRAUD_DB_URL}
    predictions: {table: predictions, id: txn_id, time: scored_at, score: score}
    labels:
      table: labels
      id: txn_id
      label: is_fraud
      time: labelled_at
      maturity: 45d
      unlabelled: negative_if_unflagged

# Conversions. Only positives are ever recorded, so a lead with no order is a negative once the
# attribution window has passed. Clicks, loan defaults and a lone chargeback table work alike.

timezone: Europe/Berlin

models:
  leads:
    source: ${SHOP_DB_URL}
    predictions:
      # Any SELECT can stand in for a table.
      query: SELECT lead_id, scored_at, propensity, channel FROM lead_scores WHERE NOT is_test
      id: lead_id
      time: scored_at
      timezone: Europe/Berlin      # of times that name no zone; the default is UTC
      score: propensity
      score_kind: percent
      segments: [channel]
    labels:
      table: orders                # no `label` column: each row is a positive
      id: lead_id
      time: ordered_at
      maturity: 14d
      unlabelled: negative
    # No decision is logged, so record each change of threshold. The past then stays as it was.
    threshold:
      - value: 50
      - {from: 2025-03-10, value: 65}

# A ticket router with three classes, read from files. Auditors label a random sample of each
# queue. Getting a label must not depend on whether the routing was right.

models:
  router:                          # no `source`: both tables are files
    classes: [billing, outage, other]
    predictions:
      file: routed/*.parquet
      id: ticket
      time: routed_at
      scores: {billing: p_billing, outage: p_outage, other: p_other}   # the top score decides
    labels:
      file: audits.csv
      id: ticket
      label: queue
      ignore: [unsure]             # placeholders that are no label
      time: audited_on
      time_format: "%d/%m/%Y"      # day and month are never guessed
      sequence: round              # of two audits on one day, the higher round wins
      maturity: 10d
      # Each audited ticket stands for the unaudited ones that were sent to the same queue.
      unlabelled: sampled

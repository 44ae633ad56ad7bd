# A model that suggests tags for articles. An article can have several, so each row is one tag of
# one article. Editors check every tag of some articles.

models:
  tagger:
    predictions:
      file: suggestions.csv        # a row for every article and tag, also where the score is low
      id: [article_id, tag]
      tag: tag                     # gives a matrix per tag, and averages over tags
      time: tagged_at
      score: score
    labels:
      file: checks.csv
      id: [article_id, tag]
      label: applies
      time: checked_at
      maturity: 7d
      unlabelled: sampled

"""What release 0.1, commit b6d6cb0, was given to count and to remember."""

from project import at

FORMAT = "0001"
LAST_PASS, FURTHER_PASS = at(52, 8), at(59, 8)
PURGED_DAYS = 5

MODELS = """
fraud:
  predictions:
    {table: payments, id: id, time: time, predicted: decision, score: score,
     model_version: version, segments: [country], decisions: {block: positive, allow: negative}}
  labels:
    {table: verdicts, id: id, label: fraud, time: known, maturity: 5d, ignore: [unsure],
     unlabelled: negative_if_unflagged}
  costs: {false_positive: 1, false_negative: 25}
  review_capacity: 30
router:
  timezone: Europe/Paris
  classes: [billing, outage, other]
  predictions:
    {query: SELECT * FROM tickets, id: id, time: time, segments: [desk],
     scores: {billing: p0, outage: p1, other: p2}}
  labels: {table: audits, id: id, label: queue, time: known, maturity: 3d, unlabelled: sampled}
tagger:
  predictions: {table: tags, id: [item, tag], tag: tag, time: time, score: score}
  labels:
    {table: checks, id: [item, tag], label: applies, time: known, maturity: 2d, unlabelled: sampled}
  threshold: [{value: 0.5}, {value: 0.6, from: 2025-04-20}]
"""


COMMANDS = (
    *(f"show {name} --by week" for name in ("fraud", "router", "tagger")),
    "show fraud --by day",
    "show fraud --by hour --from 2025-04-21 --to 2025-04-22",
    "show fraud --by month --segment country",
    "show fraud --by all --model-version v2",
    "show router --by all --segment desk",
    "thresholds fraud",
    "calibrate fraud",
    "alerts",
    "detectors",
)


def fill_source(project, first_day=0):
    """On day 46 a bad version starts to flag good payments in one country."""
    tables = {name: [] for name in ("payments", "verdicts", "tickets", "audits", "tags", "checks")}

    def add(table, **row):
        tables[table].append(row)

    for day in range(first_day, 60):
        for i in range(100):
            id_, time, bad = 100 * day + i, at(day, 6 + 8 * (i % 2)), day >= 46
            fraud = i < 18 + day % 4
            flagged = 3 <= i < 36 + day % 3 or (bad and i > 40 and i % 3 == 0)
            score = 0.5 * flagged + 0.1 * fraud + 0.05 * (i % 7)
            where = {"country": "BR" if i % 3 == 0 else "DE", "version": f"v{1 + bad}"}
            decision = "block" if flagged else "allow"
            add("payments", id=id_, time=time, decision=decision, score=score, **where)
            if flagged or fraud:
                known = at(day, 16) if flagged else at(day + 3)
                add("verdicts", id=id_, fraud=int(fraud), known=known)
        for i in range(12 * (day >= 38)):
            id_, time, known = 100 * day + i, at(day, 12), at(day + 1)
            scores = {f"p{k}": 0.6 if k == i % 3 else 0.2 for k in range(3)}
            add("tickets", id=id_, time=time, desk="ab"[i % 2], **scores)
            if i < 9:
                queue = ("billing", "outage", "other")[(i + ((i + day) % 5 == 0)) % 3]
                add("audits", id=id_, queue=queue, known=known)
            item = {"item": 100 * day + i // 2, "tag": ("art", "war")[i % 2]}
            add("tags", **item, time=time, score=(i * 7 + day) % 10 / 10)
            add("checks", **item, applies=(i * 7 + day) % 10 + i % 3 > 5, known=known)
    for name, rows in tables.items():
        project.write(name, rows)


def before_the_last_pass(project):
    fill_source(project)
    project.run(at(45))
    project.run(at(50))
    project.command("accept", "fraud", "--alert", "FlagRateDrift", "--note", "more reviewers")
    fill_source(project, PURGED_DAYS)

"""What release 0.2, commit bfa8df2, was given to count and to remember."""

from project import at

FORMAT = "0002"
LAST_PASS, FURTHER_PASS = at(54, 8), at(59, 8)
PURGED_DAYS = 5

MODELS = """
fraud:
  predictions:
    {table: payments, id: id, time: time, predicted: decision, score: score,
     decisions: {approve: negative, review: positive, decline: positive},
     model_version: version, strata: [queue], entity: customer, amount: amount,
     segments: [country, [country, channel], {column: amount, bands: [30]}],
     features: [device, age]}
  labels:
    {table: verdicts, id: id, label: fraud, time: known, maturity: 5d,
     unlabelled: negative_if_unflagged}
  shadow_versions: [trial]
  costs: {false_positive: 2, false_negative: amount}
  review_capacity: 30
router:
  timezone: Europe/Paris
  classes: [billing, outage, other]
  predictions:
    {table: tickets, id: id, time: time, segments: [desk], weight: weight,
     scores: {billing: p0, outage: p1, other: p2}}
  labels: {table: audits, id: id, label: queue, time: known, maturity: 3d, unlabelled: sampled}
  min_precision: {outage: 0.2}
clicks:
  predictions: {table: offers, id: id, time: time, score: score}
  labels: {table: clicks, id: id, time: known, maturity: 2d, unlabelled: negative}
"""

COMMANDS = (
    *(f"show {name} --by week" for name in ("fraud", "router", "clicks")),
    "show fraud --by day",
    "show fraud --by hour --from 2025-04-21 --to 2025-04-22",
    "show fraud --by month --segment country+channel",
    "show fraud --by all --segment amount",
    "show fraud --by all --model-version trial",
    "show router --by all --segment desk",
    "thresholds fraud",
    "calibrate fraud",
    "compare fraud v1 trial",
    "gaps fraud --segment country",
    "features fraud",
    "alerts",
    "detectors",
)


def fill_source(project, first_day=0):
    """From day 42 to day 45, and from day 51 on, bad versions flag good payments in one country."""
    tables = {name: [] for name in ("payments", "verdicts", "tickets", "audits")}
    tables |= {"offers": [], "clicks": []}
    for day in range(first_day, 60):
        _add_payments(tables, day)
        _add_tickets(tables, day)
        _add_offers(tables, day)
    for name, rows in tables.items():
        project.write(name, rows)


def _add_payments(tables, day):
    version = "v2" if 42 <= day < 45 else "v3" if day >= 51 else "v1"
    for i in range(100):
        id_, fraud = 100 * day + i, i < 18 + day % 4
        is_broken = version != "v1" and i > 40 and i % 3 == 0
        flagged = 3 <= i < 36 + day % 3 or is_broken
        queue = "slow" if i % 4 == 1 else "fast"
        row = {
            "id": id_,
            "time": at(day, 6 + 8 * (i % 2)),
            "decision": ("decline" if i % 5 == 0 else "review") if flagged else "approve",
            "score": 0.5 * flagged + 0.1 * fraud + 0.05 * (i % 7),
            "version": version,
            "country": "BR" if i % 3 == 0 else "DE",
            "channel": "web" if i % 7 < 4 else "app",
            "queue": queue,
            "customer": f"c{id_ - 3 * (i == 33)}",
            "amount": 5 + (13 * i + 7 * day) % 50,
            "device": None if is_broken else ("phone", "laptop")[(i + day) % 2],
            "age": (11 * i + day) % 60,
        }
        tables["payments"].append(row)
        if 30 <= day < 40:
            trial = {"version": "trial", "decision": "review" if 1 <= i < 30 else "approve"}
            tables["payments"].append(row | trial)
        is_reviewed = flagged and (queue == "fast" or (i // 4 + day) % 2 == 0)
        if is_reviewed or (fraud and not flagged):
            known = at(day, 16) if flagged else at(day + 3)
            tables["verdicts"].append({"id": id_, "fraud": int(fraud), "known": known})


def _add_tickets(tables, day):
    for i in range(12 * (day >= 38)):
        row = {"id": 100 * day + i, "time": at(day, 12), "desk": "ab"[i % 2], "weight": 1 + i % 4}
        scores = {f"p{k}": 0.6 if k == i % 3 else 0.2 for k in range(3)}
        tables["tickets"].append(row | scores)
        if (i + day // 2) % 4:
            queue = ("billing", "outage", "other")[(i + ((i + day) % 5 == 0)) % 3]
            tables["audits"].append({"id": row["id"], "queue": queue, "known": at(day + 1)})


def _add_offers(tables, day):
    for i in range(20 * (day >= 20)):
        id_, score = 100 * day + i, (i * 7 + day) % 10 / 10
        tables["offers"].append({"id": id_, "time": at(day, 9), "score": score})
        if 10 * score + i % 4 > 7:
            tables["clicks"].append({"id": id_, "known": at(day + i % 2, 12)})


def before_the_last_pass(project):
    fill_source(project)
    project.run(at(41))
    project.run(at(44, 20))
    project.run(at(45, 20))
    project.command("resolve", "fraud", "--alert", "PrecisionDrop", "--note", "rolled back")
    project.command("accept", "clicks", "--from", "2025-04-01", "--note", "a new layout")
    fill_source(project, PURGED_DAYS)

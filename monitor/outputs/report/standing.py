"""How a model stands, in sentences."""

from collections.abc import Iterator

from monitor.outputs.records import Record
from monitor.outputs.report.numbers import bounds, figure, percent, span_of, week_span
from monitor.outputs.report.week import Week, first_day


def standing(week: Week) -> Iterator[str]:
    assert week.now
    if not _decided(week.now):
        yield f"None of its {_predictions(week.now['predictions'])} had a usable decision."
    elif week.model.binary:
        yield _precision(week, week.now)
        yield _recall(week, week.now)
    else:
        yield _accuracy(week, week.now)


def when(week: Week, record: Record) -> str:
    return "" if record is week.now else f" from {span_of(record)}"


def flags(record: Record) -> int:
    return round(float(record["flag_rate"] or 0) * _decided(record))


def _decided(record: Record) -> int:
    return int(record["predictions"] - record["invalid_reasons"]["no_decision"])


def _predictions(n: int) -> str:
    return f"{n:,} prediction{'s' * (n != 1)}"


def _precision(week: Week, now: Record) -> str:
    flagged, labelled = flags(now), now["tp"] + now["fp"]
    if not flagged:
        return f"It flagged none of {_predictions(_decided(now))}."
    made = f"It flagged {flagged:,} of {_predictions(_decided(now))}"
    if "precision" in now["waiting"]:
        known = f"{made}. Precision is not known yet: the labels so far allow "
        known += bounds(*now["waiting"]["precision"])
        if (earlier := week.judged) and earlier["precision"] is not None:
            known += f". It was {percent(earlier['precision'])}{when(week, earlier)}"
        return known + "."
    usual = week.comparisons.get(("precision", week.model.classes[1]))
    return (
        f"{made}, and {percent(now['precision'])} of "
        + ("those" if labelled == flagged else f"the {labelled:,} with a known outcome")
        + " were right"
        + (f" (usually {percent(usual.usual.value)})." if usual else ".")
    )


def _recall(week: Week, now: Record) -> str:
    settled = week.settled
    if "recall" not in now["waiting"]:
        if now["recall"] is None:
            return "No positive was among them."
        return f"It caught {percent(now['recall'])} of the positives."
    words = "Recall is not settled, as labels are still missing"
    if now["recall_estimate"] is not None:
        words += f"; it is estimated at {now['recall_estimate']:.0%}"
    if not settled:
        return words + ". No week has settled yet."
    newest = week_span(first_day(settled))
    return f"{words}. In the newest settled week, {newest}, it was {figure(settled, 'recall')}."


def _accuracy(week: Week, now: Record) -> str:
    words = f"It made {_predictions(_decided(now))}"
    if "accuracy" in now["waiting"]:
        allowed = bounds(*now["waiting"]["accuracy"])
        words += f". Accuracy is not settled: the labels so far allow {allowed}."
    else:
        words += f", and {figure(now, 'accuracy')} were right."
    if not (settled := week.settled):
        return words + " Recall is not settled in any week yet."
    if settled is not now:
        words += (
            f" Recall is not settled; the newest settled week is {week_span(first_day(settled))}."
        )
    recalls = {c: f["recall"] for c, f in settled["per_class"].items() if f["recall"] is not None}
    weakest = min(recalls, key=recalls.__getitem__)
    return (
        f"{words} The weakest class{'' if settled is now else ' then'} was “{weakest}”, "
        f"of which it caught {percent(recalls[weakest])}."
    )

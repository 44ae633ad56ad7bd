"""What a model's history says now, as gauge samples."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import product

import numpy as np

from monitor.drift.records import Status
from monitor.export import drift
from monitor.export.names import gauge_of
from monitor.export.scores import DAILY_SPANS, of_scores
from monitor.history import History
from monitor.outlook import MOST_VALUES, Outlook
from monitor.scoring.figures import score
from monitor.scoring.matrix import Key, divide
from monitor.scoring.spans import newest_settled
from monitor.scoring.tally import Cells, Rules, Tally
from monitor.store import Sample
from monitor.windows import DAY, HOUR, day_end, day_of, hour_of

SPAN_DAYS = (1, 7, 28)

_OF_POSITIVES = ("precision", "recall", "f1", "specificity", "base_rate", "flag_rate")
_OF_ALL_CLASSES = ("accuracy", "macro_f1")


@dataclass(frozen=True)
class _Scope:
    """The model or one segment value. Slot 0 is the hour or day that runs now."""

    prefix: str
    labels: dict[str, str]
    keys: list[Key]
    cells: Cells
    slot_end: Callable[[int], float]


def snapshot(history: History, outlook: Outlook, statuses: Sequence[Status]) -> list[Sample]:
    samples = [*_of_model(outlook), *_of_store(history), *drift.of_feeds(outlook)]
    samples += [
        *drift.of_alerts(history.alerts, statuses, history.last_pass.as_of),
        *drift.of_detectors(statuses),
        *of_scores(history),
    ]
    for segment in history.model.predictions.segments:
        samples += _of_segment(history, segment)
    model = {"model": history.model.name}
    return [Sample(name, model | labels, float(value)) for name, labels, value in samples]


def _of_model(outlook: Outlook) -> Iterator[Sample]:
    history = outlook.history
    model, now = history.model, history.last_pass.as_of
    rows, this_hour = history.rows(), hour_of(now, model.timezone)
    rows = rows.assign(slot=(rows["hour"] - this_hour) // HOUR)
    keys = [Key("accuracy")] if model.predictions.tag else [*map(Key, _OF_ALL_CLASSES)]
    if model.binary:
        keys += map(Key, _OF_POSITIVES + (("cost",) if model.costs else ()))
    else:
        keys += (Key(*pair) for pair in product(_OF_POSITIVES, model.classes))
    scope = _Scope(
        "", {}, keys, history.cells(rows), lambda slot: min(now, this_hour + (slot + 1) * HOUR)
    )
    for days in SPAN_DAYS:
        yield from _of_span(scope, f"{days}d", days * DAY // HOUR, model.rules)
        span = rows[rows["slot"] > -days * DAY // HOUR].assign(slot=0)
        for name, (value, low, high) in outlook.estimates(span, 1).items():
            if not np.isnan(value[0]):
                window = {"window": f"{days}d"}
                yield Sample(f"{name}_estimate_ratio", window, value[0])
                yield Sample("estimate_low_ratio", window | {"figure": name}, low[0])
                yield Sample("estimate_high_ratio", window | {"figure": name}, high[0])


def _of_segment(history: History, segment: str) -> Iterator[Sample]:
    model, now = history.model, history.last_pass.as_of
    today = day_of(now, model.timezone)
    rows = history.by_days_from(today, history.rows(segment))
    recent = rows[rows["slot"] > -max(DAILY_SPANS)].groupby("value")["n"].sum()
    largest = recent.sort_values(ascending=False, kind="stable").index[:MOST_VALUES]
    yield Sample("segment_values_omitted", {"segment": segment}, len(recent) - len(largest))

    names = ("precision", "recall", "base_rate", "flag_rate") if model.binary else _OF_ALL_CLASSES
    for value, own in rows[rows["value"].isin(largest)].groupby("value"):
        scope = _Scope(
            prefix="segment_",
            labels={"segment": segment, "value": str(value)},
            keys=[Key(name) for name in names],
            cells=history.cells(own),
            slot_end=lambda slot: min(now, day_end(today + timedelta(days=slot), model.timezone)),
        )
        for days in DAILY_SPANS:
            yield from _of_span(scope, f"{days}d", days, model.rules)


def _of_span(scope: _Scope, window: str, length: int, rules: Rules) -> Iterator[Sample]:
    def sample(name: str, value: float, labels: dict[str, str], key: Key | None = None) -> Sample:
        if key and key.of_class:
            name, labels = f"class_{name}", labels | {"class": key.of_class}
        return Sample(scope.prefix + name, scope.labels | {"window": window} | labels, value)

    current = scope.cells.per_span(length, range(1))[0]
    yield from (sample(name, value, labels) for name, labels, value in _counts(current, rules))

    figures = score(current, rules)
    settled = newest_settled(scope.cells, length, 0, rules, scope.keys)
    for key in scope.keys:
        figure = {"figure": key.name}
        if found := settled.get(key):
            until = scope.slot_end(found.last_slot)
            yield sample(gauge_of(key.name), found.value, {}, key)
            yield sample("support_rows", found.support, figure, key)
            yield sample("settled_until_timestamp_seconds", until, figure, key)
        if key.name != "cost" and not np.isnan(figures[key].low):
            yield sample("lower_bound_ratio", float(figures[key].low), figure, key)
            yield sample("upper_bound_ratio", float(figures[key].high), figure, key)


def _counts(tally: Tally, rules: Rules) -> Iterator[Sample]:
    for (actual, predicted), n in np.ndenumerate(tally.matrix(rules)):
        cell = {"actual": rules.classes[actual], "predicted": rules.classes[predicted]}
        yield Sample("matrix_rows", cell, float(n))
    for state, rows in tally.states.items():
        yield Sample("prediction_rows", {"state": state}, float(rows))
    for reason, rows in tally.invalid.items():
        yield Sample("invalid_rows", {"reason": reason}, float(rows))
    coverage = divide(tally.labelled.sum(0), tally.decided)
    for name, share in zip(rules.classes, coverage, strict=True):
        if not np.isnan(share):
            yield Sample("label_coverage_ratio", {"predicted": name}, share)


def _of_store(history: History) -> Iterator[Sample]:
    yield Sample("last_success_timestamp_seconds", {}, history.last_pass.as_of)
    if clock := history.last_pass.label_clock(history.model):
        yield Sample("label_clock_timestamp_seconds", {}, clock)
    for reason, rows in history.last_pass.skipped.items():
        yield Sample("skipped_rows", {"reason": reason}, rows)
    holds = Counter(day.held for day in history.days.values())
    for hold in ("retention", "reload"):
        yield Sample("held_dates", {"reason": hold}, holds[hold])

"""Results as plain data: the fields of the commands' JSON, and the columns of their CSV.

The names are public, and docs/commands.md lists them. The Python API's DataFrames have them too.
Their order is not promised.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from datetime import date, datetime, timedelta
from itertools import product
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from monitor.analysis.advice import Advice, Recalibration, SegmentAdvice, Unsupported, ValueAdvice
from monitor.analysis.cases import Cases, columns_of
from monitor.analysis.gaps import Gaps
from monitor.analysis.questions import StoredModel
from monitor.analysis.version_comparison import VersionComparison
from monitor.analysis.windows import BINARY_CELLS, Window, WindowTable
from monitor.config import Model
from monitor.core.alerts import Alert, Explanation, Status, Subject
from monitor.core.calendar import iso
from monitor.core.counts import INVALID_REASONS, LABEL_STATES
from monitor.core.features import FeatureDrift
from monitor.core.summaries import NO_NUMBER, NO_VALUE
from monitor.drift.detectors import would_page
from monitor.drift.estimate import ESTIMATED
from monitor.metrics.catalogue import AVERAGED, METRICS
from monitor.metrics.compute import MetricKey
from monitor.metrics.thresholds import OperatingPoint
from monitor.outputs.wording.advice import GOALS, verdict_in_words
from monitor.outputs.wording.alerts import cases_command, change_in_words, first_step

Record = dict[str, Any]

_OF_A_CLASS = [name for name, spec in METRICS.items() if spec.has_class_values]
_CLASS_COLUMNS = (*AVERAGED, "support", "roc_auc", "average_precision")
EVIDENCE = ("hits", "misses", "open", "expected_hits", "baseline", "low", "high")
GAP_NUMBERS = ("value", "rest", "difference", "ratio")
CHOICE_FIELDS = [field.name for field in fields(OperatingPoint)]
_POINTS_OF_A_SWEEP = 401

SCORE_FIGURES = {name: spec.from_scores for name, spec in METRICS.items() if spec.from_scores}

# Not 007, and no more digits than a float holds: those are codes, and stay text.
_IS_A_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][+-]?\d{1,2})?").fullmatch


def _fields(result: object, *names: str) -> Record:
    """Takes the fields that are named as the result's own attributes are."""
    return {name: getattr(result, name) for name in names}


def window_record(window: Window) -> Record:
    model = window.table.model
    estimates = {name: window.estimate(name) for name in ESTIMATED}
    return {
        "start": iso(window.start, model.timezone),
        "end": iso(window.end, model.timezone),
        "segment": window.value,
        "state": window.state,
        **{kind: window.rows(kind) for kind in ("predictions", *LABEL_STATES)},
        "invalid_reasons": {reason: window.rows(reason) for reason in INVALID_REASONS},
        **(window.cells if model.binary else {}),
        **({"amounts": window.amounts} if window.table.has_amounts else {}),
        "classes": list(model.classes),
        "matrix": window.matrix.tolist(),
        **_metrics(window, METRICS, None),
        **{f"{name}_estimate": estimate.value for name, estimate in estimates.items()},
        "estimate_intervals": {name: x.interval for name, x in estimates.items() if x.interval},
        "per_class": {
            of_class: {
                "support": window.support(of_class),
                **_metrics(window, _OF_A_CLASS, of_class),
            }
            for of_class in model.classes
        },
        **window.irregular_days,
        "contradictions": window.contradictions,
    }


def _metrics(window: Window, names: Iterable[str], of_class: str | None) -> Record:
    found = {name: window[name, of_class] for name in names}
    return {
        **{name: metric.value for name, metric in found.items()},
        "intervals": {name: metric.interval for name, metric in found.items() if metric.interval},
        "waiting": {name: metric.waiting for name, metric in found.items() if metric.waiting},
    }


def window_columns(table: WindowTable) -> dict[str, Any]:
    """Lays windows out flat, as a list or an array for each column. A missing number is NaN."""
    model = table.model
    classes = model.classes
    missing = np.full(len(table), np.nan)

    def values(name: str, of_class: str | None = None) -> object:
        if name == "support":
            return table.matrices[:, classes.index(str(of_class))].sum(-1)
        column = table.metrics.get(MetricKey(name, of_class))
        return column.value if column else missing

    cells = [f"actual_{a}_predicted_{p}" for a, p in product(classes, classes)]
    flat = table.matrices.reshape(len(table), len(cells)).T
    amounts = table.amounts.reshape(len(table), 4).T if table.has_amounts else ()
    by_class = () if model.binary else product(_CLASS_COLUMNS, classes)
    waiting = {
        n: table.metrics[MetricKey(n)].waiting for n in METRICS if MetricKey(n) in table.metrics
    }
    return {
        "start": [iso(start, model.timezone) for start in table.starts.tolist()],
        "end": [iso(end, model.timezone) for end in table.ends.tolist()],
        "segment": table.values,
        "state": [window.state for window in table],
        **{kind: table.row_counts[kind] for kind in ("predictions", *LABEL_STATES)},
        **dict(zip(BINARY_CELLS if model.binary else cells, flat, strict=True)),
        **{f"{cell}_amount": total for cell, total in zip(BINARY_CELLS, amounts, strict=False)},
        **{name: values(name) for name in METRICS},
        **{f"{name}_estimate": table.estimates.get(name, [missing])[0] for name in ESTIMATED},
        **{f"{name}_{of_class}": values(name, of_class) for name, of_class in by_class},
        "waiting": [" ".join(n for n in waiting if waiting[n][i]) for i in range(len(table))],
        **table.irregular_days,
    }


def _iso(instant: float | None, zone: ZoneInfo) -> str | None:
    return iso(instant, zone) if instant else None


def _subject_record(model: Model, subject: Subject) -> Record:
    column, value = subject.group or (None, None)
    return {
        "alert": subject.alert,
        "model": model.name,
        "segment": value,
        "segment_column": column,
        "class": subject.of_class,
        "direction": subject.direction,
        "pages": would_page(subject, model.alerting),
    }


def alert_record(model: Model, alert: Alert) -> Record:
    why = alert.explanation or Explanation()
    return {
        **_subject_record(model, alert.subject),
        "opened_at": _iso(alert.opened_at, model.timezone),
        "mitigated_at": _iso(alert.stopped_paging_at, model.timezone),
        "resolved_at": _iso(alert.resolved_at, model.timezone),
        "evidence_from": _iso(alert.began, model.timezone),
        "evidence_until": _iso(alert.counted_until, model.timezone),
        **_fields(alert, "pages", "stage", "accepted"),
        "base_rate_only": why.base_rate_only,
        **_fields(alert.evidence, *EVIDENCE),
        "baseline_for_the_mix": why.usual_for_the_mix,
        "extra_wrong_flags": alert.harm.extra_fp if alert.harm else None,
        "lost_right_flags": alert.harm.lost_tp if alert.harm else None,
        "cost": alert.harm.cost if alert.harm else None,
        "causes": why.parts,
        "carriers": {str(group): share for group, share in why.contributors.items()},
        "features": {change.feature: change_in_words(change) for change in alert.features or ()},
        "against": "min_precision" if alert.against_target else "reference",
        "first_step": first_step(alert, model) if alert.is_open else None,
        "cases_command": cases_command(alert, model),
        **_fields(alert, "judged_by", "note"),
    }


def model_record(found: StoredModel) -> Record:
    extent = found.extent
    return {
        "model": found.name,
        "configured": found.is_configured,
        "first_day": str(extent.first_day) if extent.first_day else None,
        "last_day": str(extent.last_day) if extent.last_day else None,
        **_fields(extent, "days", "held_days", "predictions"),
        "last_pass": iso(found.last_pass.as_of) if found.last_pass else None,
        "open_alerts": len(found.open_alerts),
        "paging": any(alert.is_paging for alert in found.open_alerts),
    }


def detector_record(model: Model, status: Status) -> Record:
    return {
        **_subject_record(model, status.subject),
        **_fields(status, "state", "reason", "baseline", "pressure"),
        "ready_at": _iso(status.ready_at, model.timezone),
    }


def feature_record(found: FeatureDrift) -> Record:
    return {
        **_fields(found, "feature", "psi", "missing_rate", "reference_missing_rate"),
        "unusual": found.is_unusual,
        "surprise": found.change.surprise if found.change else None,
        "change": change_in_words(found.change) if found.change and found.is_unusual else None,
        "reference_days": found.reference_days,
    }


def advice_record(model: Model, advice: Advice | SegmentAdvice | Unsupported) -> Record:
    name = model.name
    if isinstance(advice, SegmentAdvice):
        return segment_advice_record(model, advice)
    if isinstance(advice, Unsupported):
        return {"model": name, "unsupported": str(advice), **dict.fromkeys(GOALS), "sweep": []}
    return {
        "model": name,
        "unsupported": None,
        **_days_record(advice.days),
        "unsettled_days": [str(day) for day in advice.unsettled_days],
        **_fields(advice, "cautions", "roc_auc", "average_precision", "saving", "saving_is_clear"),
        "base_rate": advice.sweep.histogram.base_rate,
        **dict.fromkeys(GOALS),
        **{goal: _fields(x, *CHOICE_FIELDS) for goal, x in advice.choices.items()},
        "sweep": [_fields(x, *CHOICE_FIELDS) for x in advice.sweep.spread(_POINTS_OF_A_SWEEP)],
    }


def advice_rows(record: Record) -> list[Record]:
    """Lays an `advice_record` out flat: its segments, or each goal's choice and then the sweep."""
    if "segments" in record:
        return list(record["segments"])
    named = [{"goal": goal, **record[goal]} for goal in GOALS if record[goal]]
    return named + [{"goal": None, **choice} for choice in record["sweep"]]


def calibration_record(
    model: str, found: Recalibration | dict[str, Recalibration | Unsupported]
) -> Record:
    if isinstance(found, dict):
        each = [{"segment": value, **_of_a_value(model, one)} for value, one in found.items()]
        return {"model": model, "segments": each}
    pairs = np.column_stack([found.correction.scores, found.correction.probabilities]).tolist()
    return {
        "model": model,
        "class": found.of_class,
        "fitted_on": _days_record(found.fitted_on),
        "tested_on": _days_record(found.tested_on),
        **vars(found.gain),
        **_fields(found, "method", "cautions"),
        "table": [{"score": score, "probability": chance} for score, chance in pairs],
    }


def comparison_record(found: VersionComparison) -> Record:
    return {
        "model": found.model.name,
        **_fields(found, "a", "b", "paired", "verdict"),
        **_days_record(found.days),
        "unsettled_days": [str(day) for day in found.unsettled_days],
        "predictions": dict(zip("ab", found.predictions, strict=True)),
        "differences": {name: x._asdict() for name, x in found.differences.items()},
        "reason": verdict_in_words(found),
    }


def comparison_rows(record: Record) -> list[Record]:
    shared = {name: record[name] for name in ("paired", "verdict")}
    return [{"figure": name, **x, **shared} for name, x in record["differences"].items()]


def _days_record(days: Sequence[date]) -> Record:
    """Gives the range of some days. As in the commands' options, `to` is the day after the last."""
    return {"from": str(days[0]), "to": str(days[-1] + timedelta(days=1)), "days": len(days)}


def gap_rows(found: Gaps) -> list[Record]:
    """Gives a row for each gap. A number that waits is null, with bounds in `_low` and `_high`."""
    rows = []
    for gap in found.gaps:
        row: Record = {"segment": gap.group, "figure": gap.figure, "rows": gap.rows}
        row |= {"small": gap.is_small, "waiting": bool(gap.difference.waiting)}
        numbers = (gap.own, gap.rest, gap.difference, gap.ratio)
        for name, metric in zip(GAP_NUMBERS, numbers, strict=True):
            low, high = metric.waiting or metric.interval or (None, None)
            row |= {name: metric.value, f"{name}_low": low, f"{name}_high": high}
        rows.append(row | _days_record(found.days))
    return rows


def segment_advice_record(model: Model, advice: SegmentAdvice) -> Record:
    return {
        "model": model.name,
        "unsupported": None,
        "segment_column": advice.segment,
        "fitted_on": _days_record(advice.fitted_on),
        "tested_on": _days_record(advice.tested_on),
        **_fields(advice, "goal", "one_for_all", "cost_of_one_for_all"),
        **_fields(advice, "saving", "saving_is_clear", "cautions"),
        "segments": [
            _value_record(value, model.predictions.score_scale) for value in advice.values
        ],
    }


def _value_record(advice: ValueAdvice, top: float | None) -> Record:
    histogram = advice.histogram
    figures = dict.fromkeys(SCORE_FIGURES)
    for name, way in SCORE_FIGURES.items():
        if histogram and (top or not way.needs_probabilities):
            figures[name] = way.compute(histogram, top or 1)
    return {
        "segment": advice.value,
        "predictions": advice.predictions,
        "base_rate": histogram.base_rate if histogram else None,
        **figures,
        **_fields(advice, "threshold", "cost", "cost_of_one_for_all", "unsupported"),
    }


def _of_a_value(model: str, found: Recalibration | Unsupported) -> Record:
    if isinstance(found, Unsupported):
        return {"unsupported": str(found), "table": []}
    return {"unsupported": None, **calibration_record(model, found)}


def calibration_rows(record: Record) -> list[Record]:
    """Gives the table of a `calibration_record`, or those of its segments one under another."""
    if "table" in record:
        return list(record["table"])
    return [
        {"segment": own["segment"], **row} for own in record["segments"] for row in own["table"]
    ]


def case_columns(cases: Cases) -> dict[str, list[Any]]:
    """Gives a list for each field. An id is text, or a list of texts if it has several columns."""
    model = cases.model
    config = model.predictions

    def column(name: str) -> list[Any]:
        values = cases.rows[name].tolist() if len(cases.rows) else []
        return [x if x == x else None for x in values]  # only NaN differs from itself

    def times(name: str) -> list[str | None]:
        zone = model.timezone
        return [datetime.fromtimestamp(x, zone).isoformat() if x else None for x in column(name)]

    def classes(name: str) -> list[str]:
        return [model.classes[max(int(k), 0)] for k in column(name)]  # no label is a negative

    names = [name for _, name in columns_of(model)]
    texts = [column(f"column{i}") for i in range(len(names))]
    ids = texts[: len(config.id)]
    fixed: dict[str, list[Any]] = {
        "id": list(map(list, zip(*ids, strict=True))) if len(ids) > 1 else ids[0],
        "time": times("at"),
        "score": column("score"),
        "predicted": classes("predicted"),
        "actual": classes("actual"),
        "labelled_at": times("labelled_at"),
        "model_version": column("version") if config.model_version else [None] * len(cases.rows),
    }
    others = {}
    for name, values in zip(names[len(ids) :], texts[len(ids) :], strict=True):
        field = f"predictions.{name}" if name in fixed else name
        if name in config.segment_columns and name not in config.bands:
            others[field] = [(text or "").strip(" ") or NO_VALUE for text in values]
        else:
            others[field] = _numbers_or_texts(values)
    return fixed | others


def case_records(cases: Cases) -> Iterator[Record]:
    columns = case_columns(cases)
    for row in zip(*columns.values(), strict=True):
        yield dict(zip(columns, row, strict=True))


def _numbers_or_texts(values: list[str | None]) -> list[Any]:
    """Makes numbers of a column's texts, if all that are filled in are numbers."""
    filled = {x for x in values if x and x.strip().lower() not in NO_NUMBER}
    if not (filled and all(map(_IS_A_NUMBER, filled))):
        return [None if not x or x.lower() == "nan" else x for x in values]
    numbers = (float(x) if x in filled else None for x in values)
    return [int(x) if x is not None and x.is_integer() and abs(x) < 1e15 else x for x in numbers]

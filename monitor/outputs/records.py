"""Results as plain data: the fields of the commands' JSON, and the columns of their CSV.

These names are public, and docs/commands.md lists them. The Python API's DataFrames have them too.
"""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from datetime import date, timedelta
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from monitor.analysis.questions import StoredModel
from monitor.analysis.threshold_tuning import Advice, Unsupported
from monitor.analysis.version_comparison import VersionComparison
from monitor.analysis.windows import BINARY_CELLS, Window, WindowTable
from monitor.config import Model
from monitor.core.alerts import Alert, Explanation, Status, Subject
from monitor.core.calendar import iso
from monitor.core.counts import INVALID_REASONS, LABEL_STATES
from monitor.core.features import FeatureDrift
from monitor.drift.estimate import ESTIMATED
from monitor.metrics.catalogue import AVERAGED, METRICS
from monitor.metrics.compute import MetricKey
from monitor.metrics.thresholds import Choice
from monitor.outputs.wording.advice import GOALS, verdict_in_words
from monitor.outputs.wording.alerts import cases_command, change_in_words, first_step

if TYPE_CHECKING:
    from monitor.analysis.recalibration import Recalibration  # it loads SciPy, which is slow

Record = dict[str, Any]

_OF_A_CLASS = [name for name, spec in METRICS.items() if spec.has_class_values]
_CLASS_COLUMNS = (*AVERAGED, "support", "roc_auc", "average_precision")
_EVIDENCE = ("hits", "misses", "open", "expected_hits", "baseline", "low", "high")
CHOICE_FIELDS = [field.name for field in fields(Choice)]
_POINTS_OF_A_SWEEP = 401
# Programs may count CSV columns, so the metrics after this one go behind all other columns.
_LAST_INNER_METRIC = "cost"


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
        "held_days": window.held_days,
        "days_under_other_settings": window.days_under_other_settings,
        "days_uncorrected": window.days_uncorrected,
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
    model, classes, none = table.model, table.model.classes, np.full(len(table), np.nan)
    names, inner = list(METRICS), list(METRICS).index(_LAST_INNER_METRIC) + 1

    def values(name: str, of_class: str | None = None) -> object:
        if name == "support":
            return table.matrices[:, classes.index(str(of_class))].sum(-1)
        column = table.metrics.get(MetricKey(name, of_class))
        return column.value if column else none

    cells = [f"actual_{a}_predicted_{p}" for a, p in product(classes, classes)]
    flat = table.matrices.reshape(len(table), len(cells)).T
    waiting = {
        n: table.metrics[key].waiting for n in names if (key := MetricKey(n)) in table.metrics
    }
    amounts = table.amounts.reshape(len(table), 4).T if table.has_amounts else ()
    by_class = () if model.binary else product(_CLASS_COLUMNS, classes)
    return {
        "start": [iso(start, model.timezone) for start in table.starts.tolist()],
        "end": [iso(end, model.timezone) for end in table.ends.tolist()],
        "segment": table.values,
        "state": [window.state for window in table],
        **{kind: table.row_counts[kind] for kind in ("predictions", *LABEL_STATES)},
        **dict(zip(BINARY_CELLS if model.binary else cells, flat, strict=True)),
        **{name: values(name) for name in names[:inner]},
        **{f"{n}_estimate": table.estimates.get(n, [none])[0] for n in ESTIMATED},
        **{f"{name}_{of_class}": values(name, of_class) for name, of_class in by_class},
        "waiting": [" ".join(n for n in waiting if waiting[n][i]) for i in range(len(table))],
        "held_days": table.held_days,
        "days_under_other_settings": table.days_under_other_settings,
        **{name: values(name) for name in names[inner:]},
        "days_uncorrected": table.days_uncorrected,
        **{f"{cell}_amount": total for cell, total in zip(BINARY_CELLS, amounts, strict=False)},
    }


def _subject_record(model: Model, subject: Subject) -> Record:
    column, value = subject.group or (None, None)
    return {
        "alert": subject.alert,
        "model": model.name,
        "segment": value,
        "segment_column": column,
        "class": subject.of_class,
        "direction": subject.direction,
        "pages": model.alerting.pages(subject),
    }


def alert_record(model: Model, alert: Alert) -> Record:
    why = alert.explanation or Explanation()
    instants = {
        "opened_at": alert.opened_at,
        "resolved_at": alert.resolved_at,
        "evidence_from": alert.began,
        "evidence_until": alert.counted_until,
    }
    return {
        **_subject_record(model, alert.subject),
        "pages": alert.pages,
        **{name: instant and iso(instant, model.timezone) for name, instant in instants.items()},
        "accepted": alert.accepted,
        "stage": alert.stage,
        "against": "min_precision" if alert.against_target else "reference",
        **{name: getattr(alert.evidence, name) for name in _EVIDENCE},
        "causes": why.parts,
        "base_rate_only": why.base_rate_only,
        "carriers": {str(group): share for group, share in why.carriers.items()},
        "mitigated_at": (end := alert.stopped_paging_at) and iso(end, model.timezone),
        "extra_wrong_flags": alert.harm and alert.harm.extra_wrong,
        "lost_right_flags": alert.harm and alert.harm.lost_right,
        "cost": alert.harm and alert.harm.cost,
        "first_step": first_step(alert, model) if alert.is_open else None,
        "note": alert.note,
        "features": {change.feature: change_in_words(change) for change in alert.features or ()},
        "cases_command": cases_command(alert, model),
        "judged_by": alert.judged_by,
        "baseline_for_the_mix": why.usual_for_the_mix,
    }


def model_record(found: StoredModel) -> Record:
    extent, last_pass = found.extent, found.last_pass
    return {
        "model": found.name,
        "configured": found.is_configured,
        "days": extent.days,
        "first_day": extent.first_day and str(extent.first_day),
        "last_day": extent.last_day and str(extent.last_day),
        "held_days": extent.held_days,
        "predictions": extent.predictions,
        "last_pass": last_pass and iso(last_pass.as_of),
        "open_alerts": len(found.open_alerts),
        "paging": any(alert.is_paging for alert in found.open_alerts),
    }


def detector_record(model: Model, status: Status) -> Record:
    return {
        **_subject_record(model, status.subject),
        "state": status.state,
        "baseline": status.baseline,
        "pressure": status.pressure,
        "ready_at": status.ready_at and iso(status.ready_at, model.timezone),
        "reason": status.reason,
    }


def feature_record(found: FeatureDrift) -> Record:
    return {
        "feature": found.feature,
        "psi": found.psi,
        "missing_rate": found.missing_rate,
        "reference_missing_rate": found.reference_missing_rate,
        "unusual": found.is_unusual,
        "surprise": found.change and found.change.surprise,
        "change": change_in_words(found.change) if found.change and found.is_unusual else None,
        "reference_days": found.reference_days,
    }


def advice_record(model: str, advice: Advice | Unsupported) -> Record:
    if isinstance(advice, Unsupported):
        return {"model": model, "unsupported": str(advice), **dict.fromkeys(GOALS), "sweep": []}
    return {
        "model": model,
        "unsupported": None,
        **days_record(advice.days),
        "unsettled_days": [str(day) for day in advice.unsettled_days],
        "cautions": advice.cautions,
        "roc_auc": advice.roc_auc,
        "average_precision": advice.average_precision,
        "base_rate": advice.sweep.histogram.base_rate,
        **dict.fromkeys(GOALS),
        **{goal: _choice_record(choice) for goal, choice in advice.choices.items()},
        "saving": advice.saving,
        "saving_is_clear": advice.saving_is_clear,
        "sweep": [_choice_record(choice) for choice in advice.sweep.spread(_POINTS_OF_A_SWEEP)],
    }


def advice_rows(record: Record) -> list[Record]:
    """Lays an `advice_record` out flat: each choice under its goal, and then the sweep."""
    named = [{"goal": goal, **record[goal]} for goal in GOALS if record[goal]]
    return named + [{"goal": None, **choice} for choice in record["sweep"]]


def _choice_record(choice: Choice) -> Record:
    return {name: getattr(choice, name) for name in CHOICE_FIELDS}


def calibration_record(model: str, found: "Recalibration") -> Record:
    pairs = zip(
        found.correction.scores.tolist(), found.correction.probabilities.tolist(), strict=True
    )
    return {
        "model": model,
        "class": found.of_class,
        "method": found.method,
        "fitted_on": days_record(found.fitted_on),
        "tested_on": days_record(found.tested_on),
        **vars(found.gain),
        "cautions": found.cautions,
        "table": [{"score": score, "probability": chance} for score, chance in pairs],
    }


def comparison_record(found: VersionComparison) -> Record:
    return {
        "model": found.model.name,
        "a": found.a,
        "b": found.b,
        "paired": found.paired,
        **days_record(found.days),
        "unsettled_days": [str(day) for day in found.unsettled_days],
        "predictions": dict(zip("ab", found.predictions, strict=True)),
        "differences": {name: x._asdict() for name, x in found.differences.items()},
        "verdict": found.verdict,
        "reason": verdict_in_words(found),
    }


def comparison_rows(record: Record) -> list[Record]:
    shared = {name: record[name] for name in ("paired", "verdict")}
    return [{"figure": name, **x, **shared} for name, x in record["differences"].items()]


def days_record(days: Sequence[date]) -> Record:
    return {"from": str(days[0]), "to": str(days[-1] + timedelta(days=1)), "days": len(days)}

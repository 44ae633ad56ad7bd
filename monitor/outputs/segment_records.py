"""Results by segment value as plain data. Like those of records.py, these names are public."""

from typing import TYPE_CHECKING

from monitor.analysis.gaps import Gaps
from monitor.analysis.segment_thresholds import SegmentAdvice, ValueAdvice
from monitor.analysis.threshold_tuning import Unsupported
from monitor.config import Model
from monitor.metrics.catalogue import METRICS
from monitor.outputs.records import Record, calibration_record, days_record

if TYPE_CHECKING:
    from monitor.analysis.recalibration import Recalibration  # it loads SciPy, which is slow

SCORE_FIGURES = {name: spec.from_scores for name, spec in METRICS.items() if spec.from_scores}


def gap_rows(found: Gaps) -> list[Record]:
    """While a number waits it is null, and its `_low` and `_high` are its bounds."""
    rows = []
    for gap in found.gaps:
        row: Record = {"segment": gap.group, "figure": gap.figure, "rows": gap.rows}
        row |= {"small": gap.is_small, "waiting": bool(gap.difference.waiting)}
        numbers = {
            "value": gap.own,
            "rest": gap.rest,
            "difference": gap.difference,
            "ratio": gap.ratio,
        }
        for name, metric in numbers.items():
            low, high = metric.waiting or metric.interval or (None, None)
            row |= {name: metric.value, f"{name}_low": low, f"{name}_high": high}
        rows.append(row | days_record(found.days))
    return rows


def segment_advice_record(model: Model, advice: SegmentAdvice) -> Record:
    return {
        "model": model.name,
        "unsupported": None,
        "segment_column": advice.segment,
        "goal": advice.goal,
        "fitted_on": days_record(advice.fitted_on),
        "tested_on": days_record(advice.tested_on),
        "one_for_all": advice.one_for_all,
        "cost_of_one_for_all": advice.cost_of_one_for_all,
        "saving": advice.saving,
        "saving_is_clear": advice.saving_is_clear,
        "cautions": advice.cautions,
        "segments": [_value_record(value, model.predictions.top_score) for value in advice.values],
    }


def _value_record(advice: ValueAdvice, top: float | None) -> Record:
    histogram, figures = advice.histogram, dict.fromkeys(SCORE_FIGURES)
    for name, way in SCORE_FIGURES.items():
        if histogram and (top or not way.needs_probabilities):
            figures[name] = way.compute(histogram, top or 1)
    return {
        "segment": advice.value,
        "predictions": advice.predictions,
        "base_rate": histogram and histogram.base_rate,
        **figures,
        "threshold": advice.threshold,
        "cost": advice.cost,
        "cost_of_one_for_all": advice.cost_of_one_for_all,
        "unsupported": advice.unsupported,
    }


def calibrations_record(model: str, found: "dict[str, Recalibration | Unsupported]") -> Record:
    def of(one: "Recalibration | Unsupported") -> Record:
        if isinstance(one, Unsupported):
            return {"unsupported": str(one), "table": []}
        return {"unsupported": None, **calibration_record(model, one)}

    return {"model": model, "segments": [{"segment": x, **of(one)} for x, one in found.items()]}


def calibration_rows(record: Record) -> list[Record]:
    """Lays the tables of a `calibrations_record` out one under another."""
    return [
        {"segment": own["segment"], **row} for own in record["segments"] for row in own["table"]
    ]

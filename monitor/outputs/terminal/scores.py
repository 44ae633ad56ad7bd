"""Threshold advice and calibration as text."""

from typing import TYPE_CHECKING

from monitor.analysis.segment_thresholds import SegmentAdvice
from monitor.analysis.threshold_tuning import Advice, Unsupported
from monitor.config import Model
from monitor.metrics.catalogue import METRICS
from monitor.metrics.thresholds import Choice
from monitor.outputs.segment_records import SCORE_FIGURES, segment_advice_record
from monitor.outputs.terminal.columns import align
from monitor.outputs.wording.advice import (
    GOALS,
    advice_in_words,
    gain_in_words,
    segment_advice_in_words,
    threshold,
)
from monitor.outputs.wording.plain import printable

if TYPE_CHECKING:
    from monitor.analysis.recalibration import Recalibration  # it loads SciPy, which is slow

_ROWS_OF_A_SWEEP = 21


def tabulate_advice(model: str, advice: Advice) -> str:
    histogram, days, left_out = advice.sweep.histogram, advice.days, len(advice.unsettled_days)
    header = ["", "threshold", "flags a day", "TN", "FP", "FN", "TP", "precision", "recall", "J"]

    def row(title: str, c: Choice) -> list[str]:
        return [
            title,
            threshold(c),
            f"{c.flags_per_day:,.1f}",
            *(f"{n:,}" for n in (c.tn, c.fp, c.fn, c.tp)),
            *(
                "undefined" if x is None else f"{x:.3f}"
                for x in (c.precision, c.recall, c.youden_j)
            ),
            *([] if c.cost is None else [f"{c.cost:,.2f}"]),
        ]

    rows = [header + (["cost"] if advice.sweep.costs else [])]
    rows += (row(GOALS[goal], choice) for goal, choice in advice.choices.items())
    rows += [
        [""] * len(rows[0]),
        *(row("", choice) for choice in advice.sweep.spread(_ROWS_OF_A_SWEEP)),
    ]
    heading = (
        printable(f"{model}, {days[0]}..{days[-1]}: settled days {len(days):,}")
        + (f", unsettled days left out {left_out:,}" if left_out else "")
        + f"\nROC-AUC {advice.roc_auc:.3f}; average precision "
        f"{advice.average_precision:.3f} against a base rate of {histogram.base_rate:.4f}"
    )
    notes = [advice_in_words(advice), *advice.cautions, "A score at the threshold is flagged."]
    if histogram.is_weighted:
        notes.append("Cells are labelled rows; in ratios and costs they stand for the others too.")
    return "\n\n".join([heading, align(rows), "\n".join(map(printable, notes))])


def tabulate_segment_advice(model: Model, advice: SegmentAdvice) -> str:
    fitted, tested = (f"{days[0]}..{days[-1]}" for days in (advice.fitted_on, advice.tested_on))
    heading = (
        f"{model.name} by {advice.segment}: thresholds for the {GOALS[advice.goal]} on {fitted}"
    )
    styles = {"predictions": ",", "base_rate": ".4f", **dict.fromkeys(SCORE_FIGURES, ".4f")}
    titles = {name: METRICS[name].title for name in styles if name in METRICS}
    styles["threshold"] = ""
    if advice.saving is not None:
        heading += f", priced on {tested}"
        styles |= dict.fromkeys(("cost", "cost_of_one_for_all"), ",.2f")
    rows = [[advice.segment, *(titles.get(name, name.replace("_", " ")) for name in styles)]]
    for own in segment_advice_record(model, advice)["segments"]:
        cells = {
            name: "" if own[name] is None else format(own[name], x) for name, x in styles.items()
        }
        cells["threshold"] += "*" * bool(own["unsupported"])
        rows.append([own["segment"], *cells.values()])
    notes = [segment_advice_in_words(advice), *advice.cautions]
    if any(value.unsupported for value in advice.values):
        notes.append("*: the one for all, as the labels support no other. --format json says why.")
    return "\n\n".join([printable(heading), align(rows), "\n".join(map(printable, notes))])


def tabulate_calibration(model: str, found: "Recalibration") -> str:
    gain, title = found.gain, f"{model}, class {found.of_class}: {found.method} correction"
    fitted, tested = (f"{days[0]}..{days[-1]}" for days in (found.fitted_on, found.tested_on))
    metrics = {
        "as logged": (gain.brier_before, gain.calibration_error_before),
        "corrected": (gain.brier_after, gain.calibration_error_after),
        "base rate alone": (gain.brier_of_base_rate, None),
    }
    gains = [["on the later days", "Brier", "calibration error"]] + [
        [name, *("" if x is None else f"{x:.5f}" for x in pair)]
        for name, pair in metrics.items()
        if pair[0] is not None
    ]
    pairs = zip(found.correction.scores, found.correction.probabilities, strict=True)
    rows = [["score", "probability"], *([str(score), str(chance)] for score, chance in pairs)]
    return "\n\n".join(
        [
            printable(f"{title}, fitted on {fitted} and tested on {tested}"),
            align(gains),
            "\n".join(map(printable, [gain_in_words(found.gain), *found.cautions])),
            align(rows, left=2),
            "Interpolate in straight lines between rows. --format csv prints just this table.",
        ]
    )


def tabulate_calibrations(
    model: str, segment: str, found: "dict[str, Recalibration | Unsupported]"
) -> str:
    rows = [[segment, "gain", "Brier", "corrected", "calibration error", "corrected"]]
    notes = [f"For one table, add --segment {segment}=VALUE. --format csv prints them all."]
    for value, one in found.items():
        if isinstance(one, Unsupported):
            notes.append(f"{value}: no correction, as {one}.")
            continue
        gain = one.gain
        briers = gain.brier_before, gain.brier_after
        errors = gain.calibration_error_before, gain.calibration_error_after
        cells = ("" if x is None else f"{x:.5f}" for x in (*briers, *errors))
        rows.append([value, "clear" if gain.is_clear else "not clear", *cells])
        notes += (f"{value}: {caution}" for caution in one.cautions)
    heading = (
        f"{model}: a correction for each {segment}, tested on the last third of its settled days"
    )
    return "\n\n".join([printable(heading), align(rows, 2), "\n".join(map(printable, notes))])

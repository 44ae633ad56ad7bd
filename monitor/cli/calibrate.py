"""The calibrate command."""

import logging

from monitor.analysis.recalibration import Recalibration, recalibrate
from monitor.analysis.threshold_tuning import Unsupported, usable_days
from monitor.cli.columns import align
from monitor.cli.formats import write_flat, write_object
from monitor.cli.thresholds import Range, period_record, stored_scores
from monitor.config import Config
from monitor.errors import AfterscoreError, UsageError, suggest
from monitor.metrics.correction import Method
from monitor.outputs.records import Record
from monitor.outputs.wording import gain_in_words, printable

log = logging.getLogger(__name__)


def print_correction(
    config: Config,
    name: str,
    method: Method,
    days: Range,
    of_class: str | None,
    version: str | None,
    output: str,
) -> None:
    model = config.model(name)
    of_class = of_class or (model.classes[1] if model.binary else "")
    with stored_scores(config, model, version) as scores:
        if of_class not in model.scored_classes:
            raise UsageError(f"--class: {suggest(of_class, model.scored_classes)}")
        try:
            found = recalibrate(scores, usable_days(scores, *days), of_class, method)
        except Unsupported as reason:
            raise AfterscoreError(f"the labels cannot support a correction: {reason}") from None

    pairs = zip(found.correction.scores, found.correction.probabilities, strict=True)
    table = [{"score": float(score), "probability": float(chance)} for score, chance in pairs]
    if output == "json":
        about = {"model": name, "class": of_class, "method": method}
        periods = {
            "fitted_on": period_record(found.fitted_on),
            "tested_on": period_record(found.tested_on),
        }
        rest = {"cautions": found.cautions, "table": table}
        write_object(about | periods | vars(found.gain) | rest)
    elif output == "csv":
        write_flat(table, output)
        for line in [gain_in_words(found.gain), *found.cautions]:
            log.info("%s", line)
    else:
        print(_tabulate(f"{name}, class {of_class}: {method} correction", found, table))


def _tabulate(title: str, found: Recalibration, table: list[Record]) -> str:
    gain = found.gain
    fitted, tested = (f"{days[0]}..{days[-1]}" for days in (found.fitted_on, found.tested_on))
    figures = {
        "as logged": (gain.brier_before, gain.calibration_error_before),
        "corrected": (gain.brier_after, gain.calibration_error_after),
        "base rate alone": (gain.brier_of_base_rate, None),
    }
    gains = [["on the later days", "Brier", "calibration error"]] + [
        [name, *("" if x is None else f"{x:.5f}" for x in pair)]
        for name, pair in figures.items()
        if pair[0] is not None
    ]
    rows = [["score", "probability"], *([str(x) for x in row.values()] for row in table)]
    return "\n\n".join(
        [
            printable(f"{title}, fitted on {fitted} and tested on {tested}"),
            align(gains),
            "\n".join(map(printable, [gain_in_words(found.gain), *found.cautions])),
            align(rows, left=2),
            "Interpolate in straight lines between rows. --format csv prints just this table.",
        ]
    )

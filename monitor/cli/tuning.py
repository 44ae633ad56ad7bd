"""Advice on thresholds, and corrections of scores, as a table, JSON or CSV."""

import logging
from typing import TYPE_CHECKING

from monitor.analysis.segment_thresholds import SegmentAdvice
from monitor.analysis.threshold_tuning import Advice, Unsupported
from monitor.cli.formats import write_flat, write_object
from monitor.config import Model
from monitor.outputs import caveats, records, segment_records
from monitor.outputs.terminal.scores import (
    tabulate_advice,
    tabulate_calibration,
    tabulate_calibrations,
    tabulate_segment_advice,
)
from monitor.outputs.wording.advice import gain_in_words
from monitor.outputs.wording.plain import printable

if TYPE_CHECKING:
    from monitor.analysis.recalibration import Recalibration  # it loads SciPy, which is slow

log = logging.getLogger(__name__)


def print_advice(
    model: Model, advice: Advice | SegmentAdvice | Unsupported, segment: str | None, output: str
) -> None:
    if output == "table":
        if isinstance(advice, Unsupported):
            print(caveats.no_advice(advice))
        elif isinstance(advice, SegmentAdvice):
            print(tabulate_segment_advice(model, advice))
        else:
            print(tabulate_advice(_title(model.name, segment), advice))
        return
    caveats.of_advice(advice)
    if isinstance(advice, SegmentAdvice):
        record = segment_records.segment_advice_record(model, advice)
        rows = record["segments"]
    else:
        record = records.advice_record(model.name, advice)
        rows = records.advice_rows(record)
    if output == "json":
        write_object(record)
    else:
        write_flat(rows, output)


def print_correction(name: str, found: "Recalibration", segment: str | None, output: str) -> None:
    if output == "json":
        write_object(records.calibration_record(name, found))
    elif output == "csv":
        write_flat(records.calibration_record(name, found)["table"], output)
        for line in [gain_in_words(found.gain), *found.cautions]:
            log.info("%s", line)
    else:
        print(tabulate_calibration(_title(name, segment), found))


def print_corrections(
    name: str, found: "dict[str, Recalibration | Unsupported]", segment: str, output: str
) -> None:
    record = segment_records.calibrations_record(name, found)
    if output == "table":
        print(tabulate_calibrations(name, segment, found))
        return
    caveats.of_calibrations(found)
    if output == "json":
        write_object(record)
    else:
        write_flat(segment_records.calibration_rows(record), output)


def _title(name: str, segment: str | None) -> str:
    return printable(f"{name}, {segment}" if segment else name)

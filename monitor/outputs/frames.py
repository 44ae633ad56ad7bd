"""Results as pandas DataFrames, with the columns of the commands' CSV."""

from collections.abc import Iterable
from zoneinfo import ZoneInfo

import pandas as pd

from monitor.analysis.cases import Cases
from monitor.analysis.windows import WindowTable
from monitor.outputs.cases import case_columns
from monitor.outputs.records import (
    CHOICE_FIELDS,
    Record,
    advice_rows,
    comparison_rows,
    window_columns,
)
from monitor.outputs.wording.advice import GOALS

_SUBJECT = dict.fromkeys(
    ("alert", "model", "segment", "segment_column", "class", "direction"), "str"
)
_SUBJECT["pages"] = "bool"

# The type of each column, so that a frame with no rows, or a column with no values, has it too.
ALERT_COLUMNS = {
    **_SUBJECT,
    **dict.fromkeys(("opened_at", "resolved_at", "evidence_from", "evidence_until"), "time"),
    **{"accepted": "bool", "stage": "int64", "against": "str"},
    **dict.fromkeys(
        ("hits", "misses", "open", "expected_hits", "baseline", "low", "high"), "float"
    ),
    **{"causes": "object", "base_rate_only": "bool", "carriers": "object"},
    "mitigated_at": "time",
    **dict.fromkeys(("extra_wrong_flags", "lost_right_flags", "cost"), "float"),
    **dict.fromkeys(("first_step", "note"), "str"),
    **{"features": "object", "cases_command": "str"},
    **{"judged_by": "str", "baseline_for_the_mix": "float"},
}
DETECTOR_COLUMNS = {
    **_SUBJECT,
    **{"state": "str", "baseline": "float", "pressure": "float", "ready_at": "time"},
    "reason": "str",
}
FEATURE_COLUMNS = {
    "feature": "str",
    **dict.fromkeys(("psi", "missing_rate", "reference_missing_rate"), "float"),
    **{"unusual": "boolean", "surprise": "float", "change": "str", "reference_days": "int64"},
}
PASS_COLUMNS = {
    **{"model": "str", "as_of": "time"},
    **dict.fromkeys(("days", "days_recounted", "predictions", "open_alerts"), "int64"),
}
_ADVICE_COLUMNS = {
    "goal": "str",
    **dict.fromkeys(CHOICE_FIELDS, "float"),
    **dict.fromkeys(("tn", "fp", "fn", "tp"), "int64"),
}


def of_records(records: Iterable[Record], columns: dict[str, str], zone: ZoneInfo) -> pd.DataFrame:
    return _typed(pd.DataFrame(list(records), columns=list(columns)), columns, zone)


def of_windows(table: WindowTable) -> pd.DataFrame:
    types = {"start": "time", "end": "time", "segment": "str", "state": "str", "waiting": "str"}
    return _typed(pd.DataFrame(window_columns(table)), types, table.model.timezone)


def of_cases(cases: Cases) -> pd.DataFrame:
    types = {"time": "time", "labelled_at": "time", "score": "float"}
    types |= dict.fromkeys(("predicted", "actual", "model_version"), "str")
    frame = _typed(pd.DataFrame(case_columns(cases)), types, cases.model.timezone)
    frame.attrs = {"stored": cases.stored, "found": cases.found}
    return frame


def of_advice(record: Record) -> pd.DataFrame:
    frame = pd.DataFrame(advice_rows(record), columns=list(_ADVICE_COLUMNS)).astype(_ADVICE_COLUMNS)
    frame.attrs = {name: value for name, value in record.items() if name not in (*GOALS, "sweep")}
    return frame


def of_comparison(record: Record) -> pd.DataFrame:
    frame = pd.DataFrame(comparison_rows(record)).astype(
        dict.fromkeys(("value", "low", "high"), float)
    )
    frame.attrs = {name: value for name, value in record.items() if name != "differences"}
    return frame


def of_field(record: Record, field: str) -> pd.DataFrame:
    """Makes a frame of the rows in one field of a record. The other fields become its `attrs`."""
    frame = pd.DataFrame(record[field])
    frame.attrs = {name: value for name, value in record.items() if name != field}
    return frame


def of_gaps(rows: list[Record]) -> pd.DataFrame:
    frame = pd.DataFrame(rows)
    return frame.astype(dict.fromkeys(frame.loc[:, "value":"ratio_high"].columns, float))


def _typed(frame: pd.DataFrame, types: dict[str, str], zone: ZoneInfo) -> pd.DataFrame:
    for name, kind in types.items():
        if kind == "time":
            times = pd.to_datetime(frame[name], utc=True, format="ISO8601")
            frame[name] = times.dt.as_unit("us").dt.tz_convert(zone)
    return frame.astype({name: kind for name, kind in types.items() if kind != "time"})

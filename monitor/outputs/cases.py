"""Cases as columns of plain values, which every format shares."""

import math
import re
from datetime import datetime
from typing import Any

from monitor.analysis.cases import Cases, columns_of
from monitor.core.summaries import NO_NUMBER, NO_VALUE

_FIELDS = ("id", "time", "score", "predicted", "actual", "labelled_at", "model_version")
# Not 007, and no more digits than a float holds: those are codes, and stay text.
_IS_A_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][+-]?\d{1,2})?").fullmatch


def case_columns(cases: Cases) -> dict[str, list[Any]]:
    """Gives a list for each field. An id is text, or a list of texts if it has several columns."""
    model, rows, config = cases.model, cases.rows, cases.model.predictions

    def column(name: str) -> list[Any]:
        return [x if x == x else None for x in rows[name].tolist()] if len(rows) else []

    def times(name: str) -> list[str | None]:
        return [x and datetime.fromtimestamp(x, model.timezone).isoformat() for x in column(name)]

    def classes(name: str) -> list[str]:
        return [model.classes[max(int(k), 0)] for k in column(name)]  # no label is a negative

    named = columns_of(model)
    texts = [column(f"column{i}") for i in range(len(named))]
    ids = texts[: len(config.id)]
    fixed = (
        list(map(list, zip(*ids, strict=True))) if ids[1:] else ids[0],
        times("at"),
        column("score"),
        classes("predicted"),
        classes("actual"),
        times("labelled_at"),
        column("version") if config.model_version else [None] * len(rows),
    )
    found: dict[str, list[Any]] = dict(zip(_FIELDS, fixed, strict=True))
    for (_, name), values in list(zip(named, texts, strict=True))[len(ids) :]:
        field = f"predictions.{name}" if name in _FIELDS else name
        if name in config.segment_columns and name not in config.bands:
            found[field] = [(text or "").strip(" ") or NO_VALUE for text in values]
        else:
            found[field] = _numbers_or_texts(values)
    return found


def _numbers_or_texts(values: list[str | None]) -> list[Any]:
    filled = {x for x in values if x and x.strip().lower() not in NO_NUMBER}
    if not (filled and all(map(_IS_A_NUMBER, filled))):
        return [None if not x or x.lower() == "nan" else x for x in values]
    numbers = (float(x) if x in filled else math.nan for x in values)
    return [None if x != x else int(x) if x.is_integer() and abs(x) < 1e15 else x for x in numbers]

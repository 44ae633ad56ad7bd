"""A fingerprint records the settings that decide what a day's counts mean.

Maturity, the `unlabelled` rule and costs are not among them: those apply on reading.
"""

import hashlib
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import cache, cached_property
from pathlib import PurePath
from typing import Any
from zoneinfo import ZoneInfo

from monitor.config.model import Model
from monitor.config.tables import Table
from monitor.core.calendar import day_end, day_start

# Format 1 wrote these keys even when they were unset, so its days would change without them.
_ALWAYS_WRITTEN = {
    *("thresholds", "table", "query", "file"),
    *("time", "time_format", "predicted", "decisions", "scores", "model_version", "segments"),
    *("label", "sequence", "ignore"),
}

_Thresholds = tuple[tuple[float | None, float], ...]


@dataclass(frozen=True)
class Fingerprint:
    """A fingerprint is the record of the settings under which one day was counted."""

    text: str
    """This is canonical JSON, without the source's URL or any SQL text: they may hold secrets."""

    @cached_property
    def digest(self) -> str:
        return digest(self.text)

    @cached_property
    def calendar(self) -> dict[str, str | None]:
        """Gives the settings that decide which day a prediction falls in."""
        return dict(json.loads(self.text)["calendar"])

    @cached_property
    def classes(self) -> list[str]:
        return list(json.loads(self.text)["classes"])

    @cached_property
    def scoring(self) -> dict[str, Any]:
        """Gives the settings that decide what a score is."""
        predictions = json.loads(self.text)["predictions"]
        return {name: predictions.get(name) for name in ("scores", "score_kind", "score_of")}


def calendar_of(model: Model) -> dict[str, str | None]:
    """Gives the `calendar` that the fingerprint of every day has under the model's config."""
    return {"windows": model.timezone.key, **_clock(model.predictions)}


def scoring_of(model: Model) -> dict[str, Any]:
    config = model.predictions
    score_of = None if config.score_of == "positive" else config.score_of
    return {"scores": model.scored_classes, "score_kind": config.score_kind, "score_of": score_of}


def fingerprint_by_day(model: Model) -> Callable[[date], Fingerprint]:
    """Gives a function from a day to its fingerprint under the model's config.

    Days differ only in their thresholds, so most share one text.
    """
    document, thresholds = _document(model), model.thresholds

    @cache
    def under(during: _Thresholds | None) -> Fingerprint:
        return Fingerprint(_encode(document | {"thresholds": during}))

    def on(day: date) -> Fingerprint:
        logged = model.predictions.predicted
        return under(None if logged else _during(day, model.timezone, thresholds))

    return on


def reading_digest(model: Model) -> str:
    """Gives a hash of every setting in a fingerprint but the thresholds."""
    return digest(_encode(_document(model)))


def counting_digest(model: Model) -> str:
    """Gives a hash of how rows are counted, whichever rows those are."""
    document = _document(model)
    document["thresholds"] = [(str(since), value) for since, value in model.thresholds]
    for role in ("predictions", "labels"):
        document[role] |= dict.fromkeys(_rows(model.labels))
    return digest(_encode(document))


def _encode(document: dict[str, Any]) -> str:
    """Writes canonical JSON, in which a setting that is not in use leaves no trace.

    So a release can add a setting without marking older days as counted under other settings.
    """

    def in_use(section: dict[str, Any]) -> dict[str, Any]:
        return {
            key: in_use(value) if isinstance(value, dict) else value
            for key, value in section.items()
            if key in _ALWAYS_WRITTEN or value not in (None, (), [], {})
        }

    return json.dumps(in_use(document), sort_keys=True)


def _document(model: Model) -> dict[str, Any]:
    """Lists the settings. One that is at its default must be None or empty here."""
    predictions, labels = model.predictions, model.labels
    return {
        "calendar": calendar_of(model),
        "classes": model.classes,
        "predictions": {
            **_rows(predictions),
            "predicted": predictions.predicted,
            "decisions": predictions.decisions,
            **scoring_of(model),
            "model_version": predictions.model_version,
            "segments": sorted(predictions.segments),
            "bands": predictions.bands,
            "strata": predictions.strata,
            "entity": predictions.entity,
            "weight": predictions.weight,
            "amount": predictions.amount,
        },
        "labels": {
            **_rows(labels),
            **_clock(labels),
            "label": labels.label,
            "priority": labels.priority,
            "sequence": labels.sequence,
            "ignore": sorted(labels.ignore),
        },
    }


def _during(day: date, zone: ZoneInfo, thresholds: list[tuple[float, float]]) -> _Thresholds:
    """Gives the thresholds in force during a day, each with its start if that is within the day.

    Others are left out, so that recording a new threshold leaves earlier days as they are.
    """
    start, end = day_start(day, zone), day_end(day, zone)
    ends = [*(since for since, _ in thresholds[1:]), math.inf]
    return tuple(
        (since if since > start else None, value)
        for (since, value), until in zip(thresholds, ends, strict=True)
        if since < end and until > start
    )


def _rows(table: Table) -> dict[str, Any]:
    return {
        "table": table.table,
        "query": table.query and digest(table.query),
        "file": table.file and PurePath(table.file).name,
        "where": table.where and digest(table.where),
        "id": table.id,
    }


def _clock(table: Table) -> dict[str, Any]:
    return {"time": table.time, "time_format": table.time_format, "timezone": table.timezone.key}


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]

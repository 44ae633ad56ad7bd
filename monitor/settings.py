"""The settings that decide what a day's counts mean.

Maturity, the `unlabelled` rule and costs are not among them: those apply on reading.
"""

import hashlib
import json
import math
from dataclasses import dataclass
from datetime import date
from typing import Any

from monitor.config import Model, Table
from monitor.windows import day_end, day_start


@dataclass(frozen=True)
class Settings:
    text: str
    """Canonical JSON. It leaves out the source's URL and a query's text, which may hold secrets."""

    @property
    def digest(self) -> str:
        return _digest(self.text)

    @property
    def calendar(self) -> dict[str, str | None]:
        """The settings that decide which day a prediction falls in."""
        return dict(json.loads(self.text)["calendar"])

    @property
    def classes(self) -> list[str]:
        return list(json.loads(self.text)["classes"])

    @property
    def scoring(self) -> dict[str, Any]:
        """The settings that decide what a score is."""
        predictions = json.loads(self.text)["predictions"]
        return {name: predictions[name] for name in ("scores", "score_kind")}


def scoring_of(model: Model) -> dict[str, Any]:
    return {"scores": model.scored_classes, "score_kind": model.predictions.score_kind}


def settings_for(model: Model, day: date) -> Settings:
    predictions, labels = model.predictions, model.labels
    document = {
        "calendar": {"windows": model.timezone.key, **_clock(predictions)},
        "classes": model.classes,
        "predictions": {
            **_rows(predictions),
            "predicted": predictions.predicted,
            **scoring_of(model),
            "model_version": predictions.model_version,
            "segments": sorted(predictions.segments),
        },
        "labels": {
            **_rows(labels),
            **_clock(labels),
            "label": labels.label,
            "sequence": labels.sequence,
            "ignore": sorted(labels.ignore),
        },
        "thresholds": None if predictions.predicted else _thresholds_during(model, day),
    }
    return Settings(json.dumps(document, sort_keys=True))


def _thresholds_during(model: Model, day: date) -> list[tuple[float | None, float]]:
    """Only these, so that recording a new threshold leaves earlier days as they are."""
    start, end = day_start(day, model.timezone), day_end(day, model.timezone)
    ends = [*(since for since, _ in model.thresholds[1:]), math.inf]
    return [
        (since if since > start else None, value)
        for (since, value), until in zip(model.thresholds, ends, strict=True)
        if since < end and until > start
    ]


def _rows(table: Table) -> dict[str, Any]:
    return {
        "table": table.table,
        "query": table.query and _digest(table.query),
        "file": table.file and table.file.name,
        "id": table.id,
    }


def _clock(table: Table) -> dict[str, Any]:
    return {"time": table.time, "time_format": table.time_format, "timezone": table.timezone.key}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]

"""This module defines the config keys of the two tables: predictions and labels."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal
from zoneinfo import ZoneInfo

from pydantic import Field

from monitor.config.section import Section, require
from monitor.config.segments import Entries, SegmentColumn, check_segments, segments_of
from monitor.config.values import (
    Duration,
    File,
    Name,
    Names,
    Texts,
    TimeFormat,
    Zone,
    as_list,
    folder_of_config,
)
from monitor.core.labels import Unlabelled
from monitor.core.segments import Segment

MAX_FEATURES = 100
UTC = ZoneInfo("UTC")
Format = Literal["csv", "parquet", "jsonl", "delta"]


class Table(Section):
    """These are the keys that predictions and labels share: where rows are, and how times read."""

    column_keys: ClassVar[list[str]]

    table: Name | None = None
    query: Name | None = None
    file: File | None = None
    format: Format | None = None
    skip_lines: Annotated[int, Field(ge=0)] = 0
    where: Name | None = None
    id: Annotated[Names, Field(min_length=1)]
    time: Name | None = None
    time_format: TimeFormat | None = None
    timezone: Zone = UTC
    _folder: Path

    def model_post_init(self, context: Any) -> None:
        self._folder = folder_of_config(context)

    @property
    def folder(self) -> Path:
        """Gives the config's folder, in which the paths in a query over files start."""
        return self._folder

    @property
    def place(self) -> str:
        return self.table or self.file or "the query"

    @property
    def origin(self) -> tuple[object, ...]:
        """Gives a value that two tables share if they have the very same rows."""
        return self.table, self.query, self.file, self.format, self.skip_lines, self.where

    @property
    def columns(self) -> list[tuple[str, str]]:
        """Lists each column that the config names, as (the key that names it, its name)."""
        found = []
        for key in self.column_keys:
            value = getattr(self, "segment_columns" if key == "segments" else key) or ()
            names = value.values() if isinstance(value, dict) else as_list(value)
            found += [(key, name) for name in names]
        return found

    def _rule_in_one_place(self) -> None:
        places = [self.table, self.query, self.file]
        require(places.count(None) == 2, "set exactly one of table, query and file")
        require(self.file or not self.skip_lines, "skip_lines is for a CSV file")
        require(self.file or not self.format, "format is for a file")


class Predictions(Table):
    """These keys say where a model's predictions are, and what each column holds."""

    column_keys = [
        "id",
        "time",
        "score",
        "scores",
        "predicted",
        "model_version",
        "segments",
        "strata",
        "entity",
        "weight",
        "amount",
        "features",
    ]

    time: Name
    score: Name | None = None
    scores: dict[Name, Name] = {}
    score_kind: Literal["probability", "percent", "raw"] = "probability"
    score_of: Literal["positive", "predicted"] = "positive"
    predicted: Name | None = None
    decisions: dict[Name, Name] = {}
    model_version: Name | None = None
    listed_segments: Entries = Field((), alias="segments")
    tag: Name | None = None
    strata: Names = ()
    entity: Name | None = None
    weight: Name | None = None
    amount: Name | None = None
    features: Names = ()

    @property
    def segments(self) -> dict[str, Segment]:
        """Gives the segments by name. A multilabel model's tag column is one of them."""
        tag = [(SegmentColumn(column=self.tag),)] if self.tag else []
        return segments_of([*tag, *self.listed_segments])

    @property
    def segment_columns(self) -> list[str]:
        """Lists the columns that the segments are made of."""
        return list(dict.fromkeys(c for segment in self.segments.values() for c in segment.columns))

    @property
    def bands(self) -> dict[str, tuple[float, ...]]:
        return {c: edges for one in self.segments.values() for c, edges in one.bands.items()}

    @property
    def top_score(self) -> float | None:
        """Gives the score that means certainty, or None for raw scores."""
        return {"probability": 1.0, "percent": 100.0, "raw": None}[self.score_kind]

    @property
    def score_may_be_misread(self) -> bool:
        """Says whether the data must be asked whose probability the score is.

        Someone who has written `score_of: positive` has looked, and is taken at their word.
        """
        vouched_for = self.score_of == "positive" and "score_of" in self.model_fields_set
        return bool(self.score and self.predicted and self.top_score and not vouched_for)

    def _rule_confidence_can_be_turned(self) -> None:
        require(
            self.score_of == "positive" or (self.score and self.predicted and self.top_score),
            "score_of: predicted needs score and predicted, and a score_kind that is not raw",
        )

    def _rule_can_decide(self) -> None:
        require(self.predicted or self.score or self.scores, "set predicted, score or scores")
        require(not (self.score and self.scores), "set score or scores, not both")

    def _rule_features_fit(self) -> None:
        listed = len(self.features)
        require(listed <= MAX_FEATURES, f"features lists {listed}, and the limit is {MAX_FEATURES}")
        require(len(set(self.features)) == listed, "features names a column twice")

    def _rule_segments_differ(self) -> None:
        check_segments(self.listed_segments)

    def _rule_tag_is_part_of_the_id(self) -> None:
        require(
            not self.tag or self.tag in self.id,
            f"each row is one tag of one item, so id must list both, as in [item_id, {self.tag}]",
        )


class Labels(Table):
    """These keys say where a model's labels are, how late they come, and what no label means."""

    column_keys = ["id", "time", "label", "priority", "sequence"]

    label: Name | None = None
    priority: Name | None = None
    sequence: Name | None = None
    ignore: Texts = ()
    maturity: Duration = 0
    unlabelled: Unlabelled
    complete: bool = False

    def _rule_can_mature(self) -> None:
        require(
            self.complete or "maturity" in self.model_fields_set,
            "set maturity to how long labels take to arrive, such as 45d",
        )
        require(
            self.label or self.unlabelled == "negative",
            "with no label column every row is a positive, so unlabelled must be negative",
        )

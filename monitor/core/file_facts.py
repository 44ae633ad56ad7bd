"""What a scan remembers of each file in a folder, so that the next one opens only those it needs.

A file is known by a hash of its path, and a day by the time of its midnight. Predictions with no
usable time, or one in the future, are on a made-up day: a negative one, which is their file's own.
"""

import math
from dataclasses import dataclass, field

ID_BLOCK = 1024
"""The numbers that ids end in are counted off in blocks of so many, so that no id is stored."""


@dataclass(frozen=True)
class FileFacts:
    """One file, as it was when it was last read."""

    state: int = 0
    """A hash of its size and times."""
    days: dict[int, int] = field(default_factory=dict)
    """Its predictions by day; or its labels by the day of their prediction.

    A label is counted on the last day that has its id. Any earlier one is listed too.
    """
    rows: int = 0
    """The number of its predictions, or of its labels that are not in the future."""
    skipped: dict[str, int] = field(default_factory=dict)
    """The number of rows that their time leaves out, by reason."""
    next_row_at: float = math.inf
    id_blocks: tuple[int, int] | None = None
    """The first and last block of its ids, if those rise from file to file."""


@dataclass(frozen=True)
class LabelFacts(FileFacts):
    timed: int = 0
    """The number of its `rows` that have a time."""
    times: tuple[float, float] | None = None
    """The times of its oldest and newest label."""
    checksum: int = 0
    extent: int = 0
    """The number of rows from its first label to its last. Any later row has been appended."""

    @property
    def unmatched(self) -> int:
        return self.rows - sum(self.days.values())


@dataclass(frozen=True)
class FolderFacts:
    """The files of both tables. If one table holds both, each file is listed twice."""

    predictions: dict[int, FileFacts] = field(default_factory=dict)
    labels: dict[int, LabelFacts] = field(default_factory=dict)
    id_life: int = 0
    """The most seconds between two days that have predictions with the same id."""

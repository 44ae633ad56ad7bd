"""Which rows a step of a pass needs, so that a loader can leave out the others.

A statement carries its own exact filters. So a loader may always hold more rows than are needed.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from monitor.config import Labels, Model, Table
from monitor.core.calendar import TimeRange, merged_ranges

Role = Literal["predictions", "labels"]

END_OF_TIME = 2**33
"""Seconds, in 2242. A span that ends here has no end, and one that starts at 0 has no start."""
ALL_TIME = TimeRange(0, END_OF_TIME)


@dataclass(frozen=True)
class ModelTable:
    """One of a model's tables: its predictions, or one feed of labels."""

    key: str
    """Names its section of the config in a message, as in `labels[reviews]`."""
    config: Table = field(compare=False)
    feed: int | None = None
    """Its index among the model's feeds, unless it has the predictions."""

    @property
    def role(self) -> Role:
        return "predictions" if self.feed is None else "labels"

    @property
    def name(self) -> str:
        """Gives a name for it that needs no quotes in SQL."""
        return f"{self.role}{self.feed or ''}"

    @property
    def label(self) -> str | None:
        """Names the column of labels, if it has one."""
        return self.config.label if isinstance(self.config, Labels) else None

    def share_of(self, part: "Part") -> "Part":
        """Gives this table's own rows among a part of the predictions, or of all feeds."""
        if part.feed not in (None, self.feed) or not (self.config.time or part.strays):
            return NOTHING
        return replace(part, feed=None)


def tables_of(model: Model) -> list[ModelTable]:
    """Lists the predictions, and then each feed."""
    feeds = (ModelTable(model.key_of(feed), feed, i) for i, feed in enumerate(model.feeds))
    return [ModelTable("predictions", model.predictions), *feeds]


@dataclass(frozen=True)
class Part:
    """Some predictions, or some labels. In a table with no time column, every row is a stray."""

    spans: tuple[TimeRange, ...] = ()
    """The rows that are timed in these, which are in order and apart."""
    strays: bool = False
    """Whether it also has the rows whose time is missing, unreadable or a placeholder."""
    ids_of: tuple[tuple[Role, "Part"], ...] = ()
    """If there are any, it has only the rows whose id is also in one of these parts."""
    feed: int | None = None
    """If set, it has only the labels of the feed with this index."""

    @classmethod
    def timed_in(cls, spans: Iterable[TimeRange], *, strays: bool = False) -> "Part":
        filled = (TimeRange(span.start, span.end) for span in spans if span.start < span.end)
        return cls(tuple(merged_ranges(filled)), strays)

    @classmethod
    def since(cls, start: float, *, strays: bool = False) -> "Part":
        return cls((TimeRange(max(0, int(start)), END_OF_TIME),), strays)

    @classmethod
    def between(cls, after: float, until: float) -> "Part":
        """Has at least the rows whose time is in (after, until]."""
        return cls((TimeRange(max(0, int(after)), int(until) + 1),) if after < until else ())

    def with_ids_of(self, **others: "Part") -> "Part":
        """Keeps the rows whose id is among some `predictions` or some `labels`."""
        roles: tuple[Role, ...] = ("predictions", "labels")
        ids_of = tuple((r, others[r]) for r in roles if r in others and not others[r].is_empty)
        return replace(self, ids_of=ids_of) if ids_of and not self.is_empty else NOTHING

    @property
    def is_empty(self) -> bool:
        return not (self.spans or self.strays)

    @property
    def with_any_id(self) -> "Part":
        return replace(self, ids_of=())

    def covers(self, other: "Part") -> bool:
        """Says whether this part is sure to have all rows of the `other`.

        >>> Part.since(10).covers(Part.between(20, 30)), Part.between(20, 30).covers(Part.since(10))
        (True, False)
        """

        def has_span(wanted: TimeRange) -> bool:
            return any(own.start <= wanted.start and wanted.end <= own.end for own in self.spans)

        def has_ids(role: Role, wanted: Part) -> bool:
            return any(role == own_role and own.covers(wanted) for own_role, own in self.ids_of)

        if other.is_empty:
            return True
        if self.feed not in (None, other.feed):
            return False
        if self.ids_of and not (other.ids_of and all(has_ids(*ids) for ids in other.ids_of)):
            return False
        return all(map(has_span, other.spans)) and self.strays >= other.strays


NOTHING = Part()
STRAYS = Part(strays=True)
WHOLE = Part((ALL_TIME,), strays=True)


class Need(NamedTuple):
    """The part that is needed of the predictions, and of the labels."""

    predictions: Part = WHOLE
    labels: Part = WHOLE

    def of(self, table: ModelTable) -> Part:
        return table.share_of(getattr(self, table.role))

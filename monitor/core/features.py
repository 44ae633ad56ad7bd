"""How finely a feature's values are counted, and what can be found of a feature."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

FEATURE_BINS_PER_LOG = 4
"""Each bin of a feature's numbers is 28% wider than the last, so no scale need be known."""
MOST_NAMED_VALUES, FEWEST_NAMED_ROWS = 100, 5
"""A day keeps its commonest categories and codes by name, but no category with fewer rows."""
OPAQUE = 0.9
"""With this share of rare categories, a feature is like a column of ids."""
LARGEST_CODE = 10_000
"""A whole number under this may be a code, such as a merchant category, and so gets a name."""


RowKind = Literal["missing", "value", "rare", "at_most", "over"]


@dataclass(frozen=True)
class FeatureChange:
    """The kind of row whose share has risen most unusually, in one feature."""

    feature: str
    kind: RowKind
    value: str
    """The category, or the number that the rows are at most or over. It may be empty."""
    share: float
    usual_share: float
    surprise: float
    """How far the feature has moved, as a multiple of what is normal. Over 1 is unusual."""


@dataclass(frozen=True)
class FeatureDrift:
    """One feature on some days, against its reference. What needs a reference may be None."""

    feature: str
    missing_rate: float | None = None
    reference_missing_rate: float | None = None
    psi: float | None = None
    change: FeatureChange | None = None
    """None while there are too few earlier days to say what is normal, or if it `is_opaque`."""
    is_opaque: bool = False
    """Whether nearly all its values are rare categories, so that little can be seen to change."""
    since: date | None = None
    """If it was unusual on the days just before too, this is the first of those."""
    reference_days: int = 0

    @property
    def is_unusual(self) -> bool | None:
        return self.change.surprise > 1 if self.change else None

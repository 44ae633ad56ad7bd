"""The population stability index (PSI), which shows without labels whether scores have moved."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitor.core.arrays import Floats
from monitor.metrics.histogram import ScoreDistribution

# Tenths, and more at the top: with rare positives, that is where the decisions are made.
_QUANTILES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_MATERIAL = 0.1
_BEYOND_CHANCE = 31.3  # chi-squared's 99.9th percentile, with 11 degrees of freedom
_TIMES_A_TYPICAL_WEEK = 3  # some models' scores wander from week to week, and that is no news


@dataclass(frozen=True)
class ScoreShift:
    """A distribution of scores against that of the reference, in bands of its quantiles."""

    edges: Floats
    """The scores at which one band ends and the next begins."""
    usual: Floats
    """The reference's share of rows in each band."""
    now: Floats
    index: float
    """The population stability index."""
    limit: float
    """The index above which a shift is material, beyond chance and beyond the reference's weeks."""

    @property
    def is_unusual(self) -> bool:
        return self.index > self.limit


def shift(
    now: ScoreDistribution, reference: ScoreDistribution, weeks: Sequence[ScoreDistribution]
) -> ScoreShift:
    """Computes the PSI of `now` against `reference`, and the limit above which it is unusual.

    `weeks` are parts of the reference, and show how much the index usually varies.
    """
    reached = reference.rows.cumsum() / reference.rows.sum()
    edges = np.unique(reference.maximum[reached.searchsorted(_QUANTILES)])

    def rows(scores: ScoreDistribution) -> Floats:
        middle = scores.minimum / 2 + scores.maximum / 2
        return np.bincount(edges.searchsorted(middle), scores.rows, len(edges) + 1).astype(float)

    old, new = rows(reference), rows(now)
    chance = _BEYOND_CHANCE * (1 / old.sum() + 1 / new.sum())
    typical = np.median([stability_index(old, rows(week)) for week in weeks])
    limit = max(_MATERIAL, chance, _TIMES_A_TYPICAL_WEEK * typical)
    index = stability_index(old, new)
    return ScoreShift(edges, old / old.sum(), new / new.sum(), index, float(limit))


def stability_index(old: Floats, new: Floats) -> float:
    """Computes the PSI from the rows in each band, as [band].

    It is the symmetric Kullback-Leibler divergence of the two distributions.

    >>> round(stability_index(np.array([500, 500]), np.array([300, 700])), 2)
    0.17
    """
    used = old + new > 0
    # Half a row in each band, or an empty one would make the index infinite.
    p, q = ((rows[used] + 0.5) / (rows[used] + 0.5).sum() for rows in (old, new))
    return float((q - p) @ np.log(q / p))

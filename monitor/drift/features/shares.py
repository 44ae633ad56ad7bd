"""A feature's daily histograms, as the shares of rows that are of some kinds.

The kinds are: missing, each common value, the rare categories, and for numbers being at most or
over each of the reference's quantiles.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from monitor.core.arrays import Bools, Floats
from monitor.core.features import Kind, number_at
from monitor.core.summaries import NOTHING, OTHER_VALUES
from monitor.drift.features.histograms import Histograms, with_hidden_rows

_DECILES = np.arange(1, 10) / 10
# The tails show a change of unit, even in a feature whose middle wanders.
_QUANTILES = np.array([0.001, 0.01, *_DECILES, 0.99, 0.999])
_COMMON_CATEGORY, _COMMON_NUMBER = 0.005, 0.05
_POINTS_IN_A_DAY = 64
_LEAST_SPREAD = 1e-6  # rounding leaves this much in a bin whose numbers are all the same
_ABOVE = 10 * _LEAST_SPREAD
_NARROW = 0.1  # numbers within a tenth of each other are written with more digits


class Shares(NamedTuple):
    kinds: list[tuple[Kind, str]]
    """Each kind of row, with its value or number. The first two are "missing" and "rare"."""
    of_kinds: Floats
    """The weight of each kind, as [day, kind]. Kinds may overlap."""
    of_cells: Floats
    """The weight in cells that do not overlap, as [day, cell], for the stability index."""
    guessed: Floats
    """As [day, kind], the weight that an estimate has taken out of a kind. Only "rare" has any."""


def shares(found: Histograms, reference: Bools, window: Bools) -> Shares:
    """Chooses the kinds of row by the `reference` days, and by what is common in the `window`."""
    common = _common(found, reference) | _common(found, window)
    kinds: list[tuple[Kind, str]] = [("missing", NOTHING), ("rare", NOTHING)]
    kinds += (("value", found.names[i]) for i in np.flatnonzero(common))
    is_own = common[found.value] & ~found.is_missing
    cell = np.select(
        [found.is_missing, is_own, ~found.is_number], [0, common.cumsum()[found.value] + 1, 1], -1
    )
    place = (found.day * len(kinds) + cell)[cell >= 0]
    flat = np.bincount(place, found.weight[cell >= 0], found.days * len(kinds))
    named = flat.reshape(found.days, len(kinds)).astype(float)
    categories = [1, *np.unique(cell[is_own & ~found.is_number])]
    rare = named[:, 1].copy()
    named[:, categories] = with_hidden_rows(found, named[:, categories], reference | window)

    edges, numbers, rest = _edges(found, reference), found.is_number, cell < 0
    spread = np.maximum(found.spread, _LEAST_SPREAD)
    below = np.nan_to_num(ndtr((edges[:, None] - found.mean) / spread))
    at_most = np.array([found.by_day(part) for part in below]).reshape(-1, found.days)
    digits = 4 if len(edges) and np.ptp(edges) > _NARROW else 6
    ends = [f"{float(f'{number_at(x - _ABOVE):.{digits}g}'):,.15g}" for x in edges.tolist()]
    kinds += [*(("at_most", end) for end in ends), *(("over", end) for end in ends)]
    of_kinds = np.vstack([named.T, at_most, found.by_day(numbers) - at_most])

    deciles = [*(found.by_day(rest * part) for part in below[2:-2]), found.by_day(rest)]
    of_cells = np.vstack([named.T, np.diff(deciles, axis=0, prepend=0)])
    guessed = np.outer(rare - named[:, 1], np.arange(len(kinds)) == 1)
    return Shares(kinds, of_kinds.T.clip(min=0), of_cells.T.clip(min=0), guessed)


def _common(found: Histograms, days: Bools) -> Bools:
    """Marks the names of the values that are common on these days."""
    weight = found.weight * days[found.day]
    share = weight * ~found.is_missing / (weight.sum() or 1)
    least = np.where(found.is_number, _COMMON_NUMBER, _COMMON_CATEGORY)
    is_common = np.bincount(found.value, share / least, len(found.names)) >= 1
    return np.asarray(is_common & ~np.isin(found.names, [NOTHING, OTHER_VALUES]))


def _edges(found: Histograms, days: Bools) -> Floats:
    """Finds the quantiles of these days' numbers, taking those of each group to be normal.

    Each edge is just above its quantile, so that a number which many rows share is all below it.
    """
    own = np.flatnonzero(days[found.day] & found.is_number & (found.weight > 0))
    if not len(own):
        return np.zeros(0)
    share_of_its_day = found.weight[own] / found.totals[found.day[own]]
    points = np.ceil(_POINTS_IN_A_DAY * share_of_its_day).astype(int)
    group, of = own.repeat(points), points.repeat(points)
    rank = np.arange(len(group)) - (points.cumsum() - points).repeat(points)
    places = found.mean[group] + found.spread[group] * ndtri((rank + 0.5) / of)
    edges = np.quantile(places, _QUANTILES, weights=found.weight[group] / of, method="inverted_cdf")
    return np.asarray(edges + _ABOVE)

"""The flags of one class by hour or by day, split by what their labels say."""

from typing import NamedTuple

import numpy as np

from monitor.core.arrays import Bools, Floats, Ints
from monitor.metrics.catalogue import METRICS


class Flags(NamedTuple):
    """The rows predicted as one class, by what their label says, in each hour or each day."""

    edges: Ints
    """The instants at which the periods start, and then the one at which the last ends."""
    day: Ints
    """The index of each period's day."""
    right: Floats
    wrong: Floats
    pending: Floats
    """The flags that wait for a label, or whose label is unusable."""
    silent: Floats
    """The flags that are final with no label, and are not taken as negative."""
    final: Bools

    @property
    def total(self) -> Floats:
        return self.right + self.wrong + self.pending + self.silent

    @property
    def labelled(self) -> Floats:
        return self.right + self.wrong

    def part(self, first: int, end: int) -> "Flags":
        edges, day, right, wrong, pending, silent, final = self
        cut = slice(first, end)
        counts = (right[cut], wrong[cut], pending[cut], silent[cut])
        return Flags(edges[first : end + 1], day[cut], *counts, final[cut])

    @property
    def settled(self) -> Bools:
        """Says for each day whether its precision can be taken as it stands.

        A day is judged by the week up to it: picking single days with nothing pending would favour
        those that happen to have few flags of the slower kind.
        """
        pending, total = (np.convolve(n, np.ones(7))[: len(n)] for n in (self.pending, self.total))
        return self.final | METRICS["precision"].is_settled(pending / np.maximum(total, 1))

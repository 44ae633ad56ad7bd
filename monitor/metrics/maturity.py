"""When silence stops meaning "not yet"."""

from dataclasses import dataclass

import numpy as np

from monitor.core.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Maturity:
    seconds: float
    first_label: float | None
    complete: bool = False

    def final_until(self, clock: Floats | float | None, day_end: Ints, has_label: Bools) -> Floats:
        """By day: its hours that end by this instant are final. A NaN clock has not started."""
        if self.complete:
            return np.full(len(day_end), np.inf)
        if clock is None or self.first_label is None:
            return np.full(len(day_end), -np.inf)
        # Nobody was collecting labels then, so the silence of these days says nothing.
        too_early = ~has_label & (day_end + self.seconds < self.first_label)
        return np.where(too_early | np.isnan(clock), -np.inf, clock - self.seconds)

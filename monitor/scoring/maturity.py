"""When silence stops meaning "not yet"."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Maturity:
    seconds: float
    first_label: float | None
    complete: bool = False

    def final_until(self, clock: float | None, day_end: float, has_label: bool) -> float:
        """The hours of a day that end by the returned instant are final."""
        if self.complete:
            return math.inf
        if clock is None or self.first_label is None:
            return -math.inf
        if not has_label and day_end + self.seconds < self.first_label:
            # Nobody was collecting labels then, so this day's silence says nothing.
            return -math.inf
        return clock - self.seconds

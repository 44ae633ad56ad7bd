"""What the first reviews of flags said, and how many are still due."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from monitor.core.arrays import Floats
from monitor.core.calendar import HOUR
from monitor.core.counts import PENDING
from monitor.core.labels import LabelPolicy
from monitor.core.summaries import FIRST_LABEL_HOURS
from monitor.core.sums import Reviews
from monitor.labels.chances import Labelling

_NEARLY_ALL = 0.99


@dataclass(frozen=True)
class UsualReviews:
    """How the live version's flags were reviewed on final days."""

    policy: LabelPolicy
    coverage: float
    later: Floats
    """The share of reviews that took at least each of FIRST_LABEL_HOURS."""
    clock: float
    """The time up to which reviews have arrived."""

    @classmethod
    def of(
        cls, policy: LabelPolicy, labelling: Labelling, clock: float, *, are_overturned: bool
    ) -> "UsualReviews | None":
        """Gives None where there are no reviews, or precision itself is known as soon as they."""
        if not policy.binary or policy.silence_is_negative[1]:
            return None
        flags = labelling.rows[_is_live_flag(policy, labelling.rows) & labelling.rows["final"]]
        n, hours = (flags.loc[flags["asked"], name] for name in ("n", "first_label_hours"))
        coverage = n.sum() / max(flags["n"].sum(), 1)
        if not coverage or (coverage >= _NEARLY_ALL and not are_overturned):
            return None
        later = np.array([n[hours >= least].sum() for least in FIRST_LABEL_HOURS]) / n.sum()
        return cls(policy, min(coverage, _NEARLY_ALL), later, clock)

    def sums(self, rows: pd.DataFrame, asked: Floats) -> Reviews:
        is_flag = _is_live_flag(self.policy, rows).to_numpy()
        weight, squares = rows[["weight", "squared_weight"]].to_numpy().T * is_flag
        first, outcome = rows[["first_class", "outcome"]].to_numpy().T
        reviewed = asked * (outcome >= 0)
        age = (self.clock - rows["matures_from"].to_numpy()) / HOUR
        step = np.searchsorted(FIRST_LABEL_HOURS, age, side="right").clip(min=1) - 1
        # Bayes' rule for a flag that has had no review so far.
        to_come = self.coverage * self.later[step]
        return Reviews(
            right=weight * reviewed * (first == 1),
            wrong=weight * reviewed * (first == 0),
            variance=squares * reviewed,
            due=weight * (outcome == PENDING) * to_come / (to_come + 1 - self.coverage),
        )


def _is_live_flag(policy: LabelPolicy, rows: pd.DataFrame) -> pd.Series:
    return (rows["decision"] == 1) & ~rows["version"].isin(policy.shadows)

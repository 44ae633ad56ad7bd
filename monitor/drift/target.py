"""What the labels of a model that just meets `min_precision` would show.

The target is for the precision that `show` gives: that of all flags, by their last labels. The
charts see only the reviewed flags, by their first. So the target is moved by the odds ratio between
the two. Each day's scores and segments give its share of that ratio as the labels come, and the
weights of the final days give its level.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from monitor.core.alerts import Evidence, JudgedBy
from monitor.core.arrays import Floats, Ints
from monitor.drift.judged import Judged
from monitor.labels.as_of import latest
from monitor.metrics.catalogue import METRICS

_DAYS_TO_JUDGE_THE_UNKNOWN = 28
_TINY = 1e-6


@dataclass(frozen=True)
class Target:
    judged: Judged
    level: float

    @cached_property
    def odds(self) -> Floats:
        """Gives the factor on the target's odds that each day's labelled flags must reach.

        Where precision can never be known, both its upper bound and the reviewed precision must.
        """
        if not self._unknown:
            return self._against_the_weighted
        flags = self.judged.observed.daily_flags(self.judged.k)
        reviewed = min(self._odds_ratio(flags.right, flags.wrong, 1), 1)
        needed = max(self.level - self._unknown, _TINY) / (1 - self.level)
        bound = self._against_the_weighted * needed / (self.level / (1 - self.level))
        return np.maximum(bound, reviewed)

    def restated(self, evidence: Evidence, days: Ints) -> tuple[Evidence, JudgedBy]:
        """Gives the range that these days' labels imply for all flags, and what is too low."""
        labels = self.judged.daily.labelled[days] + _TINY
        odds = float(np.average(self._against_the_weighted[days], weights=labels))
        low, high = (p / (p + odds * (1 - p)) for p in (evidence.low, evidence.high))
        low, high = low * (1 - self._unknown), high * (1 - self._unknown) + self._unknown
        if self._unknown and high >= self.level:
            return evidence, "reviewed_precision"
        return replace(
            evidence, low=low, high=high
        ), "upper_bound" if self._unknown else "precision"

    @cached_property
    def _final(self) -> Ints:
        daily = self.judged.daily
        return latest(daily.final & (daily.labelled > 0))

    @cached_property
    def _unknown(self) -> float:
        """Gives the share of flags that no label stands for, or 0 if precision is known even so."""
        sampled, k = self.judged.observed.sampled, self.judged.k
        days = self._final[-_DAYS_TO_JUDGE_THE_UNKNOWN:]
        share = sampled.unknown[k, days].sum() / max(sampled.rows[k, days].sum(), 1)
        reach = share * max(self.level, 1 - self.level)
        return 0 if METRICS["precision"].is_settled(reach) else float(share)

    @cached_property
    def _against_the_weighted(self) -> Floats:
        """Gives each day's odds of a right verdict, over those of the weighted labels."""
        observed, k, coverage = self.judged.observed, self.judged.k, self.judged.coverage
        flags, weights, days = observed.daily_flags(k), observed.daily_weights, self._final
        by_day = coverage.tilt if self._unknown else coverage.against_all
        right = flags.right * weights.hit[k]
        ratio = self._odds_ratio(right * weights.logged_odds[k], flags.labelled - right, by_day)
        # Uneven weights make that ratio uncertain, and doubt goes in the model's favour.
        extra = max(float(weights.variance[k, days].mean()) - 1, 0) if len(days) else 0
        counts = np.array([flags.right[days].sum(), flags.wrong[days].sum()]) + 1
        return np.asarray(by_day * ratio * np.exp(-np.sqrt(extra * (1 / counts).sum())))

    def _odds_ratio(self, right: Floats, wrong: Floats, known: Floats | float) -> float:
        """Gives the odds of the verdicts over those of these counts, beyond a `known` factor.

        This is the estimator of Mantel and Haenszel, with a stratum for each final day.
        """
        verdicts, days = self.judged.daily, self._final
        total = np.maximum(right + wrong, _TINY)
        top = (verdicts.right * wrong / total)[days].sum()
        bottom = (verdicts.wrong * known * right / total)[days].sum()
        return float((top + 1) / (bottom + 1))

"""Which segment values and versions carry a fall in precision."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from monitor.core.alerts import VERSION, AlertPolicy, Group
from monitor.core.arrays import Ints
from monitor.labels.as_of import CountsAsOf

_NEARLY_ALL_FLAGS = 0.95  # a value with this share is the whole again, so naming it says nothing
_STANDARD_ERRORS = 2


class _Flags(NamedTuple):
    extra: float
    """The wrong flags during the fall, beyond those that are usual."""
    wrong: float
    usual: float
    """All flags of the normal days."""

    @classmethod
    def total(cls, parts: Iterable["_Flags"]) -> "_Flags":
        return cls(*map(sum, zip(*parts, strict=True)))

    def share_of(self, whole: "_Flags") -> float | None:
        """Gives its share of the extra wrong flags, if that is far more than its size explains."""
        share = min(1.0, self.extra / whole.extra) if whole.extra else 0
        usual = self.usual / max(1, whole.usual)
        return share if usual < _NEARLY_ALL_FLAGS and share >= (1 + usual) / 2 else None


@dataclass(frozen=True)
class Carriers:
    """A comparison of each group's wrong flags `during` a fall with those on `normal` days."""

    observed: CountsAsOf
    k: int
    normal: Ints
    during: Ints
    baseline: float
    alerting: AlertPolicy

    def of_the_model(self) -> dict[Group, float]:
        """Finds the value of each segment that has most of the extra wrong flags, and its share.

        Of a value and a crossed value within it, only one is named: the narrowest that carries.
        """
        found = {}
        for column in dict.fromkeys(group.column for group in self._flags):
            values = {g: flags for g, flags in self._flags.items() if g.column == column}
            worst = max(values, key=lambda group: values[group].extra)
            if share := values[worst].share_of(_Flags.total(values.values())):
                found[worst] = share
        contains, narrowest = self.alerting.contains, dict[Group, float]()
        for group, share in found.items():
            if not any(contains(wider, group) for wider in found):
                inner = self.within(group).items() or [(group, 1.0)]
                narrowest |= {g: found.get(g, share * part) for g, part in inner}
        return {g: x for g, x in narrowest.items() if not any(contains(g, n) for n in narrowest)}

    def within(self, group: Group) -> dict[Group, float]:
        """Finds the narrowest crossed values that carry a group's extra wrong flags."""
        found, contains = {}, self.alerting.contains
        for inner in (x for x in self.observed.cube.groups if contains(group, x)):
            part, whole = self._flags[inner], self._flags[group]
            if share := part.share_of(whole):
                usual = part.usual / max(1, whole.usual)
                by_chance = _STANDARD_ERRORS * math.sqrt(whole.wrong * usual * (1 - usual))
                if part.extra - usual * whole.extra > by_chance:
                    found[inner] = share
        return {g: x for g, x in found.items() if not any(contains(g, n) for n in found)}

    @cached_property
    def _flags(self) -> dict[Group, _Flags]:
        observed, normal, during, baseline = self.observed, self.normal, self.during, self.baseline
        traffic = observed.rows[during].sum() / max(observed.rows[normal].sum(), 1)
        found = {}
        for g, group in enumerate(observed.cube.groups):
            if self.alerting.is_shadow(group):
                continue
            flags = observed.daily_verdicts(self.k, g)
            labelled = flags.labelled[during].sum()
            excess = flags.wrong - (1 - baseline) * flags.labelled
            # A value that was always worse than the rest carries only what it has added.
            scale = min(traffic, labelled / max(flags.labelled[normal].sum(), 1))
            extra = max(0, excess[during].sum() - scale * excess[normal].sum())
            # The version before a release has some hours in these days, and luck is no fault.
            by_chance = _STANDARD_ERRORS * math.sqrt(baseline * (1 - baseline) * labelled)
            if group.column == VERSION and extra < by_chance:
                extra = 0
            usual = flags.total[normal if len(normal) else during].sum()
            found[group] = _Flags(*map(float, (extra, flags.wrong[during].sum(), usual)))
        return found

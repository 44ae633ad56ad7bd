"""The strata within which labelled rows stand for the others: by action, and by what proxies say.

Each stratum's size is known in every window, whichever rows happened to be sampled. Using that is
post-stratification, which metrics/stratified.py carries out.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monitor.core.arrays import Ints, add_at, divide, one_row_of_each
from monitor.core.counts import UNLABELLED, Strata
from monitor.core.labels import LabelPolicy
from monitor.core.table import Table
from monitor.labels.coverage import Coverage


def stratum_keys(coverage: Coverage, decision: NDArray[np.int8], *, by_decision: bool) -> Ints:
    """Numbers each row's action, and whether each proxy agrees with the model's `decision`.

    A matrix of the model keeps its decisions apart anyway. Any other needs them `by_decision`.
    """
    policy = coverage.policy
    key = np.zeros(len(decision), np.int64)
    if policy.binary:  # with more classes, the action is the predicted class
        key = 2 * coverage.action + (decision == 1) * by_decision
    for proxy in policy.proxies:
        said = coverage.class_by(proxy)
        key = 3 * key + (said >= 0) * (1 + (said == decision))
    return key


@dataclass(frozen=True)
class Stratification:
    """The strata that a model's stored rows are in."""

    keys: Ints
    """The `stratum_keys` that occur, in order."""
    strata: Strata

    @classmethod
    def of(cls, policy: LabelPolicy, cells: Table) -> "Stratification":
        """Reads the whole summary `cells`."""
        if not cells:
            classes = len(policy.classes)
            return cls(np.zeros(1, np.int64), Strata(("",), np.zeros((1, classes, classes))))
        keys, stratum = np.unique(cells["stratum_key"], return_inverse=True)
        actions = tuple(policy.actions[i].name for i in cells["acted"][one_row_of_each(stratum)])
        counted = cells["counted"]
        has_its_outcome = cells["final"] | (cells["drawn"] & ~cells["by_silence"])
        used = cells["requested"] & has_its_outcome & ((counted >= 0) | (counted == UNLABELLED))
        used &= (cells["decision"] >= 0) & ~policy.shadows.among(cells["version"])
        labels = np.zeros((len(keys), len(policy.classes), len(policy.classes)))
        places = stratum[used], counted[used].clip(min=0), cells["decision"][used]
        add_at(labels, tuple(x.astype(np.int64) for x in places), cells["n"][used])
        # A stratum that has never had a label takes after those most like it. A holdout stands for
        # all rows of its action, and what a proxy says tells more than the action does.
        said = keys % 3 ** len(policy.proxies)
        by_proxies = np.array([labels[said == own].sum(axis=0) for own in said])
        by_action = labels.sum(axis=2, keepdims=True)
        for alike in (
            (by_proxies, labels.sum(axis=0)) if policy.proxies else (by_action,) * policy.binary
        ):
            labels = np.where(labels.any(axis=1, keepdims=True), labels, alike)
        usual = np.nan_to_num(divide(labels, labels.sum(axis=1, keepdims=True)))
        return cls(keys, Strata(actions, usual))

    def of_rows(self, rows: Table) -> Ints:
        """Gives the index of each row's stratum."""
        return np.asarray(self.keys.searchsorted(rows["stratum_key"]).clip(max=len(self.keys) - 1))

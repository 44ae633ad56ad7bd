"""Labels that the config says there cannot be, and the unlabelled rows that they put in doubt."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import Literal

import numpy as np

from monitor.core.arrays import Floats
from monitor.core.calendar import DAY, HOUR
from monitor.core.cube import CubeRows
from monitor.core.labels import LabelPolicy

ContradictionKind = Literal[
    "late_labels",
    "only_positives_are_labelled",
    "flags_are_never_labelled",
    "flags_are_never_cleared",
    "short_retention",
    "versions_share_ids",
    "score_is_of_another_class",
]

ENOUGH_ROWS = 30
_TOO_MANY_LATE = 0.1
_NEARLY_ALL = 0.98
_DAYS_OF_DELAYS = 91


@dataclass(frozen=True)
class Contradiction:
    """One way in which the counts contradict the config, and the rows that it puts in doubt."""

    kind: ContradictionKind
    message: str
    silent: tuple[int, ...] = ()
    """The predicted classes whose unlabelled rows do not mean what the config says."""
    since: float = -np.inf
    """The instant after which such rows must have been predicted, to be in doubt."""
    blended: tuple[date, ...] = ()
    """The days on which versions scored the same ids, so that only each one's own metrics hold."""
    of_scores: bool = False
    """Whether it puts the scores in doubt, and so every metric that comes from them."""


def of_silence(
    policy: LabelPolicy, labelled: Floats, silent_flags: float, silent_rest: float
) -> Iterator[Contradiction]:
    """Finds whether a model with two classes has labels that `unlabelled` says it cannot have.

    `labelled` is the confusion matrix of all days. `silent_flags` counts the final flags with no
    label, and `silent_rest` the other rows with none, final or not.
    """
    (tn, fp), (fn, tp) = labelled.astype(int).tolist()
    rule = policy.unlabelled
    silent_flags = int(silent_flags)
    never_cleared = tp >= ENOUGH_ROWS and not fp and silent_flags >= ENOUGH_ROWS
    if rule == "sampled" and fn >= max(ENOUGH_ROWS, 9 * tn) and silent_rest > fn:
        yield Contradiction(
            "only_positives_are_labelled",
            f"labels.unlabelled is sampled, but {fn:,} of the {fn + tn:,} labelled unflagged rows "
            "are positive, so they are no sample. Use "
            + ("negative" if tp and not fp else "negative_if_unflagged"),
            silent=(0, 1) if never_cleared else (0,),
        )
    if rule == "negative" and silent_flags >= ENOUGH_ROWS and fn and not tp + fp:
        yield Contradiction(
            "flags_are_never_labelled",
            f"labels.unlabelled is negative, but none of {silent_flags:,} mature flags has a "
            f"label, while {fn + tn:,} unflagged rows have one. If a flag prevents the outcome, "
            "have some flags reviewed, record them in a label column, and use "
            "negative_if_unflagged",
            silent=(1,),
        )
    if rule == "negative_if_unflagged" and never_cleared:
        yield Contradiction(
            "flags_are_never_cleared",
            f"labels.unlabelled is negative_if_unflagged, but all {tp:,} labelled flags are "
            f"positive and {silent_flags:,} mature ones have no label. If only positives are "
            "recorded, use negative",
            silent=(1,),
        )


def of_delays(
    policy: LabelPolicy, delays: CubeRows, clock: float, *, dated: bool
) -> Iterator[Contradiction]:
    """Finds whether too many labels come after `maturity`, from the delays on final days.

    Only a habit counts: one outage or backfill must not hold metrics back for months.
    """
    delays = delays.pick(np.flatnonzero((delays.predicted >= 0) & (delays.actual >= 0)))
    recent = delays.time > delays.time.max(initial=0) - _DAYS_OF_DELAYS * DAY
    hours, hour, decision, _, _, n, _ = delays.pick(np.flatnonzero(recent))
    week = (hour - hour.min(initial=2**40)) // (7 * DAY)
    delay = hours * float(HOUR)
    late = delay > policy.maturity + (DAY if dated else 0)

    late_shares = {}
    horizon = 0.0
    for k in np.unique(decision[late]).tolist():
        own = n * (decision == k)
        weekly, weekly_late = np.bincount(week, own), np.bincount(week, own * late)
        habit = (weekly_late > _TOO_MANY_LATE / 2 * weekly).sum() > (weekly > 0).sum() / 2
        came = np.bincount(((hour + delay) // DAY).astype(int), own * late)
        one_load = np.convolve(came, np.ones(3)).max() > weekly_late.sum() / 2
        are_many = weekly_late.sum() >= max(ENOUGH_ROWS, _TOO_MANY_LATE * weekly.sum())
        if habit and are_many and not one_load:
            late_shares[k] = weekly_late.sum() / weekly.sum()
            by_then = np.bincount((delay // DAY).astype(int), own).cumsum()
            horizon = max(horizon, DAY * float(by_then.searchsorted(_NEARLY_ALL * own.sum()) + 1))
    if late_shares:
        worst = max(late_shares, key=late_shares.__getitem__)
        yield Contradiction(
            "late_labels",
            f"labels.maturity is {policy.maturity / DAY:.3g}d, but {late_shares[worst]:.0%} of the "
            f"labels on rows predicted {policy.classes[worst]!r} came later. Raise it to "
            f"{horizon / DAY:.0f}d or more",
            silent=tuple(late_shares),
            since=(clock - horizon) // DAY * DAY - DAY,
        )

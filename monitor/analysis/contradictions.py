"""Settings that the counts contradict, and the rows that are therefore in doubt."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

import numpy as np
import pandas as pd

from monitor.config import Model
from monitor.core.arrays import Bools
from monitor.core.calendar import DAY, HOUR
from monitor.core.counts import PENDING, UNLABELLED
from monitor.metrics.histogram import look_like_confidences
from monitor.store import StoredDay

ContradictionKind = Literal[
    "late_labels",
    "only_positives_are_labelled",
    "flags_are_never_labelled",
    "flags_are_never_cleared",
    "short_retention",
    "versions_share_ids",
    "score_is_of_another_class",
]

_ENOUGH_ROWS = 30
_TOO_MANY_LATE = 0.1
_NEARLY_ALL = 0.98
_DAYS_OF_DELAYS = 91
_TOO_MANY_SHARED = 0.1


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

    def doubts(self, rows: pd.DataFrame) -> Bools:
        """Says for each row whether it is an unlabelled one that this puts in doubt."""
        chosen = np.isin(rows["decision"], self.silent) & (rows["hour"] > self.since)
        return np.asarray(chosen & (rows["counted"] == UNLABELLED))


def contradictions(
    model: Model,
    cells: pd.DataFrame,
    delays: pd.DataFrame,
    scores: pd.DataFrame,
    days: Mapping[date, StoredDay],
    clock: float | None,
) -> list[Contradiction]:
    """Finds every way in which the stored counts contradict the model's config.

    `cells` and `delays` must have the columns that `History` adds, but for `outcome`, and no rows
    of a shadow version. `scores` has the same columns, for the latest days of every version.
    """
    found = [*_of_silence(model, cells)] if model.binary else []
    if clock and not model.labels.complete:
        found += _of_delays(model, delays[delays["final"]], days, clock)
    return [*found, *_of_days(model, cells, days), *_of_scores(model, scores)]


def _of_silence(model: Model, cells: pd.DataFrame) -> Iterator[Contradiction]:
    def count(decision: int, *outcomes: int) -> int:
        return int(
            cells["n"][(cells["decision"] == decision) & cells["counted"].isin(outcomes)].sum()
        )

    (tn, fp), (fn, tp) = ([count(decision, truth) for decision in (0, 1)] for truth in (0, 1))
    rule, silent_flags = model.labels.unlabelled, count(1, UNLABELLED)
    never_cleared = tp >= _ENOUGH_ROWS and not fp and silent_flags >= _ENOUGH_ROWS
    if rule == "sampled" and fn >= max(_ENOUGH_ROWS, 9 * tn) and count(0, UNLABELLED, PENDING) > fn:
        yield Contradiction(
            "only_positives_are_labelled",
            f"labels.unlabelled is sampled, but {fn:,} of the {fn + tn:,} labelled unflagged rows "
            "are positive, so they are no sample. Use "
            + ("negative" if tp and not fp else "negative_if_unflagged"),
            silent=(0, 1) if never_cleared else (0,),
        )
    if rule == "negative" and silent_flags >= _ENOUGH_ROWS and fn and not tp + fp:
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


def _of_delays(
    model: Model, delays: pd.DataFrame, days: Mapping[date, StoredDay], clock: float
) -> Iterator[Contradiction]:
    """Finds whether too many labels come after `maturity`.

    Only a habit counts: one outage or backfill must not hold metrics back for months.
    """
    delays = delays[(delays["decision"] >= 0) & (delays["counted"] >= 0)]
    hour = delays["hour"].to_numpy()
    recent = hour > hour.max(initial=0) - _DAYS_OF_DELAYS * DAY
    week = (hour[recent] - hour[recent].min(initial=2**40)) // (7 * DAY)
    n, decision, hours = (
        delays[name].to_numpy()[recent] for name in ("n", "decision", "delay_hours")
    )
    allowed = model.labels.maturity + DAY * any(day.dated for day in days.values())
    late, delay = hours * HOUR > allowed, hours * float(HOUR)

    classes, shares, horizon = [], [], 0.0
    for k in np.unique(decision[late]).tolist():
        own = n * (decision == k)
        weekly, weekly_late = np.bincount(week, own), np.bincount(week, own * late)
        habit = (weekly_late > _TOO_MANY_LATE / 2 * weekly).sum() > (weekly > 0).sum() / 2
        came = np.bincount(((hour[recent] + delay) // DAY).astype(int), own * late)
        one_load = np.convolve(came, np.ones(3)).max() > weekly_late.sum() / 2
        if (
            habit
            and not one_load
            and weekly_late.sum() >= max(_ENOUGH_ROWS, _TOO_MANY_LATE * weekly.sum())
        ):
            classes.append(k)
            shares.append(weekly_late.sum() / weekly.sum())
            reach = np.quantile(delay, _NEARLY_ALL, weights=own, method="inverted_cdf")
            horizon = max(horizon, float(reach) // DAY * DAY + DAY)
    if classes:
        worst = model.classes[classes[int(np.argmax(shares))]]
        yield Contradiction(
            "late_labels",
            f"labels.maturity is {model.labels.maturity / DAY:.3g}d, but {max(shares):.0%} of the "
            f"labels on rows predicted {worst!r} came later. Raise it to "
            f"{horizon / DAY:.0f}d or more",
            silent=tuple(classes),
            since=(clock - horizon) // DAY * DAY - DAY,
        )


def _of_days(
    model: Model, cells: pd.DataFrame, days: Mapping[date, StoredDay]
) -> Iterator[Contradiction]:
    maturity, newest = model.labels.maturity, max((d.ends_at for d in days.values()), default=0)
    purged = [day for day in days.values() if day.held == "retention"]
    last = purged[-1] if purged and not model.labels.complete else None
    if last and (last.held_clock or 0) < last.matures_from + maturity > newest - 7 * DAY:
        yield Contradiction(
            "short_retention",
            f"the source dropped rows of {last.day} before labels.maturity had passed, so such "
            "days never become final. Keep rows for longer",
        )
    shared = {
        d.day
        for d in days.values()
        if d.shared_ids >= max(_ENOUGH_ROWS, _TOO_MANY_SHARED * d.predictions)
    }
    # On the day of a release, one version follows the other, and may well score an item again.
    habit = {day for day in shared if {day + timedelta(days=n) for n in (-1, 1)} & shared}
    blended = [
        days[d] for d in sorted(shared) if d in habit or _side_by_side(cells[cells["day"] == d])
    ]
    if blended:
        yield Contradiction(
            "versions_share_ids",
            f"several versions scored the same ids from {blended[0].day} to "
            f"{blended[-1].day}, so totals count those items twice. List the versions that act on "
            "nothing in shadow_versions",
            blended=tuple(day.day for day in blended),
        )


def _of_scores(model: Model, scores: pd.DataFrame) -> Iterator[Contradiction]:
    top = model.predictions.top_score or 1
    for _, rows in scores.groupby("version"):
        decision, n, low, high = (
            rows[x].to_numpy() for x in ("decision", "n", "minimum", "maximum")
        )
        if look_like_confidences(decision, n, low, high, top):
            yield Contradiction("score_is_of_another_class", misread_scores(model), of_scores=True)
            return


def misread_scores(model: Model) -> str:
    """Words what is wrong with scores that look like confidences, and how to mend it."""
    if model.predictions.score_of == "predicted":
        return (
            f"predictions.score_of is predicted, but most unflagged rows score under a half in "
            f"{model.predictions.score!r}, so that is no confidence in their class. Remove score_of"
        )
    return (
        f"most unflagged rows score over a half in {model.predictions.score!r}, and many as high "
        "as flagged ones. If that is the confidence in the predicted class, set "
        "predictions.score_of to predicted. If it is the negative class's score, name the positive "
        "one's. If it really is the positive one's, set score_of to positive"
    )


def _side_by_side(cells: pd.DataFrame) -> bool:
    versions = cells.groupby("hour")["version"].transform("nunique")
    return bool(cells["n"][versions > 1].sum() > cells["n"].sum() / 2)

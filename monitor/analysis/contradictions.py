"""Settings that the counts contradict."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, timedelta

import numpy as np

from monitor.config import Model
from monitor.core.arrays import combination_codes, one_row_of_each
from monitor.core.calendar import DAY
from monitor.core.counts import PENDING, UNLABELLED
from monitor.core.cube import CubeRows
from monitor.core.table import Table
from monitor.labels.contradictions import (
    ENOUGH_ROWS,
    Contradiction,
    of_delays,
    of_feed,
    of_holdout,
    of_silence,
)
from monitor.labels.coverage import Coverage
from monitor.metrics.histogram import look_like_confidences
from monitor.store import StoredDay

_TOO_MANY_SHARED = 0.1


def contradictions(
    model: Model,
    cells: Table,
    delays: Table,
    scores: Table,
    days: Mapping[date, StoredDay],
    clocks: Sequence[float | None],
    coverage: Callable[[Table], Coverage],
) -> list[Contradiction]:
    """Finds every way in which the stored counts contradict the model's config.

    `cells` and `delays` are those of the stored summaries, with no rows of a shadow version.
    `scores` is that of the latest days of every version. `clocks` are those of the true feeds, and
    `coverage` reads the routes of some rows.
    """
    policy = model.label_policy
    final = delays.where(delays["final"])
    dated = any(day.dated for day in days.values())
    found: list[Contradiction] = []
    if policy.has_routes:
        routes, of_delay = coverage(cells), coverage(final)
        found += of_holdout(cells, routes)
        for feed, clock in zip(policy.feeds, clocks, strict=True):
            found += of_feed(policy, feed, cells, routes)
            if clock and not feed.complete:
                own = final.where(of_delay.won_by(feed) & of_delay.covered_by(feed))
                own = own.assign(decision=own["acted"], watched=own["counted"])
                rows = CubeRows.of(own, own["delay_hours"])
                found += of_delays(policy, rows, clock, dated=dated, feed=feed)
    else:
        found += _of_silence(model, cells) if model.binary else ()
        if clocks[0] and not model.complete:
            found += of_delays(
                policy, CubeRows.of(final, final["delay_hours"]), clocks[0], dated=dated
            )
    return [
        *found,
        *_short_retention(model, days),
        *_shared_ids(cells, days),
        *_of_scores(model, scores),
    ]


def _of_silence(model: Model, cells: Table) -> Iterator[Contradiction]:
    n, decisions, counted = (cells[name] for name in ("n", "decision", "counted"))

    def count(decision: int, *outcomes: int) -> int:
        return sum(int(n[(decisions == decision) & (counted == x)].sum()) for x in outcomes)

    labelled = np.array([[count(decision, truth) for decision in (0, 1)] for truth in (0, 1)])
    silent = count(1, UNLABELLED), count(0, UNLABELLED, PENDING)
    return of_silence(model.label_policy, labelled, *silent)


def _short_retention(model: Model, days: Mapping[date, StoredDay]) -> Iterator[Contradiction]:
    """Finds whether the source has lately purged a day before it was final."""
    purged = [day for day in days.values() if day.held == "retention"]
    if not purged or model.complete:
        return
    last = purged[-1]
    final_at = last.matures_from + model.maturity
    a_week_ago = max(day.ends_at for day in days.values()) - 7 * DAY
    if final_at > max(last.held_clock or 0, a_week_ago):
        policy = model.label_policy
        slowest = policy.key_of(max(policy.feeds, key=lambda feed: feed.maturity))
        yield Contradiction(
            "short_retention",
            f"the source dropped rows of {last.day} before {slowest}.maturity had passed, so such "
            "days never become final. Keep rows for longer",
        )


def _shared_ids(cells: Table, days: Mapping[date, StoredDay]) -> Iterator[Contradiction]:
    """Finds the days on which live versions scored the same items side by side."""
    shared = {
        d.day
        for d in days.values()
        if d.shared_ids >= max(ENOUGH_ROWS, _TOO_MANY_SHARED * d.predictions)
    }
    # On the day of a release, one version follows the other, and may well score an item again.
    habit = {day for day in shared if {day + timedelta(days=n) for n in (-1, 1)} & shared}
    blended = [
        days[d]
        for d in sorted(shared)
        if d in habit or _side_by_side(cells.where(cells["day"].isin([d])))
    ]
    if blended:
        yield Contradiction(
            "versions_share_ids",
            f"several versions scored the same ids from {blended[0].day} to "
            f"{blended[-1].day}, so totals count those items twice. List the versions that act on "
            "nothing in shadow_versions, or set predictions.shadow",
            blended=tuple(day.day for day in blended),
        )


def _of_scores(model: Model, scores: Table) -> Iterator[Contradiction]:
    top = model.predictions.score_scale or 1
    for version in scores["version"].distinct():
        rows = scores.where(scores["version"].isin([version]))
        decision, n, low, high = (rows[x] for x in ("decision", "n", "minimum", "maximum"))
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


def _side_by_side(cells: Table) -> bool:
    """Says whether most rows are in hours that have several versions."""
    hour = combination_codes([cells["hour"]])
    pairs = one_row_of_each(combination_codes([hour, cells["version"]]))
    versions = np.bincount(hour[pairs])[hour]
    return bool(cells["n"][versions > 1].sum() > cells["n"].sum() / 2)

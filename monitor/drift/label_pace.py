"""Noticing that a label feed is behind, though some labels still come.

Where silence means "negative", a feed that trickles or works off a backlog would make days final
whose positives have not come. So the label clock stops where the labels began to fall short.
"""

import numpy as np

from monitor.core.arrays import Floats, Ints
from monitor.core.calendar import DAY
from monitor.drift.as_of import CountsAsOf, DelayCurve, latest
from monitor.drift.cube import MISSED, RIGHT, WRONG
from monitor.drift.reference import dispersion

_FEWEST_DAYS = 7
_SHORT, _FAR_TOO_SHORT = 0.75, 0.25  # of the labels that are due
_LIMIT = 8  # a log-likelihood ratio, in units of the daily dispersion
_FEWEST_STRAGGLERS = 30
_ORDINARY, _STANDARD_ERRORS = 0.25, 3  # stragglers within these log odds, or chance, are on time


def behind_since(observed: CountsAsOf) -> float | None:
    """Finds the time of the first predictions that lack labels which should have come by now.

    `observed` must not be held back already. Only the feed of positives matters here: that of the
    unflagged rows under `negative_if_unflagged`, and of all rows under `negative`.
    """
    policy, cube = observed.policy, observed.cube
    if policy.unlabelled == "sampled" or policy.complete:
        return None
    with_flags = policy.unlabelled == "negative"

    def positives(counts: Floats) -> Floats:
        return np.asarray(counts[0, WRONG] + with_flags * counts[1, RIGHT])

    came = positives(cube.daily)[: observed.today + 1]
    days = latest(observed.final & (observed.rows > 0) & (np.cumsum(came[::-1])[::-1] > 0), 91)
    if len(days) < _FEWEST_DAYS:
        return None
    # The median week, since the newest of these days may be short of labels themselves.
    weeks = np.array_split(days, len(days) // 7)
    rate = float(np.median([came[week].sum() / observed.rows[week].sum() for week in weeks]))
    if not rate:
        return None

    first_day = int(days[0])
    hours = observed.hours_from(first_day)
    edges, got = cube.hours[hours.start : hours.stop + 1], positives(cube.hourly[..., hours])
    in_all = rate * cube.hourly[..., hours].sum(axis=(0, 1))
    delays = cube.delays[1, MISSED] + with_flags * cube.delays[1, RIGHT]
    curve = DelayCurve(cube.ages, np.append(0, delays[days].sum(axis=0).cumsum()))
    clock = policy.clock(observed.label_times, observed.now) or observed.now
    if curve.total:
        due = in_all * curve.by(clock, edges) / curve.total
    else:  # labels with no time are only known to be due by the maturity
        due = in_all * (edges[1:] <= clock - policy.maturity)

    got, due = got[::-1].cumsum()[::-1], due[::-1].cumsum()[::-1] + 1e-9  # from each hour on
    evidence = (got < _SHORT * due) * (due - got + got * np.log(np.maximum(got, 1e-9) / due))
    start = int(evidence.argmax())
    since, earlier = float(edges[start]), days[observed.days[days + 1] <= edges[start]]
    if len(earlier) < _FEWEST_DAYS:
        return None
    if evidence[start] < _LIMIT * dispersion(came[earlier], rate * observed.rows[earlier]):
        return None
    on_time = _stragglers_are_on_time(observed, delays, earlier, since, clock)
    is_behind = got[start] < _FAR_TOO_SHORT * due[start] if on_time is None else not on_time
    return since if is_behind else None


def _stragglers_are_on_time(
    observed: CountsAsOf, delays: Floats, earlier: Ints, since: float, clock: float
) -> bool | None:
    """Says whether predictions from before `since` have gone on getting their labels as usual.

    That tells fewer positives from a slow feed, which also holds back those of older predictions.
    It gives None if too few such labels were due, as when labels come at once.
    """
    ages, usual = observed.cube.ages, delays[earlier].sum(axis=0)
    if not usual.any():
        return None
    # The first labels to go missing are the slow ones, so a fault would be later than `since`.
    delay = usual @ ages[:-1] / usual.sum()
    first, end = (observed.day_of(x) for x in (since - observed.policy.maturity, since + delay))
    days = np.arange(first, min(end, observed.today))
    arrival = observed.days[days, None] + (DAY + ages[:-1] + ages[1:]) / 2
    # Each day's labels are shared out over its delays as usual, whatever their number.
    known = usual * (arrival + DAY <= clock)
    got = delays[days] * (known > 0)
    shares = known / np.maximum(known.sum(axis=1, keepdims=True), 1e-9)
    in_time = (ages[1:] <= observed.policy.maturity) * (days < observed.day_of(since))[:, None]
    usually = (known * in_time).sum(axis=1) @ observed.rows[days] / observed.rows[earlier].sum()
    if (got * in_time).sum() < usually / 2 - _STANDARD_ERRORS * np.sqrt(usually):
        return False  # they have their labels only thanks to a backlog
    late = arrival >= since + delay
    share = (shares * late).sum(axis=1)
    if (share * (1 - share)).sum() * usual.sum() / len(earlier) < _FEWEST_STRAGGLERS:
        return None
    total = got.sum(axis=1)
    # Added up in the order of arrival, so that a backlog's rush does not hide the gap before it.
    surplus = (got - total[:, None] * shares)[late][arrival[late].argsort()].cumsum()
    excess, variance = abs(surplus).max(), total @ (share * (1 - share))
    return bool(excess <= max(_STANDARD_ERRORS * np.sqrt(variance), _ORDINARY * variance))

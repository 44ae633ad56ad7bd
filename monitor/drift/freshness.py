"""The estimate of how long a feed may stay quiet before it counts as stalled."""

from collections.abc import Sequence

import numpy as np

from monitor.core.calendar import DAY
from monitor.core.feeds import Feed

MEMORY = 120 * DAY
_TWO_WEEKENDS = 15 * DAY
_A_WEEKLY_BATCH = 8 * DAY


def follow(
    before: tuple[Feed, float] | None, hours: Sequence[float], last_seen: float, least: float
) -> Feed:
    """Updates a feed's record, with how long it may stay quiet: at least `least` seconds.

    `hours` are those with rows; `before` is the feed at the last pass, and that pass's time.

    The gaps between timestamps show quiet weekends. The lags show batches of back-dated rows.
    """
    lags = []
    if before:
        feed, as_of = before
        if last_seen == feed.last_seen:
            return feed  # a stall must not teach patience while it lasts
        lags = [lag for lag in feed.lags if lag[0] > as_of - MEMORY]
        lags = sorted([*lags, (as_of, as_of - feed.last_seen)], key=lambda lag: -lag[1])[:10]

    recent = np.unique([hour for hour in hours if hour > last_seen - MEMORY])
    gaps = np.sort(np.diff(recent))[::-1]
    # The second longest of each, so that one outage is not taken for a habit.
    usual_gap = gaps[1] if len(gaps) > 2 else gaps.max(initial=0)
    usual_lag = lags[1][1] if len(lags) > 1 else 0
    if not len(recent) or recent[-1] - recent[0] < _TWO_WEEKENDS:
        least = _A_WEEKLY_BATCH
    return Feed(last_seen, float(max(least, 2 * usual_gap, 1.5 * usual_lag)), lags)

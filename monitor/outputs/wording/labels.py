"""What is wrong with a feed of predictions or labels, in plain words."""

import math
import shlex

from monitor.config import Model
from monitor.core.alerts import LABELS_STALLED
from monitor.core.calendar import day_of, local
from monitor.core.feeds import Feed
from monitor.core.labels import Shortfall

FEEDS = {"flagged_labels": "labels on flagged rows", "unflagged_labels": "labels on unflagged rows"}

_NEARLY_ALL = 0.95


def feed_in_words(name: str, feed: Feed, model: Model) -> str:
    """Words what is wrong with a feed that has stalled."""
    if feed.shortfall:
        return shortfall_in_words(feed.shortfall, model)
    return f"No {FEEDS.get(name, name)} have come since {local(feed.last_seen, model.timezone)}."


def shortfall_in_words(found: Shortfall, model: Model) -> str:
    """Words which labels are missing, which predictions wait for them, and what to do."""
    zone = model.timezone
    share = "many"
    if found.lost:
        share = "nearly all" if found.lost >= _NEARLY_ALL else f"about {found.lost:.0%}"
    if found.since is None and found.until:
        what = f"The label feed lacks {share} of the labels due before {day_of(found.until, zone)}"
    elif found.since and found.until:
        stretch = f"from {local(found.since, zone)} to {local(found.until, zone)}"
        what = f"The label feed has a gap: it lacks {share} of the labels due {stretch}"
    else:
        since = f"since {local(found.since, zone)}" if found.since else "so far"
        what = f"The label feed is behind: it lacks {share} of the labels due {since}"

    first, last = found.predictions(model.labels.maturity)
    days = [f"from {day_of(first, zone)}"] if math.isfinite(first) else []
    days.append(f"up to {day_of(last - 1, zone)}" if math.isfinite(last) else "on")
    text = f"{what}, so figures that need them wait for predictions {' '.join(days)}."
    if not found.raises_an_alert:
        return text
    command = f"afterscore accept {shlex.quote(model.name)} --alert {LABELS_STALLED}"
    return f"{text} Load those labels, or if they are lost for good, run {command}."

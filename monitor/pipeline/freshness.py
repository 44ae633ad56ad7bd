"""When predictions and labels last came, and how long each feed may stay quiet."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from monitor.analysis.drift_input import DriftInput
from monitor.analysis.history import History
from monitor.core.calendar import HOUR
from monitor.core.feeds import Feed
from monitor.core.labels import Shortfall
from monitor.drift.freshness import follow
from monitor.labels.delivery import as_accepted
from monitor.store import LastPass

_LEAST_FOR_PREDICTIONS = 3 * HOUR
_LEAST_FOR_LABELS = 26 * HOUR  # labels are often loaded nightly
_FEWEST_OVERDUE = 20


def with_feeds(history: History, before: LastPass | None, labels_before: int) -> History:
    """Adds the state of the feeds to a new pass's history, and the stretches that lack labels.

    `labels_before` is the number of labelled predictions that were stored before the pass.
    """
    feeds = _feeds(history, before, labels_before)
    return with_shortfalls(history.with_(last_pass=replace(history.last_pass, feeds=feeds)))


def with_shortfalls(history: History) -> History:
    """Finds the stretches in which too few labels came, less what a user has said of them."""
    policy, feeds = history.model.label_policy, history.last_pass.feeds
    found: list[Shortfall] = []
    if policy.silence_is_negative.any() and not policy.complete:
        found += DriftInput(history).shortfalls()
        if not policy.timed and "labels" in feeds and _is_overdue(history, feeds["labels"]):
            found.append(Shortfall(feeds["labels"].last_seen, None, lost=1))
    shortfalls = as_accepted(found, history.acceptances)
    if shortfalls == history.last_pass.shortfalls:
        return history
    # Other rows are final now, so all that was read of them is out of date.
    return replace(history, last_pass=replace(history.last_pass, shortfalls=shortfalls), _frames={})


def _feeds(history: History, before: LastPass | None, labels_before: int) -> dict[str, Feed]:
    model, last_pass = history.model, history.last_pass
    rows = history.of_version(history.stored("cells"), None)
    hours = rows["hour"].unique()
    if model.labels.complete or not len(hours):
        return {}

    def followed(name: str, times: Sequence[float], last_seen: float, least: float) -> Feed:
        earlier = (before.feeds[name], before.as_of) if before and name in before.feeds else None
        return follow(earlier, times, last_seen, least)

    newest = float(min(hours.max() + HOUR, last_pass.as_of))
    found = {"predictions": followed("predictions", hours.tolist(), newest, _LEAST_FOR_PREDICTIONS)}
    if not model.labels.time:
        # All that shows when labels came is that there are more of them than at the last pass.
        labelled, grew_at = sum(day.labels for day in history.days.values()), last_pass.as_of
        if before and "labels" in before.feeds and labelled == labels_before:
            grew_at = before.feeds["labels"].last_seen
        feed = followed("labels", hours.tolist(), grew_at, _LEAST_FOR_LABELS)
        return found | {"labels": feed}

    labels = {"labels": (_arrivals(rows), last_pass.last_label)}
    if model.binary:
        unflagged, flagged = (_arrivals(rows[rows["decision"] == k]) for k in (0, 1))
        labels = {
            "flagged_labels": (flagged, last_pass.last_flagged_label),
            "unflagged_labels": (unflagged, last_pass.last_unflagged_label),
        }
    both_are_due = model.labels.unlabelled == "negative_if_unflagged"
    for name, (times, last_seen) in labels.items():
        if last_seen:
            found[name] = followed(name, times, last_seen, _LEAST_FOR_LABELS)
        elif both_are_due or not last_pass.last_label:
            # It has never delivered, which is news once the first predictions have matured.
            found[name] = Feed(float(hours.min()), model.labels.maturity + _LEAST_FOR_LABELS)
    return found


def _is_overdue(history: History, feed: Feed) -> bool:
    """Says whether a feed has stalled while predictions went on that should have had labels."""
    days = history.days.values()
    share = sum(day.labels for day in days) / max(sum(day.predictions for day in days), 1)
    due = share * sum(day.predictions for day in days if day.ends_at > feed.last_seen)
    return feed.is_stalled(history.last_pass.as_of) and due >= _FEWEST_OVERDUE


def _arrivals(cells: pd.DataFrame) -> list[float]:
    """Lists the hours in which labels are known to have come: each cell's first and last."""
    times = cells[["first_label", "last_label"]].to_numpy().ravel()
    return list(np.unique(times[~np.isnan(times)] // HOUR * HOUR))

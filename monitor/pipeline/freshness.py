"""When predictions and labels last came, and how long each feed may stay quiet."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from monitor.analysis.history import History
from monitor.core.calendar import HOUR
from monitor.core.feeds import Feed
from monitor.drift.freshness import follow
from monitor.store import LastPass

_LEAST_FOR_PREDICTIONS = 3 * HOUR
_LEAST_FOR_LABELS = 26 * HOUR  # labels are often loaded nightly


def feeds(history: History, before: LastPass | None) -> dict[str, Feed]:
    model, last_pass, hours = history.model, history.last_pass, history.rows()["hour"].unique()
    if model.labels.complete or not len(hours):
        return {}

    def followed(name: str, times: Sequence[float], last_seen: float, least: float) -> Feed:
        earlier = (before.feeds[name], before.as_of) if before and name in before.feeds else None
        return follow(earlier, times, last_seen, least)

    newest = float(min(hours.max() + HOUR, last_pass.as_of))
    found = {"predictions": followed("predictions", hours.tolist(), newest, _LEAST_FOR_PREDICTIONS)}
    if not model.labels.time:
        return found

    rows = history.rows()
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


def _arrivals(cells: pd.DataFrame) -> list[float]:
    """Lists the hours in which labels are known to have come: each cell's first and last."""
    times = cells[["first_label", "last_label"]].to_numpy().ravel()
    return list(np.unique(times[~np.isnan(times)] // HOUR * HOUR))

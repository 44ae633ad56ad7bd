"""When a pass asks its source whether ids recur, and how it remembers the answer."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from monitor.analysis.history import History
from monitor.core.summaries import NOTHING
from monitor.source import Source
from monitor.store import Cause
from monitor.store.records import IDS_RECUR

_CHANGE_WORTH_A_LOOK = 1.25


def with_recurring_ids(source: Source, history: History, known: Mapping[str, Cause]) -> History:
    """Adds to the pass's `causes` whether ids recur, if any count could be the worse for that.

    Looking costs a search for ids on all days. So it is done when such counts are new, and again
    when they have grown or shrunk by a quarter. While figures wait for it, any change will do.
    """
    if not (suspects := _suspects(history)):
        return history
    found = known.get(IDS_RECUR)
    allowed = 1 if found else _CHANGE_WORTH_A_LOOK
    if found is None or max(suspects / found.rows, found.rows / suspects) > allowed:
        from monitor.source.recurring import recurring_ids  # which most passes never need

        cells = history.summaries.live("cells")
        cells = cells.where(~(cells["actual"].isin([NOTHING]) & cells["invalid"].isin([NOTHING])))
        now = history.last_pass.as_of
        found = Cause(suspects, recurring_ids(source, now, cells["hour"], cells["n"]))
    last_pass = replace(history.last_pass, causes=history.last_pass.causes | {IDS_RECUR: found})
    return replace(history, last_pass=replace(last_pass, shortfalls=()) if found else last_pass)


def _suspects(history: History) -> int:
    """Counts the predictions whose label may be that of another item with their id.

    Their id has labels that disagree. Two kinds of feed hide that: one that is ordered by
    `sequence` alone, and one of positives, which then seem to come no later than their prediction.
    """
    model = history.model
    cells = history.summaries.live("cells")
    counted = cells["counted"]
    is_suspect = cells["invalid"].isin(["conflicting_labels"])
    is_suspect |= (counted >= 0) & (cells["first_class"] != counted)
    is_suspect |= cells["invalid"].isin(["no_decision"]) & any(
        day.repeats for day in history.days.values()
    )
    if any(feed.sequence and not feed.time for feed in model.feeds):
        is_suspect |= counted >= 0
    elif any(feed.unlabelled == "negative" for feed in model.feeds):
        is_suspect |= (counted == 1) & (np.asarray(cells["first_label"]) < cells["hour"])
    return int(cells["n"][is_suspect].sum())

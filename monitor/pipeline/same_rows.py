"""Telling whether a source has the rows from which a stored history was counted.

A true copy, such as a replica after a failover, may lag by a few hours. It may also lack the oldest
days, and a few rows that were erased. A stale clone lacks more hours. Other data has other counts.
"""

import pandas as pd

from monitor.config import Model
from monitor.config.fingerprint import calendar_of
from monitor.core.calendar import DAY, HOUR, iso
from monitor.core.summaries import NOTHING
from monitor.pipeline.counting import Counting
from monitor.source import dialect_of, open_source
from monitor.source.changes.counting import rows_by_day
from monitor.store import Writer, scratch_writer

_ROWS_TO_COMPARE = 100_000
_DAYS_TO_COMPARE = 7
_LONGEST_LAG = 3 * HOUR
_CHANGED_SHARE = 0.02  # by so much, and by one row, erased or late rows may have changed a count


def difference_from_the_store(model: Model, writer: Writer, *, may_lag: bool) -> str | None:
    """Says how the source differs from the stored counts, or gives None if it has the same rows."""
    stored, found = _stored_and_recounted(model, writer)
    if stored.empty or found.empty:
        return "This config finds no rows from the stored days"
    # The hour that a purge has reached may be incomplete, and the newest may be still to come.
    lag = _LONGEST_LAG if may_lag else 0
    purged_until, lags_from = found["hour"].min(), stored["hour"].max() - lag
    is_whole = stored["hour"].between(purged_until, lags_from, inclusive="neither")
    if not is_whole.any():
        if found["hour"].max() + HOUR >= lags_from and _match_exactly(stored, found):
            return None
        return "This config finds too few of the stored hours, or other rows in them"

    whole = stored[is_whole]
    if gap := _first_gap(whole if may_lag else stored[stored["hour"] > purged_until], found):
        return f"This config lacks the stored rows from {iso(gap[0])} to {iso(gap[1])}"
    may_be_to_come = whole["last_label"] > stored["last_label"].max() - lag
    labelled = whole[(whole["actual"] != NOTHING) & ~may_be_to_come]
    if labelled["last_label"].max() > found["last_label"].fillna(0).max():
        return "This config lacks the newest of the stored labels"

    found = found[found["hour"].between(purged_until, lags_from, inclusive="neither")]
    decisions = _side_by_side(whole, found, "version", "predicted")
    if _most_days_differ(decisions, (decisions["found"] - decisions["stored"]).abs(), "predicted"):
        return "This config finds another number of rows of some decision on most recent days"
    # Labels with no time may have been added since, so only those that are missing count.
    labels = _side_by_side(labelled, found, "actual").query("stored > 0")
    if _most_days_differ(labels, (labels["stored"] - labels["found"]).clip(lower=0), "actual"):
        return "This config finds other labels on most recent days"
    return None


def day_sizes_have_changed(model: Model, writer: Writer) -> bool:
    """Says whether the newest day has lost rows, or most recent days have another size.

    It only counts rows, so it costs far less than `difference_from_the_store`.
    """
    with writer.reading() as reader:
        scan, stored = reader.scan(), reader.days()
    dialect = dialect_of(model)
    if not scan or dialect.copies_rows:
        return False
    calendar = calendar_of(model)
    days = [
        day
        for day, old in stored.items()
        if day in scan.days and not old.held and old.settings.calendar == calendar
    ]
    with open_source(model, dialect) as source:
        if scan.files and scan.files.signature == source.signature():
            return False  # the very same files, which a pass would not load either
        found = rows_by_day(source, days[-_DAYS_TO_COMPARE:], scan.as_of)
        if not found:
            # Where all is purged, nothing can be compared. A stale clone has only older days.
            return bool(rows_by_day(source, days[:-_DAYS_TO_COMPARE], scan.as_of))
    newest = days[-1]
    if newest not in found or found[newest].rows < scan.days[newest].rows:
        return True
    differing = [
        abs(seen.rows - scan.days[day].rows) > _CHANGED_SHARE * scan.days[day].rows + 1
        for day, seen in found.items()
        if stored[day].ends_at <= scan.as_of
    ]
    return sum(differing) > len(differing) / 2


def _stored_and_recounted(model: Model, writer: Writer) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Gives the stored hourly counts, and those of the source's newest days as of the last pass.

    Both leave out the held days, whose rows the source is known to have lost.
    """
    with writer.reading() as reader:
        last_pass, days = reader.last_pass(), reader.days().values()
        stored = reader.summary("cells", [day.day for day in days if not day.held])
    then = last_pass.as_of if last_pass else max(day.counted_at for day in days)
    with open_source(model) as source, scratch_writer(model.name) as scratch:
        Counting(source, scratch, then).update(newest_rows=_ROWS_TO_COMPARE)
        with scratch.reading() as reader:
            found = reader.summary("cells")
    held = [day.day for day in days if day.held]
    return stored, found[~found["day"].isin(held)]


def _side_by_side(stored: pd.DataFrame, found: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """Gives the number of rows `stored` and `found`, for each hour and each value of `keys`."""
    counts = {
        name: cells.astype(dict.fromkeys(keys, object)).groupby(["hour", *keys])["n"].sum()
        for name, cells in (("stored", stored), ("found", found))
    }
    return pd.concat(counts, axis="columns").fillna(0).sort_index().reset_index()


def _match_exactly(stored: pd.DataFrame, found: pd.DataFrame) -> bool:
    """Compares a history or a source of only a few hours, which leave no room for an allowance."""
    first = found["hour"].min()
    still_growing = min(stored["hour"].max(), found["hour"].max())
    last = max(first, still_growing - HOUR)
    stored = stored[stored["hour"].between(first, last)]
    found = found[found["hour"].between(first, last)]
    decisions = _side_by_side(stored, found, "version", "predicted")
    labels = _side_by_side(stored[stored["actual"] != NOTHING], found, "actual")
    has_the_labels = (labels["found"] >= labels["stored"]).all()
    is_the_same = (decisions["found"] == decisions["stored"]).all()
    return bool(len(stored) and is_the_same and has_the_labels)


def _first_gap(stored: pd.DataFrame, found: pd.DataFrame) -> tuple[int, int] | None:
    """Finds the start and end of the first run of stored hours that have lost most of their rows.

    In quiet hours, the erasure of a row or two can do that, so those do not count.
    """
    hours = _side_by_side(stored, found).query("stored > 0")
    is_lacking = hours["found"] < hours["stored"] / 2
    for _, run in hours[is_lacking].groupby((~is_lacking).cumsum()):
        if (run["stored"] - run["found"]).sum() > 2:
            return int(run["hour"].min()), int(run["hour"].max()) + HOUR
    return None


def _most_days_differ(counts: pd.DataFrame, differing: pd.Series, class_column: str) -> bool:
    """Says whether some class differs on most of its newest days.

    Classes are taken apart, as two models may differ only in their few flags. A backfill of a day
    or two does not make it other data.
    """
    hours = counts.assign(differing=differing, day=counts["hour"] // DAY)
    days = hours.groupby([class_column, "day"])[["stored", "differing"]].sum()
    days = days.groupby(class_column).tail(_DAYS_TO_COMPARE)
    differs = days["differing"] > _CHANGED_SHARE * days["stored"] + 1
    return bool((differs.groupby(class_column).mean() > 1 / 2).any())

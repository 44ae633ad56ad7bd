"""Keeping one config from counting other data into the history that a name already has."""

import logging
import math
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from monitor.config import Config, Model
from monitor.config.fingerprint import calendar_of
from monitor.config.identity import Identity, has_a_local_address, identity_of
from monitor.core.summaries import NOTHING
from monitor.errors import UsageError
from monitor.pipeline.counting import Counting
from monitor.source import dialect_of, open_source, rows_by_day
from monitor.store import Store, Writer, scratch_writer

log = logging.getLogger(__name__)

_ROWS_TO_COMPARE = 100_000
_SAME_HOURS = 0.8  # the share of hours that must agree, as some rows may since have been corrected
_DAYS_TO_COMPARE, _FEWEST_THAT_DIFFER = 7, 3
_SAME_SIZE = 0.02  # the share by which late or deleted rows may have changed a day


@contextmanager
def writing_as_owner(
    config: Config, store: Store, model: Model, wait: float = 0
) -> Iterator[Writer]:
    """Locks a model for a pass, unless the store has another config's counts under its name."""
    own = identity_of(config, model)
    with store.writing(model.name, wait, model.timeout) as writer:
        with writer.reading() as reader:
            owner, has_days = reader.owner(), reader.extent().days
        if owner and has_days and (why := _objection(own, owner, model, writer)):
            raise _refusal(model.name, owner, why)
        own = own.following(owner)
        # An adopted history is claimed only after a pass, as a config that fails may be wrong.
        adopts = has_days and not (owner and owner.host)
        if own != owner and not adopts:
            writer.claim(own)
        yield writer
        if adopts:
            writer.claim(own)


def _objection(own: Identity, owner: Identity, model: Model, writer: Writer) -> str | None:
    """Says why a config may not go on with a stored history, or gives None if it may."""
    is_the_file, is_an_edit = own.shares_a_file_with(owner), own.is_an_edit_of(owner)
    if own.reads_the_same_as(owner) and (is_the_file or own.settings == owner.settings):
        is_elsewhere = owner.host not in (None, own.host)
        if is_elsewhere and has_a_local_address(model) and _sizes_differ(model, writer):
            return f"On {own.host}, that place has another number of rows for most recent days"
        return None
    if is_an_edit and own.is_in_the_place_of(owner):
        return None
    if own.settings != owner.settings and not is_the_file and Path(owner.absolute_file).exists():
        return "This config counts with other settings, so the two would undo each other's counts"
    is_older = is_the_file and own.host == owner.host and not is_an_edit
    older = ", and is older than the one that counted them" * is_older
    if (agreement := _agreement(model, writer)) is None:
        return None if is_an_edit else f"This config finds no rows from the stored days{older}"
    if agreement < _SAME_HOURS:
        return f"This config gives the stored counts in only {agreement:.0%} of the hours{older}"
    log.info("%s: its data is now %s", model.name, own.description)
    return None


def _sizes_differ(model: Model, writer: Writer) -> bool:
    """Says whether most of the newest whole days have another number of rows than at the last pass.

    A scheduled job may make each pass in a new container, so this only counts rows. One day at
    either end may differ anyway, through a purge or late rows, so it takes several to say so.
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
        if day in scan.days and old.ends_at <= scan.as_of and old.settings.calendar == calendar
    ]
    with open_source(model, dialect) as source:
        if scan.files and scan.files.signature == source.signature():
            return False  # the very same files, which a pass would not load either
        found = rows_by_day(source, days[-_DAYS_TO_COMPARE:], scan.as_of)
    differing = sum(
        not math.isclose(seen.rows, scan.days[day].rows, rel_tol=_SAME_SIZE)
        for day, seen in found.items()
    )
    return differing >= max(_FEWEST_THAT_DIFFER, len(found) / 2)


def _agreement(model: Model, writer: Writer) -> float | None:
    """Gives the share of stored hours that the source reproduces, or None if they share none.

    It counts the newest days as they stood at the last pass. Labels with no time may have been
    added since, so of labels it only asks that none be missing.
    """
    with writer.reading() as reader:
        last_pass, days = reader.last_pass(), reader.days().values()
        stored = reader.summary("cells", [day.day for day in days if not day.held])
    then = last_pass.as_of if last_pass else max(day.counted_at for day in days)
    with open_source(model) as source, scratch_writer(model.name) as scratch:
        Counting(source, scratch, then).update(newest_rows=_ROWS_TO_COMPARE)
        with scratch.reading() as reader:
            found = reader.summary("cells")
    first, last = found["hour"].min(), found["hour"].max()
    stored = stored[stored["hour"].between(first, last)]
    if stored.empty:
        return None
    if stored["hour"].nunique() > 1:
        stored = stored[stored["hour"] < stored["hour"].max()]  # its rows were still coming in
    found = found[found["hour"].between(stored["hour"].min(), stored["hour"].max())]

    def change(*keys: str) -> pd.Series:
        old, new = (
            rows.astype(dict.fromkeys(keys, object)).groupby(["hour", *keys])["n"].sum()
            for rows in (stored, found)
        )
        return new.sub(old, fill_value=0)

    decisions, labels = change("version", "predicted"), change("actual")
    labels = labels[labels.index.get_level_values("actual") != NOTHING]
    agrees = [(decisions == 0).groupby("hour").all(), (labels >= 0).groupby("hour").all()]
    return min(float(hours.mean()) for hours in agrees if len(hours))


def _refusal(name: str, owner: Identity, why: str) -> UsageError:
    problem = f"the store's history of {name!r} was counted from other data"
    name = shlex.quote(name)
    return UsageError(
        f"{problem}: {owner.description}. {why}. Nothing was changed.\n"
        "  If they are two models, give this one another name, or another store.\n"
        f"  If it is the same model, and should go on with that history: afterscore adopt {name}\n"
        f"  To start afresh and keep that history: afterscore rename {name} OTHER_NAME\n"
        f"  To start afresh and delete it: afterscore forget {name}",
        public=problem,
    )

"""Keeping one config from counting other data into the history that a name already has."""

import logging
import shlex
from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd

from monitor.config import Config, Model
from monitor.config.identity import identity_of
from monitor.core.summaries import NOTHING
from monitor.errors import UsageError
from monitor.pipeline.counting import Counting
from monitor.source import open_source
from monitor.store import Store, Writer, scratch_writer

log = logging.getLogger(__name__)

_ROWS_TO_COMPARE = 100_000
_SAME_HOURS = 0.8  # the share of hours that must agree, as some rows may since have been corrected


@contextmanager
def writing_as_owner(
    config: Config, store: Store, model: Model, wait: float = 0
) -> Iterator[Writer]:
    """Locks a model for a pass, unless the store has other data under its name.

    A name with no owner is taken as it is. Otherwise the config must read the same tables as last
    time, or be an edit of the same file, or find the stored counts in its own source.
    """
    own = identity_of(config, model)
    with store.writing(model.name, wait, model.timeout) as writer:
        with writer.reading() as reader:
            owner, has_days = reader.owner(), reader.extent().days
        if owner and has_days and not own.reads_the_same_as(owner):
            is_an_edit = own.is_an_edit_of(owner)
            if not (is_an_edit and own.is_in_the_place_of(owner)):
                agreement = _agreement(model, writer)
                if not (is_an_edit if agreement is None else agreement >= _SAME_HOURS):
                    raise _refusal(model.name, owner.description, agreement)
                log.info("%s: its data has moved to %s", model.name, own.description)
        if own != owner and (owner or not has_days):
            writer.claim(own)
        yield writer
        if not owner:
            writer.claim(own)  # not sooner, as a config that fails may have a mistake in it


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


def _refusal(name: str, owner: str, agreement: float | None) -> UsageError:
    found = "has no rows from the stored days to compare" if agreement is None else "has other rows"
    problem = f"the store's history of {name!r} was counted from other data"
    name = shlex.quote(name)
    return UsageError(
        f"{problem}: {owner}. This config's source {found}, so nothing was changed.\n"
        "  If they are two models, give this one another name, or another store.\n"
        f"  If it is the same model, and should go on with that history: afterscore adopt {name}\n"
        f"  To start afresh and keep that history: afterscore rename {name} OTHER_NAME\n"
        f"  To start afresh and delete it: afterscore forget {name}",
        public=problem,
    )

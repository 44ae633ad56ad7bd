"""Keeping a config from writing to a history that was counted from other data.

Whatever writes under a model's name asks here first. The exceptions are the commands in names.py,
which exist to change what a name stands for.
"""

import logging
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

from monitor.config import Config, Model
from monitor.config.identity import Identity, has_a_local_address, identity_of
from monitor.errors import UsageError
from monitor.pipeline.same_rows import day_sizes_have_changed, difference_from_the_store
from monitor.store import Reader, Store, Writer

log = logging.getLogger(__name__)

_Standing = Literal["owner", "replaces", "replaced", "other settings", "other source"]
"""What a config is to the stored history, as far as can be told without reading its source."""

_REASONS: dict[_Standing, str] = {
    "replaced": "That has replaced this config's data",
    "other settings": (
        "This config counts with other settings, so the two would undo each other's counts"
    ),
    "other source": "This config has another source, and only a pass can show the rows to match",
}


@contextmanager
def writing_as_owner(
    config: Config, store: Store, model: Model, wait: float = 0
) -> Iterator[Writer]:
    """Locks a model for a pass, unless the store has other data's counts under its name."""
    own = identity_of(config, model)
    with store.writing(model.name, wait, model.timeout) as writer:
        with writer.reading() as reader:
            owner, has_days = reader.owner(), bool(reader.extent().days)
        # A history is taken over only after the pass, as a config that fails may be wrong.
        if not (owner and has_days):
            own, takes_over = own.with_a_mark(), has_days
        elif (standing := _standing(own, owner, model)) == "replaces":
            own, takes_over = own.replacing(owner), True
        elif why := _objection_to_a_pass(standing, own, owner, model, writer):
            raise _refusal(model, owner, why)
        else:
            own, takes_over = own.following(owner), owner.host is None
        if own != owner and not takes_over:
            writer.claim(own)
        yield writer
        if takes_over:
            writer.claim(own)
        if owner and own.mark != owner.mark:
            log.info("%s: its data is now %s", model.name, own.description)


@contextmanager
def revising_as_owner(config: Config, store: Store, model: Model) -> Iterator[Writer]:
    """Locks a model for a change to its alerts. This needs neither the source nor its secret."""
    with store.writing(model.name, model.timeout, model.timeout) as writer:
        with writer.reading() as reader:
            if refusal := _refusal_without_the_source(config, model, reader):
                raise refusal
        yield writer


def refusals(config: Config, store: Store, models: Iterable[Model]) -> dict[str, UsageError]:
    """Gives the error of each model on which this config may not report. It reads no source."""
    with store.reading_each(model.name for model in models) as readers:
        return {
            reader.model: refusal
            for reader in readers
            if (refusal := _refusal_without_the_source(config, config.models[reader.model], reader))
        }


def _standing(own: Identity, owner: Identity, model: Model) -> _Standing:
    if model.replaces == owner.mark:
        return "replaces"
    if own.is_an_edit_of(owner) and own.is_in_the_place_of(owner):
        return "owner"
    if own.is_among(owner.replaced):
        return "replaced"
    if own.settings != owner.settings and not own.shares_a_file_with(owner):
        return "other settings"
    return "owner" if own.reads_the_same_as(owner) else "other source"


def _objection_to_a_pass(
    standing: _Standing, own: Identity, owner: Identity, model: Model, writer: Writer
) -> str | None:
    """Says why a config may not count into a stored history, or gives None if it may."""
    if standing == "other source":
        # Two sources of which one lags would otherwise take the name back and forth.
        return difference_from_the_store(model, writer, may_lag=not own.is_among(owner.former))
    if standing != "owner":
        return _REASONS[standing]
    # A scheduled job may make each pass in a new container, so this starts with a cheap look.
    is_elsewhere = owner.host not in (None, own.host) and has_a_local_address(model)
    if is_elsewhere and day_sizes_have_changed(model, writer):
        return difference_from_the_store(model, writer, may_lag=True)
    return None


def _refusal_without_the_source(config: Config, model: Model, reader: Reader) -> UsageError | None:
    owner = reader.owner()
    if not (owner and reader.extent().days):
        return None
    own = identity_of(config, model)
    if config.missing_secrets("source", model.name) and _names_the_same_source(own, owner):
        own = replace(own, database=owner.database)
    standing = _standing(own, owner, model)
    return _refusal(model, owner, _REASONS[standing]) if standing in _REASONS else None


def _names_the_same_source(own: Identity, owner: Identity) -> bool:
    """Goes by how `source` is written, or by the file, where its variables cannot be filled in."""
    if owner.written_source is None:
        return own.shares_a_file_with(owner)
    is_the_same_file = own.shares_a_file_with(owner) and own.host == owner.host
    return is_the_same_file or own.written_source == owner.written_source


def _refusal(model: Model, owner: Identity, why: str) -> UsageError:
    problem = f"the store's history of {model.name!r} was counted from other data"
    if model.replaces:
        why += ". Its `replaces` is not the mark of that data"
    name = shlex.quote(model.name)
    return UsageError(
        f"{problem}: {owner.description}. {why}. Nothing was changed.\n"
        "  If they are two models, give this one another name, or another store.\n"
        "  If it is the same model, and should go on with that history, add to its config\n"
        f"    replaces: {owner.mark}\n"
        f"  or run: afterscore adopt {name}\n"
        f"  To start afresh and keep that history: afterscore rename {name} OTHER_NAME\n"
        f"  To start afresh and delete it: afterscore forget {name}",
        public=problem,
    )

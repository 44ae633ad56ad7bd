"""Changing what a model's name stands for in the store."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date

from monitor.config import Config
from monitor.config.identity import identity_of
from monitor.errors import UsageError, suggest
from monitor.store import Extent, Store, open_store

_LOCK_WAIT = 600  # seconds


@dataclass(frozen=True)
class Holdings:
    """All that the store has under one name."""

    name: str
    extent: Extent
    held: list[date]
    alerts: int
    own_reports: int
    shared_reports: int
    """The reports that cover other models too."""
    counted_from: str | None


def adopt(config: Config, name: str) -> None:
    """Lets this config's data go on with the history that is stored under its name."""
    own = replace(identity_of(config.require("source", name), config.model(name)), host=None)
    with open_store(config.store).writing(name, _LOCK_WAIT) as writer:
        with writer.reading() as reader:
            owner = reader.owner()
        writer.claim(own.replacing(owner) if owner else own.with_a_mark())


def rename(config: Config, old: str, new: str) -> None:
    """Moves a model's history to a name that has none."""
    if new in ("", old) or new != new.strip():
        raise UsageError(f"the new name must differ from {old!r}, and have no space at its ends")
    store = _store_with(config, old)
    with store.writing(new, _LOCK_WAIT), store.writing(old, _LOCK_WAIT) as writer:
        if new in store.models():
            raise UsageError(
                f"the store already has a history of {new!r}; to give that up, run afterscore "
                "forget on it first"
            )
        writer.rename(new)


def forget(config: Config, name: str, confirm: Callable[[Holdings], object]) -> None:
    """Deletes a model's history. `confirm` is shown what that is, and raises to keep it."""
    store = _store_with(config, name)
    with store.archive([name]) as archive:
        shared = [len(edition.as_of) > 1 for edition in archive.editions()]
    with store.reading(name) as reader:
        owner = reader.owner()
        found = Holdings(
            name=name,
            extent=reader.extent(),
            held=[day.day for day in reader.days().values() if day.held],
            alerts=len(reader.alerts()),
            own_reports=shared.count(False),
            shared_reports=shared.count(True),
            counted_from=owner.description if owner else None,
        )
    confirm(found)
    with store.writing(name, _LOCK_WAIT) as writer:
        writer.forget()


def _store_with(config: Config, name: str) -> Store:
    store = open_store(config.store)
    if name not in (names := store.models()):
        raise UsageError(f"the store has no model {name!r}; {suggest(name, names)}")
    return store

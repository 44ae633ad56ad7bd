"""An identity says which data a model's name stands for, and which config file says so."""

import json
import os
import re
import socket
from dataclasses import dataclass, replace
from pathlib import Path

from monitor.config.dialects import is_a_file
from monitor.config.fingerprint import counting_digest, digest
from monitor.config.model import Model
from monitor.config.schema import Config
from monitor.config.values import is_remote

_SECRET = re.compile("pass|pwd|secret|token|key", re.IGNORECASE)


@dataclass(frozen=True)
class Identity:
    database: str
    """A digest of the database, or of the folder that queries over files start in."""
    tables: list[str | None]
    """A digest of the table or file of the predictions and of the labels. A query has None."""
    selection: str
    """A digest of the queries, the conditions, and the columns of decisions and labels."""
    settings: str
    """A digest of how the rows are counted."""
    edited_at: dict[str, float]
    """When each config file that says all this was edited. There are more if it has copies."""
    absolute_file: str
    host: str | None
    """The machine or container that read the file. Paths are the same in every container.

    It is None from an `adopt` to the end of the next pass, which may be in another container.
    """
    place: str
    """Where the predictions are, for a message. It has no secret."""

    @property
    def description(self) -> str:
        file = " on ".join(filter(None, [self.absolute_file, self.host]))
        return f"{self.place}, as {file} has it"

    def is_in_the_place_of(self, other: "Identity") -> bool:
        pairs = zip(self.tables, other.tables, strict=True)
        return self.database == other.database and all(a == b or not (a and b) for a, b in pairs)

    def reads_the_same_as(self, other: "Identity") -> bool:
        own, others = ((x.database, x.tables, x.selection) for x in (self, other))
        return own == others

    def shares_a_file_with(self, other: "Identity") -> bool:
        return bool(self.edited_at.keys() & other.edited_at.keys())

    def is_an_edit_of(self, other: "Identity") -> bool:
        is_newer = any(at > other.edited_at.get(file, at) for file, at in self.edited_at.items())
        return is_newer and self.host == other.host

    def following(self, other: "Identity | None") -> "Identity":
        """Keeps the files of the owner so far, if they say the same as this one."""
        if other and self.reads_the_same_as(other) and self.settings == other.settings:
            return replace(self, edited_at=other.edited_at | self.edited_at)
        return self


def has_a_local_address(model: Model) -> bool:
    """Says whether the address of the predictions may lead to other rows on another host."""
    if not model.source:
        return not is_remote(model.predictions.file or "")
    host = model.source.host or ""
    return "." not in host or host.startswith("127.")


def identity_of(config: Config, model: Model) -> Identity:
    file, edited_at = config.origins.files[model.name]
    predictions, labels, url = model.predictions, model.labels, model.source

    def portable(path: object) -> str:
        """A folder may be moved or copied with its SQLite store, so paths start from that."""
        if is_remote(str(path)) or not is_a_file(config.store):
            return str(path)
        return os.path.relpath(str(path), Path(str(config.store.database)).parent)

    database: object = portable(predictions.folder) if predictions.query or labels.query else None
    where = ""
    if url:
        options = {name: x for name, x in url.query.items() if not _SECRET.search(name)}
        name = portable(url.database) if is_a_file(url) else url.database
        database = [url.host, url.port, url.username, name, options]
        where = f" in {'/'.join(filter(None, [url.host, url.database]))}"
    places = [
        table.table or (table.file and portable(table.file)) for table in (predictions, labels)
    ]
    selection = [[table.query, table.where] for table in (predictions, labels)]
    columns = [predictions.predicted, sorted(model.scored_classes.values()), labels.label]
    return Identity(
        database=digest(json.dumps(database, sort_keys=True)),
        tables=[place and digest(place) for place in places],
        selection=digest(json.dumps([selection, columns])),
        settings=counting_digest(model),
        absolute_file=str(file),
        host=socket.gethostname(),
        edited_at={portable(file): edited_at},
        place=f"{predictions.place}{where}",
    )

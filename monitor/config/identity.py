"""An identity says which data a model's name stands for, and which config file says so."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from monitor.config.dialects import is_a_file
from monitor.config.fingerprint import digest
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
    config_file: str
    edited_at: float
    description: str
    """Where the predictions are, for a message. It has no secret."""

    def is_in_the_place_of(self, other: "Identity") -> bool:
        pairs = zip(self.tables, other.tables, strict=True)
        return self.database == other.database and all(a == b or not (a and b) for a, b in pairs)

    def reads_the_same_as(self, other: "Identity") -> bool:
        own, others = ((x.database, x.tables, x.selection) for x in (self, other))
        return own == others

    def is_an_edit_of(self, other: "Identity") -> bool:
        return self.config_file == other.config_file and self.edited_at > other.edited_at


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
        config_file=portable(file),
        edited_at=edited_at,
        description=f"{predictions.place}{where}, as {file} has it",
    )

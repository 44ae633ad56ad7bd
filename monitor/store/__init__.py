"""The store: Afterscore's own tables, in SQLite or PostgreSQL."""

from monitor.store.archive import Archive
from monitor.store.database import Store, open_store, scratch_writer
from monitor.store.locks import Busy
from monitor.store.reader import Reader
from monitor.store.records import (
    Assessment,
    Cause,
    Contents,
    Edition,
    Extent,
    LastPass,
    Sample,
    StoredDay,
    Verdict,
    ViewRows,
)
from monitor.store.writer import Writer

__all__ = [
    "Archive",
    "Assessment",
    "Busy",
    "Cause",
    "Contents",
    "Edition",
    "Extent",
    "LastPass",
    "Reader",
    "Sample",
    "Store",
    "StoredDay",
    "Verdict",
    "ViewRows",
    "Writer",
    "open_store",
    "scratch_writer",
]

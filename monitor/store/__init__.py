"""Our own tables, in SQLite or PostgreSQL."""

from monitor.store.database import Store, open_store
from monitor.store.locks import Busy
from monitor.store.reader import Reader
from monitor.store.records import Findings, LastPass, Sample, StoredDay
from monitor.store.writer import Writer

__all__ = [
    "Busy",
    "Findings",
    "LastPass",
    "Reader",
    "Sample",
    "Store",
    "StoredDay",
    "Writer",
    "open_store",
]

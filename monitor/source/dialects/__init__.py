"""A dialect for each database that counts its own rows: how to connect to it, and its SQL."""

from pkgutil import resolve_name

from sqlalchemy import URL

from monitor.config import Model
from monitor.config.dialects import spec_of
from monitor.source.dialects.base import Dialect


def dialect_of(model: Model, url: URL) -> Dialect:
    """Gives the dialect that connects to one of a model's databases, which must have one."""
    dialect: type[Dialect] = resolve_name(f"monitor.source.dialects.{spec_of(url).dialect}")
    return dialect(model.model_copy(update={"source": url}))

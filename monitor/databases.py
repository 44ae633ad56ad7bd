"""Reaching a database server, and saying what went wrong without giving away its password."""

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError

from monitor.errors import AfterscoreError

# Without these, a server that vanishes holds a pass until the kernel gives up, hours later.
_LIBPQ_DEFAULTS = {
    "application_name": "afterscore",
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
}


def server_engine(url: sa.URL) -> sa.Engine:
    """An engine that keeps no idle connections, so none can go stale between passes."""
    url = url.update_query_dict({**_LIBPQ_DEFAULTS, **url.query})
    try:
        return sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True)
    except ImportError as error:
        remedy = "Afterscore with its postgres extra" if error.name == "psycopg" else "it"
        raise AfterscoreError(f"the driver {error.name} is missing; install {remedy}") from None
    except ArgumentError as error:
        raise AfterscoreError(f"cannot use the database URL: {describe(error, url)}") from None


def describe(error: Exception, url: sa.URL | None) -> str:
    """The driver's own message on one line, without our SQL and without the URL's passwords."""
    cause = error.orig if isinstance(error, DBAPIError) else error
    message = " ".join(str(cause).partition("\nLINE ")[0].split())
    if url:
        in_query = (v for k, vs in url.normalized_query.items() if "password" in k for v in vs)
        # Masking a password that is also the user's name would be what gives it away.
        secrets = {url.password, *in_query} - {url.username, url.database, url.host}
        for secret in filter(None, secrets):
            message = message.replace(secret, "***")
    return message

"""Run by Alembic on the connection that monitor.store.database gives it, inside one transaction."""

from alembic import context

from monitor.store.tables import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()

"""Bringing a store up to this release's format."""

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from monitor.errors import AfterscoreError
from monitor.store.tables import VERSION_TABLE


def is_current(connection: sa.Connection) -> bool:
    scripts = ScriptDirectory.from_config(_config())
    context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
    revision = context.get_current_revision()
    if revision and revision not in {script.revision for script in scripts.walk_revisions()}:
        raise AfterscoreError(
            f"the store has format {revision}, from a newer release; upgrade Afterscore"
        )
    return revision == scripts.get_current_head()


def upgrade(connection: sa.Connection) -> None:
    config = _config()
    config.attributes["connection"] = connection
    command.upgrade(config, "head")


def _config() -> Config:
    # A wheel carries the migrations inside the package; a checkout has them at the top.
    packaged = Path(__file__).with_name("migrations")
    folder = packaged if packaged.is_dir() else Path(__file__).parents[2] / "migrations"
    config = Config()
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    return config

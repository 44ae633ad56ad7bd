"""This module brings a store up to this release's format."""

from pathlib import Path

import sqlalchemy as sa

from monitor.errors import AfterscoreError
from monitor.store.tables import FORMAT, VERSION_TABLE


def is_current(connection: sa.Connection) -> bool:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return False
    found = connection.scalar(
        sa.select(sa.column("version_num")).select_from(sa.table(VERSION_TABLE))
    )
    if found and found > FORMAT:
        raise AfterscoreError(
            f"the store has format {found}, from a newer release; upgrade Afterscore"
        )
    return bool(found == FORMAT)


def upgrade(connection: sa.Connection) -> None:
    from alembic import command, config  # slow to load, and seldom needed

    # A wheel carries the migrations inside the package; a checkout has them at the top.
    packaged = Path(__file__).with_name("migrations")
    folder = packaged if packaged.is_dir() else Path(__file__).parents[2] / "migrations"
    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(folder).replace("%", "%%"))
    command.upgrade(settings, "head")

"""This module opens a Delta table by its log, which says which of its files still count."""

from typing import TYPE_CHECKING

from monitor.errors import MissingPackage
from monitor.source.files.stores import is_on_s3

if TYPE_CHECKING:
    from deltalake import DeltaTable

LOG = "_delta_log"


def open_delta(path: str) -> "DeltaTable":
    try:
        from deltalake import DeltaTable
    except ImportError:
        raise MissingPackage(f"{path} is a Delta table, and their driver", "delta") from None
    return DeltaTable(path, storage_options=_s3_options() if is_on_s3(path) else None)


def files_stand_alone(table: "DeltaTable") -> bool:
    """Says whether a file's rows and the names of its columns can be known without the log."""
    mapping = table.metadata().configuration.get("delta.columnMapping.mode", "none")
    return mapping == "none" and "deletionVectors" not in (table.protocol().reader_features or ())


def _s3_options() -> dict[str, str]:
    """Gives deltalake the login and the endpoint that all other S3 paths are read with."""
    from botocore.session import get_session

    session = get_session()
    server = session.create_client("s3").meta
    options = {"aws_region": session.get_config_variable("region")}
    if not server.endpoint_url.endswith(".amazonaws.com"):
        options |= {"aws_endpoint_url": server.endpoint_url, "aws_allow_http": "true"}
    if credentials := session.get_credentials():
        names = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
        options |= dict(zip(names, credentials.get_frozen_credentials(), strict=False))
    return {name: value for name, value in options.items() if value}

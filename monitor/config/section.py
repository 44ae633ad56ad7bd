"""What every part of the config has in common."""

from pydantic import BaseModel, ConfigDict
from sqlalchemy import URL

from monitor.errors import suggest


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


def require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def require_backend(url: URL | None, *backends: str) -> URL | None:
    if url and url.get_backend_name() not in backends:
        name = url.get_backend_name()
        raise ValueError(f"{name!r} is not supported here; {suggest(name, backends)}")
    return url

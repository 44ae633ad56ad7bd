"""What every part of the config has in common."""

from typing import Self

from pydantic import BaseModel, ConfigDict, model_validator
from sqlalchemy import URL

from monitor.errors import suggest


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    @model_validator(mode="after")
    def _keeps_every_rule(self) -> Self:
        """Rules are the methods named `_rule_...`. A validator for each would stop at the first."""
        broken = []
        for name in dir(type(self)):
            if name.startswith("_rule_"):
                try:
                    getattr(self, name)()
                except ValueError as error:
                    broken.append(str(error))
        require(not broken, "\n".join(broken))
        return self


def require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def require_backend(url: URL | None, *backends: str) -> URL | None:
    if url and url.get_backend_name() not in backends:
        name = url.get_backend_name()
        raise ValueError(f"{name!r} is not supported here; {suggest(name, backends)}")
    return url

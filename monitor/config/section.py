"""This module has the base class and the checks that every part of the config shares."""

from typing import Self

from pydantic import BaseModel, ConfigDict, model_validator


class Section(BaseModel):
    """A section is a frozen part of the config that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    @model_validator(mode="after")
    def _keeps_every_rule(self) -> Self:
        """Runs every method named `_rule_...`, and reports all their failures together.

        With a pydantic validator for each, validation would stop at the first.
        """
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

"""The base class of every part of the config, and how a key declares its effect on counting."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

Topic = Literal["origin", "id", "clock", "scoring"]


@dataclass(frozen=True)
class Effect:
    """What a key does to the counts. Each key of a model or a table has one in its annotation.

    The fingerprint, the recounts and the lists of columns to load are all derived from these.
    tests/config/test_effects.py checks each against what the SQL really does.
    """

    on: Literal["counts", "detail", "input", "nothing"]
    """What the key changes:

    - "counts": what the counts mean. It is in the fingerprint unless it is at its default. So a
      change recounts every day, and marks the held ones as counted under other settings.
    - "detail": only how much is kept. A change recounts every day, and marks none.
    - "input": only where or how the rows are read. The checksums of the next scan see any change.
    - "nothing": no count. Maturity and costs, for instance, apply when counts are read.
    """
    topic: Topic | None = None
    """A group of keys that is also compared by itself. They say which rows are read ("origin",
    "id"), which day a row falls in ("clock"), or what a score is ("scoring")."""
    column: bool = False
    """Whether the value names columns of the table, which are then loaded and checksummed."""
    recorded_as: Callable[[Any], object] | None = None
    """Gives the form in which the value is recorded, if not as it is."""
    derived: bool = False
    """Whether fingerprint.py records something that is worked out from the value, in its place."""


NO_EFFECT = Effect("nothing")
COUNTED_COLUMN = Effect("counts", column=True)


class Section(BaseModel):
    """A frozen part of the config that refuses unknown keys."""

    # A section is validated as a part of the whole config, so few need a validator of their own.
    # A default is made with `model_construct`, which builds none.
    model_config = ConfigDict(
        frozen=True, extra="forbid", hide_input_in_errors=True, defer_build=True
    )

    @classmethod
    @cache
    def effects(cls) -> dict[str, Effect]:
        """Gives the effect that each field declares, in the order of the fields."""
        return {
            name: effect
            for name, field in cls.model_fields.items()
            for effect in field.metadata
            if isinstance(effect, Effect)
        }

    @classmethod
    def keys_about(cls, topic: Topic) -> list[str]:
        return [name for name, effect in cls.effects().items() if effect.topic == topic]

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
    """Raises the kind of error that pydantic reports under the key that is being checked."""
    if not condition:
        raise ValueError(message)

"""Telling the versions that act on nothing from the live ones."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from monitor.core.arrays import Bools

if TYPE_CHECKING:
    from monitor.core.counts import Coded


@dataclass(frozen=True)
class Shadows:
    """The shadow versions of a model. It is false if the model can have none.

    >>> "v2" in Shadows(("v2",)), bool(Shadows())
    (True, False)
    """

    listed: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.listed)

    def __contains__(self, version: object) -> bool:
        return version in self.listed

    def among(self, versions: "Coded[str]") -> Bools:
        """Marks the rows of shadows."""
        return versions.isin([name for name in versions.names if name in self])

    def named_in(self, versions: "Coded[str]") -> list[str]:
        """Lists the shadows that have some of these rows."""
        return [name for name in versions.distinct() if name in self] if self else []

"""Telling the versions that act on nothing from the live ones.

A version is a shadow by its name, if `shadow_versions` lists it. Or each row says so, in
`predictions.shadow`, and one version may be a shadow this week and live the next. Its shadow rows
are then stored under a marked name, such as "v7 (shadow)". So a stored name always says which it
is, and only a name that a user gives has to be looked up.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from monitor.core.arrays import Bools

if TYPE_CHECKING:
    from monitor.core.counts import Coded

LIVE, SHADOW = "live", "shadow"
"""The two versions of a model that logs which rows are a shadow's, but no version."""
AS_A_SHADOW = " (shadow)"
"""What follows the version in the stored name of a shadow's row."""
WILDCARD = "*"
_WHEN_LIVE = " (live)"
_IN_BOTH_ROLES = " (shadow and live)"


@dataclass(frozen=True)
class Shadows:
    """The shadow versions of a model. It is false if the model can have none.

    >>> shadows = Shadows(("v2", "challenger-*"))
    >>> [name in shadows for name in ("v2", "v20", "challenger-7", "Challenger-7")]
    [True, False, True, False]
    """

    listed: tuple[str, ...] = ()
    """Names, and patterns in which a WILDCARD stands for any text."""
    by_row: bool = False
    """Whether each row says if it is a shadow's, so that stored names may be marked."""

    def __bool__(self) -> bool:
        return bool(self.listed) or self.by_row

    def __contains__(self, version: object) -> bool:
        """Says whether a stored name, or a result of `chosen`, has rows of a shadow."""
        if not (self and isinstance(version, str)):
            return False
        if self.by_row and version.endswith((AS_A_SHADOW, _IN_BOTH_ROLES)):
            return True
        return _as_regex(self.listed).fullmatch(version) is not None

    @property
    def names(self) -> list[str]:
        return [name for name in self.listed if WILDCARD not in name]

    @property
    def patterns(self) -> list[str]:
        """Lists the patterns that the stored names of all other shadows match."""
        marked = [WILDCARD + AS_A_SHADOW] if self.by_row else []
        return [*(name for name in self.listed if WILDCARD in name), *marked]

    def among(self, versions: "Coded[str]") -> Bools:
        """Marks the rows of shadows."""
        return versions.isin([name for name in versions.names if name in self])

    def named_in(self, versions: "Coded[str]") -> list[str]:
        """Lists the shadows that have some of these rows."""
        return [name for name in versions.distinct() if name in self] if self else []

    def as_logged(self, stored: str) -> str:
        return stored.removesuffix(AS_A_SHADOW) if self.by_row else stored

    def meant_by(self, asked: str, stored: Collection[str]) -> list[str]:
        """Finds the `stored` names of a version that a user names, with the live one first.

        >>> stored = ["v1", "v1 (shadow)", "v2 (shadow)"]
        >>> [Shadows(by_row=True).meant_by(x, stored) for x in ("v1", "v1 (live)", "v2", "v3")]
        [['v1', 'v1 (shadow)'], ['v1'], ['v2 (shadow)'], []]
        """
        names = [asked]
        if self.by_row and asked.endswith(_WHEN_LIVE):
            names.append(asked.removesuffix(_WHEN_LIVE))
        elif self.by_row:
            names = self._in_either_role(asked)
        return [name for name in names if name in stored]

    def chosen(self, asked: str, stored: Collection[str]) -> str | None:
        """Gives one name for all that is `meant_by` a user's, which `stored_under` takes apart."""
        names = self.meant_by(asked, stored)
        return names[0] + _IN_BOTH_ROLES if names[1:] else next(iter(names), None)

    def stored_under(self, chosen: str) -> list[str]:
        is_both = self.by_row and chosen.endswith(_IN_BOTH_ROLES)
        return self._in_either_role(chosen) if is_both else [chosen]

    def _in_either_role(self, version: str) -> list[str]:
        logged = version.removesuffix(_IN_BOTH_ROLES)
        return [logged, logged + AS_A_SHADOW]


@lru_cache(maxsize=1024)
def _as_regex(listed: tuple[str, ...]) -> re.Pattern[str]:
    each = (".*".join(map(re.escape, name.split(WILDCARD))) for name in listed)
    return re.compile("|".join(each) or "(?!)", re.DOTALL)

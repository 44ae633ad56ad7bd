"""pandas, loaded only when it is first used, as that is a fifth of a short command's time.

Modules that `afterscore alerts` loads take `pd` from here. They need `from __future__ import
annotations` too, or else a type such as `pd.DataFrame` counts as a use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["pd"]


class _Pandas:
    def __getattr__(self, name: str) -> object:
        return getattr(import_module("pandas"), name)


if TYPE_CHECKING:
    import pandas as pd
else:
    pd = _Pandas()

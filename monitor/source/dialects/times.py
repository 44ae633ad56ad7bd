"""This module has regular expressions for times, and zones' offsets, for dialects' SQL."""

import re
from bisect import bisect
from datetime import datetime
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo

from monitor.core.calendar import DAY
from monitor.source.dialects.base import EARLIEST

_LEAP_YEAR = r"(\d\d(0[48]|[2468][048]|[13579][26])|2000)"
_DAY_OF_YEAR = r"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_DATE = rf"([1-9]\d\d\d-{_DAY_OF_YEAR}|{_LEAP_YEAR}-02-29)"
OFFSET = r"(Z|[+-](?:0\d|1[0-5])(?::?[0-5]\d)?)"
ZONE = rf"( ?{OFFSET}| UTC)"
ISO_TIME = rf"^{_DATE}([T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{{1,9}})?)?{ZONE}?)?$"
HAS_ZONE = rf"^.*:\d\d(\.\d+)?{ZONE}$"

_MONTHS = "January February March April May June July August September October November December"
_SHAPES = {
    "%Y": r"[1-9]\d{3}",
    "%y": r"\d\d",
    "%m": "0?[1-9]|1[0-2]",
    "%b": "|".join(month[:3] for month in _MONTHS.split()),
    "%B": "|".join(_MONTHS.split()),
    "%d": r"0?[1-9]|[12]\d|3[01]",
    "%H": r"[01]?\d|2[0-3]",
    "%I": "0?[1-9]|1[0-2]",
    "%p": "AM|PM",
    "%M": r"[0-5]?\d",
    "%S": r"[0-5]?\d",
    "%f": r"\d{1,6}",
    "%z": r"Z|[+-](?:0\d|1[0-5]):?[0-5]\d",
    "%%": "%",
}
_LAST_OFFSET_CHANGE = 100 * 365 * DAY


def parts(pattern: str) -> list[str]:
    """Splits a strptime pattern into its directives and the text between them."""
    return re.findall("%.|[^%]+", pattern)


def shape(pattern: str) -> str:
    """Gives a regular expression, with no capturing group, for the text that a pattern can read."""
    return "".join(f"(?:{_SHAPES.get(part) or re.escape(part)})" for part in parts(pattern))


@cache
def offsets(zone: ZoneInfo) -> tuple[list[int], list[int]]:
    """Lists the wall times at which a zone's UTC offset changes, and the offsets, in seconds.

    Offset `i` applies before wall time `i`, and offset `i + 1` from it on. A wall time that is
    skipped or comes twice gets its later reading.
    """

    def at(instant: int) -> int:
        offset = datetime.fromtimestamp(instant, zone).utcoffset()
        return int(offset.total_seconds()) if offset else 0

    walls, found = [0], [at(EARLIEST)] * 2
    for start, end in pairwise(range(EARLIEST, _LAST_OFFSET_CHANGE, 3 * DAY)):
        if at(end) != found[-1]:
            change = start + bisect(range(start, end), False, key=lambda t: at(t) != found[-1])
            walls.append(change + at(change))
            found.append(at(change))
    return walls, found

"""Numbers, durations and outside text, made fit to print."""

import math
import re

from monitor.core.calendar import DAY, HOUR


def printable(text: str) -> str:
    """Escapes the characters that cannot be printed.

    Segment values come from the outside world, and may hold line breaks and escapes.
    """
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def duration(seconds: float) -> str:
    return f"{seconds // HOUR:.0f} h" if seconds < 2 * DAY else f"{seconds // DAY:.0f} d"


def outward(low: float, high: float, decimals: int) -> tuple[float, float]:
    """Rounds a lower bound down and an upper bound up, so that they still hold.

    >>> outward(0.129, 0.131, 2)
    (0.12, 0.14)
    """
    scale = 10**decimals
    return math.floor(round(low * scale, 6)) / scale, math.ceil(round(high * scale, 6)) / scale


def amount(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 10 else f"{number:.2g}"


def share(part: float) -> str:
    return f"{part:.1%}"


def as_a_clause(sentence: str) -> str:
    """Gives a sentence as it follows a colon in a log line: in lower case, with no full stop."""
    return sentence[0].lower() + sentence[1:].removesuffix(".")


def as_a_sentence(clause: str) -> str:
    """Gives a clause a full stop, and a capital unless it starts with a name or a config key."""
    return re.sub(r"^[a-z](?=[a-z]*[ ,:])", lambda first: first[0].upper(), clause) + "."

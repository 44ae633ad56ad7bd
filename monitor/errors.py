"""The failures that we expect, and can explain without a traceback."""

import difflib
from collections.abc import Iterable


class AfterscoreError(Exception):
    """The work could not be done. Commands exit with 1."""


class UsageError(AfterscoreError):
    """The command line or the config is wrong. Commands exit with 2."""


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown name: the near miss, or else every choice."""
    names = list(choices)
    if near := difflib.get_close_matches(wrong, names, n=1, cutoff=0.75):
        return f"did you mean {near[0]!r}?"
    return f"choose from: {', '.join(names)}" if names else "there are none to choose from"

"""Guesses at a config's keys, each with its evidence. Nothing here reads a source or asks the user.

columns.py guesses which column has which role, and values.py the other keys. Both go by the usual
names in names.py and by a sample of rows, which sample.py describes.
"""

from typing import NamedTuple


class Guess(NamedTuple):
    """A proposed answer to one question."""

    value: str | None
    """The answer as a user would type it. None if the evidence is not clear."""
    evidence: str = ""
    is_required: bool = True
    """Whether no config can be written until the question has an answer."""
    may_be_none: bool = False
    """Whether the user may answer a required question with "none"."""
    stand_in: str | None = None
    """Takes the place of a missing answer, only so that the later questions can be found."""

"""This module defines a guess, and reads the answer that confirms or overrules it."""

from collections.abc import Callable
from typing import NamedTuple

from monitor.errors import UsageError


class Guess(NamedTuple):
    value: str | None
    evidence: str = ""
    may_be_none: bool = False
    """If set, "none" is accepted even though an answer is required."""
    stand_in: str | None = None
    """If there is no answer, this is taken only so that the other questions can be found."""


Ask = Callable[[str, str, Guess, bool], str | None]
"""This is a function that gets the answer to one question.

It is given a flag's name, the question, a guess and whether an answer is required. If a required
answer is missing, it notes the question as open and gives the guess's `stand_in`.
"""


def answered(ask: Ask, flag: str, question: str, guess: Guess) -> tuple[str, str]:
    """Asks a required question, and gives the answer and the comment to write beside it."""
    answer = ask(flag, question, guess, True) or ""
    overruled = guess.value and answer != guess.value
    return answer, f"the guess was {guess.value}: {guess.evidence}" if overruled else guess.evidence


def as_names(answer: str | None) -> list[str]:
    return [part.strip() for part in (answer or "").split(",") if part.strip()]


def as_pairs(answer: str | None) -> dict[str, str]:
    return {key: value for key, _, value in (pair.rpartition("=") for pair in as_names(answer))}


def as_number(flag: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise UsageError(f"--{flag}: {text!r} is not a number") from None

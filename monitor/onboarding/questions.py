"""This module defines a guess, and reads the answer that confirms or overrules it."""

from collections.abc import Callable
from typing import NamedTuple

from monitor.errors import UsageError


class Guess(NamedTuple):
    value: str | None
    evidence: str = ""
    may_be_none: bool = False
    """If set, "none" is accepted even though an answer is required."""


Ask = Callable[[str, str, Guess, bool], str | None]
"""This is a function that gets the answer to one question.

It is given a flag's name, the question, a guess and whether an answer is required.
"""


def answered(ask: Ask, flag: str, question: str, guess: Guess) -> tuple[str, str]:
    """Asks a required question, and gives the answer and the comment to write beside it."""
    answer = str(ask(flag, question, guess, True))
    overruled = guess.value and answer != guess.value
    return answer, f"the guess was {guess.value}: {guess.evidence}" if overruled else guess.evidence


def as_names(answer: str | None) -> list[str]:
    return [part.strip() for part in (answer or "").split(",") if part.strip()]


def as_number(flag: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise UsageError(f"--{flag}: {text!r} is not a number") from None

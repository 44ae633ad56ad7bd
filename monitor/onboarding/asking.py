"""Gets the answer to one question of `init`: from its option, from the user, or from the guess."""

import sys
from collections.abc import Mapping

import typer

from monitor.errors import UsageError
from monitor.onboarding.guessing import Guess
from monitor.outputs.wording.plain import printable

_NONE = "-"


class Asker:
    def __init__(self, options: Mapping[str, str | None], *, at_a_terminal: bool = False) -> None:
        self.options = options
        self.unanswered: dict[str, str] = {}
        """The required questions that got no answer, so that one run can list them all."""
        self.typed: dict[str, str] = {}
        """The user's answers, which are the defaults if the questions are asked again."""
        self._at_a_terminal = at_a_terminal
        self._shown: set[str] = set()

    def ask(self, option: str, question: str, guess: Guess, *, assume: bool = True) -> str | None:
        """Gives the answer. Where there is nobody to ask it takes the guess, if it may `assume`."""
        answer = self.options.get(option)
        if answer is None and self._at_a_terminal:
            answer = self._prompt(option, question, guess)
        elif answer is None and assume:
            answer = guess.value
        if guess.is_required and (not answer or (answer == _NONE and not guess.may_be_none)):
            evidence = f": {guess.evidence}" if guess.evidence else ""
            self.unanswered.setdefault(option, printable(f"give --{option}. {question}{evidence}"))
            return guess.stand_in
        return None if answer == _NONE else answer

    def ask_with_comment(self, option: str, question: str, guess: Guess) -> tuple[str, str]:
        """Gives the answer, and the comment to write beside it in the config."""
        answer = self.ask(option, question, guess) or ""
        if guess.value and answer != guess.value:
            return answer, f"the guess was {guess.value}: {guess.evidence}"
        return answer, guess.evidence

    def _prompt(self, option: str, question: str, guess: Guess) -> str:
        if guess.evidence and guess.evidence not in self._shown:
            self._shown.add(guess.evidence)
            print(f"\n({printable(guess.evidence)})", file=sys.stderr)
        default = self.typed.get(option) or guess.value or (None if guess.is_required else _NONE)
        self.typed[option] = str(typer.prompt(question, default=default, err=True)).strip()
        return self.typed[option]


def as_names(answer: str | None) -> list[str]:
    return [part.strip() for part in (answer or "").split(",") if part.strip()]


def as_pairs(answer: str | None) -> dict[str, str]:
    """Reads an answer such as `cat=p0, dog=p1`."""
    return {key: value for key, _, value in (pair.rpartition("=") for pair in as_names(answer))}


def as_number(option: str, answer: str) -> float:
    try:
        return float(answer)
    except ValueError:
        raise UsageError(f"--{option}: {answer!r} is not a number") from None

"""Gets the answer to one question of `init`: from its option, from the user, or from the guess."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from monitor.errors import UsageError
from monitor.onboarding.guessing import Guess

NONE = "-"
"""The answer that means "none"."""

Prompt = Callable[[str, str, Guess], str]
"""Asks the user. It is given the option's name, the question and the guess."""


@dataclass(frozen=True)
class Asker:
    """Notes the questions that get no answer, so that one run can list them all.

    >>> asker = Asker({"id": "payment_id"})
    >>> asker.ask("id", "The id", Guess("id")), asker.ask("time", "The time", Guess("ts"))
    ('payment_id', 'ts')
    >>> asker.ask("label", "The label", Guess(None, "it may be a or b", stand_in="a"))
    'a'
    >>> asker.unanswered
    {'label': 'give --label. The label: it may be a or b'}
    """

    options: Mapping[str, str | None]
    """The command's options, by name."""
    prompt: Prompt | None = None
    unanswered: dict[str, str] = field(default_factory=dict)

    def ask(self, option: str, question: str, guess: Guess, *, assume: bool = True) -> str | None:
        """Gives the answer. Where there is nobody to ask it takes the guess, if it may `assume`."""
        answer = self.options.get(option)
        if answer is None and self.prompt:
            answer = self.prompt(option, question, guess)
        elif answer is None and assume:
            answer = guess.value
        if guess.is_required and (not answer or (answer == NONE and not guess.may_be_none)):
            evidence = f": {guess.evidence}" if guess.evidence else ""
            self.unanswered.setdefault(option, f"give --{option}. {question}{evidence}")
            return guess.stand_in
        return None if answer == NONE else answer

    def ask_with_comment(self, option: str, question: str, guess: Guess) -> tuple[str, str]:
        """Gives the answer, and the comment to write beside it in the config."""
        answer = self.ask(option, question, guess) or ""
        if guess.value and answer != guess.value:
            return answer, f"the guess was {guess.value}: {guess.evidence}"
        return answer, guess.evidence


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

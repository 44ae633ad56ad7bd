"""One of the user's tables while `init` asks about it."""

import re
from collections import Counter

from monitor.config.model import MAX_CLASSES
from monitor.errors import UsageError, suggest
from monitor.onboarding.asking import NONE, Asker, as_names
from monitor.onboarding.draft import DraftSection
from monitor.onboarding.guessing import Guess
from monitor.onboarding.guessing.names import only
from monitor.onboarding.guessing.sample import POINT_ZERO, RowSample
from monitor.source import Source, diagnose
from monitor.source.connection import Relation


class AskedTable:
    """Asks for a table's columns, and writes them in its section of the draft."""

    def __init__(
        self,
        source: Source,
        relation: Relation,
        sample: RowSample,
        section: DraftSection,
        asker: Asker,
    ) -> None:
        self.source = source
        self.relation = relation
        self.sample = sample
        self.section = section
        self.asker = asker

    def ask_columns(self, option: str, question: str, guess: Guess | None) -> list[str]:
        """Gives the names as the table spells them. With no guess, only the option is heard."""
        answer = self.asker.where(self._has).ask_if_any(option, question, guess)
        for name in self._names_in(answer):
            if not self._has(name):
                advice = suggest(name, self.relation.columns)
                raise UsageError(
                    f"--{option}: {self.relation.place} has no column {name!r}; {advice}"
                )
        return list(
            dict.fromkeys(self.relation.column(option, x).name for x in self._names_in(answer))
        )

    def _names_in(self, answer: str | None) -> list[str]:
        return [answer] if answer and answer in self.relation.columns else as_names(answer)

    def _has(self, answer: str) -> bool:
        known = {name.casefold() for name in self.relation.columns}
        return answer == NONE or all(name.casefold() in known for name in self._names_in(answer))

    def ask_one(self, option: str, question: str, guess: Guess | None) -> str | None:
        names = self.ask_columns(option, question, guess)
        if len(names) > 1:
            raise UsageError(f"--{option} takes one column, not {', '.join(names)}")
        return only(names)

    def ask_column(
        self, option: str, question: str, guess: Guess | None, comment: str = ""
    ) -> str | None:
        """Also sets the key that the option is named after."""
        name = self.ask_one(option, question, guess)
        self.section.set(option.removeprefix("label-").replace("-", "_"), name, comment)
        return name

    def ask_time(self, option: str, question: str, guess: Guess) -> str | None:
        if not (name := self.ask_column(option, question, guess)):
            return None
        if example := next(iter(self.sample.values[name]), ""):
            self.section.comments["time"] = f"such as {example}; a time that names no zone is UTC"
        time_format = self.sample.time_formats.get(name, "" if example else None)
        asker, of_format = self.asker, None
        if time_format is not None:
            of_format = Guess(time_format or None, "day and month are never guessed")
        asker = asker.where(lambda _: time_format is not None)
        question = f"The format of {example!r}, such as %d/%m/%Y %H:%M"
        self.section.set("time_format", asker.ask_if_any(f"{option}-format", question, of_format))
        return name

    def count_values(self, name: str | None) -> dict[str, int]:
        """Counts the rows of each value of a column in the whole table, the commonest first."""
        counts = Counter[str]()
        if name:
            column = self.relation.columns[name]
            found = diagnose.commonest(self.source, self.relation, column, MAX_CLASSES + 1)
            for value, n in found.items():
                counts[re.sub(POINT_ZERO, r"\1", value)] += n
        return dict(counts)

    def score_range(self, names: list[str]) -> tuple[float, float]:
        scores = (self.relation.column("score", name) for name in names)
        ends = [x for c in scores for x in diagnose.extremes(self.source, self.relation, c)]
        return min(ends), max(ends)

"""This module asks about the columns of the two tables, with what they hold as evidence."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from monitor.config.model import MAX_CLASSES
from monitor.errors import UsageError, suggest
from monitor.onboarding.columns import RowSample, plain
from monitor.onboarding.draft import Draft
from monitor.onboarding.questions import Ask, Guess, as_names
from monitor.source import Source, diagnose
from monitor.source.connection import Relation


@dataclass(frozen=True)
class Asking:
    """This is what every question about columns needs."""

    draft: Draft
    ask: Ask
    source: Source
    predictions: RowSample
    labels: RowSample

    @property
    def one_table(self) -> bool:
        return self.source.predictions.place == self.source.labels.place

    def values(self, table: Relation, name: str | None) -> dict[str, int]:
        """Counts the rows of a column's values, the commonest first."""
        counts = Counter[str]()
        if name:
            found = diagnose.commonest(self.source, table, table.columns[name], MAX_CLASSES + 1)
            for value, n in found.items():
                counts[plain(value)] += n
        return dict(counts)

    def columns(
        self,
        flag: str,
        question: str,
        table: Relation,
        guess: str | None,
        *,
        required: bool = False,
        or_none: bool = False,
        among: list[str] | None = None,
    ) -> list[str]:
        """Asks for some columns. `among` are those that the evidence cannot tell apart."""
        evidence = f"{table.place} has {', '.join(list(table.columns)[:30])}"
        evidence = f"it may be {' or '.join(among)}" if among else evidence
        stand_in = among[0] if among else None
        answer = self.ask(
            flag, question, Guess(guess or None, evidence, or_none, stand_in), required
        )
        names = [answer] if answer and answer in table.columns else as_names(answer)
        for name in names:
            if name.casefold() not in map(str.casefold, table.columns):
                raise UsageError(
                    f"--{flag}: {table.place} has no column {name!r}; "
                    + suggest(name, table.columns)
                )
        return list(dict.fromkeys(table.column(flag, name).name for name in names))

    def column(
        self, flag: str, question: str, table: Relation, guess: str | None, **options: Any
    ) -> str | None:
        """Asks for one column, with the `options` of `columns`."""
        names = self.columns(flag, question, table, guess, **options)
        if names[1:]:
            raise UsageError(f"--{flag} takes one column, not {', '.join(names)}")
        return names[0] if names else None

"""This module gives each column of the two tables its role in a draft."""

import re
from dataclasses import dataclass
from pathlib import Path

from monitor.config.model import MAX_CLASSES
from monitor.errors import UsageError, suggest
from monitor.onboarding import columns
from monitor.onboarding.columns import RowSample, best
from monitor.onboarding.draft import Draft, DraftSection
from monitor.onboarding.questions import Ask, Guess, answered, as_names, as_number
from monitor.source import Source, diagnose
from monitor.source.classes import YES
from monitor.source.connection import Relation

_MOST_VERSIONS = 1000  # a pass refuses a day with more


@dataclass(frozen=True)
class Roles:
    """This guesses which column plays each role, asks the user, and writes it in the draft."""

    draft: Draft
    ask: Ask
    source: Source
    predictions_sample: RowSample
    labels_sample: RowSample

    def choose(self) -> None:
        predictions, labels, source = self.draft.predictions, self.draft.labels, self.source
        one_table = source.predictions.place == source.labels.place
        pair = columns.id_columns(
            self.predictions_sample, self.labels_sample, one_table=one_table
        ) or (None, None)
        ids = self._list("id", "The id of a prediction", source.predictions, pair[0], required=True)
        alike = all(name in source.labels.columns for name in ids) and ids != [pair[0]]
        guess = ",".join(ids) if alike else pair[1]
        label_ids = self._list(
            "label-id", "The same id in the labels", source.labels, guess, required=True
        )
        for section, names in ((predictions, ids), (labels, label_ids)):
            section.set("id", names if names[1:] else names[0])

        guess = best(self.predictions_sample.time_formats, columns.PREDICTION_TIMES)
        time = self._time(predictions, source.predictions, self.predictions_sample, guess)
        guess = self.labels_sample.label_time(but=[time] if one_table else [])
        label_time = self._time(labels, source.labels, self.labels_sample, guess)
        decision = best(self.predictions_sample.few_valued(ids, MAX_CLASSES), columns.DECISIONS)
        truths = self._label(
            [*label_ids, label_time, decision if one_table else None], one_table=one_table
        )
        if one_table and not decision and labels.keys["label"] != "label":
            decision = best(self.predictions_sample.values, ["^label$"])
        classes, predicted = self._classes(truths, decision)
        used = [*ids, predicted, labels.keys.get("label") if one_table else None]
        used += self._scores(classes, predicted, used)

        guess = best(self.predictions_sample.few_valued(used, _MOST_VERSIONS), columns.VERSIONS)
        [version] = self._list(
            "model-version", "The model's version", source.predictions, guess
        ) or [""]
        predictions.set("model_version", version)
        used += [version, *self._sizes([*used, version])]
        guess = ",".join(self.predictions_sample.segments(used))
        segments = self._list("segments", "Columns to split by", source.predictions, guess)
        predictions.set("segments", segments, "each should have tens of values, not thousands")

    def _sizes(self, used: list[str | None]) -> list[str]:
        """Chooses the column of sampling weights, offers one of amounts, and gives both."""
        section, sample = self.draft.predictions, self.predictions_sample
        question = "How many predictions a row stands for, if the log keeps a sample"
        names = self._list("weight", question, self.source.predictions, sample.weight(used))
        for name in names[:1]:
            section.set("weight", name, "how many predictions each logged row stands for")
        if amount := best((str(n) for n in sample.numbers if n not in used), columns.AMOUNTS):
            section.offer("amount", amount, "for precision and recall by amount")
            names.append(amount)
        return names

    def _time(
        self, section: DraftSection, table: Relation, sample: RowSample, guess: str | None
    ) -> str:
        flag, required = ("time", True) if table.role == "predictions" else ("label-time", False)
        question = "When a prediction was made" if required else "When a label became known"
        if not (chosen := self._list(flag, question, table, guess, required=required)):
            return ""
        [name, *_], example = chosen, next(iter(sample.values[chosen[0]]), "")
        section.set(
            "time", name, f"such as {example}; a time that names no zone is UTC" if example else ""
        )
        if (pattern := sample.time_formats.get(name, "" if example else None)) is not None:
            question = f"The format of {example!r}, such as %d/%m/%Y %H:%M"
            unsure = Guess(pattern or None, "day and month are never guessed")
            section.set("time_format", self.ask(f"{flag}-format", question, unsure, True))
        return name

    def _label(self, taken: list[str | None], *, one_table: bool) -> dict[str, int]:
        """Chooses the label column, and gives the number of rows of each class.

        If the table could hold positives alone, the user must say whether it does.
        """
        table, section = self.source.labels, self.draft.labels
        few = self.labels_sample.few_valued(taken, MAX_CLASSES)
        candidates = [
            n
            for n in few
            if 2 * self.labels_sample.values[n].nunique() <= max(len(self.labels_sample.rows), 4)
        ]
        guess = best(candidates, columns.LABELS)
        if not best([Path(table.place).name], ["chargeback|disput|conver|order|click"]):
            guess = guess or best(candidates, columns.PERHAPS_LABELS)
        question = "The true class, or - if every row is a positive"
        unsure = bool(candidates or one_table)
        [label] = self._list(
            "label", question, table, guess, required=unsure, or_none=not one_table
        ) or [""]
        values = self._values(table, label)
        ignored = [v for v in values if re.fullmatch(columns.PLACEHOLDERS, v, re.IGNORECASE)]
        section.set("label", label, ", ".join(f"{v}: {n:,}" for v, n in list(values.items())[:6]))
        section.set("ignore", ignored, "these look like placeholders")
        return {value: n for value, n in values.items() if value not in ignored}

    def _classes(self, truths: dict[str, int], decision: str | None) -> tuple[list[str], str]:
        """Chooses the classes and the column of logged decisions, and gives both.

        The classes are empty if labels are a yes and a no, and the column is "" if there is none.
        """
        table, draft = self.source.predictions, self.draft
        [predicted] = self._list("predicted", "The logged decision, if any", table, decision) or [
            ""
        ]
        draft.predictions.set(
            "predicted", predicted, "what was really done; it wins over the score"
        )
        decided, known = self._values(table, predicted), {name.lower() for name in truths}
        yes_and_no = columns.are_yes_and_no(truths)
        alike = (
            columns.are_yes_and_no(decided) if yes_and_no else known & {v.lower() for v in decided}
        )
        classes: list[str] = []
        if not yes_and_no:
            found = [*truths, *(v for v in decided if alike and v.lower() not in known)]
            classes = as_names(self.ask("classes", "The classes", Guess(",".join(found)), True))
            draft.rest.set("classes", classes)
        sides = ["negative", "positive"]
        if len(classes) == 2:
            rows = decided if alike else truths
            rarer = Guess(min(classes, key=lambda name: rows.get(name, 0)), "the rarer one")
            draft.rest.set("positive", *answered(self.ask, "positive", "The positive class", rarer))
            sides = sorted(classes, key=lambda name: name == draft.rest.keys["positive"])
        if decided and not alike and len(classes) <= 2:
            yes = [v for v in decided if columns.are_yes_and_no(decided) and v.lower() in YES]
            guess = Guess(",".join(yes) or None, f"{predicted} has {', '.join(decided)}")
            flagged = as_names(self.ask("flagged", "The decisions that mean positive", guess, True))
            for value in set(flagged) - decided.keys():
                raise UsageError(f"--flagged: no decision is {value!r}; {suggest(value, decided)}")
            draft.predictions.set(
                "decisions", {value: sides[value in flagged] for value in decided}
            )
        return classes, predicted

    def _scores(self, classes: list[str], predicted: str, used: list[str | None]) -> list[str]:
        section, table = self.draft.predictions, self.source.predictions
        if len(classes) > 2:
            guess = ",".join(
                f"{k}={v}"
                for k, v in self.predictions_sample.class_scores(classes, predicted or None).items()
            )
            answer = self.ask(
                "scores", "Each class's score, as class=column", Guess(guess or None), not predicted
            )
            scores = {k: v for k, _, v in (pair.rpartition("=") for pair in as_names(answer))}
            section.set("scores", scores, "they add up to certainty")
            names = list(scores.values())
            if set(scores) == set(classes):
                self.draft.rest.set("classes", list(scores))
        else:
            numeric = [
                n
                for n in map(str, self.predictions_sample.numbers)
                if n not in {*used, *self.predictions_sample.time_formats}
            ]
            positive = re.escape(self.draft.rest.keys.get("positive", "pos"))
            of_positive = [name for name in numeric if best([name], [positive, "_1$"])]
            likely = best(of_positive, columns.SCORES) or best(numeric, (*columns.SCORES, "^pred"))
            names = self._list(
                "score", "The positive class's score", table, likely, required=not predicted
            )
        if not names:
            return []
        ends = [
            x
            for n in names
            for x in diagnose.extremes(self.source, table, table.column("score", n))
        ]
        # By the bulk of the sample, as a few scores may be out of range.
        bulk = (
            self.predictions_sample.numbers.reindex(columns=names).quantile([0.01, 0.99]).to_numpy()
        )
        kind = (
            "raw"
            if bulk.min() < 0 or bulk.max() > 100
            else "percent"
            if bulk.max() > 1
            else "probability"
        )
        seen = f"from {min(ends):.4g} to {max(ends):.4g}"
        if len(classes) <= 2:
            section.set("score", names[0])
        kind = str(
            self.ask(
                "score-kind", "Scores are: probability, percent or raw", Guess(kind, seen), True
            )
        )
        section.set("score_kind", kind, seen)
        if len(classes) <= 2 and not predicted:
            half = Guess(
                {"probability": "0.5", "percent": "50"}.get(kind),
                "no decision is logged, so check this",
            )
            threshold, why = answered(
                self.ask, "threshold", "The score from which a row is flagged", half
            )
            self.draft.rest.set("threshold", as_number("threshold", threshold), why)
        return names

    def _values(self, table: Relation, name: str) -> dict[str, int]:
        return (
            diagnose.commonest(self.source, table, table.columns[name], MAX_CLASSES + 1)
            if name
            else {}
        )

    def _list(
        self,
        flag: str,
        question: str,
        table: Relation,
        guess: str | None,
        *,
        required: bool = False,
        or_none: bool = False,
    ) -> list[str]:
        among = f"{table.place} has {', '.join(list(table.columns)[:30])}"
        answer = self.ask(flag, question, Guess(guess or None, among, or_none), required)
        names = [answer] if answer and answer in table.columns else as_names(answer)
        for name in names:
            if name.casefold() not in map(str.casefold, table.columns):
                raise UsageError(
                    f"--{flag}: {table.place} has no column {name!r}; "
                    + suggest(name, table.columns)
                )
        return [table.column(flag, name).name for name in names]

"""The questions of `init` that a sample of rows can answer: which column has which role."""

import pandas as pd

from monitor.errors import UsageError
from monitor.onboarding.asked_table import AskedTable
from monitor.onboarding.asking import NONE, Asker, as_number, as_pairs
from monitor.onboarding.class_questions import ClassQuestions, FeedLabels
from monitor.onboarding.draft import Draft, DraftFeed
from monitor.onboarding.guessing import actions, columns, names, values
from monitor.onboarding.guessing.columns import Taken
from monitor.onboarding.guessing.names import only
from monitor.onboarding.guessing.sample import RowSample, Samples
from monitor.onboarding.table_questions import NO_COLUMNS, sample_of
from monitor.source import Source, loader_of, open_source


def ask_columns(draft: Draft, asker: Asker, known: RowSample | None) -> None:
    """`known` is the sample of the predictions, if one has been taken."""
    model = draft.model(NO_COLUMNS, id="?", maturity="0")
    with open_source(model, loader_of(model, exploring=True)) as source:
        _ColumnQuestions(draft, asker, source, known).run()


class _ColumnQuestions:
    def __init__(self, draft: Draft, asker: Asker, source: Source, known: RowSample | None) -> None:
        self.draft = draft
        self.asker = asker
        sample = known or sample_of(source, source.predictions)
        if sample.rows.empty:
            raise UsageError(f"{sample.place} has no rows to look at")
        self.predictions = AskedTable(source, source.predictions, sample, draft.predictions, asker)
        self.feeds = [
            (feed, AskedTable(source, x, sample_of(source, x), feed, draft.asker_for(feed, asker)))
            for feed, x in zip(draft.feeds, source.feeds, strict=True)
        ]

    @property
    def sample(self) -> RowSample:
        return self.predictions.sample

    def run(self) -> None:
        table = self.predictions
        shadow = self._shadow()
        ids = self._id()
        time = table.ask_time("time", "When a prediction was made", columns.time(self.sample))
        labels = [self._feed(feed, own, ids, time) for feed, own in self.feeds]
        own_labels = (x.column for x in labels if x.table.sample.place == self.sample.place)
        own_label = next(own_labels, None)

        spelt = {value: n for own in labels for value, n in own.rows.items()}
        known = [value for value in spelt if value not in values.placeholders(spelt)]
        predicted, action, hold_classes = self._decisions([*ids, shadow], known, own_label)
        class_questions = ClassQuestions(self.draft, self.asker, table, labels)
        classes, flagged = class_questions.ask(predicted, action)

        roles = [*ids, shadow, predicted, action, own_label]
        taken = [*roles, *hold_classes]
        taken += self._scores(taken, classes, predicted, flagged)
        if len(classes) <= 2:
            self.draft.holdout_candidates = self._holdouts(roles, action or predicted, flagged)
        elif self.asker.has("holdout"):
            raise UsageError(f"--holdout needs two classes, and there are {len(classes)}")
        self._optional_columns(taken)
        self._note_groups_in_words(taken)
        if shadow:
            self.draft.predictions.move("shadow", after="model_version")

    def _shadow(self) -> str | None:
        """Also takes a shadow's rows out of the sample, as they say nothing of what was done."""
        table = self.predictions
        guess = actions.shadow(self.sample)
        question = "The column that is true in a shadow's rows, or - for none"
        name = table.ask_column("shadow", question, guess, "true where the model acted on nothing")
        if name and not (is_yes := self.sample.is_yes(name)).all():
            table.sample = RowSample(self.sample.place, self.sample.rows[~is_yes])
        return name

    def _id(self) -> list[str]:
        guesses = [columns.ids(Samples(self.sample, own.sample))[0] for _, own in self.feeds]
        found = list(dict.fromkeys(guess.value for guess in guesses if guess.value))
        guess = columns.of_column(
            self.sample, only(found), found if found[1:] else (), required=True
        )
        ids = self.predictions.ask_columns("id", "The id of a prediction", guess)
        self.draft.predictions.set("id", only(ids) or ids)
        return ids

    def _feed(
        self, feed: DraftFeed, table: AskedTable, ids: list[str], time: str | None
    ) -> FeedLabels:
        samples = Samples(self.sample, table.sample)
        guess, label_guess = columns.ids(samples)
        if ids and ids != [guess.value]:
            of_this_id = columns.ids(samples, only(ids))[1].value if only(ids) else None
            has_them = set(ids) <= table.relation.columns.keys()
            # The labels' own `id` may be their row number.
            same = ",".join(ids) if has_them and not (ids == ["id"] and of_this_id) else None
            label_guess = label_guess._replace(value=same or of_this_id or label_guess.value)
        if not ids and samples.is_one_table:  # one answer will settle both
            label_guess = label_guess._replace(is_required=False)
        label_ids = table.ask_columns("label-id", "The same id in the labels", label_guess)
        feed.set("id", only(label_ids) or label_ids)

        guess = columns.label_time(table.sample, [time] if samples.is_one_table else [])
        label_time = table.ask_time("label-time", "When a label became known", guess)

        taken = [*label_ids, label_time]
        guess = columns.label(samples, taken, ids)
        or_none = ", or - if every row is a positive" if guess.may_be_none else ""
        is_chosen = table.asker.where(lambda answer: answer == NONE).given("label")
        label = table.ask_column("label", f"The true class{or_none}", guess)
        if not (label or is_chosen) and (reason := columns.mixed_reasons(table.sample, taken)):
            feed.reasons = reason, table.count_values(reason)
        rows = table.count_values(label)
        feed.size = sum(rows.values())
        return FeedLabels(feed, table, label, rows)

    def _decisions(
        self, taken: Taken, classes: list[str], own_label: str | None
    ) -> tuple[str | None, str | None, list[str]]:
        """Gives the model's decision, what was done, and all columns that seem to hold classes."""
        table = self.predictions
        sample = self.sample
        told, acted, holdout = (
            table.ask_one(x, "", None) for x in ("predicted", "action", "holdout")
        )
        taken = [*taken, acted, holdout, *names.matching(sample.yes_or_no([]), names.HOLDOUTS)]
        guess, hold_classes = columns.decision(sample, taken, classes, own_label)
        alike = []
        if first := told or guess.value or guess.stand_in:
            of_two = len(classes) <= 2 or names.have_both_sides(classes)
            if of_two or names.are_actions(sample.distinct(first)):
                alike = actions.alike_decisions(sample, first, [*taken, own_label])

        question, why = "The logged decision", "what was really done; it wins over the score"
        others = []
        if alike[1:] or acted:
            question, why = "The model's own decision", "the model's own decision"
        if alike[1:]:
            guess = actions.models_decision(sample, alike)
            why += f"; {guess.evidence}"
            # Whoever names the action as the decision wants the whole system scored.
            others = [name for name in alike if name != guess.value]
        predicted = table.ask_column("predicted", f"{question}, or - for none", guess, why)

        guess_at_action = actions.action([name for name in others if name != predicted])
        question = "What was done after the rules, or - if they never overrule the model"
        why = "what was done, which decides who gets a label"
        action = table.ask_column("action", question, guess_at_action, why)

        self.draft.notes += filter(None, [actions.doubt(sample, predicted, action)])
        used = [predicted, action, own_label]
        if unused := actions.unused_decisions(sample, [*alike, *hold_classes], used):
            self.draft.notes.append(
                f"not used, though they may hold decisions: {', '.join(unused)}. --predicted names "
                "the model's, and --action what was done after the rules"
            )
        return predicted, action, [*hold_classes, *alike]

    def _scores(
        self, taken: Taken, classes: list[str], predicted: str | None, flagged: list[str]
    ) -> list[str]:
        if len(classes) <= 2 and not self.asker.has("scores"):
            question = "The positive class's score" + (", or - for none" if predicted else "")
            guess = columns.score(self.sample, taken, classes, predicted, flagged)
            score = self.predictions.ask_column("score", question, guess)
            scores = [score] if score else []
            if others := columns.other_scores(self.sample, [*taken, score]):
                self.draft.notes.append(
                    f"not used, though they are named as scores: {', '.join(others)}. If one is "
                    "the model's, give it as --score"
                )
        else:
            scores = self._class_scores(classes, predicted)
        if scores:
            self._scale(scores, needs_a_threshold=len(scores) == 1 and not predicted)
        return scores

    def _class_scores(self, classes: list[str], predicted: str | None) -> list[str]:
        decisions = self.draft.predictions.keys.get("decisions", {})
        guess = columns.class_scores(self.predictions.sample, classes, predicted, decisions)
        scores = as_pairs(
            "scores", self.asker.ask("scores", "Each class's score, as class=column", guess)
        )
        self.draft.predictions.set("scores", scores, "they add up to certainty")
        if set(scores) == set(classes):
            self.draft.rest.set("classes", list(scores))
        return list(scores.values())

    def _scale(self, scores: list[str], *, needs_a_threshold: bool) -> None:
        table = self.predictions
        low, high = table.score_range(scores)
        guess = values.score_kind(table.sample, scores, low, high)
        kind = str(self.asker.ask("score-kind", "Scores are: probability, percent or raw", guess))
        table.section.set("score_kind", kind, guess.evidence)
        if not needs_a_threshold:
            if given := self.asker.given("threshold"):
                self.draft.rest.set("threshold", as_number("threshold", given))
            return
        if column := columns.logged_threshold(table.sample):
            guess = values.threshold_from_column(column, list(table.count_values(column)))
        else:
            guess = values.threshold(kind, low, high)
        question = "The score from which a row is flagged"
        threshold, why = self.asker.ask_with_comment("threshold", question, guess)
        self.draft.rest.set("threshold", as_number("threshold", threshold), why)

    def _holdouts(self, taken: Taken, decided: str | None, flagged: list[str]) -> list[str]:
        """Lists the columns that may be the holdout. Only the labels of all rows can tell."""
        if self.asker.has("holdout"):
            return self.predictions.ask_columns("holdout", "", None)
        is_flagged = pd.Series(False, index=self.sample.rows.index)
        if decided:
            is_flagged |= self.sample.values[decided].isin(flagged)
        return actions.holdout_candidates(self.sample, taken, is_flagged)

    def _optional_columns(self, taken: Taken) -> None:
        table = self.predictions
        guess = columns.version(table.sample, taken)
        taken = [*taken, table.ask_column("model-version", "The model's version", guess)]

        question = "How many predictions a row stands for, if the log keeps a sample"
        why = "how many predictions each logged row stands for"
        weight = table.ask_column("weight", question, columns.weight(table.sample, taken), why)
        why = "for figures by amount; needed if it decides what is reviewed"
        amount = table.ask_column("amount", "", None, why)
        if not self.asker.has("amount") and (amount := columns.amount(table.sample, taken)):
            table.section.offer("amount", amount, why)

        guess = columns.segments(table.sample, [*taken, weight, amount])
        segments = table.ask_columns("segments", "Columns to split by", guess)
        table.section.set("segments", segments, "each should have tens of values, not thousands")

        why = "inputs to watch for drift"
        table.section.set("features", table.ask_columns("features", "", None), why)
        if not self.asker.has("features") and (found := columns.features(table.sample, taken)):
            # They slow a pass, so the simplest configs only offer them.
            is_full = self.feeds[1:] or "action" in table.section.keys
            (table.section.set if is_full else table.section.offer)("features", found, why)

    def _note_groups_in_words(self, taken: Taken) -> None:
        for name, value in actions.groups_in_words(
            self.sample, [*taken, self.draft.predictions.keys.get("model_version")]
        ):
            self.draft.notes.append(
                f"{name} has the value {value!r}, and is not read for it: predictions.holdout and "
                "predictions.shadow each take a column of yes and no"
            )

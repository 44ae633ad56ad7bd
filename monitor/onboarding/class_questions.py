"""The questions of `init` about the classes, and how labels and decisions spell them."""

from collections import Counter
from dataclasses import dataclass

from monitor.errors import UsageError, suggest
from monitor.onboarding.asked_table import AskedTable
from monitor.onboarding.asking import Asker, as_names, as_pairs
from monitor.onboarding.draft import Draft, DraftFeed
from monitor.onboarding.guessing import values
from monitor.onboarding.guessing.names import are_actions, are_spelt_alike, are_yes_and_no
from monitor.onboarding.guessing.sample import Samples
from monitor.source.rows import YES

_PAIR = ["negative", "positive"]


@dataclass(eq=False)
class FeedLabels:
    """A feed's column of labels, and the number of rows of each of its values."""

    feed: DraftFeed
    table: AskedTable
    column: str | None
    rows: dict[str, int]


@dataclass
class ClassQuestions:
    draft: Draft
    asker: Asker
    predictions: AskedTable
    feeds: list[FeedLabels]

    def ask(self, predicted: str | None, action: str | None) -> tuple[list[str], list[str]]:
        """Gives the classes, and of two classes the logged decisions that mean the positive.

        The positive is the last class. None are listed if they are just negative and positive.
        """
        decisions = self.predictions.count_values(predicted)
        for own in self.feeds:
            self._placeholders(own, decisions)
        listed, naming = self._classes(decisions)
        if len(listed) <= 2:
            for own in self.feeds:
                self._values(own, listed, names_the_classes=own in naming)

        spelt = [value for own in naming for value in own.rows]
        logged = {predicted: decisions, action: self.predictions.count_values(action)}
        is_told = self.asker.has("flagged") or self.asker.has("decisions")
        unmapped = {
            column: rows
            for column, rows in logged.items()
            if column
            and rows
            and (is_told or not are_spelt_alike(spelt, rows, all_=column == action))
        }
        positives = [listed[-1].lower()] if listed else YES
        own_flags = (x for column, rows in logged.items() if column not in unmapped for x in rows)
        flagged = [value for value in own_flags if value.lower() in positives]
        return listed, flagged + (self._decisions(unmapped, listed) if unmapped else [])

    def _placeholders(self, own: FeedLabels, decisions: dict[str, int]) -> None:
        if not own.column:
            return
        commonest = (f"{value}: {n:,}" for value, n in list(own.rows.items())[:6])
        own.feed.comments["label"] = ", ".join(commonest)
        asker = own.table.asker
        told = as_pairs("values", asker.where(lambda _: False).given("values"))
        ignored = [x for x in values.placeholders(own.rows, decisions) if x not in told]
        why = "these look like placeholders"
        if given := asker.given("ignore"):
            ignored = [] if given == "-" else list(dict.fromkeys([*ignored, *as_names(given)]))
            why = "these count as no label"
        own.feed.set("ignore", ignored, why)
        own.rows = {value: n for value, n in own.rows.items() if value not in ignored}

    def _classes(self, decisions: dict[str, int]) -> tuple[list[str], list[FeedLabels]]:
        """Gives the classes to list, and the feeds whose labels spell them."""
        naming = self._feeds_that_name_the_classes(decisions)
        labels = dict(sum((Counter(own.rows) for own in naming), Counter[str]()).most_common())
        are_alike = are_spelt_alike(labels, decisions)
        positive = self.asker.given("positive") if self.asker.has("positive") else None
        is_plain = are_yes_and_no(labels) and (not labels or (positive or "1").lower() in YES)
        if is_plain and not self.asker.has("classes"):
            self._check_positive(positive)
            return [], naming
        own = self.feeds[0]
        samples = Samples(self.predictions.sample, own.table.sample)
        is_free = not (self.feeds[1:] or are_alike or self.asker.has("classes"))
        if is_free and own.column and values.are_reasons(samples, own.column, labels):
            return self._one_reason_against_the_rest(own.feed, own.column, list(labels)), naming

        listed = as_names(
            self.asker.ask("classes", "The classes", values.classes(labels, decisions))
        )
        self.draft.rest.set("classes", listed)
        if len(listed) == 2:
            guess = values.positive(listed, decisions if are_alike else labels)
            positive, why = self.asker.ask_with_comment("positive", "The positive class", guess)
            self.draft.rest.set("positive", positive, why)
            listed = sorted(listed, key=lambda name: name == positive)
        else:
            self.draft.rest.set("positive", positive)  # which the config then refuses
        return listed, naming

    def _feeds_that_name_the_classes(self, decisions: dict[str, int]) -> list[FeedLabels]:
        """Lists those whose labels are taken as the classes. The others get `values`."""
        sample = self.predictions.sample
        if self.asker.has("values") and not self.asker.has("classes"):
            return []
        if not self.feeds[1:]:
            is_mapped = values.are_of_two_classes(sample, self.feeds[0].rows, decisions)
            return [] if is_mapped and not self.asker.has("classes") else self.feeds
        worded = [own for own in self.feeds if not are_yes_and_no(own.rows)]
        if are_actions(decisions):
            return []
        alike = [own for own in worded if are_spelt_alike(own.rows, decisions)]
        has_more = [
            x
            for x in worded
            if len(x.rows) > 2
            and (len(decisions) > 2 or sample.adding_up(len(x.rows), list(x.rows)))
        ]
        return alike or [
            x for x in has_more if not values.are_of_two_classes(sample, x.rows, decisions)
        ]

    def _check_positive(self, positive: str | None) -> None:
        known = [value for own in self.feeds for value in own.rows]
        if positive and positive not in known and positive.lower() not in (*YES, _PAIR[1]):
            raise UsageError(f"--positive: no label is {positive!r}; {suggest(positive, known)}")

    def _one_reason_against_the_rest(
        self, feed: DraftFeed, label: str, reasons: list[str]
    ) -> list[str]:
        guess = values.positive_reason(label, reasons)
        positive = self.asker.ask("positive", "The reason that the model predicts", guess) or ""
        if positive not in reasons:
            raise UsageError(f"--positive: no label is {positive!r}; {suggest(positive, reasons)}")
        listed = [f"not {positive}", positive]
        self.draft.rest.set("classes", listed)
        self.draft.rest.set("positive", positive, guess.evidence)
        others = [reason for reason in reasons if reason != positive]
        ignored = [*feed.keys.get("ignore", []), *others]
        feed.set("ignore", ignored, "these count as no label at all")
        return listed

    def _values(self, own: FeedLabels, listed: list[str], *, names_the_classes: bool) -> None:
        """Maps a feed's labels to the two classes, unless they are spelt as those."""
        if not own.column:
            return
        pair = listed or _PAIR
        is_spelt_so = {x.lower() for x in own.rows} <= {x.lower() for x in pair}
        guess = None
        if not (names_the_classes or is_spelt_so or (are_yes_and_no(own.rows) and not listed)):
            guess = values.class_of_each_label(
                own.column, own.rows, pair, self.asker.given("positive")
            )
        asker = own.table.asker.where(lambda text: any(f"{x}=" in text for x in own.rows))
        question = f"What each label stands for, as label={pair[0]} or label={pair[1]}"
        told = as_pairs("values", asker.ask_if_any("values", question, guess))
        ignored = [x for x in own.feed.keys.get("ignore", []) if x not in told]
        ignored += [x for x, name in told.items() if name == "-"]
        own.feed.remove("ignore")
        mapped = {value: name for value, name in told.items() if name != "-"}
        if guess and (rest := {x: n for x, n in own.rows.items() if x not in told}):
            more = values.class_of_each_label(own.column, rest, pair, None)
            if not more.value:
                raise UsageError(f"--values: {more.evidence}")
            mapped |= as_pairs("values", more.value)
        own.feed.set("values", mapped)
        own.feed.set(
            "ignore", ignored, own.feed.comments.get("ignore") or "these count as no label"
        )

    def _decisions(self, logged: dict[str, dict[str, int]], listed: list[str]) -> list[str]:
        """Maps the decisions to classes. With two classes, it gives those that mean positive."""
        section = self.draft.predictions
        column = next(iter(logged))
        decisions = dict(sum(map(Counter, logged.values()), Counter[str]()))
        pair = listed or _PAIR
        if len(listed) > 2 or self.asker.has("decisions"):
            question = "The class that each decision stands for, as decision=class"
            guess = values.class_of_each_decision(column, list(decisions), listed)
            mapped = as_pairs("decisions", self.asker.ask("decisions", question, guess))
            section.set("decisions", mapped)
            return [value for value in mapped if mapped[value] == pair[-1] and len(pair) == 2]
        guess = values.flagged(self.predictions.sample, column, decisions)
        flagged = as_names(self.asker.ask("flagged", "The decisions that mean positive", guess))
        for value in set(flagged) - decisions.keys():
            raise UsageError(f"--flagged: no decision is {value!r}; {suggest(value, decisions)}")
        flags = {value.lower() for value in flagged}
        # Letter case is ignored in counting, and each action must have one name.
        spellings = {value.lower(): value for value in reversed(decisions)}.values()
        mapped = {x: pair[x.lower() in flags] for x in decisions if x in spellings}
        section.set("decisions", mapped)
        return [value for value in decisions if value.lower() in flags]

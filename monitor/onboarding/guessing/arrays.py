"""Guesses what the elements of an array are: the classes of one prediction, or rows of their own.

A sample has a column for each single value, such as `output[0].score` and `output[1].score`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from monitor.config.model import MAX_CLASSES
from monitor.onboarding.guessing import names
from monitor.onboarding.guessing.sample import RowSample

_INDEX = re.compile(r"\[(\d+)\]")
_NEARLY_ALL = 0.99


class ClassList(NamedTuple):
    """A list of classes with their scores. Each field has a column for each element."""

    labels: list[str]
    scores: list[str]
    best: int | None
    """The element that always has the highest score, if the list is ranked."""
    is_fixed: bool
    """Whether each class always has the same place."""

    @property
    def misleading(self) -> list[str]:
        """Lists the columns that hold neither the decision, its score, nor one class's score."""
        if self.is_fixed:
            return self.labels
        return [
            x for own in (self.labels, self.scores) for i, x in enumerate(own) if i != self.best
        ]


def is_in_first_elements(name: str) -> bool:
    return not any(map(int, _INDEX.findall(name)))


def _by_element(columns: Iterable[str]) -> dict[tuple[str, str], list[str]]:
    """Groups the columns that differ only in one index, by the text before and after it."""
    found = defaultdict[tuple[str, str], dict[int, str]](dict)
    for name in columns:
        for index in _INDEX.finditer(name):
            found[name[: index.start()], name[index.end() :]][int(index[1])] = name
    return {key: [own[i] for i in sorted(own)] for key, own in found.items()}


def around(sample: RowSample, name: str, *, or_alone: bool = False) -> tuple[str, int] | None:
    """Finds the array of which a column is but one element, and its greatest length.

    With `or_alone`, an array of objects counts even if none has had a second element yet.
    """
    groups = [(key, own) for key, own in _by_element(sample.values).items() if name in own]
    several = [(array, len(own)) for (array, _), own in groups if own[1:]]
    alone = [(array, 1) for (array, rest), _ in groups if rest and or_alone]
    return next(iter(several or alone), None)


def class_list(sample: RowSample) -> ClassList | None:
    """Finds pairs of a class and its score, in one array or in two that run side by side."""
    groups = {key: own for key, own in _by_element(sample.values).items() if own[1:]}
    for (array, _), labels in groups.items():
        if not _name_each_class_once(sample, labels):
            continue
        alike = {
            key: own
            for key, own in groups.items()
            if own != labels
            and len(own) == len(labels)
            and all(name in sample.numbers for name in own)
            and not sample.is_whole(own[0])
            and (key[0] == array or names.is_named(own[0], names.SCORES))
        }
        if not alike:
            continue
        by_first = {own[0]: own for own in alike.values()}
        scores = by_first[names.best(by_first, names.SCORES) or next(iter(by_first))]
        numbers = sample.numbers[scores].dropna(how="all")
        is_highest = numbers.eq(numbers.max(axis=1), axis=0).mean() >= _NEARLY_ALL
        best = next((i for i, is_so in enumerate(is_highest) if is_so), None)
        is_fixed = all(len(sample.distinct(name)) == 1 for name in labels)
        return ClassList(labels, scores, None if is_fixed else best, is_fixed)
    return None


def _name_each_class_once(sample: RowSample, columns: list[str]) -> bool:
    first, second = (sample.values[name] for name in columns[:2])
    if first.nunique() > min(MAX_CLASSES, len(first) / 2) or not sample.is_whole(columns[0]):
        return False
    both = pd.DataFrame({"first": first, "second": second}).dropna()
    return not both.empty and bool((both["first"] != both["second"]).all())

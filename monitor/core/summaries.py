"""The summaries that go from the source to the store. They hold counts, never an id or a row."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from typing import Literal, NamedTuple

import pandas as pd

NOTHING = ""
"""The text that stands for no class or no reason, in a summary's text columns."""
NO_VALUE = "(none)"
"""The group whose segment value or model version is NULL or empty."""
NO_NUMBER = ("", "nan", "null", "none", "na", "n/a", "#n/a", "<na>", "\\n")
"""How exports write a missing number, in lower case."""
OTHER_VALUES = "(other)"
"""The group of a segment column's values beyond the largest MOST_STORED_VALUES."""
MOST_STORED_VALUES = 1000
MOST_STORED_COMBINATIONS = 250
"""How many combinations of all segment columns' values a day keeps, to see who gets a label.

It keeps the scores of as many values of each segment.
"""
MOST_CLASSES_IN_FULL = 10
"""With more, a class's scores are kept by band, and the rows of other classes are pooled."""
FIRST_LABEL_HOURS = (0, 6, 12, 24, 48, 96, 192, 384, 768)
"""The delays, in hours, between which first labels are told apart for the same purpose."""
NO_BAND = -(2**31)
"""The band of a prediction that has no usable score."""
AMOUNT_BAND = "(amount)"
"""The name of the stratum that has the lower edge of a prediction's band of amounts."""
AMOUNT_STEPS = (1, 2, 5)
"""Those edges are these times a power of ten, as reviewers' cut-offs mostly are."""
LEAST_AMOUNT_POWER = -2
NO_AMOUNT = -1.0
BINS_PER_LOGIT = 50
BINS_PER_LOG = 200
"""Raw scores are binned by the log of their size, from -LARGEST_LOG up."""
LARGEST_LOG = 750  # beyond |ln x| for any double


def bins_in_a_band(top_score: float | None) -> int:
    """Gives the score bins that make a band: about 0.25 in logit, or 2.5% of a raw score."""
    return 12 if top_score else 5


def bins_in_a_segments_bin(top_score: float | None) -> int:
    """Gives the score bins that are kept as one by segment. A band is a whole number of those."""
    return 4 if top_score else 5


def lowest_score_of(band: int, top_score: float | None) -> float:
    first_bin = band * bins_in_a_band(top_score)
    if top_score:
        return top_score * (1 + math.tanh(first_bin / BINS_PER_LOGIT / 2)) / 2
    return math.copysign(math.exp(abs(first_bin) / BINS_PER_LOG - LARGEST_LOG), first_bin)


def lowest_amount_of(band: int) -> float:
    """Gives the lower edge of a band of amounts. Band 0 begins at 0, and -1 is for no amount."""
    if band <= 0:
        return NO_AMOUNT if band else 0.0
    power, step = divmod(band - 1, len(AMOUNT_STEPS))
    return float(f"{AMOUNT_STEPS[step]}e{power + LEAST_AMOUNT_POWER}")


SummaryName = Literal[
    "cells",
    "segment_cells",
    "scores",
    "segment_scores",
    "delays",
    "labelling",
    "oddities",
    "features",
]
Summaries = dict[SummaryName, pd.DataFrame]
"""The counts of some days. Each frame has `day` and the columns that store/packing.py lists."""

REPEATS, SHARED_IDS, UNUSABLE_SCORES = "repeats", "shared_ids", "unusable_scores"
"""The kinds of row that the `oddities` summary counts."""


class DayCounts(NamedTuple):
    """What is stored of some days."""

    seen: Summaries
    """Their summaries, from all rows that have been seen."""
    settled: Summaries
    """For those with rows that late ones may still join, their summaries without these rows."""


def of_days(summaries: Summaries, days: Collection[date]) -> Summaries:
    return {name: rows[rows["day"].isin(days)] for name, rows in summaries.items()}


@dataclass(frozen=True)
class DayTotals:
    """The totals of one day's summaries, in which repeats are merged."""

    predictions: int = 0
    labelled: int = 0
    """The number of predictions with any label, usable or not."""
    well_labelled: int = 0
    """The number of predictions whose label is a known class."""
    repeats: int = 0
    unusable_scores: int = 0
    unusable_weights: int = 0
    unusable_amounts: int = 0
    shared_ids: int = 0
    """The number of ids that several versions scored, none of them a shadow."""
    last_hour: int = 0
    """When the day's last hour with predictions starts."""
    first_label: float | None = None
    last_label: float | None = None
    last_flagged_label: float | None = None
    last_unflagged_label: float | None = None

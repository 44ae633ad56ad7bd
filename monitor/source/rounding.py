"""Rounding delays, amounts and scores, in SQL, to the steps by which rows are counted."""

import math

import sqlalchemy as sa

from monitor.core.calendar import DAY, HOUR, HOURLY_DELAYS
from monitor.core.summaries import (
    AMOUNT_STEPS,
    BINS_PER_LOG,
    BINS_PER_LOGIT,
    FIRST_LABEL_HOURS,
    LARGEST_LOG,
    LEAST_AMOUNT_POWER,
    bins_in_a_band,
)
from monitor.source.connection import Source
from monitor.source.dialects.base import Sql


def delay_hours(source: Source, delay: Sql) -> Sql:
    """Rounds a delay in seconds down to a number of hours: any at first, then whole days."""
    whole = source.dialect.whole
    return sa.case(
        (delay < 0, 0),
        (delay < HOURLY_DELAYS * HOUR, whole(delay / float(HOUR))),
        else_=whole(delay / float(DAY)) * (DAY // HOUR),
    )


def first_label_hours(delay: Sql) -> Sql:
    """Rounds a delay in seconds down to one of FIRST_LABEL_HOURS. With no time it stays NULL."""
    later = [(delay >= hours * HOUR, hours) for hours in reversed(FIRST_LABEL_HOURS[1:])]
    return sa.case((delay.is_(None), sa.null()), *later, else_=0)


def amount_band(source: Source, rows: sa.FromClause) -> Sql:
    """Numbers a row's band of amounts for `lowest_amount_of`, if labels may be drawn by it."""
    amount, least = rows.c.amount, 10.0**LEAST_AMOUNT_POWER
    # Each step adds 1 for every power of ten at which it is reached. The trace is for rounding.
    powers = sa.func.ln(amount / least) / math.log(10) + 1 + 1e-9
    first, *others = (source.dialect.whole(powers - math.log10(step)) for step in AMOUNT_STEPS)
    band = sa.case((amount >= least, sum(others, first)), (amount >= 0, 0), else_=-1)
    classes = source.model.classes_with_amount_bands
    acted = [rows.c[name].in_(classes) for name in ("predicted", "live") if name in rows.c]
    return sa.case((sa.or_(*acted), band))


def score_band(source: Source, bin_: Sql) -> Sql:
    return floor_divided(source, bin_, bins_in_a_band(source.model.predictions.top_score))


def floor_divided(source: Source, bin_: Sql, width: int) -> Sql:
    """Gives `bin // width`, by way of numbers that are never negative."""
    offset = 2 * LARGEST_LOG * BINS_PER_LOG
    return source.dialect.whole((bin_ + offset * width) / float(width)) - offset


def score_bin(source: Source, score: Sql) -> Sql:
    whole, ln, top = source.dialect.whole, sa.func.ln, source.model.predictions.top_score
    if top:
        edge = LARGEST_LOG * BINS_PER_LOGIT
        inside = whole(ln(score / (top - score)) * BINS_PER_LOGIT + edge) - edge
        # The last test keeps the quotient from underflowing, which PostgreSQL takes for an error.
        return sa.case(
            (score <= 0, -edge), (score >= top, edge), (score < 1e-300, 1 - edge), else_=inside
        )
    # Raw scores have no scale, so each bin is half a percent wider than the one before.
    size = whole((ln(sa.func.abs(score)) + LARGEST_LOG) * BINS_PER_LOG)
    return sa.case((score > 0, size), (score < 0, -size), (score == 0, 0))

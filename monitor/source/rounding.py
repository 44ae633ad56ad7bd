"""Rounding delays and scores, in SQL, to the steps by which rows are counted."""

import sqlalchemy as sa

from monitor.core.calendar import DAY, HOUR, HOURLY_DELAYS
from monitor.core.summaries import (
    BINS_PER_LOG,
    BINS_PER_LOGIT,
    FIRST_LABEL_HOURS,
    LARGEST_LOG,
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

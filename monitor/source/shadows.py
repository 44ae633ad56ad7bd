"""The SQL counterpart of core/shadows.py: which rows are a shadow's, and their stored names."""

import re

import sqlalchemy as sa

from monitor.config import Model
from monitor.core.shadows import AS_A_SHADOW, LIVE, SHADOW, WILDCARD
from monitor.source.dialects.base import Sql
from monitor.source.group_keys import LONGEST_VALUE, as_stored_text, joined_text

_ESCAPE = "!"  # databases do not agree on how a backslash is written


def marked_version(model: Model, version: Sql, is_shadow: Sql) -> Sql:
    """Gives the name that a row is stored under, if `predictions.shadow` says what it is."""
    if not model.predictions.model_version:
        return sa.case((is_shadow, SHADOW), else_=LIVE)
    short = sa.func.substr(as_stored_text(version), 1, LONGEST_VALUE - len(AS_A_SHADOW))
    marked = joined_text([short, sa.literal(AS_A_SHADOW)], "")
    return sa.case((is_shadow, marked), else_=version)


def is_live(model: Model, version: Sql) -> Sql:
    """Gives a condition that is true for the rows of no shadow, from their column `version`."""
    stored = as_stored_text(version)
    return sa.and_(
        sa.true(),
        *(stored != name for name in model.shadows.names),
        *(stored.not_like(_for_like(x), escape=_ESCAPE) for x in model.shadows.patterns),
    )


def _for_like(pattern: str) -> str:
    """Rewrites a pattern for LIKE.

    >>> _for_like("new_*")
    'new!_%'
    """
    return re.sub(f"([%_{_ESCAPE}])", rf"{_ESCAPE}\1", pattern).replace(WILDCARD, "%")

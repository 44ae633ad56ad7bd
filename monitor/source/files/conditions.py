"""This module has a `where` compare the text of CSV and JSON as its writer means it to be.

DuckDB would refuse `amount > 5`, and find that '1.4' = 1, that '9' > '10', and that a time with a
T in it is later than any with a space.
"""

import re

from monitor.source.files.paths import Fields, find

_NAME = r'(?:"[^"]+"|\b[^\W\d]\w*)'
_PATH = rf"{_NAME}(?:\.{_NAME}|\[\d+\])*+"
_COMPARED = r"\s*(?:[<>=!]{1,2}|(?:not\s+)?(?:between|in\s*\())\s*"
_COMPARISON = re.compile(
    rf"""
    '[^']*'  # a string, which is left as it is
    | (?P<column>{_PATH}) (?:
        (?={_COMPARED} (?:
            (?P<number>[-+]?\.?\d)
            | (?P<time>((date|timestamp\w*)\s*)?'\d{{4}}-\d\d-\d\d[\d T:.+Z-]*'|now\(|current_)
            | (?P<truth>'(true|false)')
        ))
        | \s*(?P<order>[<>]=?)\s* (?P<other>{_PATH}) (?!\s*[(:|*/+-])
    )
    """,
    re.IGNORECASE | re.VERBOSE,
)


def typed(where: str, fields: Fields) -> str:
    """Casts each column of text to the type of what it is compared with."""

    def is_text(path: str | None) -> bool:
        field = find(fields, path.replace('"', "")) if path else None
        return bool(field and field.is_text)

    def cast(match: re.Match[str]) -> str:
        column, order, other = match.group("column", "order", "other")
        if not is_text(column) or (other and not is_text(other)):
            return match[0]
        if other:
            as_numbers = f"TRY({column}::DOUBLE) {order} TRY({other}::DOUBLE)"
            return f"coalesce({as_numbers}, {match[0]})"
        type_ = (
            "DECIMAL(38, 18)" if match["number"] else "TIMESTAMPTZ" if match["time"] else "BOOLEAN"
        )
        return f"nullif(trim({column}), '')::{type_}"

    return _COMPARISON.sub(cast, where)

"""Tells whether PostgreSQL can cast a text to jsonb. Before version 16 it can only try, and fail.

No regular expression matches nested brackets. So strings become a mark, and then the innermost
objects and arrays become another, over and over, until one mark is all that is left of valid JSON.
"""

import sqlalchemy as sa

from monitor.source.dialects.base import Sql

_DEEPEST = 12  # levels of objects and arrays
_LONGEST_NUMBER = 15_000  # digits; some more overflow the type numeric
_SPACE = r"[ \t\n\r]*"
_HEX = "[0-9a-fA-F]"
_CODE_POINT = rf"\\u([0-9a-cA-CefEF]{_HEX}|[dD][0-7]){_HEX}{{2}}"
_SURROGATES = rf"\\u[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}"
_STRING = rf'"([^"\\\x01-\x1f]|\\["\\/bfnrt]|{_CODE_POINT}|{_SURROGATES})*"'.replace("(", "(?:")
_NUMBER_OR_WORD = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,3})?|true|false|null"
_WAS_A_STRING, _WAS_NESTED = "\x01", "\x02"  # valid JSON has neither


def is_valid(text: Sql) -> Sql:
    reduced = _replaced(text, _STRING, _WAS_A_STRING)
    for _ in range(_DEEPEST):
        reduced = _replaced(reduced, _innermost(_WAS_A_STRING, _WAS_NESTED), _WAS_NESTED)
    is_long = sa.func.octet_length(text) > _LONGEST_NUMBER
    return sa.case(
        (_has(text, _escapes_of_no_character()), sa.false()),
        (is_long & _has(text, "[0-9]{255}"), sa.false()),
        (_has(text, f"^{_SPACE}(?:{_innermost(_STRING)}){_SPACE}$"), sa.true()),  # far quicker
        (_has(text, f"[{_WAS_A_STRING}{_WAS_NESTED}]"), sa.false()),
        else_=_has(reduced, f"^{_SPACE}{_WAS_NESTED}{_SPACE}$"),
    )


def with_known_characters(text: Sql) -> Sql:
    """Puts a question mark for each character that the database cannot hold."""
    return _replaced(text, _escapes_of_no_character(), r"\\u003f")


def _escapes_of_no_character() -> Sql:
    is_unicode = sa.func.getdatabaseencoding() == sa.literal_column("'UTF8'")
    return sa.case((is_unicode, r"\\u0000"), else_=rf"\\u(?:0000|(?!00[0-7]){_HEX}{{4}})")


def _innermost(string: str, *others: str) -> str:
    """Gives a regular expression for an object or array of single values, or of these `others`."""
    value = f"{_SPACE}(?:{'|'.join([string, _NUMBER_OR_WORD, *others])}){_SPACE}"
    member = f"{_SPACE}{string}{_SPACE}:{value}"
    return rf"\{{(?:{member}(?:,{member})*|{_SPACE})\}}|\[(?:{value}(?:,{value})*|{_SPACE})\]"


def _has(text: Sql, regex: Sql | str) -> Sql:
    return text.bool_op("~")(regex)


def _replaced(text: Sql, regex: Sql | str, new: str) -> Sql:
    return sa.func.regexp_replace(text, regex, new, "g")

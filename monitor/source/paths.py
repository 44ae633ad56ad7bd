"""What a path such as `reply.scores[1]` means, on every source: a column, and steps into it."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import combinations

import numpy as np

from monitor.core.lazy import pd
from monitor.errors import AfterscoreError

STEP = re.compile(r"\[(?P<index>\d{1,9})\]|\.(?P<key>[^.[]+)")
LONGEST_LISTED_ARRAY = 100
NESTED_TYPES = (Mapping, list, tuple, np.ndarray)

Keys = tuple[str, ...]
"""The way to a value in JSON. A key of digits is also an index into an array."""


def split(path: str, columns: Iterable[str]) -> tuple[str, str] | None:
    """Finds the column that a path starts with, and gives the steps after it.

    A column's name may itself hold dots, so the longest that fits wins.

    >>> split("a.b[0].c", ["A", "a.b"]), split("a.b", ["a", "a.b"]), split("ab", ["a"])
    (('a.b', '[0].c'), ('a.b', ''), None)
    """
    for column in sorted(columns, key=lambda name: (-len(name), not path.startswith(name))):
        start, steps = path[: len(column)], path[len(column) :]
        if start.casefold() == column.casefold() and not STEP.sub("", steps):
            return column, steps
    return None


def ways_into_json(steps: str) -> list[Keys]:
    """Lists the keys that some steps may stand for. A row has the value of the first that it has.

    JSON has no schema to say whether a key holds dots, so one of them may.

    >>> ways_into_json(".user.age[0]"), ways_into_json(".a[b")
    ([('user.age', '0'), ('user', 'age', '0')], [])
    """
    if STEP.sub("", steps):
        return []
    found = list(STEP.finditer(steps))
    keys = tuple(step["key"] or str(int(step["index"])) for step in found)
    runs = sorted(combinations(range(len(keys)), 2), key=lambda run: (run[0], -run[1]))
    with_dots = [
        (*keys[:first], ".".join(keys[first : last + 1]), *keys[last + 1 :])
        for first, last in runs
        if all(step["key"] for step in found[first : last + 1])
    ]
    return [*with_dots, keys]


def is_an_index(key: str) -> bool:
    return bool(re.fullmatch("0|[1-9][0-9]{0,8}", key))


def steps_in(texts: Iterable[str | None]) -> list[str]:
    """Lists the steps to each single value in a sample of a column, the commonest first.

    There are none unless most of its values are JSON objects or arrays.

    >>> steps_in(['{"a": [1, 2]}', '{"b": null, "a": [3]}', "{broken", None])
    ['.a[0]', '.a[1]']
    """
    filled = [text for text in texts if text and text != "null"]
    found = Counter[tuple[str, Keys]]()
    documents = 0
    for text in filled:
        if text.lstrip().startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                found.update(_single_values(json.loads(text), "", ()))
                documents += 1
    if 2 * documents <= len(filled):
        return []
    return [steps for (steps, keys), _ in found.most_common() if keys in ways_into_json(steps)]


def _single_values(value: object, steps: str, keys: Keys) -> Iterator[tuple[str, Keys]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            if key.isprintable():
                yield from _single_values(inner, f"{steps}.{key}", (*keys, key))
    elif isinstance(value, list):
        for i, inner in enumerate(value if len(value) <= LONGEST_LISTED_ARRAY else ()):
            yield from _single_values(inner, f"{steps}[{i}]", (*keys, str(i)))
    elif value is not None:
        yield steps, keys


def as_json(value: object) -> str:
    """Writes one of the NESTED_TYPES, as a driver or a DataFrame gives them, as JSON.

    >>> print(as_json({1: np.array([0.7], np.float32), "map": [("a", pd.NA)]}))
    {"1": [0.7], "map": {"a": null}}
    """
    return json.dumps(_plain(value), ensure_ascii=False)


def _plain(value: object) -> object:
    match value:
        case None | str() | int() | float():
            return value
        case Mapping():
            return {str(key): _plain(inner) for key, inner in value.items()}
        case list() if value and all(type(x) is tuple and len(x) == 2 for x in value):
            return _plain(dict(value))  # Arrow's map
        case tuple() if names := getattr(value, "_fields", None) or getattr(value, "_names", None):
            return _plain(dict(zip(names, value, strict=True)))  # a named tuple, or Trino's row
        case list() | tuple() | np.ndarray():
            return list(map(_plain, value))
        case np.floating():
            return float(str(value))  # a single-precision 0.7 stays 0.7
        case np.integer() | np.bool_():
            return value.item()
    return None if value is pd.NA or value is pd.NaT else str(value)


def leads_nowhere(path: str, place: str) -> AfterscoreError:
    return AfterscoreError(
        f"no row of {place} has a value at {path!r}; arrays count from 0, and letter case matters "
        "in JSON"
    )

"""Records as JSON text."""

import json
import math
from collections.abc import Iterable, Iterator

from monitor.outputs.records import Record


def finite(value: object) -> object:
    """Returns the value with None for each NaN or infinity in it, as JSON has no such numbers."""
    match value:
        case dict():
            return {key: finite(item) for key, item in value.items()}
        case list() | tuple():
            return [finite(item) for item in value]
        case float() if not math.isfinite(value):
            return None
    return value


def json_array(found: Iterable[Record]) -> str:
    return "".join(json_array_in_pieces(found))


def json_array_in_pieces(found: Iterable[Record]) -> Iterator[str]:
    """Writes one record on each line, so that grep and diff work too."""
    is_empty = True
    for record in found:
        yield ("[\n" if is_empty else ",\n") + _as_json(record)
        is_empty = False
    yield "[]\n" if is_empty else "\n]\n"


def _as_json(record: Record) -> str:
    try:
        return json.dumps(record, allow_nan=False)
    except ValueError:  # few records have such a number, and looking for one takes long
        return json.dumps(finite(record))

"""Records as JSON text."""

import json
import math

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


def json_array(found: list[Record]) -> str:
    """Writes one record on each line, so that grep and diff work too."""
    lines = ",\n".join(json.dumps(finite(record)) for record in found)
    return f"[\n{lines}\n]\n" if found else "[]\n"

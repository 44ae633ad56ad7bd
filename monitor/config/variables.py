"""This module fills in `${NAME}` from the environment, and `${file:PATH}` from a file."""

import os
import re
from pathlib import Path
from urllib.parse import quote

Key = tuple[object, ...]

_VARIABLE = re.compile(r"\$(?P<escaped>\$?)\{(?P<name>\w+|file:(?P<path>[^}]+))\}")
_BEFORE_A_PASSWORD = re.compile(r"[\w+]+://[^/@]*:")


def expand(node: object, folder: Path, unset: dict[Key, str], key: Key = ()) -> object:
    """Replaces the variables in every value, and notes in `unset` those that cannot be had.

    This follows parsing, so a variable cannot add keys.
    """

    def lookup(match: re.Match[str]) -> str:
        if match["escaped"]:
            return f"${{{match['name']}}}"
        if match["path"]:
            return from_a_file(folder / os.path.expanduser(match["path"]), match)  # noqa: PTH111
        if match["name"] not in os.environ:
            unset[key] = f"the environment variable {match['name']} is not set"
        return os.environ.get(match["name"], "")

    def from_a_file(path: Path, match: re.Match[str]) -> str:
        try:
            secret = path.read_text(encoding="utf-8-sig").rstrip("\r\n")
        except (OSError, UnicodeError) as error:
            unset[key] = f"cannot read {path}: {getattr(error, 'strerror', 'it is not UTF-8')}"
            return ""
        # A mounted secret holds a password as it is, so in a URL its @ or / needs escaping.
        before, after = match.string[: match.start()], match.string[match.end() :]
        is_a_password = _BEFORE_A_PASSWORD.fullmatch(before) and after.startswith("@")
        return quote(secret, safe="") if is_a_password else secret

    match node:
        case dict():
            return {name: expand(x, folder, unset, (*key, name)) for name, x in node.items()}
        case list():
            return [expand(value, folder, unset, key) for value in node]
        case str():
            return _VARIABLE.sub(lookup, node)
    return node

"""This module words what is wrong with a config, as a line for each key."""

import re
from collections.abc import Sequence
from typing import get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from monitor.config.schema import Config
from monitor.config.section import Section
from monitor.errors import is_secret, suggest

_SECRET_URLS = ("source", "store", "webhook")


def describe_errors(invalid: ValidationError, top: type[Section] = Config) -> list[str]:
    """Gives a line for each validation error, starting with its key.

    A misspelt key is not also reported as missing.
    """
    errors = invalid.errors()
    lines = []
    for error in errors:
        if _may_be_part_of_a_secret(error, top):
            lines.append(
                f"{dotted(error['loc'][:-1])}: an unknown key has no value; "
                "within braces, put a value that has a comma in quotes"
            )
        else:
            lines += (f"{dotted(error['loc'])}: {x}" for x in _describe(error, top).splitlines())
    misspelt = (re.match(r"(.*?)[^.]*: unknown key; did you mean '(\w+)'", line) for line in lines)
    meant = tuple(f"{match[1]}{match[2]}: required" for match in misspelt if match)
    return [line for line in lines if not line.startswith(meant)]


def _may_be_part_of_a_secret(error: ErrorDetails, top: type[Section]) -> bool:
    """Says whether an unknown key may be the end of a secret, as cd is in {password: ab,cd}."""
    if error["type"] != "extra_forbidden" or error["input"] is not None:
        return False
    known = _keys_beside(error["loc"], top)
    if suggest(str(error["loc"][-1]), known).startswith("did you mean"):
        return False
    return any(is_secret(key) or key in _SECRET_URLS for key in known)


def _describe(error: ErrorDetails, top: type[Section]) -> str:
    key = error["loc"]
    match error["type"]:
        case "extra_forbidden":
            message = f"unknown key; {suggest(str(key[-1]), _keys_beside(key, top))}"
        case "missing" if key[-1] == "unlabelled":
            message = (
                "required. Say what a prediction that never gets a label is: "
                "negative, negative_if_unflagged or sampled"
            )
        case "missing":
            message = "required"
        case "model_type" | "dict_type":
            message = "expected keys and values"
        case "literal_error":
            message = f"{error['input']!r} is not {error['ctx']['expected']}"
        case _:
            message = error["msg"].removeprefix("Value error, ")
    return message


def _keys_beside(key: tuple[object, ...], top: type[Section]) -> list[str]:
    fields = _fields(top)
    for step in key[:1] + key[2:-1] if key[0] == "models" else key[:-1]:
        if step in fields and (inner := _section_in(fields[step])):
            fields = _fields(inner)
    return [str(name) for name in fields if name != "name"]


def _fields(section: type[Section]) -> dict[object, object]:
    return {field.alias or name: field.annotation for name, field in section.model_fields.items()}


def _section_in(annotation: object) -> type[Section] | None:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)


def dotted(key: Sequence[object]) -> str:
    return ".".join(map(str, key)) or "the top level"

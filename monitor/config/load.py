"""This module reads a file into a Config, or raises an error that lists all that is wrong in it."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from monitor.config.model import Model
from monitor.config.schema import Config
from monitor.config.section import Section
from monitor.errors import UsageError, suggest

_TABLES = ("predictions", "labels")
_PLACES = ("table", "query", "file", "format", "skip_lines")
_VARIABLE = re.compile(r"\$(\$?)\{(\w+)\}")


def load(path: Path) -> Config:
    unset: list[str] = []
    document = _expand(read_yaml(path), (), unset)
    try:
        config = Config.model_validate(document, context={"folder": path.absolute().parent})
        if not unset:
            return config
        problems = unset
    except ValidationError as invalid:
        keys = tuple(f"{problem.partition(': ')[0]}: " for problem in unset)
        problems = unset + [p for p in describe_errors(invalid) if not p.startswith(keys)]
    raise UsageError("\n  ".join([f"{path} is not a valid config:", *problems]))


def model_for_frames(keys: Mapping[str, object]) -> Model:
    """Reads one model's keys, for tables that are in memory and so have no place in the config."""
    if not isinstance(keys, Mapping):
        raise UsageError("model must be a dict with the keys predictions and labels")
    keys, placed = dict(keys), ["source"] if "source" in keys else []
    for role in _TABLES:
        if isinstance(table := keys.get(role), Mapping):
            placed += (f"{role}.{key}" for key in _PLACES if key in table)
            keys[role] = {**table, "file": role}  # a stand-in, as a table must be somewhere
    if placed:
        raise UsageError(
            f"the DataFrames are the source, so remove from model: {', '.join(placed)}"
        )
    try:
        model = Config.model_validate({"models": {"model": keys}}).model("model")
    except ValidationError as invalid:
        problems = (line.removeprefix("models.") for line in describe_errors(invalid))
        raise UsageError("\n  ".join(["model is not a valid config:", *problems])) from None
    tables = {r: getattr(model, r).model_copy(update={"file": None, "table": r}) for r in _TABLES}
    return model.model_copy(update=tables)


def describe_errors(invalid: ValidationError, top: type[Section] = Config) -> list[str]:
    """Gives a line for each validation error, starting with its key.

    A misspelt key is not also reported as missing.
    """
    errors = invalid.errors()
    lines = [f"{_dotted(e['loc'])}: {x}" for e in errors for x in _describe(e, top).splitlines()]
    misspelt = (re.match(r"(.*?)[^.]*: unknown key; did you mean '(\w+)'", line) for line in lines)
    meant = tuple(f"{match[1]}{match[2]}: required" for match in misspelt if match)
    return [line for line in lines if not line.startswith(meant)]


def read_yaml(path: Path) -> object:
    try:
        return YAML(typ="safe", pure=True).load(path.read_bytes())
    except FileNotFoundError:
        raise UsageError(f"there is no config at {path}; name one with --config") from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except MarkedYAMLError as error:
        # The library's own message quotes the line and its values, which may hold a password.
        problem = str(error.problem).partition(" with value ")[0]
        raise UsageError(f"{path}, line {error.problem_mark.line + 1}: {problem}") from None
    except (YAMLError, ValueError) as error:
        raise UsageError(f"{path} is not valid YAML: {error}") from None


def _expand(node: object, key: tuple[object, ...], problems: list[str]) -> object:
    """Replaces ${NAME} in every value. This follows parsing, so a variable cannot add keys."""

    def lookup(match: re.Match[str]) -> str:
        escaped, name = match.groups()
        if escaped:
            return f"${{{name}}}"
        if name not in os.environ:
            problems.append(f"{_dotted(key)}: the environment variable {name} is not set")
        return os.environ.get(name, "")

    match node:
        case dict():
            return {name: _expand(value, (*key, name), problems) for name, value in node.items()}
        case list():
            return [_expand(value, key, problems) for value in node]
        case str():
            return _VARIABLE.sub(lookup, node)
    return node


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


def _dotted(key: Sequence[object]) -> str:
    return ".".join(map(str, key)) or "the top level"

"""From a file on disk to a Config, or to a message that lists everything wrong with it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from monitor.config import schema
from monitor.errors import UsageError, suggest

_VARIABLE = re.compile(r"\$(\$?)\{(\w+)\}")
_SECTIONS: dict[object, type[schema.Section]] = {
    "predictions": schema.Predictions,
    "labels": schema.Labels,
    "costs": schema.ErrorCosts,
    "threshold": schema.Threshold,
    "reference": schema.ReferencePeriod,
}


def load(path: Path) -> schema.Config:
    problems: list[str] = []
    document = _expand(_read(path), (), problems)
    if not problems:
        try:
            return schema.Config.model_validate(
                document, context={"folder": path.absolute().parent}
            )
        except ValidationError as invalid:
            problems = [_describe(error) for error in invalid.errors()]
    raise UsageError("\n  ".join([f"{path} is not a valid config:", *problems]))


def _read(path: Path) -> object:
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
    """Replace ${NAME} in every value. This follows parsing, so a variable cannot add keys."""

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


def _describe(error: ErrorDetails) -> str:
    key = error["loc"]
    match error["type"]:
        case "extra_forbidden":
            message = f"unknown key; {suggest(str(key[-1]), _keys_beside(key))}"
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
    return f"{_dotted(key)}: {message}"


def _keys_beside(key: Sequence[object]) -> list[str]:
    section = (
        _SECTIONS[key[2]] if key[3:] else (schema.Config, schema.Links, schema.Model)[len(key) - 1]
    )
    return [field.alias or name for name, field in section.model_fields.items() if name != "name"]


def _dotted(key: Sequence[object]) -> str:
    return ".".join(map(str, key)) or "the top level"

"""This module turns YAML into a Config, or raises an error that lists all that is wrong in it."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode

from monitor.config.problems import describe_errors, dotted
from monitor.config.report import Channel
from monitor.config.schema import Config, Need, Unset
from monitor.config.values import as_text
from monitor.config.variables import Key, expand
from monitor.errors import UsageError

_CHANNELS = get_args(Channel)
_NOWHERE = "postgresql://unset.invalid/unset"  # stands in for a URL whose secret is not there


class _Constructor(SafeConstructor):
    """Reads the mark after `replaces` as text. YAML takes 01234567 or 1234e567 for a number."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        for key, value in node.value if isinstance(node, MappingNode) else ():
            if key.value == "replaces" and str(value.tag).endswith((":int", ":float")):
                value.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> object:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    yaml.composer.warn_double_anchors = False  # the warning would quote both lines
    try:
        return yaml.load(path.read_bytes())
    except FileNotFoundError:
        raise UsageError(f"there is no config at {path}; name one with --config") from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        raise UsageError(f"{path}, line {line}: {_without_values(str(error.problem))}") from None
    except (YAMLError, ValueError, LookupError, TypeError) as error:
        raise UsageError(f"{path} is not valid YAML: {_without_values(str(error))}") from None


def _without_values(problem: str) -> str:
    """Gives the YAML library's message without the text that it quotes, as of a password."""
    if problem.startswith("found duplicate key"):
        return problem.partition(" with value ")[0]
    if problem.endswith("got '{'"):
        return f"{problem}. Within braces, put a ${{VARIABLE}} in quotes"
    if problem.startswith(("expected", "could not find expected")):
        return re.split(",? but found", problem)[0]
    rest, quotations = re.subn(r""":? ?b?['"].*""", "", problem, flags=re.DOTALL)
    if not quotations:
        return problem
    return f"{rest or 'found an unreadable value'}. If a value has punctuation, put it in quotes"


def validated(written: object, folder: Path, needs: Collection[Need], name: object) -> Config:
    missing: dict[Key, str] = {}
    try:
        document: Any = expand(written, folder, missing)
    except RecursionError:
        raise UsageError(f"{name} is not a valid config: an anchor contains itself") from None
    unset = [Unset(*_purpose(key), f"{dotted(key)}: {why}") for key, why in missing.items()]
    problems = [x.problem for x in unset if x.need is None or x.need in needs]
    _do_without(document, unset)
    try:
        config = Config.model_validate(document, context={"folder": folder})
    except ValidationError as invalid:
        keys = tuple(f"{dotted(key)}: " for key in missing)
        problems += (line for line in describe_errors(invalid) if not line.startswith(keys))
    if problems:
        raise UsageError("\n  ".join([f"{name} is not a valid config:", *problems]))
    config.origins.unset.extend(unset)
    for model, section in models_in(written).items():
        assert isinstance(section, dict)
        config.origins.written_sources[str(as_text(model))] = str(section.get("source"))
    return config


def _purpose(key: Key) -> tuple[Need | None, object]:
    """Says what a key is needed for, and of which model. None is a key that is always needed."""
    match key:
        case ["store"]:
            return "store", None
        case ["models", model, "source"]:
            return "source", model
        case ["models", model, "report", channel, *_] if channel in _CHANNELS:
            return "delivery", model
        case ["report", channel, *_] if channel in _CHANNELS:
            return "delivery", None
    return None, None


def _do_without(document: Any, unset: list[Unset]) -> None:
    for need, model, _ in unset:
        if need == "store":
            document["store"] = _NOWHERE
        elif need == "source":
            document["models"][model]["source"] = _NOWHERE
        elif need == "delivery":
            models = models_in(document)
            for section in [models[model]] if model else [document, *models.values()]:
                if isinstance(section, dict) and isinstance(report := section.get("report"), dict):
                    section["report"] = {k: v for k, v in report.items() if k not in _CHANNELS}


def models_in(document: object) -> dict[object, object]:
    models = document.get("models") if isinstance(document, dict) else None
    return models if isinstance(models, dict) else {}

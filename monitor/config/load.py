"""This module gives the Config of a file or a folder, or the Model of two DataFrames."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import get_args

from pydantic import ValidationError

from monitor.config.document import read_yaml, validated
from monitor.config.folder import Folder
from monitor.config.model import Model
from monitor.config.problems import describe_errors
from monitor.config.schema import Config, Need
from monitor.errors import UsageError

EVERYTHING: tuple[Need, ...] = get_args(Need)
_TABLES = ("predictions", "labels")
_PLACES = ("table", "query", "file", "format", "skip_lines")


def load(path: Path, needs: Collection[Need] = ()) -> Config:
    """Reads the config. A secret may be missing, unless it is for what the caller `needs`.

    In a folder, a file whose models have a fault is left out, and noted in the config.
    """
    if path.is_dir():
        return Folder(path, needs).config()
    edited_at = path.stat().st_mtime if path.is_file() else 0
    config = validated(read_yaml(path), path.absolute().parent, needs, path)
    has_owners = any(model.report.email for model in config.models.values())
    if config.report.email and not (config.report.email.to or has_owners):
        raise UsageError(f"{path} is not a valid config:\n  report.email.to: required")
    config.origins.files.update(dict.fromkeys(config.models, (path.absolute(), edited_at)))
    return config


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

"""A config in the making, which is written as YAML with the evidence beside each key."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from monitor.config import Model
from monitor.config.document import describe_errors
from monitor.errors import UsageError
from monitor.outputs.wording.plain import printable

_PLAIN = r"(?!(true|false|null|yes|no|on|off|y|n)$)[a-z_][\w./-]*|\d+[smhdw]"
_COMMENTS_FROM = 40


@dataclass
class DraftSection:
    """The keys of `predictions`, of `labels`, or the rest of the model's."""

    keys: dict[str, Any] = field(default_factory=dict)
    comments: dict[str, str] = field(default_factory=dict)
    offers: dict[str, Any] = field(default_factory=dict)
    """Suggested keys, which are written commented out."""

    def set(self, key: str, value: object, comment: str = "") -> None:
        """Sets a key, unless the value is None or empty."""
        if value or value == 0:
            self.keys[key] = value
            self.comments[key] = comment

    def offer(self, key: str, value: object, comment: str) -> None:
        self.offers[key] = value
        self.comments[key] = comment

    def lines(self, indent: int) -> list[str]:
        pairs = [*self.keys.items(), *((f"# {key}", value) for key, value in self.offers.items())]
        lines = []
        for key, value in pairs:
            line = f"{' ' * indent}{key}: {_yaml(value)}"
            comment = self.comments[key.removeprefix("# ")]
            lines.append(f"{line:{_COMMENTS_FROM}} # {printable(comment)}" if comment else line)
        return lines


@dataclass
class Draft:
    name: str
    folder: Path
    source: str | None
    """The URL as it was given, which may hold a password."""
    written_source: str | None
    """What the config says for it: the URL, or an environment variable."""
    timezone: str
    predictions: DraftSection = field(default_factory=DraftSection)
    labels: DraftSection = field(default_factory=DraftSection)
    rest: DraftSection = field(default_factory=DraftSection)

    @property
    def has_tables(self) -> bool:
        """Whether it names both tables. One without a `source` names its files from the start."""
        return not self.source or ("table" in self.predictions.keys and "table" in self.labels.keys)

    def model(self, **stand_ins: dict[str, Any]) -> Model:
        """Validates the draft and gives it as a Model.

        `stand_ins` fill in the keys of `predictions` and `labels` that are not chosen yet.
        """
        keys = {
            "name": self.name,
            "timezone": self.timezone,
            "predictions": stand_ins.get("predictions", {}) | self.predictions.keys,
            "labels": stand_ins.get("labels", {}) | self.labels.keys,
            **self.rest.keys,
        }
        if self.source:
            keys["source"] = self.source
        try:
            return Model.model_validate(keys, context={"folder": self.folder})
        except ValidationError as invalid:
            raise UsageError("; ".join(describe_errors(invalid))) from None

    def text(self) -> str:
        lines = [
            "# Written by `afterscore init`. Check each guess against the evidence beside it.",
            "",
            "store: sqlite:///afterscore.db   # beside this file, so its folder must be writable",
            f"timezone: {_yaml(self.timezone)}",
            "",
            "models:",
            f"  {json.dumps(self.name) if '${' in self.name else _yaml(self.name)}:",
            *([f"    source: {json.dumps(self.written_source)}"] if self.written_source else []),
            "    predictions:",
            *self.predictions.lines(6),
            "    labels:",
            *self.labels.lines(6),
            *self.rest.lines(4),
        ]
        return "\n".join(lines) + "\n"


def _yaml(value: object) -> str:
    """Writes a value on one line. Text is quoted unless YAML can only read it as that text."""
    match value:
        case dict():
            return "{" + ", ".join(f"{_yaml(k)}: {_yaml(v)}" for k, v in value.items()) + "}"
        case list():
            return "[" + ", ".join(map(_yaml, value)) + "]"
        case str() if re.fullmatch(_PLAIN, value, re.IGNORECASE | re.ASCII):
            return value
    return json.dumps(value, ensure_ascii=False).replace("${", "$${")

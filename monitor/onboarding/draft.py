"""A draft is a config in the making, which holds each key with the evidence for it."""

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
    keys: dict[str, Any] = field(default_factory=dict)
    comments: dict[str, str] = field(default_factory=dict)
    offers: dict[str, Any] = field(default_factory=dict)
    """These are suggested keys, which are written commented out."""

    def set(self, key: str, value: object, comment: str = "") -> None:
        if value or value == 0:
            self.keys[key], self.comments[key] = value, comment

    def offer(self, key: str, value: object, comment: str) -> None:
        self.offers[key], self.comments[key] = value, comment

    def lines(self, indent: int) -> list[str]:
        pairs = [*self.keys.items(), *((f"# {key}", value) for key, value in self.offers.items())]
        lines = []
        for key, value in pairs:
            line, comment = f"{' ' * indent}{key}: {_yaml(value)}", self.comments[key.lstrip("# ")]
            lines.append(f"{line:{_COMMENTS_FROM}} # {printable(comment)}" if comment else line)
        return lines


@dataclass
class Draft:
    name: str
    folder: Path
    source: str | None
    """This is the URL as it was given, which may hold a password."""
    written_source: str | None
    timezone: str
    predictions: DraftSection = field(default_factory=DraftSection)
    labels: DraftSection = field(default_factory=DraftSection)
    rest: DraftSection = field(default_factory=DraftSection)

    def model(self, **stand_ins: dict[str, Any]) -> Model:
        """Validates the draft and gives it as a Model.

        `stand_ins` fill in the keys of `predictions` and `labels` that are not chosen yet.
        """
        tables = {
            n: stand_ins.get(n, {}) | getattr(self, n).keys for n in ("predictions", "labels")
        }
        keys = {"name": self.name, "timezone": self.timezone, **tables, **self.rest.keys}
        keys |= {"source": self.source} if self.source else {}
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
    match value:
        case dict():
            return "{" + ", ".join(f"{_yaml(k)}: {_yaml(v)}" for k, v in value.items()) + "}"
        case list():
            return "[" + ", ".join(map(_yaml, value)) + "]"
        case str() if re.fullmatch(_PLAIN, value, re.IGNORECASE | re.ASCII):
            return value
    return json.dumps(value, ensure_ascii=False).replace("${", "$${")

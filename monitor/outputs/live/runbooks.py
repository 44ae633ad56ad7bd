"""The runbooks, from the Markdown files that are shipped in the package."""

import re
import shlex
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt
from markupsafe import Markup, escape

from monitor.outputs import links

# A wheel carries them inside the package; a checkout has them among the docs.
_PACKAGED = Path(__file__).with_name("runbooks")
_FOLDER = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[3] / "docs" / "runbooks"
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")


@cache
def names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.md"))


def as_html(alert: str, model: str | None) -> Markup:
    """Renders a runbook. With a model, its commands name that, and its links keep it."""
    text = _MARKDOWN.render((_FOLDER / f"{alert}.md").read_text(encoding="utf-8"))
    text = re.sub(r'\.md"', lambda _: f'{links.query(model=model)}"', text)
    if model:
        text = re.sub(r"\bMODEL\b", lambda _: str(escape(shlex.quote(model))), text)
    return Markup(text)

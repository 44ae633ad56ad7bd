"""A report's verdicts, as a mail and as a chat message."""

import html
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from email.message import EmailMessage
from email.utils import formatdate

from monitor.config import Config
from monitor.config.report import ChatFormat
from monitor.core.findings import LEVELS
from monitor.outputs import links
from monitor.outputs.html.numbers import week_span
from monitor.outputs.wording.plain import printable
from monitor.store import Contents, Edition

# Slack splits a message at 4,000 characters, and Discord refuses one of over 2,000. Teams allows
# 28 KB, of which each line's JSON takes some.
_MOST_CHARACTERS: dict[ChatFormat, int] = {"slack": 3500, "discord": 1900, "teams": 4000}
_NO_LINK_PREVIEWS = 4


def file_name(edition: Edition) -> str:
    return f"afterscore-{edition.week}.html"


def mail(
    config: Config, sender: str, to: Sequence[str], edition: Edition, contents: Contents
) -> EmailMessage:
    """Makes the mail for a report, with the verdicts in its body and the full page attached.

    The subject has no text of the user's: a header could decode it into something else.
    """
    levels = Counter(verdict.level for verdict in contents.verdicts)
    counts = ", ".join(
        f"{text.lower()} ({levels[level]})" for level, text in LEVELS.items() if levels[level]
    )
    message = EmailMessage()
    message["Subject"] = f"{_title(edition)}: {counts}"
    message["From"], message["To"] = sender, ", ".join(to)
    message["Date"] = formatdate(edition.made_at)
    # The same on a retry, so that a mailbox can tell a copy from news.
    message["Message-ID"] = f"<{edition.id}@{sender.partition('@')[2]}>"
    message["Auto-Submitted"] = "auto-generated"
    end = f"The full report is attached. {_link(config, edition)}".rstrip()
    body = "\n\n".join([_title(edition), *_summaries(contents), end])
    message.set_content(body, cte="quoted-printable")
    message.add_attachment(contents.page, "html", cte="base64", filename=file_name(edition))
    return message


def chat(
    config: Config, edition: Edition, contents: Contents, kind: ChatFormat
) -> dict[str, object]:
    """Makes the body of a post to a chat, in which a user's text is no markup and rings nobody."""
    link = _link(config, edition)
    room = _MOST_CHARACTERS[kind] - len(link)
    if kind == "teams":
        return _card(_title(edition), _within(room, list(_summaries(contents))), link)
    escape: Callable[[str], str] = _for_discord if kind == "discord" else _for_slack
    summaries = _within(room, list(map(escape, _summaries(contents))))
    text = "\n\n".join(filter(None, [_title(edition), *summaries, link]))
    if kind == "discord":
        return {"content": text, "allowed_mentions": {"parse": []}, "flags": _NO_LINK_PREVIEWS}
    return {"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


def _within(room: int, summaries: list[str]) -> list[str]:
    """Keeps the summaries that fit, and at least the start of the first."""
    room -= len(summaries[0]) + len("More models are in the full report: 000.")
    kept = [summaries[0] if room >= 0 else f"{summaries[0][:room]}…"]
    while len(kept) < len(summaries) and (room := room - len(summaries[len(kept)]) - 2) >= 0:
        kept.append(summaries[len(kept)])
    left = len(summaries) - len(kept)
    return [*kept, f"More models are in the full report: {left}."] if left else kept


def _for_slack(text: str) -> str:
    """Slack rings everyone at <!channel>, and Mattermost at a plain @channel."""
    return html.escape(text, quote=False).replace("@", "@\N{ZERO WIDTH SPACE}")


def _for_discord(text: str) -> str:
    return re.sub(r"([\\*_~`|<>\[\]#])", r"\\\1", text)


def _card(title: str, summaries: list[str], link: str) -> dict[str, object]:
    """Makes an Adaptive Card. Of its kinds of text, only a TextRun is not read as Markdown."""
    lines = [
        {
            "type": "RichTextBlock",
            "spacing": "Small" if i else "Large",
            "inlines": [{"type": "TextRun", "text": line, "weight": "Default" if i else "Bolder"}],
        }
        for summary in summaries
        for i, line in enumerate(summary.splitlines())
    ]
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.4",
        "body": [{"type": "TextBlock", "text": title, "size": "Large", "wrap": True}, *lines],
        "actions": [{"type": "Action.OpenUrl", "title": "Full report", "url": link}] * bool(link),
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None}
    return {"type": "message", "attachments": [attachment | {"content": card}]}


def _title(edition: Edition) -> str:
    return f"Weekly model report, {week_span(edition.week)}"


def _link(config: Config, edition: Edition) -> str:
    """A report on only some models has an address of its own."""
    base = config.links.reports or (config.public_url and f"{config.public_url}/reports")
    has_all = edition.as_of.keys() >= config.models.keys() and not config.origins.broken
    own = None if has_all else edition.id
    return f"{base.rstrip('/')}/{edition.week}.html{links.query(edition=own)}" if base else ""


def _summaries(contents: Contents) -> Iterator[str]:
    for verdict in contents.verdicts:
        lines = [f"{verdict.model}: {LEVELS[verdict.level]}", *verdict.summary]
        for title, points in (("What changed:", verdict.changes), ("What to do:", verdict.actions)):
            lines += [title, *(f"- {point}" for point in points)] if points else []
        yield "\n".join(map(printable, lines))

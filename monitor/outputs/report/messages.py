"""A report's verdicts, as a mail and as a chat message."""

import html
from collections import Counter
from collections.abc import Iterator
from email.message import EmailMessage
from email.utils import formatdate

from monitor.config import Config
from monitor.config.report import Email
from monitor.outputs import links
from monitor.outputs.html.numbers import week_span
from monitor.outputs.report.verdict import LEVELS
from monitor.outputs.wording import printable
from monitor.store import Contents, Edition

_MOST_CHAT_CHARACTERS = 3500  # Slack splits a message at 4,000


def file_name(edition: Edition) -> str:
    return f"afterscore-{edition.week}.html"


def mail(config: Config, email: Email, edition: Edition, contents: Contents) -> EmailMessage:
    """Makes the mail for a report, with the verdicts in its body and the full page attached.

    The subject has no text of the user's: a header could decode it into something else.
    """
    levels = Counter(verdict.level for verdict in contents.verdicts)
    counts = ", ".join(
        f"{text.lower()} ({levels[level]})" for level, text in LEVELS.items() if levels[level]
    )
    message = EmailMessage()
    message["Subject"] = f"{_title(edition)}: {counts}"
    message["From"], message["To"] = email.sender, ", ".join(email.to)
    message["Date"] = formatdate(edition.made_at)
    # The same on a retry, so that a mailbox can tell a copy from news.
    message["Message-ID"] = f"<{edition.id}@{email.sender.partition('@')[2]}>"
    message["Auto-Submitted"] = "auto-generated"
    end = f"The full report is attached. {_link(config, edition)}".rstrip()
    body = "\n\n".join([_title(edition), *_summaries(contents), end])
    message.set_content(body, cte="quoted-printable")
    message.add_attachment(contents.page, "html", cte="base64", filename=file_name(edition))
    return message


def chat(config: Config, edition: Edition, contents: Contents) -> dict[str, object]:
    text, summaries = _title(edition), list(_summaries(contents))
    while summaries and len(text) + len(summaries[0]) <= _MOST_CHAT_CHARACTERS:
        text += "\n\n" + summaries.pop(0)
    if summaries:
        text += f"\n\nMore models are in the full report: {len(summaries)}."
    # A name must not ring anyone: Slack reads <!channel>, and Mattermost a plain @channel.
    text = html.escape(text, quote=False).replace("@", "@\N{ZERO WIDTH SPACE}")
    text = f"{text}\n\n{_link(config, edition)}".rstrip()
    return {"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


def _title(edition: Edition) -> str:
    return f"Weekly model report, {week_span(edition.week)}"


def _link(config: Config, edition: Edition) -> str:
    if base := config.links.reports:
        return f"{base.rstrip('/')}/{edition.week}.html"
    return f"{config.public_url}/{links.report(edition.week)}" if config.public_url else ""


def _summaries(contents: Contents) -> Iterator[str]:
    for verdict in contents.verdicts:
        lines = [f"{verdict.model}: {LEVELS[verdict.level]}", *verdict.summary]
        for title, points in (("What changed:", verdict.changes), ("What to do:", verdict.actions)):
            lines += [title, *(f"- {point}" for point in points)] if points else []
        yield "\n".join(map(printable, lines))

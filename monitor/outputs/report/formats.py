"""A report as one HTML file, and its verdicts as a mail and as a chat message."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from email.message import EmailMessage
from email.utils import formatdate

from markupsafe import Markup

from monitor.analysis.weekly.review import Review
from monitor.config import Config
from monitor.config.report import ChatFormat
from monitor.core.findings import LEVELS
from monitor.outputs import links
from monitor.outputs.chat import chat_post
from monitor.outputs.html.display import week_span
from monitor.outputs.html.render import render
from monitor.outputs.wording.plain import printable
from monitor.store import Contents, Edition, Verdict

MOST_BYTES = 1_000_000


@dataclass(frozen=True)
class Chapter:
    """One model's part of a report."""

    verdict: Verdict
    details: Markup | None = None


def details(review: Review, restated_since: date | None, home: str | None) -> Markup | None:
    if not (review.week.weeks or review.alerts):
        return None
    values = {"review": review, "week": review.week, "since": restated_since, "home": home}
    return Markup(render("report/model.html", **values))


def page(monday: date, chapters: Sequence[Chapter], home: str | None) -> str:
    """Renders the whole report as HTML. It links to the live pages if their `home` is known.

    `chapters` come most urgent first. Where space runs out, the last lose their details.
    """
    values = {"monday": monday, "chapters": chapters, "home": home}
    kept = len(chapters)
    while True:
        text = render("report/report.html", kept=kept, **values)
        if len(text.encode()) < MOST_BYTES or not kept:
            return text
        kept -= 1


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
    message["From"] = sender
    message["To"] = ", ".join(to)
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
    blocks = list(_summaries(contents))
    words = {"button": "Full report", "more": "More models are in the full report: {}."}
    return chat_post(kind, _title(edition), blocks, _link(config, edition), **words)


def _title(edition: Edition) -> str:
    return f"Weekly model report, {week_span(edition.week)}"


def _link(config: Config, edition: Edition) -> str:
    """Gives a report's address, if it has one. A report on only some models has its own."""
    if not (config.links.reports or config.public_url):
        return ""
    base = config.links.reports or f"{config.public_url}/reports"
    has_all = edition.as_of.keys() >= config.models.keys() and not config.origins.broken
    own = None if has_all else edition.id
    return f"{base.rstrip('/')}/{edition.week}.html{links.query(edition=own)}"


def _summaries(contents: Contents) -> Iterator[str]:
    for verdict in contents.verdicts:
        lines = [f"{verdict.model}: {LEVELS[verdict.level]}", *verdict.summary]
        for title, points in (("What changed:", verdict.changes), ("What to do:", verdict.actions)):
            if points:
                lines += [title, *(f"- {point}" for point in points)]
        yield "\n".join(map(printable, lines))

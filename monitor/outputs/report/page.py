"""The report as one HTML file."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from markupsafe import Markup

from monitor.analysis.weekly.review import Review
from monitor.outputs.html.render import render
from monitor.store import Verdict

MOST_BYTES = 1_000_000


@dataclass(frozen=True)
class Chapter:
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

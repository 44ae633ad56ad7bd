"""The report as one HTML file."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta

import jinja2
from markupsafe import Markup

from monitor.analysis.labelling.sentences import who_is_labelled
from monitor.analysis.weekly.review import Review
from monitor.core.calendar import local
from monitor.metrics.catalogue import METRICS
from monitor.outputs import wording
from monitor.outputs.report import charts, numbers, plot, tables
from monitor.outputs.report.verdict import LEVELS
from monitor.store import Verdict

MOST_BYTES = 1_000_000

CONTENT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
"""The Content-Security-Policy, under which even a mistake in escaping runs and fetches nothing."""

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("monitor.outputs.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "amount": wording.amount,
    "count": "{:,}".format,
    "duration": wording.duration,
    "local": local,
    "percent": numbers.percent,
    "quoted": shlex.quote,
    "week": numbers.week_span,
}
_TEMPLATES.globals |= {
    "CONTENT_POLICY": CONTENT_POLICY,
    "DAY": timedelta(days=1),
    "LEVELS": LEVELS,
    "METRICS": METRICS,
    "charts": charts,
    "frame": plot,
    "numbers": numbers,
    "tables": tables,
    "who_is_labelled": who_is_labelled,
    "wording": wording,
}


@dataclass(frozen=True)
class Chapter:
    verdict: Verdict
    details: Markup | None = None


def details(review: Review, restated_since: date | None) -> Markup:
    template = _TEMPLATES.get_template("model.html")
    return Markup(template.render(review=review, week=review.week, since=restated_since))


def page(monday: date, chapters: Sequence[Chapter]) -> str:
    """Renders the whole report as HTML.

    `chapters` come most urgent first. Where space runs out, the last lose their details.
    """
    template, kept = _TEMPLATES.get_template("report.html"), len(chapters)
    while True:
        text = template.render(monday=monday, chapters=chapters, kept=kept)
        if len(text.encode()) < MOST_BYTES or not kept:
            return text
        kept -= 1


def index(weeks: Sequence[date]) -> str:
    return _TEMPLATES.get_template("index.html").render(weeks=weeks)

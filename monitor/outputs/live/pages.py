"""The live pages as HTML. `root` is the way from a page back to the front page, such as `../`."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from functools import cache
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt
from markupsafe import Markup, escape

from monitor.analysis.monitoring import Monitoring
from monitor.analysis.period_review import GRAINS, PeriodQuery, PeriodReview
from monitor.config import Config
from monitor.core.calendar import WEEK, day_start
from monitor.outputs import links
from monitor.outputs.html.render import TEMPLATES, render
from monitor.outputs.live.standing import Service, by_urgency, standing
from monitor.store import Edition

PAST_ALERTS_ON_A_PAGE = 50
_PERIODS = {2: "2 days", 14: "2 weeks", 90: "90 days", 365: "a year"}

# A wheel carries the runbooks inside the package; a checkout has them among the docs.
_PACKAGED = Path(__file__).with_name("runbooks")
_RUNBOOKS = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[3] / "docs" / "runbooks"
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")


class LatestReport(NamedTuple):
    monday: date
    verdict: str


def load_templates() -> None:
    """Compiles the templates, so that the first visitor does not wait for that."""
    for name in TEMPLATES.list_templates():
        TEMPLATES.get_template(name)


def overview(
    config: Config,
    found: Sequence[Monitoring],
    service: Service,
    reports: Mapping[str, LatestReport],
) -> str:
    standings = sorted((standing(one, service) for one in found), key=lambda x: x.urgency)
    values = {"standings": standings, "reports": reports, "zone": config.timezone}
    return render("live/overview.html", root="./", service=service, **values)


def model(
    found: Monitoring,
    service: Service,
    report: LatestReport | None,
    query: PeriodQuery,
    review: PeriodReview | None,
) -> str:
    values = {"standing": standing(found, service), "report": report, "review": review}
    choices = {"query": query, "GRAINS": GRAINS, "PERIODS": _PERIODS}
    return render("live/model.html", root="../", service=service, **values, **choices)


def alerts(found: Sequence[Monitoring], service: Service, only: str | None, page: int) -> str:
    every = [(one.model, alert) for one in found for alert in one.alerts]
    past = sorted((x for x in every if not x[1].is_open), key=lambda x: -x[1].began)
    end = page * PAST_ALERTS_ON_A_PAGE
    return render(
        "live/alerts.html",
        root="./",
        service=service,
        open=sorted((x for x in every if x[1].is_open), key=lambda x: by_urgency(x[1])),
        troubled=[own for one in found if (own := standing(one, service)).findings],
        past=past[end - PAST_ALERTS_ON_A_PAGE : end],
        only=only,
        page=page,
        older=max(0, len(past) - end),
    )


@cache
def runbook_names() -> list[str]:
    return sorted(path.stem for path in _RUNBOOKS.glob("*.md"))


def runbook(alert: str, model: str | None) -> str:
    """Renders a runbook. With a model, its commands name that, and its links keep it."""
    text = _MARKDOWN.render((_RUNBOOKS / f"{alert}.md").read_text(encoding="utf-8"))
    text = text.replace('.md"', f'{links.query(model=model)}"')
    if model:
        text = re.sub(r"\bMODEL\b", lambda _: str(escape(shlex.quote(model))), text)
    return render("live/runbook.html", root="../", alert=alert, model=model, text=Markup(text))


def list_of_runbooks() -> str:
    return render("live/runbooks.html", root="../", names=runbook_names())


def list_of_reports(config: Config, editions: Sequence[Edition]) -> str:
    shown = by_week(config, editions)
    listed = [(week, _lacks(config, shown[week])) for week in sorted(shown, reverse=True)]
    return render("live/reports.html", root="../", listed=listed)


def error(root: str, title: str, text: str, *, may_pass: bool) -> str:
    return render("live/error.html", root=root, title=title, text=text, may_pass=may_pass)


def by_week(config: Config, editions: Collection[Edition]) -> dict[date, Edition]:
    """Picks each week's edition: the scheduled one, or else the newest of the most complete."""
    ranked = sorted(editions, key=lambda e: (e.scheduled, len(e.as_of.keys() & config.models)))
    return {edition.week: edition for edition in ranked}


def _lacks(config: Config, edition: Edition) -> str:
    """Words why an edition is only a preview, if it is."""
    if edition.scheduled:
        return ""
    own = {name: as_of for name, as_of in edition.as_of.items() if name in config.models}
    if len(own) < len(config.models):
        return f"only {', '.join(own)}"
    ends = {name: day_start(edition.week + WEEK, config.models[name].timezone) for name in own}
    is_early = any(0 < own[name] < ends[name] for name in own)
    return "made before the week was over" if is_early else ""


def latest(config: Config, editions: Sequence[Edition]) -> Edition | None:
    """Finds the newest report that is no preview."""
    whole = (x for x in by_week(config, editions).values() if not _lacks(config, x))
    return max(whole, key=lambda edition: edition.week, default=None)

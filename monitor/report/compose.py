"""Making a week's report from the store, and keeping it there."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import date
from functools import cache

from monitor.config import Model
from monitor.history import History
from monitor.report.analysis import analyse
from monitor.report.page import Chapter, details, page
from monitor.report.restated import restatements, stated
from monitor.report.verdict import LEVELS, verdict, without_a_pass
from monitor.report.week import Week
from monitor.store import Archive, Contents, Edition, Store


def compose(
    store: Store,
    archive: Archive,
    models: Sequence[Model],
    monday: date,
    now: float,
    owed: Sequence[str] | None = None,
) -> tuple[Edition, Contents]:
    """A scheduled report is one that is `owed` to channels, even if to none."""
    scheduled, earlier = owed is not None, {edition.id: edition for edition in archive.editions()}
    figures_of = cache(lambda id_: archive.contents(earlier[id_]).figures)
    chapters, figures, as_of = [], {}, {}
    for model in models:
        with store.reading(model.name) as reader:
            if reader.last_pass() is None:
                chapters.append(Chapter(without_a_pass(model.name)))
                as_of[model.name] = 0.0
                continue
            week = Week(History.of_last_pass(model, reader), monday)
            as_of[model.name], figures[model.name] = week.history.last_pass.as_of, stated(week)
            last = _last_report(list(earlier.values()), week, scheduled=scheduled)
            before = figures_of(last.id)[model.name] if last else {}
            analysis, restated = analyse(week), restatements(before, figures[model.name])
            since = last.week if last else None
            chapters.append(
                Chapter(verdict(week, analysis), details(week, analysis, restated, since))
            )

    chapters.sort(key=lambda chapter: list(LEVELS).index(chapter.verdict.level))
    edition = Edition(monday, now, scheduled, as_of, list(owed or ()))
    contents = Contents(figures, [asdict(c.verdict) for c in chapters], page(monday, chapters))
    archive.add(edition, contents)
    return edition, contents


def _last_report(editions: list[Edition], week: Week, *, scheduled: bool) -> Edition | None:
    """That of the latest earlier week, or else this week's first.

    Someone's preview must not hide a restatement from those who get only the scheduled reports.
    """
    name, as_of = week.model.name, week.history.last_pass.as_of
    mine = [edition for edition in editions if edition.as_of.get(name)]
    if scheduled and any(edition.scheduled for edition in mine):
        mine = [edition for edition in mine if edition.scheduled]
    before = [edition for edition in mine if edition.week < week.monday]
    same = [e for e in mine if e.week == week.monday and e.as_of[name] < as_of]
    return before[-1] if before else next(iter(same), None)

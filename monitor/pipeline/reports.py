"""Making a week's report from the store, and keeping it there."""

import logging
from collections.abc import Sequence
from datetime import date
from functools import cache

from monitor.analysis.history import History
from monitor.config import Model
from monitor.errors import AfterscoreError
from monitor.outputs.report.analysis import analyse
from monitor.outputs.report.page import Chapter, details, page
from monitor.outputs.report.restated import restatements, stated
from monitor.outputs.report.verdict import LEVELS, verdict, without_a_pass, without_an_analysis
from monitor.outputs.report.week import Week
from monitor.store import Archive, Contents, Edition, Reader, Store

log = logging.getLogger(__name__)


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
    figures, as_of = {}, dict.fromkeys((model.name for model in models), 0.0)

    def chapter(model: Model, reader: Reader) -> Chapter:
        if reader.last_pass() is None:
            return Chapter(without_a_pass(model.name))
        week = Week(History.of_last_pass(model, reader), monday)
        said, last = stated(week), _last_report([*earlier.values()], week, scheduled=scheduled)
        as_of[model.name], figures[model.name] = week.history.last_pass.as_of, said
        restated = restatements(figures_of(last.id)[model.name] if last else {}, said)
        analysis, since = analyse(week), last.week if last else None
        return Chapter(verdict(week, analysis, restated), details(week, analysis, restated, since))

    chapters = []
    for model in models:
        try:
            with store.reading(model.name) as reader:
                chapters.append(chapter(model, reader))
        except AfterscoreError:
            raise
        except Exception:
            # A fault of ours with one model must not cost the other owners their report.
            log.exception("%s: the report failed unexpectedly", model.name)
            chapters.append(Chapter(without_an_analysis(model.name)))

    chapters.sort(key=lambda chapter: list(LEVELS).index(chapter.verdict.level))
    edition = Edition(monday, now, scheduled, as_of, list(owed or ()))
    contents = Contents(figures, [c.verdict for c in chapters], page(monday, chapters))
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

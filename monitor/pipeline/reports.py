"""Making a week's report from the store, and keeping it there."""

import logging
from collections.abc import Sequence
from datetime import date
from functools import cache

from monitor.analysis.history import History
from monitor.analysis.weekly.review import review_week
from monitor.config import Config, Model
from monitor.errors import AfterscoreError
from monitor.outputs.report.page import Chapter, details, page
from monitor.outputs.report.verdict import rank, verdict, without_a_pass, without_an_analysis
from monitor.pipeline.recipients import Recipient
from monitor.store import Archive, Contents, Edition, Store

log = logging.getLogger(__name__)


def compose(
    config: Config,
    archive: Archive,
    models: Sequence[Model],
    monday: date,
    now: float,
    *,
    to: Sequence[Recipient] = (),
    scheduled: bool = False,
) -> list[tuple[Edition, Contents]]:
    """Makes the report for the week that starts on `monday`, and adds it to the archive.

    The first edition covers all of `models`. Recipients who may see only some get one of their own.
    """
    store, home, editions = Store(config.store), config.public_url, archive.editions()
    earlier = {edition.id: edition for edition in editions}
    figures_of = cache(lambda id_: archive.contents(earlier[id_]).figures)
    figures, as_of = {}, dict.fromkeys((model.name for model in models), 0.0)

    def chapter(model: Model) -> Chapter:
        with store.reading(model.name) as reader:
            if not (last_pass := reader.last_pass()):
                return Chapter(without_a_pass(model.name))
            last = _last_report(editions, model.name, monday, last_pass.as_of, scheduled=scheduled)
            before = figures_of(last.id)[model.name] if last else {}
            review = review_week(History.of_last_pass(model, reader), monday, before)
        made = Chapter(verdict(review), details(review, last.week if last else None, home))
        as_of[model.name], figures[model.name] = last_pass.as_of, review.stated
        return made

    chapters = []
    for model in models:
        try:
            chapters.append(chapter(model))
        except AfterscoreError:
            raise
        except Exception:
            # A fault of ours with one model must not cost the other owners their report.
            log.exception("%s: the report failed unexpectedly", model.name)
            chapters.append(Chapter(without_an_analysis(model.name)))

    chapters.sort(key=lambda chapter: rank(chapter.verdict.level))
    audiences: dict[frozenset[str], list[str]] = {frozenset(as_of): []}
    for recipient in to:
        if names := frozenset(as_of).intersection(recipient.models or as_of):
            audiences.setdefault(names, []).append(recipient.id)
    made = []
    for names, owed in audiences.items():
        own = [chapter for chapter in chapters if chapter.verdict.model in names]
        stated = {name: said for name, said in figures.items() if name in names}
        passes = {name: time for name, time in as_of.items() if name in names}
        contents = Contents(stated, [c.verdict for c in own], page(monday, own, home))
        made.append((Edition(monday, now, scheduled, passes, owed), contents))
    archive.add(made)
    return made


def failed_models(contents: Contents) -> list[str]:
    """Names the models whose chapter could not be made."""
    return [one.model for one in contents.verdicts if one == without_an_analysis(one.model)]


def _last_report(
    editions: list[Edition], name: str, monday: date, as_of: float, *, scheduled: bool
) -> Edition | None:
    """Finds the report to compare with: the latest earlier week's, or else this week's first.

    Someone's preview must not hide a restatement from those who get only the scheduled reports.
    """
    mine = [edition for edition in editions if edition.as_of.get(name)]
    if scheduled and any(edition.scheduled for edition in mine):
        mine = [edition for edition in mine if edition.scheduled]
    before = [edition for edition in mine if edition.week < monday]
    same = [e for e in mine if e.week == monday and e.as_of[name] < as_of]
    return before[-1] if before else next(iter(same), None)

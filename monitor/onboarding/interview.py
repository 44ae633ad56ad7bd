"""The questions of `init`, in order. Each gets a guess, and its answer goes into the draft.

First come the tables, then the columns, by a sample of rows, and then how labels come, by counting
all rows.
"""

from monitor.counting.update import ShowProgress
from monitor.errors import AfterscoreError
from monitor.onboarding.asking import Asker
from monitor.onboarding.column_questions import ask_columns
from monitor.onboarding.draft import Draft
from monitor.onboarding.feed_questions import MATURITY
from monitor.onboarding.guessing import values
from monitor.onboarding.label_questions import ask_labelling
from monitor.onboarding.table_questions import ask_tables


def fill_in(
    draft: Draft, files: list[str], asker: Asker, now: float, progress: ShowProgress
) -> None:
    """Completes a draft that names its predictions' file or database. `files` hold labels."""
    known = ask_tables(draft, files, asker)
    if not draft.feeds:
        return
    ask_columns(draft, asker, known)
    try:
        ask_labelling(draft, asker, now, progress)
    except AfterscoreError:
        for feed in draft.feeds:
            # So it is listed with the questions that have stopped the trial, and hides no error.
            if "time" not in feed.keys and asker.unanswered:
                draft.asker_for(feed, asker).ask("maturity", MATURITY, values.NO_MATURITY)
        raise
    draft.model()

"""What a reader must know about a result that its JSON, CSV or DataFrame has no place for.

These go to the log, which is standard error for a command and the cell's output in a notebook.
"""

import logging
from collections.abc import Iterable

from monitor.analysis.labelling.sentences import never_labelled
from monitor.analysis.questions import Monitoring, Windows
from monitor.analysis.threshold_tuning import Advice, Unsupported
from monitor.config import Model

log = logging.getLogger(__name__)


def of_windows(found: Windows) -> None:
    name = found.table.model.name
    if other := found.under_other_settings:
        log.warning(
            "%s: stored days counted under other settings than the config's: %d, from %s to %s",
            *(name, len(other), other[0], other[-1]),
        )
    for contradiction in found.contradictions:
        log.warning("%s: %s", name, contradiction.message)


def of_unlabelled_groups(found: Windows) -> None:
    """Says why figures wait on days that are final."""
    if found.table.waits_for_good:
        say(f"{found.table.model.name}: {line}" for line in never_labelled(found.labelling))


def of_detectors(found: Iterable[Monitoring]) -> None:
    for one in found:
        if not one.last_pass:
            log.warning("%s: no pass has finished, so nothing is watched", one.model.name)


def of_alerts(found: list[Monitoring]) -> None:
    """Warns of detectors that cannot fire, so that nobody takes an empty list for good news."""
    of_detectors(found)
    for one in found:
        statuses = [status for status in one.statuses if not status.subject.group]
        for state in ("learning", "blind"):
            if names := sorted({s.subject.alert for s in statuses if s.state == state}):
                log.warning(
                    "%s: %s, so unable to fire: %s", one.model.name, state, ", ".join(names)
                )


def of_a_backtest(model: Model) -> None:
    if not model.labels.time:
        log.warning("%s: labels have no time, so each is taken to come at maturity", model.name)


def of_advice(advice: Advice | Unsupported) -> None:
    say([no_advice(advice)] if isinstance(advice, Unsupported) else advice.cautions)


def say(lines: Iterable[str]) -> None:
    for line in lines:
        log.warning("%s", line)


def no_advice(reason: Unsupported) -> str:
    return f"The labels cannot support advice on a threshold: {reason}."

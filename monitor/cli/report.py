"""The report command."""

import time
from datetime import date
from pathlib import Path

from monitor.config import Config, Model
from monitor.core.calendar import WEEK, day_of, period_start
from monitor.errors import AfterscoreError, UsageError
from monitor.outputs.report.messages import file_name
from monitor.pipeline.delivery import deliver
from monitor.pipeline.ownership import refusals
from monitor.pipeline.recipients import recipients
from monitor.pipeline.reports import compose, failed_models
from monitor.store import Store, open_store

_PATIENCE = 300


def write_report(
    config: Config, name: str | None, day: date | None, out: Path | None, *, send: bool = False
) -> Path:
    models = config.one_or_all(name)
    everyone = recipients(config.require("delivery", name)) if send else []
    to = [one for one in everyone if not (name and one.models) or name in (one.models or ())]
    if send and not to:
        raise UsageError("--send needs report.email.to or report.webhook in the config")
    if out and out.exists() and out.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{out} exists and is no .html file, so it is not replaced")
    store = open_store(config.store)
    refused = refusals(config, store, models)
    refusal = UsageError("\nerror: ".join(map(str, refused.values())))
    models = [model for model in models if model.name not in refused]
    if not models:
        raise refusal
    today = _day_of_the_last_pass(config, store, models)
    monday = period_start(day or today - WEEK, "week")
    if not date(1971, 1, 1) < monday <= today:
        raise UsageError(f"--week {day} is not between 1971 and the last pass, on {today}")

    with store.archiving([model.name for model in models], _PATIENCE) as archive:
        made = compose(config, archive, models, monday, time.time(), to=to)
        edition, contents = made[0]
        out = out or Path(file_name(edition))
        try:
            out.write_text(contents.page, encoding="utf-8")
        except OSError as error:
            raise AfterscoreError(f"cannot write {out}: {error.strerror}") from None
        problems = [f"the chapter on {model} failed" for model in failed_models(contents)]
        problems += (x for edition, _ in made for x in deliver(config, archive, edition))
        if problems:
            raise AfterscoreError(f"wrote {out}, but " + "; and ".join(problems))
    if refused:
        raise refusal
    if send and not name:
        config.require_every_file()
    return out


def _day_of_the_last_pass(config: Config, store: Store, models: list[Model]) -> date:
    instants = []
    for model in models:
        with store.reading(model.name) as reader:
            instants += [last_pass.as_of] if (last_pass := reader.last_pass()) else []
    if not instants:
        raise AfterscoreError("no pass has finished; try afterscore run")
    return day_of(max(instants), config.timezone)

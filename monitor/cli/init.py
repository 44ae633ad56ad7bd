"""The init command: reads its arguments, runs the interview, and saves the config."""

import os
import re
import shlex
import sys
import time
from pathlib import Path

import typer
from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from monitor.cli.logs import progress_of
from monitor.config.dialects import DIALECTS, is_a_file
from monitor.config.engines import secrets_of
from monitor.config.values import is_remote
from monitor.errors import AfterscoreError, UsageError, without_passwords
from monitor.onboarding import interview
from monitor.onboarding.asking import Asker
from monitor.onboarding.draft import Draft
from monitor.onboarding.guessing import Guess

_OBJECT_STORES = tuple(f"{name}://" for name in ("s3", "s3a", "gs", "gcs", "az", "abfs", "abfss"))


def write_config(
    path: Path, places: list[str], answers: dict[str, str | None], *, asks: bool, force: bool
) -> None:
    asks = asks and sys.stdin.isatty()
    if path.exists() and not (force or (asks and typer.confirm(f"Replace {path}?", err=True))):
        raise UsageError(f"{path} exists; name another file with --config, or use --force")
    if not path.parent.is_dir():
        raise UsageError(f"the folder {path.parent} does not exist")

    asker = Asker(answers, at_a_terminal=asks)
    while True:
        try:
            draft, variable = _interview(path.absolute().parent, places, asker)
            break
        except UsageError as error:
            if not asker.typed:
                raise
            print(f"\n{error}\nOnce more; Enter keeps your last answer.\n", file=sys.stderr)
    try:
        path.write_text(draft.text(), encoding="utf-8")
    except OSError as error:
        raise AfterscoreError(f"cannot write {path}: {error.strerror}") from None

    option = "" if path == Path("afterscore.yaml") else f" --config {shlex.quote(str(path))}"
    steps = [f"export {variable}=...   # the URL, as it has a password"] if variable else []
    steps += [f"afterscore check{option}", f"afterscore run{option}"]
    steps.append(f"afterscore show {shlex.quote(draft.name)} --by week{option}")
    print(draft.text(), f"Wrote {path}. Next:", *(f"  {step}" for step in steps), sep="\n")


def _interview(folder: Path, places: list[str], asker: Asker) -> tuple[Draft, str | None]:
    """Gives the finished draft, and the environment variable that the user has yet to set."""
    asker.unanswered.clear()
    variable = None
    try:
        if len(places) <= 2 and not any(map(_is_meant_as_url, places)):
            draft = _draft_for_files(folder, places, asker)
        elif len(places) == 1:
            draft, variable = _draft_for_database(folder, places[0], asker)
        else:
            raise UsageError("give one database URL, or a file of predictions and one of labels")
        draft.predictions.set("where", asker.options["where"])
        draft.labels.set("where", asker.options["label-where"])
        interview.fill_in(draft, asker, time.time(), progress_of)
    except AfterscoreError:
        if not asker.unanswered:  # or else that is why the rest could not be tried
            raise
    if asker.unanswered:
        questions = asker.unanswered.values()
        raise UsageError("\n  ".join(["the tables do not answer these questions:", *questions]))
    return draft, variable


def _draft_for_files(folder: Path, places: list[str], asker: Asker) -> Draft:
    files = [place if is_remote(place) else _relative_to(folder, place) for place in places]
    if any(Path(file).suffix in spec.suffixes for file in files for spec in DIALECTS.values()):
        raise UsageError(
            "name a database by its URL, as in sqlite:///file.db or duckdb:///file.duckdb"
        )
    folders = [part for part in (folder / files[0]).parent.parts if "*" not in part]
    name = _ask_name(asker, folders[-1])
    draft = Draft(name, folder, None, None, asker.options.get("timezone") or "UTC")
    for section, file in ((draft.predictions, files[0]), (draft.labels, files[-1])):
        section.set("file", file)
        section.set("format", asker.options["format"])
        section.set("skip_lines", asker.options["skip-lines"] or None)
    return draft


def _draft_for_database(folder: Path, place: str, asker: Asker) -> tuple[Draft, str | None]:
    """Keeps a password out of the config, which names an environment variable instead."""
    reference = re.fullmatch(r"\$\{(\w+)\}", place)
    source = os.environ.get(reference[1], "") if reference else place
    try:
        url = make_url(source)
    except (ArgumentError, ValueError):
        raise UsageError("that is not a database URL, such as postgresql://user@host/db") from None
    # A server's URL stays as it was typed, so that its mistakes are found as in a config.
    if is_a_file(url) and url.database and not reference:
        url = url.set(database=_relative_to(folder, url.database))
        source = url.render_as_string(hide_password=False)
    database = url.database or ""
    name = _ask_name(asker, "" if "@" in database else Path(database).stem)

    written = source
    variable = None
    if reference:
        written = place
    elif secrets_of(url):
        variable = re.sub(r"\W", "_", f"{name}_DB_URL", flags=re.ASCII).upper().lstrip("0123456789")
        written = f"${{{variable}}}"
    draft = Draft(name, folder, source, written, asker.options.get("timezone") or "UTC")
    draft.predictions.set("table", asker.options["predictions"])
    draft.labels.set("table", asker.options["labels"])
    return draft, variable


def _ask_name(asker: Asker, hint: str) -> str:
    guess = Guess(re.sub(r"\W+", "_", hint).strip("_") or "model")
    return str(asker.ask("name", "The model's name", guess))


def _is_meant_as_url(place: str) -> bool:
    if place.startswith(_OBJECT_STORES):
        return False
    has_password = without_passwords(place) != place and not Path(place).exists()
    return "://" in place or place.startswith("${") or has_password


def _relative_to(folder: Path, path: str) -> str:
    """Writes a path from the config's folder if it is inside that, and else from the root."""
    file = Path(path).absolute()
    return str(file.relative_to(folder) if file.is_relative_to(folder) else file)

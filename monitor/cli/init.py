"""The init command."""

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
from monitor.onboarding.draft import Draft
from monitor.onboarding.questions import Ask, Guess
from monitor.outputs.wording.plain import printable

_NONE = "-"
_OBJECT_STORES = tuple(f"{name}://" for name in ("s3", "s3a", "gs", "gcs", "az", "abfs", "abfss"))


def write_config(
    path: Path, places: list[str], answers: dict[str, str | None], *, asks: bool, force: bool
) -> None:
    asks = asks and sys.stdin.isatty()
    if path.exists() and not (force or (asks and typer.confirm(f"Replace {path}?", err=True))):
        raise UsageError(f"{path} exists; name another file with --config, or use --force")
    if not path.parent.is_dir():
        raise UsageError(f"the folder {path.parent} does not exist")

    shown, typed, unanswered = set[str](), dict[str, str](), dict[str, str]()

    def ask(flag: str, question: str, guess: Guess, required: bool) -> str | None:
        answer = answers.get(flag)
        if answer is None and asks:
            if guess.evidence and guess.evidence not in shown:
                shown.add(guess.evidence)
                print(f"\n({printable(guess.evidence)})", file=sys.stderr)
            default = typed.get(flag) or guess.value or (None if required else _NONE)
            answer = typed[flag] = str(typer.prompt(question, default=default, err=True)).strip()
        elif (
            answer is None and flag != "min-precision"
        ):  # that one pages, so someone must choose it
            answer = guess.value
        if required and (not answer or (answer == _NONE and not guess.may_be_none)):
            evidence = f": {guess.evidence}" if guess.evidence else ""
            unanswered.setdefault(flag, printable(f"give --{flag}. {question}{evidence}"))
            return guess.stand_in
        return None if answer == _NONE else answer

    def drafted() -> tuple[Draft, str | None]:
        unanswered.clear()
        try:
            draft, variable = _draft(path.absolute().parent, places, ask, answers)
            for role, where in (("predictions", "where"), ("labels", "label-where")):
                getattr(draft, role).set("table", draft.source and answers[role])
                getattr(draft, role).set("where", answers[where])
            interview.fill_in(draft, ask, time.time(), progress_of)
        except AfterscoreError:
            if not unanswered:  # or else that is why the rest could not be tried
                raise
        if unanswered:
            title = "the tables do not answer these questions:"
            raise UsageError("\n  ".join([title, *unanswered.values()]))
        return draft, variable

    while True:
        try:
            draft, variable = drafted()
            break
        except UsageError as error:
            if not typed:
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


def _draft(
    folder: Path, places: list[str], ask: Ask, answers: dict[str, str | None]
) -> tuple[Draft, str | None]:
    """Starts a config for the files or the database URL that the user gave.

    It also gives the environment variable that the user has yet to set, if there is one.
    """

    def named(guess: str) -> str:
        return str(
            ask(
                "name",
                "The model's name",
                Guess(re.sub(r"\W+", "_", guess).strip("_") or "model"),
                True,
            )
        )

    zone = answers.get("timezone") or "UTC"
    if not any(map(_is_meant_as_url, places)) and len(places) <= 2:
        files = [
            place if is_remote(place) else _beside(folder, Path(place).absolute())
            for place in places
        ]
        if any(Path(file).suffix in spec.suffixes for file in files for spec in DIALECTS.values()):
            raise UsageError(
                "name a database by its URL, as in sqlite:///file.db or duckdb:///file.duckdb"
            )
        outer = (part for part in (folder / files[0]).parent.parts[::-1] if "*" not in part)
        draft = Draft(named(next(outer)), folder, None, None, zone)
        for table, file in ((draft.predictions, files[0]), (draft.labels, files[-1])):
            table.set("file", file)
            table.set("format", answers["format"])
            table.set("skip_lines", answers["skip-lines"] or None)
        return draft, None
    if len(places) != 1:
        raise UsageError("give one database URL, or a file of predictions and one of labels")

    [given], variable = places, None
    reference = re.fullmatch(r"\$\{(\w+)\}", given)
    typed = os.environ.get(reference[1], "") if reference else given
    try:
        url = make_url(typed)
    except (ArgumentError, ValueError):
        raise UsageError("that is not a database URL, such as postgresql://user@host/db") from None
    is_file = is_a_file(url) and url.database and not reference
    if is_file:
        url = url.set(database=_beside(folder, Path(str(url.database)).absolute()))
    # A server's URL stays as it was typed, so that its mistakes are found as in a config.
    whole = url.render_as_string(hide_password=False) if is_file else typed
    name = named(Path(url.database or "").stem if "@" not in (url.database or "") else "")
    if secrets_of(url) and not reference:
        variable = re.sub(r"\W", "_", f"{name}_DB_URL", flags=re.ASCII).upper().lstrip("0123456789")
    written = given if reference else f"${{{variable}}}" if variable else whole
    return Draft(name, folder, whole, written, zone), variable


def _is_meant_as_url(place: str) -> bool:
    if place.startswith(_OBJECT_STORES):
        return False
    has_password = without_passwords(place) != place and not Path(place).exists()
    return "://" in place or place.startswith("${") or has_password


def _beside(folder: Path, file: Path) -> str:
    return str(file.relative_to(folder) if file.is_relative_to(folder) else file)

"""The commands that get a user started."""

from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import (
    DEFAULT_CONFIG,
    AnyModel,
    AsOf,
    ConfigFile,
    ListenOn,
    file_to_write,
)


def demo(
    config: Annotated[
        Path,
        typer.Option(
            metavar="FILE",
            callback=file_to_write,
            help="Where to write the demo's config; its data goes beside.",
        ),
    ] = Path("afterscore-demo/afterscore.yaml"),
    serve: Annotated[
        bool, typer.Option("--serve", help="Then go on with live traffic, pages and gauges.")
    ] = False,
    listen: ListenOn = None,
    store: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Count into this store, as the model afterscore-demo."),
    ] = None,
) -> None:
    """Run the whole product on simulated card fraud."""
    from monitor.cli.demo import run_demo

    run_demo(config, live=serve, listen=listen, store=store)


def _answer(metavar: str, text: str, *names: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(*names, metavar=metavar, help=text)
    return option


def init(
    context: typer.Context,
    places: Annotated[
        list[str],
        typer.Argument(metavar="URL | FILE [FILE]", help="A database, or predictions and labels."),
    ],
    config: Annotated[
        Path, typer.Option(metavar="FILE", callback=file_to_write, help="Where to write.")
    ] = DEFAULT_CONFIG,
    yes: Annotated[bool, typer.Option("--yes", help="Take every guess without asking.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the file.")] = False,
    name: Annotated[str | None, _answer("TEXT", "The model's name.")] = None,
    timezone: Annotated[str | None, _answer("ZONE", "Where days begin. [default: UTC]")] = None,
    predictions: Annotated[str | None, _answer("TABLE", "The table of predictions.")] = None,
    labels: Annotated[str | None, _answer("TABLE", "The table of labels.")] = None,
    skip_lines: Annotated[
        int, typer.Option(min=0, metavar="N", help="Lines above a CSV header.")
    ] = 0,
    format: Annotated[str | None, _answer("FORMAT", "If the files' names do not tell.")] = None,
    where: Annotated[str | None, _answer("SQL", "Which predictions are this model's.")] = None,
    label_where: Annotated[str | None, _answer("SQL", "Which labels are.")] = None,
    id: Annotated[str | None, _answer("COLUMNS", "A prediction's id.")] = None,
    label_id: Annotated[str | None, _answer("COLUMNS", "The same id in the labels.")] = None,
    time: Annotated[str | None, _answer("COLUMN", "When a prediction was made.")] = None,
    time_format: Annotated[str | None, _answer("FORMAT", "If that is not ISO 8601.")] = None,
    label_time: Annotated[str | None, _answer("COLUMN", "When a label became known.")] = None,
    label_time_format: Annotated[str | None, _answer("FORMAT", "If that is not ISO 8601.")] = None,
    label: Annotated[str | None, _answer("COLUMN", "The true class.")] = None,
    predicted: Annotated[str | None, _answer("COLUMN", "The logged decision.")] = None,
    flagged: Annotated[str | None, _answer("VALUES", "The decisions that mean positive.")] = None,
    decisions: Annotated[
        str | None, _answer("VALUE=CLASS,...", "Likewise, with more classes.")
    ] = None,
    classes: Annotated[str | None, _answer("NAMES", "Unless they are a yes and a no.")] = None,
    positive: Annotated[str | None, _answer("NAME", "The positive one of two classes.")] = None,
    score: Annotated[str | None, _answer("COLUMN", "The positive class's score.")] = None,
    scores: Annotated[str | None, _answer("CLASS=COLUMN,...", "With more classes.")] = None,
    score_kind: Annotated[str | None, _answer("KIND", "probability, percent or raw.")] = None,
    threshold: Annotated[str | None, _answer("NUMBER", "If no decision is logged.")] = None,
    model_version: Annotated[str | None, _answer("COLUMN", "The model's version.")] = None,
    shadow_versions: Annotated[
        str | None, _answer("NAMES", "Versions that act on nothing.")
    ] = None,
    weight: Annotated[str | None, _answer("COLUMN", "Sampling weights, if any.")] = None,
    segments: Annotated[
        list[str] | None, _answer("COLUMNS", "Columns to split by.", "--segments", "--segment")
    ] = None,
    maturity: Annotated[
        str | None, _answer("DURATION", "By when nearly all labels are in.")
    ] = None,
    unlabelled: Annotated[str | None, _answer("RULE", "What it means if none comes.")] = None,
    min_precision: Annotated[str | None, _answer("NUMBER", "Page under this precision.")] = None,
) -> None:
    """Write a config from your tables.

    It asks at a terminal. Elsewhere it takes its guesses, and each option overrules one. Separate
    several names with commas, and answer - for none.
    """
    from monitor.cli.init import write_config

    answers = {key.replace("_", "-"): value for key, value in context.params.items()}
    answers["segments"] = ",".join(segments) if segments else None
    write_config(config, places, answers, asks=not yes, force=force)


def check(
    model: AnyModel = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_of: AsOf = None,
    sql: Annotated[
        bool, typer.Option("--sql", help="Only print the SQL that a pass runs.")
    ] = False,
) -> None:
    """Test the config against your tables. This writes nothing."""
    from monitor.cli.check import check_config
    from monitor.config import EVERYTHING, load
    from monitor.drift.detectors import ALERTS

    check_config(load(config, EVERYTHING, ALERTS), model, as_of, sql=sql)

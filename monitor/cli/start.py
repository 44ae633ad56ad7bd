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
    option,
)


def demo(
    config: Annotated[
        Path,
        option(
            "FILE",
            "Where to write the demo's config; its data goes beside.",
            callback=file_to_write,
        ),
    ] = Path("afterscore-demo/afterscore.yaml"),
    serve: Annotated[
        bool, typer.Option("--serve", help="Then go on with live traffic, pages and gauges.")
    ] = False,
    listen: ListenOn = None,
    store: Annotated[
        str | None, option("URL", "Count into this store, as the model afterscore-demo.")
    ] = None,
) -> None:
    """Run the whole product on simulated card fraud."""
    from monitor.cli.demo import run_demo

    run_demo(config, live=serve, listen=listen, store=store)


def init(
    context: typer.Context,
    places: Annotated[
        list[str],
        typer.Argument(metavar="URL | FILE [FILE]", help="A database, or predictions and labels."),
    ],
    config: Annotated[
        Path, option("FILE", "Where to write.", callback=file_to_write)
    ] = DEFAULT_CONFIG,
    yes: Annotated[bool, typer.Option("--yes", help="Take every guess without asking.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the file.")] = False,
    name: Annotated[str | None, option("TEXT", "The model's name.")] = None,
    timezone: Annotated[str | None, option("ZONE", "Where days begin. [default: UTC]")] = None,
    predictions: Annotated[str | None, option("TABLE", "The table of predictions.")] = None,
    labels: Annotated[str | None, option("TABLE", "The table of labels.")] = None,
    skip_lines: Annotated[int, option("N", "Lines above a CSV header.", min=0)] = 0,
    format: Annotated[str | None, option("FORMAT", "If the files' names do not tell.")] = None,
    where: Annotated[str | None, option("SQL", "Which predictions are this model's.")] = None,
    label_where: Annotated[str | None, option("SQL", "Which labels are.")] = None,
    id: Annotated[str | None, option("COLUMNS", "A prediction's id.")] = None,
    label_id: Annotated[str | None, option("COLUMNS", "The same id in the labels.")] = None,
    time: Annotated[str | None, option("COLUMN", "When a prediction was made.")] = None,
    time_format: Annotated[str | None, option("FORMAT", "If that is not ISO 8601.")] = None,
    label_time: Annotated[str | None, option("COLUMN", "When a label became known.")] = None,
    label_time_format: Annotated[str | None, option("FORMAT", "If that is not ISO 8601.")] = None,
    label: Annotated[str | None, option("COLUMN", "The true class.")] = None,
    predicted: Annotated[str | None, option("COLUMN", "The logged decision.")] = None,
    flagged: Annotated[str | None, option("VALUES", "The decisions that mean positive.")] = None,
    decisions: Annotated[
        str | None, option("VALUE=CLASS,...", "Likewise, with more classes.")
    ] = None,
    classes: Annotated[str | None, option("NAMES", "Unless they are a yes and a no.")] = None,
    positive: Annotated[str | None, option("NAME", "The positive one of two classes.")] = None,
    score: Annotated[str | None, option("COLUMN", "The positive class's score.")] = None,
    scores: Annotated[str | None, option("CLASS=COLUMN,...", "With more classes.")] = None,
    score_kind: Annotated[str | None, option("KIND", "probability, percent or raw.")] = None,
    threshold: Annotated[str | None, option("NUMBER", "If no decision is logged.")] = None,
    model_version: Annotated[str | None, option("COLUMN", "The model's version.")] = None,
    shadow_versions: Annotated[str | None, option("NAMES", "Versions that act on nothing.")] = None,
    weight: Annotated[str | None, option("COLUMN", "Sampling weights, if any.")] = None,
    segments: Annotated[
        list[str] | None, option("COLUMNS", "Columns to split by.", "--segments", "--segment")
    ] = None,
    maturity: Annotated[str | None, option("DURATION", "By when nearly all labels are in.")] = None,
    unlabelled: Annotated[str | None, option("RULE", "What it means if none comes.")] = None,
    min_precision: Annotated[str | None, option("NUMBER", "Page under this precision.")] = None,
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

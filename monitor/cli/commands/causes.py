"""The commands that look behind a figure: at its features, its cases and its groups."""

from datetime import datetime
from typing import Annotated, Literal

import typer

from monitor.cli.options import (
    DEFAULT_CONFIG,
    FROM,
    TO,
    ConfigFile,
    Format,
    ModelName,
    OnlySegment,
    Version,
    dates,
    one_segment,
    read_config,
)

_CASES_IN_A_TABLE = 20


def features(
    model: ModelName,
    config: ConfigFile = DEFAULT_CONFIG,
    start: Annotated[datetime | None, FROM] = None,
    end: Annotated[datetime | None, TO] = None,
    output: Format = "table",
) -> None:
    """Rank the features by how unusually they have changed, by default on the last day."""
    from monitor.cli.results import print_features

    print_features(read_config(config), model, dates(start, end), output)


def cases(
    model: ModelName,
    config: ConfigFile = DEFAULT_CONFIG,
    cell: Annotated[
        Literal["fp", "fn", "tp", "tn"] | None, typer.Option(help="A cell of the confusion matrix.")
    ] = None,
    of_class: Annotated[
        str | None,
        typer.Option(
            "--class", metavar="CLASS", help="Take --cell of this class against the rest."
        ),
    ] = None,
    predicted: Annotated[
        str | None, typer.Option(metavar="CLASS", help="With --actual, in place of --cell.")
    ] = None,
    actual: Annotated[str | None, typer.Option(metavar="CLASS", help="The true class.")] = None,
    start: Annotated[datetime | None, FROM] = None,
    end: Annotated[datetime | None, TO] = None,
    segment: OnlySegment = None,
    version: Version = None,
    limit: Annotated[
        int | None,
        typer.Option(
            metavar="N", help=f"List so many. [default: all; {_CASES_IN_A_TABLE} in a table]"
        ),
    ] = None,
    output: Format = "table",
) -> None:
    """List the predictions behind a cell, from the source, the most confident first."""
    from monitor.analysis.cases import CaseQuery
    from monitor.cli.results import print_cases

    limit = _CASES_IN_A_TABLE if limit is None and output == "table" else limit
    classes = cell, of_class, predicted, actual
    query = CaseQuery(dates(start, end), *classes, one_segment(segment), version, limit)
    print_cases(read_config(config), model, query, output)


def gaps(
    model: ModelName,
    segment: Annotated[list[str], typer.Option(metavar="COLUMN", help="Whose values to compare.")],
    config: ConfigFile = DEFAULT_CONFIG,
    start: Annotated[datetime | None, FROM] = None,
    end: Annotated[datetime | None, TO] = None,
    of_class: Annotated[
        str | None, typer.Option("--class", metavar="CLASS", help="Whose rates, if several.")
    ] = None,
    version: Version = None,
    output: Format = "table",
) -> None:
    """Set each group's flag rate, false-positive rate, recall and precision beside the rest's."""
    from monitor.analysis import questions
    from monitor.cli.results import print_gaps

    scope = str(one_segment(segment)), dates(start, end), of_class, version
    print_gaps(model, questions.gaps(read_config(config), model, *scope), output)

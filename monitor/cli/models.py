"""The commands that list the store's models, and change what their names stand for."""

from typing import Annotated

import typer

from monitor.cli.options import DEFAULT_CONFIG, ConfigFile, Format, ModelName, read_config

Stored = Annotated[str, typer.Argument(metavar="MODEL", help="A model in the store.")]


def models(config: ConfigFile = DEFAULT_CONFIG, output: Format = "table") -> None:
    """List the models, and what the store holds of each."""
    from monitor.analysis.monitoring import stored_models
    from monitor.outputs import formats
    from monitor.outputs.records.monitoring import model_record
    from monitor.outputs.terminal.monitoring import tabulate_models

    found = stored_models(read_config(config))
    formats.write(output, lambda: tabulate_models(found), map(model_record, found))


def adopt(model: ModelName, config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Let this config's data go on with the history that is stored under its name."""
    from monitor.pipeline import names

    names.adopt(read_config(config), model)
    print(f"The next pass counts this config's data into the history of {model!r}.")


def rename(
    old: Annotated[str, typer.Argument(metavar="OLD", help="A model in the store.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="A name that has no history.")],
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Move a model's stored history to another name."""
    from monitor.pipeline import names

    settings = read_config(config)
    names.rename(settings, old, new)
    print(f"The history of {old!r} is now that of {new!r}.")
    if old in settings.models:
        print(f"Rename it in the config too, or the next pass starts a new history of {old!r}.")


def forget(
    model: Stored,
    config: ConfigFile = DEFAULT_CONFIG,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> None:
    """Delete a model's stored history, after saying what that is. This cannot be undone."""
    from monitor.outputs.wording.plain import printable
    from monitor.pipeline import names

    def confirm(lines: list[str]) -> None:
        print(*map(printable, lines), sep="\n")
        if not yes:
            typer.confirm("Delete it? This cannot be undone", abort=True)

    settings = read_config(config)
    names.forget(settings, model, confirm)
    print(f"Deleted the history of {model!r}.")
    if model in settings.models:
        print("It is still in the config, so the next pass starts a new one.")

"""The rules command."""

import logging
import re
from typing import Annotated

import typer

from monitor.cli.options import DEFAULT_CONFIG, ConfigFile, pairs, read_config
from monitor.errors import UsageError, suggest


def rules(
    config: ConfigFile = DEFAULT_CONFIG,
    kubernetes: Annotated[bool, typer.Option("--kubernetes", help="As a PrometheusRule.")] = False,
    name: Annotated[
        str, typer.Option("--name", metavar="NAME", help="Of the PrometheusRule, and of its group.")
    ] = "afterscore",
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="A label of the PrometheusRule, such as release."),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Cover only this cluster, namespace or job."),
    ] = None,
) -> None:
    """Print Prometheus alert rules for this config."""
    from monitor.outputs.prometheus.recording import PLACE
    from monitor.outputs.prometheus.rules import Install
    from monitor.outputs.prometheus.rules import rules as write

    install, places = (
        Install(name, pairs("--label", label), pairs("--only", only)),
        PLACE.split(", "),
    )
    if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", name):
        raise UsageError(f"--name: {name!r} may have only small letters, digits, dots and dashes")
    if label and not kubernetes:
        raise UsageError("--label is for --kubernetes; for labels on alerts, set alert_labels")
    for other in install.only.keys() - places:
        raise UsageError(f"--only: {suggest(other, places)}")
    settings = read_config(config, needs=())
    settings.require_every_file()  # without one, the rules would lack its labels for routing
    home, models = settings.public_url or settings.listen.url, list(settings.models.values())
    if not settings.public_url:
        logging.warning("alerts link to %s; set public_url to where on-call can reach serve", home)
    text = write(
        models,
        settings.links,
        settings.alert_labels,
        home=home,
        install=install,
        kubernetes=kubernetes,
    )
    print(text, end="")

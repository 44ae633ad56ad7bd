"""The check command."""

import textwrap
from collections.abc import Iterable

from monitor.cli.passes import progress_of
from monitor.config import Config
from monitor.errors import AfterscoreError
from monitor.onboarding.check import Finding, check_model, check_store
from monitor.outputs.wording.plain import printable
from monitor.pipeline.run import now_or
from monitor.source import open_source
from monitor.source.listing import statements


def check_config(config: Config, name: str | None, as_of: str | None, *, sql: bool) -> None:
    models = config.one_or_all(name)
    now = now_or(as_of, config.timezone)
    if sql:
        for model in models:
            with open_source(model) as source:
                for purpose, statement in statements(source, now):
                    print(printable(f"-- {model.name}: {purpose}"), f"{statement};\n", sep="\n")
        return

    faults = [] if name else config.faults
    problems = _print("the config", (Finding("problem", fault) for fault in faults))
    problems += _print("the store", check_store(config))
    for model in models:
        problems += _print(model.name, check_model(config, model, now, progress_of))
    if problems:
        raise AfterscoreError(f"found {problems} problem{'s' * (problems > 1)}")
    print("No problems found.")


def _print(title: str, findings: Iterable[Finding]) -> int:
    order = ("problem", "warning", "note")
    found = sorted(findings, key=lambda finding: order.index(finding.level))
    if found:
        print(printable(title))
    for level, text in found:
        first, *rest = map(printable, text.split("\n"))
        print(
            f"  {level + ':':9}{first}",
            *(textwrap.indent(line, " " * 13) for line in rest),
            sep="\n",
        )
    return sum(finding.level == "problem" for finding in found)

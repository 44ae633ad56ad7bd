"""The check command."""

from collections.abc import Iterable

from monitor.cli.logs import progress_of
from monitor.config import Config
from monitor.core.findings import Finding
from monitor.errors import AfterscoreError
from monitor.onboarding.check import check_model, check_store, problem
from monitor.outputs.wording.plain import printable
from monitor.pipeline.run import parse_as_of
from monitor.source import open_source
from monitor.source.listing import statements


def check_config(config: Config, name: str | None, as_of: str | None, *, sql: bool) -> None:
    """Prints the findings of each model, and raises an error if any is a problem."""
    models = config.one_or_all(name)
    now = parse_as_of(as_of, config.timezone)
    if sql:
        for model in models:
            with open_source(model) as source:
                for purpose, statement in statements(source, now):
                    print(printable(f"-- {model.name}: {purpose}"), f"{statement};\n", sep="\n")
        return

    faults = [] if name else config.faults
    problems = _print("the config", map(problem, faults))
    problems += _print("the store", check_store(config))
    for model in models:
        problems += _print(model.name, check_model(config, model, now, progress_of))
    if problems:
        raise AfterscoreError(f"found {problems} problem{'s' if problems > 1 else ''}")
    print("No problems found.")


def _print(title: str, findings: Iterable[Finding]) -> int:
    """Prints findings under a title, the gravest first, and counts the problems."""
    by_label: dict[str, list[Finding]] = {"problem:": [], "warning:": [], "note:": []}
    for finding in findings:
        if finding.fails_check:
            by_label["problem:"].append(finding)
        else:
            by_label["note:" if finding.level == "steady" else "warning:"].append(finding)
    if any(by_label.values()):
        print(printable(title))
    for label, found in by_label.items():
        for finding in found:
            first, *rest = map(printable, str(finding).split("\n"))
            print(f"  {label:9}{first}", *rest, sep="\n" + " " * 13)
    return len(by_label["problem:"])

"""Cases as text."""

from monitor.analysis.cases import Cases
from monitor.outputs.cases import case_columns
from monitor.outputs.terminal.columns import align
from monitor.outputs.wording.plain import printable

_LONGEST_CELL = 40


def tabulate_cases(cases: Cases) -> str:
    model, shown = cases.model, len(cases.rows)
    if not shown:
        return printable(f"{model.name}: the source has no such cases.")
    order = "most confident" if model.scored_classes else "newest"
    heading = (
        f"{model.name}: {cases.found:,} cases, the {order} first; times in {model.timezone.key}"
    )
    absent = {
        "score": not model.scored_classes,
        "model_version": not model.predictions.model_version,
    }
    columns = [
        [name, *(_cell(name, value) for value in values)]
        for name, values in case_columns(cases).items()
        if not absent.get(name)
    ]
    parts = [printable(heading), align(list(zip(*columns, strict=True)), len(columns))]
    if shown < cases.found:
        parts.append(f"These are the first {shown:,}. For more, use --limit or --format csv.")
    return "\n\n".join(parts)


def _cell(field: str, value: object) -> str:
    match value:
        case None:
            return "-"
        case float():
            return f"{value:.6g}"
        case list():
            return ", ".join(value)
        case str() if field in ("time", "labelled_at"):
            return value[: len("2000-01-01T00:00:00")].replace("T", " ")
        case str() if field != "id" and len(value) > _LONGEST_CELL:
            return f"{value[: _LONGEST_CELL - 1]}…"
    return str(value)

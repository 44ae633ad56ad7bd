"""Results as tables of text, for a terminal."""

from collections.abc import Iterable, Sequence
from datetime import date

from rich.cells import cell_len

from monitor.outputs.wording.plain import printable

WAITING = "waiting a..b: labels that are still missing could put it anywhere in a..b."
UNKNOWABLE = "unknowable a..b: no label will ever settle it, and it could be anywhere in a..b."
ASSUMED = "*: rests on the assumption, which intervals take as exact. [a..b]: bounds without it."
YES_OR_NO = {True: "yes", False: "no", None: "not known"}


def align(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """Lays rows out in columns that are never cut or wrapped. The first `left` are aligned left."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def pad(column: int, cell: str) -> str:
        space = " " * (widths[column] - cell_len(cell))
        return cell + space if column < left else space + cell

    return "\n".join("  ".join(pad(*cell) for cell in enumerate(row)).rstrip() for row in cells)


def paragraphs(*parts: str | Iterable[str]) -> str:
    """Joins tables from `align` and lists of lines, with blank lines between. Lines are escaped."""
    texts = (part if isinstance(part, str) else "\n".join(map(printable, part)) for part in parts)
    return "\n\n".join(filter(None, texts))


def date_range(days: Sequence[date]) -> str:
    return f"{days[0]}..{days[-1]}"

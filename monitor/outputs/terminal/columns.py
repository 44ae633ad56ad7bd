"""Text in columns."""

from collections.abc import Sequence

from rich.cells import cell_len

from monitor.outputs.wording.plain import printable


def align(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """Lays rows out in columns that are never cut or wrapped. The first `left` are aligned left."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def pad(column: int, cell: str) -> str:
        space = " " * (widths[column] - cell_len(cell))
        return cell + space if column < left else space + cell

    return "\n".join("  ".join(pad(*cell) for cell in enumerate(row)).rstrip() for row in cells)

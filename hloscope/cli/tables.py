"""Prints the tables of the views, whose rows may open into others."""

from collections.abc import Callable, Iterator, Sequence

from hloscope.cli.output import print_table, say
from hloscope.views.performance.table import Row, Table


def print_tree(
    table: Table, note: str, is_open: Callable[[Row], bool] = lambda _: False, branches: int | None = None
) -> None:
    """Prints a table. `branches` is the most rows to show directly under an open one."""

    def texts(rows: Sequence[Row], depth: int) -> Iterator[list[str]]:
        shown = rows[:branches] if branches and depth > 1 else rows
        for row in shown:
            yield ["  " * depth + row.cells[0].text, *(each.text for each in row.cells[1:])]
            yield from texts(row.children if is_open(row) else (), depth + 1)
        if hidden := len(rows) - len(shown):
            yield ["  " * depth + f"… and {hidden:,} more", *[""] * (len(table.columns) - 1)]

    if table.rows:
        align = "".join(">" if column.is_numeric else "<" for column in table.columns)
        print_table([each.title for each in table.columns], texts(table.rows, 0), align)
    if hidden := table.row_count - len(table.rows):
        say(f"… and {hidden:,} more")
    say(f"{note}\n" if note else "")

"""Where the time to compile goes, as a tree."""

from hloscope.analysis.compiling.times import CompileTime, Part
from hloscope.views.performance import cells
from hloscope.views.performance.table import Cell, Column, Row, Table, table_of

_MAX_ROWS = 8
_COLUMNS = (
    Column("source", "Spent on", is_numeric=False),
    Column("seconds", "Time"),
    Column("share", "Share"),
    Column("basis", "Basis", is_numeric=False),
)


def compiling_table(times: CompileTime) -> Table:
    blanks = (cells.BLANK,) * (len(_COLUMNS) - 1)
    headings = (
        Row((Cell(title, title), *blanks), None, children=_rows(parts), is_heading=True)
        for title, parts in times.sections.items()
    )
    return table_of("Compile time", _COLUMNS, headings, times.headline, times.headline)


def _rows(parts: list[Part] | tuple[Part, ...]) -> tuple[Row, ...]:
    """The costliest are in sight, and one row opens into the rest."""
    rows = [_row(each, _rows(each.children)) for each in parts[:_MAX_ROWS]]
    if rest := parts[_MAX_ROWS:]:
        others = tuple(_row(each, _rows(each.children)) for each in rest)
        label = Cell(f"{len(rest):,} more", "more")
        rows.append(Row((label, *[cells.BLANK] * (len(_COLUMNS) - 1)), None, children=others))
    return tuple(rows)


def _row(part: Part, children: tuple[Row, ...]) -> Row:
    label = cells.line(part.source) if part.source else cells.text(part.name)
    figures = cells.seconds(part.seconds), cells.percent(part.share), cells.text(part.basis)
    return Row((label, *figures), None, source=part.source, share=part.share, children=children)

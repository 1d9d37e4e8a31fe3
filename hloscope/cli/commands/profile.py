"""`hloscope profile`: where the time and memory of a program go."""

from dataclasses import asdict, replace

import click

from hloscope.analysis.cost import costs_of
from hloscope.analysis.memory.holders import true_peak
from hloscope.cli.options import inputs_option, json_option, module_option
from hloscope.cli.output import print_json, say, warn
from hloscope.cli.tables import print_tree
from hloscope.cli.targeting import target_option
from hloscope.errors import InputError
from hloscope.views.opening import open_program
from hloscope.views.performance import RUN_TABLES, TABLES, AnalysedProgram, Performance, Table
from hloscope.views.performance.overview import Figure
from hloscope.views.performance.table import Row

_TABLES = [name for name in TABLES if name not in ("findings", "holders", "compiling")]
_SUMMARY = ("lines", "kernels", "buffers", "collectives")
_SUMMARY_ROWS, _TABLE_ROWS, _SUMMARY_BRANCHES = 8, 40, 4
_DOMINANT = 0.5

trace_option = click.option(
    "--trace", metavar="PATH", help="Measured times: an .xplane.pb, or a directory that jax.profiler wrote."
)


@click.command("profile")
@click.argument("path")
@click.option(
    "--show", "shown", type=click.Choice(_TABLES), multiple=True, help="A table in full. Repeat for more."
)
@click.option(
    "--line", metavar="FILE:LINE", help="Open a line of Python, down its call stack and its name scopes."
)
@click.option("--sort", metavar="COLUMN", help="Sort the tables of --show by this column of their JSON.")
@click.option("--top", type=click.IntRange(min=0), metavar="N", help="Rows in each table; 0 for all.")
@trace_option
@click.option("--replay", is_flag=True, help="Compile it and run it on this machine, for measured times.")
@inputs_option
@click.option("--device", metavar="NAME", default="", help="Take the published peaks of, say, H100 or v5e.")
@target_option
@module_option
@json_option
def command(
    path: str,
    shown: tuple[str, ...],
    line: str | None,
    sort: str | None,
    top: int | None,
    trace: str | None,
    replay: bool,
    inputs: str | None,
    device: str,
    module: str | None,
    as_json: bool,
) -> None:
    """Show where the time and memory go.

    PATH is a dump, a file of HLO or StableHLO, or an .xplane.pb trace. A dump from `hloscope run` has
    measured times. For any other, without --trace or --replay, the figures are estimated from the text.

    \b
      hloscope profile /tmp/dump
      hloscope profile /tmp/dump --trace /tmp/trace
      hloscope profile exported.mlir --replay --inputs batch.npz
      hloscope profile /tmp/dump --show fusions --sort saved_bytes
      hloscope profile /tmp/dump --line model.py:42
    """
    if sort and not shown:
        raise click.UsageError("--sort needs a table: add --show.")
    if line and shown:
        raise click.UsageError("--line shows a table of its own: leave out --show.")
    if (replay or inputs) and trace:
        raise click.UsageError("Give --trace or --replay, and not both.")
    program = (
        _replayed(path, module, inputs, device)
        if replay or inputs
        else open_program(path, module, trace, device)
    )
    warn([*program.timeline.problems, *program.module.problems])
    view = Performance(program)

    def arranged(table: Table, rows: int | None) -> Table:
        ordered = table.sorted_by(sort) if sort else table
        return ordered.head((rows if top is None else top) or table.row_count)

    if line:
        opened = _only_line(view.whole_table("lines"), line, path)
        if as_json:
            print_json(_totals(program) | {"lines": opened.records()})
        else:
            print_tree(opened.trimmed(), opened.note, lambda _: True, top)
    elif as_json:
        tables = {name: arranged(view.whole_table(name), None).records() for name in shown or _TABLES}
        print_json(_totals(program) | tables)
    elif shown:
        tables_shown = [(name, arranged(view.whole_table(name), _TABLE_ROWS).trimmed()) for name in shown]
        for name, table in tables_shown:
            print_tree(table, table.note, (lambda _: True) if name in RUN_TABLES else lambda _: False)
    else:
        say(f"{view.overview.title}: {view.overview.headline}\n")
        _print_figures(view.overview.figures)
        for table in (view.table(name) for name in _SUMMARY):
            if table.rows:
                is_new = table.title in ("Buffers", "Kernels")  # The others would repeat these notes.
                short = arranged(table, _SUMMARY_ROWS).trimmed(is_summary=True)
                note = table.note if is_new else ""
                if dominant := next((row for row in short.rows if _dominates(row)), None):
                    note = f"To open a line fully, add --line {dominant.cells[0].text}"
                print_tree(short, note, _dominates, _SUMMARY_BRANCHES)
        names = (each for each in _TABLES if each not in RUN_TABLES or view.table(each).rows)
        say(f"For more, add --show {'|'.join(names)}.")


def _only_line(lines: Table, place: str, path: str) -> Table:
    """Returns the rows of the line that `place` names. Its file may be the end of a path."""
    rows = tuple(
        row for row in lines.rows if row.source and f"/{row.source}".endswith(f"/{place.lstrip('/')}")
    )
    if not rows:
        costliest = ", ".join(row.cells[0].text for row in lines.rows[:3] if row.source)
        hint = f"the costliest lines are {costliest}" if costliest else "the module records no lines"
        raise InputError(path, None, f"no kernel belongs to {place}; {hint}")
    return replace(lines, rows=rows, row_count=len(rows))


def _dominates(row: Row) -> bool:
    """Returns whether a row holds so much that the table says little until it is opened."""
    return row.is_heading or (bool(row.children) and (row.share or 0) > _DOMINANT)


def _replayed(path: str, module: str | None, inputs: str | None, device: str) -> AnalysedProgram:
    from hloscope.cli.progress import progress_line
    from hloscope.cli.replaying import open_session, replay_of
    from hloscope.jobs import Limits

    session = open_session(path, module, replay_of(inputs, Limits().seconds, None))
    with progress_line() as progress:
        profile = session.profile(progress=progress)
    return AnalysedProgram(session.timeline, profile, (), device)


def _totals(program: AnalysedProgram) -> dict[str, object]:
    plan, profile = program.memory, program.profile
    sizes = ("peak", "arguments", "outputs", "aliased", "temporaries", "constants", "basis", "is_complete")
    times = (
        "device",
        "runs",
        "wall_seconds",
        "unaccounted_seconds",
        "inferred_seconds",
        "spread",
        "runtime_seconds",
        "notes",
    )
    return {
        "module": program.module.name,
        "time_basis": "measured" if profile else "estimated" if program.peaks else None,
        "profile": profile and {key: getattr(profile, key) for key in times},
        "peaks": program.peaks and asdict(program.peaks),
        "cost": costs_of(program.module).total._asdict(),
        "memory": {key: getattr(plan, key) for key in sizes}
        | {"libraries": true_peak(program).bytes - plan.peak},
    }


def _print_figures(figures: tuple[Figure, ...]) -> None:
    labels, values = (max(len(getattr(each, key)) for each in figures) for key in ("label", "value"))
    for each in figures:
        say(f"{each.label:{labels}}  {each.value:>{values}}  {each.basis}")
    say()

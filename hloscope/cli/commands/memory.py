"""`hloscope memory`: what holds a program's memory at its peak."""

from collections.abc import Iterator, Sequence

import click

from hloscope import units
from hloscope.analysis.memory.holders import Holder
from hloscope.analysis.memory.plan import BASES
from hloscope.cli.options import json_option, module_option
from hloscope.cli.output import print_json, print_table, say, warn
from hloscope.cli.progress import progress_line
from hloscope.cli.scripts import arguments_option
from hloscope.cli.subjects import open_subject, subject_argument

_LEAST_SHARE = 0.01
_BAR = 20


@click.command("memory")
@subject_argument
@arguments_option
@click.option(
    "--depth", type=click.IntRange(min=1), default=2, show_default=True, help="Levels of each tree."
)
@click.option("--target", metavar="NAME", help="A device that need not be here, such as tpu:v5e or gpu:h100.")
@module_option
@json_option
def command(
    subject: str, maker: str, depth: int, target: str | None, module: str | None, as_json: bool
) -> None:
    """Show what holds the memory at the peak: by role, by line and by name scope.

    On a CPU, a function is run once or twice if libraries allocate beside XLA's plan and there is room.
    A dump is never run. To lower the peak, use `hloscope tune --fit`.

    \b
      hloscope memory model.py:train_step
      hloscope memory model.py:train_step --target tpu:v5e --depth 4
      hloscope memory /tmp/dump --json
    """
    session = open_subject(subject, maker, module, keeps_saved=True)
    warn(session.timeline.final.module.problems)
    with progress_line() as progress:
        memory = (session.for_target(target, progress=progress) if target else session).memory(
            progress=progress
        )
    trees = {"roles": memory.roles, "lines": memory.lines, "scopes": memory.scope_tree}
    if as_json:
        totals = {"peak": memory.peak, "basis": memory.basis, "library_bytes": memory.library_bytes}
        records = {name: list(map(_record, holders)) for name, holders in trees.items()}
        print_json({"module": session.timeline.name, **totals, "notes": memory.notes, **records})
        return
    say(" ".join([f"The peak is {units.byte_size(memory.peak)}, {BASES[memory.basis]}.", *memory.notes]))
    for title, holders in zip(("Role", "Line", "Name scope"), trees.values(), strict=True):
        if any(each.name for each in holders):
            say()
            print_table([title, "Size", "Share", ""], _rows(holders, memory.peak, depth), "<>><")


def _record(holder: Holder) -> dict[str, object]:
    source = holder.source and str(holder.source)
    children = list(map(_record, holder.children))
    return {
        "name": holder.name,
        "bytes": holder.bytes,
        "source": source,
        "buffers": len(holder.buffers),
        "children": children,
    }


def _rows(holders: Sequence[Holder], peak: int, depth: int, indent: str = "") -> Iterator[list[str]]:
    shown = [each for each in holders if each.bytes >= _LEAST_SHARE * peak]
    for each in (holder.collapsed for holder in shown):
        share = each.bytes / (peak or 1)
        yield [
            indent + (each.name or "no scope"),
            units.byte_size(each.bytes),
            f"{share:.0%}",
            "█" * round(share * _BAR),
        ]
        yield from _rows(each.children if depth > 1 else (), peak, depth - 1, indent + "  ")
    if rest := holders[len(shown) :]:
        yield [f"{indent}… and {len(rest):,} more", units.byte_size(sum(each.bytes for each in rest)), "", ""]

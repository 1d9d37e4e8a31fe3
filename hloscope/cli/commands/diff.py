"""`hloscope diff`."""

import dataclasses
import os

import click

from hloscope.cli.diff_text import print_lines, print_summary
from hloscope.cli.options import json_option, module_option
from hloscope.cli.output import print_json, print_table, say, warn
from hloscope.cli.progress import progress_line
from hloscope.cli.tables import print_tree
from hloscope.cli.targeting import target_option
from hloscope.compare.changes import differing_fields
from hloscope.compare.diff import Comparable, Comparison, Diff, compare_subjects
from hloscope.compare.divergence import Divergence, first_divergence
from hloscope.ir.module import Computation, Module
from hloscope.units import count
from hloscope.views import comparison as view
from hloscope.views.slowdown import Slowdown, slowdown_of, tables_of

_GIT_ARGUMENTS = (7, 9)
"""Git gives an external diff the path, then each side's file, hash and mode, and two more for a rename."""


@click.command(name="diff")
@click.argument("paths", nargs=-1, required=True, type=click.Path(readable=False), metavar="A B")
@target_option
@module_option
@json_option
@click.option("--summary", is_flag=True, help="Leave out the lines.")
@click.option("--unified/--side-by-side", default=None, help="The default depends on the width.")
@click.option("--context", type=click.IntRange(0), default=2, help="Unchanged lines around each change.")
@click.option("--metadata", is_flag=True, help="Show metadata and long constants.")
@click.option("--width", type=click.IntRange(40), help="Columns. The default is the terminal's.")
@click.pass_context
def command(
    ctx: click.Context,
    paths: tuple[str, ...],
    module: str | None,
    as_json: bool,
    summary: bool,
    unified: bool | None,
    context: int,
    metadata: bool,
    width: int | None,
) -> None:
    """Show what differs between two files or two dumps.

    Names, ids, metadata and order alone are no difference. The exit status is 1 if there is one, else 0.
    For two dumps from `hloscope run`, it ranks lines and kernels by the time that they gained. It then
    shows the lines of HLO only with --unified or --side-by-side.

    \b
      hloscope diff before/ after/
      hloscope diff expected.hlo actual.hlo --summary
      git difftool --no-prompt --extcmd 'hloscope diff'
    """
    is_git = len(paths) in _GIT_ARGUMENTS and "GIT_DIFF_PATH_TOTAL" in os.environ
    if len(paths) != 2 and not is_git:
        raise click.UsageError(f"give two paths to compare, not {len(paths)}")
    a, b = (paths[1], paths[4]) if is_git else paths
    comparison = compare_subjects(_side(a), _side(b), module)
    changes, x, y = comparison.changes, comparison.a.timeline, comparison.b.timeline
    for side in (comparison.a, comparison.b):
        warn([*side.module.problems, *(side.timeline.problems if side.timeline else ())])
    with progress_line() as progress:
        divergence = first_divergence(x, y, progress) if x and y else None
        slowdown = slowdown_of(comparison)

    if as_json:
        print_json(_document(comparison, divergence) | {"slowdown": slowdown and _gains(slowdown)})
    else:
        say(f"--- {paths[0] if is_git else a} ({changes.before.name})")
        say(f"+++ {paths[0] if is_git else b} ({changes.after.name})")
        if slowdown:
            _print_slowdown(slowdown)
        print_summary(changes)
        _print_compilations(comparison, divergence)
        # Two runs may differ in thousands of lines, which would push the answer off the screen.
        if not summary and (not slowdown or unified is not None) and (changes or changes.reordered):
            say()
            print_lines(changes, context=context, metadata=metadata, unified=unified, width=width)
    # Git takes any other status than 0 from an external diff for a crash.
    ctx.exit(1 if changes and not is_git else 0)


def _side(path: str) -> Comparable:
    """Git stands the null device in for a file that was added or deleted."""
    return Module("nothing", "hlo", {"": Computation("", (), footer="")}) if path == os.devnull else path


def _print_slowdown(slowdown: Slowdown) -> None:
    say(f"{slowdown.headline}\n")
    for table in tables_of(slowdown):
        print_tree(table, "")
    say("\n".join([*slowdown.notes, ""]))


def _gains(slowdown: Slowdown) -> dict[str, object]:
    lists = {
        name: [
            dataclasses.asdict(each) | {"source": each.source and str(each.source)}
            for each in getattr(slowdown, name)
        ]
        for name in ("functions", "lines", "kernels")
    }
    return {"headline": slowdown.headline, **lists, "notes": slowdown.notes}


def _print_compilations(comparison: Comparison, divergence: Divergence | None) -> None:
    if divergence:
        say(view.parting(comparison, divergence).text)
    for option in view.options(comparison) or ():
        say(f"Option {option.name}: {option.before} → {option.after}")
    others = list(view.other_modules(comparison))
    for pair in others:
        if pair.differs:
            say(f"Module {pair.after or pair.before}: {pair.headline}")
    if same := sum(not pair.differs for pair in others):
        say(f"No difference in {count(same, 'other module')}.")
    if comparison.changes:
        say()
        rows = ((t.name, t.before_text, t.after_text, t.change, t.basis) for t in view.totals(comparison))
        print_table(("", "before", "after", "change", ""), rows, "<>>><")


def _document(comparison: Comparison, divergence: Divergence | None) -> dict[str, object]:
    difference, changes, options = Diff(comparison), comparison.changes, view.options(comparison)
    return {
        "added": difference.added,
        "removed": difference.removed,
        "changed": [
            {
                "before": x.name,
                "after": y.name,
                "fields": [field._asdict() for field in differing_fields(x, y)],
            }
            for x, y in changes.changed
        ],
        "rewired": [names._asdict() for names in difference.rewired],
        "moved": [{"before": x.name, "after": y.name} for x, y in changes.moved],
        "reordered": difference.reordered,
        "header": [field._asdict() for field in changes.header],
        "first_divergence": divergence
        and {"pass": divergence.name, "a": divergence.a.file.name, "b": divergence.b.file.name},
        "options": None if options is None else [dataclasses.asdict(option) for option in options],
        "totals": [
            {"name": total.name, "before": total.before, "after": total.after, "basis": total.basis}
            for total in view.totals(comparison)
        ],
    }

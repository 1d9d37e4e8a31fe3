"""The first screen of the terminal UI, as text."""

import shlex
from collections.abc import Mapping

from hloscope.analysis.timing.profile import Profile
from hloscope.cli.output import print_table, say, warn
from hloscope.cli.tables import print_tree
from hloscope.errors import InputError
from hloscope.records.run import Run, run_of
from hloscope.records.saved.reading import open_contents
from hloscope.units import byte_size, count, seconds
from hloscope.views.inspector import excerpt
from hloscope.views.modules import list_modules
from hloscope.views.performance.cells import line
from hloscope.views.performance.findings import NO_FINDINGS
from hloscope.views.performance.run import (
    functions_table,
    headline_of,
    recompilations_of,
    run_table,
    share_of,
)
from hloscope_tui.model.compilation import Compilation
from hloscope_tui.model.workspace import OpenPath, OpenPaths

_MAX_MODULES, _MAX_FUNCTIONS, _MAX_BRANCHES, _MAX_CODE = 12, 8, 5, 80
_SHORT_CALL = 0.001
_DISPATCH = "Most of a call goes to starting it. Make fewer and larger calls, as with `lax.scan` or `vmap`."


def print_summary(workspace: OpenPaths) -> None:
    side, compilation = workspace.sides[0], workspace.first
    timeline, history = compilation.timeline, compilation.history
    module, problems = history.module(compilation.final), history.problems(compilation.final)
    if module is None and sum(map(len, side.timelines)) == 1:
        raise InputError(problems[0].file, problems[0].line, problems[0].cause)
    warn([*timeline.problems, *problems])
    if run := run_of(timeline):
        print_run(run)
    elif len(side.timelines) > 1:
        _print_modules(side)
    sizes = [count(len(timeline), "snapshot")]
    sizes += (
        [count(len(module.computations), "computation"), count(module.size, "instruction")] if module else []
    )
    say(f"{timeline.name}: {', '.join(sizes)}")
    if module:
        _print_overview(compilation)
    commands = "passes, profile and lint" if timeline.at("pass") else "stats, profile and lint"
    say(f"\nIn a terminal, `hloscope {shlex.quote(side.path)}` browses it. For more, see {commands}.")


def print_run(run: Run) -> None:
    """Prints where the time of a script went."""
    say(f"{headline_of(run)}\n")
    time, functions = run_table(run).trimmed(), functions_table(run).head(_MAX_FUNCTIONS).trimmed(True)
    print_tree(time, "", lambda _: True, _MAX_BRANCHES)
    if functions.rows:
        print_tree(functions, "")
    for note in (notes := [*recompilations_of(run)[:_MAX_BRANCHES], *run.notes]):
        say(note)
    if notes:
        say()


def print_measured(path: str, *, hints_at_tuning: bool) -> None:
    """Prints a measured run with its costliest lines. It needs no analysis, which would take seconds."""
    held = open_contents(path)
    if (run := run_of(held.timeline)) is None or held.profile is None:
        print_summary(OpenPaths([path]))
        return
    print_run(run)
    profile, first = held.profile, held.profile.lines[0]
    name, share = line(first.source).text or first.instructions[0], share_of(first, profile)
    say(f"{profile.module}: {name} takes {share:.0%} of the measured time.\n")
    _print_lines(profile, held.sources)
    if profile.wall_seconds < min(_SHORT_CALL, 2 * profile.unaccounted_seconds):
        say(_DISPATCH)
    for note in profile.notes:
        say(note)
    fix = " For a fix, use `run --tune`." * hints_at_tuning
    say(f"For more, see `hloscope profile {shlex.quote(path)}`, and `lint`.{fix}")


def _print_lines(profile: Profile, sources: Mapping[str, str]) -> None:
    rows = (
        (
            line(each.source).text or each.instructions[0],
            seconds(each.seconds),
            f"{share_of(each, profile):.1%}",
            "".join(excerpt(each.source, sources, 0).lines).strip()[:_MAX_CODE] if each.source else "",
        )
        for each in profile.lines[:_MAX_BRANCHES]
        if each.seconds
    )
    print_table(("Line", "A call", "Share", ""), rows, "<>><")
    say()


def _print_modules(side: OpenPath) -> None:
    modules = list_modules(side.timelines)
    rows = [(each.name, f"{len(each.compilations):,}", byte_size(each.size)) for each in modules]
    print_table(("Module", "Compilations", "Size"), rows[:_MAX_MODULES], "<>>")
    say(f"… and {count(len(rows) - _MAX_MODULES, 'smaller module')}\n" if rows[_MAX_MODULES:] else "")


def _print_overview(compilation: Compilation) -> None:
    compilation.study.find()
    overview = compilation.study.performance.overview
    say(f"{overview.headline}\n")
    if compilation.profile:
        _print_lines(compilation.profile, compilation.sources)
    print_table(
        ("Figure", "Value", "Basis"),
        ((each.label, each.value, each.basis) for each in overview.figures),
        "<><",
    )
    say()
    for finding in overview.findings:
        say(f"{finding.severity}: {finding.message}{f' ({finding.source})' if finding.source else ''}")
    if more := overview.finding_count - len(overview.findings):
        say(f"… and {count(more, 'more finding')}")
    if not overview.findings:
        say(NO_FINDINGS)

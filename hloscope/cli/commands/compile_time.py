"""`hloscope compile-time`: where the wait for a program's first call goes."""

import click

from hloscope import units
from hloscope.analysis.compiling.times import Part
from hloscope.cli.options import json_option, module_option
from hloscope.cli.output import print_json, print_table, say
from hloscope.cli.progress import progress_line
from hloscope.cli.scripts import arguments_option
from hloscope.cli.subjects import open_subject, subject_argument
from hloscope.views.performance.findings import finding_view

_BAR = 20


@click.command("compile-time")
@subject_argument
@arguments_option
@click.option("--top", type=click.IntRange(min=1), default=8, show_default=True, help="Rows of each table.")
@module_option
@json_option
def command(subject: str, maker: str, top: int, module: str | None, as_json: bool) -> None:
    """Show why a program is slow to compile: by stage, by pass, by line and by name scope.

    It is compiled again, with no cache and no dump, and is never run. A dump has no Python, so its tracing
    and lowering are unknown. To cut the wait, use `hloscope tune --objective compile`.

    \b
      hloscope compile-time model.py:train_step
      hloscope compile-time /tmp/dump --json
    """
    session = open_subject(subject, maker, module, keeps_saved=True)
    with progress_line() as progress:
        times = session.compile_time(progress=progress)
    findings = [finding_view(each) for each in session.findings() if each.cost.is_compiling]
    if as_json:
        lists = {
            key: list(map(_record, getattr(times, key))) for key in ("stages", "passes", "lines", "scopes")
        }
        found = [
            {key: getattr(e, key) for key in ("rule", "source", "message", "advice", "fix")} for e in findings
        ]
        found = [each | {"source": each["source"] and str(each["source"])} for each in found]
        totals = {"module": session.timeline.name, "seconds": times.seconds, "notes": times.notes}
        print_json(totals | lists | {"findings": found})
        return
    say(times.headline)
    for title, parts in times.sections.items():
        say()
        rows = (
            [e.name, units.seconds(e.seconds), f"{e.share:.0%}", "█" * round(e.share * _BAR)]
            for e in parts[:top]
        )
        print_table([title, "Time", "Share", ""], rows, "<>><")
    for each in findings:
        say(f"\n{each.source or each.rule}: {each.message}\n  {each.advice}")


def _record(part: Part) -> dict[str, object]:
    figures = {"name": part.name, "seconds": part.seconds, "share": part.share, "basis": part.basis}
    stages = {each.name: each.seconds for each in part.children}
    return figures | {"source": part.source and str(part.source)} | ({"stages": stages} if stages else {})

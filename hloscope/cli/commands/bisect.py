"""`hloscope bisect`: the pass that changes a result, or makes a program slow."""

import click

from hloscope import units
from hloscope.cli.options import json_option, module_option
from hloscope.cli.output import print_json, print_table, say
from hloscope.cli.progress import progress_line
from hloscope.cli.replaying import replay_of, replay_options
from hloscope.cli.scripts import arguments_option
from hloscope.cli.subjects import open_subject, subject_argument
from hloscope.cli.trials import outcome_as_json
from hloscope.tuning.bisection import Bisection, Probe, Question

_MAX_CAUSE = 100


@click.command("bisect")
@subject_argument
@click.option("--result", is_flag=True, help="Look only for a pass that changes the result.")
@click.option("--time", is_flag=True, help="Look only for a pass that makes the program slow.")
@arguments_option
@replay_options
@module_option
@json_option
def command(
    subject: str,
    result: bool,
    time: bool,
    maker: str,
    inputs: str | None,
    timeout: float,
    memory: float | None,
    module: str | None,
    as_json: bool,
) -> None:
    """Find the pass that changes a result, or makes a program slow.

    PATH is a dump, a saved session, or a file of StableHLO or of HLO from before XLA's passes.
    The program is compiled on this machine without each pass in turn. It runs on --inputs, or else on the
    function's own arguments, or else on generated ones.
    The exit status is 0 whatever is found.
    """
    what: Question | None = None if result == time else "result" if result else "time"
    session = open_subject(subject, maker, module, replay_of(inputs, timeout, memory))
    timeline = session.timeline
    with progress_line() as progress:
        found = session.bisect(what, inputs, progress=progress)
    if as_json:
        print_json({"module": timeline.name, **_as_json(found)})
        return
    rows = [(each.name, *_cells(each)) for each in found.probes]
    rows += [(name, "not tried", reason) for name, reason in found.skipped.items()]
    print_table(("Without", "Verdict", ""), rows, "<<<")
    say()
    for note in found.notes:
        say(note)
    say()
    for line in found.conclusion():
        say(line)


def _cells(probe: Probe) -> tuple[str, str]:
    outcome = probe.outcome
    if outcome.timing:
        low, high = map(units.ratio, outcome.timing.interval)
        return outcome.verdict, f"{units.ratio(outcome.speedup)} ({low} to {high}), measured"
    cause = outcome.failure.partition("\n")[0] or "XLA compiled the same module"
    cause = cause if len(cause) <= _MAX_CAUSE else f"{cause[:_MAX_CAUSE]}…"
    # Either side may be the one at fault.
    return "other result" if outcome.verdict == "wrong" else outcome.verdict, cause


def _as_json(found: Bisection) -> dict[str, object]:
    culprit = found.culprit
    return {
        "pass": culprit and culprit.name,
        "blamed_for": culprit and culprit.blamed_for,
        "passes": [
            {"name": each.name, "blamed_for": each.blamed_for, **outcome_as_json(each.outcome)}
            for each in found.probes
        ],
        "inputs": found.inputs,
        "skipped": found.skipped,
        "notes": found.notes,
    }

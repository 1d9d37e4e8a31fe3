"""`hloscope replay`: runs a module from a dump, changes it and times it."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from hloscope import units
from hloscope.cli.options import json_option, module_option
from hloscope.cli.output import print_json, warn
from hloscope.cli.progress import progress_line
from hloscope.cli.trials import change_options, changes_of, outcome_as_json, print_rows, print_trial
from hloscope.errors import InputError
from hloscope.experiment.replay.guard import Limits
from hloscope.experiment.replay.trials import replay
from hloscope.formats.paths import choose_timeline, open_path

_Command = TypeVar("_Command", bound=Callable[..., Any])

_POSITIVE = click.FloatRange(0, 1e6, min_open=True)


def limit_options(command: _Command) -> _Command:
    timeout = click.option(
        "--timeout",
        type=_POSITIVE,
        default=Limits().seconds,
        metavar="SECONDS",
        help="For one trial. The default is 600.",
    )
    memory = click.option(
        "--memory",
        type=_POSITIVE,
        metavar="GB",
        help="For XLA. The default is three quarters of the machine's.",
    )
    return timeout(memory(command))


def limits_of(timeout: float, memory: float | None) -> Limits:
    return Limits(timeout) if memory is None else Limits(timeout, int(memory * 1e9))


@click.command("replay")
@click.argument("path")
@change_options
@click.option("--compiled", is_flag=True, help="Run the compiled module as it is written, with no passes.")
@limit_options
@module_option
@json_option
def command(
    path: str,
    edit: str | None,
    rewrites: tuple[str, ...],
    options: tuple[str, ...],
    recipe: str | None,
    compiled: bool,
    timeout: float,
    memory: float | None,
    module: str | None,
    as_json: bool,
) -> None:
    """Run a module without its Python, change it, and time it.

    PATH is a dump, a saved session, or a file of HLO or StableHLO. It runs on this machine, on
    generated inputs. A change is checked against the original, and timed in turns with it. The exit status
    is 0 whatever the verdict.

    \b
      hloscope replay dump/ --option xla_disable_hlo_passes=fusion
      hloscope replay dump/ --rewrite unroll-loop@decoder,factor=4
      hloscope replay fusion.hlo --edit changed.hlo
    """
    changes = changes_of(edit, recipe, rewrites, options)
    timeline = choose_timeline(open_path(path), module)
    warn(timeline.problems)
    with progress_line() as progress:
        result = replay(timeline, changes, progress, limits_of(timeout, memory), compiled=compiled)
    outcome = result.trial._outcome
    if not changes and outcome.failure:
        raise InputError(path, None, f"it cannot be replayed: {outcome.failure}")
    if as_json:
        print_json({"module": timeline.name, "seconds": result.seconds, **outcome_as_json(outcome)})
        return
    print_rows([("module", timeline.name)])
    if changes:
        print_trial(result.trial, edit)
        return
    print_rows(
        [
            ("time", f"{units.seconds(result.seconds)} a call, measured"),
            ("peak memory", f"{units.byte_size(outcome.peak_bytes)}, as XLA plans it"),
            ("compile time", units.seconds(outcome.compile_seconds)),
            *(("note", note) for note in outcome.notes),
        ]
    )

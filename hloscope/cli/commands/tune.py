"""`hloscope tune`: finds the fix for a slow function, and writes it as a patch and as a recipe."""

import re

import click

from hloscope.atomic import write_atomically
from hloscope.cli.options import json_option, module_option, refuse_options
from hloscope.cli.output import print_json, say
from hloscope.cli.patches import make_patch, patch_as_json, print_patch, write_patch
from hloscope.cli.progress import progress_line
from hloscope.cli.replaying import replay_of, replay_options
from hloscope.cli.scripts import arguments_option, check_option, defined_beside, names_function
from hloscope.cli.searching import Search, search_options
from hloscope.cli.subjects import open_subject, subject_argument
from hloscope.cli.trials import outcome_as_json, print_curve, print_rows, search_as_json
from hloscope.errors import HloscopeError
from hloscope.trial import Trial, outcome_of


@click.command("tune")
@subject_argument
@arguments_option
@search_options
@check_option
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="The default is FUNCTION.recipe.json, or MODULE.tuned.mlir for a PATH.",
)
@click.option("--no-patch", is_flag=True, help="Write only the recipe, which saves a few trials.")
@replay_options
@module_option
@json_option
def command(
    subject: str,
    maker: str,
    search: Search,
    check: str | None,
    output: str | None,
    no_patch: bool,
    inputs: str | None,
    timeout: float,
    memory: float | None,
    module: str | None,
    as_json: bool,
) -> None:
    """Search for a faster form of a function, or of a module that has no Python.

    The winner for a function is written as a recipe, and beside that as a patch of your Python, for `git
    apply`. Your own files are not changed. PATH is a dump, or a file of StableHLO or HLO, and its winner is
    written as StableHLO, or as a recipe if -o names a .json file. Where nothing pays, a file is written only
    if -o asks for one. Ctrl-C ends the search with the best so far.

    \b
      hloscope tune model.py:train_step --args make_args
      hloscope tune model.py:train_step --budget 300 --allow bit-exact
      hloscope tune model.py:train_step --fit 4GB --donate params --donate opt_state
      hloscope tune model.py:train_step --objective compile
      hloscope tune exported.mlir --inputs batch.npz -o faster.mlir
    """
    if is_function := names_function(subject):
        refuse_options("inputs", cause="is for a dump, and not for a function")
        refuse_options("memory", cause="caps the replay of a dump. For a limit on the peak, use --fit")
    session = open_subject(subject, maker, module, replay_of(inputs, timeout, memory))
    name = subject.rpartition(":")[2] if is_function else re.sub(r"\W", "_", session.timeline.name)
    with progress_line(when_piped=True) as progress:
        trial = search.run(session, defined_beside(subject, check), progress)
    outcome = outcome_of(trial)
    if not as_json:
        print_rows(outcome.rows(with_curve=False))
        print_curve(outcome)
    recipe = stablehlo = None
    if outcome.changes or output:
        is_recipe = is_function or (output or "").endswith(".json")
        stablehlo = None if is_recipe else _write_stablehlo(trial, output or f"{name}.tuned.mlir")
        if not stablehlo:
            trial.recipe.save(recipe := output if is_recipe and output else f"{name}.recipe.json")
    patch = make_patch(trial) if is_function and outcome.changes and not no_patch else None
    file = write_patch(patch, re.sub(r"(\.recipe)?\.json$", "", str(recipe)) + ".patch") if patch else None
    if as_json:
        files = {"recipe": recipe, "stablehlo": stablehlo} | patch_as_json(patch, file)
        print_json(outcome_as_json(outcome) | search_as_json(outcome) | files)
    elif not outcome.changes:
        say("\nIt fits as it is." if outcome.fits else "\nNo change paid.")
    elif patch:
        print_patch(patch, file, recipe)
    elif is_function:
        say(f"\nTo use it: {name} = hloscope.Recipe.load({recipe!r})({name})")
    else:
        say(f"\nThe winner is in {stablehlo or recipe}.")


def _write_stablehlo(trial: Trial, path: str) -> str | None:
    """Returns the path, or None after a warning if the trial has no StableHLO to write."""
    try:
        text = trial.stablehlo
    except HloscopeError as error:
        click.echo(f"warning: {error} Its recipe is written instead.", err=True)
        return None
    write_atomically(path, text.encode())
    return path

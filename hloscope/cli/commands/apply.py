"""`hloscope apply`: one trial of a Python function."""

import click

from hloscope.cli.options import json_option
from hloscope.cli.output import print_json
from hloscope.cli.patches import make_patch, patch_as_json, print_patch, write_patch
from hloscope.cli.progress import progress_line
from hloscope.cli.scripts import (
    arguments_option,
    capture_named,
    check_option,
    defined_beside,
    function_argument,
)
from hloscope.cli.trials import change_options, changes_of, outcome_as_json, print_trial
from hloscope.errors import HloscopeError
from hloscope.rewrites.rule import SAFE
from hloscope.trial import outcome_of


@click.command("apply")
@function_argument
@arguments_option
@change_options
@click.option(
    "--compare", "version", metavar="NAME", help="Your own version of the function, in the same file."
)
@check_option
@click.option("--target", metavar="NAME", help="Compile for this device and check here, with no timing.")
@click.option("-o", "--output", metavar="FILE", help="Write the changes as a recipe, unless they are wrong.")
@click.option("--patch", "patch_file", metavar="FILE", help="Write the changes as a patch of your Python.")
@json_option
def command(
    function: str,
    maker: str,
    recipe: str | None,
    rewrites: tuple[str, ...],
    options: tuple[str, ...],
    edit: str | None,
    donate: tuple[str, ...],
    allow: str | None,
    version: str | None,
    check: str | None,
    target: str | None,
    output: str | None,
    patch_file: str | None,
    as_json: bool,
) -> None:
    """Change a function, check it, and time it on the attached device.

    The exit status is 0 whatever the verdict.

    \b
      hloscope apply model.py:f --rewrite irfft-as-gather --target tpu:v5e -o f.recipe.json
      hloscope apply model.py:f --recipe f.recipe.json
      hloscope apply model.py:f --rewrite reorder-dots --patch f.patch
      hloscope apply model.py:f --compare faster_f --check same_tokens
    """
    changes = changes_of(edit, recipe, rewrites, options, donate)
    if bool(changes) == bool(version):
        raise HloscopeError(
            "Name a change, with --recipe, --rewrite, --option, --edit or --donate, or else use --compare."
        )
    session, test = capture_named(function, maker), defined_beside(function, check)
    with progress_line() as progress:
        session = session.for_target(target, progress=progress) if target else session
        if version:
            trial = session.compare(
                defined_beside(function, version), allow=allow or SAFE, check=test, progress=progress
            )
        else:
            trial = session.apply(*changes, allow=allow or "bit-exact", check=test, progress=progress)
    if not as_json:
        print_trial(trial, edit)
    if output and trial.verdict not in ("wrong", "failed"):
        trial.recipe.save(output)
    patch = make_patch(trial) if patch_file else None
    file = write_patch(patch, patch_file) if patch and patch_file else None
    if as_json:
        print_json(outcome_as_json(outcome_of(trial)) | patch_as_json(patch, file))
    elif patch:
        print_patch(patch, file)

"""What the commands that offer a patch share: making it, writing it to a file, and printing it."""

import contextlib
import math
import shlex
import sys

import click

from hloscope.atomic import write_atomically
from hloscope.cli.output import say
from hloscope.cli.progress import progress_line
from hloscope.records.patch import Patch
from hloscope.trial import Trial
from hloscope.views.trials import as_recipe

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def make_patch(trial: Trial) -> Patch:
    """Makes a trial's patch, with progress. Ctrl-C gives up the patch, and not the trial.

    What the function prints goes to standard error, so that it stays out of the JSON.
    """
    try:
        with progress_line(when_piped=True) as progress, contextlib.redirect_stdout(sys.stderr):
            return trial.make_patch(progress=progress)
    except KeyboardInterrupt:
        return Patch(reason="It was interrupted.", fallback=as_recipe(trial.recipe.changes))


def write_patch(patch: Patch, path: str) -> str | None:
    """Returns the path, or None if there is no diff to write."""
    if patch.diff is None:
        return None
    write_atomically(path, patch.diff.encode(errors="surrogateescape"))
    return path


def print_patch(patch: Patch, file: str | None, recipe: str | None = None) -> None:
    """Prints a patch and how to use it. `file` and `recipe` are where those two were written."""
    say()
    for line in repr(patch).split("\n"):
        click.secho(line, fg=_COLOURS.get(line[:1]))
    if patch.fallback and recipe:
        say(f"\nThe recipe is in {recipe} too, for hloscope.Recipe.load.")
    if file:
        say(f"\nTo use it: git apply {'--unsafe-paths ' * patch.is_outside}{shlex.quote(file)}")


def patch_as_json(patch: Patch | None, file: str | None = None) -> dict[str, object]:
    """Returns the JSON fields of a patch. Each is null where no patch was asked for."""
    result = patch and {
        "reason": patch.reason or None,
        "fallback": patch.fallback or None,
        "speedup": patch.speedup,
        "interval": patch.interval,
        "error": patch.error if patch.error is not None and math.isfinite(patch.error) else None,
        "peak_bytes": patch.peak_bytes,
        "kept": patch.kept,
        "notes": patch.notes,
    }
    return {"patch": patch and patch.diff, "patch_file": file, "patch_result": result}

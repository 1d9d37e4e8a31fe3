"""What the commands that make a trial share: the options that name its changes, and how it is printed."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import click

from hloscope.changes.change import Change
from hloscope.changes.donate import Donate, donated_in
from hloscope.changes.edit import Edit
from hloscope.changes.options import Options
from hloscope.changes.recipe import Recipe
from hloscope.changes.rewrite import Rewrite
from hloscope.changes.settings import parse_settings
from hloscope.cli.diff_text import print_summary
from hloscope.cli.output import print_table, say
from hloscope.compare.diff import comparison_of
from hloscope.errors import InputError
from hloscope.formats.files import list_path
from hloscope.formats.pasted.characters import decode, plain_characters
from hloscope.records.outcome import Outcome
from hloscope.rewrites.rule import describe_exactness
from hloscope.trial import Trial, outcome_of
from hloscope.views.trials import curve_of

_CHANGE_OPTIONS = (
    click.option("--recipe", metavar="FILE", help="A saved recipe to apply."),
    click.option(
        "--rewrite", "rewrites", multiple=True, metavar="NAME[@SITE][,KEY=VALUE]", help="A rewrite."
    ),
    click.option("--option", "options", multiple=True, metavar="NAME=VALUE", help="An option for XLA."),
    click.option("--edit", metavar="FILE", help="The whole text of the module, as you changed it."),
    click.option(
        "--donate", multiple=True, metavar="ARGUMENT", help="An argument to donate, by name or position."
    ),
    click.option(
        "--allow", metavar="KINDS", help='What your own change may assume, such as "reassociates floats".'
    ),
)


def change_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_CHANGE_OPTIONS):
        command = option(command)
    return command


def changes_of(
    edit: str | None,
    recipe: str | None,
    rewrites: Sequence[str],
    options: Sequence[str],
    donate: Sequence[str],
) -> list[Change | Recipe]:
    changes: list[Change | Recipe] = [Edit(_text_of(edit))] if edit else []
    changes += [Recipe.load(recipe)] if recipe else []
    changes += [Donate(*donated_in(donate))] if donate else []
    return [*changes, *map(_rewrite, rewrites), *(Options(**parse_settings([each])) for each in options)]


def outcome_as_json(outcome: Outcome) -> dict[str, object]:
    error = outcome.check.error if outcome.check else None
    return {
        "changes": list(map(repr, outcome.changes)),
        "verdict": outcome.verdict,
        "speedup": outcome.speedup,
        "interval": outcome.timing and outcome.timing.interval,
        "error": error if error is not None and math.isfinite(error) else None,
        "exactness": describe_exactness(outcome.exactness),
        "failure": outcome.failure or None,
        "failure_line": outcome.failure_line,
        "compile_seconds": outcome.compile_seconds,
        "first_call": outcome.first_call and dataclasses.asdict(outcome.first_call),
        "break_even": outcome.break_even,
        "peak_bytes": outcome.peak_bytes,
        "peak_basis": outcome.peak_basis,
        "checked_on": outcome.check.inputs if outcome.check else (),
        "notes": outcome.notes,
    }


def search_as_json(outcome: Outcome) -> dict[str, object]:
    """Returns what a search adds to a trial."""
    figures = ("peak_bytes", "basis", "seconds", "estimated_slowdown")
    return {
        "tried": [{"change": change, "result": result} for change, result in outcome.tried],
        "memory_limit": outcome.memory_limit,
        "fits": outcome.fits,
        "curve": [
            {"changes": [each.to_json() for each in point.changes]}
            | {key: getattr(point, key) for key in figures}
            for point in outcome.curve
        ],
    }


def print_curve(outcome: Outcome) -> None:
    if curve := curve_of(outcome):
        say()
        rows = ([each.peak, each.time, "taken" * each.is_taken, each.title] for each in curve)
        print_table(["Peak", "Time", "", "Changes"], rows, ">><<")


def print_rows(rows: Sequence[tuple[str, str]]) -> None:
    for label, text in rows:
        say(f"{label:14}{text}")


def print_trial(trial: Trial, edit: str | None = None) -> None:
    """`edit` is the file that its edit came from."""
    print_rows(
        [
            (label, text.replace("the edit:", f"{edit}:") if edit else text)
            for label, text in outcome_of(trial).rows()
        ]
    )
    if difference := trial.diff:
        say()
        print_summary(comparison_of(difference).changes)


def _text_of(path: str) -> str:
    listing = list_path(Path(path))
    if listing.is_folder:
        raise InputError(path, None, "an edit is one file, with the whole text of the module")
    return plain_characters(decode(listing.files[0].read()))


def _rewrite(text: str) -> Rewrite:
    head, *settings = text.split(",")
    name, _, at = head.partition("@")
    keywords = parse_settings(settings)
    return Rewrite(name, keywords.pop("at", at or None), **keywords)

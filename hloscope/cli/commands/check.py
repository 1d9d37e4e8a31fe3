"""`hloscope check`: fails a change that makes a program grow past its baseline."""

import dataclasses
import html
import importlib.metadata
import math
import re
from collections.abc import Iterator, Sequence

import click

from hloscope import units
from hloscope.analysis.program import AnalysedProgram
from hloscope.atomic import expanded
from hloscope.cli.options import json_option, module_option
from hloscope.cli.output import print_json, print_table, say
from hloscope.cli.progress import progress_line
from hloscope.cli.scripts import arguments_option, names_function
from hloscope.cli.subjects import open_subject, subject_argument
from hloscope.errors import InputError
from hloscope.records.baseline import Amount, Baseline, Measure, read_baseline, write_baseline
from hloscope.views.growth import MEASURES, Growth, baseline_of, growth_of

_NAMES: dict[str, Measure] = {
    "memory": "peak_bytes",
    "flops": "flops",
    "collectives": "collective_bytes",
    "warnings": "warnings",
}
_DEFAULT_PERCENT = 2
_TOLERANCE = re.compile(rf"(?:({'|'.join(_NAMES)})=)?(\d{{1,9}}(?:\.\d+)?)(%?)")
_MARKUP = re.compile(r"[\\`*\[\]|~@$!\n]|(?<![^\W_])_|_(?![^\W_])")
"""An underscore inside a word marks nothing."""
_HEADER = ("Figure", "Baseline", "Now", "Change", "")


@click.command("check")
@subject_argument
@click.option("--baseline", "path", required=True, metavar="FILE", help="The figures to keep to.")
@click.option("--update", is_flag=True, help="Write the baseline, in place of checking against it.")
@click.option(
    "--tolerance",
    "tolerances",
    multiple=True,
    metavar="[NAME=]N%",
    help=f"The growth that passes, for all or for one of {', '.join(_NAMES)}. The default is "
    f"{_DEFAULT_PERCENT}%, and no more warnings. warnings=N allows N more.",
)
@click.option("--target", metavar="NAME", help="A device that need not be here, such as tpu:v5e or gpu:h100.")
@click.option("--markdown", is_flag=True, help="Print Markdown, for the summary of a CI job.")
@arguments_option
@module_option
@json_option
@click.pass_context
def command(
    ctx: click.Context,
    subject: str,
    path: str,
    update: bool,
    tolerances: tuple[str, ...],
    target: str | None,
    markdown: bool,
    maker: str,
    module: str | None,
    as_json: bool,
) -> None:
    """Fail if the peak memory, flops, collective bytes or warnings have grown.

    It compiles the function and does not run it, so a busy machine gives the same figures. The exit status
    is 1 where one has grown past its tolerance, and else 0.

    \b
      hloscope check model.py:train_step --baseline step.json --update
      hloscope check model.py:train_step --baseline step.json --tolerance memory=10%
      hloscope check model.py:train_step --baseline step.json --markdown >> "$GITHUB_STEP_SUMMARY"
    """
    if markdown and as_json:
        raise click.UsageError("Give --markdown or --json, and not both.")
    limits = _parsed(tolerances)
    # A file that is no baseline is refused before the slow part, and is never written over.
    before = None if update and not _has_content(path) else read_baseline(path)
    session = open_subject(subject, maker, module)
    with progress_line() as progress:
        timeline = (session.for_target(target, progress=progress) if target else session).timeline
        progress("Analysing", None)
        jax = importlib.metadata.version("jax") if names_function(subject) or target else None
        after = baseline_of(AnalysedProgram(timeline), jax, target)
    if before and before.target != after.target and not update:
        cause = f"this baseline is for {before.target}, and the program was compiled for {after.target}"
        raise InputError(path, None, f"{cause}. Give the same --target, or keep a baseline for each")
    before = before or after
    growths = [growth_of(each, before, after, _allowed(each, before, limits)) for each in MEASURES]
    has_failed = not update and any(each.has_failed for each in growths)
    if update:
        write_baseline(path, after)
    notes = list(_notes(before, after, growths, is_update=update))
    verdict = f"Wrote {path}." if update else _verdict(after, growths)
    if as_json:
        figures = {str(each.measure): _as_json(each) for each in growths}
        versions = {"jax": after.jax, "baseline_jax": before.jax, "target": after.target}
        print_json({"module": after.module, "passed": not has_failed, **versions, **figures, "notes": notes})
    else:
        (_print_markdown if markdown else _print_text)(verdict, growths, notes)
    ctx.exit(int(has_failed))


def _has_content(path: str) -> bool:
    return expanded(path).exists() and expanded(path).stat().st_size > 0


def _parsed(tolerances: Sequence[str]) -> dict[Measure, tuple[float, float]]:
    """Returns for each figure the part of itself by which it may grow, and the amount."""
    limits = {each: (0.0 if each == "warnings" else _DEFAULT_PERCENT / 100, 0.0) for each in MEASURES}
    for text in sorted(tolerances, key=lambda each: "=" in each):
        found = _TOLERANCE.fullmatch(text)
        if not found or not (found[3] or found[1] == "warnings" or not float(found[2])):
            examples = "5%, memory=10%, flops=0%, collectives=1% or warnings=2"
            raise click.BadParameter(f"{text!r} is not like {examples}.", param_hint="--tolerance")
        for each in [_NAMES[found[1]]] if found[1] else MEASURES:
            limits[each] = (float(found[2]) / 100, 0) if found[3] else (0, float(found[2]))
    return limits


def _allowed(measure: Measure, before: Baseline, limits: dict[Measure, tuple[float, float]]) -> int:
    total, (part, amount) = getattr(before, measure).total, limits[measure]
    return int(total + math.floor(total * part + amount))


def _verdict(after: Baseline, growths: Sequence[Growth]) -> str:
    grown = [MEASURES[each.measure][0].lower() for each in growths if each.has_failed]
    return f"{after.module} " + (f"has grown in {', '.join(grown)}." if grown else "is within its baseline.")


def _notes(before: Baseline, after: Baseline, growths: Sequence[Growth], *, is_update: bool) -> Iterator[str]:
    if before.jax != after.jax and before.jax and after.jax:
        yield f"The baseline is from jax {before.jax}, and this is jax {after.jax}. That may move a figure."
    if before.module != after.module:
        yield f"The baseline is of {before.module}."
    if not all(each.after.is_complete for each in growths):
        yield "A figure with ≥ leaves out what cannot be known, such as the trips of a loop."
    if not is_update and any(each.has_failed for each in growths):
        yield "If the growth is meant, run the same command with --update, and commit the file."
    elif not is_update and any(each.after.total < 2 * each.before.total - each.allowed for each in growths):
        yield "It has shrunk. To keep the gain, run the same command with --update."
    yield "Flops and collective bytes are estimated. The peak is XLA's plan, with an estimate for libraries."


def _row(growth: Growth) -> tuple[str, ...]:
    title, spell = MEASURES[growth.measure]

    def spelled(amount: Amount) -> str:
        return "≥ " * (not amount.is_complete) + spell(amount.total)

    old, gap = growth.before.total, growth.after.total - growth.before.total
    size = f"{abs(gap) / old:.1%}" if old and growth.measure != "warnings" else spell(abs(gap))
    change = ("+" if gap > 0 else "−") + size if gap else ""
    change = (
        units.ratio(growth.after.total / old) if gap > old > 0 and growth.measure != "warnings" else change
    )
    verdict = f"past {spell(growth.allowed)}" if growth.has_failed else ""
    return title, spelled(growth.before), spelled(growth.after), change, verdict


def _lines(growths: Sequence[Growth]) -> Iterator[tuple[str, list[tuple[str, ...]]]]:
    for growth in (each for each in growths if each.has_failed and each.lines):
        title, spell = MEASURES[growth.measure]
        rows: list[tuple[str, ...]] = [
            (g.place, spell(g.before), spell(g.after), g.code) for g in growth.lines
        ]
        yield f"{title} grew at", rows


def _print_text(verdict: str, growths: Sequence[Growth], notes: Sequence[str]) -> None:
    say(f"{verdict}\n")
    print_table(_HEADER, map(_row, growths), "<>>><")
    for title, rows in _lines(growths):
        say()
        print_table((title, "Baseline", "Now", ""), rows, "<>><")
    say("\n".join(["", *notes]))


def _print_markdown(verdict: str, growths: Sequence[Growth], notes: Sequence[str]) -> None:
    def table(header: Sequence[str], align: str, rows: Sequence[Sequence[str]]) -> None:
        rule = ["--:" if side == ">" else ":--" for side in align]
        say("".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows)))

    say(f"### {_escaped(verdict)}\n")
    table(_HEADER, "<>>><", [(*row[:-1], row[-1] and f"**{row[-1]}**") for row in map(_row, growths)])
    for title, rows in _lines(growths):
        cells = [
            (_escaped(place), *amounts, code and f"<code>{_escaped(code)}</code>")
            for place, *amounts, code in rows
        ]
        table((title, "Baseline", "Now", "Code"), "<>><", cells)
    say("\n\n".join(map(_escaped, notes)))


def _escaped(text: str) -> str:
    """The user's code is to stay text, and neither end a cell nor become a link or a mention."""
    return _MARKUP.sub(lambda found: f"&#{ord(found[0])};", html.escape(text, quote=False))


def _as_json(growth: Growth) -> dict[str, object]:
    return {
        "baseline": growth.before.total,
        "now": growth.after.total,
        "allowed": growth.allowed,
        "is_complete": growth.after.is_complete,
        "has_grown": growth.has_failed,
        "lines": list(map(dataclasses.asdict, growth.lines)),
    }

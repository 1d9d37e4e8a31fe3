"""`hloscope numerics`: where a NaN or an error begins."""

from pathlib import Path
from typing import Any

import click

from hloscope.cli.options import json_option, module_option
from hloscope.cli.output import print_json, say
from hloscope.cli.progress import progress_line
from hloscope.cli.replaying import replay_of, replay_options
from hloscope.cli.scripts import arguments_option
from hloscope.cli.subjects import open_subject, subject_argument
from hloscope.records.documents import converter
from hloscope.records.numerics import FINITE, Against, Origin, ranges_text
from hloscope.session import contents_of


@click.command("numerics")
@subject_argument
@click.option(
    "--against",
    type=click.Choice(["float64", "eager"]),
    help="Look for an error against this reference, and not for a NaN.",
)
@click.option(
    "--tolerance",
    type=click.FloatRange(0),
    help="The relative error that is no fault. By default, an output may lose a third of its digits.",
)
@click.option("--save", metavar="FILE", help="Save the session with the answer, to browse it.")
@arguments_option
@replay_options
@module_option
@json_option
def command(
    subject: str,
    against: Against | None,
    tolerance: float | None,
    save: str | None,
    maker: str,
    inputs: str | None,
    timeout: float,
    memory: float | None,
    module: str | None,
    as_json: bool,
) -> None:
    """Find where a NaN, an infinity or an error begins.

    To find a NaN, PATH may be a dump, with --inputs. An error needs the function. A saved session gives the
    answer that it holds. The program's effects do not run. The exit status is 0 whatever is found.

    \b
      hloscope numerics model.py:train_step
      hloscope numerics model.py:train_step --inputs step.npz --json
      hloscope numerics model.py:predict --against float64
    """
    if tolerance is not None and against is None:
        raise click.UsageError("--tolerance goes with --against")
    session = open_subject(subject, maker, module, replay_of(None, timeout, memory), keeps_saved=True)
    found: Origin | None
    with progress_line() as progress:
        if against:
            found = session.find_error(against, inputs, tolerance=tolerance, progress=progress)
        else:
            found = session.find_nan(inputs, progress=progress)
        if save:
            session.save(Path(save), progress=progress)
    accuracy = contents_of(session).numerics.accuracy if against else None
    if as_json:
        document: dict[str, object] = {"module": session.timeline.name, "found": _as_json(found)}
        if accuracy:
            document |= {
                key: _as_json(getattr(accuracy, key)) for key in ("error", "ranges", "gaps", "notes")
            }
        print_json(document)
    elif found or not accuracy:
        say(repr(found) if found else FINITE)
    else:
        lines = [accuracy.headline, *(f"Gap: {each}" for each in accuracy.gaps), *accuracy.notes]
        say("\n\n".join(filter(None, ["\n".join(lines), ranges_text(accuracy.ranges)])))


def _as_json(record: object) -> Any:
    """A source is `file:line`, as in other commands. A float that JSON lacks is a string, such as "nan"."""

    def spelled(value: Any) -> Any:
        if isinstance(value, dict) and value.keys() >= {"file", "line", "function"}:
            return f"{value['file']}:{value['line']}"
        if isinstance(value, dict):
            return {key: spelled(each) for key, each in value.items() if key != "occurrence"}
        return list(map(spelled, value)) if isinstance(value, list | tuple) else value

    return spelled(converter.unstructure(record))

"""`hloscope run`: measures a script with XLA's dumps on, then opens them."""

import contextlib
import dataclasses
import importlib
import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hloscope.cli import inside, stopping
from hloscope.cli.options import UserPath, json_option, refuse_options
from hloscope.cli.output import print_json
from hloscope.cli.progress import progress_line
from hloscope.cli.searching import SEARCH_PARAMETERS, Search, search_options
from hloscope.cli.signals import run_passing_signals
from hloscope.errors import HloscopeError
from hloscope.escaping import printable
from hloscope.formats.dump.measured import RUN_FILE
from hloscope.formats.dump.names import GENERATED_CODE

if TYPE_CHECKING:
    from hloscope.records.run import Run

_DUMP_TO = re.compile(r"""(?:^|\s)--xla_dump_to=(?:"([^"]*)"|'([^']*)'|(\S*))""")
_DUMP_FLAGS = {
    "--xla_dump_hlo_pass_re": ".*",
    "--xla_dump_hlo_as_text": "true",
    "--xla_dump_emitter_re": GENERATED_CODE,
}
_NOTHING = (
    "Nothing was dumped: the script compiled nothing in its own process. For one that starts others, "
    "use --dump-only."
)
_NO_FUNCTION = "Nothing was dumped: the script ran only eager ops. --dump-only dumps those too."


@click.command("run", context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.option(
    "-o",
    "--output",
    type=UserPath(file_okay=False, path_type=Path),
    help="Where to write the dump. The default is --xla_dump_to in XLA_FLAGS, or a new temporary directory.",
)
@click.option(
    "--stop-at-nan",
    is_flag=True,
    help="Stop at the first jitted call whose outputs are not finite, keep its arguments, and say why.",
)
@click.option("--steps", type=click.IntRange(1), help="Stop once a jitted function has been called so often.")
@click.option("--step", metavar="NAME", help="The function that --steps counts. The default is any.")
@click.option(
    "--dump-only", is_flag=True, help="Measure nothing, and dump every pass of every op and function."
)
@click.option("--tune", is_flag=True, help="Then tune the costliest functions, each with the options below.")
@search_options
@json_option
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is a module, as for `python -m`.")
@click.argument("script", type=UserPath())
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[ARG]...")
@click.pass_context
def command(
    ctx: click.Context,
    output: Path | None,
    stop_at_nan: bool,
    steps: int | None,
    step: str | None,
    dump_only: bool,
    tune: bool,
    search: Search,
    as_json: bool,
    is_module: bool,
    script: str,
    arguments: tuple[str, ...],
) -> None:
    """Run a script, say where its time went, and open what it compiled.

    Everything after SCRIPT goes to the script. If it fails or is interrupted, what was measured is still
    shown, and the exit status is the script's. It is 1 where --stop-at-nan stopped it.

    \b
      hloscope run train.py --epochs 1
      hloscope run --steps 50 -o /tmp/run -m project.train
      hloscope run --tune --steps 10 train.py
      hloscope run --tune --fit 4GB --steps 1 train.py
    """
    if not is_module and not os.path.exists(script):  # noqa: PTH110
        raise click.BadParameter(f"{script!r} does not exist. For a module, use -m.", param_hint="SCRIPT")
    if dump_only:
        refuse_options(
            "stop_at_nan", "steps", "tune", cause="needs the calls to be watched, and --dump-only does not"
        )
    if not tune:
        refuse_options(*SEARCH_PARAMETERS, cause="goes with --tune")
    elif stop_at_nan:
        refuse_options("tune", cause="does not go with --stop-at-nan, under which nothing is donated")
    if steps is None:
        refuse_options("step", cause="goes with --steps")
    flags = _users_flags(os.environ)
    directory = _dump_directory(output, flags)
    (directory / RUN_FILE).unlink(missing_ok=True)
    before, added = _modified(directory), _added_flags(directory, flags)
    wanted = dataclasses.asdict(search) if tune else None
    job = inside.Job(script, arguments, is_module, str(directory), added, steps, step, stop_at_nan, wanted)
    plain = [sys.executable, "-m" if is_module else "--", script, *arguments]
    stopped, started = directory / stopping.SESSION, time.time()
    status, was_signalled = run_passing_signals(
        plain if dump_only else job.command_line(), _environment(flags, added), 2 if as_json else None
    )
    # Nothing is printed before the dump is whole, since the terminal may have hung up.
    tuned, run, after = _take_tuned(directory), _finished(directory), _modified(directory)
    has_stopped = stop_at_nan and stopped.exists() and stopped.stat().st_mtime >= started
    if has_stopped:
        _note(f"The step, with its answer, is saved as {stopped}")
    elif status:
        _note(f"{script} failed with status {status}.")
    has_dump = after != before
    if not has_dump:
        _note(_NO_FUNCTION if run and run.eager_calls else _NOTHING)
        (directory / RUN_FILE).unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            directory.rmdir()
    elif before.items() & after.items():
        _note(f"Warning: {directory} also holds files from an earlier run.")
    if has_dump:
        _note(f"The dump is in {directory}\n")
    if as_json:
        tuning = {"tuned": [{k: v for k, v in each.items() if k != "text"} for each in tuned]} if tune else {}
        dump = str(directory) if has_dump else None
        print_json({"directory": dump, "status": status} | _as_json(run, dump) | tuning)
    elif has_dump:
        _show(ctx, run, str(stopped if has_stopped else directory), may_browse=not (was_signalled or tune))
        # The patch of the costliest function comes last, where it is seen first.
        for each in sorted(tuned, key=lambda each: not each.get("patch"))[::-1]:
            click.echo(f"\n{each['text']}", nl=False)
    elif run and run.eager_calls:
        importlib.import_module("hloscope.cli.summary").print_run(run)
    ctx.exit(status or (0 if has_dump or (run and run.eager_calls) else 2))


def _take_tuned(directory: Path) -> list[dict[str, Any]]:
    file = directory / inside.TUNED
    tuned: list[dict[str, Any]] = json.loads(file.read_bytes()) if file.exists() else []
    file.unlink(missing_ok=True)
    return tuned


def _finished(directory: Path) -> "Run | None":
    # It is imported here, as are the views, so that the script starts sooner.
    from hloscope.measuring.finishing import finish

    with progress_line() as progress:
        return finish(directory, progress)


def _show(ctx: click.Context, run: "Run | None", path: str, *, may_browse: bool) -> None:
    from hloscope.cli.commands.browse import command as browse
    from hloscope.cli.commands.browse import is_on_terminal
    from hloscope.cli.summary import print_measured

    browses = may_browse and is_on_terminal()
    if run or not browses:  # It is still on the screen when the user has left the terminal UI.
        print_measured(path, hints_at_tuning=not ctx.params["tune"])
    if browses:
        ctx.invoke(browse, paths=(path,))


def _as_json(run: "Run | None", dump: str | None) -> dict[str, object]:
    from hloscope.records.saved.reading import open_contents
    from hloscope.views.performance.run import run_as_json

    return run_as_json(run, open_contents(dump).profile if dump else None) if run else {}


def _users_flags(environment: Mapping[str, str]) -> str:
    """XLA takes a value that does not start with `-` as the name of a file of flags."""
    flags = environment.get("XLA_FLAGS", "").strip()
    is_file = flags and not flags.startswith("-") and Path(flags).is_file()
    return " ".join(Path(flags).read_text().splitlines()) if is_file else flags


def _dump_directory(output: Path | None, flags: str) -> Path:
    chosen = output or "".join((_DUMP_TO.findall(flags) or [""])[-1])
    directory = Path(chosen if chosen not in ("", "-") else tempfile.mkdtemp(prefix="hloscope-")).absolute()
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise HloscopeError(f"cannot create {directory}: {error.strerror}") from None
    return directory


def _added_flags(directory: Path, flags: str) -> tuple[str, ...]:
    quoted = str(directory).replace("\\", "\\\\").replace('"', '\\"')
    return (
        *(f"{flag}={value}" for flag, value in _DUMP_FLAGS.items() if flag not in flags),
        f'--xla_dump_to="{quoted}"',
    )


def _environment(flags: str, added: tuple[str, ...]) -> dict[str, str]:
    return {
        **os.environ,
        "XLA_FLAGS": " ".join([_DUMP_TO.sub("", flags), *added]).strip(),
        "JAX_ENABLE_COMPILATION_CACHE": "false",  # A hit in the persistent cache runs no pass, so dumps none.
    }


def _modified(directory: Path) -> dict[str, int]:
    return {
        path.name: path.lstat().st_mtime_ns
        for path in directory.iterdir()
        if path.name != RUN_FILE and not path.is_dir()
    }


def _note(text: str) -> None:
    click.echo(printable(text), err=True)

"""`hloscope PATH [PATH]`: the terminal UI, or a summary where there is no terminal."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import click

from hloscope.cli.options import UserPath, module_option
from hloscope.cli.progress import progress_line
from hloscope.cli.targeting import target_option
from hloscope.errors import InputError
from hloscope.formats.collector import collector_paused
from hloscope_tui.model.workspace import OpenPaths

_WAIT_SECONDS = 0.5


@click.command(name="browse")
@click.argument("paths", nargs=-1, required=True, type=UserPath(readable=False), metavar="PATH [PATH]")
@target_option
@module_option
@click.option(
    "--trace",
    type=UserPath(readable=False),
    help="Measured times: an .xplane.pb, or a directory that jax.profiler wrote.",
)
@click.option(
    "--follow", is_flag=True, help="Wait for a job to start its dump, and keep to its newest snapshot."
)
@click.pass_context
def command(
    ctx: click.Context, paths: tuple[str, ...], module: str | None, trace: str | None, follow: bool
) -> None:
    """Browse a dump in the terminal, or two side by side.

    PATH is a dump, a file of HLO or StableHLO, a saved session or a trace. The word `browse` may be left
    out. Press ? for the keys. Where the output is not a terminal, it prints a summary.

    \b
      hloscope /tmp/dump
      hloscope /tmp/dump --trace /tmp/trace
      hloscope before/ after/
    """
    if len(paths) > 2:
        raise click.UsageError(
            f"give one path or two, not {len(paths)}; for a whole dump, give its directory"
        )
    if len(paths) == 2 and (trace or follow):
        raise click.UsageError(f"{'--trace' if trace else '--follow'} goes with one path")
    if not is_on_terminal():
        _summarise(ctx, paths, module, trace)
        return
    if follow:
        _wait_for_dump(paths[0])
    with collector_paused():
        workspace = OpenPaths(paths, module, trace, hurry=True)

        from hloscope_tui.app import Browser
        from hloscope_tui.interpreter import responsive_interpreter

    with _on_the_terminal(0), _on_the_terminal(2), responsive_interpreter():
        browser = Browser(workspace, follow=follow)
        browser.run()
    if browser.return_code:
        ctx.exit(browser.return_code)


def is_on_terminal() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def _summarise(ctx: click.Context, paths: tuple[str, ...], module: str | None, trace: str | None) -> None:
    if len(paths) == 2:
        from hloscope.cli.commands.diff import command as diff

        with contextlib.suppress(click.exceptions.Exit):  # Only `diff` itself answers with its status.
            ctx.invoke(diff, paths=paths, module=module, summary=True)
    else:
        from hloscope.cli.summary import print_summary

        print_summary(OpenPaths(paths, module, trace))


def _wait_for_dump(path: str) -> None:
    with progress_line() as progress:
        while not Path(path).is_file():
            with contextlib.suppress(InputError):
                OpenPaths([path])
                return
            progress(f"Waiting for a dump in {path}", None)
            time.sleep(_WAIT_SECONDS)


@contextlib.contextmanager
def _on_the_terminal(descriptor: int) -> Iterator[None]:
    """Textual reads standard input and draws on standard error, either of which may be redirected."""
    if os.isatty(descriptor):
        yield
        return
    saved = os.dup(descriptor)
    os.dup2(sys.stdout.fileno(), descriptor)
    try:
        yield
    finally:
        os.dup2(saved, descriptor)
        os.close(saved)

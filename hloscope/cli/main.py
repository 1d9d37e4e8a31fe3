"""The entry point: finds the subcommand, and turns errors into messages and exit codes."""

import importlib
import os
import pkgutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hloscope.cli import commands
from hloscope.errors import HloscopeError
from hloscope.escaping import printable

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

DEFAULT_COMMAND = "browse"

_INTERRUPTED, _PIPE_CLOSED = 130, 141
"""As a shell reports SIGINT and SIGPIPE. Click's own status for both, 1, would read as "they differ"."""
_PATH_PARAMETERS = ("path", "paths", "subject", "trace")

EXAMPLES = """\b
Examples:
  hloscope demo                    the whole loop on a built-in program
  hloscope run train.py            measure a script, then open its dump
  hloscope /tmp/dump               browse a dump in the terminal
  hloscope before/ after/          two dumps side by side
  hloscope blame /tmp/dump dot.7   where an instruction came from

\b
Shell completion (or zsh_source, or fish_source):
  eval "$(_HLOSCOPE_COMPLETE=bash_source hloscope)"
"""


class BadInput(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    """Imports only the subcommand that is run. Arguments that name none are paths to browse."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(
            f"{commands.__name__}.{cmd_name.replace('-', '_')}"
        ).command
        for parameter in command.params:
            if parameter.name in _PATH_PARAMETERS and parameter.type is click.STRING:
                parameter.type = click.Path(readable=False)  # So that the shell completes it.
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        named = args[0] in self.list_commands(ctx)
        if not (named or ctx.resilient_parsing or os.path.lexists(args[0])):
            self._refuse_misspelling(ctx, args[0])
        return super().resolve_command(ctx, args if named else [DEFAULT_COMMAND, *args])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> "list[CompletionItem]":
        from click.shell_completion import CompletionItem

        if not (words := super().shell_complete(ctx, incomplete)):
            return [CompletionItem(incomplete, type="file")]
        # Asked for files, bash would drop the commands. So where there are both, we list the files.
        names = (path.name + "/" * path.is_dir() for path in Path().iterdir() if path.name[0] != ".")
        return words + [CompletionItem(name) for name in sorted(names) if name.startswith(incomplete)]

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except HloscopeError as error:
            raise BadInput(printable(str(error))) from None
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)
        except BrokenPipeError:
            # Python flushes on its way out, and would complain of the pipe again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(_PIPE_CLOSED)

    def _refuse_misspelling(self, ctx: click.Context, word: str) -> None:
        import difflib

        if word == "help":
            raise BadInput("there is no command 'help'; did you mean --help?")
        if word.isalpha() and (close := difflib.get_close_matches(word, self.list_commands(ctx), n=1)):
            raise BadInput(f"there is no command, file or directory {word!r}; did you mean {close[0]}?")


@click.group(
    cls=Commands,
    epilog=EXAMPLES,
    subcommand_metavar="PATH [PATH] | COMMAND [ARGS]...",
    context_settings={"help_option_names": ["-h", "--help"], "ignore_unknown_options": True},
)
@click.version_option(package_name="hloscope", prog_name="hloscope")
def main() -> None:
    """See what XLA does to a JAX program, change it, and time the change."""

"""Options that several subcommands share."""

import os
from typing import Any

import click


class UserPath(click.Path):
    """A path that may start with `~`. The shell leaves that alone in quotes, and in `--output=~/dump`."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(os.path.expanduser(value), param, ctx)  # noqa: PTH111


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON for programs.")
module_option = click.option(
    "--module", metavar="NAME", help="The module of a dump, by name or number. The default is the largest."
)
inputs_option = click.option(
    "--inputs",
    metavar="FILE.npz",
    help="The module's arguments, by name or in order. By default they are generated.",
)


def refuse_options(*names: str, cause: str) -> None:
    """Raises a usage error if the command line has an option with one of these parameter names."""
    context = click.get_current_context()
    for each in context.command.params:
        source = context.get_parameter_source(each.name or "")
        if each.name in names and source is click.core.ParameterSource.COMMANDLINE:
            raise click.UsageError(f"{each.opts[-1]} {cause}.")

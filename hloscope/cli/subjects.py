"""Opens what a command works on, which is `FILE.py:FUNCTION` or else a path."""

import click

from hloscope.cli.options import refuse_options
from hloscope.cli.output import warn
from hloscope.cli.replaying import open_session
from hloscope.cli.scripts import capture_named, names_function
from hloscope.records.saved.reading import open_contents
from hloscope.session import Replay, Session

subject_argument = click.argument("subject", metavar="FILE.py:FUNCTION | PATH")


def open_subject(
    subject: str, maker: str, module: str | None, replay: Replay | None = None, *, keeps_saved: bool = False
) -> Session:
    """Captures the function, or opens the path. It refuses an option that is only for the other kind.

    What a saved session measured elsewhere is left behind, unless the command `keeps_saved` answers.
    """
    if names_function(subject):
        refuse_options("module", "memory", cause="is for a dump, and not for a function")
        return capture_named(subject, maker)
    refuse_options("maker", "check", cause="names a Python function, so it needs FILE.py:FUNCTION")
    if not keeps_saved:
        return open_session(subject, module, replay or Replay())
    session = Session(open_contents(subject, module), replay)
    warn(session.timeline.problems)
    return session

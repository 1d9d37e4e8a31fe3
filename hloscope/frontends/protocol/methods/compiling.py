"""Why the program takes long to compile."""

from hloscope.analysis.compiling.times import seconds_by_snapshot
from hloscope.errors import HloscopeError
from hloscope.frontends.protocol.registry import method
from hloscope.frontends.protocol.workspace import Workspace
from hloscope.progress import Progress
from hloscope.session import contents_of


@method
def time_compiling(workspace: Workspace, progress: Progress) -> None:
    if (times := workspace.runnable.compile_time(progress=progress)).seconds is None:
        raise HloscopeError(times.notes[-1])


@method
def pass_seconds(workspace: Workspace) -> list[float | None]:
    """The time of the pass that made each snapshot. It is empty until the compilation has been timed."""
    timeline = workspace.session.timeline
    seconds = seconds_by_snapshot(timeline, contents_of(workspace.session).compiling)
    return [seconds.get(index) for index in range(len(timeline))] if seconds else []

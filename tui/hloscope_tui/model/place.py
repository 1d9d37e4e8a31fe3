"""Where the user is, and where a row leads."""

from collections.abc import Callable
from typing import NamedTuple

from hloscope.ir.module import Module
from hloscope.ir.timeline import Snapshot, Timeline
from hloscope_tui.model.compilation import Compilation

TABS = ("overview", "text", "diff", "findings", "kernels", "fusions", "memory", "trials")
MORE_TABS = (
    "lines",
    "scopes",
    "schedule",
    "collectives",
    "code",
    "numerics",
    "compiling",
    "run",
    "functions",
)
SNAPSHOT_VIEWS = ("text", "diff")
"""The others are about the compiled module."""


class SnapshotRef(NamedTuple):
    """One snapshot of one compilation."""

    compilation: Compilation
    at: int

    @property
    def snapshot(self) -> Snapshot:
        timeline = self.compilation.timeline
        return timeline[min(self.at, len(timeline) - 1)]  # Files may have gone since.

    @property
    def module(self) -> Module:
        """Reads the file, so it is for lanes."""
        return self.snapshot.module


class Selection(NamedTuple):
    spot: SnapshotRef
    name: str


class Location(NamedTuple):
    spot: SnapshotRef
    view: str
    base: SnapshotRef | None = None
    """What the diff is against. None stands for the snapshot before."""
    selection: Selection | None = None
    """What the user last chose, in whichever snapshot, so that it comes back after a pass that lacks it."""


Target = Location | Selection | Timeline | Callable[[], object]
"""A timeline is a module to open. A function is an entry of a menu."""

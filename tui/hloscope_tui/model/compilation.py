"""One compilation, with what has been worked out about it."""

import dataclasses
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hloscope.compare.history import History
from hloscope.ir.timeline import Snapshot, Timeline
from hloscope.records.numerics import NOT_ASKED

if TYPE_CHECKING:
    from hloscope.analysis.timing.profile import Profile
    from hloscope.formats.reports.compiling import CompileTrace
    from hloscope.records.outcome import Outcome
    from hloscope.records.saved.contents import Contents
    from hloscope.session import Session
    from hloscope_tui.model.study import Study


class Compilation:
    def __init__(
        self,
        timeline: Timeline,
        title: str = "",
        siblings: Sequence[Timeline] = (),
        origin: "Compilation | None" = None,
    ) -> None:
        self.history = timeline.remembered(History)
        self.title = title or timeline.name
        self.siblings = siblings
        self.origin = origin or self
        """For a module that a trial compiled, the compilation that was tried."""
        self.profile: Profile | None = None
        self.sources: Mapping[str, str] = {}
        """The Python that a saved session holds, by file name."""
        self.trials: tuple[tuple[Outcome, Snapshot], ...] = ()
        """Each with the module that it was measured against."""
        self.numerics = NOT_ASKED
        self.compiling: CompileTrace | None = None
        self.stablehlo = ""
        """The changed StableHLO of the newest trial that has any."""
        self._study: Study | None = None
        self._lock = threading.Lock()

    @property
    def study(self) -> "Study":
        """For lanes: its imports alone would delay the first screen."""
        from hloscope_tui.model.study import Study

        with self._lock:
            study = self._study
            if study is None or study.timeline is not self.timeline or study.compiling is not self.compiling:
                study = self._study = Study(self._contents(tuple(self.siblings)))
            study.take_in([outcome for outcome, _ in self.trials])
            return study

    def session(self, inputs: Path | None = None) -> "Session":
        """Returns it as the library holds it, to be run, saved or reported."""
        from hloscope.session import Replay, Session

        own = self.timeline  # One that has grown is no longer the one that was listed.
        timelines = tuple(own if each.label == own.label else each for each in self.siblings)
        timelines += () if own in timelines else (own,)
        return Session(self._contents(timelines), Replay(inputs))

    def _contents(self, timelines: tuple[Timeline, ...]) -> "Contents":
        from hloscope.records.saved.contents import Contents

        held = self.timeline, timelines, self.sources, self.profile, self.trials
        return Contents(*held, numerics=self.numerics, compiling=self.compiling)

    @property
    def timeline(self) -> Timeline:
        return self.history.timeline

    @property
    def final(self) -> int:
        return self.timeline.index(self.timeline.final)

    def grow(self, listed: Timeline) -> bool:
        """Takes in a later listing of its files, and keeps what was read of the old. True if any differ."""
        old = self.timeline
        known = {_identity(snapshot): snapshot for snapshot in old}
        snapshots = tuple(known.get(_identity(snapshot), snapshot) for snapshot in listed)
        if (snapshots, listed.problems, _side_sizes(listed)) == (
            old.snapshots,
            old.problems,
            _side_sizes(old),
        ):
            return False
        grown = dataclasses.replace(listed, snapshots=snapshots)
        if snapshots[: len(old)] == old.snapshots:
            self.history.timeline = grown
        else:
            self.history = History(grown)
        return True


def _identity(snapshot: Snapshot) -> tuple[str, int]:
    return snapshot.file.name, snapshot.file.size


def _side_sizes(timeline: Timeline) -> list[int]:
    return [file.size for files in timeline.side_files.values() for file in files]

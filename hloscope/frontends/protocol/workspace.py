"""What one page shows: a session, perhaps a diff, and the views that have been built of them."""

import linecache
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar
from weakref import WeakValueDictionary

from hloscope.analysis.compiling.repeats import PythonText
from hloscope.analysis.timing.profile import Profile
from hloscope.changes.sites import find_sites
from hloscope.compare.diff import Comparison, Diff, Subject, comparison_of, diff
from hloscope.compare.history import History
from hloscope.errors import HloscopeError
from hloscope.formats.files import file_of_bytes
from hloscope.frontends.protocol.memo import once
from hloscope.ir.cells import cell_label, cell_labels, cell_text
from hloscope.ir.instruction import Instruction
from hloscope.ir.source import Source
from hloscope.ir.timeline import Snapshot, Stage, Timeline
from hloscope.lint.finding import Finding
from hloscope.lint.findings import all_findings
from hloscope.records.saved.contents import Contents
from hloscope.records.saved.reading import contents_for
from hloscope.rewrites.catalogue import all_rules
from hloscope.session import Session, contents_of, is_live, sibling_of
from hloscope.trial import outcome_of
from hloscope.views.graph.changes import GraphDiff
from hloscope.views.inspector import excerpt, read_source
from hloscope.views.listing import DiffListing, ModuleListing
from hloscope.views.opening import analysed
from hloscope.views.performance import Performance, Table
from hloscope.views.performance.findings import findings_table
from hloscope.views.side_by_side import SideBySide
from hloscope.views.verdicts import with_verdicts

_Item = TypeVar("_Item")

_KEPT = 4
"""Listings and diffs that are remembered."""
_SIBLINGS_LOCK = threading.RLock()
_shown: "WeakValueDictionary[Session, Workspace]" = WeakValueDictionary()


@dataclass(frozen=True, slots=True)
class Pair:
    """Two programs to compare: two snapshots, a trial and its original, or the sides of the given diff.

    A divergence is a snapshot of each side of the given diff.
    """

    of: Literal["snapshots", "trial", "given", "divergence"]
    first: int = 0
    second: int = 0


class Workspace:
    def __init__(
        self,
        subject: Session | Diff,
        confined_to: Callable[[str], bool] | None = None,
        *,
        is_before: bool = False,
        is_preview: bool = False,
    ) -> None:
        """A server's workspace runs no program, and reads only the Python files that `confined_to` allows.

        Of a diff, the session is that of one side. A preview has only the StableHLO, while XLA compiles it.
        """
        self.diff = subject if isinstance(subject, Diff) else None
        self.is_before, self.is_preview = is_before, is_preview
        self.session = _session_of(self._side(is_before)) if isinstance(subject, Diff) else subject
        self.may_run = confined_to is None and not is_preview
        self.actions = 0
        """How many jobs of its pages have run the program."""
        self._confined_to = confined_to
        self._cells = cell_labels()
        self._siblings = {self.label: self}
        self._start()

    def _start(self) -> None:
        self.history = self.session.timeline.remembered(History)
        self._analysis = _Analysis(self.session, self._relabelled(), self.source_text)
        self.module = once(lambda index: item(self.session.timeline, index, "snapshot").module)
        self.step = once(self.history.step)
        self.listing = once(lambda index: ModuleListing(self.module(index)), _KEPT)
        self.comparison = once(self._comparison, _KEPT)
        self.graph_diff = once(lambda pair: GraphDiff(self.comparison(pair).changes), _KEPT)
        self._sides = once(lambda pair: SideBySide(self.comparison(pair).changes), _KEPT)
        self.diff_listing = once(
            lambda pair, opened: DiffListing(self.comparison(pair).changes, self._sides(pair), opened), _KEPT
        )
        # Of every rewrite, those that only steer the compiler too.
        self.sites = once(lambda: find_sites(self.module(0), all_rules()))

    @property
    def label(self) -> str:
        """Names it among its siblings: the other modules of its dump, or the other side of its diff."""
        timeline = self.session.timeline
        if self.diff is None:
            return timeline.label
        is_replayed = self._side(self.is_before).timeline not in (None, timeline)
        return self.side_label(self.is_before) + " (replayed)" * is_replayed

    def side_label(self, is_before: bool) -> str:
        return f"{'Before' if is_before else 'After'}: {self._side(is_before).title}"

    def side(self, is_before: bool) -> "Workspace":
        """Returns the workspace of one side of the diff."""
        with _SIBLINGS_LOCK:
            known = next((each for each in self._siblings.values() if each.is_before == is_before), None)
            return known or self._adopt(Workspace(self._diff(), self._confined_to, is_before=is_before))

    def sibling(self, label: str | None) -> "Workspace":
        """Returns the workspace with that label, or this one for None."""
        with _SIBLINGS_LOCK:
            for old, each in list(self._siblings.items()):
                if each.session.timeline is not each.history.timeline:  # Its profile compiled it anew.
                    self._siblings[each.label] = self._siblings.pop(old)
                    each._start()
            if label is None or label in self._siblings:
                return self._siblings[label] if label else self
            if self.diff is not None:
                return self.side(label.startswith(self.side_label(is_before=True)))
            return self._adopt(Workspace(sibling_of(self.session, label), self._confined_to))

    def _adopt(self, sibling: "Workspace") -> "Workspace":
        sibling._siblings = self._siblings
        if self.may_run and self.diff is None:
            _shown[sibling.session] = sibling
        return self._siblings.setdefault(sibling.label, sibling)

    def _diff(self) -> Diff:
        if self.diff is None:
            raise HloscopeError("There is no diff: only one program was given.")
        return self.diff

    def _side(self, is_before: bool) -> Subject:
        comparison = comparison_of(self._diff())
        return comparison.a if is_before else comparison.b

    @property
    def revision(self) -> str:
        """It changes whenever a view may have, whether by mouse or in Python."""
        measured = self.profile and self.profile.wall_seconds
        found = contents_of(self.session).numerics
        answers = hash((found.nan, found.is_finite, found.accuracy and found.accuracy.headline))
        compiling = contents_of(self.session).compiling
        peak = contents_of(self.session).measured_peak, compiling and compiling.seconds
        trials = len(self.session.trials), sum(bool(outcome_of(each).patch) for each in self.session.trials)
        return f"{trials} {measured} {peak} {answers} {self.actions} {self._relabelled()}"

    @property
    def profile(self) -> Profile | None:
        return contents_of(self.session).profile

    @property
    def final(self) -> int:
        return self.session.timeline.index(self.session.timeline.final)

    @property
    def stablehlo(self) -> int | None:
        return 0 if self.session.timeline[0].stage == "stablehlo" else None

    @property
    def runnable(self) -> Session:
        if not self.may_run:
            raise HloscopeError("The file viewer runs nothing. Open it with hloscope.show in a notebook.")
        return self.session

    def instruction(self, index: int, name: str) -> Instruction:
        if (found := self.module(index).instructions.get(name)) is None:
            raise HloscopeError(f"{self.session.timeline[index].name} has no instruction {name!r}")
        return found

    @property
    def performance(self) -> Performance:
        """Without the findings."""
        return self._current().performance()

    @property
    def findings(self) -> list[Finding]:
        return self._current().findings()

    def table(self, name: str) -> Table:
        return self._current().table(name)

    def source_text(self, file: str) -> str | None:
        """A notebook's cells have no file, and are in Python's cache of lines."""
        if file in (sources := contents_of(self.session).sources):
            return sources[file]
        if self._confined_to is not None:
            return read_source(file) if self._confined_to(file) else None
        if file in linecache.cache and is_live(self.session):
            return "".join(linecache.getlines(file))
        return cell_text(file) or read_source(file)

    def source_line(self, source: Source | None) -> str:
        if source is None:
            return ""
        return "".join(excerpt(source, {source.file: self.source_text(source.file) or ""}, 0).lines).strip()

    def _current(self) -> "_Analysis":
        self.module(self.final)
        if not self._analysis.is_of(contents_of(self.session)) or self._analysis.cells != self._relabelled():
            self._analysis = _Analysis(self.session, self._relabelled(), self.source_text)
        return self._analysis

    def _relabelled(self) -> list[str]:
        """Returns the new labels of the program's cells that have been run again since it was first shown."""
        rerun = {file: new for file, old in self._cells.items() if (new := cell_label(file) or old) != old}
        if rerun and (module := self.history.module(self.final)):
            files = {frame.source.file for frame in module.frames.values()}
            self._cells = {file: label for file, label in self._cells.items() if file in files}
        return [label for file, label in rerun.items() if file in self._cells]

    def _comparison(self, pair: Pair) -> Comparison:
        if pair.of == "snapshots":
            a, b = (self.module(index) for index in (pair.first, pair.second))
            is_step = self.history.previous(pair.second) == pair.first
            changes = self.step(pair.second) if is_step else None
            changes = self.history.between(pair.first, pair.second) if changes is None else changes
            return Comparison(Subject("before", a), Subject("after", b), changes)
        difference = item(self.session.trials, pair.first, "trial").diff if pair.of == "trial" else self.diff
        if difference is None:
            raise HloscopeError("There is no diff: nothing was compiled to compare with.")
        given = comparison_of(difference)
        if pair.of != "divergence":
            return given
        x = item(given.a.timeline or (), pair.first, "snapshot")
        y = item(given.b.timeline or (), pair.second, "snapshot")
        return comparison_of(diff(x, y))


class _Analysis:
    """Of a session as it was with one set of measurements, and with one set of labels for its cells."""

    def __init__(self, session: Session, cells: list[str], python: PythonText) -> None:
        self.cells, program = cells, analysed(contents_of(session), python=python)
        self.performance = once(lambda: Performance(program))
        found = once(lambda: all_findings(program))
        judged = once(
            lambda _: with_verdicts(found(), [*map(outcome_of, session.trials)], session.timeline), 1
        )
        self.findings: Callable[[], list[Finding]] = lambda: judged(len(session.trials))
        self._table = once(lambda name: self.performance().table(name))
        self._program = program

    def is_of(self, contents: Contents) -> bool:
        program = self._program
        is_same_peak = program.measured_peak == contents.measured_peak
        return (
            is_same_peak and program.profile is contents.profile and program.compiling is contents.compiling
        )

    def table(self, name: str) -> Table:
        if name == "findings":  # Each trial may change this one.
            return findings_table(self._program, self.findings())
        return self._table(name)


def workspace_of(subject: Session | Diff) -> Workspace:
    """Returns the workspace of a widget. All the widgets of one session share it."""
    if isinstance(subject, Diff):
        return Workspace(subject)
    return _shown.get(subject) or _shown.setdefault(subject, Workspace(subject))


def item(items: Sequence[_Item], index: int, noun: str) -> _Item:
    if not 0 <= index < len(items):
        raise HloscopeError(f"there is no {noun} {index}")
    return items[index]


def _session_of(subject: Subject) -> Session:
    if isinstance(subject.session, Session):
        return subject.session
    if subject.timeline is not None:
        return Session(contents_for(subject.timeline, (subject.timeline,)))
    module = subject.module
    stage: Stage = "final" if module.dialect == "hlo" else "stablehlo"
    snapshot = Snapshot(subject.title, stage, file_of_bytes(subject.title, b""), lambda _: module)
    timeline = Timeline(module.name, module.name, (snapshot,))
    return Session(Contents(timeline, (timeline,), {}))

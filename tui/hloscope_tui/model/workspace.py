"""The one or two paths that are open."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from hloscope.compare.pairing import choose_pair, pair_timelines
from hloscope.formats.dump.glance import names_at_a_glance
from hloscope.formats.dump.names import is_trace
from hloscope.formats.files import FileListing, list_directory
from hloscope.formats.paths import SharedReader, choose_timeline, listing_of, open_listing, open_path
from hloscope.ir.timeline import Timeline
from hloscope_tui.model.compilation import Compilation
from hloscope_tui.model.place import Location, SnapshotRef
from hloscope_tui.model.route import PairedRoute, Route


class OpenPath:
    """The compilations under one path."""

    def __init__(
        self,
        path: str,
        reader: SharedReader,
        letter: str = "",
        timelines: Sequence[Timeline] = (),
        only: Collection[str] | None = None,
    ) -> None:
        """With `only` it lists just those files, until `list_again`."""
        self.path, self.letter, self._reader = path, letter, reader
        self._stamp = _stamp(path)
        self.was_hurried = only is not None
        self._opened: dict[str, Compilation] = {}
        self._sources: Mapping[str, str] = {}
        self.timelines = timelines
        self.saved: Timeline | None = None
        """The one that a saved session was on."""
        if not timelines:
            self._open(listing_of(path) if only is None else list_directory(Path(path).as_posix(), only))

    def _open(self, listing: FileListing) -> None:
        if any(each.name.endswith(".json") for each in listing.files):  # Else the import is a waste of time.
            from hloscope.records.saved.reading import read_saved

            if saved := read_saved(listing):
                self.timelines, self.saved, self._sources = saved.timelines, saved.timeline, saved.sources
                own = self.compilation(saved.timeline)
                own.profile, own.trials, own.numerics = saved.profile, saved.trials, saved.numerics
                own.compiling = saved.compiling
                return
        self.timelines = open_listing(listing, self._reader)

    def compilation(self, timeline: Timeline) -> Compilation:
        if timeline.label not in self._opened:
            title = f"{self.letter}: {timeline.name}" if self.letter else ""
            self._opened[timeline.label] = Compilation(timeline, title, self.timelines)
            self._opened[timeline.label].sources = self._sources
            if "run" in timeline.side_files:
                from hloscope.records.saved.reading import contents_for

                own, held = self._opened[timeline.label], contents_for(timeline, (), self._sources)
                own.profile, own.sources = held.profile, held.sources
        return self._opened[timeline.label]

    def holds(self, compilation: Compilation) -> bool:
        return self._opened.get(compilation.timeline.label) is compilation

    def list_again(self, *, always: bool) -> list[Timeline] | None:
        """None unless it is a directory, and files have come or gone. A file grows unseen, hence `always`."""
        if self.saved:
            return None
        earlier, self._stamp = self._stamp, _stamp(self.path)
        is_stale = self._stamp is not None and (always or self._stamp != earlier)
        return open_path(self.path, self._reader) if is_stale else None

    def take_in(self, timelines: list[Timeline]) -> bool:
        """True if anything is new."""
        is_new = _outline(timelines) != _outline(self.timelines)
        self.timelines = timelines
        for compilation in self._opened.values():
            compilation.siblings = timelines
        grown = [self._opened[each.label].grow(each) for each in timelines if each.label in self._opened]
        return is_new or any(grown)


class OpenPaths:
    """Raises `HloscopeError` for a path or a module that is not there."""

    def __init__(
        self,
        paths: Sequence[str],
        module: str | None = None,
        trace: str | None = None,
        *,
        hurry: bool = False,
    ) -> None:
        """In a `hurry`, a crowded directory is listed only in part."""
        self._routes: dict[tuple[Timeline, Timeline | None], Route] = {}
        self._rivals: dict[Compilation, Compilation | None] = {}
        reader = SharedReader()
        if len(paths) == 2:
            self.sides = [OpenPath(path, reader, letter) for path, letter in zip(paths, "AB", strict=True)]
            pair = choose_pair(self.sides[0].timelines, self.sides[1].timelines, module)
            a, self.first = (side.compilation(each) for side, each in zip(self.sides, pair, strict=True))
            self._rivals = {a: self.first, self.first: a}
        elif trace or is_trace(paths[0]):
            self._open_traced(paths[0], module, trace, reader)
        else:
            only = names_at_a_glance(paths[0]) if hurry and module is None else None
            self.sides = [side := OpenPath(paths[0], reader, only=only)]
            saved = side.saved if module is None else None
            self.first = side.compilation(saved or choose_timeline(side.timelines, module))
            if is_trace(self.first.timeline.final.file.name):  # The path is a folder that the profiler wrote.
                self._open_traced(paths[0], module, None, reader)

    def _open_traced(self, path: str, module: str | None, trace: str | None, reader: SharedReader) -> None:
        from hloscope.views.opening import open_program

        program = open_program(path, module, trace)
        self.sides = [OpenPath(path, reader, timelines=program.siblings)]
        self.first = self.sides[0].compilation(program.timeline)
        self.first.profile = program.profile

    @property
    def is_one_text(self) -> bool:
        """Then there is no module or pass to choose."""
        return all(len(side.timelines) == len(side.timelines[0]) == 1 for side in self.sides)

    def side_of(self, compilation: Compilation) -> OpenPath:
        return next((side for side in self.sides if side.holds(compilation)), self.sides[-1])

    def rival_of(self, compilation: Compilation) -> Compilation | None:
        """Its counterpart under the other path."""
        if len(self.sides) == 2 and compilation not in self._rivals:
            own = self.side_of(compilation)
            other = next(side for side in self.sides if side is not own)
            pairs = pair_timelines(own.timelines, other.timelines) if own.holds(compilation) else []
            found = next((y for x, y in pairs if x and x.label == compilation.timeline.label), None)
            self._rivals[compilation] = other.compilation(found) if found else None
        return self._rivals.get(compilation)

    def route_of(self, compilation: Compilation) -> Route:
        rival = self.rival_of(compilation)
        key = compilation.timeline, rival.timeline if rival else None
        if key not in self._routes:
            self._routes[key] = PairedRoute(rival, compilation) if rival else Route(compilation)
        return self._routes[key]

    def entrance(self, compilation: Compilation) -> Location:
        """Where a compilation opens."""
        spot = SnapshotRef(compilation, compilation.final)
        if rival := self.rival_of(compilation):
            is_measured = compilation.profile and rival.profile  # The overview then says what got slower.
            return (
                Location(spot, "overview")
                if is_measured
                else Location(spot, "diff", SnapshotRef(rival, rival.final))
            )
        held = compilation.numerics
        return Location(spot, "numerics" if held.nan or held.accuracy else "overview")


def _stamp(path: str) -> int | None:
    return Path(path).stat().st_mtime_ns if os.path.isdir(path) else None  # noqa: PTH112


def _outline(timelines: Sequence[Timeline]) -> list[tuple[str, int, int]]:
    return [(each.label, len(each), each[-1].file.size) for each in timelines]

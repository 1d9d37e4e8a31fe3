"""The main pane: the page of the current place, with the selection kept from pass to pass."""

import time
from collections.abc import Callable

from textual.cache import LRUCache

from hloscope.ir.instruction import spelled_name
from hloscope.progress import Progress
from hloscope_tui.actions.trying import LANE as TRIAL
from hloscope_tui.model.place import MORE_TABS, SNAPSHOT_VIEWS, TABS, Location, Selection, SnapshotRef
from hloscope_tui.model.route import PairedRoute
from hloscope_tui.model.settings import Settings
from hloscope_tui.pages.page import Page
from hloscope_tui.pages.titles import title_of
from hloscope_tui.pages.tree import note_page
from hloscope_tui.pages.views import Request, build_page
from hloscope_tui.panes.bars import QUIET_SECONDS
from hloscope_tui.panes.pane import Pane

_CACHED_PAGES = 6
_STEPS = {"text": "Reading", "diff": "Comparing"}


class MainPane(Pane):
    def __init__(self) -> None:
        super().__init__("main")
        self.settings = Settings()
        self.hits: frozenset[Selection] = frozenset()
        self._pages: LRUCache[Request, Page] = LRUCache(_CACHED_PAGES)
        self._loading_since: float | None = None

    @property
    def is_loading(self) -> bool:
        return self._loading_since is not None

    def configure(self, settings: Settings) -> None:
        self.settings = settings
        self.load()

    def load(self, *, is_exact: bool = False) -> None:
        """`is_exact` says that the selection was just chosen, and is to be shown wherever it is."""
        place, request = self.browser.place, self._request()
        known = self._pages.get(request)

        def work(progress: Progress) -> tuple[Page, Selection | None, int | None]:
            page = build_page(request, progress) if known is None else known
            chosen = place.selection if is_exact else _namesake(place.selection, _subject(place))
            return page, chosen, _row_of(page, chosen, is_exact)

        def done(result: tuple[Page, Selection | None, int | None]) -> None:
            self._show(*result)
            if result[0].rest:
                self._complete(request, result[0].rest)
            else:
                self._pages[request] = result[0]
            if place.selection and not is_exact and place.selection.spot != _subject(place):
                self._follow(place.selection, _subject(place))

        # One lane for each view, so that a long analysis does not hold up the text.
        lanes = self.browser.lanes
        lanes.cancel(*TABS, *MORE_TABS, "follow", "rest")
        self._loading_since = time.monotonic()
        lanes.run(place.view, _STEPS.get(place.view, "Analysing"), work, done, failed=self._failed)

    def note(self, text: str, role: str = "faint") -> None:
        spot, view, _, _ = self.browser.place
        title = [(f"{spot.compilation.title} › ", "soft"), (view.capitalize(), "bold")]
        self.show(note_page(title_of(spot) if view in SNAPSHOT_VIEWS else title, text, role))

    def tick(self) -> None:
        """The old page stays for a moment, so that quick steps do not flicker."""
        if self._loading_since and time.monotonic() - self._loading_since > QUIET_SECONDS:
            self._loading_since = 0
            self.note(f"{_STEPS.get(self.browser.place.view, 'Analysing')}…")

    def moved(self) -> None:
        if not self.is_loading and (selection := self.page.selection(self.cursor)):
            self.browser.lanes.cancel("follow")
            self.browser.place = self.browser.place._replace(selection=selection)
            self.browser.select(selection)

    def clicked(self, row: int, x: int, *, is_double: bool) -> None:
        if row == -1 and (sort := self.page.sort_at(x, self.shift)):
            self.configure(self.settings._replace(sort=sort))
        elif is_double and row >= 0 and (named := self.page.reference(self.cursor, x + self.shift)):
            self.browser.open(named)
        else:
            super().clicked(row, x, is_double=is_double)

    def row_role(self, index: int) -> str:
        return "on-changed" if self.hits and self.page.selection(index) in self.hits else ""

    def _request(self) -> Request:
        spot, view, base, _ = self.browser.place
        route, compilation = self.browser.passes.route, spot.compilation
        is_paired = isinstance(route, PairedRoute) and view == "diff" and compilation.origin is compilation
        place = Location(
            _subject(self.browser.place),
            view,
            base if view == "diff" else None,
            self.browser.place.selection if view == "code" else None,
        )
        rival = self.browser.workspace.rival_of(compilation)
        verdict = route.verdict if is_paired else ""
        trials = (
            len(compilation.origin.trials),
            self.browser.trying if TRIAL in self.browser.lanes.jobs else "",
        )
        return Request(
            place,
            compilation.timeline,
            self.settings,
            rival,
            verdict,
            trials if view == "trials" else (0, ""),
            compilation.compiling.seconds if compilation.compiling else None,
        )

    def _show(self, page: Page, chosen: Selection | None, row: int | None) -> None:
        self._loading_since = None
        if row is not None and self.size.width:
            # The row was found before the page knew its width, and a diff has other rows at other widths.
            key = page.key(row)
            page.resize(self.size.width - 2)
            row = page.index_of(key)
        self.show(page, row)
        is_table = self.browser.place.view not in SNAPSHOT_VIEWS and len(page) > 0
        self.browser.select((page.selection(self.cursor) if is_table else None) or chosen)

    def _complete(self, request: Request, rest: Callable[[], object]) -> None:
        def work(progress: Progress) -> Page:
            rest()
            return build_page(request, progress)

        def done(page: Page) -> None:
            self._pages[request] = page
            page.resize(self.page.width)
            self.show(page, page.index_of(self.page.key(self.cursor)))

        self.browser.lanes.run("rest", "Looking for findings", work, done)

    def _failed(self, reason: str) -> None:
        self._loading_since = None
        self.note(reason, "warning")
        self.browser.select(None)

    def _follow(self, origin: Selection, spot: SnapshotRef) -> None:
        """The name is a good first guess. Lineage has the answer, but may need many passes compared."""
        page, guess = self.page, self.browser.selected

        def work(_: Progress) -> tuple[Selection | None, int | None]:
            from hloscope.compare.lineage import follow

            name = follow(spot.compilation.history, origin.name, origin.spot.at, spot.at)
            found = Selection(spot, name) if name else None
            if found is None and page.touches(origin) and (row := page.locate(origin)) is not None:
                return origin, row  # This is the diff of the pass that removed it.
            return found, _row_of(page, found, False)

        def done(result: tuple[Selection | None, int | None]) -> None:
            if result[0] != guess:
                self._show(page, *result)

        if origin.spot.compilation is spot.compilation and spot.compilation.history.is_whole(spot.at):
            self.browser.lanes.run("follow", f"Following {spelled_name(origin.name)}", work, done)


def _subject(place: Location) -> SnapshotRef:
    compilation = place.spot.compilation
    return place.spot if place.view in SNAPSHOT_VIEWS else SnapshotRef(compilation, compilation.final)


def _namesake(selection: Selection | None, spot: SnapshotRef) -> Selection | None:
    if (
        selection
        and selection.spot.compilation is spot.compilation
        and selection.name in spot.module.instructions
    ):
        return Selection(spot, selection.name)
    return None


def _row_of(page: Page, selection: Selection | None, is_exact: bool) -> int | None:
    return page.locate(selection) if selection and (is_exact or page.touches(selection)) else None

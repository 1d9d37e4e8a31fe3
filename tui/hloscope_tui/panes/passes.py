"""The pane of passes. It has them compared in the background, and the main pane shows the one it is on."""

from collections.abc import Hashable

from hloscope_tui.model.place import Location
from hloscope_tui.model.route import PairedRoute, Route
from hloscope_tui.pages.passes import passes_page
from hloscope_tui.pages.tree import Tree
from hloscope_tui.panes.pane import Pane

LANE = "passes"
_WIDTH_FOR_ALL_COUNTS = 38


class PassesPane(Pane):
    def __init__(self) -> None:
        super().__init__("passes")
        self.shows_idle = False
        self._folds: dict[Hashable, bool] = {}
        self._drawn: object = None
        self._is_leading = False

    @property
    def route(self) -> Route:
        return self.browser.workspace.route_of(self.browser.compilation)

    @property
    def position(self) -> int:
        return self.route.position(self.browser.place.spot, self.browser.place.base)

    def listed(self) -> list[int]:
        here = self.position
        return [
            at
            for at, stop in enumerate(self.route.stops)
            if self.shows_idle or not stop.is_idle or at == here
        ]

    def scan(self) -> None:
        """Of two compilations, it first finds where they part, and goes there unless the user has moved."""
        route, browser = self.route, self.browser
        start = browser.place

        def parted(_: None) -> None:
            if browser.place != start or route.parting is None:
                browser.main.load()
            else:
                stop = route.stops[route.parting]
                browser.visit(stop.spot, stop.base)
            self.scan()

        if isinstance(route, PairedRoute) and not route.verdict:
            browser.lanes.run(LANE, "Looking for the first divergence", route.find_parting, parted)
        else:
            browser.lanes.run(LANE, "Comparing passes", route.scan, self._scanned, is_patient=True)

    def rebuild(self, *, follows: bool = False) -> None:
        """Does nothing if nothing has changed. `follows` takes the cursor to the current pass."""
        route, listed = self.route, self.listed()
        most = 3 if self.size.width >= _WIDTH_FOR_ALL_COUNTS else 2
        seconds = self._seconds(route)
        drawn = route, listed, most, seconds, route.parting, sum(stop.is_compared for stop in route.stops)
        key = self.page.key(self.cursor) if len(self.page) else None
        if drawn != self._drawn:
            self._drawn, page = drawn, passes_page(route, listed, self._folds, most, seconds)
            page.resize(self.page.width)
            self.show(page, page.index_of(key))
        if (follows or key is None) and not self._is_leading and isinstance(self.page, Tree):
            row = self.page.row_of(self.position)
            self.put(self.cursor if row is None else row)

    def step(self, direction: int) -> None:
        here = self.position
        further = [at for at in self.listed() if (at - here) * direction > 0]
        if not further:
            self.browser.tell(f"This is the {'last' if direction > 0 else 'first'} snapshot.")
            return
        stop = self.route.stops[further[0 if direction > 0 else -1]]
        self.browser.visit(stop.spot, stop.base)

    def moved(self) -> None:
        if isinstance(target := self.page.target(self.cursor), Location):
            self._is_leading = True
            self.browser.visit(target.spot, target.base)
            self._is_leading = False

    def enter(self) -> None:
        if self.browser.place.view != "overview":
            self.moved()
        self.browser.activate(self.browser.main)

    def _seconds(self, route: Route) -> dict[int, float]:
        """Returns the time of each pass, while the main pane is about the time to compile."""
        trace = self.browser.compilation.compiling
        if trace is None or self.browser.place.view != "compiling" or isinstance(route, PairedRoute):
            return {}
        from hloscope.analysis.compiling.times import seconds_by_snapshot

        return seconds_by_snapshot(route.timeline, trace)

    def _scanned(self, _: None) -> None:
        self.rebuild()
        self.browser.inspector.passes_compared()

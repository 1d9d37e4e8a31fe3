"""Builds the page of a place. A view is imported on first use, so that the app starts quickly."""

from typing import NamedTuple

from hloscope.ir.timeline import Timeline
from hloscope.progress import Progress
from hloscope.units import count
from hloscope_tui.model.compilation import Compilation
from hloscope_tui.model.place import SNAPSHOT_VIEWS, Location, SnapshotRef
from hloscope_tui.model.settings import Settings
from hloscope_tui.pages.page import Page


class Request(NamedTuple):
    """All that a page depends on."""

    place: Location
    timeline: Timeline
    settings: Settings
    rival: Compilation | None
    verdict: str
    trials: tuple[int, str]
    """How many there have been, and the changes of one that is running."""
    compile_seconds: float | None = None


def build_page(request: Request, progress: Progress) -> Page:
    (spot, view, base, selection), _, settings, rival, verdict, (_, running), _ = request
    final = SnapshotRef(spot.compilation, spot.compilation.final)
    if view == "trials":
        from hloscope_tui.pages.trials import TrialsPage

        return TrialsPage(spot.compilation.origin, running)
    if view not in SNAPSHOT_VIEWS:
        progress(f"Analysing {count(final.module.size, 'instruction')}", None)  # The user may have left.
    if view == "overview":
        from hloscope_tui.pages.overview import overview_page

        return overview_page(final, rival)
    if view == "code":
        from hloscope_tui.pages.code import code_page

        return code_page(selection)
    if view == "numerics":
        from hloscope_tui.pages.numerics import numerics_page

        return numerics_page(final)
    if view == "text":
        from hloscope_tui.pages.text import TextPage

        return TextPage(spot, metadata=settings.metadata)
    if view == "diff":
        from hloscope_tui.pages.summary import diff_page

        return diff_page(spot, base, verdict, settings.layout, settings.metadata)
    page = _table_page(view, final, settings)
    page.problems = [str(problem) for problem in final.module.problems]
    return page


def _table_page(view: str, spot: SnapshotRef, settings: Settings) -> Page:
    from hloscope_tui.pages.findings import FindingsPage
    from hloscope_tui.pages.memory import MemoryPage
    from hloscope_tui.pages.table import TablePage

    study = spot.compilation.study
    if view == "findings":
        return FindingsPage(study, spot, settings)
    if view == "memory":
        return MemoryPage(study.performance, spot, settings)
    return TablePage(study.performance.table(view), spot, settings)

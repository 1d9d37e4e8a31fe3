"""A diff, as text and as a graph."""

from collections.abc import Mapping
from dataclasses import dataclass

from hloscope.compare.changes import Changes, Verb
from hloscope.frontends.protocol.methods.selection import follow
from hloscope.frontends.protocol.registry import method
from hloscope.frontends.protocol.workspace import Pair, Workspace
from hloscope.ir.module import Module
from hloscope.progress import Progress
from hloscope.views import palette
from hloscope.views.changes import Cursor, Summary, summarise
from hloscope.views.comparison import (
    ModulePair,
    Option,
    Parting,
    Total,
    options,
    other_modules,
    parting,
    totals,
)
from hloscope.views.graph.changes import ChangedGraph, FoundChange
from hloscope.views.graph.flow import members
from hloscope.views.listing import FoundRow, TextLine
from hloscope.views.performance import Table
from hloscope.views.search import matching
from hloscope.views.slowdown import tables_of
from hloscope.views.text import shown

_LINKED_GROUPS = 12
_MAX_HITS = 100
_MAX_HIT_TEXT = 300


@dataclass(frozen=True, slots=True)
class DiffOutline:
    before: str
    after: str
    summary: Summary
    rows: int
    hunks: tuple[int, ...]
    group_starts: tuple[Cursor, ...]
    """The first instruction of each of the summary's first groups."""
    problems: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class DiffTotals:
    totals: tuple[Total, ...]
    options: tuple[Option, ...]


@dataclass(frozen=True, slots=True)
class SlowdownTables:
    headline: str
    tables: tuple[Table, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class TwoDumps:
    parting: Parting | None
    other_modules: tuple[ModulePair, ...]
    """Those that differ."""
    slowdown: SlowdownTables | None


@dataclass(frozen=True, slots=True)
class Origin:
    """Where the other tabs have an instruction of a diff."""

    module: str
    index: int
    name: str


@dataclass(frozen=True, slots=True)
class DiffHit:
    cursor: Cursor
    text: str


@dataclass(frozen=True, slots=True)
class DiffHits:
    total: int
    first: tuple[DiffHit, ...]


@method
def diff(workspace: Workspace, pair: Pair, opened: tuple[int, ...] | None) -> DiffOutline:
    comparison, listing = workspace.comparison(pair), workspace.diff_listing(pair, opened)
    summary = summarise(comparison.changes)
    return DiffOutline(
        comparison.a.title,
        comparison.b.title,
        summary,
        len(listing),
        tuple(listing.hunks()),
        tuple(
            Cursor(not each.after, each.after or each.before or "")
            for each in summary.groups[:_LINKED_GROUPS]
        ),
        tuple(str(problem) for side in (comparison.a, comparison.b) for problem in side.module.problems),
    )


@method
def diff_row(
    workspace: Workspace, pair: Pair, opened: tuple[int, ...] | None, cursor: Cursor
) -> FoundRow | None:
    return workspace.diff_listing(pair, opened).row_of(cursor)


@method
def diff_page(
    workspace: Workspace, pair: Pair, opened: tuple[int, ...] | None, page: int, metadata: bool
) -> list[tuple[TextLine, TextLine]]:
    return workspace.diff_listing(pair, opened).page(page, metadata)


@method
def diff_graph(workspace: Workspace, pair: Pair, part: int) -> ChangedGraph:
    return workspace.graph_diff(pair).part(part)


@method
def diff_change(workspace: Workspace, pair: Pair, cursor: Cursor) -> FoundChange | None:
    return workspace.graph_diff(pair).find(cursor)


@method
def diff_cursor(workspace: Workspace, pair: Pair, index: int, name: str, progress: Progress) -> Cursor | None:
    """Returns what stands for the selection in a diff. An unchanged fusion gives way to a changed member."""
    changes = workspace.comparison(pair).changes
    for is_before in (False, True):
        home, end = _home(workspace, pair, is_before) or (None, 0)
        spot = follow(workspace, index, name, end, progress) if home is workspace else None
        module, verbs = _side(changes, is_before)
        if spot and (each := module.instructions.get(spot.name)):
            changed = (one.name for one in (each, *members(module, each)) if one.name in verbs)
            return Cursor(is_before, next(changed, each.name))
    return None


@method
def diff_origin(workspace: Workspace, pair: Pair, cursor: Cursor) -> Origin | None:
    """No other tab has a trial's module, so an instruction of that leads to the one that it was."""
    if pair.of == "trial" and not cursor.is_before:
        cursor = Cursor(True, workspace.comparison(pair).changes.name_before(cursor.name) or "")
    home, index = _home(workspace, pair, cursor.is_before) or (None, 0)
    is_there = home is not None and cursor.name in home.module(index).instructions
    return Origin(home.label, index, cursor.name) if home and is_there else None


@method
def diff_find(workspace: Workspace, pair: Pair, query: str) -> DiffHits:
    """Searches the side after, and the lines of the side before that differ. Those that differ come first."""
    changes = workspace.comparison(pair).changes
    found = [
        (verb, is_before, each)
        for is_before in (False, True)
        for module, verbs in [_side(changes, is_before)]
        for each in matching(module, query)
        if (verb := verbs.get(each.name)) in ("removed", "changed") or not is_before
    ]
    found.sort(key=lambda hit: hit[0] is None)
    hits = (
        DiffHit(
            Cursor(is_before, each.name),
            f"{palette.MARKS[verb or 'same']} {shown(each.text).strip()}"[:_MAX_HIT_TEXT],
        )
        for verb, is_before, each in found[:_MAX_HITS]
    )
    return DiffHits(len(found), tuple(hits))


@method
def diff_totals(workspace: Workspace, pair: Pair) -> DiffTotals:
    comparison = workspace.comparison(pair)
    return DiffTotals(tuple(totals(comparison)), tuple(options(comparison) or ()))


@method
def two_dumps(workspace: Workspace, progress: Progress) -> TwoDumps:
    comparison = workspace.comparison(Pair("given"))
    progress("Looking for the first pass that differs", None)
    divergence = workspace.diff.first_divergence if workspace.diff is not None else None
    others = []
    for each in other_modules(comparison):
        progress(f"Comparing {each.before or each.after}", None)
        others += [each] if each.differs else []
    found = workspace.diff.slowdown if workspace.diff is not None else None
    slowdown = SlowdownTables(found.headline, tables_of(found), found.notes) if found else None
    return TwoDumps(parting(comparison, divergence) if divergence else None, tuple(others), slowdown)


def _side(changes: Changes, is_before: bool) -> tuple[Module, Mapping[str, Verb]]:
    return (changes.before, changes.verbs_before) if is_before else (changes.after, changes.verbs_after)


def _home(workspace: Workspace, pair: Pair, is_before: bool) -> tuple[Workspace, int] | None:
    """Returns the workspace and the snapshot that one side of a diff is."""
    if pair.of == "trial":
        return (workspace, workspace.final) if is_before else None
    home = workspace if pair.of == "snapshots" else workspace.side(is_before)
    return home, home.final if pair.of == "given" else pair.first if is_before else pair.second

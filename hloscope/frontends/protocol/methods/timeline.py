"""What a page needs to open, and the list of passes."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from hloscope import units
from hloscope.frontends.protocol.registry import method
from hloscope.frontends.protocol.workspace import Workspace
from hloscope.ir.cells import cell_labels
from hloscope.session import contents_of, has_device, is_live
from hloscope.views import palette
from hloscope.views.graph.changes import PART
from hloscope.views.listing import PAGE
from hloscope.views.passes import NO_PASSES, PassRow, compared_pass, listed_pass
from hloscope.views.performance import RUN_TABLES, TABLES
from hloscope.views.performance.findings import NO_FINDINGS
from hloscope.views.search import SYNTAX
from hloscope.views.trials import NO_TRIALS

_SLICE = 0.1
"""Seconds of comparing passes, after which the page's other requests get their turn."""


@dataclass(frozen=True, slots=True)
class ModuleChoice:
    label: str
    size: str


@dataclass(frozen=True, slots=True)
class Opening:
    label: str
    revision: str
    modules: tuple[ModuleChoice, ...]
    """Those of the dump, largest first, or the two sides of the diff."""
    passes: tuple[PassRow, ...]
    final: int
    stablehlo: int | None
    problems: tuple[str, ...]
    is_live: bool
    """It has a function, to profile and to tune."""
    has_device: bool
    """False for a device that is not here, where nothing can be profiled or tuned."""
    may_run: bool
    """Changes can be tried: on the function, or else in a replay."""
    cells: Mapping[str, str]
    """The labels of the notebook's cells, by their file names."""
    has_diff: bool
    colours: Mapping[str, palette.Colour]
    """Of kinds and of statuses."""
    marks: Mapping[str, str]
    is_preview: bool
    """XLA is still compiling, so there is only the StableHLO to explore."""
    tables: tuple[str, ...] = TABLES
    page_size: int = PAGE
    part_size: int = PART
    search_syntax: str = SYNTAX
    no_passes: str = NO_PASSES
    no_findings: str = NO_FINDINGS
    no_trials: str = NO_TRIALS


@method
def opening(workspace: Workspace) -> Opening:
    """It reads no snapshot, so it is quick whatever the size of the dump."""
    session, timeline = workspace.session, workspace.session.timeline
    return Opening(
        label=workspace.label,
        revision=workspace.revision,
        modules=_modules(workspace),
        passes=tuple(listed_pass(workspace.history, index) for index in range(len(timeline))),
        final=workspace.final,
        stablehlo=workspace.stablehlo,
        problems=tuple(map(str, timeline.problems)),
        is_live=is_live(session),
        has_device=has_device(session),
        may_run=workspace.may_run,
        cells=cell_labels(),
        tables=tuple(each for each in TABLES if each not in RUN_TABLES or "run" in timeline.side_files),
        is_preview=workspace.is_preview,
        has_diff=workspace.diff is not None,
        colours=dict([*palette.KINDS.items(), *palette.STATUSES.items()]),
        marks=dict([*palette.MARKS.items()]),
    )


def _modules(workspace: Workspace) -> tuple[ModuleChoice, ...]:
    if workspace.diff is not None:
        return tuple(ModuleChoice(workspace.side(is_before).label, "") for is_before in (True, False))
    largest_first = sorted(contents_of(workspace.session).timelines, key=lambda each: -each.final.file.size)
    return tuple(ModuleChoice(each.label, units.byte_size(each.final.file.size)) for each in largest_first)


@method
def passes(workspace: Workspace, start: int) -> list[PassRow]:
    """Compares a few passes. The page asks again for the next, whenever it has nothing else to ask."""
    rows, deadline = [], time.monotonic() + _SLICE
    for index in range(max(start, 0), len(workspace.session.timeline)):
        workspace.step(index)
        rows.append(compared_pass(workspace.history, index))
        if time.monotonic() > deadline:
            break
    return rows

"""Reads a saved session. It is JSON and text, so reading it runs no code."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from hloscope.errors import InputError
from hloscope.formats.dump.names import is_trace
from hloscope.formats.files import FileListing
from hloscope.formats.paths import choose_timeline, listing_of, open_listing
from hloscope.formats.reader import ModuleReader
from hloscope.formats.reports.trace import read_trace
from hloscope.ir.cells import remember_cells
from hloscope.ir.timeline import File, Snapshot, Timeline
from hloscope.records.run import profile_of, run_of
from hloscope.records.saved.contents import MANIFEST, Contents
from hloscope.records.traced import traced_contents

if TYPE_CHECKING:
    from hloscope.records.saved.manifest import Manifest, SavedTimeline


def open_contents(path: str | os.PathLike[str], module: str | None = None) -> Contents:
    """Opens a saved session, a dump, a trace or a file. A profile and trials belong to one module of it."""
    listing = listing_of(path)
    if (saved := read_saved(listing)) is None:
        timelines = tuple(open_listing(listing))
        if is_trace(name := timelines[0].final.file.name):
            return traced_contents(
                read_trace(next(f for f in listing.files if f.name == name)), timelines, module
            )
        return contents_for(choose_timeline(timelines, module), timelines)
    timeline = saved.timeline if module is None else choose_timeline(saved.timelines, module)
    return saved if timeline is saved.timeline else contents_for(timeline, saved.timelines, saved.sources)


def contents_for(
    timeline: Timeline, timelines: Sequence[Timeline], sources: Mapping[str, str] | None = None
) -> Contents:
    """Returns one module of a dump, with its profile and its Python if `hloscope run` measured it."""
    run = run_of(timeline)
    return Contents(timeline, tuple(timelines), sources or (run.sources if run else {}), profile_of(timeline))


def read_saved(listing: FileListing) -> Contents | None:
    """None if these files are no saved session. Snapshots are read on first use."""
    files = {each.name.removeprefix(f"{listing.name}/"): each for each in listing.files}
    if MANIFEST not in files:
        return None
    from hloscope.records.saved.manifest import read_manifest  # It would delay a dump's first screen.

    if listing.problems:
        cause = listing.problems[0].cause
    else:
        try:
            return _contents(read_manifest(files[MANIFEST].read(), listing.name), files)
        except (LookupError, ValueError, RecursionError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
    raise InputError(listing.name, None, f"this saved session is damaged: {cause:.300}")


def _contents(manifest: "Manifest", files: Mapping[str, File]) -> Contents:
    remember_cells(manifest.cells)
    reader = ModuleReader()

    def compiled(member: str) -> Snapshot:
        return Snapshot("after_optimizations", "final", files[member], reader)

    timelines = tuple(_timeline(each, files, reader) for each in manifest.timelines)
    trials = tuple(
        (
            dataclasses.replace(each.outcome, compiled=compiled(each.compiled) if each.compiled else None),
            compiled(each.original),
        )
        for each in manifest.trials
    )
    return Contents(
        timelines[manifest.timeline],
        timelines,
        manifest.sources,
        manifest.profile,
        trials,
        manifest.measured_peak,
        manifest.numerics,
        manifest.compiling,
    )


def _timeline(saved: "SavedTimeline", files: Mapping[str, File], reader: ModuleReader) -> Timeline:
    snapshots = tuple(
        Snapshot(each.name, each.stage, files[each.file], reader, each.pipeline, each.next_pass)
        for each in saved.snapshots
    )
    side_files = {kind: tuple(files[name] for name in names) for kind, names in saved.side_files.items()}
    return Timeline(saved.name, saved.label, snapshots, side_files, saved.problems)

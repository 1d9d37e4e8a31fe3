"""Opens whatever a user points at."""

import dataclasses
import difflib
import os
import re
import sys
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from hloscope.errors import HloscopeError, InputError, Problem
from hloscope.formats.dump.measured import seconds_in_run, with_runs
from hloscope.formats.dump.names import is_trace, newest_trace
from hloscope.formats.dump.timelines import read_timelines
from hloscope.formats.files import FileListing, list_path, list_stream
from hloscope.ir.module import Module
from hloscope.ir.timeline import File, Snapshot, Stage, Timeline

if TYPE_CHECKING:
    from hloscope.formats.reader import ModuleReader

STANDARD_INPUT = "-"

_MODULE_ID = re.compile(r"(?:^|[/.])module_(\d+)\.")
_MAX_LISTED = 8


class SharedReader:
    """For inputs that have lines in common. Listing a dump needs no parser, so it loads on first use."""

    @cached_property
    def modules(self) -> "ModuleReader":
        from hloscope.formats.reader import ModuleReader

        return ModuleReader()

    def __call__(self, file: File) -> Module:
        return self.modules(file)


def open_path(path: str | os.PathLike[str], reader: SharedReader | None = None) -> list[Timeline]:
    """At least one timeline. Give two related inputs one reader, and they share their instructions."""
    return open_listing(listing_of(path), reader)


def listing_of(path: str | os.PathLike[str]) -> FileListing:
    if os.fspath(path) == STANDARD_INPUT:
        return list_stream(sys.stdin.buffer, "<stdin>")
    return list_path(path)


def open_listing(listing: FileListing, reader: SharedReader | None = None) -> list[Timeline]:
    """As `open_path`, for files that may be in memory."""
    reader = reader or SharedReader()
    if not listing.is_folder:
        return _open_file(listing.files[0], reader)
    timelines = with_runs(read_timelines(listing.files, reader), listing.files)
    if timelines:
        return [dataclasses.replace(each, problems=listing.problems + each.problems) for each in timelines]
    if listing.problems:
        raise InputError(*dataclasses.astuple(listing.problems[0]))
    if file := listing.files[0] if len(listing.files) == 1 else newest_trace(listing.files):
        return _open_file(file, reader)
    raise InputError(listing.name, None, "it holds no dump; XLA_FLAGS=--xla_dump_to=DIR writes one")


def choose_timeline(timelines: Sequence[Timeline], name: str | None = None) -> Timeline:
    """The largest compilation of all, or of those with the given name, label or number.

    In a measured run, it is the one that took the most time.
    """
    named = timelines if name is None else [each for each in timelines if _answers_to(each, name)]
    if name is not None and not named:
        raise HloscopeError(f"there is no module {name!r}; {_suggestions(timelines, name)}")
    return max(
        named, key=lambda each: (seconds_in_run(each), each.final.stage != "stablehlo", each.final.file.size)
    )


def _open_file(file: File, reader: SharedReader) -> list[Timeline]:
    if is_trace(file.name):
        from hloscope.formats.reports.trace import read_trace, timelines_in

        return timelines_in(read_trace(file))
    outcomes = reader.modules.read_all(file)
    errors = [each for each in outcomes if isinstance(each, InputError)]
    modules = [each for each in outcomes if isinstance(each, Module)]
    if not modules:
        raise errors[0]
    problems = tuple(error.problem for error in errors)
    if len(modules) == 1:
        return [_holding(modules[0], file.basename, file, problems)]
    # Each has the size of its own text, so that the largest can be told.
    return [
        _holding(
            each, f"module_{number:04}.{each.name}", dataclasses.replace(file, size=len(each.text)), problems
        )
        for number, each in enumerate(modules)
    ]


def _holding(module: Module, label: str, file: File, problems: tuple[Problem, ...]) -> Timeline:
    stage: Stage = "final" if module.dialect == "hlo" else "stablehlo"
    return Timeline(
        module.name, label, (Snapshot(file.basename, stage, file, lambda _: module),), {}, problems
    )


def _answers_to(timeline: Timeline, name: str) -> bool:
    if name in (timeline.name, timeline.label) or timeline.label.endswith(f"/{name}"):
        return True
    asked, own = re.fullmatch(r"(?:module_)?(\d{1,9})", name), _MODULE_ID.search(timeline.label)
    return bool(asked and own and int(asked[1]) == int(own[1]))


def _suggestions(timelines: Sequence[Timeline], name: str) -> str:
    largest_first = sorted(timelines, key=lambda each: -each.final.file.size)
    names = list(dict.fromkeys(each.name for each in largest_first))
    similar = [each for each in names if name in each] or difflib.get_close_matches(name, names, cutoff=0.75)
    if similar:
        return f"did you mean {' or '.join(similar[:3])}?"
    more = (
        f" and {len(names) - _MAX_LISTED:,} more (`hloscope stats` lists them)" if names[_MAX_LISTED:] else ""
    )
    return f"choose from {', '.join(names[:_MAX_LISTED])}{more}"

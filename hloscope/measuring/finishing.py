"""After a script has ended: makes profiles of its traces, and drops the passes that are not worth reading."""

import contextlib
import dataclasses
import functools
import shutil
import statistics
from collections.abc import Sequence
from pathlib import Path

from hloscope import child
from hloscope.analysis.peaks import published_peaks
from hloscope.analysis.timing.attribution import Tally, profile_from, spread_of
from hloscope.analysis.timing.profile import Profile
from hloscope.analysis.timing.reader import SAMPLED, TraceReader
from hloscope.analysis.timing.windows import from_windows, with_long_kernels
from hloscope.errors import HloscopeError, InputError
from hloscope.formats.dump.measured import label_in_run
from hloscope.formats.dump.names import newest_trace
from hloscope.formats.files import list_path
from hloscope.formats.paths import open_path
from hloscope.formats.reports.trace import Trace, read_trace
from hloscope.ir.source import is_library
from hloscope.ir.timeline import Timeline
from hloscope.measuring import dumping
from hloscope.progress import Progress
from hloscope.records.run import Compilation, Run, read_run, write_run
from hloscope.views.inspector import read_source

_ALWAYS, _AT_MOST = 3, 10
_LEAST_RUNNING, _LEAST_COMPILING = 0.01, 0.1
"""A compilation is worth reading if it has this share of the time, or is one of the few costliest."""
_LAUNCH_SECONDS, _NEGLIGIBLE = 1e-6, 0.03
_MAX_OWN_TRACE = 50_000_000
_FIRST = "Only its first call was traced, which may be slower than a warm one."
_SCRIPTS = "It is from the trace that the script itself took, so the profiler's own cost is in it."


def finish(folder: Path, progress: Progress) -> Run | None:
    """Returns the run, or None if nothing was measured."""
    for staging in folder.glob(f"{dumping.STAGING}*/"):  # The script died while XLA was compiling.
        dumping.gather(staging)
    if (run := read_run(folder)) is None:
        return None
    dumped = sorted((each for _, each in run.compilations if each.label), key=lambda each: -each.seconds)
    worthy = [each for rank, each in enumerate(dumped) if rank < _ALWAYS or _is_worth_reading(each, run)]
    for each in dumped:
        if each not in worthy and each.calls:
            dumping.remove(folder, each.label, keeps_ends=True)
    timelines = {label_in_run(each): each for each in open_path(folder)} if dumped else {}
    profiles, own = {}, functools.cache(functools.partial(_own_trace, run.own_traces))
    for each in worthy[:_AT_MOST]:
        if timeline := timelines.get(each.label):
            progress(f"Reading the traces of {timeline.name}", None)
            with contextlib.suppress(InputError):  # No kernel ran, or none that a window could hold.
                if all(trace.is_first for trace in each.traces) and each.calls > 1 and (trace := own()):
                    with contextlib.suppress(InputError):
                        profiles[each.label] = dataclasses.replace(
                            profile_from(trace, timeline), notes=(_SCRIPTS,)
                        )
                if each.traces and each.label not in profiles:
                    profiles[each.label] = _profile(run, each, timeline, folder)
    write_run(folder, run := _finished(run, list(profiles.values())), profiles)
    shutil.rmtree(folder / dumping.TRACES, ignore_errors=True)
    return run


def _is_worth_reading(compilation: Compilation, run: Run) -> bool:
    return (
        compilation.seconds >= _LEAST_RUNNING * sum(each.seconds for each in run.functions)
        or compilation.stages.compiling >= _LEAST_COMPILING * run.stages.compiling
    )


def _profile(run: Run, compilation: Compilation, timeline: Timeline, folder: Path) -> Profile:
    whole = [each for each in compilation.traces if each.place is None]
    traces = whole or compilation.traces
    traces = [each for each in traces if not each.is_first] or traces
    notes = [_FIRST] if traces[0].is_first else []
    contents = [list_path(folder / dumping.TRACES / each.file).files[0].read() for each in traces]
    wall, reader = statistics.median(compilation.times), TraceReader(timeline, run.platform, 0)
    calls: list[Tally] = []
    if whole:
        runs = [each for content in contents for each in reader.runs(content)]
        # Measuring that cost takes a process with jax, so it is left out where it cannot matter.
        if run.platform == "cpu" and max(map(len, runs)) * _LAUNCH_SECONDS > _NEGLIGIBLE * wall > 30e-6:
            reader.launch_cost = _launch_cost()
        tally, calls = reader.calls(runs, [each.seconds for each in traces], wall)
    else:
        reader.launch_cost = _launch_cost() if run.platform == "cpu" else 0
        pairs = zip(contents, traces, strict=True)
        windows = [(reader.window(content), each.seconds, each.place or 0) for content, each in pairs]
        tally, notes = with_long_kernels(*from_windows(windows, wall), Tally.empty()), [*notes, SAMPLED]
    if not tally.own:
        raise InputError(timeline.label, None, "no kernel was traced")
    return Profile(
        module=timeline.final.module.name,
        device=run.device,
        runs=len(compilation.times),
        wall_seconds=wall,
        unaccounted_seconds=max(wall - tally.own.total(), 0),
        instructions=reader.attribution.instructions(tally, calls),
        peaks=published_peaks(run.device),
        spread=spread_of(compilation.times),
        runtime_seconds=tally.runtime,
        notes=tuple(notes),
    )


def _own_trace(folders: Sequence[str]) -> Trace | None:
    for folder in filter(None, folders):
        with contextlib.suppress(InputError):
            if (file := newest_trace(list_path(folder).files)) and file.size <= _MAX_OWN_TRACE:
                return read_trace(file)
    return None


def _finished(run: Run, profiles: Sequence[Profile]) -> Run:
    places = [each.source for each in run.functions] + [each.source for each in run.host_lines]
    places += [each.source for profile in profiles for each in profile.instructions]
    files = sorted({each.file for each in places if each and not is_library(each.file)})
    functions = tuple(
        dataclasses.replace(f, compilations=tuple(dataclasses.replace(c, traces=()) for c in f.compilations))
        for f in run.functions
    )
    sources = {file: text for file in files if (text := read_source(file))}
    return dataclasses.replace(run, functions=functions, sources=sources, own_traces=())


@functools.cache
def _launch_cost() -> float:
    try:
        return child.call_in_child(_measure_launch, seconds=60, environment={"XLA_FLAGS": ""})
    except HloscopeError:
        return 0


def _measure_launch() -> float:
    from hloscope.experiment.profile import launch_seconds

    return launch_seconds()

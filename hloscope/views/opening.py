"""Opens a dump together with a trace of it, or a saved session with its profile."""

import os
from collections import Counter
from collections.abc import Sequence

from hloscope.analysis.peaks import KNOWN_DEVICES, published_peaks
from hloscope.analysis.program import Program
from hloscope.analysis.timing.attribution import profile_from
from hloscope.errors import HloscopeError
from hloscope.formats.paths import choose_timeline
from hloscope.formats.reports.trace import is_trace, open_trace, timelines_in
from hloscope.ir.timeline import Timeline
from hloscope.records.saved.reading import open_contents

PathLike = str | os.PathLike[str]


def open_program(
    path: PathLike, module: str | None = None, trace: PathLike | None = None, device: str = ""
) -> Program:
    """`path` may itself be a trace. With a trace, the default module is the one that took the most time."""
    if device and not published_peaks(device):
        raise HloscopeError(
            f"there are no published peaks for {device!r}; choose from {', '.join(KNOWN_DEVICES)}"
        )
    timelines: Sequence[Timeline] = []
    if not is_trace(os.fspath(path)):
        contents = open_contents(path, module)
        timelines = contents.timelines
        if trace is None:
            return Program(contents.timeline, contents.profile, timelines, device)
    recorded = open_trace(path if trace is None else trace)
    timelines = timelines or timelines_in(recorded)
    times: Counter[tuple[str, int | None]] = Counter()
    for launch in recorded.launches:
        times[launch.program] += launch.end - launch.start
    # One name can stand for several compilations, and the dump numbers them as the trace does.
    candidates = [each for each in timelines if module in (None, each.name)]
    ran = (
        [each for each in named if f"module_{number or 0:04}." in each.label] or named
        for (name, number), _ in times.most_common()
        if (named := [each for each in candidates if each.name == name])
    )
    timeline = choose_timeline(chosen) if (chosen := next(ran, None)) else choose_timeline(timelines, module)
    return Program(timeline, profile_from(recorded, timeline), timelines, device)

"""Opens a dump together with a trace of it, or a saved session with its profile."""

import os

from hloscope.analysis.compiling.repeats import PythonText
from hloscope.analysis.peaks import KNOWN_DEVICES, published_peaks
from hloscope.analysis.program import AnalysedProgram
from hloscope.errors import HloscopeError
from hloscope.formats.dump.names import is_trace
from hloscope.formats.reports.trace import open_trace, timelines_in
from hloscope.records.saved.contents import Contents
from hloscope.records.saved.reading import open_contents
from hloscope.records.traced import traced_contents
from hloscope.views.python_files import python_text

PathLike = str | os.PathLike[str]


def open_program(
    path: PathLike, module: str | None = None, trace: PathLike | None = None, device: str = ""
) -> AnalysedProgram:
    """`path` may itself be a trace. With a trace, the default module is the one that took the most time."""
    if device and not published_peaks(device):
        raise HloscopeError(
            f"there are no published peaks for {device!r}; choose from {', '.join(KNOWN_DEVICES)}"
        )
    if trace is None and not is_trace(os.fspath(path)):
        contents = open_contents(path, module)
    else:
        timelines = () if is_trace(os.fspath(path)) else open_contents(path, module).timelines
        recorded = open_trace(path if trace is None else trace)
        contents = traced_contents(recorded, timelines or timelines_in(recorded), module)
    return analysed(contents, device)


def analysed(contents: Contents, device: str = "", python: PythonText | None = None) -> AnalysedProgram:
    """Returns the analysis of all that a session holds. Python that it lacks is read from disk."""
    return AnalysedProgram(
        *(contents.timeline, contents.profile, contents.timelines, device),
        measured_peak=contents.measured_peak,
        compiling=contents.compiling,
        python=python or (lambda file: contents.sources.get(file) or python_text(file)),
    )

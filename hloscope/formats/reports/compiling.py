"""Reads how long XLA's passes and kernels took to compile, from a trace of the profiler."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from hloscope.formats.reports.xplane import XEvent, read_planes
from hloscope.ir.timeline import PIPELINE_START

MARK = "hloscope compiles"
"""The name of the event that the caller puts around the compilation."""

_PICOSECOND = 1e-12
_VERIFIER = "RunInvariantCheckers"
_KERNEL_TASK, _KERNEL, _KERNEL_SUFFIX = (
    "TaskDispatcher::dispatch",
    "FusionCompiler::Compile",
    "_kernel_module",
)


@dataclass(frozen=True, slots=True)
class PassRun:
    """One run of a pass, or the start of a pipeline, which verifies the module."""

    pipeline: str
    name: str
    seconds: float
    next_pass: str = ""


@dataclass(frozen=True, slots=True)
class CompileTrace:
    """One compilation with no dump. Every figure is measured."""

    stages: Mapping[str, float]
    passes: tuple[PassRun, ...] = ()
    """In the order in which they ended."""
    kernels: Mapping[str, float] = field(default_factory=dict)
    """The seconds that a thread spent on each kernel's code. Only XLA's CPU back end records these."""
    python: tuple[tuple[str, int, float], ...] = ()
    """The file, the line and the seconds of each line that ran outside JAX while it was traced."""
    notes: tuple[str, ...] = ()

    @property
    def seconds(self) -> float:
        """The time of all the stages together."""
        return sum(self.stages.values())


def read_compiling(content: bytes) -> tuple[float, tuple[PassRun, ...], dict[str, float]]:
    """Returns the seconds before the first pass, the passes, and the seconds of each kernel."""
    threads = [
        sorted(plane.events_of(line), key=lambda each: (each.start, -each.end))
        for plane in read_planes(content)
        for line in plane.lines
    ]
    start = min((each.start for events in threads for each in events if each.label.name == MARK), default=0)
    # XLA may compile small modules on other threads, to tune a kernel.
    busiest = max(
        threads, key=lambda events: sum(e.end - e.start for e in events if _pipeline(e)), default=[]
    )
    roots = list(_outermost_pipelines(_nested(busiest)))
    before = (roots[0].event.start - start) * _PICOSECOND if roots and start else 0
    kernels = Counter[str]()
    for events in threads:
        kernels.update(dict(_kernels(events)))
    return before, tuple(run for root in roots for run in _runs(root)), dict(kernels)


@dataclass(frozen=True, slots=True)
class _Span:
    event: XEvent
    inner: list["_Span"] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return (self.event.end - self.event.start) * _PICOSECOND


def _nested(events: Sequence[XEvent]) -> list[_Span]:
    roots, stack = list[_Span](), list[_Span]()
    for event in events:
        while stack and stack[-1].event.end <= event.start:
            stack.pop()
        (stack[-1].inner if stack else roots).append(span := _Span(event))
        stack.append(span)
    return roots


def _pipeline(event: XEvent) -> str:
    """Returns the name of a pipeline's event, which XLA follows with that of the module, or else ""."""
    suffix = f" ({event.stats.get('module')!s})"
    return event.label.name.removesuffix(suffix) if event.label.name.endswith(suffix) else ""


def _outermost_pipelines(spans: Sequence[_Span]) -> Iterator[_Span]:
    for span in spans:
        yield from [span] if _pipeline(span.event) else _outermost_pipelines(span.inner)


def _runs(pipeline: _Span) -> Iterator[PassRun]:
    """A pass that is a pipeline itself gets only the time that its own passes leave."""
    name = _pipeline(pipeline.event)
    passes = [each for each in pipeline.inner if each.event.label.name != _VERIFIER]
    names = [*(each.event.label.name for each in passes), "pipeline-end"]
    yield PassRun(name, PIPELINE_START, max(pipeline.seconds - sum(e.seconds for e in passes), 0), names[0])
    for number, each in enumerate(passes):
        inner = list(_outermost_pipelines([each]))
        yield from (run for nested in inner for run in _runs(nested))
        own = max(each.seconds - sum(nested.seconds for nested in inner), 0)
        yield PassRun(name, names[number], own, names[number + 1])


def _kernels(events: Sequence[XEvent]) -> Iterator[tuple[str, float]]:
    """The task that lowers a kernel goes on to compile it with LLVM."""
    task = None
    for event in events:
        if event.label.name == _KERNEL_TASK:
            task = event
        elif event.label.name == _KERNEL:
            whole = task if task and task.end >= event.end else event
            name = str(event.stats.get("module")).removesuffix(_KERNEL_SUFFIX)
            yield name, (whole.end - whole.start) * _PICOSECOND

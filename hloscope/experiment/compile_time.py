"""Measures the wait for a program's first call, with no cache and no dump."""

import contextlib
import statistics
import threading
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from types import FrameType
from weakref import WeakKeyDictionary

import jax
from jax.stages import Lowered

from hloscope._compat import compiling, profiling
from hloscope._compat.frames import read_stack
from hloscope.analysis.compiling.times import CODE, IMPORTING, LOWERING, PASSES, TRACING, XLA
from hloscope.errors import HloscopeError
from hloscope.experiment import timing
from hloscope.experiment.building import Candidate
from hloscope.experiment.original import Original
from hloscope.formats.reports.compiling import MARK, CompileTrace, read_compiling
from hloscope.ir.source import Source, own_lines
from hloscope.progress import Progress
from hloscope.records.outcome import FirstCall

_SAMPLE_SECONDS = 0.01
_JAX = ("jax", "jaxlib")
_NO_PYTHON = "Tracing and lowering are unknown, since there is no Python function to trace again."

_latest: WeakKeyDictionary[Original, CompileTrace] = WeakKeyDictionary()


def measure(original: Original, progress: Progress) -> CompileTrace:
    """Traces, lowers and compiles the program again. XLA's profiler times the passes."""
    program, stages, notes = original.program, dict[str, float](), list[str]()
    with timing.LOCK, program.settings():
        progress("Tracing", None)
        with compiling.tracing_afresh(), warnings.catch_warnings(action="ignore"):  # They have been shown.
            with _sampling() as lines, _timed(stages, TRACING):
                traced = program.traced()
            progress("Lowering", None)
            with _timed(stages, LOWERING):
                lowered = traced.lower() if traced else program.lowered
        if traced is None:
            stages, lines, notes = {}, {}, [_NO_PYTHON]
        if program.is_replayed:
            notes.append(f"The module was compiled again on this machine, by jax {jax.__version__}.")
        progress("Compiling", None)
        content = _compile(lowered, stages)
    before, passes, kernels = read_compiling(content)
    if passes:
        whole, in_passes = stages.pop(XLA), sum(each.seconds for each in passes)
        stages |= {IMPORTING: before, PASSES: in_passes, CODE: whole - before - in_passes}
        stages = {name: seconds for name, seconds in stages.items() if seconds > 0}
    else:
        notes.append("XLA's time cannot be divided, since its profiler is in use or recorded no pass.")
    python = tuple((each.file, each.line, seconds) for each, seconds in lines.items())
    _latest[original] = CompileTrace(stages, passes, kernels, python, tuple(notes))
    return _latest[original]


def measured(original: Original) -> CompileTrace | None:
    """Returns the newest measurement of the original, if there has been one."""
    return _latest.get(original)


def trace_of(original: Original, progress: Progress) -> CompileTrace:
    """Returns the newest measurement of the original, and takes one if there has been none."""
    return measured(original) or measure(original, progress)


def seconds_to_compile(candidate: Candidate, trace: CompileTrace) -> float:
    """Returns the time to trace, lower and compile a changed program.

    If the change is only to XLA's work, the times to trace and to lower are the original's.
    """
    is_retraced = TRACING in trace.stages and (candidate.plan.of_function or candidate.plan.rewrites)
    python = (
        candidate.lowering_seconds
        if is_retraced
        else sum(trace.stages.get(e, 0) for e in (TRACING, LOWERING))
    )
    return python + (candidate.outcome.compile_seconds or 0)


def with_first_call(candidate: Candidate, trace: CompileTrace) -> Candidate:
    """Adds the time from a cold start to the first result, before and after, to a trial that was timed."""
    if (times := candidate.outcome.timing) is None:
        return candidate
    before = trace.seconds + statistics.median(times.before)
    after = seconds_to_compile(candidate, trace) + statistics.median(times.after)
    return candidate.with_outcome(first_call=FirstCall(before, after))


def _compile(lowered: Lowered, stages: dict[str, float]) -> bytes:
    """Returns the profiler's trace, which is empty if the profiler is taken."""
    with compiling.uncached(lowered) as fresh:

        def work() -> None:
            with jax.profiler.TraceAnnotation(MARK), _timed(stages, XLA):
                compiled.append(fresh.compile())  # To free it is no part of compiling it.

        compiled: list[object] = []
        try:
            return profiling.record(work)
        except HloscopeError:
            if not compiled:
                work()
            return b""
        except jax.errors.JaxRuntimeError as error:
            raise HloscopeError(f"XLA cannot compile this program: {error!s:.1000}") from None


@contextlib.contextmanager
def _timed(stages: dict[str, float], name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    stages[name] = time.perf_counter() - start


@contextlib.contextmanager
def _sampling() -> Iterator[dict[Source, float]]:
    """Yields the seconds that this thread spends on each of the user's lines, outside JAX."""
    lines: dict[Source, float] = defaultdict(float)
    thread, is_over = threading.get_ident(), threading.Event()

    def sample() -> None:
        last = time.perf_counter()
        while not is_over.wait(_SAMPLE_SECONDS):
            own = own_lines(read_stack(thread, lambda frame: list(_outside_jax(frame))))
            now = time.perf_counter()
            for line in own[:1]:
                lines[line] += now - last
            last = now

    (sampler := threading.Thread(target=sample, daemon=True)).start()
    try:
        yield lines
    finally:
        is_over.set()
        sampler.join()


def _outside_jax(frame: FrameType | None) -> Iterator[Source]:
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] not in _JAX:
        yield Source(frame.f_code.co_filename, frame.f_lineno or 0)
        frame = frame.f_back

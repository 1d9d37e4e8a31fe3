"""The work that a session can ask for, and where it is done.

A job is a function of an `Original`. For a captured function it runs in this process. For a dump the same
job runs in a child, under caps on time and memory, and this process never imports jax. That is why the
jobs import what they need only when they are called.
"""

import contextlib
import copyreg
import dataclasses
import functools
import os
import re
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from hloscope import child
from hloscope.analysis.memory.plan import Peak
from hloscope.analysis.timing.profile import Profile
from hloscope.backends.target import OnTarget, Target
from hloscope.changes.change import Change
from hloscope.changes.roll import Roll
from hloscope.child import ChildFailed
from hloscope.errors import HloscopeError, InputError
from hloscope.formats.files import file_of_bytes
from hloscope.formats.reader import ModuleReader
from hloscope.formats.reports.compiling import CompileTrace
from hloscope.ir.timeline import File, Snapshot, Timeline
from hloscope.programs.source import MAX_DEVICES, ModuleSource
from hloscope.progress import Cancelled, Progress
from hloscope.records.outcome import Outcome, Result
from hloscope.records.patch import Patch
from hloscope.rewrites.rule import Exactness
from hloscope.tuning.fitting.goal import Goal

if TYPE_CHECKING:
    from hloscope.experiment.building import Candidate
    from hloscope.experiment.checking import UserTest
    from hloscope.experiment.original import Original
    from hloscope.records.numerics import Accuracy, Against, NanOrigin, Range

Value = TypeVar("Value")

_UNKNOWN_MEMORY = 8 << 30
_OUT_OF_MEMORY = re.compile(r"RESOURCE_EXHAUSTED|[Oo]ut of memory|bad_alloc")
_TURN = threading.RLock()
"""Jobs take turns, since one from a cell and one from a widget would spoil each other's times."""


def _default_bytes() -> int:
    if sys.platform == "win32":
        return _UNKNOWN_MEMORY
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with contextlib.suppress(OSError, ValueError):  # A container may have less than its machine.
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return memory * 3 // 4


@dataclass(frozen=True, slots=True)
class Limits:
    """The caps on a child that replays a dump."""

    seconds: float = 600
    """For one trial."""
    bytes: int = field(default_factory=_default_bytes)


def run(
    subject: "Original | ModuleSource",
    job: Callable[..., Value],
    *args: Any,
    progress: Progress,
    limits: Limits | None = None,
    stops_itself: bool = False,
) -> Value:
    """Returns `job(original, *args, progress)`. Raises `ChildDied` if a child crashes or runs out of time."""
    was_stopped = False

    def watched(step: str, fraction: float | None) -> None:
        nonlocal was_stopped
        was_stopped = True
        progress(step, fraction)
        was_stopped = False

    while not _TURN.acquire(timeout=0.2):
        progress("Waiting for another job to finish", None)
    try:
        if not isinstance(subject, ModuleSource):
            return job(subject, *args, watched)
        limits = limits or Limits()
        # The user's XLA_FLAGS would change the program, and may dump into the dump.
        settings = {"XLA_FLAGS": "", "JAX_NUM_CPU_DEVICES": str(min(subject.devices, MAX_DEVICES))}
        return child.call_in_child(  # type: ignore[no-any-return]
            *(_serve, subject, limits.bytes, job, args),
            seconds=limits.seconds,
            step="Starting XLA",
            progress=watched,
            reuse=("replay", hash(subject), limits.bytes),
            platform=subject.platform,
            environment=settings,
            stops_itself=stops_itself,
        )
    except (KeyboardInterrupt, Cancelled):
        was_stopped = True
        raise
    except (MemoryError, RuntimeError, ChildFailed) as error:
        if not isinstance(error, MemoryError) and not _OUT_OF_MEMORY.search(str(error)):
            raise
        cause = str(error).strip().partition("\n")[0].removeprefix("RESOURCE_EXHAUSTED: ").rstrip(".")
        raise (type(error) if isinstance(error, ChildFailed) else HloscopeError)(
            f"The program ran out of memory{cause and f' ({cause:.200})'}. `memory()` says what holds it, "
            "and `tune(memory=...)` looks for a form that fits."
        ) from None
    finally:
        _TURN.release()
        if was_stopped:
            child.end_idle_children()


def try_changes(
    original: "Original",
    changes: Sequence[Change],
    allowed: Exactness,
    test: "UserTest | None",
    on_target: OnTarget | None,
    progress: Progress,
) -> Result:
    from hloscope.experiment import building, compare, compile_time, targets, timing
    from hloscope.experiment.checking import Standard
    from hloscope.experiment.miniature import checked_in_miniature
    from hloscope.lowering.capture import compressed_file

    standard = Standard(allowed, test=test)
    if on_target:
        with original.program.settings():
            outcome, text = targets.compare_on_target(original, on_target, changes, standard, progress)
            outcome = checked_in_miniature(original, outcome, standard, progress)
        reason = _no_stablehlo(original, outcome)
        return Result(outcome, on_target.compiled, reason or compressed_file("trial.mlir", text.encode()))
    with _prepared(original, progress):
        candidate = compare.compare(original, building.settled(original, changes), standard, progress)
        if changes and candidate.outcome.check is None:
            outcome = checked_in_miniature(original, candidate.outcome, standard, progress)
            candidate = dataclasses.replace(candidate, outcome=outcome)
        is_rolled = any(isinstance(each, Roll) for each in changes)
        if candidate.outcome.timing and (is_rolled or compile_time.measured(original)):
            candidate = compile_time.with_first_call(candidate, compile_time.trace_of(original, progress))
        # No real call has been timed for a dump, so its trial says how long one takes.
        if original.program.is_replayed and not candidate.outcome.timing:
            progress("Timing the original", None)
            planned = original.executable.peak_bytes
            if not changes:
                candidate = candidate.with_outcome(
                    compile_seconds=original.compile_seconds, peak_bytes=planned, original_peak_bytes=planned
                )
            seconds = statistics.median(timing.time_alone(original.executable, original.inputs))
            candidate = candidate.with_outcome(*original.notes, original_seconds=seconds)
        return _result(original, candidate)


def search(
    original: "Original",
    seconds: float,
    allowed: Exactness,
    test: "UserTest | None",
    max_error: float | None,
    progress: Progress,
) -> Result:
    from hloscope.tuning.search import search

    with _prepared(original, progress):
        return _result(original, search(original, seconds, allowed, test, max_error, progress))


def fit(original: "Original", goal: Goal, on_target: OnTarget | None, progress: Progress) -> Result:
    """Searches for less memory. Where the original is within the limit already, it searches for speed."""
    from hloscope.backends import hosts
    from hloscope.tuning.fitting.search import fit

    start = time.monotonic()
    with _prepared(original, progress, must_run=False):
        outcome, stablehlo = fit(original, goal, on_target, progress)
        final = on_target.compiled if on_target else original.timeline.final
        result = Result(outcome, final, _no_stablehlo(original, outcome) or stablehlo)
        if outcome.changes or not outcome.fits or on_target or original.obstacle():
            return result
        seconds = max(goal.seconds - hosts.largest("reading the clock", time.monotonic() - start), 0)
    faster = search(original, seconds, goal.allowed, goal.test, None, progress)
    limited = faster.outcome.updated(memory_limit=goal.limit, curve=outcome.curve)
    return dataclasses.replace(faster, outcome=limited) if limited.changes and limited.fits else result


def patch(
    original: "Original",
    outcome: Outcome,
    allowed: Exactness,
    test: "UserTest | None",
    max_error: float | None,
    progress: Progress,
) -> Patch:
    from hloscope.patching.search import patch_for

    with _prepared(original, progress):
        return patch_for(original, outcome, allowed, test, max_error, progress)


def soonest(
    original: "Original", seconds: float, allowed: Exactness, test: "UserTest | None", progress: Progress
) -> tuple[Result, CompileTrace | None]:
    """Searches for a sooner first call. Also returns what it measured of the original's compilation."""
    from hloscope.experiment.checking import Standard
    from hloscope.experiment.compile_time import measured
    from hloscope.tuning.first_call import soonest

    with _prepared(original, progress):
        found = soonest(original, seconds, allowed, Standard(test=test), progress)
        return _result(original, found), measured(original)


def compile_time(original: "Original", progress: Progress) -> CompileTrace:
    from hloscope.experiment.compile_time import measure

    return measure(original, progress)


def peak(original: "Original", progress: Progress) -> Peak:
    from hloscope.experiment.footprint import original_peak

    with _prepared(original, progress, must_run=False):
        progress("Measuring the peak", None)
        return original_peak(original)


def profile(original: "Original", progress: Progress) -> tuple[Timeline, Profile]:
    """Returns the profile, and the timeline whose instructions it names."""
    from hloscope.experiment.profile import profile_of

    with _prepared(original, progress):
        if obstacle := original.obstacle():
            raise HloscopeError(
                f"The program cannot be profiled, since {obstacle}. `memory()` says what holds it."
            )
        return original.timeline, profile_of(original, progress)


def find_nan(original: "Original", progress: Progress) -> tuple[Timeline | None, "NanOrigin | None"]:
    """Returns the answer, and for a dump, the timeline whose instructions it names."""
    from hloscope.numerics import answers
    from hloscope.tuning.bisection import with_its_pass

    with _prepared(original, progress):
        found = answers.find_nan(original, progress)
        if found and found.is_only_compiled:
            found = with_its_pass(found, original, progress)
        return original.timeline if found and original.program.is_replayed else None, found


def find_error(
    original: "Original", against: "Against", tolerance: float | None, progress: Progress
) -> "Accuracy":
    from hloscope.numerics import answers

    with _prepared(original, progress):
        return answers.find_error(original, against, tolerance, progress)


def find_ranges(original: "Original", progress: Progress) -> "tuple[Range, ...]":
    from hloscope.numerics import answers

    with _prepared(original, progress):
        return answers.find_ranges(original, progress)


def compile_for(original: "Original", target: Target, progress: Progress) -> OnTarget:
    from hloscope.experiment import targets

    return targets.compile_for(original, target, progress)


@contextlib.contextmanager
def _prepared(original: "Original", progress: Progress, *, must_run: bool = True) -> Iterator[None]:
    """A dump is compiled on first use. One that is too large to run is refused."""
    if original.program.is_replayed:
        progress("Compiling the original", None)
    with original.in_force():
        if must_run and original.program.is_replayed and (obstacle := original.obstacle()):
            raise InputError(original.timeline[0].file.name, None, f"it cannot be replayed: {obstacle}")
        yield


def _result(original: "Original", candidate: "Candidate") -> Result:
    from hloscope.experiment.footprint import with_true_peaks

    candidate = with_true_peaks(original, candidate)
    reason = _no_stablehlo(original, candidate.outcome)
    return Result(candidate.outcome, original.timeline.final, reason or candidate.stablehlo.file)


def _no_stablehlo(original: "Original", outcome: Outcome) -> str:
    if outcome.verdict in ("wrong", "failed"):
        return f"It is {outcome.verdict}: {outcome.failure}"
    is_inside = not original.program.no_stablehlo and original.program.plan(outcome.changes).uses_hook
    return "The change is made inside XLA." if is_inside else original.program.no_stablehlo


def _serve(source: ModuleSource, memory: int, job: Callable[..., Any], args: Sequence[Any]) -> Any:
    return job(_original_of(source, memory), *args, child.report)


@functools.cache
def _original_of(source: ModuleSource, memory: int) -> "Original":
    """A child serves one dump, and keeps it compiled for the next job."""
    child.limit_memory(memory)
    from hloscope._compat.jobs import start_backend
    from hloscope.experiment.original import Original
    from hloscope.programs.module import program_of

    start_backend()
    child.report("Reading the module", None)
    return Original(program_of(source), memory)


# A snapshot crosses to another process as its text, and is read again there.
copyreg.pickle(ModuleReader, lambda _: (ModuleReader, ()))
copyreg.pickle(File, lambda file: (file_of_bytes, (file.name, file.read())))
copyreg.pickle(Snapshot, lambda s: (Snapshot, (s.name, s.stage, s.file, s.reader, s.pipeline, s.next_pass)))
copyreg.pickle(Timeline, lambda t: (Timeline, (t.name, t.label, t.snapshots, dict(t.side_files), t.problems)))

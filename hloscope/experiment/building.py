"""Compiles a changed program for the device that is here."""

import dataclasses
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from jax.stages import Lowered

from hloscope._compat import compiling, hook
from hloscope.backends import guard
from hloscope.backends.executable import Executable, Isolated
from hloscope.changes.change import Change
from hloscope.changes.edit import Edit
from hloscope.changes.options import Options
from hloscope.changes.plan import Plan, plan_of
from hloscope.changes.rewrite import Rewrite, rule_of
from hloscope.compare.diff import diff
from hloscope.experiment.options import check_options
from hloscope.experiment.original import Original, has_open_loops
from hloscope.ir.timeline import Snapshot, Timeline
from hloscope.lowering.capture import snapshot_of
from hloscope.lowering.steps import exactness_of, require_sites
from hloscope.progress import Progress
from hloscope.records.outcome import Outcome

_BARRIER_REMOVER = "cse_barrier_expander"
_UNUSED_DONATION = "Some donated buffers were not usable"


@dataclass(frozen=True, slots=True)
class Candidate:
    """A changed program on its way to a verdict. Until it has one, it is "not timed"."""

    plan: Plan
    lowered: Lowered
    stablehlo: Snapshot
    executable: Executable
    outcome: Outcome
    lowering_seconds: float = 0
    """The time that it took to trace and lower the changed program."""

    @property
    def is_open(self) -> bool:
        return self.outcome.verdict == "not timed"

    def with_outcome(self, *notes: str, **fields: Any) -> "Candidate":
        return dataclasses.replace(self, outcome=self.outcome.updated(*notes, **fields))

    def is_same_module(self, other: "Candidate") -> bool:
        ours, theirs = self.outcome.compiled, other.outcome.compiled
        is_same_size = self.executable.peak_bytes == other.executable.peak_bytes
        return bool(ours and theirs and is_same_size and not diff(theirs.module, ours.module))


def unchanged(original: Original) -> Candidate:
    outcome = Outcome((), "no difference", compiled=original.timeline.final)
    return Candidate(Plan(), original.program.lowered, original.stablehlo, original.executable, outcome)


def pinned(changes: Sequence[Change], timeline: Timeline, digest: Callable[[], str]) -> tuple[Change, ...]:
    """Returns the changes as a recipe keeps them. `digest` is called to tie an edit to its program."""
    return tuple(
        dataclasses.replace(each, original=digest()) if isinstance(each, Edit) and not each.original else each
        for change in changes
        for each in change.pinned(timeline)
    )


def settled(original: Original, changes: Sequence[Change]) -> tuple[Change, ...]:
    """Returns the changes as a recipe keeps them, with the option that this device needs for barriers."""
    changes = pinned(changes, original.timeline, original.program.digest)
    has_barriers = any(isinstance(each, Rewrite) and rule_of(each).adds_barriers for each in changes)
    if has_barriers and compiling.drops_barriers(original.device.platform):
        options = plan_of(each for each in changes if isinstance(each, Options)).options
        if _BARRIER_REMOVER not in str(options.get("xla_disable_hlo_passes")):
            return (*changes, Options(xla_disable_hlo_passes=_BARRIER_REMOVER))
    return changes


def build(original: Original, changes: Sequence[Change], progress: Progress) -> Candidate:
    """Raises for a change that makes no sense, and for one that XLA refuses or dies of."""
    program, plan = original.program, original.program.plan(changes)
    check_options(plan.options, original.timeline)
    progress("Lowering", None)
    start = time.perf_counter()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _UNUSED_DONATION)  # The peak memory shows what a donation saved.
        lowered, applied = program.lower(plan)
    lowering_seconds = time.perf_counter() - start
    require_sites(applied)
    if plan.uses_hook and (plan.options or plan.edit):  # The hook's input comes from a compilation here.
        guard.compile_in_child(lowered, plan.options, None, original.compile_seconds, progress)
    swap, applied_inside = program.swap(lowered, plan)
    require_sites(applied_inside)
    executable, stablehlo, compiled, seconds = executable_of(original, lowered, plan, swap, progress)
    outcome = Outcome(
        tuple(changes),
        "not timed",
        exactness_of([*applied, *applied_inside], plan),
        compile_seconds=seconds,
        peak_bytes=executable.peak_bytes,
        original_peak_bytes=original.executable.peak_bytes,
        compiled=compiled,
    )
    return Candidate(plan, lowered, stablehlo, executable, outcome, lowering_seconds)


def executable_of(
    original: Original, lowered: Lowered, plan: Plan, swap: hook.Swap | None, progress: Progress
) -> tuple[Executable, Snapshot, Snapshot, float]:
    """Compiles a lowering. Returns its executable, its StableHLO, its compiled HLO and the time it took."""
    stablehlo = snapshot_of(lowered.as_text(debug_info=True), "stablehlo", file="trial.mlir")
    isolated = Isolated(lowered, stablehlo, original.ref_values)
    unguarded = ""
    if not plan.is_plain:  # Options and text can make the compiler abort.
        unguarded = guard.compile_in_child(lowered, plan.options, swap, original.compile_seconds, progress)
    progress("Compiling", None)
    start = time.perf_counter()
    compiled = hook.compile_swapped(isolated.lowered, plan.options, swap)
    seconds = time.perf_counter() - start
    final = snapshot_of(compiled.as_text() or "", "final", original.timeline.final)
    executable = Executable(
        isolated, compiled, consumes_all=plan.compiled_edit is not None or original.program.runs_as_written
    )
    executable.may_not_end = not plan.is_plain or has_open_loops(final.module)
    executable.unguarded = unguarded
    return executable, stablehlo, final, seconds

"""Finds the form of a program that gives its first result soonest."""

import warnings
from collections.abc import Iterator, Sequence

import jax

from hloscope import units
from hloscope._compat.options import objection_to
from hloscope.analysis.compiling.repeats import Repeat, repeats_in
from hloscope.analysis.program import AnalysedProgram
from hloscope.backends import hosts
from hloscope.changes.change import Change
from hloscope.changes.options import Options
from hloscope.changes.roll import Roll
from hloscope.errors import HloscopeError
from hloscope.experiment import compile_time, timing
from hloscope.experiment.building import Candidate, unchanged
from hloscope.experiment.checking import Standard
from hloscope.experiment.compare import checked, compiled, timed
from hloscope.experiment.original import Original
from hloscope.lint.rules import slow_constant_folding, unrolled_loop
from hloscope.lowering.primitive import NoMatchWarning
from hloscope.progress import Progress, silent
from hloscope.records.outcome import MIN_SOONER
from hloscope.rewrites.rule import REASSOCIATES, Exactness
from hloscope.tuning.budget import Budget
from hloscope.views.python_files import python_text

_MIN_CALLS = 20
"""An option whose slower calls use up its gain sooner than this is listed, but not taken."""
_OPTIONS = {
    "cpu": (
        Options(xla_cpu_use_fusion_emitters=False),
        Options(xla_cpu_opt_preset="CPU_OPT_PRESET_FAST_COMPILE"),
        Options(xla_backend_optimization_level=0),
    ),
    "gpu": (Options(xla_gpu_autotune_level=0), Options(xla_gpu_enable_triton_gemm=False)),
}


def soonest(
    original: Original, seconds: float, allowed: Exactness, standard: Standard, progress: Progress
) -> Candidate:
    """Returns the best program, checked and timed. If it is interrupted, that is its best so far."""
    if obstacle := original.obstacle():
        raise HloscopeError(f"No change to the program can be checked, since {obstacle}.")
    if not allowed >= REASSOCIATES:
        note = 'Nothing was tried, since a loop and an option both need allow="reassociates floats".'
        return unchanged(original).with_outcome(note)
    search = _Search(original, seconds, standard, progress)
    if cause := search.budget.run(search.run):
        search.notes.append(f"The search {cause} before it had tried everything.")
    return search.result()


class _Search:
    def __init__(self, original: Original, seconds: float, standard: Standard, progress: Progress) -> None:
        self._original, self._standard = original, standard
        self._trace = compile_time.trace_of(original, progress)
        # The budget starts only now. One compilation of the original may take all of it.
        self.budget = Budget(seconds, progress)
        self._best, self._call = unchanged(original), original.run_seconds
        self._first = hosts.largest("timing a compilation", self._trace.seconds) + self._call
        self._tried = {"the unchanged program": self._figures(self._first, self._call)}
        self.budget.plan(self._call, self._first / 4)
        self.notes: list[str] = []

    def run(self) -> None:
        program = AnalysedProgram(self._original.timeline, compiling=self._trace, python=python_text)
        if program.repeats and self._original.program.traced() is None:
            self.notes.append("Rolling a loop needs the Python function, so it was not tried.")
        elif program.repeats:
            self._roll(program.repeats)
        for fix in dict.fromkeys(each.fix for each in slow_constant_folding.find(program) if each.fix):
            self._try([fix])
        has_cause = bool(self._best.outcome.changes)
        for each in self._options():
            self._try([each], is_option=True, may_take=has_cause)
        if not has_cause:
            self.notes.append(
                "No loop or constant was found whose change pays. Options alone are listed, but not taken."
            )

    def result(self) -> Candidate:
        best = self._best
        if best.outcome.changes:
            best = timed(self._original, best, silent, self.budget.timing_seconds)
            best = compile_time.with_first_call(best, self._trace)
        return best.with_outcome(*self.notes, tried=tuple(self._tried.items()))

    def _roll(self, repeats: Sequence[Repeat]) -> None:
        """Tries the loops together, or else one by one, and last the like blocks that are left."""
        seen, left = set[Roll](), repeats
        # Rolling a loop may show one inside it, whose trips could not be told from its own.
        while loops := [
            e for e in dict.fromkeys(map(unrolled_loop.fix_for, left)) if e.loop and e not in seen
        ]:
            seen.update(loops)
            if not self._try(loops) and loops[1:]:
                for each in loops:
                    self._try([each])
            left = repeats_in(self._best.stablehlo.module, python_text)
        if left:
            self._try([Roll()])
        if count := max((len(each.arguments) for each in (*repeats, *left)), default=0):
            self.notes.append(
                f"The blocks' weights are {count:,} separate arguments, which a loop has to stack on each "
                "call. Store them stacked to gain more: the finding says how."
            )

    def _options(self) -> Iterator[Options]:
        for each in _OPTIONS.get(self._original.device.platform, ()):
            if not any(objection_to(*setting) for setting in each.values):
                yield each

    def _try(self, more: Sequence[Change], *, is_option: bool = False, may_take: bool = True) -> bool:
        """Adds changes to the best so far, and keeps them if the same result then comes sooner."""
        changes = (*self._best.outcome.changes, *more)
        title = ", ".join(map(repr, changes))
        try:
            with self.budget.compiling(), warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", NoMatchWarning)
                candidate = compiled(self._original, changes, self.budget.reporter(title))
        except (HloscopeError, jax.errors.JaxRuntimeError) as error:
            self._tried[title] = f"failed: {str(error).strip().splitlines()[0]:.200}"
            return False
        if misses := [str(each.message) for each in caught if each.category is NoMatchWarning]:
            self._tried[title] = " ".join(misses)
            return False
        seconds = hosts.largest(
            "timing a compilation", compile_time.seconds_to_compile(candidate, self._trace)
        )
        if candidate.is_open and seconds * MIN_SOONER > self._first:
            self._tried[title] = f"compiles in {units.seconds(seconds)}, which is not enough of a gain"
            return False
        candidate = checked(
            self._original, candidate, self._standard, self.budget.reporter(title, may_overrun=True)
        )
        if not candidate.is_open:
            self._tried[title] = f"{candidate.outcome.verdict}: {candidate.outcome.failure:.200}"
            return False
        with timing.LOCK:
            call = min(timing.time_alone(candidate.executable, self._original.inputs, 0))
        first = seconds + call
        pays = first * MIN_SOONER <= self._first
        lasts = not is_option or self._first - first >= _MIN_CALLS * (call - self._call)
        self._tried[title] = self._figures(first, call)
        if is_taken := pays and lasts and may_take:
            self._best, self._first, self._call = candidate, first, call
        return is_taken

    @staticmethod
    def _figures(first: float, call: float) -> str:
        return f"first result in {units.seconds(first)}, then {units.seconds(call)} a call"

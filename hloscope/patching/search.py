"""Finds the plainest patch that is right and keeps a trial's gain. Each draft is proven as a trial is."""

import ast
import contextlib
import dataclasses
import inspect
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jax.stages import Lowered, Traced

from hloscope import units
from hloscope._compat import jitting, wrappers
from hloscope.backends import hosts
from hloscope.changes.change import Change
from hloscope.changes.donate import Donate
from hloscope.changes.options import Options
from hloscope.changes.remat import Remat
from hloscope.changes.roll import Roll
from hloscope.changes.version import Version
from hloscope.errors import HloscopeError
from hloscope.experiment import compile_time
from hloscope.experiment.building import Candidate
from hloscope.experiment.checking import Standard, UserTest
from hloscope.experiment.compare import checked, compiled, timed
from hloscope.experiment.footprint import with_true_peaks
from hloscope.experiment.original import Original
from hloscope.experiment.timing import time_pair
from hloscope.ir.source import Source, is_library, own_lines, short_path
from hloscope.patching.drafts import Draft, Drafter, Place, Policy
from hloscope.patching.files import Unwritable
from hloscope.patching.idioms.settings import STAND_INS
from hloscope.patching.marks import topic_of
from hloscope.programs.function import FunctionProgram
from hloscope.progress import Progress
from hloscope.records.outcome import MIN_SOONER, Outcome
from hloscope.records.patch import Patch
from hloscope.rewrites.rule import Exactness
from hloscope.views.trials import as_recipe

_ENOUGH = 0.9
"""The part of the recipe's gain at which the search ends."""
_MOST = 0.8
"""Below this part, the patch says that the recipe has more."""
_MAX_PROOFS, _MIN_PROOFS, _SECONDS = 12, 3, 60
_TIMING_SECONDS = 1
_MAX_ERROR = 0.01
_MUCH_SLOWER = 1.5
_LEAST, _WORTH_AN_EDIT = 0.2, 1.2
"""A patch is offered if it keeps that part of the gain, or else has that speedup."""


@dataclass(frozen=True)
class _Proof:
    policy: Policy
    draft: Draft
    places: dict[Place, tuple[int | None, int]]
    outcome: Outcome | None
    """None for a draft that changes nothing."""
    kept: float = 0
    score: float = 0
    is_raced: bool = False
    """Whether its speed is from a race with the recipe, and not from their two speedups."""

    @property
    def is_wrong(self) -> bool:
        return self.outcome is not None and self.outcome.timing is None


def patch_for(
    original: Original,
    trial: Outcome,
    allowed: Exactness,
    test: UserTest | None,
    max_error: float | None,
    progress: Progress,
) -> Patch:
    """The patch is held to what the trial was held to."""
    program = original.program
    assert isinstance(program, FunctionProgram)
    fallback = as_recipe(trial.changes, _name_of(program.given))
    try:
        if isinstance(program.given, Lowered | Traced):
            raise Unwritable("The function was lowered already, so its Python cannot be run again.")
        if hosts.are_several():
            raise Unwritable("A patch is written in one process, and this program runs in several.")
        standard = Standard(allowed | trial.exactness, test=test, is_exercised=True)
        return _Search(original, program, trial, standard, max_error, progress).patch(fallback)
    except Unwritable as error:
        return Patch(reason=str(error), fallback=fallback)


class _Search:
    def __init__(
        self,
        original: Original,
        program: FunctionProgram,
        trial: Outcome,
        standard: Standard,
        max_error: float | None,
        progress: Progress,
    ) -> None:
        self._original, self._trial, self._standard, self._progress = original, trial, standard, progress
        self._function = (
            program.given if wrappers.is_wrapper(program.given) else jitting.staged(program.given)
        )
        usual = math.inf if standard.test else max(_MAX_ERROR, 4 * trial.check.error if trial.check else 0)
        self._max_error = usual if max_error is None else max_error
        is_for_memory = trial.curve or any(isinstance(each, Remat) for each in trial.changes)
        self._saving = (trial.original_peak_bytes or 0) - (trial.peak_bytes or 0) if is_for_memory else 0
        """The bytes that the trial saves, if that is what it is for."""
        first = trial.first_call
        is_for_first_call = first and first.speedup > MIN_SOONER and trial.verdict != "faster"
        is_for_first_call = is_for_first_call or any(isinstance(each, Roll) for each in trial.changes)
        self._compiling = compile_time.measured(original) if first and is_for_first_call else None
        """How the original compiles, if the trial is for a sooner first call."""
        is_for_speed = trial.verdict == "faster" and self._saving <= 0 and not self._compiling
        self._gain = (trial.speedup or 1) - 1 if is_for_speed else 0
        self._least = min(_LEAST, (_WORTH_AN_EDIT - 1) / self._gain) if self._gain else _LEAST
        self._reference = _runnable(original, program, trial.changes) if self._saving > 0 else original
        """What a draft is checked and timed against."""
        if obstacle := self._reference.obstacle():
            raise Unwritable(f"A patch has to be checked, and the program cannot run here: {obstacle}.")
        self._deadline = time.monotonic() + _SECONDS
        self._proofs: dict[object, _Proof] = {}
        """By the text of the draft."""
        progress("Finding the lines to patch", None)
        self._drafter = Drafter(original, trial.changes, progress)

    def patch(self, fallback: str) -> Patch:
        best = self._best()
        outcome, start = best.outcome, self._drafter.start
        if outcome is None or outcome.timing is None or outcome.check is None or not self._pays(best):
            raise Unwritable(self._reason(best))
        notes = list(dict.fromkeys(best.draft.notes))
        if is_against_recipe := self._reference is not self._original:
            notes.append(
                "The original cannot run here, so the patch was checked and timed against the recipe."
            )
        gain = "saving" if self._saving > 0 or self._compiling else "gain" if self._gain else "speed"
        if best.kept < _MOST:
            notes.append(f"The patch gains less than the recipe. {self._unwritten(best)}".strip())
        slowdown = (self._trial.speedup or 1) / outcome.timing.speedup
        if is_slow := gain == "saving" and slowdown > _MUCH_SLOWER:
            notes.append(f"A call takes {units.ratio(slowdown)} as long as with the recipe.")
        shown = ("first result", "speedup", "time", "error", "checked on", "peak memory")
        figures = [(label, text) for label, text in outcome.rows() if label in shown]
        how = ", timed in turns with it" if best.is_raced else ""
        figures.insert(1, ("keeps", f"{min(best.kept, 1):.0%} of the recipe's {gain}{how}"))
        if (limit := self._trial.memory_limit) is not None:
            fits = (outcome.peak_bytes or 0) <= limit
            figures.append(("limit", f"{units.byte_size(limit)}: it {'fits' if fits else 'does not fit'}"))
        files = ((old, best.draft.files[name]) for name, old in start.files.items())
        return Patch(
            tuple(old.diff_to(new) for old, new in files if new is not old),
            fallback=fallback if best.kept < _MOST or is_slow else "",
            speedup=None if is_against_recipe else outcome.timing.speedup,
            interval=None if is_against_recipe else outcome.timing.interval,
            error=outcome.check.error,
            peak_bytes=outcome.peak_bytes,
            kept=best.kept,
            figures=tuple(figures),
            notes=tuple(notes),
        )

    def _best(self) -> _Proof:
        """Starts from the plainest spelling everywhere, and then changes one place at a time."""
        best = self._proven(Policy())
        if best.is_wrong:  # Any of its edits may be at fault, so they come back one by one.
            best = self._proven(Policy(default=None))
        visited: set[Place] = set()
        while best.score < _ENOUGH and (place := next((e for e in best.places if e not in visited), None)):
            visited.add(place)
            taken, count = best.places[place]
            others: list[int | None] = [each for each in range(count) if taken is None or each > taken]
            for pick in others + [None] * (taken is not None and len(best.places) > 1):
                if best.score >= _ENOUGH or self._is_spent():
                    break
                other = self._proven(best.policy.taking(place, pick))
                # Where edits are being put back, one may pay only with those that follow it.
                is_restored = best.policy.default is None and best.places.get(place, (None,))[0] is None
                bar = best.score * (_ENOUGH if is_restored else place[0].least_gain if best.outcome else 1)
                if not other.is_wrong and other.score > bar:
                    best = other
        return best

    def _is_spent(self) -> bool:
        count = len(self._proofs)
        return count >= _MAX_PROOFS or (count >= _MIN_PROOFS and time.monotonic() > self._deadline)

    def _proven(self, policy: Policy) -> _Proof:
        draft, places = self._drafter.write(policy)
        if draft is self._drafter.start:
            return _Proof(policy, draft, places, None, score=self._least)
        if (key := tuple(each.text for each in draft.files.values())) not in self._proofs:
            tried = self._tried(draft)
            if isinstance(tried, Candidate):
                self._proofs[key] = _Proof(policy, draft, places, tried.outcome, *self._weighed(tried))
            else:
                self._proofs[key] = _Proof(policy, draft, places, tried)
        return dataclasses.replace(self._proofs[key], policy=policy, draft=draft, places=places)

    def _tried(self, draft: Draft) -> Candidate | Outcome:
        """Returns the draft compiled, checked and timed, or else what stopped it."""
        original, changes = self._reference, (Version("the patch", self._function), *draft.settings)
        try:
            with self._drafter.live.replaced_by(draft.files):
                candidate = compiled(original, changes, self._step)
        except HloscopeError as error:
            return Outcome(changes, "failed", failure=str(error))
        if candidate.is_open and (obstacle := original.obstacle(candidate.executable)):
            return Outcome(changes, "failed", failure=obstacle)
        candidate = checked(original, candidate, self._standard, self._step)
        if candidate.is_open and (check := candidate.outcome.check) and check.error > self._max_error:
            return Outcome(changes, "wrong", failure=f"its error is {check.error:.3g} of the largest output")
        candidate = timed(original, candidate, self._step, _TIMING_SECONDS)
        if not candidate.outcome.timing:
            return candidate.outcome
        candidate = compile_time.with_first_call(candidate, self._compiling) if self._compiling else candidate
        candidate = with_true_peaks(original, candidate)
        if original is self._original:
            return candidate
        peak, basis = self._trial.original_peak_bytes, self._trial.original_peak_basis
        return candidate.with_outcome(original_peak_bytes=peak, original_peak_basis=basis)

    def _weighed(self, candidate: Candidate) -> tuple[float, float, bool]:
        """Returns the part of the gain that a draft keeps, its score, and whether it raced the recipe."""
        outcome, trial = candidate.outcome, self._trial
        if (ours := outcome.first_call) and (theirs := trial.first_call):
            kept = (ours.before - ours.after) / max(theirs.before - theirs.after, 1e-3)
            return kept, kept, False
        speed = (outcome.speedup or 0) / (trial.speedup or 1)
        # The two speedups are from different moments. Only a direct race shows that the patch is the slower.
        is_short = (outcome.speedup or 0) - 1 < _ENOUGH * self._gain if self._gain else speed < _ENOUGH
        if is_raced := is_short and self._saving <= 0 and self._recipe.is_open:
            pair = self._recipe.executable, candidate.executable
            speed = time_pair(*pair, self._original.inputs, _TIMING_SECONDS, self._step).speedup
        if self._saving <= 0:
            kept = max(speed * (self._gain + 1) - 1, 0) / self._gain if self._gain else speed
            return kept, kept, is_raced
        kept = ((outcome.original_peak_bytes or 0) - (outcome.peak_bytes or 0)) / self._saving
        fits = trial.fits and (outcome.peak_bytes or 0) <= (trial.memory_limit or 0)
        room = 1 if fits else min(kept, 1) * (_MOST if trial.fits else 1)
        return kept, room * min(speed / _MOST, 1) ** 0.25, False

    @cached_property
    def _recipe(self) -> Candidate:
        return compiled(self._original, self._trial.changes, self._step)

    def _step(self, step: str, fraction: float | None) -> None:
        self._progress(f"The patch: {step[:1].lower()}{step[1:]}", fraction)

    def _pays(self, proof: _Proof) -> bool:
        assert proof.outcome is not None
        if self._gain and proof.outcome.verdict != "faster":
            return False
        return proof.kept >= self._least or all(isinstance(each, Donate) for each in self._trial.changes)

    def _reason(self, best: _Proof) -> str:
        if not self._proofs:
            return self._unwritten(best, "Nothing could be written of") or "No expression could be changed."
        outcome = best.outcome or max(self._proofs.values(), key=lambda each: each.score).outcome
        assert outcome is not None
        if outcome.timing is None:
            result = (
                f"is {outcome.verdict}: {outcome.failure}".replace("is failed", "failed")
                if outcome.failure
                else "changes nothing in XLA"
            )
        elif outcome.first_call:
            result = f"gives its first result in {units.seconds(outcome.first_call.after)}"
        elif self._saving > 0:
            result = f"has a peak of {units.byte_size(outcome.peak_bytes)}"
        else:
            result = f"runs at {units.ratio(outcome.timing.speedup)} of the original's speed"
        tried = f"No patch holds. Of {units.count(len(self._proofs), 'draft')}, the best {result:.300}."
        return f"{tried} {self._unwritten(best) if best.outcome else ''}".strip()

    def _unwritten(self, proof: _Proof, opening: str = "It lacks") -> str:
        """Says which changes the draft has nothing of, and why."""
        offered = {topic for idiom, _, _ in proof.places for topic in idiom.serves if idiom is not STAND_INS}
        names: dict[str, dict[str, None]] = {}
        for change in self._trial.changes:
            if (topic := topic_of(change)) not in proof.draft.topics:
                why = "as Python, it gained too little" if topic in offered else self._why(change)
                names.setdefault(why, {})[getattr(change, "name", type(change).__name__)] = None
        return " ".join(f"{opening} {' and '.join(each)}: {why}." for why, each in names.items())

    def _why(self, change: Change) -> str:
        if isinstance(change, Roll):
            return "only a `for` loop that does nothing but update arrays can be written as a scan"
        causes = [each for each in self._drafter.causes if each.topic == topic_of(change) and each.stack]
        if isinstance(change, Donate | Options):
            return "no single call of `jit` in your files could take it"
        if not causes:
            return "there is no form for it in Python"
        stack = max(causes, key=lambda each: (each.is_root, each.bytes)).stack
        own = own_lines(stack)
        if is_library(stack[0].file):
            return f"the op is on a library's line, {_at(stack)}{f', which {_at(own)} calls' if own else ''}"
        with contextlib.suppress(KeyError, IndexError):
            recording = self._drafter.start.recordings[own[0].file]
            nodes = (node for each in recording.file.operations_at(own[0]) for node in ast.walk(each))
            if not any(each in recording.values for each in nodes):
                return f"the code at {_at(own)} is not what ran, so the file may have changed since"
        return f"no way was found to write it at {_at(own or stack)}"


def _name_of(function: Any) -> str | None:
    """Returns the user's name for a function. `jax.grad(loss)` is named `loss` too, and is another."""
    known = getattr(inspect.unwrap(function), "__globals__", {})
    if bound := [name for name, each in known.items() if each is function]:
        return str(bound[0])
    inner = getattr(function, "__wrapped__", function) if jitting.is_jitted(function) else function
    is_own = inspect.isfunction(inner) and not hasattr(inner, "__wrapped__") and inner.__name__.isidentifier()
    return inner.__name__ if is_own else None


def _runnable(original: Original, program: FunctionProgram, changes: Sequence[Change]) -> Original:
    """Returns the original, or if that does not fit in memory, the recipe's program."""
    if not original.obstacle():
        return original
    try:
        return Original(program.changed(changes), original.memory)
    except HloscopeError as error:
        raise Unwritable(f"Neither the original nor the recipe can run here: {error}") from None


def _at(stack: Sequence[Source]) -> str:
    return f"{short_path(stack[0].file)}:{stack[0].line}"

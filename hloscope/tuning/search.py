"""The search for a faster program.

1. It profiles the original, and times each site that matters alone (`offers.py`).
2. It compiles all the sites that won there as one trial.
3. It tries the remaining moves one at a time, each on top of the best program so far.
4. It tries sets of moves that gained nothing alone, drops those that it can do without, and tries options.

A trial is timed against the best program so far. Against the original, a gain of 2 would be invisible beside
an earlier gain of 100. Only the winner is timed against the original, afresh, at the end.
"""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from hloscope import units
from hloscope.analysis.program import AnalysedProgram
from hloscope.backends import hosts
from hloscope.changes.rewrite import rule_of
from hloscope.errors import HloscopeError, IncompatibleJax
from hloscope.experiment.building import Candidate, unchanged
from hloscope.experiment.checking import Standard, UserTest
from hloscope.experiment.compare import checked, compiled, is_same_module, rehearsed, timed
from hloscope.experiment.original import Original
from hloscope.experiment.peaks import peaks_of
from hloscope.experiment.profile import times_of
from hloscope.experiment.timing import LOCK, MARGIN
from hloscope.lint.finding import MIN_SHARE
from hloscope.progress import Progress, silent
from hloscope.rewrites.rule import LOWERS_PRECISION, REASSOCIATES, ChangeError, Exactness
from hloscope.tuning.bounds import bound_notes
from hloscope.tuning.budget import Budget
from hloscope.tuning.judge import MIN_GAIN, Judge, described
from hloscope.tuning.moves import Move, option_moves
from hloscope.tuning.offers import Offers, ranked
from hloscope.tuning.stakes import Stakes

_SCREENING = 0.3
"""The part of the budget that may go on timing sites alone."""
_MAX_OPENING = 6
_RETRY_GAIN = 1.5
"""A move that made no difference is tried again once the rest of the program has become this much faster."""
_OPTION_GAIN, _OPTION_SHARE = 1.5, 0.1
"""An option ties the function to the outermost `jit`. It has to gain this much, or save this of the whole."""
_MAX_ERROR = 0.01
"""In a chaotic program, such as a sampler, rounding explains any difference, so the check proves nothing."""

Moves = tuple[Move, ...]


@dataclass(frozen=True, slots=True)
class _State:
    moves: Moves
    candidate: Candidate
    gain: float
    """Over the original, as the product of the steps that led here."""


def search(
    original: Original,
    seconds: float,
    allowed: Exactness,
    test: UserTest | None,
    max_error: float | None,
    progress: Progress,
) -> Candidate:
    """Returns the best program. If it is cancelled or interrupted, that is its best so far."""
    budget = Budget(seconds, progress)
    state = _Search(original, budget, allowed, test, max_error)
    ending = state.ending(budget.run(state.run))
    return state.winner().with_outcome(ending, *state.notes, *original.notes, tried=tuple(state.tried))


class _Search:
    def __init__(
        self,
        original: Original,
        budget: Budget,
        allowed: Exactness,
        test: UserTest | None,
        max_error: float | None,
    ) -> None:
        self._original, self._budget, self._allowed, self._max_error = original, budget, allowed, max_error
        self._standard = Standard(test=test, is_search=True)
        self._judge = Judge(original, budget.timing_seconds)
        self._best = self._unchanged = _State((), unchanged(original), 1)
        self._program = AnalysedProgram(original.timeline)
        self._offers: Offers | None = None
        self._waiting: list[Move] | None = None
        """The moves that were due at the last look."""
        self._next_try: dict[object, float] = {}
        """For each move that was tried, the gain past which it deserves another try."""
        self._faulty: set[object] = set()
        self._split: set[object] = set()
        """The moves that lost, so that their parts are due."""
        self._options: list[Move] = []
        self._obstacle: str | None = None
        self.tried: list[tuple[str, str]] = []
        self.notes: list[str] = []

    def run(self) -> None:
        original, budget = self._original, self._budget
        self._obstacle = original.obstacle()
        if self._obstacle:
            return
        if self._allowed >= REASSOCIATES:
            self._options = option_moves(original.device.platform, len(original.executable.devices))
        with budget.compiling():
            budget.plan(original.run_seconds, original.compile_seconds)
        try:
            self._program = AnalysedProgram(
                original.timeline, times_of(original, budget.reporter("The original"))
            )
        except HloscopeError as error:
            self._note(f"The sites were ranked by estimates alone, for want of a profile: {error}")
        profile = self._program.profile
        stakes = Stakes(self._program, profile.wall_seconds if profile else original.run_seconds)
        self._offers = Offers(original, self._allowed, stakes, _SCREENING * budget.seconds)
        unproven = self._open()
        while self._improve() or self._combine() or any(map(self._try_next, self._two_steps())):
            pass
        self._prune(unproven)
        for move in self._options:
            self._try_next(move)
        self._prune(tuple(move for move in self._best.moves[:-1] if move not in unproven))

    def ending(self, cause: str) -> str:
        """Returns the note that says why the search ended. It has a `cause` if it ended early."""
        budget = self._budget
        if not cause:
            tried = f"tried every site that takes {MIN_SHARE:.0%} of the time, in {budget.elapsed:.0f} s"
            return f"Nothing was tried: {self._obstacle}." if self._obstacle else f"The search {tried}."
        if self._waiting is None:
            return f"The search {cause} before it had found all the sites."
        waiting = [move for move in self._waiting if self._is_due(move)]
        sites = [move for move in waiting if move.basis in ("faster alone", "not timed alone")]
        left = len(waiting) + sum(map(self._is_due, self._options)) + len(self._best.moves[1:]) + 1
        needed = 10 * math.ceil((max(budget.elapsed, budget.seconds) + left * budget.trial_seconds) / 10)
        state = (
            f"with {units.count(len(sites), 'rewrite')} still to try"
            if sites
            else f"after it had tried every site that takes {MIN_SHARE:.0%} of the time"
        )
        return f"The search {cause} {state}. To finish, it needs an estimated budget of {needed} s."

    def winner(self) -> Candidate:
        for rule, sites in self._offers.losers.items() if self._offers else ():
            self.tried.append((f"{rule} ({units.count(len(sites), 'site')})", "slower when timed alone"))
        if self._best.moves:
            final = timed(self._original, self._best.candidate, silent, self._budget.timing_seconds)
            if final.outcome.verdict == "no difference" and (final.outcome.speedup or 0) > MIN_GAIN:
                # Among the few rounds of a slow program, one that was disturbed hides the gain.
                seconds = hosts.largest("reading the clock", self._budget.spare_seconds)
                final = timed(self._original, self._best.candidate, silent, seconds)
            if (verdict := final.outcome.verdict) == "faster":
                return final
            self._note(f'The best recipe was dropped: timed afresh, its verdict was "{verdict}".')
        if (profile := self._program.profile) and not hosts.are_several():
            with LOCK:
                profile = dataclasses.replace(profile, peaks=peaks_of(self._original.device))
            self.notes += bound_notes(AnalysedProgram(self._original.timeline, profile))
        return self._unchanged.candidate

    def _open(self) -> Moves:
        """Tries as one all the sites that were faster alone, and the sites that those expose."""
        moves: Moves = ()
        while len(moves) < _MAX_OPENING:
            gain = 1 / max(1 - sum(move.share for move in moves), 0.1)
            offered = self._offered(moves, gain)
            self._waiting = self._waiting or offered
            if not (winner := next((move for move in offered if move.basis == "faster alone"), None)):
                break
            moves = (*moves, winner)
        return moves if len(moves) > 1 and self._try(moves, functools.reduce(Move.then, moves)) else ()

    def _improve(self) -> bool:
        """Takes the first move that pays, or a rival for the same code that pays more."""
        base = self._best
        while True:
            self._waiting = self._due()
            if not self._waiting:
                return False
            if self._try_next(taken := self._waiting[0]):
                break
        self._waiting = [move for move in self._waiting if move.sites.isdisjoint(taken.sites)]
        if taken.basis != "faster alone" and _is_fix(taken):
            left = {site for move in self._offered(self._best.moves) for site in move.sites} | taken.sites
            for rival in self._offered(base.moves):
                is_new = rival.key not in self._next_try and rival.sites.isdisjoint(left)
                if is_new and self._try((*base.moves, rival), rival, f" in place of {taken.title}"):
                    del self._next_try[taken.key]  # Some of its sites may be left.
                    taken = rival
        return True

    def _due(self) -> list[Move]:
        moves = list(self._offered(self._best.moves))
        for move in moves:
            moves += move.parts if move.key in self._split else ()
        return [move for move in ranked(moves, self._best.gain) if self._is_due(move)]

    def _combine(self) -> bool:
        """Tries together the moves whose gains were each too small to see."""
        offered = {move.changes[0].name: move for move in self._offered(self._best.moves)[::-1]}  # type: ignore[attr-defined]
        moves = [move for move in offered.values() if self._next_try.get(move.key, math.inf) < math.inf]
        moves.sort(key=lambda move: move.goes_last)
        if len(moves) < 2 or not self._is_due(whole := functools.reduce(Move.then, moves)):
            return False
        return self._try((*self._best.moves, *moves), whole)

    def _two_steps(self) -> Iterator[Move]:
        """Yields pairs of a fix and a move that it exposes, since the pair may pay where the fix does not."""
        kept = self._best.moves
        present = {site for move in self._offered(kept) for site in move.sites}
        for first in self._offered(kept):
            if first.key not in self._faulty and _is_fix(first):
                exposed = [move for move in self._offered((*kept, first)) if not move.sites & present]
                yield from (first.then(second) for second in exposed[:2] if not second.goes_last)

    def _prune(self, moves: Moves) -> None:
        """Drops each of these moves if the best program is the same, or faster, without it."""
        for move in moves:
            best, progress = self._best, self._budget.reporter(f"Without {move.title}")
            if not (rest := tuple(each for each in best.moves if each is not move)) or rest == best.moves:
                continue
            candidate = rehearsed(self._original, self._compiled(rest, progress), progress)
            if not candidate.is_open:
                continue
            # Noise can hide a small loss, so the module has to be the same, or faster.
            is_same = is_same_module(candidate, best.candidate)
            if is_same or self._judge.gain(best.candidate, candidate, progress) > 1:
                candidate = self._checked(candidate, f"Without {move.title}")
                if candidate.is_open:
                    self._best = _State(rest, candidate, best.gain)
                    self.tried.append((move.title, "dropped, since the other changes do without it"))

    def _try_next(self, move: Move) -> bool:
        return self._is_due(move) and self._try((*self._best.moves, move), move)

    def _try(self, moves: Moves, move: Move, remark: str = "") -> bool:
        """Makes `moves` the best program if it pays. `move` stands for what is new in it."""
        best, progress = self._best, self._budget.reporter(move.title)
        candidate, gain, result = self._compiled(moves, progress), 0.0, ""
        if not candidate.is_open:
            result = f"failed: {candidate.outcome.failure.splitlines()[0]:.200}"
        elif self._original.obstacle(candidate.executable):
            result = "needs more memory than there is"
        elif move.shows_in_hlo and is_same_module(candidate, best.candidate):
            result = "XLA compiled the same module"
        elif not (candidate := rehearsed(self._original, candidate, progress)).is_open:
            result = f"failed: {candidate.outcome.failure:.200}"
        elif (gain := self._judge.gain(best.candidate, candidate, progress)) < MIN_GAIN:
            result = described(gain)
        elif not move.sites and gain < _OPTION_GAIN and (1 - 1 / gain) / best.gain < _OPTION_SHARE:
            result = f"{described(gain)}, too little for a change that an outer jit cannot carry"
        elif not (candidate := self._checked(candidate, move.title)).is_open:
            result = f"{candidate.outcome.verdict}: {candidate.outcome.failure:.300} ({described(gain)})"
        else:
            self._best = _State(moves, candidate, best.gain * gain)
            result = f"{described(gain)}, taken"
        if not candidate.is_open:
            self._faulty.add(move.key)
        if not candidate.is_open or 0 < gain <= 1 / MARGIN:
            self._split.add(move.key)
        is_unclear = 1 / MARGIN < gain < MIN_GAIN
        self._next_try[move.key] = best.gain * _RETRY_GAIN if is_unclear else math.inf
        self.tried.append((move.title + remark, result))
        return self._best is not best

    def _checked(self, candidate: Candidate, subject: str) -> Candidate:
        progress = self._budget.reporter(subject, may_overrun=True)
        candidate = checked(self._original, candidate, self._standard, progress)
        if not candidate.is_open or not (check := candidate.outcome.check):
            return candidate
        failure = f"its error on your arguments is {check.error:.3g} of the largest output"
        if self._max_error is not None:
            is_wrong, failure = check.error > self._max_error, f"{failure}, which is over `max_error`"
        else:
            is_judged = self._standard.test or candidate.outcome.exactness & LOWERS_PRECISION
            limit = max(
                _MAX_ERROR,
                8 * max(self._original.dataflow.epsilons(self._original.device.platform), default=0),
            )
            is_wrong = check.error > limit and not is_judged
            failure += (
                ". Rounding alone can move this program that far, so only a `check` of yours can judge it"
            )
        return candidate.with_outcome(verdict="wrong", failure=failure) if is_wrong else candidate

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def _is_due(self, move: Move) -> bool:
        return self._best.gain >= self._next_try.get(move.key, 0)

    def _compiled(self, moves: Moves, progress: Progress) -> Candidate:
        changes = [each for move in sorted(moves, key=lambda move: move.goes_last) for each in move.changes]
        try:
            with self._budget.compiling(), hosts.all_or_none():
                return compiled(self._original, changes, progress)
        except HloscopeError as error:  # One faulty rewrite must not end the search.
            if isinstance(error, IncompatibleJax):
                self._note(f"Some changes could not be tried: {error}")
            return self._unchanged.candidate.with_outcome(verdict="failed", failure=str(error))

    def _offered(self, kept: Moves, gain: float = 0) -> list[Move]:
        assert self._offers is not None
        try:
            with contextlib.suppress(
                ChangeError
            ):  # The trial of a faulty rewrite says what is wrong with it.
                return self._offers.after(
                    kept, gain or self._best.gain, self._budget.reporter("The best so far")
                )
        except IncompatibleJax as error:
            self._note(f"Some changes could not be tried: {error}")
        return []


def _is_fix(move: Move) -> bool:
    """Says whether its rule points at a fault. Other rules apply too widely to try in pairs, or as rivals."""
    return all(rule_of(site).is_finding for site in move.sites)

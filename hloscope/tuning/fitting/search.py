"""Finds the fastest program whose peak is within a limit, or with no limit the smallest that is no slower."""

import contextlib
import math
from collections.abc import Iterator, Sequence

import jax

from hloscope import units
from hloscope.backends import hosts
from hloscope.backends.target import OnTarget
from hloscope.changes.change import Change
from hloscope.changes.rewrite import Rewrite
from hloscope.changes.sites import Site, find_sites
from hloscope.errors import HloscopeError
from hloscope.experiment.building import settled
from hloscope.experiment.checking import Standard
from hloscope.experiment.original import Original
from hloscope.ir.timeline import File
from hloscope.progress import Cancelled, Progress
from hloscope.records.outcome import Outcome, Point
from hloscope.remat.reading import read
from hloscope.rewrites.rule import REASSOCIATES
from hloscope.tuning.budget import Budget
from hloscope.tuning.fitting.bench import Attempt, Bench, LocalBench, TargetBench
from hloscope.tuning.fitting.goal import Goal
from hloscope.tuning.fitting.plans import Planner, Proposal
from hloscope.tuning.judge import MIN_GAIN
from hloscope.tuning.moves import FEWER_COPIES, MEMORY_SCHEDULER, NO_LIBRARY_FUSIONS

_MAX_FITTING = 4
"""Once this many attempts fit, the model's later choices are seldom faster."""
_MAX_MISSES, _MAX_RULES, _CURVE_POINTS = 6, 4, 4
_OPTIMISM = 0.75
"""XLA fuses and reuses more than the model knows of."""
_CPU_OPTIONS = (MEMORY_SCHEDULER, FEWER_COPIES, NO_LIBRARY_FUSIONS)


def fit(
    original: Original, goal: Goal, on_target: OnTarget | None, progress: Progress
) -> tuple[Outcome, File]:
    """Returns the best program, and its StableHLO. If it is interrupted, that is its best so far."""
    bench = TargetBench(original, on_target) if on_target else LocalBench(original)
    budget = Budget(goal.seconds, progress)
    search = _Search(original, bench, goal, budget)
    if cause := budget.run(search.run):
        search.notes.append(f"The search {cause} before it had tried everything.")
    return search.result()


class _Search:
    def __init__(self, original: Original, bench: Bench, goal: Goal, budget: Budget) -> None:
        self._original, self._bench, self._goal, self._budget = original, bench, goal, budget
        self._limit = goal.limit or 0
        self._base = bench.start
        """What every attempt builds on: the original, with the donation if there is one."""
        self._attempts = [bench.start]
        self._compile_seconds = original.compile_seconds / 2
        self._tried: dict[tuple[Change, ...], str] = {}
        self.notes: list[str] = []
        bench.start.slowdown = 1

    def run(self) -> None:
        bench, goal = self._bench, self._goal
        if not goal.donation:
            self._require_room_for(bench.start)
        if goal.limit is None and bench.obstacle:
            self.notes.append(f"Nothing was tried, since {bench.obstacle}. Give a limit, as in memory='4GB'.")
            return
        self._require_time(0)
        bench.run(bench.start, self._reporter("The original"))
        if self._fits(bench.start):
            return
        if goal.donation:
            self._base = bench.compile([goal.donation], self._reporter(repr(goal.donation)))
            self._require_room_for(self._base)
            if self._fits(self._weigh(self._base, 1)):
                return
        if not bench.obstacle:
            self._try_rewrites()
        if (traced := self._original.program.traced()) is not None:
            self._try_plans(
                Planner(read(traced.jaxpr), bench.platform, goal.allowed >= REASSOCIATES, self._sharded())
            )
        elif goal.limit:
            self.notes.append("Recomputing and chunking need the Python function, so they were not tried.")
        if not bench.obstacle and not any(map(self._fits, self._attempts)):
            self._try_the_compiler(is_traced=traced is not None)
        self._play_off()

    def result(self) -> tuple[Outcome, File]:
        bench, standard = self._bench, Standard(test=self._goal.test)
        winner, outcome = bench.start, bench.start.outcome
        for attempt in self._ranked():
            if attempt is bench.start:
                break
            proven = bench.proven(
                attempt, standard, max(0.9 * self._goal.seconds - self._elapsed, 0), self._proving
            )
            if proven.failure or (self._goal.limit is None and proven.verdict == "slower"):
                self._tried[proven.changes] = f"{proven.verdict}: {proven.failure or 'dropped':.200}"
                self._attempts = [
                    each for each in self._attempts if each is not attempt or not proven.failure
                ]
                continue
            winner, outcome = attempt, proven
            self._tried[outcome.changes] += ", taken"
            break
        curve = (Point(a.outcome.changes, *a.peak, a.seconds, a.slowdown) for a in self._attempts)
        outcome = outcome.with_peaks(bench.start.peak, winner.peak).updated(
            *self.notes,
            *self._original.notes,
            tried=tuple((", ".join(map(repr, changes)), result) for changes, result in self._tried.items()),
            memory_limit=self._goal.limit,
            curve=tuple(sorted(curve, key=lambda point: point.peak_bytes)),
        )
        if self._goal.donation in outcome.changes:
            outcome = outcome.updated("A call of the fitted function deletes the arguments that are donated.")
        return outcome, winner.stablehlo

    def _ranked(self) -> list[Attempt]:
        by_size = sorted(self._attempts, key=lambda each: each.peak.bytes)
        if self._goal.limit is None:
            return [each for each in by_size if each is self._bench.start or self._is_free(each)]
        fitting = list(filter(self._fits, self._attempts))
        if self._bench.start in fitting:
            return [self._bench.start]
        # A longer recipe has to be faster by more than the noise.
        fitting.sort(
            key=lambda e: ((e.seconds or math.inf) * 1.04 ** len(e.outcome.changes), e.slowdown or math.inf)
        )
        # Of those that are about as small as each other, the fastest comes first.
        least = by_size[0].peak.bytes * MIN_GAIN**0.5
        by_size.sort(
            key=lambda each: (
                (each is not self._bench.start, each.seconds or math.inf)
                if each.peak.bytes <= least
                else (2, 0)
            )
        )
        return fitting + [each for each in by_size if each not in fitting]

    def _fits(self, attempt: Attempt) -> bool:
        return attempt.peak.bytes <= self._limit

    def _is_free(self, attempt: Attempt) -> bool:
        """Says whether it saves memory, and may cost no time. Only the final timing can tell."""
        start = self._bench.start
        is_smaller = attempt.peak.bytes * MIN_GAIN <= start.peak.bytes
        return is_smaller and (attempt.seconds or math.inf) <= 1.15 * (start.seconds or 0)

    def _smallest(self) -> Attempt:
        eligible = (e for e in self._attempts if self._goal.limit or e is self._base or self._is_free(e))
        return min(eligible, key=lambda each: each.peak.bytes)

    def _require_room_for(self, attempt: Attempt) -> None:
        if self._goal.limit and attempt.held > self._limit:
            advice = (
                "" if self._goal.donation else " If a result replaces an argument, name that one in `donate`."
            )
            raise HloscopeError(
                f"No program can fit in {units.byte_size(self._limit)}: the arguments and the results "
                f"alone take {units.byte_size(attempt.held)} on a device.{advice}"
            )

    def _try_rewrites(self) -> None:
        """A rewrite that does away with a large value saves time too."""
        if self._original.program.runs_as_written:
            return
        self._reporter("The original")("Finding sites", None)
        by_rule: dict[str, list[Site]] = {}
        for site in find_sites(self._original.stablehlo.module):
            if site.exactness <= self._goal.allowed:
                by_rule.setdefault(site.fix.name, []).append(site)
        best, temporaries = self._base, self._base.peak.bytes - self._base.held
        large = [
            sites for sites in by_rule.values() if sum(each.cost.bytes for each in sites) >= temporaries / 2
        ]
        for sites in large[:_MAX_RULES]:
            if self._elapsed > self._goal.seconds / 4:
                break
            fixes = (each.fix for each in sites if each.cost.bytes >= temporaries / 2 / len(sites))
            attempt = self._try((*best.outcome.changes, *fixes))
            best = attempt if attempt and attempt.peak.bytes * MIN_GAIN <= best.peak.bytes else best

    def _try_plans(self, planner: Planner) -> None:
        allowance = max(self._limit - self._base.held, 0) * self._devices
        self._reporter("The original")("Weighing ways to recompute and chunk", None)
        end = self._elapsed + self._goal.seconds / 4
        proposals = list(planner.proposals(allowance / _OPTIMISM, lambda: self._elapsed < end))
        scales: dict[object, float] = {}
        """For each family, how many real bytes the model's byte has turned out to be."""
        for proposal in self._chosen(proposals, allowance, scales):
            attempt = self._try((*self._base.outcome.changes, *proposal.changes), proposal.slowdown)
            real = (attempt.peak.bytes - attempt.held) * self._devices if attempt else math.inf
            scales[proposal.family] = real / max(proposal.bytes, 1)
            if attempt and self._fits(attempt):
                proposals[:] = [each for each in proposals if not each.is_like(proposal)]
            is_scheduled = proposal.changes[-1].KEY == "schedule"
            if attempt and not is_scheduled and real > max(allowance, 2 * proposal.bytes):
                proposals.append(planner.scheduled(proposal))

    def _chosen(
        self, left: list[Proposal], allowance: float, scales: dict[object, float]
    ) -> Iterator[Proposal]:
        """Yields the fastest that may fit, until enough do. If none does, it goes on with the smallest."""

        def size(proposal: Proposal) -> float:
            return proposal.bytes * scales.get(proposal.family, _OPTIMISM)

        def effort(proposal: Proposal) -> float:
            """A short recipe is better. So is a new family, which guards against a fault of the model."""
            # Until something fits, a near miss would cost a compilation and leave nothing to show for it.
            is_risky = size(proposal) > 0.6 * allowance and not any(map(self._fits, self._attempts))
            penalties = len(proposal.changes) + (proposal.family in scales) + 3 * is_risky
            return proposal.slowdown * 1.03**penalties

        misses = 0
        while left:
            fitting = [each.slowdown for each in filter(self._fits, self._attempts) if each.slowdown]
            likely = [each for each in left if size(each) <= allowance]
            if fitting:
                enough = 2 if self._bench.obstacle and not self._attempts[-1].times else _MAX_FITTING
                likely = [
                    each for each in likely if each.slowdown < 1.35 * min(fitting) and len(fitting) < enough
                ]
            smallest = self._smallest()
            if likely:
                choice = min(likely, key=effort)
            elif not fitting and misses < _MAX_MISSES:
                worth = (smallest.peak.bytes - smallest.held) * self._devices / MIN_GAIN
                slowest = 4 if self._goal.limit else 1.2
                if not (smaller := [each for each in left if size(each) < worth and each.slowdown < slowest]):
                    return
                choice, misses = min(smaller, key=lambda each: size(each) * each.slowdown), misses + 1
            elif fitting and len(self._attempts) < _CURVE_POINTS and self._is_early:
                # These give the user a choice, and the model may have been wrong to rule them out.
                near = (each for each in left if each.slowdown < 2)
                if not (
                    ranked := sorted(near, key=lambda each: abs(math.log((size(each) + 1) / (allowance + 1))))
                ):
                    return
                choice = ranked[0]
            else:
                return
            left.remove(choice)
            yield choice

    def _try_the_compiler(self, *, is_traced: bool) -> None:
        """These come last, since an option ties the function to the outermost `jit`."""
        has_options = self._bench.platform == "cpu" and self._goal.allowed >= REASSOCIATES
        moves: list[Sequence[Change]] = [[each] for each in _CPU_OPTIONS if has_options]
        if not is_traced and not self._original.program.runs_as_written:
            moves.insert(0, settled(self._original, [Rewrite("program-order")]))
        for move in moves:
            best = self._smallest()
            attempt = self._try((*best.outcome.changes, *move))
            if attempt and self._fits(attempt):
                return
            if attempt and attempt.peak.bytes * (1.25 if is_traced else MIN_GAIN) > best.peak.bytes:
                self._attempts.remove(attempt)

    def _play_off(self) -> None:
        """Times the fastest few again, in turns, since the machine may have been busier for some."""
        finalists = [each for each in self._ranked()[:3] if each.times and self._fits(each)]
        for _ in range(3 if len(finalists) > 1 else 0):
            spare = self._goal.seconds - self._elapsed - 2 * self._bench.proof_seconds(finalists[0])
            if spare < sum(each.seconds or 0 for each in finalists):
                return
            for attempt in finalists:
                self._bench.run(attempt, self._reporter(attempt.outcome.title))

    def _try(self, changes: tuple[Change, ...], slowdown: float | None = None) -> Attempt | None:
        self._require_time(self._compile_seconds)
        progress, start = self._reporter(", ".join(map(repr, changes))), self._elapsed
        try:
            with hosts.all_or_none():
                attempt = self._bench.compile(changes, progress)
                self._compile_seconds = self._elapsed - start
                return self._weigh(attempt, slowdown)
        except (HloscopeError, jax.errors.JaxRuntimeError) as error:  # One fault must not end the search.
            self._tried[changes] = f"failed: {str(error).strip().splitlines()[0]:.200}"
            return None

    def _weigh(self, attempt: Attempt, slowdown: float | None) -> Attempt:
        """Runs it if it may be of use. An estimate of the libraries' memory may be far too high."""
        attempt.slowdown = slowdown
        planned = attempt.outcome.peak_bytes or 0
        is_too_large = planned > self._limit and any(map(self._fits, self._attempts)) and not self._is_early
        if not is_too_large and planned < self._bench.start.peak.bytes:
            self._bench.run(attempt, self._reporter(attempt.outcome.title))
        self._attempts.append(attempt)
        size = f"{units.byte_size(attempt.peak.bytes)}, {attempt.peak.basis}"
        self._tried[attempt.outcome.changes] = size + (
            f"; {units.seconds(attempt.seconds)}" if attempt.times else ""
        )
        return attempt

    def _require_time(self, seconds: float) -> None:
        """XLA cannot be stopped, so it starts only if there is time. To fit comes before the proof."""
        best = self._ranked()[0]
        proof = self._bench.proof_seconds(best) if self._fits(best) or not self._goal.limit else 0
        if self._elapsed + seconds + 2 * (best.seconds or 0) + proof >= 0.9 * self._goal.seconds:
            self._budget.end()

    def _reporter(self, subject: str) -> Progress:
        return lambda step, _: self._budget.report(subject, step)

    def _proving(self, step: str, _: float | None) -> None:
        """A search that is stopped returns its best so far, so the proof of that one goes on regardless."""
        with contextlib.suppress(Cancelled):
            self._budget.report("The best", step)

    def _sharded(self) -> list[int]:
        """Returns the lengths of the arguments' axes that lie across devices."""
        lengths = set[int]()
        executable = self._original.executable
        for argument, sharding in zip(
            jax.tree.leaves(executable.compiled.args_info), executable.shardings, strict=True
        ):
            if sharding is not None and self._devices > 1:
                parts = zip(argument.shape, sharding.shard_shape(argument.shape), strict=True)
                lengths.update(whole for whole, part in parts if whole != part)
        return sorted(lengths)

    @property
    def _devices(self) -> int:
        return len(self._original.executable.devices)

    @property
    def _is_early(self) -> bool:
        return self._elapsed < self._goal.seconds / 5

    @property
    def _elapsed(self) -> float:
        return hosts.largest("reading the clock", self._budget.elapsed)

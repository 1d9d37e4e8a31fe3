"""What a trial found. Plain data, so that views and saved sessions need no jax."""

import math
import statistics
from dataclasses import dataclass, replace
from typing import Any, Literal

from hloscope import units
from hloscope.analysis.memory.plan import BASES, Basis, Peak
from hloscope.changes.change import Change
from hloscope.changes.recipe import Recipe
from hloscope.changes.version import Version
from hloscope.ir.timeline import File, Snapshot
from hloscope.records.patch import Patch
from hloscope.rewrites.rule import BIT_EXACT, Exactness, describe_exactness

Verdict = Literal["faster", "slower", "no difference", "wrong", "failed", "not timed"]


@dataclass(frozen=True, slots=True)
class Timing:
    """Two programs timed in turns. Every figure is measured."""

    before: tuple[float, ...]
    """The original's seconds per call, in each round."""
    after: tuple[float, ...]
    speedup: float
    """The median of the rounds' ratios."""
    interval: tuple[float, float]
    verdict: Literal["faster", "slower", "no difference"]


@dataclass(frozen=True, slots=True)
class Check:
    """The outputs of two programs, compared."""

    inputs: tuple[str, ...]
    """The kinds of input that exercised the change, or those up to the mismatch."""
    error: float
    """On the user's arguments: the largest difference, over the largest value of that output."""
    mismatch: str = ""
    """Where the results differ by more than the exactness allows."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Point:
    """One program that a search for less memory compiled. `session.apply(point.recipe)` proves it."""

    changes: tuple[Change, ...]
    peak_bytes: int
    basis: Basis
    seconds: float | None
    """The best of a few calls, or None if it was not run."""
    estimated_slowdown: float | None = None
    """Its time over the original's, by a rough model."""

    @property
    def recipe(self) -> Recipe:
        return Recipe(*self.changes)

    def __repr__(self) -> str:
        time = f"{units.seconds(self.seconds)}" if self.seconds else "not timed"
        return f"<Point {units.byte_size(self.peak_bytes)} {self.basis}, {time}: {self.recipe!r}>"


MIN_SOONER = 1.15
"""The least speedup of a first call that counts. A smaller one may be the noise of compiling."""


@dataclass(frozen=True, slots=True)
class FirstCall:
    """The seconds to trace, lower, compile and run a program, with no cache. Each was measured once."""

    before: float
    after: float

    @property
    def speedup(self) -> float:
        return self.before / self.after


@dataclass(frozen=True, slots=True)
class Outcome:
    changes: tuple[Change, ...]
    verdict: Verdict
    exactness: Exactness = BIT_EXACT
    check: Check | None = None
    timing: Timing | None = None
    """None where it is wrong, failed, or compiled to the original's module."""
    failure: str = ""
    """Why it is "failed" or "wrong"."""
    failure_line: int | None = None
    """The line of an edit that the verifier refused."""
    notes: tuple[str, ...] = ()
    compile_seconds: float | None = None
    peak_bytes: int | None = None
    """Arguments, results and temporaries on one device, and what libraries allocate beside them."""
    original_peak_bytes: int | None = None
    compiled: Snapshot | None = None
    tried: tuple[tuple[str, str], ...] = ()
    """Of a search: each change that it tried, and what came of it."""
    original_seconds: float | None = None
    """The measured time of one call of a replayed module, where no `timing` has it."""
    peak_basis: Basis = "planned"
    original_peak_basis: Basis = "planned"
    memory_limit: int | None = None
    """The peak that a search was asked to stay within."""
    curve: tuple[Point, ...] = ()
    """Of a search for less memory: each program that it compiled, smallest first."""
    patch: Patch | None = None
    """None until someone has asked for it."""
    first_call: FirstCall | None = None

    def updated(self, *notes: str, **fields: Any) -> "Outcome":
        """Returns a copy with these fields replaced, and with those of the notes that it lacks."""
        return replace(self, notes=tuple(dict.fromkeys((*self.notes, *notes))), **fields)

    def with_peaks(self, original: Peak, changed: Peak) -> "Outcome":
        return replace(
            self,
            original_peak_bytes=original.bytes,
            original_peak_basis=original.basis,
            peak_bytes=changed.bytes,
            peak_basis=changed.basis,
        )

    @property
    def fits(self) -> bool | None:
        """Whether its peak is within the limit, or None if there was no limit."""
        return None if self.memory_limit is None else (self.peak_bytes or 0) <= self.memory_limit

    @property
    def speedup(self) -> float | None:
        if self.timing:
            return self.timing.speedup
        return 1.0 if self.verdict == "no difference" else None

    @property
    def break_even(self) -> int | None:
        """The number of calls from which slower calls have used up the sooner start, or None if never."""
        if not (first := self.first_call) or not self.timing or self.verdict != "slower":
            return None
        loss = statistics.median(self.timing.after) * (1 - self.timing.speedup)
        return 1 + math.ceil(max(first.before - first.after, 0) / loss)

    @property
    def title(self) -> str:
        return ", ".join(map(repr, self.changes)) or "the unchanged program"

    @property
    def _payback(self) -> str:
        if calls := self.break_even:
            return f"for fewer than {units.count(calls, 'call')}, since each call is slower"
        return "for any number of calls, since no call was measured to be slower"

    @property
    def why_no_patch(self) -> str:
        """Why there is nothing to write as Python. It is empty if a patch is worth a try."""
        if self.verdict in ("wrong", "failed"):
            return f"The trial's verdict is {self.verdict!r}."
        if any(isinstance(each, Version) for each in self.changes):
            return "The change is your own Python."
        return "" if self.changes else "Nothing was changed."

    def rows(self, *, with_curve: bool = True) -> list[tuple[str, str]]:
        """Every figure with its label, for people. A front end that draws the curve needs no rows for it."""
        rows = [("changes", self.title), ("verdict", ": ".join(filter(None, [self.verdict, self.failure])))]
        if first := self.first_call:
            before, after = units.seconds(first.before), units.seconds(first.after)
            rows.append(
                ("first result", f"{before} → {after}, {units.ratio(first.speedup)} as soon, measured")
            )
            rows += [("it pays", self._payback)] if first.speedup > 1 else []
        if timing := self.timing:
            low, high = map(units.ratio, timing.interval)
            before, after = (units.seconds(sorted(t)[len(t) // 2]) for t in (timing.before, timing.after))
            rows.append(("speedup", f"{units.ratio(timing.speedup)} ({low} to {high}), measured"))
            rows.append(("time", f"{before} → {after}"))
        elif self.original_seconds is not None:
            rows.append(
                ("time", f"{units.seconds(self.original_seconds)} for the unchanged module, measured")
            )
        if self.check:
            rows.append(("error", f"{self.check.error:.3g} of the largest output"))
            rows.append(("checked on", ", ".join(self.check.inputs)))
            rows.append(("exactness", describe_exactness(self.exactness)))
        if self.peak_bytes is not None:
            before, after = map(units.byte_size, (self.original_peak_bytes, self.peak_bytes))
            old, new = BASES[self.original_peak_basis], BASES[self.peak_basis]
            rows.append(("peak memory", f"{before}{'' if old == new else f', {old}'} → {after}, {new}"))
        if self.memory_limit is not None:
            result = "it fits" if self.fits else "nothing that was tried fits, and this is the smallest"
            rows.append(("limit", f"{units.byte_size(self.memory_limit)}: {result}"))
        if self.compile_seconds is not None:
            rows.append(("compile time", units.seconds(self.compile_seconds)))
        rows += [("note", note) for note in self.notes]
        drawn = set() if with_curve else {", ".join(map(repr, each.changes)) for each in self.curve}
        return rows + [
            ("tried", f"{change}: {result}") for change, result in self.tried if change not in drawn
        ]


@dataclass(frozen=True, slots=True)
class Result:
    """All that a trial holds, in a form that can leave a child."""

    outcome: Outcome
    original: Snapshot
    """The compiled module that the trial was measured against."""
    stablehlo: File | str = "A saved session does not hold it."
    """The changed StableHLO, or else the reason why there is none."""

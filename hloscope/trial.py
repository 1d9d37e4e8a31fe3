"""A recipe, compiled, checked and timed against the original."""

import dataclasses
from collections.abc import Callable
from functools import cached_property

from hloscope.changes.change import Function
from hloscope.changes.options import Options
from hloscope.changes.plan import plan_of
from hloscope.changes.recipe import Recipe
from hloscope.compare.diff import Diff, diff
from hloscope.errors import HloscopeError
from hloscope.escaping import printable
from hloscope.ir.timeline import Snapshot
from hloscope.progress import Progress, silent
from hloscope.records.outcome import FirstCall, Outcome, Point, Result, Verdict
from hloscope.records.patch import NO_FUNCTION, Patch
from hloscope.views.trials import as_recipe


class Trial:
    """The result of trying a change. Print it to see every figure."""

    def __init__(
        self,
        result: Result,
        build: Callable[[], Function | None] = lambda: None,
        write: Callable[[Progress], Patch] | None = None,
    ) -> None:
        """`build` makes the changed function, and `write` the patch, where there is Python for them."""
        self._result, self._outcome, self._build, self._write = result, result.outcome, build, write

    def __repr__(self) -> str:
        rows = self._outcome.rows()
        width = max(len(label) for label, _ in rows)
        return "\n".join(f"{label:<{width}}  {printable(text)}" for label, text in rows)

    @property
    def verdict(self) -> Verdict:
        return self._outcome.verdict

    @property
    def speedup(self) -> float | None:
        """The measured speedup. It is exactly 1.0 for the unchanged program, and None if it was not timed."""
        return self._outcome.speedup

    @property
    def interval(self) -> tuple[float, float] | None:
        """The range that holds the speedup with 99% confidence."""
        return self._outcome.timing.interval if self._outcome.timing else None

    @property
    def error(self) -> float | None:
        """The largest difference from the original on your arguments, divided by the largest output."""
        return self._outcome.check.error if self._outcome.check else None

    @property
    def peak_bytes(self) -> int | None:
        """The changed program's peak on one device, or None if it compiled nothing new."""
        return self._outcome.peak_bytes

    @property
    def fits(self) -> bool | None:
        """Whether the peak is within the limit that `tune` was given, or None if there was none."""
        return self._outcome.fits

    @property
    def curve(self) -> tuple[Point, ...]:
        """The time and the peak of each program that a search for less memory compiled, smallest first."""
        return self._outcome.curve

    @property
    def first_call(self) -> FirstCall | None:
        """The seconds to the first result `before` and `after` the change, where they were measured."""
        return self._outcome.first_call

    @property
    def break_even(self) -> int | None:
        """The number of calls at which a sooner first call stops paying, or None if calls are no slower."""
        return self._outcome.break_even

    @property
    def recipe(self) -> Recipe:
        return Recipe(*self._outcome.changes)

    @property
    def compiled(self) -> Snapshot | None:
        """The changed program as XLA compiled it, or None if XLA did not."""
        return self._outcome.compiled

    @cached_property
    def diff(self) -> Diff | None:
        """The diff from the original's compiled module to this one, or None if it did not compile."""
        return diff(self._result.original.module, self.compiled.module) if self.compiled else None

    @property
    def stablehlo(self) -> str:
        """The text of the changed StableHLO. It cannot hold compiler options, so a comment names them."""
        if isinstance(file := self._result.stablehlo, str):
            raise HloscopeError(f"This trial has no StableHLO. {file}")
        options = plan_of(each for each in self._outcome.changes if isinstance(each, Options)).options
        comment = f"// The trial compiled this with the XLA options {dict(options)!r}.\n" if options else ""
        return comment + file.text()

    @cached_property
    def function(self) -> Function:
        """The changed program, which is called like the original and has all its effects."""
        if self.verdict in ("wrong", "failed"):
            raise HloscopeError(f"This trial has no function. It is {self.verdict}: {self._outcome.failure}")
        if (function := self._build()) is None:
            raise HloscopeError(
                "This trial has no Python behind it. `trial.recipe(f)` applies it to a function."
            )
        return function

    @property
    def patch(self) -> str | None:
        """The change as a unified diff of your Python, for `git apply` in the working directory.

        It is None where no patch holds, and `make_patch().reason` then says why. The first use takes as long
        as a few trials.
        """
        return self.make_patch().diff

    def make_patch(self, *, progress: Progress = silent) -> Patch:
        """Writes the change as Python, and then runs, checks and times that text. No file is written to.

        Print the result to see the diff with its own figures, or else the reason and how to load the recipe.
        """
        if (patch := self._outcome.patch) is None:
            if reason := self._outcome.why_no_patch:
                return Patch(reason=reason)
            if self._write is None:
                return Patch(reason=NO_FUNCTION, fallback=as_recipe(self._outcome.changes))
            self._outcome = self._outcome.updated(patch=(patch := self._write(progress)))
            self._result = dataclasses.replace(self._result, outcome=self._outcome)
        return patch


def outcome_of(trial: Trial) -> Outcome:
    """Returns a trial's figures as plain data, for the front ends."""
    return trial._outcome


def result_of(trial: Trial) -> Result:
    return trial._result

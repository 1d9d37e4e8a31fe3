"""Ends a search early enough that its winner can still be timed."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import NoReturn

from hloscope.backends import hosts
from hloscope.child import end_idle_children
from hloscope.experiment.timing import MIN_ROUNDS
from hloscope.progress import Cancelled, Progress

_GRACE = 0.1
"""The part of the budget by which checking and timing a gain may overrun it."""


class Budget:
    def __init__(self, seconds: float, progress: Progress) -> None:
        self.seconds = seconds
        self._is_spent = False
        self._progress, self._start = progress, time.monotonic()
        self._reserve = self._longest_compile = 0.0

    @property
    def timing_seconds(self) -> float:
        return min(1.5, self.seconds / 40)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

    @property
    def spare_seconds(self) -> float:
        """What is left for a second timing of the winner, with the overrun that is allowed."""
        return max(min((1 + _GRACE) * self.seconds - self.elapsed, 3 * self._reserve), self.timing_seconds)

    @property
    def trial_seconds(self) -> float:
        """An estimate of what one more trial takes."""
        return self._longest_compile + self._reserve

    def plan(self, run_seconds: float, compile_seconds: float) -> None:
        """Sets time aside for the last timing, given how long the original takes to run and to compile."""
        self._reserve = max(self.timing_seconds, 2 * (MIN_ROUNDS + 2) * run_seconds) + self.seconds / 50
        self._longest_compile = compile_seconds

    def run(self, search: Callable[[], object]) -> str:
        """Runs a search on every host. If it ends early, returns why, as in "was stopped"."""
        try:
            with hosts.all_or_none():
                search()
        except (Cancelled, KeyboardInterrupt):
            end_idle_children()
            return f"reached its budget of {self.seconds:g} s" if self._is_spent else "was stopped"
        return ""

    def end(self) -> NoReturn:
        """Ends the search, since its time is up."""
        self._is_spent = True
        raise Cancelled

    def report(self, subject: str, step: str) -> None:
        """Reports a step of some work, with the part of the budget that has gone."""
        self._progress(f"{subject}: {step[0].lower()}{step[1:]}", min(self.elapsed / (self.seconds or 1), 1))

    def reporter(self, subject: str, *, may_overrun: bool = False) -> Progress:
        """Returns a way to report the steps of some work, which raises `Cancelled` when the time is up.

        With `may_overrun`, the work may go past the budget by a tenth of it and one compilation.
        """

        def report(step: str, _: float | None) -> None:
            self.report(subject, step)
            compilation = 0 if step.startswith("Compiling") else self._longest_compile
            self._require(-_GRACE * self.seconds - compilation if may_overrun else 0)

        return report

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        """XLA cannot be stopped, so it starts only if it is likely to end in time."""
        self._require(self._longest_compile)
        start = time.monotonic()
        yield
        self._longest_compile = max(self._longest_compile * 0.75, time.monotonic() - start)

    def _require(self, seconds: float) -> None:
        if self.elapsed + seconds + self._reserve >= self.seconds:
            self.end()

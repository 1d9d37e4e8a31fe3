"""Work that must not hold up a key. Each lane does one job at a time, and a newer job replaces it."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from hloscope.errors import HloscopeError
from hloscope.progress import Cancelled, Progress
from hloscope_tui.interpreter import give_way

T = TypeVar("T")

_CLOSING_SECONDS = 3
_LULL_SECONDS = 0.25


@dataclass(eq=False)
class Job:
    work: Callable[[Progress], Any]
    done: Callable[[Any], object]
    failed: Callable[[str], object]
    is_patient: bool
    """It stands aside while any other kind of job runs, and while keys are coming."""
    step: str
    fraction: float | None = None
    started: float = field(default_factory=time.monotonic)


class Lanes:
    """`deliver` runs a function on the UI's thread. Every method is called from that thread."""

    def __init__(
        self, deliver: Callable[[Callable[[], None]], object], failed: Callable[[str], object]
    ) -> None:
        self.jobs: dict[str, Job] = {}
        """Those whose result is still wanted."""
        self._deliver, self._failed = deliver, failed
        self._running: dict[str, threading.Thread] = {}
        self._changed = threading.Condition()
        self.last_key = 0.0

    def run(
        self,
        lane: str,
        step: str,
        work: Callable[[Progress], T],
        done: Callable[[T], object],
        *,
        failed: Callable[[str], object] | None = None,
        is_patient: bool = False,
    ) -> None:
        """`step` says what is being done, until the work says more."""
        with self._changed:
            self.jobs[lane] = Job(work, done, failed or self._failed, is_patient, step)
            self._changed.notify_all()
        self._start(lane)

    def note_key(self) -> None:
        self.last_key = time.monotonic()

    def cancel(self, *lanes: str) -> None:
        """Their results are dropped at once, and the work ends at its next report of progress."""
        with self._changed:
            for lane in lanes:
                self.jobs.pop(lane, None)
            self._changed.notify_all()

    def close(self, *, wait_for: str) -> None:
        """Cancels every job, and gives one lane the time to clear up."""
        self.cancel(*self.jobs)
        if thread := self._running.get(wait_for):
            thread.join(_CLOSING_SECONDS)

    def _start(self, lane: str) -> None:
        if lane in self.jobs and lane not in self._running:
            # A daemon, so that quitting never waits for a large diff.
            thread = threading.Thread(target=self._work, args=(lane, self.jobs[lane]), daemon=True)
            self._running[lane] = thread
            thread.start()

    def _work(self, lane: str, job: Job) -> None:
        def progress(step: str, fraction: float | None) -> None:
            while job.is_patient and (lull := self.last_key + _LULL_SECONDS - time.monotonic()) > 0:
                time.sleep(lull)  # A thread at work would take every other turn of the interpreter.
            with self._changed:
                self._changed.wait_for(lambda: self.jobs.get(lane) is not job or self._may_run(job))
                if self.jobs.get(lane) is not job:
                    raise Cancelled
            job.step, job.fraction = step, fraction

        if job.is_patient:
            give_way()
        outcome: Callable[[], object] | None = None
        try:
            progress(job.step, None)
            outcome = functools.partial(job.done, job.work(progress))
        except Cancelled:
            pass
        except (HloscopeError, OSError) as error:
            outcome = functools.partial(job.failed, str(error))
        except Exception as error:  # One view that fails must not cost the user the others.
            outcome = functools.partial(job.failed, f"This is a fault in hloscope: {error!r}")
        with contextlib.suppress(RuntimeError):  # The app has closed.
            self._deliver(lambda: self._finish(lane, job, outcome))

    def _may_run(self, job: Job) -> bool:
        return not job.is_patient or all(each.is_patient for each in self.jobs.values())

    def _finish(self, lane: str, job: Job, outcome: Callable[[], object] | None) -> None:
        del self._running[lane]
        if self.jobs.get(lane) is job:
            self.cancel(lane)
            if outcome:
                outcome()
        self._start(lane)

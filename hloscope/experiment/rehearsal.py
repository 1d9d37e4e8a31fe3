"""Compiles and runs a program in a child before this process does."""

import concurrent.futures
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
from jax.stages import Lowered

from hloscope._compat import jobs, lowerings
from hloscope._compat.hook import Swap
from hloscope.errors import IncompatibleJax
from hloscope.experiment import hosts
from hloscope.experiment.child import ChildFailed, call_in_child
from hloscope.experiment.inputs import Sample, inputs_of
from hloscope.experiment.runner import to_host
from hloscope.progress import Progress

_START_SECONDS = 60
_LIMITS_OF_A_CHILD = {
    "Unable to initialize backend|Unknown backend": "a second process cannot open the device",
    "RESOURCE_EXHAUSTED.*[Aa]llocat": "the device has too little memory left for a second process",
    "No FFI handler|No registered implementation": "its custom calls exist only in this process",
}
"""Errors that say nothing of the program."""


@dataclass(frozen=True, slots=True)
class Rehearsal:
    """The original's times set the limits."""

    given: Sequence[jax.Array]
    devices: Sequence[Any]
    compile_seconds: float
    run_seconds: float

    def rehearse(
        self,
        lowered: Lowered,
        options: Mapping[str, Any],
        swap: Swap | None,
        samples: Sequence[Sample],
        progress: Progress,
    ) -> str:
        """Raises `ChildFailed` for a crash or a hang. Returns a note on what could not be tried."""
        runs = samples if len(self.devices) == 1 else ()
        limit = 5 + 100 * self.run_seconds
        finished = self._count_finished(lowered, options, swap, runs, limit, progress)
        if isinstance(finished, str):
            return f"It ran unguarded: {finished.rstrip('.')}."
        if finished < len(runs):
            raise ChildFailed(
                f"on {runs[finished].name} it had not finished after {limit:.0f} s, and was stopped"
            )
        return (
            "Only its compilation was guarded, since it runs on several devices." if runs != samples else ""
        )

    def ending(self, lowered: Lowered, samples: Sequence[Sample], progress: Progress) -> list[Sample]:
        """Returns the samples on which the original is seen to end. On others a loop may wait for ever."""
        if len(self.devices) > 1:
            return []
        ending, waiting = [], list(samples)
        while waiting:
            finished = self._count_finished(lowered, {}, None, waiting, 0.5 + 20 * self.run_seconds, progress)
            if isinstance(finished, str):
                break
            ending += waiting[:finished]
            waiting = waiting[finished + 1 :]
        return ending

    def _count_finished(
        self,
        lowered: Lowered,
        options: Mapping[str, Any],
        swap: Swap | None,
        samples: Sequence[Sample],
        limit: float,
        progress: Progress,
    ) -> int | str:
        """Compiles the program in a child, and runs it on one sample after another.

        Returns how many of them ended within `limit` seconds each, or why no child could try them.
        """
        try:
            if reason := _unfit(lowered):
                return reason
            job = jobs.job_of(lowered, self.devices, options, swap)
            arguments = (lowerings.main_arguments(lowered, inputs_of(each, self.given)) for each in samples)
            return call_in_child(
                _compile_and_run,
                job,
                [[to_host(each) for each in inputs] for inputs in arguments],
                limit,
                seconds=_START_SECONDS + 10 * self.compile_seconds + limit * len(samples),
                step="Trying it in another process",
                progress=progress,
                warm=True,
                platform=job.platform,
            )
        except IncompatibleJax as error:
            return str(error)
        except ChildFailed as error:
            for pattern, reason in _LIMITS_OF_A_CHILD.items():
                if re.search(pattern, str(error)):
                    return reason
            raise


def _unfit(lowered: Lowered) -> str:
    """Returns why no child can run the program, or "" if one can."""
    if lowerings.platform_of(lowered) not in ("cpu", "cuda"):
        return "a second process cannot open the device"
    if hosts.are_several():
        return "it spans several processes"
    return "its callbacks exist only in this process" if lowerings.has_host_effects(lowered) else ""


def _compile_and_run(job: jobs.Job, runs: list[list[Any]], limit: float) -> int:
    execute = jobs.load_job(job)
    pool = concurrent.futures.ThreadPoolExecutor(1)
    for number, inputs in enumerate(runs):
        try:
            pool.submit(execute, inputs).result(limit)
        except TimeoutError:
            return number
    pool.shutdown()
    return len(runs)

"""Compiles and runs a program in a child before this process does."""

import concurrent.futures
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
from jax.stages import Lowered

from hloscope._compat import compiling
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
    compile_seconds: float
    run_seconds: float

    def rehearse(
        self,
        lowered: Lowered,
        options: Mapping[str, Any],
        swap: compiling.Swap | None,
        samples: Sequence[Sample],
        progress: Progress,
    ) -> str:
        """Raises `ChildFailed` for a crash or a hang. Gives a note on what could not be tried."""
        if reason := _unfit(lowered):
            return f"It ran unguarded: {reason}."
        job = compiling.job_of(lowered, options, swap)
        runs = samples if len(job.device_ids) == 1 else ()
        limit = 5 + 100 * self.run_seconds
        finished = self._count_finished(job, lowered, runs, limit, progress)
        if isinstance(finished, str):
            return f"It ran unguarded: {finished}."
        if finished < len(runs):
            raise ChildFailed(
                f"on {runs[finished].name} it had not finished after {limit:.0f} s, and was stopped"
            )
        return (
            "Only its compilation was guarded, since it runs on several devices." if runs != samples else ""
        )

    def ending(self, lowered: Lowered, samples: Sequence[Sample], progress: Progress) -> list[Sample]:
        """Those on which the original is seen to end. A loop that waits for a value may never see it."""
        if _unfit(lowered) or (job := compiling.job_of(lowered, {})).device_ids[1:]:
            return []
        ending, waiting = [], list(samples)
        while waiting:
            finished = self._count_finished(job, lowered, waiting, 0.5 + 20 * self.run_seconds, progress)
            if isinstance(finished, str):
                break
            ending += waiting[:finished]
            waiting = waiting[finished + 1 :]
        return ending

    def _count_finished(
        self,
        job: compiling.Job,
        lowered: Lowered,
        samples: Sequence[Sample],
        limit: float,
        progress: Progress,
    ) -> int | str:
        """Or else the reason why the child could not tell."""
        arguments = (compiling.main_arguments(lowered, inputs_of(sample, self.given)) for sample in samples)
        try:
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
        except ChildFailed as error:
            for pattern, reason in _LIMITS_OF_A_CHILD.items():
                if re.search(pattern, str(error)):
                    return reason
            raise


def _unfit(lowered: Lowered) -> str:
    """Why no child can run it, if none can."""
    if compiling.platform_of(lowered) not in ("cpu", "cuda"):
        return "a second process cannot open the device"
    if hosts.are_several():
        return "it spans several processes"
    return "its callbacks exist only in this process" if compiling.has_host_effects(lowered) else ""


def _compile_and_run(job: compiling.Job, runs: list[list[Any]], limit: float) -> int:
    execute = compiling.load_job(job)
    pool = concurrent.futures.ThreadPoolExecutor(1)
    for number, inputs in enumerate(runs):
        try:
            pool.submit(execute, inputs).result(limit)
        except TimeoutError:
            return number
    pool.shutdown()
    return len(runs)

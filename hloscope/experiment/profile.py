"""Measures where the time of a call goes: the time with no profiler, and the shares from a trace.

A program that launches few kernels is traced whole, several times. One that launches millions would give a
trace of gigabytes, so short windows of it are traced, spread evenly over the call.
"""

import dataclasses
import functools
import statistics
import timeit

import jax
import jax.numpy as jnp

from hloscope._compat import compiling
from hloscope._compat.profiling import record
from hloscope.analysis.execution import execution_of
from hloscope.analysis.timing.attribution import Tally, spread_of
from hloscope.analysis.timing.profile import Profile
from hloscope.analysis.timing.reader import MAX_LAUNCHES, SAMPLED, TraceReader
from hloscope.analysis.timing.windows import from_windows, long_kernels, with_long_kernels
from hloscope.backends import hosts
from hloscope.backends.attached import device_name
from hloscope.experiment import timing
from hloscope.experiment.original import Original
from hloscope.experiment.peaks import peaks_of
from hloscope.experiment.sampling import WINDOW_SECONDS, Sampler
from hloscope.formats.reader import ModuleReader
from hloscope.formats.reports.trace import Launch
from hloscope.progress import Progress, silent

_SECONDS = 0.5
"""For the unprofiled calls, and again for the traced ones, though each gets at least three calls."""
_MAX_RUNS = 30
_DISTURBED, _EVENT_SECONDS, _MORE_TRACES = 1.3, 2e-6, 3
"""A trace is taken again if its calls are this many times as slow, apart from the cost of their events."""
_MIN_BLIND = 0.03
_FIRST_WINDOWS, _WINDOWS = 8, 40


def profile_of(original: Original, progress: Progress = silent) -> Profile:
    profile = _Profiler(original, progress).profile()
    with timing.LOCK:
        peaks = peaks_of(original.device, progress)
    return dataclasses.replace(profile, peaks=peaks)


def times_of(original: Original, progress: Progress) -> Profile:
    """Returns a profile without the device's peaks, which take time to measure."""
    with hosts.all_or_none():
        return _Profiler(original, progress).profile()


class _Profiler:
    def __init__(self, original: Original, progress: Progress) -> None:
        self._original, self._progress = original, progress
        self._runner, self._inputs = original.executable, original.inputs
        self._module, self._is_cpu = original.timeline.final.module, original.device.platform == "cpu"
        launch_cost = launch_seconds() if self._is_cpu else 0
        self._reader = TraceReader(original.timeline, original.device.platform, launch_cost)
        self._wall = 0.0

    def profile(self) -> Profile:
        counts = [runs for _, runs in execution_of(self._module).kernels.values()]
        launches: float = sum(runs.count for runs in counts)
        is_counted = all(runs.is_exact for runs in counts)
        notes, tally, calls = list(self._original.notes), Tally.empty(), list[Tally]()
        with timing.LOCK:
            self._progress("Warming up", None)
            timing.time_call(self._runner, self._inputs)
            self._progress("Timing", None)
            walls = timing.time_alone(self._runner, self._inputs, _SECONDS)
            self._wall = statistics.median(walls)
            # Processes have to make the same calls, and the number that sampling makes is up to chance.
            can_sample = self._is_cpu and not hosts.are_several() and self._wall > 2 * WINDOW_SECONDS
            may_be_many = launches > MAX_LAUNCHES or not is_counted
            if can_sample and may_be_many and (sampled := self._sampled(launches)):
                tally, notes = sampled, [*notes, SAMPLED]
            elif launches:
                tally, calls = self._whole_calls(launches if is_counted else None)
        return Profile(
            module=self._module.name,
            device=device_name(self._original.device),
            runs=len(walls),
            wall_seconds=self._wall,
            unaccounted_seconds=max(self._wall - tally.own.total(), 0),
            instructions=self._reader.attribution.instructions(tally, calls),
            spread=spread_of(walls),
            runtime_seconds=tally.runtime,
            notes=tuple(notes),
        )

    def _whole_calls(self, launches: float | None) -> tuple[Tally, list[Tally]]:
        """Returns the median call, and all the calls that it is the median of.

        Where the number of launches is not known, one call is traced first to count them.
        """
        walls, runs = self._traced(1) if launches is None else ([], [])
        launches = launches or max(map(len, runs))
        count = int(min(max(_SECONDS / self._wall, 3), _MAX_RUNS, max(MAX_LAUNCHES / launches, 1)))
        if count > len(walls):
            more_walls, more_runs = self._traced(count - len(walls))
            walls, runs = walls + more_walls, runs + more_runs
        # In some traces, copies take many times as long as usual, probably since their pages are new.
        # The next trace is often free of that.
        expected = _DISTURBED * self._wall + launches * _EVENT_SECONDS
        may_repeat = self._is_cpu and not hosts.are_several() and count * self._wall <= 2 * _SECONDS
        for _ in range(_MORE_TRACES if may_repeat else 0):
            if statistics.median(walls) > expected:
                walls, runs = min((walls, runs), self._traced(count), key=lambda e: statistics.median(e[0]))
        return self._reader.calls(runs, walls, self._wall)

    def _traced(self, count: int) -> tuple[list[float], list[list[Launch]]]:
        """Returns the times of that many calls under the profiler, and their launches on each device."""
        depth, walls = min(timing.queue_depth([self._runner], self._inputs), count), list[float]()

        def work() -> None:
            while len(walls) < count:
                self._progress("Profiling", len(walls) / count)
                walls.extend([timing.time_call(self._runner, self._inputs, depth)] * depth)

        trace = record(work)
        self._progress("Reading the trace", None)
        return walls, self._reader.runs(trace)

    def _sampled(self, launches: float) -> Tally | None:
        """Returns a call put together from samples, or None if they show that it can be traced whole."""
        sampler = Sampler(functools.partial(self._runner, self._inputs), self._wall, self._progress)
        windows: list[tuple[Tally, float, float]] = []
        for count in (_FIRST_WINDOWS, _WINDOWS - _FIRST_WINDOWS):
            windows += [(self._reader.window(trace), *rest) for trace, *rest in sampler.windows(count)]  # type: ignore[misc]
            if max(launches, from_windows(windows, self._wall)[0].calls.total()) <= MAX_LAUNCHES:
                return None
        whole, blind = from_windows(windows, self._wall)
        long = Tally.empty()
        if blind > _MIN_BLIND * self._wall:
            places = [(place, tally.span < length / 2) for tally, length, place in windows]
            usual = {name: whole.own[name] / calls for name, calls in whole.calls.items()}
            for trace in sampler.long_traces(places):
                long += long_kernels(trace, self._module, usual, WINDOW_SECONDS / 10)
        return with_long_kernels(whole, blind, long)


@functools.cache
def launch_seconds() -> float:
    """Measures what XLA's CPU runtime spends on starting one kernel, with a loop of scalar ones."""
    trips = 5000

    def loop(x: jax.Array) -> jax.Array:
        return jax.lax.fori_loop(0, trips, lambda _, x: (x + 1) * x - x, x)  # type: ignore[no-any-return]

    with jax.set_mesh(None), jax.default_device(jax.local_devices(backend="cpu")[0]):
        start = jnp.zeros(())
        options = {"xla_disable_hlo_passes": "fusion,small-while-loop-hoisting"}
        compiled = compiling.compile_afresh(jax.jit(loop).lower(start), options)
    module = ModuleReader().read_text(compiled.as_text() or "", "the loop")
    launches = sum(runs.count for _, runs in execution_of(module).kernels.values())
    return min(timeit.repeat(lambda: compiled(start).block_until_ready(), number=1, repeat=5)) / launches

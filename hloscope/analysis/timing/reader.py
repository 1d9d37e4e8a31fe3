"""Reads the traces that hloscope itself takes of one module, less the profiler's own cost."""

import statistics
from collections import Counter
from collections.abc import Sequence

from hloscope.analysis.timing import overhead
from hloscope.analysis.timing.attribution import Attribution, Tally, median_call
from hloscope.errors import InputError
from hloscope.formats.files import file_of_bytes
from hloscope.formats.reports.trace import Launch, read_trace
from hloscope.ir.timeline import Timeline

MAX_LAUNCHES = 60_000
"""In one trace. Collecting and reading an event takes far longer than a small kernel does."""
SAMPLED = "A call launches too many kernels to trace, so the shares and the counts come from short samples."


class TraceReader:
    def __init__(self, timeline: Timeline, platform: str, launch_cost: float) -> None:
        """`launch_cost` is the time that a CPU's runtime spends on starting one kernel."""
        self.attribution, self._platform, self.launch_cost = Attribution(timeline), platform, launch_cost

    def runs(self, trace: bytes) -> list[list[Launch]]:
        """Returns the launches of each call on each device. Raises `InputError` if there are none."""
        return self.attribution.runs(read_trace(file_of_bytes("the profiler's trace", trace)))

    def calls(
        self, runs: Sequence[Sequence[Launch]], traced_walls: Sequence[float], wall: float
    ) -> tuple[Tally, list[Tally]]:
        """Returns the median of whole calls, and each of them, fitted to the `wall` time with no profiler."""
        holders = self._holders(runs)
        calls = [(run[0].device, self._tally(run, holders)) for run in runs]
        median = median_call(calls)
        # The time outside every instruction is the same part of a call with the profiler as without.
        covered = wall * min(median.covered / statistics.median(traced_walls), 1)
        fitted = overhead.fitted(median, holders, self.launch_cost, covered)
        scales = {name: each / median.own[name] for name, each in fitted.own.items() if each}
        spreads = (Counter({name: call.own[name] * scales[name] for name in scales}) for _, call in calls)
        return fitted, [fitted._replace(own=own) for own in spreads]

    def window(self, trace: bytes) -> Tally:
        """Returns what ran in a short part of a call."""
        try:
            runs = self.runs(trace)
        except InputError:  # The window fell inside one long kernel.
            return Tally.empty()
        holders = self._holders(runs)
        mean = median_call([(number, self._tally(run, holders)) for number, run in enumerate(runs)])
        return overhead.fitted(mean, holders, self.launch_cost)

    def _holders(self, runs: Sequence[Sequence[Launch]]) -> set[str]:
        # A GPU's events are all kernels. Elsewhere, that of a loop or call spans those of its body.
        is_gpu = self._platform == "gpu"
        return self.attribution.holders(() if is_gpu else {each.instruction for run in runs for each in run})

    def _tally(self, run: Sequence[Launch], holders: set[str]) -> Tally:
        if self._platform != "cpu":  # An accelerator times its own kernels, and the profiler adds nothing.
            return self.attribution.tally(run, holders)
        calm, empty_event = overhead.without_stalls(run, holders)
        return overhead.net(self.attribution.tally(calm, holders), holders, empty_event, self.launch_cost)

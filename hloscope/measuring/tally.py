"""What is known so far of each function of a running script, and when to watch its next call."""

import statistics
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from hloscope.ir.source import Source
from hloscope.measuring.kept import KeptCall
from hloscope.measuring.reasons import Inputs
from hloscope.records.run import Compilation, Function, Stages, Traced

_SHARE = 0.06
"""The part of a run in which the script may wait for watched calls, and so overlap no work with them."""
_LEAST_GAP, _SHORT = 0.1, 0.002
_EARLY_CALLS, _LEAST_CALLS, _EARLY_SECONDS = 8, 3, 2
"""The first calls are all watched, as many as fit in this time."""
_TRACED_CALLS = 3
_HARMLESS_RATE = 1e6
"""Bytes of trace a second. That is about 10,000 events, which add 1% to a call."""
_MAX_COMPARED, _MAX_TIMES = 8, 200


@dataclass(slots=True, eq=False)
class FunctionTally:
    name: str
    source: Source | None
    calls: int = 0
    compilations: list["CompilationTally"] = field(default_factory=list)
    inputs: deque[Inputs] = field(default_factory=lambda: deque(maxlen=_MAX_COMPARED))

    def record(self) -> Function:
        return Function(self.name, self.source, tuple(each.record() for each in self.compilations))


@dataclass(slots=True, eq=False)
class CompilationTally:
    function: FunctionTally
    reason: str = ""
    stages: Stages = field(default_factory=Stages)
    label: str = ""
    final: Path | None = None
    """The file of its compiled module."""
    calls: int = 0
    due: float = 0
    """The time after which a call is to be watched."""
    last_watch: tuple[float, int] = (0, 0)
    """When it ended, and the number of that call."""
    first: float | None = None
    warm: list[float] = field(default_factory=list)
    weights: list[int] = field(default_factory=list)
    """How many calls each of those stands for: itself, and those since the watch before it."""
    slowed: list[float] = field(default_factory=list)
    """The times of warm calls to which the profiler added much."""
    traced_calls: int = 0
    """Of the warm ones."""
    traces: list[Traced] = field(default_factory=list)
    is_traced_whole: bool | None = None
    smallest_result: int | None = None
    """Its place among the flat results. Holding that one, to see when a call ends, costs the least."""
    kept_call: KeptCall | None = None

    def count(self, calls: int = 1) -> None:
        self.calls += calls
        self.function.calls += calls

    @property
    def watched(self) -> int:
        return (self.first is not None) + len(self.warm) + len(self.slowed)

    @property
    def wants_trace(self) -> bool:
        """The first call is traced in case it is the only one. Then traced and plain calls take turns."""
        if self.final is None or self.first is None:
            return self.final is not None and self in self.function.compilations[:_TRACED_CALLS]
        return self.traced_calls < min(len(self.warm), _TRACED_CALLS)

    def add_time(self, start: float, seconds: float, traced_bytes: int) -> None:
        """A watched call is slower by a fraction of a millisecond, which the pace of the others may show."""
        (then, calls_then), self.last_watch = self.last_watch, (start + seconds, self.calls)
        between = max(self.calls - calls_then - 1, 0)
        if seconds < _SHORT and between and not traced_bytes:
            seconds = min(seconds, (start - then) / between)
        if self.first is None:
            self.first = seconds
            return
        self.traced_calls += bool(traced_bytes)
        if traced_bytes > _HARMLESS_RATE * seconds:
            self.slowed.append(seconds)
        else:
            self.weights.append(between + 1)  # First, since another thread may be making the record.
            self.warm.append(seconds)

    def schedule(self, now: float, cost: float, rivals: int) -> None:
        """`cost` is the time of the last watch, and `rivals` the compilations that share the allowance."""
        early = min(max(_EARLY_SECONDS / (cost * rivals), _LEAST_CALLS), _EARLY_CALLS)
        self.due = now if self.watched < early else now + max(cost * rivals / _SHARE, _LEAST_GAP)

    def record(self) -> Compilation:
        times = (warm := self.warm[:]) or self.slowed or ([] if self.first is None else [self.first])
        mean = statistics.fmean(times or [0], self.weights[: len(warm)] or None)
        seconds = (self.first or 0) + max(self.calls - 1, 0) * mean
        thinned = tuple(times[:: len(times) // _MAX_TIMES + 1])
        return Compilation(
            self.label, self.reason, self.stages, self.calls, seconds, thinned, (*self.traces,)
        )

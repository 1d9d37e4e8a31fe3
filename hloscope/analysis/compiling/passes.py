"""Ties the measured runs of passes to the snapshots of a timeline, and finds the work that a pass did."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from hloscope.analysis.cost import costs_of
from hloscope.compare.history import History
from hloscope.formats.reports.compiling import CompileTrace, PassRun
from hloscope.ir.instruction import Instruction
from hloscope.ir.module import Module
from hloscope.ir.timeline import PIPELINE_START, Timeline, plain_name

_FOLDING = plain_name("constant_folding")
_FREE = ("constant", "parameter", "broadcast", "iota", "reshape", "tuple", "get-tuple-element")
_SLOW_STEP = 20
_UNEXPLAINED = 50
"""A pass is out of line if it takes this many times as long as the others, for the size of its input."""
_LEAST_SHARE = 0.1


@dataclass(frozen=True, slots=True)
class PlacedRun:
    name: str
    seconds: float
    before: int
    """The index of the snapshot that it started from."""
    after: int | None
    """That of the snapshot that it made. It is None if it changed nothing, or if the dump lacks it."""
    excess: float = 1
    """Its time over what is usual for an input of its size."""

    @property
    def is_folding(self) -> bool:
        return plain_name(self.name) == _FOLDING


def placed_runs(trace: CompileTrace, timeline: Timeline) -> list[PlacedRun]:
    """Returns each run of a pass with the snapshots before and after it.

    The snapshots were written by another compilation, so they are matched to the runs by their names.
    """
    made, position = dict[int, int](), 0
    for index, snapshot in enumerate(timeline):
        wanted = PassRun(snapshot.pipeline, snapshot.name, 0, snapshot.next_pass)
        later = range(position, len(trace.passes)) if snapshot.stage == "pass" else ()
        if (found := next((n for n in later if _are_alike(trace.passes[n], wanted)), None)) is not None:
            made[found], position = index, found + 1
    latest, befores = timeline.index(timeline.at("input") or timeline[0]), []
    for number in range(len(trace.passes)):
        befores.append(latest)
        latest = made.get(number, latest)
    rates = [run.seconds / (timeline[n].file.size or 1) for run, n in zip(trace.passes, befores, strict=True)]
    # With no snapshots of passes, the slowest tenth stands for those that changed something.
    busy = [rates[n] for n in made if rates[n] and trace.passes[n].name != PIPELINE_START]
    usual = statistics.median(busy or sorted(rates)[len(rates) * 9 // 10 :] or [1]) or 1
    return [
        PlacedRun(run.name, run.seconds, before, made.get(number), rate / usual)
        for number, (run, before, rate) in enumerate(zip(trace.passes, befores, rates, strict=True))
    ]


def is_unexplained(run: PlacedRun, trace: CompileTrace) -> bool:
    """Says whether a pass took a good part of the compilation, and far longer than its input explains."""
    return run.excess >= _UNEXPLAINED and run.seconds >= _LEAST_SHARE * trace.seconds


def foldings(timeline: Timeline) -> list[int]:
    """Returns the index of each snapshot that constant folding made."""
    return [index for index, each in enumerate(timeline) if index and plain_name(each.name) == _FOLDING]


def folded(timeline: Timeline, index: int) -> Iterator[tuple[Instruction, float]]:
    """Yields the ops that XLA worked out to make a snapshot, each with its work."""
    history = timeline.remembered(History)
    before, after = history.module(index - 1), history.module(index)
    if before is None or after is None:
        return
    for each in before.instructions.values():
        is_top = before.owners[each.name].name in after.computations
        if is_top and each.name not in after.instructions and each.operation not in _FREE:
            yield each, folding_work(before, each)


def folding_work(module: Module, instruction: Instruction) -> float:
    """Returns the steps of an op in XLA's interpreter, which is slow at calling a computation or indexing."""
    is_slow = bool(instruction.callees) or instruction.operation in ("gather", "convolution")
    return costs_of(module).instructions[instruction.name].steps * (_SLOW_STEP if is_slow else 1)


def touched(timeline: Timeline, run: PlacedRun) -> list[tuple[Instruction, float]]:
    """Returns the instructions of a pass's input that it worked on, each with a weight."""
    if run.after is None:
        return []
    if run.is_folding:
        return list(folded(timeline, run.after))
    history = timeline.remembered(History)
    before, after = history.module(run.before), history.module(run.after)
    if before is None or after is None:
        return []
    kept = {(each.name, each.operands) for each in after}
    return [(each, 1) for each in before if (each.name, each.operands) not in kept]


def _are_alike(run: PassRun, snapshot: PassRun) -> bool:
    names = (run.pipeline, snapshot.pipeline), (run.name, snapshot.name)
    is_next_alike = not snapshot.next_pass or plain_name(run.next_pass) == plain_name(snapshot.next_pass)
    return is_next_alike and all(plain_name(ours) == plain_name(theirs) for ours, theirs in names)

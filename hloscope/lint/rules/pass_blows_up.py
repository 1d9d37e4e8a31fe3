"""A pass makes the program several times as large, and all that follows has to compile that."""

import itertools
from collections.abc import Iterator

from hloscope.analysis.compiling.passes import placed_runs
from hloscope.analysis.compiling.times import CODE, counts_by_line
from hloscope.analysis.program import AnalysedProgram
from hloscope.compare.history import History
from hloscope.ir.module import Module
from hloscope.lint import compiling
from hloscope.lint.rule import LintRule, Occurrence

_GROWTH, _MIN_ADDED = 3, 2000
_MIN_ADDED_BYTES = 50 * _MIN_ADDED
_ADVICE = (
    "XLA copies a jitted function to each place that calls it, and a cheap op into each fusion that reads "
    "it. Make repeated calls from a `jax.lax.scan`, which is compiled once."
)


def find(program: AnalysedProgram) -> Iterator[Occurrence]:
    timeline, history = program.timeline, program.timeline.remembered(History)
    indexes = [index for index, each in enumerate(timeline) if each.stage != "stablehlo"]
    for old, new in itertools.pairwise(indexes):
        # The sizes of the files rule out nearly every pass, with none of them read.
        if timeline[new].file.size < 2 * timeline[old].file.size + _MIN_ADDED_BYTES:
            continue
        before, after = history.module(old), history.module(new)
        if not before or not after or _ops(after) < max(_GROWTH * _ops(before), _ops(before) + _MIN_ADDED):
            continue
        lines, seconds = counts_by_line(before), _seconds_after(program, new)
        added = {place: count - lines.get(place, 0) for place, count in counts_by_line(after).items()}
        subject = f"The pass {history.author(new)} takes" if timeline.at("pass") else "XLA's passes take"
        seconds = seconds and seconds * (1 - _ops(before) / _ops(after))
        yield Occurrence(
            compiling.severity(seconds),
            f"{subject} the program from {_ops(before):,} ops to {_ops(after):,}.",
            [],
            ["The line is the one that gains most ops."] if added else [],
            _ADVICE,
            compiling.price(seconds),
            compiling.costliest_line(added),
        )


def _ops(module: Module) -> int:
    return sum(each.operation not in ("parameter", "constant") for each in module)


def _seconds_after(program: AnalysedProgram, index: int) -> float | None:
    if not (trace := program.compiling) or CODE not in trace.stages:
        return None
    return trace.stages[CODE] + sum(
        e.seconds for e in placed_runs(trace, program.timeline) if e.before >= index
    )


RULE = LintRule(
    "pass-blows-up",
    "A pass that makes the program three times as large, by 2,000 ops or more.",
    compiling.WARNS,
    find,
)

"""XLA works out a large value from constants while it compiles, in a slow interpreter."""

from collections.abc import Iterator

from hloscope.analysis.compiling.passes import folded, folding_work, foldings, is_unexplained, placed_runs
from hloscope.analysis.program import AnalysedProgram
from hloscope.analysis.sizes import brief_shape
from hloscope.analysis.sources import sources_of
from hloscope.changes.options import Options
from hloscope.compare.history import History
from hloscope.ir.module import Module
from hloscope.lint import compiling
from hloscope.lint.rule import LintRule, Occurrence

_MANY_STEPS = 10_000_000
_LEAST_SECONDS = 0.2
_ADVICE = "Compute the value once outside `jit` and pass it in, or pass in the constant that it comes from."


def find(program: AnalysedProgram) -> Iterator[Occurrence]:
    timeline = program.timeline
    for index, seconds in _suspects(program).items():
        op, steps = max(folded(timeline, index), key=lambda each: each[1], default=(None, 0))
        if op is not None and (seconds or steps >= _MANY_STEPS):
            yield Occurrence(
                compiling.severity(seconds),
                f"XLA works out a {op.opcode} of constants, {brief_shape(op.shape)}, while it compiles.",
                [],
                ["It does so in an interpreter, which is far slower than the compiled program would be."],
                _ADVICE,
                compiling.price(seconds, is_measured=seconds is not None),
                sources_of(timeline).of(op, index - 1).source,
                Options(xla_disable_hlo_passes=timeline[index].name),
            )


def _suspects(program: AnalysedProgram) -> dict[int, float | None]:
    """Returns the snapshots whose folding was slow, with its seconds, or else those that may have been."""
    if (trace := program.compiling) and trace.passes:
        runs = (each for each in placed_runs(trace, program.timeline) if each.is_folding)
        slow = (each for each in runs if is_unexplained(each, trace) and each.seconds >= _LEAST_SECONDS)
        return {each.after: each.seconds for each in slow if each.after}
    indexes, first = foldings(program.timeline), program.timeline.remembered(History).module(0)
    return dict.fromkeys(indexes) if indexes and first and _works_on_constants(first) else {}


def _works_on_constants(module: Module) -> bool:
    """Says whether a large op reads only constants. That rules most programs out with no pass read."""
    known, ops = set[str](), []
    for each in module:
        if each.operation == "constant" or (each.operands and known.issuperset(each.operands)):
            known.add(each.name)
            ops += [each] if each.operation not in ("constant", "broadcast") else []
    return any(folding_work(module, each) >= _MANY_STEPS / 2 for each in ops)


RULE = LintRule(
    "slow-constant-folding",
    "A large op on constants, which XLA works out while it compiles.",
    compiling.WARNS,
    find,
)

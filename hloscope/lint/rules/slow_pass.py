"""One of XLA's passes takes far longer than the size of its input explains."""

from collections.abc import Iterator

from hloscope import units
from hloscope.analysis.compiling.passes import is_unexplained, placed_runs, touched
from hloscope.analysis.compiling.times import weights_of
from hloscope.analysis.program import AnalysedProgram
from hloscope.lint import compiling
from hloscope.lint.rule import LintRule, Occurrence

_LEAST_SECONDS = 0.5
_ADVICE = (
    "The time of a pass can grow faster than its input, so make the program smaller, as with `jax.lax.scan`. "
    "If it is small already, report it to XLA. `hloscope extract` cuts out a module to send."
)


def find(program: AnalysedProgram) -> Iterator[Occurrence]:
    if (trace := program.compiling) is None:
        return
    timeline, runs = program.timeline, placed_runs(trace, program.timeline)
    # Where the dump has the snapshots, slow folding has a rule of its own.
    slow = [each for each in runs if is_unexplained(each, trace) and not (each.is_folding and each.after)]
    for name in dict.fromkeys(each.name for each in slow):
        worst = max((each for each in slow if each.name == name), key=lambda each: each.seconds)
        seconds = sum(each.seconds for each in runs if each.name == name)
        if seconds >= _LEAST_SECONDS:
            usual = (
                f"That is {units.ratio(worst.excess)} what the other passes take for an input of that size."
            )
            yield Occurrence(
                compiling.severity(seconds),
                f"The pass {name} takes {units.seconds(seconds)}, far longer than its input explains.",
                [],
                [usual],
                _ADVICE,
                compiling.price(seconds, is_measured=True),
                compiling.costliest_line(weights_of(timeline, worst.before, touched(timeline, worst))),
            )


RULE = LintRule(
    "slow-pass",
    "After `compile_time()`, a pass that takes 50 times as long as the others do for an input of its size.",
    compiling.WARNS,
    find,
)

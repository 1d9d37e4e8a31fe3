"""A Python loop puts the same block into the program many times, and XLA compiles each one."""

from collections.abc import Iterator

from hloscope import units
from hloscope.analysis.compiling.repeats import Repeat
from hloscope.analysis.program import AnalysedProgram
from hloscope.changes.roll import Roll
from hloscope.lint import compiling
from hloscope.lint.rule import LintRule, Occurrence

_SCAN = "Write the loop as `jax.lax.scan`, or as `jax.vmap` if its trips do not depend on each other."
_STACK = (
    "Store the weights stacked, with `jax.tree.map(lambda *xs: jnp.stack(xs), *layers)` once outside `jit`, "
    "and go through them with `jax.lax.scan`. Flax has `nn.scan` and `nnx.scan` for that. Stacking them "
    "inside the program takes back much of the gain."
)


def find(program: AnalysedProgram) -> Iterator[Occurrence]:
    total = compiling.total_seconds(program)
    for each in program.repeats:
        # One block has to be compiled in any case.
        seconds = total and total * each.share * (1 - 1 / each.count)
        subject = "This Python loop repeats" if each.loop else "This line repeats"
        evidence = [f"The repeats are {units.count(each.ops, 'op')}, or {each.share:.0%} of the program."]
        yield Occurrence(
            compiling.severity(seconds),
            f"{subject} the same block {each.count:,} times, and XLA compiles each one.",
            [],
            evidence + _on_arguments(each),
            _STACK if each.arguments else _SCAN,
            compiling.price(seconds),
            each.source,
            fix_for(each) if program.timeline[0].stage == "stablehlo" else None,
        )


def fix_for(repeat: Repeat) -> Roll:
    loop = repeat.loop
    return Roll(loop.function, loop.header) if loop else Roll()


def _on_arguments(repeat: Repeat) -> list[str]:
    if not repeat.arguments:
        return []
    example = f", such as {name}" if (name := repeat.arguments[0].op_name.replace("\\'", "'")) else ""
    return [f"Their weights are {units.count(len(repeat.arguments), 'separate argument')}{example}."]


RULE = LintRule(
    "unrolled-loop",
    "A Python loop that repeats one block four times or more, and so makes the program slow to compile.",
    compiling.WARNS,
    find,
)

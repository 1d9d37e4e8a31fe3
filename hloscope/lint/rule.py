"""What a rule is, and what it reports."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from hloscope.analysis.cost import costs_of
from hloscope.analysis.program import AnalysedProgram
from hloscope.changes.change import Change
from hloscope.ir.instruction import Instruction
from hloscope.ir.source import Source
from hloscope.lint.finding import Price
from hloscope.ops.cost import Cost, total
from hloscope.rewrites.rule import Severity

KB, MB = 1000, 1000_000


@dataclass(frozen=True, slots=True)
class Occurrence:
    """One place where a rule applies. Those of one rule on one Python line become one finding."""

    severity: Severity
    message: str
    instructions: Sequence[Instruction]
    """The one to show, and then any others that share the cost."""
    evidence: Sequence[str]
    advice: str
    cost: Price | None = None
    """By default, that of running the instructions."""
    source: Source | None = None
    """By default, that of the first instruction."""
    fix: Change | None = None


@dataclass(frozen=True, slots=True)
class LintRule:
    name: str
    finds: str
    warns: str
    """When it is a warning. Both are for the table in the docs."""
    find: Callable[[AnalysedProgram], Iterable[Occurrence]]
    costs_time: bool = False
    """Whether its price is all the harm that it does. It is then quiet where that is little of a call."""


def price_of(program: AnalysedProgram, kernels: Sequence[Instruction]) -> Price:
    """Their measured time if the profile has them all, else their roofline time, else only their work."""
    work = total(program.cost(each).times(round(program.calls(each))) for each in kernels)
    if kernels and all(each.name in program.times for each in kernels):
        return Price(
            "measured",
            sum(program.times[each.name].total_seconds for each in kernels),
            work.bytes,
            work.flops,
        )
    bounds = [bound.seconds * program.calls(each) for each in kernels if (bound := program.bound(each))]
    if not bounds or len(bounds) < len(kernels):
        return Price("estimated", None, work.bytes, work.flops)
    # Data that stays in a cache moves faster than the roofline allows.
    ceiling = program.profile.wall_seconds if program.profile else math.inf
    return Price("estimated", min(sum(bounds), ceiling), work.bytes, work.flops)


def with_share(program: AnalysedProgram, price: Price, work: Cost | None = None) -> Price:
    """Adds its part of a call: of the measured time if it is measured, and else that of its `work`."""
    if price.is_compiling:
        return price
    if price.basis == "measured":
        return replace(price, share=min(share_of(program, price), 1))
    whole = costs_of(program.module).total.nominal_seconds
    return replace(price, share=min(work.nominal_seconds / whole, 1)) if work and whole else price


def share_of(program: AnalysedProgram, price: Price) -> float:
    """Of the program's measured time, or else of the bytes that it moves."""
    if price.basis == "measured" and price.seconds is not None and program.profile:
        return price.seconds / (program.profile.wall_seconds or 1)
    return price.bytes / (costs_of(program.module).total.bytes or 1)

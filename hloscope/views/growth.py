"""How far a program has grown past its baseline, and on which lines. Nothing is run."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from hloscope import units
from hloscope.analysis.collectives import collectives_of
from hloscope.analysis.cost import costs_of
from hloscope.analysis.memory.holders import memory_of
from hloscope.analysis.program import AnalysedProgram
from hloscope.ir.source import Source
from hloscope.lint.findings import all_findings
from hloscope.records.baseline import Amount, Baseline, Measure
from hloscope.views.inspector import excerpt
from hloscope.views.performance import cells
from hloscope.views.performance.loads import loads_of

MEASURES: Mapping[Measure, tuple[str, Callable[[int], str]]] = {
    "peak_bytes": ("Peak memory", units.byte_size),
    "flops": ("Flops", units.flops),
    "collective_bytes": ("Collective bytes", units.byte_size),
    "warnings": ("Warnings", "{:,}".format),
}

_LEAST_KEPT, _MAX_KEPT, _MAX_CODE = 0.001, 40, 100
_LEAST_BLAMED, _MAX_BLAMED = 0.05, 5
"""A line is named if it has this share of the growth."""
_KEY = re.compile(r"(.*?):(\d+): (.*)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class LineGrowth:
    place: str
    """`file:line`, or what has no line, such as the arguments."""
    code: str
    before: int
    after: int


@dataclass(frozen=True, slots=True)
class Growth:
    measure: Measure
    before: Amount
    after: Amount
    allowed: int
    """The most that passes."""
    lines: tuple[LineGrowth, ...]
    """Those that grew, the most first, if the total did."""

    @property
    def has_failed(self) -> bool:
        return self.after.total > self.allowed


def baseline_of(program: AnalysedProgram, jax: str | None, target: str | None) -> Baseline:
    """No figure depends on a measurement, so a busy machine gives the same ones."""
    memory, cost = memory_of(program), costs_of(program.module).total
    held = [
        ("the arguments" if each.role == "arguments" else _key(each.source), each.bytes)
        for each in memory.buffers
    ]
    work = ((_key(program.source(each.kernel)), each.work.flops) for each in loads_of(program))
    collectives = collectives_of(program.module)
    sent = [
        (_key(program.source(each.instruction)), (each.bytes or 0) * each.runs.count) for each in collectives
    ]
    is_all_sent = all(each.bytes is not None and each.runs.is_exact for each in collectives)
    warned = [
        (f"{_key(each.source)}  [{each.rule}]", 1)
        for each in all_findings(program)
        if each.severity == "warning"
    ]
    return Baseline(
        *(program.module.name, jax, target or program.platform or units.UNKNOWN),
        peak_bytes=_amount(memory.peak, held, program.memory.is_complete),
        flops=_amount(cost.flops, work, cost.has_all_flops),
        collective_bytes=_amount(sum(size for _, size in sent), sent, is_all_sent),
        warnings=_amount(len(warned), warned, True),
    )


def growth_of(measure: Measure, before: Baseline, after: Baseline, allowed: int) -> Growth:
    old, new = getattr(before, measure), getattr(after, measure)
    earlier = _earlier(old.lines, new.lines, exactly=measure == "warnings")
    lines = (LineGrowth(*_parts(key), earlier.get(key, 0), amount) for key, amount in new.lines.items())
    least = _LEAST_BLAMED * (new.total - old.total)
    grown = sorted(
        (each for each in lines if each.after - each.before >= least > 0), key=lambda g: g.before - g.after
    )
    return Growth(measure, old, new, allowed, tuple(grown[:_MAX_BLAMED]))


def _key(source: Source | None) -> str:
    if source is None:
        return "no line"
    return f"{cells.line(source).text}: {''.join(excerpt(source, None, 0).lines).strip()[:_MAX_CODE]}"


def _parts(key: str) -> tuple[str, str]:
    return (f"{found[1]}:{found[2]}", found[3]) if (found := _KEY.fullmatch(key)) else (key, "")


def _amount(total: float, parts: Iterable[tuple[str, float]], is_complete: bool) -> Amount:
    lines = Counter[str]()
    for key, amount in parts:
        lines[key] += round(amount)
    kept = [each for each in lines.most_common(_MAX_KEPT) if each[1] > _LEAST_KEPT * total]

    def place(key: str) -> tuple[str, int]:
        return (found[1], int(found[2])) if (found := _KEY.fullmatch(key)) else (key, 0)

    return Amount(round(total), dict(sorted(kept, key=lambda each: place(each[0]))), is_complete)


def _earlier(old: Mapping[str, int], new: Mapping[str, int], *, exactly: bool) -> dict[str, int]:
    """Returns what each line had before. A line is found where it was, or by its code, or by similar code."""

    def moved(key: str) -> str:
        return _KEY.sub(r"\1: \3", key)

    found = {key: old[key] for key in new if key in old}
    left = {key: moved(key) for key in old if key not in new}
    for cutoff in (1,) if exactly else (1, 0.6):
        for key in (each for each in new if each not in found):
            if close := difflib.get_close_matches(moved(key), left.values(), 1, cutoff):
                match = next(each for each, text in left.items() if text == close[0])
                found[key] = old[match]
                del left[match]
    return found

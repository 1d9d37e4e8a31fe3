"""The time that a program takes to compile: by stage, by pass, by line of Python and by name scope."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from hloscope import units
from hloscope.analysis.compiling.passes import PlacedRun, is_unexplained, placed_runs, touched
from hloscope.analysis.execution import members_of
from hloscope.analysis.memo import per_module
from hloscope.analysis.sources import sources_of
from hloscope.analysis.timing.profile import enclosing_scopes, scope_of
from hloscope.compare.history import History
from hloscope.escaping import printable
from hloscope.formats.reports.compiling import CompileTrace
from hloscope.ir.instruction import Instruction
from hloscope.ir.module import Module
from hloscope.ir.source import Source, short_path
from hloscope.ir.timeline import PIPELINE_START, Timeline

TRACING, LOWERING, IMPORTING = "tracing", "lowering", "conversion to HLO"
PASSES, CODE, XLA = "HLO passes", "code generation", "XLA"

_BY_LINE = (
    "Stages and passes are measured. Lines and scopes are estimated, from the ops that each gave rise to."
)
_NOT_MEASURED = "The compilation has not been timed. Each share is estimated, from the ops of its line."
_SAME_SIZE = 1.5
"""A snapshot whose size is within this ratio of one that was read is taken to have the same lines."""
_SHOWN = 5

_Place = tuple[Source | None, str]
_Weights = Mapping[_Place, float]


@dataclass(frozen=True, slots=True, repr=False)
class Part:
    """A stage, a pass, a line or a name scope, with its part of the time."""

    name: str
    seconds: float | None
    """None where nothing was measured."""
    share: float
    basis: Literal["measured", "estimated"]
    source: Source | None = None
    children: tuple["Part", ...] = ()
    """For a line or a scope, its time in each stage."""

    @property
    def scope(self) -> str:
        """Its name, as a profile's scope has it."""
        return self.name

    def __repr__(self) -> str:
        return printable(f"<Part {self.name}: {units.seconds(self.seconds)}, {self.basis}>")


@dataclass(frozen=True, slots=True, repr=False)
class CompileTime:
    """Where the wait for a first call goes. Each list is costliest first. Print it for a summary."""

    seconds: float | None
    """The time of all the stages that were measured, or None if none was."""
    stages: list[Part]
    passes: list[Part]
    """All the runs of one pass count together."""
    lines: list[Part]
    scopes: list[Part]
    """A scope includes those inside it."""
    notes: tuple[str, ...]

    @property
    def headline(self) -> str:
        total = [] if self.seconds is None else [f"It takes {units.seconds(self.seconds)} to compile."]
        return " ".join([*total, *self.notes])

    @property
    def sections(self) -> dict[str, list[Part]]:
        """The lists that have anything to say, by their titles."""
        titles = ("By stage", "By line", "By name scope", "By pass")
        lists = zip(titles, (self.stages, self.lines, self.scopes, self.passes), strict=True)
        return {title: parts for title, parts in lists if parts}

    def __repr__(self) -> str:
        text = [self.headline]
        for title, parts in self.sections.items():
            rows = (f"{units.seconds(e.seconds):>10} {e.share:>4.0%}  {e.name}" for e in parts[:_SHOWN])
            text += ["", title, *rows]
        return "\n".join(map(printable, text))


def compile_time_of(timeline: Timeline, trace: CompileTrace | None) -> CompileTime:
    """Spreads what was measured over the lines. With no stages measured, it gives only their shares."""
    history = timeline.remembered(History)
    first, final = (_counts_of(history.module(n)) for n in (0, timeline.index(timeline.final)))
    if trace is None or not trace.stages:
        stages = {"before XLA": _scaled(first, 1), "compiled": _scaled(final, 1)}
        notes = (_NOT_MEASURED, *(trace.notes if trace else ()))
        return CompileTime(None, [], [], *_lines_and_scopes(stages, None), notes)
    runs, total = placed_runs(trace, timeline), trace.seconds
    own: _Weights = {(Source(file, line), ""): seconds for file, line, seconds in trace.python}
    in_jax = max(trace.stages.get(TRACING, 0) - sum(own.values()), 0)
    weights = {
        TRACING: _added([own, _scaled(first, in_jax)]),
        PASSES: _of_passes(timeline, trace, runs),
        CODE: _of_code(timeline.final.module, trace),
        XLA: final,
    }
    stages = {name: _scaled(weights.get(name, first), seconds) for name, seconds in trace.stages.items()}
    passes: dict[str, float] = defaultdict(float)
    for run in runs:
        passes["verifying the module" if run.name == PIPELINE_START else run.name] += run.seconds
    by_stage, by_pass = (
        _ranked(Part(n, s, s / total, "measured") for n, s in e.items()) for e in (trace.stages, passes)
    )
    return CompileTime(total, by_stage, by_pass, *_lines_and_scopes(stages, total), (_BY_LINE, *trace.notes))


def seconds_by_snapshot(timeline: Timeline, trace: CompileTrace | None) -> dict[int, float]:
    """Returns the time of the pass that made each snapshot."""
    runs = placed_runs(trace, timeline) if trace else []
    return {run.after: run.seconds for run in runs if run.after is not None}


def weights_of(timeline: Timeline, index: int, work: Iterable[tuple[Instruction, float]]) -> _Weights:
    """Returns the work on some instructions of a snapshot, by line and scope."""
    origins = ((sources_of(timeline).of(each, index), weight) for each, weight in work)
    return _added({(_line(each.source), scope_of(each.op_name)): weight} for each, weight in origins)


def _of_passes(timeline: Timeline, trace: CompileTrace, runs: Sequence[PlacedRun]) -> _Weights:
    """Spreads each pass's time over its input, or over what it changed if it was unusually slow."""
    parts, by_input, read = [], dict[int, float](), 0
    for run in runs:
        if is_unexplained(run, trace) and (work := touched(timeline, run)):
            parts.append(_scaled(weights_of(timeline, run.before, work), run.seconds))
            continue
        ratio = (timeline[run.before].file.size or 1) / (timeline[read].file.size or 1)
        read = read if by_input and 1 / _SAME_SIZE < ratio < _SAME_SIZE else run.before
        by_input[read] = by_input.get(read, 0) + run.seconds
    history = timeline.remembered(History)
    return _added([*parts, *(_scaled(_counts_of(history.module(n)), s) for n, s in by_input.items())])


def _of_code(module: Module, trace: CompileTrace) -> _Weights:
    """Gives each kernel's time to its members, and spreads the rest of code generation over all ops."""
    names = (name for name in trace.kernels if name in module.instructions)
    kernels = _added(
        _scaled(_counted(module, members_of(module, module.instructions[name])), trace.kernels[name])
        for name in names
    )
    whole = trace.stages.get(CODE, 0)
    known = min(sum(kernels.values()), whole)  # Several threads may have worked at once.
    return _added([_scaled(kernels, known), _scaled(_counts_of(module), whole - known)])


def _counts_of(module: Module | None) -> _Weights:
    return {} if module is None else counts_by_line(module)


@per_module
def counts_by_line(module: Module) -> _Weights:
    """Returns how many ops each line has in each name scope."""
    return _counted(module, module)


def _counted(module: Module, instructions: Iterable[Instruction]) -> _Weights:
    """Counts ops by line and scope. Those with no line are left out, so the others share their time."""
    ops = [each for each in instructions if each.operation not in ("parameter", "constant")]
    examples, counts = {each.metadata_text: each for each in ops}, Counter(each.metadata_text for each in ops)
    places = (
        (_line(module.source(each)), scope_of(each.op_name), counts[key]) for key, each in examples.items()
    )
    return _added({(source, scope): count} for source, scope, count in places if source)


def _line(source: Source | None) -> Source | None:
    return source and Source(source.file, source.line)


def _scaled(weights: _Weights, total: float) -> _Weights:
    whole = sum(weights.values())
    return (
        {place: weight * total / whole for place, weight in weights.items()} if whole else {(None, ""): total}
    )


def _added(parts: Iterable[_Weights]) -> _Weights:
    total: dict[_Place, float] = defaultdict(float)
    for place, weight in (each for part in parts for each in part.items()):
        total[place] += weight
    return total


def _lines_and_scopes(stages: Mapping[str, _Weights], total: float | None) -> tuple[list[Part], list[Part]]:
    whole = total or len(stages)
    lines: dict[Source | None, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    scopes: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for stage, weights in stages.items():
        for (source, scope), amount in (each for each in weights.items() if each[1]):
            lines[source][stage] += amount
            for name in enclosing_scopes(scope) if scope else ():
                scopes[name][stage] += amount

    def part(name: str, amounts: Mapping[str, float], source: Source | None = None) -> Part:
        children = _ranked(Part(n, s, s / whole, "estimated") for n, s in amounts.items()) if total else []
        amount = sum(amounts.values())
        return Part(name, total and amount, amount / whole, "estimated", source, tuple(children))

    return (
        _ranked(part(f"{short_path(s.file)}:{s.line}" if s else "no line", e, s) for s, e in lines.items()),
        _ranked(part(name, amounts) for name, amounts in scopes.items()),
    )


def _ranked(parts: Iterable[Part]) -> list[Part]:
    return sorted(parts, key=lambda each: -each.share)

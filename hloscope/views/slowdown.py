"""What got slower from one measured run to another, and what XLA did otherwise there."""

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from hloscope import units
from hloscope.analysis.execution import members_of
from hloscope.analysis.libraries import library_of, tuning_of
from hloscope.analysis.memory.holders import pass_of
from hloscope.analysis.program import AnalysedProgram
from hloscope.analysis.sizes import brief_shape
from hloscope.analysis.sources import main_member
from hloscope.analysis.timing.profile import Profile
from hloscope.compare.diff import Comparison
from hloscope.compare.pairing import pair_timelines
from hloscope.compare.source_lines import LineMap, place_of
from hloscope.escaping import printable
from hloscope.formats.dump.measured import label_in_run
from hloscope.ir.instruction import Instruction
from hloscope.ir.source import Source
from hloscope.ir.timeline import Timeline
from hloscope.records.run import HostLine, Run, profile_of, run_of
from hloscope.views.performance import cells
from hloscope.views.performance.table import Cell, Row, Table, table_of

_NOTABLE = 0.03
"""A change of less of a run than this is not headline news."""
_SURE = 1.3
"""A ratio of two single calls that is seldom noise."""
_SHOWN, _LEAST_SHOWN = 8, 0.005
_SAME = "the same"
_SAME_MODULE = " XLA compiled the same module, so the cause is not in the program."


@dataclass(frozen=True, slots=True)
class Gain:
    """The time that a function, a line or a kernel gained. It is negative for what got faster."""

    name: str
    module: str
    """It is empty for a line that ran outside XLA."""
    source: Source | None
    """In the second run, unless only the first has it."""
    before: float
    """In one call. For a line outside XLA, in the whole run."""
    after: float
    seconds: float
    """Over all the calls of the second run."""
    change: str
    """What XLA did otherwise."""


@dataclass(frozen=True, slots=True, repr=False)
class Slowdown:
    """Each list is ranked by the time gained, the most first."""

    headline: str
    functions: tuple[Gain, ...]
    lines: tuple[Gain, ...]
    kernels: tuple[Gain, ...]
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return printable(f"<Slowdown: {self.headline}>")


@dataclass(frozen=True, slots=True)
class _Kernel:
    program: AnalysedProgram
    instruction: Instruction
    main: Instruction
    source: Source | None
    line: Hashable
    """Equal for the same line of both runs."""
    seconds: float
    calls: float

    @property
    def kind(self) -> str:
        library, operation = library_of(self.instruction), self.main.operation
        is_fused = self.instruction.operation == "fusion" and len(self.members) > 1
        return f"{operation} in {library}" if library else f"fused {operation}" if is_fused else operation

    @property
    def members(self) -> list[str]:
        ops = (each.operation for each in members_of(self.program.module, self.instruction))
        return sorted(each for each in ops if each not in ("parameter", "constant", "bitcast", "fusion"))

    @property
    def vectors(self) -> str:
        return next((each.vectors or "scalars" for each in self.program.code(self.instruction)), "")

    def shapes(self, spell: Callable[[Instruction], str]) -> str:
        operands = filter(None, map(self.program.module.instructions.get, self.main.operands[:2]))
        return ", ".join(map(spell, operands)) or spell(self.main)


_ASPECTS: Mapping[str, Callable[[_Kernel], str]] = {
    "shapes": lambda each: each.shapes(lambda op: brief_shape(op.shape)),
    "launches": lambda each: f"{each.calls:,.0f}",
    "fused ops": lambda each: str(len(each.members)),
    "layouts": lambda each: each.shapes(lambda op: op.shape_text),
    "tiling": lambda each: tuning_of(each.instruction) or "none",
    "vectors": lambda each: each.vectors,
}


def slowdown_of(comparison: Comparison) -> Slowdown | None:
    """Returns None unless `hloscope run` measured both sides."""
    x, y = comparison.a.timeline, comparison.b.timeline
    if x is None or y is None or (first := run_of(x)) is None or (second := run_of(y)) is None:
        return None
    others = pair_timelines(comparison.a.siblings, comparison.b.siblings)
    pairs = [(x, y), *((a, b) for a, b in others if a and b and a is not x and b is not y)]
    places, notes = LineMap(first.sources, second.sources), list(_notes(first, second))
    functions, lines, kernels = list[Gain](), list[Gain](), list[Gain]()
    for a, b in pairs:
        if (old := profile_of(a)) and (new := profile_of(b)):
            calls = next(each.calls for _, each in second.compilations if each.label == label_in_run(b))
            gain, change = (new.wall_seconds - old.wall_seconds) * calls, _doubt(old, new)
            functions.append(Gain(b.name, b.name, None, old.wall_seconds, new.wall_seconds, gain, change))
            before, after = _kernels(a, lambda s: places.after(s) or s), _kernels(b, place_of)
            lines += _line_gains(before, after, calls, places, f" in {b.name}" * (b is not y))
            kernels += _kernel_gains(before, after, calls)
        elif a is x:
            notes.append(f"{x.name} has no profile in one of the runs.")
    if first.functions[0].calls == second.functions[0].calls:
        lines += _host_gains(first, second, places)
    else:
        notes.append("The runs made unlike numbers of calls, so their time outside XLA is not compared.")
    ranked = [tuple(sorted(each, key=lambda gain: -gain.seconds)) for each in (functions, lines, kernels)]
    headline = _headline(ranked[0], ranked[1], second, None if comparison.changes else y.name)
    return Slowdown(headline, ranked[0], ranked[1], ranked[2], (*notes, *_drift(kernels)))


def tables_of(slowdown: Slowdown) -> tuple[Table, ...]:
    """Returns the few that changed the most, either way."""
    parts = {"Function": slowdown.functions, "Line": slowdown.lines, "Kernel": slowdown.kernels}
    least = _LEAST_SHOWN * max((abs(each.seconds) for each in slowdown.lines), default=0)
    return tuple(
        _table(title, gains, least * (title != "Function")) for title, gains in parts.items() if gains
    )


def _table(title: str, gains: Sequence[Gain], least: float) -> Table:
    def signed(seconds: float) -> Cell:
        return Cell(("+" if seconds > 0 else "−" if seconds else "") + units.seconds(abs(seconds)), seconds)

    def row(gain: Gain) -> Row:
        times = (cells.seconds(gain.before), cells.seconds(gain.after), signed(gain.seconds))
        place = cells.line(gain.source if title == "Kernel" else None)
        return Row((cells.text(gain.name), *times, place, cells.text(gain.change)), None, source=gain.source)

    largest = sorted((each for each in gains if abs(each.seconds) >= least), key=lambda g: -abs(g.seconds))[
        :_SHOWN
    ]
    columns = [
        *cells.words(("what", title)),
        *cells.numbers(("before", "Before"), ("after", "After"), ("seconds", "Over the run")),
        *cells.words(("line", "Line"), ("message", "What changed")),
    ]
    return table_of(title, columns, (row(each) for each in gains if each in largest), "", "").trimmed()


def _doubt(old: Profile, new: Profile) -> str:
    """Returns why the two times may not really differ, or ""."""
    if old.spread and new.spread:
        return "within the noise" * (max(old.spread[0], new.spread[0]) <= min(old.spread[1], new.spread[1]))
    least, most = sorted((old.wall_seconds, new.wall_seconds))
    return "too few calls to tell" * (most < _SURE * least)


def _notes(first: Run, second: Run) -> Iterator[str]:
    yield "Before and after are of one call, measured. The time over the run is for the second run."
    if first.jax != second.jax:
        yield f"The first ran on jax {first.jax}, and the second on jax {second.jax}."
    if first.device != second.device:
        yield f"The first ran on {first.device}, and the second on {second.device}."
    yield f"The wait for tracing, lowering and compiling went from {_wait(first)} to {_wait(second)}."


def _drift(kernels: Sequence[Gain]) -> Iterator[str]:
    """The runs were not timed in turns. So the kernels that stayed as they were are the only control."""
    alike = [each for each in kernels if each.change.startswith(_SAME)]
    before, after = sum(each.before for each in alike), sum(each.after for each in alike)
    if before > _NOTABLE * sum(each.before for each in kernels) and not 1 / _SURE < after / before < _SURE:
        yield (
            f"Kernels that did not change took {units.ratio(after / before)} the time. So the machine, its "
            "load, the data or XLA's libraries differed too."
        )


def _wait(run: Run) -> str:
    return f"{units.seconds(run.stages.seconds)} ({units.count(len(list(run.compilations)), 'compilation')})"


def _headline(functions: Sequence[Gain], lines: Sequence[Gain], run: Run, unchanged: str | None) -> str:
    """`unchanged` names a module that XLA compiled alike in both runs."""
    least = _NOTABLE * (run.running_seconds or run.wall_seconds)
    changed = [each for each in functions if not each.change and abs(each.seconds) >= least]
    outside = next((each for each in lines if not each.module), None)
    if outside and outside.seconds > max([_NOTABLE * run.wall_seconds, *(each.seconds for each in changed)]):
        return f"{outside.name} gained the most, {units.seconds(outside.seconds)}, outside XLA."
    if not changed:
        return "No jitted function is measurably slower or faster."
    is_slower = changed[0].seconds > 0
    speed, verb = ("slower", "gained") if is_slower else ("faster", "saved")
    function = changed[0 if is_slower else -1]
    line = [each for each in lines if each.module == function.module][0 if is_slower else -1]
    return (
        f"{function.name} got {speed}, from {units.seconds(function.before)} to "
        f"{units.seconds(function.after)} a call. {line.name} {verb} the most, "
        f"{units.seconds(abs(line.after - line.before))}."
    ) + _SAME_MODULE * (function.module == unchanged)


def _kernels(timeline: Timeline, line_of: Callable[[Source], Hashable]) -> list[_Kernel]:
    program = AnalysedProgram(timeline, profile_of(timeline))
    module = program.module
    return [
        _Kernel(
            program,
            op,
            main_member(module, op),
            each.source,
            each.source and line_of(each.source),
            each.seconds,
            each.calls,
        )
        for each in program.times.values()
        if (op := module.instructions.get(each.name))
    ]


def _grouped(kernels: Sequence[_Kernel], key: Callable[[_Kernel], Hashable]) -> dict[Hashable, list[_Kernel]]:
    groups: dict[Hashable, list[_Kernel]] = {}
    for each in kernels:
        groups.setdefault(key(each), []).append(each)
    return groups


def _gain(name: str, old: Sequence[_Kernel], new: Sequence[_Kernel], calls: int, change: str) -> Gain:
    before, after = (sum(each.seconds for each in side) for side in (old, new))
    first = (new or old)[0]
    return Gain(
        name, first.program.timeline.name, first.source, before, after, (after - before) * calls, change
    )


def _line_gains(
    before: list[_Kernel], after: list[_Kernel], calls: int, places: LineMap, suffix: str
) -> Iterator[Gain]:
    xs, ys = (_grouped(side, lambda each: each.line) for side in (before, after))
    for line in xs | ys:
        old, new = xs.get(line, []), ys.get(line, [])
        name = cells.line((new or old)[0].source).text or "no line"
        edit = "deleted; " if isinstance(line, Source) else "edited; " * (line in places.edited)
        yield _gain(name + suffix, old, new, calls, edit + _change(old, new))


def _kernel_gains(before: list[_Kernel], after: list[_Kernel], calls: int) -> Iterator[Gain]:
    """Like kernels of a line count as one. They are paired by their op, and then by their shape or rank."""

    def role(kernel: _Kernel) -> Hashable:
        return kernel.line, kernel.main.operation, pass_of(kernel.main.op_name) == "forward"

    xs, ys = _grouped(before, role), _grouped(after, role)
    for key in xs | ys:
        old, new = (
            _grouped(side.get(key, []), lambda each: brief_shape(each.main.shape)) for side in (xs, ys)
        )
        pairs = [(old.pop(shape), new.pop(shape)) for shape in old.keys() & new.keys()]
        for a, b in [*pairs, *itertools.zip_longest(old.values(), new.values(), fillvalue=list[_Kernel]())]:
            name = (b or a)[0].instruction.name + f" and {len(b or a) - 1:,} like it" * (len(b or a) > 1)
            yield _gain(name, a, b, calls, _change(a, b))


def _change(old: Sequence[_Kernel], new: Sequence[_Kernel]) -> str:
    """Names the kinds of kernel that came or went with the time, or else how the costliest differs."""
    counts, seconds = [Counter(each.kind for each in side) for side in (old, new)], Counter[str]()
    for sign, side in ((-1, old), (1, new)):
        for each in side:
            seconds[each.kind] += sign * each.seconds  # type: ignore[assignment]
    kinds = sorted(seconds, key=lambda kind: -abs(seconds[kind]))
    notable = [each for each in kinds[:3] if abs(seconds[each]) >= abs(seconds[kinds[0]]) / 4]
    if counts[0][kinds[0]] != counts[1][kinds[0]]:
        gone = [each for each in kinds if counts[0][each] > counts[1][each]]
        come = [each for each in notable if counts[0][each] < counts[1][each]]
        gone = [each for each in gone if each in notable] or gone[:1]
        was, now = (
            " and ".join(_counted(abs(counts[1][k] - counts[0][k]), k) for k in side) for side in (gone, come)
        )
        return f"{was} became {now}" if was and now else f"new: {now}" if now else f"gone: {was}"
    a, b = (next(each for each in side if each.kind == kinds[0]) for side in (old, new))
    for aspect, read in _ASPECTS.items():
        if (was := read(a)) != (now := read(b)) and was and now:
            return f"{a.kind}, {aspect}: {was} → {now}"
    return f"{_SAME} {a.kind}"


def _counted(count: int, kind: str) -> str:
    return kind if count == 1 else f"{count:,} × {kind}"


def _host_gains(first: Run, second: Run, places: LineMap) -> Iterator[Gain]:
    def by_line(run: Run, line_of: Callable[[Source], Hashable]) -> dict[Hashable, HostLine]:
        return {(each.activity, line_of(each.source)): each for each in run.host_lines if each.source}

    xs, ys = by_line(first, lambda s: places.after(s) or s), by_line(second, place_of)
    for key, line in (xs | ys).items():
        before, after = (side[key].seconds if key in side else 0 for side in (xs, ys))
        if abs(after - before) >= _NOTABLE * second.wall_seconds:
            change = f"outside XLA, sampled over the run: {line.activity}"
            yield Gain(cells.line(line.source).text, "", line.source, before, after, after - before, change)

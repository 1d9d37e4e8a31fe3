"""Where the time of a whole script went, as `hloscope run` measured it."""

import dataclasses
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence

from hloscope import units
from hloscope.analysis.timing.profile import LineTime, Profile
from hloscope.ir.source import Source
from hloscope.records.run import Compilation, Function, HostLine, Run
from hloscope.views.performance import cells
from hloscope.views.performance.table import Column, Row, Table, table_of

_NO_RUN = "No script was measured. `hloscope run SCRIPT` writes a dump that has this table."
_LEAST_SHARE = 0.005
_ENDINGS = {
    "finished": "{} ran for {}",
    "stopped": "{} was stopped after {}",
    "failed": "{} failed after {}",
    "interrupted": "{} was interrupted after {}",
    "killed": "{} was last seen after {}",
}
_ACTIVITIES = {
    "Python": "Python and data loading",
    "imports": "Imports",
    "eager ops": "Eager ops",
    "transfers": "Transfers, and waits for eager ops",
}


def headline_of(run: Run) -> str:
    wall = run.wall_seconds or 1
    return (
        f"{_ENDINGS[run.ending].format(run.script, units.seconds(run.wall_seconds))}: "
        f"{run.running_seconds / wall:.0%} in jitted functions, {run.stages.seconds / wall:.0%} compiling, "
        f"and {run.outside_seconds / wall:.0%} outside XLA."
    )


def run_table(run: Run | None) -> Table:
    columns = [
        *cells.words(("name", "Where")),
        *cells.numbers(("seconds", "Time"), ("share", "Share")),
        *cells.words(("basis", "Basis")),
    ]
    note = "Outside XLA is the time in which no jitted function ran or compiled. Its parts are sampled."
    return table_of("Run", columns, _run_rows(run) if run else (), note, _NO_RUN)


def functions_table(run: Run | None) -> Table:
    columns = [
        *cells.words(("name", "Function")),
        *cells.numbers(("calls", "Calls"), ("call_seconds", "A call"), ("seconds", "In all")),
        *cells.numbers(("share", "Share"), ("compilations", "Compiled")),
        *(Column(f"{each}_seconds", each.capitalize()) for each in ("tracing", "lowering", "compiling")),
        Column("source", "Line", is_numeric=False),
    ]
    note = "Calls are counted. The time in all is estimated from those that were timed."
    rows = [_function_row(run, each) for each in run.functions] if run else []
    return table_of("Functions", columns, rows, note, "The script jitted nothing." if run else _NO_RUN)


def recompilations_of(run: Run) -> list[str]:
    """Returns a sentence for each function that was compiled again, that which lost the most time first."""
    again = (each for each in run.functions if len(each.compilations) > 1)
    return [_recompiled(each) for each in sorted(again, key=lambda each: -_lost(each))]


def share_of(time: LineTime, profile: Profile) -> float:
    """Returns a line's share of a call. In a trace from elsewhere, kernels may add up to more than that."""
    return time.seconds / (max(profile.wall_seconds, sum(each.seconds for each in profile.instructions)) or 1)


def run_as_json(run: Run, profile: Profile | None) -> dict[str, object]:
    """`profile` is that of the costliest function."""

    def compilation(each: Compilation) -> dict[str, object]:
        named = {"module": each.label or None, "reason": each.reason or None}
        return named | _figures(each.calls, each.seconds, [each])

    totals = ("script", "jax", "device", "ending", "wall_seconds", "running_seconds", "outside_seconds")
    return {
        **{key: getattr(run, key) for key in (*totals, "own_seconds", "eager_calls", "eager_compilations")},
        **{f"{key}_seconds": value for key, value in dataclasses.asdict(run.stages).items()},
        "functions": [
            {"name": each.name, "source": _spelled(each.source)}
            | _figures(each.calls, each.seconds, each.compilations)
            | {"compilations": list(map(compilation, each.compilations))}
            for each in run.functions
        ],
        "lines": [
            {"module": profile.module, "source": _spelled(each.source), "seconds": each.seconds}
            | {"share": share_of(each, profile)}
            for each in profile.lines
        ]
        if profile
        else [],
        "outside": [
            {"activity": each.activity, "source": _spelled(each.source), "seconds": each.seconds}
            for each in _host_lines(run)
        ],
        "notes": run.notes,
    }


def _figures(calls: int, seconds: float, compilations: Sequence[Compilation]) -> dict[str, object]:
    stages = {
        f"{key}_seconds": sum(getattr(each.stages, key) for each in compilations)
        for key in ("tracing", "lowering", "compiling")
    }
    return {"calls": calls, "call_seconds": _usual(compilations), "seconds": seconds, **stages}


def _usual(compilations: Sequence[Compilation]) -> float | None:
    """Returns the median time of a call of the compilation that took the most."""
    times = max(compilations, key=lambda each: each.seconds).times if compilations else ()
    return statistics.median(times) if times else None


def _spelled(source: Source | None) -> str | None:
    return str(source) if source else None


def _run_rows(run: Run) -> Iterator[Row]:
    def row(name: str, seconds: float, basis: str, *children: Row, source: Source | None = None) -> Row:
        share = seconds / (run.wall_seconds or 1)
        values = (cells.text(name), cells.seconds(seconds), cells.percent(share), cells.text(basis))
        return Row(values, None, source=source, share=share, children=children)

    def lines_of(activity: str) -> Iterator[Row]:
        for each in lines:
            if each.activity == activity and each.source and each.seconds >= least:
                yield row(cells.line(each.source).text, each.seconds, "", source=each.source)

    timed = sum(len(each.times) for _, each in run.compilations)
    calls = units.count(sum(each.calls for each in run.functions), "call")
    yield row(
        "Jitted functions", run.running_seconds, f"estimated, for {calls}, from {timed:,} timed" * bool(timed)
    )
    yield row("Tracing", run.stages.tracing, "measured")
    yield row("Lowering", run.stages.lowering, "measured")
    eager = row(units.count(run.eager_compilations, "eager op"), run.eager_stages.compiling, "")
    basis = "measured, less an estimate for writing the dump"
    yield row("Compiling", run.stages.compiling, basis, *[eager] * bool(run.eager_compilations))
    lines, least, activities = _host_lines(run), _LEAST_SHARE * run.wall_seconds, Counter[str]()
    for each in lines:
        activities[each.activity] += each.seconds  # type: ignore[assignment]
    bases = {"eager ops": f"sampled, for {units.count(run.eager_calls, 'call')}"}
    parts = (
        row(_ACTIVITIES[name], seconds, bases.get(name, "sampled"), *lines_of(name))
        for name, seconds in activities.most_common()
        if seconds >= least
    )
    yield row("Outside XLA", run.outside_seconds, "estimated, as the rest of the run", *parts)
    yield row("hloscope's own", run.own_seconds, "estimated")


def _host_lines(run: Run) -> list[HostLine]:
    """Returns the sampled lines, shrunk where they add up to more than the time outside XLA."""
    scale = min(run.outside_seconds / (sum(each.seconds for each in run.host_lines) or 1), 1)
    return [dataclasses.replace(each, seconds=each.seconds * scale) for each in run.host_lines]


def _function_row(run: Run, function: Function) -> Row:
    def row(name: str, parts: Sequence[Compilation], source: Source | None, *children: Row) -> Row:
        whole = Function(name, source, tuple(parts))
        share = run.share_of(whole.seconds)
        values = (
            *(cells.text(name), cells.count(whole.calls), cells.seconds(_usual(parts))),
            *(cells.seconds(share * run.wall_seconds), cells.percent(share), cells.count(len(parts))),
            *map(cells.seconds, dataclasses.astuple(whole.stages)),
        )
        return Row((*values, cells.line(source)), None, source=source, share=share, children=children)

    again = function.compilations if len(function.compilations) > 1 else ()
    children = (
        row(f"{number}: {each.reason or 'first'}", [each], None) for number, each in enumerate(again, 1)
    )
    return row(function.name, function.compilations, function.source, *children)


def _lost(function: Function) -> float:
    return sum(each.stages.seconds for each in function.compilations[1:])


def _recompiled(function: Function) -> str:
    reasons = list(dict.fromkeys(each.reason for each in function.compilations[1:] if each.reason))
    why = "; then ".join(reasons[:2]) + "; and so on" * (len(reasons) > 2)
    times = f"{len(function.compilations):,} times, which cost {units.seconds(_lost(function))} more"
    return f"{function.name} was compiled {times}{why and ': '}{why}."

"""The first screen: where does the time go, and what can be done about it?"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from hloscope import units
from hloscope.analysis.collectives import collectives_of
from hloscope.analysis.cost import costs_of
from hloscope.analysis.execution import CONTROL_FLOW
from hloscope.analysis.host_copies import host_copies_of
from hloscope.analysis.memory.holders import true_peak
from hloscope.analysis.program import AnalysedProgram
from hloscope.formats.dump.measured import label_in_run
from hloscope.lint.finding import Finding
from hloscope.records.run import run_of
from hloscope.views.performance import cells
from hloscope.views.performance.buffers import peak_basis
from hloscope.views.performance.findings import FindingView, finding_view
from hloscope.views.performance.loads import NO_ENTRY, Load
from hloscope.views.performance.table import Table

_LINES, _FINDINGS = 8, 5
_SHOWN_RUNTIME, _HEADLINE_RUNTIME = 0.05, 0.3


@dataclass(frozen=True, slots=True)
class Figure:
    label: str
    value: str
    basis: str
    """Whether it is measured or estimated, and from what."""


@dataclass(frozen=True, slots=True)
class Overview:
    title: str
    headline: str
    figures: tuple[Figure, ...]
    lines: Table
    """The costliest few."""
    findings: tuple[FindingView, ...]
    """The first few."""
    finding_count: int
    is_measured: bool


def overview_of(
    program: AnalysedProgram, loads: Sequence[Load], lines: Table, findings: Sequence[Finding]
) -> Overview:
    device = program.profile.device if program.profile else program.peaks and program.peaks.device
    place = device or (program.platform or "").upper()
    return Overview(
        title=f"{program.module.name} on {place}" if place else program.module.name,
        headline=_headline(program, loads),
        figures=tuple(_figures(program, loads)),
        lines=lines.head(_LINES),
        findings=tuple(map(finding_view, findings[:_FINDINGS])),
        finding_count=len(findings),
        is_measured=program.profile is not None,
    )


def _headline(program: AnalysedProgram, loads: Sequence[Load]) -> str:
    if not program.module.has_entry:
        return NO_ENTRY
    if not loads or not loads[0].share:
        return "This module does no work that can be counted."
    name, share = _largest(loads, program, lambda load: load.share)
    if program.profile:
        headline = f"{name} takes {share * sum(load.share for load in loads):.0%} of the measured time."
        if (runtime := _runtime_share(program)) < _HEADLINE_RUNTIME:
            return headline
        return f"{headline} About {runtime:.0%} of a call is the runtime's cost for many tiny kernels."
    if loads[0].seconds is not None:
        return f"{name} has {share:.0%} of the estimated time."
    # With no device to weigh flops against bytes, either may be what counts.
    other, part = _largest(loads, program, lambda load: load.work.flops)
    flops = f", and {'' if other == name else f'{other} has '}{part:.0%} of the flops" if part else ""
    return f"{name} has {share:.0%} of the estimated memory traffic{flops}."


def _runtime_share(program: AnalysedProgram) -> float:
    return program.profile.runtime_seconds / (program.profile.wall_seconds or 1) if program.profile else 0


def _largest(
    loads: Sequence[Load], program: AnalysedProgram, weight: Callable[[Load], float]
) -> tuple[str, float]:
    """The line with the largest share, or where there are no lines, the kernel."""
    weights: dict[str, float] = {}
    for load in loads:
        name = cells.line(program.source(load.kernel)).text or load.kernel.label
        weights[name] = weights.get(name, 0) + weight(load)
    name = max(weights, key=weights.__getitem__)
    return name, weights[name] / (sum(weights.values()) or 1)


def _in_the_run(program: AnalysedProgram) -> Iterator[Figure]:
    if (run := run_of(program.timeline)) is None:
        return
    own = next(each for _, each in run.compilations if each.label == label_in_run(program.timeline))
    whole = f"of the run's {units.seconds(run.wall_seconds)}"
    share, calls = run.share_of(own.seconds), units.count(own.calls, "call")
    yield Figure("In the run", f"{share:.0%}", f"estimated, for {calls}, {whole}")
    yield Figure("Outside XLA", f"{run.outside_seconds / (run.wall_seconds or 1):.0%}", f"estimated, {whole}")


def _figures(program: AnalysedProgram, loads: Sequence[Load]) -> Iterator[Figure]:
    work, plan, peaks = costs_of(program.module).total, program.memory, program.peaks
    if profile := program.profile:
        spread = f"; half of them {' to '.join(map(units.seconds, profile.spread))}" if profile.spread else ""
        calls = "one call" if profile.runs == 1 else f"median of {profile.runs:,} calls"
        yield Figure("Time", units.seconds(profile.wall_seconds), f"measured, {calls}{spread}")
        if (share := _runtime_share(program)) >= _SHOWN_RUNTIME:
            launches = sum(load.calls or 0 for load in loads if load.kernel.operation not in CONTROL_FLOW)
            yield Figure("Runtime's cost", f"{share:.0%}", f"estimated, for {launches:,.0f} launches a call")
        rest = f"{units.seconds(profile.unaccounted_seconds)} unaccounted"
        inferred = f", {units.seconds(profile.inferred_seconds)} inferred" if profile.inferred_seconds else ""
        yield Figure("Accounted for", f"{profile.accounted:.0%}", f"measured; {rest}{inferred}")
    yield from _in_the_run(program)
    kernels = (load for load in loads if load.kernel.operation not in CONTROL_FLOW)
    if peaks and (least := sum(load.bound.seconds * (load.calls or 1) for load in kernels if load.bound)):
        yield Figure("At the roofline", units.seconds(least), f"estimated, from {peaks.basis} peaks")
    yield Figure("Flops", cells.flops(work).text, "estimated")
    yield Figure(
        "Memory traffic",
        cells.traffic(work).text,
        "estimated" if program.is_compiled else "estimated, before fusion",
    )
    yield Figure(
        "Peak memory", cells.size(true_peak(program).bytes, plan.is_complete).text, peak_basis(program)
    )
    fusions = sum(load.kernel.operation == "fusion" for load in loads)
    yield Figure(
        "Kernels" if program.is_compiled else "Ops", f"{len(loads):,}", units.count(fusions, "fusion")
    )
    if copies := host_copies_of(program.module):
        counts = [(each.bytes, program.kernels[name][1]) for name, each in copies.items()]
        moved = sum(size * runs.count for size, runs in counts)
        yield Figure(
            "To and from the host",
            cells.size(moved, all(runs.is_exact for _, runs in counts)).text,
            f"estimated, in {units.count(len(copies), 'copy', 'copies')}",
        )
    if collectives := collectives_of(program.module):
        is_whole = all(each.bytes is not None and each.runs.is_exact for each in collectives)
        sent = cells.size(sum((each.bytes or 0) * each.runs.count for each in collectives), is_whole)
        yield Figure(
            "Communication", sent.text, f"estimated, in {units.count(len(collectives), 'collective')}"
        )

"""The views of one program, each built on first use."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

from hloscope.analysis.compiling.times import compile_time_of
from hloscope.analysis.memory.holders import memory_of
from hloscope.analysis.program import AnalysedProgram
from hloscope.errors import HloscopeError
from hloscope.ir.timeline import Snapshot, Timeline
from hloscope.lint.finding import Finding
from hloscope.records.run import run_of
from hloscope.views.performance.buffers import buffers_table
from hloscope.views.performance.charts import MemoryCurve, Roofline, memory_curve, roofline_of
from hloscope.views.performance.collectives import collectives_table
from hloscope.views.performance.compiling import compiling_table
from hloscope.views.performance.facts import Facts, facts_of
from hloscope.views.performance.findings import FindingView, finding_view, findings_table
from hloscope.views.performance.fusions import fusions_table
from hloscope.views.performance.holders import holders_table
from hloscope.views.performance.kernels import kernels_table, lines_table, scopes_table
from hloscope.views.performance.loads import NO_ENTRY, Load, loads_of
from hloscope.views.performance.overview import Overview, overview_of
from hloscope.views.performance.run import functions_table, run_table
from hloscope.views.performance.schedule import schedule_table
from hloscope.views.performance.table import Table


class Performance:
    """It does not change: make another once there is a new profile."""

    def __init__(self, program: AnalysedProgram, findings: Sequence[Finding] = ()) -> None:
        self.program = program
        self._findings = findings
        self._tables: dict[str, Table] = {}

    @cached_property
    def overview(self) -> Overview:
        return overview_of(self.program, self._loads, self.table("lines"), self._findings)

    @cached_property
    def findings(self) -> tuple[FindingView, ...]:
        """In the order that they were given, so an index finds the `Finding` whose fix to apply."""
        return tuple(map(finding_view, self._findings))

    @cached_property
    def memory_curve(self) -> MemoryCurve:
        return memory_curve(self.program)

    @cached_property
    def roofline(self) -> Roofline:
        return roofline_of(self.program, self._loads)

    def table(self, name: str) -> Table:
        """One of `TABLES`, without the columns that it has no values for."""
        if name not in self._tables:
            self._tables[name] = self.whole_table(name).trimmed()
        return self._tables[name]

    def whole_table(self, name: str) -> Table:
        if name not in _BUILDERS:
            raise HloscopeError(f"There is no table {name!r}; there are {', '.join(TABLES)}.")
        table = _BUILDERS[name](self)
        return table if self.program.module.has_entry else replace(table, rows=(), note=NO_ENTRY)

    def facts(self, name: str, snapshot: Snapshot | None = None) -> Facts:
        """Of an instruction of the final snapshot, or of another. Only the final one has measurements."""
        program, timeline = self.program, self.program.timeline
        if snapshot is not None and snapshot is not timeline.final:
            program = AnalysedProgram(Timeline(timeline.name, timeline.label, (snapshot,)))
        if name not in program.module.instructions:
            raise HloscopeError(f"{program.timeline.final.file.name} has no instruction named {name!r}.")
        about = (each for each in self._findings if name == each.instruction or name in each.related)
        here = program.timeline.final
        findings = tuple(
            finding_view(each) for each in about if here is (timeline[0] if each.is_site else timeline.final)
        )
        return facts_of(program, program.module.instructions[name], findings)

    @cached_property
    def _loads(self) -> list[Load]:
        return loads_of(self.program)


_BUILDERS: dict[str, Callable[[Performance], Table]] = {
    "findings": lambda view: findings_table(view.program, view._findings),
    "kernels": lambda view: kernels_table(view.program, view._loads),
    "lines": lambda view: lines_table(view.program, view._loads),
    "scopes": lambda view: scopes_table(view.program, view._loads),
    "fusions": lambda view: fusions_table(view.program, view._loads),
    "holders": lambda view: holders_table(view.program, memory_of(view.program)),
    "compiling": lambda view: compiling_table(compile_time_of(view.program.timeline, view.program.compiling)),
    "buffers": lambda view: buffers_table(view.program),
    "collectives": lambda view: collectives_table(view.program),
    "schedule": lambda view: schedule_table(view.program, view._loads),
    "run": lambda view: run_table(run_of(view.program.timeline)),
    "functions": lambda view: functions_table(run_of(view.program.timeline)),
}
TABLES = tuple(_BUILDERS)
RUN_TABLES = ("run", "functions")
"""These are of the whole script, and have rows only where `hloscope run` measured it."""

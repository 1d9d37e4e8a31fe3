"""Findings, with their fixes, for people and for programs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from hloscope.analysis.lint.finding import Finding, Remedy, Severity, ranked
from hloscope.analysis.lint.findings import find_all
from hloscope.analysis.program import Program
from hloscope.formats.collector import collector_paused
from hloscope.ir.source import Source
from hloscope.records.changes import Change, Options
from hloscope.rewrites.findings import site_findings
from hloscope.rewrites.rewrite import Rewrite
from hloscope.views.performance import cells
from hloscope.views.performance.table import Cell, Column, Row, Table, table_of

NO_FINDINGS = "No rule found anything to flag."


@collector_paused()
def all_findings(program: Program) -> list[Finding]:
    """Those of the rules, and the sites of rewrites."""
    return ranked([*findings_of(program), *site_findings(program)])


def findings_of(program: Program) -> list[Finding]:
    """Those of every rule, with their fixes."""
    return with_fixes(find_all(program.timeline, profile=program.profile, siblings=program.siblings))


def with_fixes(findings: Iterable[Finding]) -> list[Finding]:
    """Turns the remedy that a rule names into a change that `session.apply` takes."""
    return [replace(each, fix=_change(each.remedy)) if each.remedy else each for each in findings]


def is_site(finding: Finding) -> bool:
    """Whether it is a rewrite's site, whose instruction is in the first snapshot and not in the final one."""
    return isinstance(finding.fix, Rewrite) and finding.remedy is None


def _change(remedy: Remedy) -> Change:
    return Rewrite(remedy.rewrite) if remedy.rewrite else Options(**{remedy.option: True})


@dataclass(frozen=True, slots=True)
class FindingView:
    rule: str
    severity: Severity
    message: str
    instruction: str | None
    source: Source | None
    fix: str | None
    """As Python, such as `Rewrite('reverse-as-gather')`."""
    evidence: tuple[str, ...]
    advice: str
    cost: str
    """Such as `1.20 ms, measured`."""
    snapshot: int | None = None
    """The index of the snapshot that has the instruction, where that is not the final one."""


def finding_view(finding: Finding) -> FindingView:
    return FindingView(
        *(finding.rule, finding.severity, finding.message, finding.instruction, finding.source),
        fix=None if finding.fix is None else repr(finding.fix),
        evidence=finding.evidence,
        advice=finding.advice,
        cost=str(finding.cost),
        snapshot=0 if is_site(finding) else None,
    )


def findings_table(program: Program, findings: Sequence[Finding]) -> Table:
    """Its rows are in the order of `findings`."""
    rows = []
    for each in findings:
        module = program.timeline[0].module if is_site(each) else program.module
        instruction = module.instructions.get(each.instruction or "")
        values = (
            *(cells.text(each.severity), cells.text(each.rule), Cell(str(each.cost), each.cost.weight)),
            *(cells.line(each.source), cells.text(each.message)),
        )
        kind = instruction.kind if instruction else None
        rows.append(Row(values, each.instruction, kind, each.source, snapshot=0 if is_site(each) else None))
    columns = (
        *cells.words(("severity", "Severity"), ("rule", "Rule")),
        *(Column("cost", "Cost"), cells.SOURCE_COLUMN, *cells.words(("message", "Finding"))),
    )
    return table_of("Findings", columns, rows, "Warnings and then notes, each costliest first.", NO_FINDINGS)

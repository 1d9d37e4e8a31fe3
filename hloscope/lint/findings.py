"""Runs every rule."""

import functools
import importlib
import pkgutil
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hloscope import units
from hloscope.analysis.program import AnalysedProgram
from hloscope.analysis.timing.profile import Profile
from hloscope.formats.collector import collector_paused
from hloscope.ir.instruction import spelled_name
from hloscope.ir.source import Provenance
from hloscope.ir.timeline import Timeline
from hloscope.lint import rules
from hloscope.lint.finding import MIN_SHARE, WARNING_SHARE, Finding, Price, ranked
from hloscope.lint.rule import LintRule, Occurrence, price_of, with_share
from hloscope.lint.sites import site_findings
from hloscope.ops.cost import Cost


@collector_paused()
def all_findings(program: AnalysedProgram) -> list[Finding]:
    """Returns the findings of the lint rules and the sites of rewrites, ranked."""
    return ranked([*_of_rules(program), *site_findings(program)])


def find_all(
    timeline: Timeline, *, profile: Profile | None = None, siblings: Sequence[Timeline] = ()
) -> list[Finding]:
    """Returns the findings of the lint rules, ranked."""
    return _of_rules(AnalysedProgram(timeline, profile, siblings))


def _of_rules(program: AnalysedProgram) -> list[Finding]:
    if not program.module.has_entry:
        return []
    return ranked(finding for rule in all_rules() for finding in _findings(program, rule))


@functools.cache
def all_rules() -> tuple[LintRule, ...]:
    names = (module.name for module in pkgutil.iter_modules(rules.__path__))
    return tuple(importlib.import_module(f"{rules.__name__}.{name}").RULE for name in names)


def _findings(program: AnalysedProgram, rule: LintRule) -> Iterator[Finding]:
    groups: dict[object, list[Finding]] = {}
    for hit in rule.find(program):
        finding = _finding(program, rule, hit)
        # The layers of a model repeat a fault dozens of times, and one edit mends them all.
        line = (
            (finding.source and str(finding.source), hit.advice)
            if hit.instructions
            else (hit.message, hit.source)
        )
        groups.setdefault(line, []).append(finding)
    for first, *rest in map(ranked, groups.values()):
        finding = _merged(first, rest) if rest else first
        work = Cost(flops=finding.cost.flops, bytes=finding.cost.bytes) if rule.costs_time else None
        cost = with_share(program, finding.cost, work)
        if not rule.costs_time or cost.share is None or cost.share >= MIN_SHARE:
            is_minor = rule.costs_time and cost.share is not None and cost.share < WARNING_SHARE
            yield replace(finding, cost=cost, severity="note" if is_minor else finding.severity)


def _finding(program: AnalysedProgram, rule: LintRule, hit: Occurrence) -> Finding:
    first = hit.instructions[0] if hit.instructions else None
    origin = program.provenance(first) if first else Provenance()
    return Finding(
        rule=rule.name,
        severity=hit.severity,
        message=hit.message,
        instruction=first.name if first else None,
        source=hit.source or origin.source,
        is_source_inferred=origin.is_inferred and hit.source in (None, origin.source),
        evidence=tuple(hit.evidence),
        advice=hit.advice,
        cost=hit.cost or price_of(program, hit.instructions),
        related=tuple(each.name for each in hit.instructions[1:]),
        fix=hit.fix,
    )


def _merged(first: Finding, rest: Sequence[Finding]) -> Finding:
    costs = [each.cost for each in (first, *rest)]
    times = [each.seconds for each in costs if each.seconds is not None]
    others = [each.instruction for each in rest if each.instruction]
    named = ", ".join(map(spelled_name, others[:3])) + (", …" if len(others) > 3 else "")
    cost = Price(
        basis="measured" if all(each.basis == "measured" for each in costs) else "estimated",
        seconds=sum(times) if len(times) == len(costs) else None,
        bytes=sum(each.bytes for each in costs),
        flops=sum(each.flops for each in costs),
        is_compiling=first.cost.is_compiling,
    )
    evidence = (
        *first.evidence,
        f"The cost includes {units.count(len(rest), 'other')} like it{named and f': {named}'}.",
    )
    related = (*first.related, *others, *(name for each in rest for name in each.related))
    return replace(first, cost=cost, evidence=evidence, related=tuple(dict.fromkeys(related)))

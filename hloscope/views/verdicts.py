"""Lets a trial settle a finding: a measurement of the fix counts for more than any estimate."""

from collections.abc import Sequence
from dataclasses import replace

from hloscope import units
from hloscope.changes.remat import Remat
from hloscope.ir.timeline import Timeline
from hloscope.lint.finding import Finding, ranked
from hloscope.records.outcome import Outcome


def with_verdicts(
    findings: Sequence[Finding], outcomes: Sequence[Outcome], timeline: Timeline
) -> list[Finding]:
    """Returns the findings, ranked again, with the newest trial of each one's fix."""
    return ranked(_updated(finding, outcomes, timeline) for finding in findings)


def _updated(finding: Finding, outcomes: Sequence[Outcome], timeline: Timeline) -> Finding:
    if (fix := finding.fix) is None:
        return finding
    # Naming a fix's sites takes a pass over the module, so only a trial of its kind is worth that.
    kind = fix.to_json()[fix.KEY]
    alike = [
        each for each in outcomes if any(change.to_json().get(fix.KEY) == kind for change in each.changes)
    ]
    wanted = set(fix.pinned(timeline)) if alike else None
    outcome = next((each for each in reversed(alike) if set(each.changes) == wanted), None)
    if outcome is None or outcome.verdict == "not timed":
        return finding
    if finding.cost.is_compiling and outcome.verdict not in ("wrong", "failed"):
        return _with_first_call(finding, outcome)
    is_smaller = (outcome.peak_bytes or 0) < 0.9 * (outcome.original_peak_bytes or 0)
    if isinstance(fix, Remat) and outcome.speedup and is_smaller:  # It is meant to buy memory with time.
        sizes = " to ".join(map(units.byte_size, (outcome.original_peak_bytes, outcome.peak_bytes)))
        result = f"the peak fell from {sizes}, in {units.ratio(1 / outcome.speedup)} the time"
        message = f"{finding.message} When the fix was tried, {result}."
        return replace(finding, message=message, verdict=outcome.verdict)
    if outcome.verdict == "faster":
        result = f"the program was {units.ratio(outcome.speedup)} faster"
    elif outcome.verdict == "slower":
        result = f"the program was {units.ratio(1 / (outcome.speedup or 1))} slower"
    elif outcome.verdict == "no difference":
        result = "it saved memory, and no time" if is_smaller else "it made no difference"
    else:
        result = "it gave wrong results" if outcome.verdict == "wrong" else "the trial failed"
    pays = outcome.verdict == "faster" or (outcome.verdict == "no difference" and is_smaller)
    return replace(
        finding,
        severity="warning" if outcome.verdict == "faster" else finding.severity if pays else "note",
        message=f"{finding.message} When the fix was tried, {result}.",
        verdict=outcome.verdict,
        is_refuted=not pays,
    )


def _with_first_call(finding: Finding, outcome: Outcome) -> Finding:
    """A fix for a long compilation is judged by the first call, and may make later ones slower."""
    if (first := outcome.first_call) is None:
        return finding
    times = " to ".join(map(units.seconds, (first.before, first.after)))
    message = f"{finding.message} When the fix was tried, the wait for the first result went from {times}."
    return replace(finding, message=message, verdict=outcome.verdict, is_refuted=first.speedup <= 1)

"""A trial, and the history of trials, as they are drawn."""

import statistics
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from hloscope import units
from hloscope.changes.change import Change
from hloscope.changes.version import Version
from hloscope.records.outcome import MIN_SOONER, Outcome, Point, Verdict
from hloscope.records.patch import Patch, shown

NO_TRIALS = "No trials yet. Try a fix, a rewrite, an option or an edit, and it is checked and timed here."


@dataclass(frozen=True, slots=True)
class Detail:
    label: str
    text: str


@dataclass(frozen=True, slots=True)
class PointView:
    """One program on the curve of time against memory."""

    title: str
    bytes: int
    seconds: float | None
    estimated_slowdown: float | None
    peak: str
    time: str
    is_taken: bool


@dataclass(frozen=True, slots=True)
class PatchedFile:
    name: str
    lines: tuple[str, ...]
    """Of its hunks. Each starts with `+`, `-`, `@`, a backslash or a space."""
    cell: str | None
    """For a notebook's cell, all of its new text."""


@dataclass(frozen=True, slots=True)
class PatchView:
    files: tuple[PatchedFile, ...]
    diff: str
    """For `git apply`, so it leaves out the cells."""
    details: tuple[Detail, ...]
    fallback: str


@dataclass(frozen=True, slots=True)
class TrialView:
    index: int
    """In `session.trials`."""
    title: str
    verdict: Verdict
    headline: str
    speedup: str
    time: str
    peak_memory: str
    """These three are empty where they were not found out."""
    details: tuple[Detail, ...]
    before: tuple[float, ...]
    after: tuple[float, ...]
    """The measured seconds per call in each round, of the original and of the changed program."""
    failure: str
    failure_line: int | None
    has_diff: bool
    python: str
    """Code that makes its changes to a function `f`, with no session."""
    curve: tuple[PointView, ...]
    """Of a search for less memory, smallest first."""
    memory_limit: int | None
    is_patchable: bool
    """Whether it has changes that are right, and that are not the user's own Python."""
    patch: PatchView | None
    """None until it has been asked for."""


def trial_views(outcomes: Sequence[Outcome]) -> list[TrialView]:
    return [trial_view(outcome, index) for index, outcome in enumerate(outcomes)]


def trial_view(outcome: Outcome, index: int) -> TrialView:
    timing = outcome.timing
    return TrialView(
        index=index,
        title=outcome.title,
        verdict=outcome.verdict,
        headline=_headline(outcome),
        speedup="" if outcome.speedup is None else units.ratio(outcome.speedup),
        time=units.seconds(statistics.median_high(timing.after)) if timing else "",
        peak_memory="" if outcome.peak_bytes is None else units.byte_size(outcome.peak_bytes),
        details=tuple(
            Detail(label, text) for label, text in outcome.rows(with_curve=False) if label != "verdict"
        ),
        before=timing.before if timing else (),
        after=timing.after if timing else (),
        failure=outcome.failure,
        failure_line=outcome.failure_line,
        has_diff=outcome.compiled is not None,
        python=as_recipe(outcome.changes),
        curve=curve_of(outcome),
        memory_limit=outcome.memory_limit,
        is_patchable=not outcome.why_no_patch,
        patch=_patch_view(outcome.patch) if outcome.patch else None,
    )


def _patch_view(patch: Patch) -> PatchView:
    files = (
        PatchedFile(each.name, tuple(map(shown, each.hunks.removesuffix("\n").split("\n"))), each.cell)
        for each in patch.files
    )
    diff = "".join(each.diff for each in patch.files if each.cell is None)
    return PatchView(tuple(files), diff, tuple(Detail(*each) for each in patch.rows()), patch.fallback)


def _headline(outcome: Outcome) -> str:
    verdict = f"{units.ratio(outcome.speedup)} as fast" if outcome.verdict == "faster" else outcome.verdict
    if (first := outcome.first_call) and first.speedup > MIN_SOONER and outcome.verdict != "faster":
        return f"first result {units.ratio(first.speedup)} as soon"
    if outcome.fits is None:
        return verdict
    return f"{'fits' if outcome.fits else 'does not fit'} in {units.byte_size(outcome.memory_limit)}"


def curve_of(outcome: Outcome) -> tuple[PointView, ...]:
    def view(point: Point) -> PointView:
        guess = (
            f"{units.ratio(point.estimated_slowdown)}, estimated"
            if point.estimated_slowdown and point.changes
            else "not run"
        )
        return PointView(
            title=", ".join(map(repr, point.changes)) or "the unchanged program",
            bytes=point.peak_bytes,
            seconds=point.seconds,
            estimated_slowdown=point.estimated_slowdown,
            peak=units.byte_size(point.peak_bytes) + (", estimated" if point.basis == "estimated" else ""),
            time=units.seconds(point.seconds) if point.seconds else guess,
            is_taken=point.changes == outcome.changes,
        )

    return tuple(map(view, outcome.curve)) if outcome.curve[1:] else ()


def as_python(changes: Sequence[Change], session: str = "session") -> str:
    """Returns code that makes the trial again, given the code for its session."""
    match changes:
        case [Version(name)]:
            return f"trial = {session}.compare({name})\n"
    return f"trial = {session}.apply{_arguments(changes)}\n"


def as_recipe(changes: Sequence[Change], function: str | None = None) -> str:
    """Returns code that makes the changes to a function, with no session. `function` is its name."""
    match changes:
        case [Version(name)]:
            return f"changed = {name}\n"
    recipe = f"recipe = hloscope.Recipe{_arguments(changes)}"
    use = f"{function} = recipe({function})" if function else "changed = recipe(f)  # `f` is your function."
    return f"import hloscope\n\n{recipe}\n{use}\n"


def _arguments(changes: Sequence[Change]) -> str:
    lines = "".join(f"{each.as_python()},\n" for each in changes)
    return f"(\n{textwrap.indent(lines, '    ')})" if changes else "()"

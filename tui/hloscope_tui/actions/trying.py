"""Change and time. The module is replayed in a child, so this process never imports jax."""

import functools
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from hloscope.errors import HloscopeError
from hloscope.ir.timeline import PIPELINE_START
from hloscope.progress import Progress
from hloscope.units import byte_size, count, parse_bytes
from hloscope_tui.actions import editing
from hloscope_tui.model.compilation import Compilation
from hloscope_tui.model.place import Location, SnapshotRef
from hloscope_tui.pages.tree import TreeNode
from hloscope_tui.prompt import Prompt

if TYPE_CHECKING:
    from hloscope.changes.change import Change
    from hloscope.formats.reports.compiling import CompileTrace
    from hloscope.records.outcome import Result
    from hloscope.session import Session
    from hloscope.trial import Trial
    from hloscope.tuning.objective import Objective
    from hloscope_tui.app import Browser

T = TypeVar("T")

LANE = "trial"
_MAX_SITES = 200


def choose_change(browser: "Browser") -> None:
    """On a finding with a fix, that is tried at once."""
    from hloscope.changes.options import Options

    if fix := browser.main.page.fix(browser.main.cursor) if browser.active is browser.main else None:
        run(browser, fix)
        return
    timeline, snapshot = browser.compilation.timeline, browser.place.spot.snapshot

    def choice(text: str, note: str, *changes: "Change") -> TreeNode:
        return TreeNode([(text, ""), (f"  {note}", "faint")], functools.partial(run, browser, *changes))

    def action(text: str, note: str, act: "Callable[[Browser], None]") -> TreeNode:
        return TreeNode([(text, ""), (f"  {note}", "faint")], functools.partial(act, browser))

    choices = [
        choice("Time it as it is", ""),
        TreeNode([("Edit its text…", "")], functools.partial(edit, browser)),
        TreeNode([("Set compiler options…", "")], functools.partial(_ask_for_options, browser)),
        action("Profile it", "measures each kernel on this machine", _profile),
        action("Tune it", "searches for a minute", _tune),
        action("Fit it into a limit…", "searches for less memory", _ask_for_a_limit),
        action("Time its compilation", "by stage, pass and line", _time_compiling),
        action(
            "Tune its first call",
            "tries options that compile sooner",
            functools.partial(_tune, objective="compile"),
        ),
        action("Find a NaN", "on the inputs that you give", _find_nan),
        action("Give inputs…", browser.inputs.name if browser.inputs else "generated", _ask_for_inputs),
        action("Choose what a change may assume…", browser.allow, _choose_allowance),
    ]
    if snapshot.stage == "pass" and snapshot.name != PIPELINE_START:
        without = Options(xla_disable_hlo_passes=snapshot.name)
        choices.insert(0, choice(f"Turn off {snapshot.name}", "wherever it runs", without))

    def rewrites(_: Progress) -> list[TreeNode]:
        from hloscope.changes.rewrite import Rewrite
        from hloscope.changes.sites import find_sites

        sites = find_sites(timeline[0].module)
        rules = Counter((site.fix.name, site.fix.inside_xla) for site in sites)
        return [
            choice(name, f"at all {count(number, 'site')}", Rewrite(name, inside_xla=inside))
            for (name, inside), number in rules.items()
            if number > 1
        ] + [choice(site.fix.name, site.description, site.fix) for site in sites[:_MAX_SITES]]

    def offer(found: list[TreeNode]) -> None:
        browser.menu.offer("Change and time", choices + found)

    browser.lanes.run("jump", "Looking for rewrites", rewrites, offer, failed=lambda _: offer([]))


def edit(browser: "Browser") -> None:
    editing.edit(browser, functools.partial(run, browser))


def run(browser: "Browser", *changes: "Change") -> None:
    allow = browser.allow or "bit-exact"
    title = ", ".join(map(repr, changes)) or "the module as it is"
    _try(
        browser,
        title,
        changes,
        lambda session, progress: session.apply(*changes, allow=allow, progress=progress),
    )


def _tune(browser: "Browser", objective: "Objective" = "time") -> None:
    from hloscope.rewrites.rule import SAFE

    allow = browser.allow or SAFE
    _try(
        browser,
        "a search of one minute",
        (),
        lambda session, progress: session.tune(objective=objective, allow=allow, progress=progress),
    )


def _try(
    browser: "Browser",
    title: str,
    changes: "tuple[Change, ...]",
    make: "Callable[[Session, Progress], Trial]",
) -> None:
    compilation, inputs = browser.compilation, browser.inputs

    def work(progress: Progress) -> "tuple[Result, str]":
        from hloscope.records.outcome import Outcome, Result
        from hloscope.trial import result_of

        try:
            result = result_of(trial := make(compilation.session(inputs), progress))
        except HloscopeError as error:  # As a trial, its cause stays on the screen, and an edit is not lost.
            return Result(Outcome(changes, "failed", failure=str(error)), compilation.timeline.final), ""
        return result, trial.stablehlo if result.outcome.changes and not isinstance(
            result.stablehlo, str
        ) else ""

    def done(found: "tuple[Result, str]") -> None:
        result, stablehlo = found
        compilation.trials = (*compilation.trials, (result.outcome, result.original))
        compilation.stablehlo = stablehlo or compilation.stablehlo
        if browser.place.view == "trials":
            browser.main.load()
        browser.tell(f"Trial {len(compilation.trials)}: {result.outcome.verdict}.", "bold")

    if _start(browser, work, done):
        browser.trying = title
        browser.go(Location(SnapshotRef(compilation, compilation.final), "trials"), is_jump=True)


def _profile(browser: "Browser") -> None:
    """The times are those of a compilation on this machine, so that is the one that opens."""
    old, inputs = browser.compilation, browser.inputs

    def work(progress: Progress) -> Compilation:
        session = Compilation(old.timeline).session(
            inputs
        )  # A profile that it holds would not be taken again.
        profile = session.profile(progress=progress)
        new = Compilation(session.timeline, f"{old.timeline.name}, replayed", old.siblings)
        new.profile, new.sources = profile, old.sources
        return new

    def done(new: Compilation) -> None:
        browser.go(Location(SnapshotRef(new, new.final), "overview"), is_jump=True)

    if _start(browser, work, done):
        browser.trying = "the module under the profiler"


def _time_compiling(browser: "Browser") -> None:
    compilation = browser.compilation

    def work(progress: Progress) -> "CompileTrace | None":
        from hloscope.session import contents_of

        session = Compilation(compilation.timeline).session()
        if (times := session.compile_time(progress=progress)).seconds is None:
            raise HloscopeError(times.notes[-1])
        return contents_of(session).compiling

    def done(trace: "CompileTrace | None") -> None:
        compilation.compiling = trace
        browser.go(Location(SnapshotRef(compilation, compilation.final), "compiling"), is_jump=True)
        browser.main.load()

    if _start(browser, work, done):
        browser.trying = "a compilation with no dump"


def _find_nan(browser: "Browser") -> None:
    """The answer names the instructions of a compilation on this machine, so that is the one that opens."""
    old, inputs = browser.compilation, browser.inputs

    def work(progress: Progress) -> Compilation:
        from hloscope.session import contents_of

        session = Compilation(old.timeline).session(inputs)
        session.find_nan(progress=progress)
        is_same = session.timeline is old.timeline
        new = (
            old if is_same else Compilation(session.timeline, f"{old.timeline.name}, replayed", old.siblings)
        )
        new.numerics, new.sources = contents_of(session).numerics, old.sources
        return new

    def done(new: Compilation) -> None:
        browser.go(Location(SnapshotRef(new, new.final), "numerics"), is_jump=True)
        browser.main.load()

    if inputs is None:
        browser.tell("A NaN depends on the values. Choose “Give inputs…” first.", "warning")
    elif _start(browser, work, done):
        browser.trying = "the module, kernel by kernel"


def _start(browser: "Browser", work: Callable[[Progress], T], done: Callable[[T], object]) -> bool:
    if is_running := LANE in browser.lanes.jobs:
        browser.tell("A trial is running. Escape cancels it.", "warning")
    else:
        browser.lanes.run(LANE, "Starting", work, done)
    return not is_running


def _ask(browser: "Browser", label: str, hint: str, earlier: str, take: Callable[[str], object]) -> None:
    def submit(text: str) -> None:
        try:
            take(text.strip())
        except HloscopeError as error:
            browser.tell(str(error), "warning")

    browser.prompt = Prompt(label, hint, submit, earlier=earlier)


def _ask_for_options(browser: "Browser") -> None:
    from hloscope.changes.options import Options
    from hloscope.changes.settings import parse_settings

    def take(text: str) -> None:
        browser.options = text
        if settings := parse_settings(text.split()):
            run(browser, Options(**settings))

    _ask(browser, "Options", "xla_cpu_enable_fast_math=true …", browser.options, take)


def _ask_for_a_limit(browser: "Browser") -> None:
    from hloscope.rewrites.rule import SAFE

    def take(text: str) -> None:
        limit, allow = parse_bytes(text), browser.allow or SAFE
        _try(
            browser,
            f"a search for a peak of {byte_size(limit)}",
            (),
            lambda session, progress: session.tune(allow=allow, memory=limit, progress=progress),
        )

    _ask(browser, "Limit", "the peak on one device, such as 4GB", "", take)


def _ask_for_inputs(browser: "Browser") -> None:
    from hloscope.programs.source import inputs_file

    def take(text: str) -> None:
        browser.inputs = inputs_file(text) if text else None
        browser.tell(f"Modules will run on {text or 'generated inputs'}.")

    _ask(browser, "Inputs", "an .npz file, or nothing for generated inputs", str(browser.inputs or ""), take)


def _choose_allowance(browser: "Browser") -> None:
    def choose(allow: str) -> None:
        browser.allow = allow
        browser.tell(f"Edits and searches may now assume: {allow}.")

    kinds = (
        "bit-exact",
        "reassociates floats",
        "reassociates floats, needs finite inputs",
        "lowers precision",
    )
    choices = [TreeNode([(each, "")], functools.partial(choose, each)) for each in kinds]
    browser.menu.offer("What a change may assume", choices)

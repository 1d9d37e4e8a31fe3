"""The one object that a user holds."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hloscope import jobs, units
from hloscope.analysis.timing.profile import Profile
from hloscope.backends.target import OnTarget, parse_target
from hloscope.changes.change import Change
from hloscope.changes.donate import Donate
from hloscope.changes.edit import Edit
from hloscope.changes.recipe import Recipe, changes_in
from hloscope.changes.rewrite import Rewrite, is_built_in
from hloscope.changes.sites import Site, find_sites
from hloscope.changes.version import Version
from hloscope.child import Callback, ChildFailed
from hloscope.compare.diff import diff
from hloscope.errors import HloscopeError
from hloscope.escaping import printable
from hloscope.formats.paths import choose_timeline
from hloscope.formats.reports.compiling import CompileTrace
from hloscope.ir.timeline import Timeline
from hloscope.lint.finding import Finding
from hloscope.programs.source import (
    Form,
    ModuleSource,
    form_for,
    form_with_lines,
    inputs_file,
    source_of_dump,
)
from hloscope.progress import Progress, silent
from hloscope.records.numerics import Against, ErrorOrigin, NanOrigin, Range
from hloscope.records.outcome import Outcome, Result
from hloscope.records.patch import Patch
from hloscope.records.saved.contents import Contents
from hloscope.records.saved.reading import contents_for, open_contents
from hloscope.rewrites.catalogue import rule_named
from hloscope.rewrites.rule import SAFE, Exactness, describe_exactness, parse_allowance
from hloscope.trial import Trial, outcome_of, result_of
from hloscope.tuning.fitting.goal import Goal
from hloscope.tuning.objective import Objective, require_sound

if TYPE_CHECKING:
    from hloscope.analysis.collectives import Explanation
    from hloscope.analysis.compiling.times import CompileTime
    from hloscope.analysis.memory.holders import Memory
    from hloscope.experiment.original import Original
    from hloscope.programs.program import Program
    from hloscope.tuning.bisection import Bisection, Question

Test = Callable[[Any, Any], object]
Inputs = str | os.PathLike[str] | None

_TARGET_SECONDS = 7200
"""A large program can take an hour to compile for a TPU, and is then checked."""


@dataclasses.dataclass(frozen=True, slots=True)
class Replay:
    """How the module of a dump is run."""

    inputs: Path | None = None
    """An `.npz` file with its arguments."""
    limits: jobs.Limits = dataclasses.field(default_factory=jobs.Limits)
    form: Form | None = None
    """Which of its texts to run, where that is not the earliest."""


class Session:
    """One compilation, from a live function or from a dump. `capture` and `load` make one."""

    def __init__(self, contents: Contents, subject: "Original | Replay | None" = None) -> None:
        self._contents = contents
        self._saved_profile = contents.profile
        self._subject = subject or Replay()
        self._trials = [Trial(Result(*each)) for each in contents.trials]
        self._drafts: dict[str, str] = {}
        self._on_target: tuple[OnTarget, Session] | None = None
        """For a device that is not here: what its compiler built, and the session that it came from."""

    def __repr__(self) -> str:
        return printable(
            f"<Session {self.timeline.name}: {len(self.timeline)} snapshots, {len(self._trials)} trials>"
        )

    @property
    def timeline(self) -> Timeline:
        """The snapshots, in order."""
        return self._contents.timeline

    @property
    def trials(self) -> tuple[Trial, ...]:
        """Every trial so far, oldest first."""
        return tuple(self._trials)

    def findings(self) -> list[Finding]:
        """Returns what is worth changing, costliest first.

        After `profile`, the costs are measured. After a trial of a finding's fix, it has that verdict.
        """
        from hloscope.lint.findings import all_findings
        from hloscope.views.opening import analysed
        from hloscope.views.verdicts import with_verdicts

        found = all_findings(analysed(self._contents))
        return with_verdicts(found, [outcome_of(trial) for trial in self._trials], self.timeline)

    def collectives(self) -> "list[Explanation]":
        """Returns what the devices send one another, in order, each with its mesh axes and its causes."""
        from hloscope.analysis.collectives import explanations_of

        return list(explanations_of(self.timeline))

    def profile(self, *, progress: Progress = silent) -> Profile:
        """Runs the program under JAX's profiler. A loaded session that holds a profile returns that one.

        A dump is compiled again on this machine. If that gives other kernels than the dump's, `timeline`
        becomes this compilation, so that the profile and the timeline name the same instructions.
        """
        self._require_device("be profiled")
        if self._saved_profile:
            return self._saved_profile
        subject = self._to_run(form_with_lines(self.timeline) if isinstance(self._subject, Replay) else None)
        timeline, profile = jobs.run(subject, jobs.profile, progress=progress, limits=self._limits())
        self._adopt(timeline)
        self._contents = dataclasses.replace(self._contents, profile=profile)
        return profile

    def memory(self, *, progress: Progress = silent) -> "Memory":
        """Returns the peak, and what is alive at it: by line, by name scope and by role.

        On a CPU, libraries allocate beside XLA's plan. Where that matters, a captured function is run to
        measure it, if there is room. Otherwise nothing is run, and `basis` says what the peak rests on.
        """
        from hloscope.analysis.memory.holders import memory_of
        from hloscope.analysis.program import AnalysedProgram

        memory = memory_of(AnalysedProgram(self.timeline, measured_peak=self._contents.measured_peak))
        if memory.basis != "estimated" or not memory.library_bytes or isinstance(self._subject, Replay):
            return memory
        if (peak := jobs.run(self._subject, jobs.peak, progress=progress)).basis != "measured":
            return memory
        self._contents = dataclasses.replace(self._contents, measured_peak=peak.bytes)
        return self.memory()

    def compile_time(self, *, progress: Progress = silent) -> "CompileTime":
        """Returns where the wait for a first call goes: by stage, by pass, by line and by name scope.

        The program is compiled again, with no cache and no dump, and is not run. A loaded session that holds
        a measurement returns that one. Whatever cannot be measured here is named in the `notes`.

        >>> session.compile_time().lines[0].source
        """
        from hloscope.analysis.compiling.times import compile_time_of

        if is_live(self) or not self._contents.compiling:
            trace = self._measure_compiling(progress)
            if not trace.stages:
                return compile_time_of(self.timeline, trace)
            self._contents = dataclasses.replace(self._contents, compiling=trace)
        return compile_time_of(self.timeline, self._contents.compiling)

    def find_nan(self, inputs: Inputs = None, *, progress: Progress = silent) -> NanOrigin | None:
        """Returns the op that made a NaN or an infinity which reaches an output, or None if all are finite.

        It runs on the session's arguments, or on those in the `.npz` file `inputs`. Effects do not run.

        >>> found = hloscope.capture(jax.grad(loss), params, batch).find_nan()
        >>> found.source, found.trips, found.is_backward
        """
        held = self._contents.numerics
        if not inputs and not self._has_arguments() and (held.nan or held.is_finite):
            return held.nan
        subject = self._on_inputs(inputs, "be searched for a NaN")
        timeline, found = jobs.run(subject, jobs.find_nan, progress=progress, limits=self._limits())
        self._adopt(timeline or self.timeline)
        self._remember(nan=found, is_finite=found is None)
        return found

    def find_error(
        self,
        against: Against = "float64",
        inputs: Inputs = None,
        *,
        tolerance: float | None = None,
        progress: Progress = silent,
    ) -> ErrorOrigin | None:
        """Returns the op that makes or blows up the error in the outputs, or None if that is small.

        It compares with the same program in float64, or for "eager", with its ops run one at a time. The
        default `tolerance` is the relative error at which an output has lost a third of its digits.
        """
        if against not in ("float64", "eager"):
            raise HloscopeError(f'`against` is "float64" or "eager", not {against!r}.')
        if tolerance is not None and not (isinstance(tolerance, int | float) and tolerance >= 0):
            raise HloscopeError(f"The tolerance is a relative error, such as 1e-3, and not {tolerance!r}.")
        held = self._contents.numerics.accuracy
        if held and held.against == against and not is_live(self) and not inputs and tolerance is None:
            return held.origin
        subject = self._function_on(inputs, "be compared with another run")
        found = jobs.run(subject, jobs.find_error, against, tolerance, progress=progress)
        self._remember(accuracy=found)
        return found.origin

    def ranges(self, inputs: Inputs = None, *, progress: Progress = silent) -> tuple[Range, ...]:
        """Returns the range of values on each line that computes in 16 bits or fewer, the tightest first."""
        if (held := self._contents.numerics.accuracy) and not is_live(self) and not inputs:
            return held.ranges
        return jobs.run(self._function_on(inputs, "be measured"), jobs.find_ranges, progress=progress)

    def bisect(
        self,
        what: "Question | None" = None,
        inputs: Inputs = None,
        *,
        progress: Progress = silent,
    ) -> "Bisection":
        """Turns off each of XLA's passes in turn, to find one that changes the "result" or costs "time".

        By default it looks for both. It runs on the session's arguments, or on those in `inputs`.
        """
        from hloscope.tuning.bisection import MAX_PASSES, bisect

        if what not in (None, "result", "time"):
            raise HloscopeError(f'`bisect` looks for "result" or "time", not {what!r}.')
        subject, limits = self._on_inputs(inputs, "be bisected", needs_lines=False), self._limits()
        if isinstance(subject, ModuleSource) and subject.form == "compiled":
            raise HloscopeError(
                f"{subject.file} has been through every pass. "
                "Give its dump, or its `before_optimizations` file."
            )
        limits = limits and dataclasses.replace(limits, seconds=limits.seconds * MAX_PASSES)
        return jobs.run(
            subject, bisect, [what] if what else ["result", "time"], progress=progress, limits=limits
        )

    def sites(self, rewrite: str | None = None) -> list[Site]:
        """Returns where the named rewrite applies, costliest first, or else where any is worth trying."""
        return find_sites(self.timeline[0].module, None if rewrite is None else [rule_named(rewrite)])

    def apply(
        self,
        *changes: Change | Recipe,
        allow: str | Iterable[str] = "bit-exact",
        check: Test | None = None,
        progress: Progress = silent,
    ) -> Trial:
        """Compiles the program with the changes, checks it against the original, and times both.

        `allow` says what an edit may assume, such as "reassociates floats". `check` is a test of your own
        to use instead of hloscope's: it gets the original's results and the changed ones, and returns a bool.

        >>> trial = session.apply(Rewrite("reorder-dots"), Options(xla_disable_hlo_passes="fusion"))
        """
        allowed, wanted = parse_allowance(allow), changes_in(changes)
        if allowed:
            words = describe_exactness(allowed)
            wanted = tuple(dataclasses.replace(c, allow=words) if isinstance(c, Edit) else c for c in wanted)
        on_target, local = self._on_target or (None, self)
        subject = local._to_run(form_for(wanted), wanted, is_local=on_target is None)
        try:
            result = jobs.run(
                *(subject, jobs.try_changes, wanted, allowed, _callback(check), on_target),
                progress=progress,
                limits=local._limits(),
            )
        except ChildFailed as error:
            result = Result(Outcome(wanted, "failed", failure=str(error)), self.timeline.final, str(error))
        return self._keep(result, subject, allowed, _callback(check))

    def compare(
        self,
        function: Callable[..., Any],
        *,
        allow: str | Iterable[str] = SAFE,
        check: Test | None = None,
        progress: Progress = silent,
    ) -> Trial:
        """Checks your own version of the function against the original, and times both.

        It is called with the same arguments. `allow` and `check` are as for `apply`.

        >>> session.compare(lambda a, b, v: a @ (b @ v))
        """
        if not callable(function) or isinstance(function, Change | Recipe):
            raise HloscopeError(
                f"`compare` takes a function, not {function!r:.80}. For a change, use `apply`."
            )
        if not is_live(self._on_target[1] if self._on_target else self):
            raise HloscopeError("This session has no function to compare yours with. Use hloscope.capture.")
        name = getattr(function, "__name__", type(function).__name__)
        return self.apply(Version(name, function), allow=allow, check=check, progress=progress)

    def tune(
        self,
        budget: float = 60,
        objective: Objective = "time",
        allow: str | Iterable[str] = SAFE,
        *,
        memory: int | str | None = None,
        donate: str | int | Iterable[str | int] = (),
        check: Test | None = None,
        max_error: float | None = None,
        progress: Progress = silent,
    ) -> Trial:
        """Returns the best trial found in `budget` seconds, or the unchanged program.

        `allow` lists what a rewrite may assume. Widen it to "lowers precision", or narrow it to "bit-exact".
        `check` is as for `apply`. `max_error` is the most that `trial.error` may be, in a search for speed.
        For the `objective` "compile", the best is the one whose first call ends soonest.

        With `memory`, the best is the fastest whose peak on one device is within that limit, or else the
        smallest. `donate` names the arguments that a call may then overwrite and delete.

        >>> session.tune(memory="4GB", donate=["params", "opt_state"])
        """
        if memory is None:
            self._require_device("be tuned")
        donated = (donate,) if isinstance(donate, str | int) else tuple(donate)
        require_sound(objective, budget, max_error, has_limit=memory is not None, has_donation=bool(donated))
        allowed, test = parse_allowance(allow), _callback(check)
        if memory is not None or objective == "memory":
            limit = None if memory is None else units.parse_bytes(memory)
            return self._fit(
                Goal(limit, Donate(*donated) if donated else None, budget, allowed, test), progress
            )
        subject = self._to_run(None)
        run = partial(jobs.run, subject, progress=progress, limits=self._limits(budget), stops_itself=True)
        if objective == "time":
            return self._keep(
                run(jobs.search, budget, allowed, test, max_error), subject, allowed, test, max_error
            )
        if isinstance(subject, ModuleSource) and subject.form == "compiled":
            raise HloscopeError(f"{subject.file} is compiled already. Give its dump, or its StableHLO.")
        result, trace = run(jobs.soonest, budget, allowed, test)
        self._contents = dataclasses.replace(self._contents, compiling=self._contents.compiling or trace)
        return self._keep(result, subject, allowed, test)

    def for_target(self, target: str, *, progress: Progress = silent) -> "Session":
        """Returns the same program, compiled for a TPU or GPU that need not be here. It times no trials.

        >>> session.for_target("tpu:v5e"), session.for_target("tpu:v6e:4x4"), session.for_target("gpu:h100")
        """
        device, local = parse_target(target), self._on_target[1] if self._on_target else self
        if isinstance(replay := local._subject, Replay):
            if (form := form_with_lines(local.timeline)) is None:
                raise HloscopeError(
                    f"{local.timeline.label} is compiled already. Another target needs its StableHLO, or the "
                    "`before_optimizations` file of its dump."
                )
            limits = dataclasses.replace(replay.limits, seconds=_TARGET_SECONDS)
            local = Session(local._contents, Replay(replay.inputs, limits, form))
        subject = local._to_run(None, is_local=False)
        built = jobs.run(subject, jobs.compile_for, device, progress=progress, limits=local._limits())
        session = Session(Contents(built.timeline, (built.timeline,), self._python(built.timeline)))
        session._on_target = built, local
        return session

    def save(self, path: str | os.PathLike[str], *, progress: Progress = silent) -> None:
        """Writes the timeline, the Python source, the profile and the trials to one file, for `load`."""
        from hloscope.records.saved.writing import save

        save(path, dataclasses.replace(contents_of(self), sources=self._python(self.timeline)), progress)

    def report(self, path: str | os.PathLike[str], *, progress: Progress = silent) -> None:
        """Writes one HTML file that works offline."""
        from hloscope.frontends.report import write_report

        write_report(self, path, progress)

    def _measure_compiling(self, progress: Progress) -> CompileTrace:
        try:
            self._require_device("be timed as it compiles")
            subject = self._to_run(None)
        except HloscopeError as error:
            return CompileTrace({}, notes=(str(error),))
        if isinstance(subject, ModuleSource) and subject.form == "compiled":
            return CompileTrace(
                {}, notes=("The module is compiled already, so it cannot be compiled again.",)
            )
        return jobs.run(subject, jobs.compile_time, progress=progress, limits=self._limits())

    def _fit(self, goal: Goal, progress: Progress) -> Trial:
        on_target, local = self._on_target or (None, self)
        subject = local._to_run(None, is_local=on_target is None)
        limits = local._limits(goal.seconds)
        result = jobs.run(
            subject, jobs.fit, goal, on_target, progress=progress, limits=limits, stops_itself=True
        )
        return self._keep(result, subject, goal.allowed, goal.test)

    def _to_run(
        self, form: Form | None, changes: Iterable[Change] = (), *, is_local: bool = True
    ) -> "Original | ModuleSource":
        if not isinstance(replay := self._subject, Replay):
            return replay
        for change in (each for each in changes if isinstance(each, Rewrite) and not is_built_in(each)):
            raise HloscopeError(
                f"{change!r} is defined in this process, and a dump is replayed in another. "
                "Make the change with an Edit, or capture the function."
            )
        source = source_of_dump(self.timeline, (form if is_local else None) or replay.form, replay.inputs)
        if is_local:
            source.require_runnable()
        return source

    def _has_arguments(self) -> bool:
        return not isinstance(self._subject, Replay) or self._subject.inputs is not None

    def _on_inputs(
        self, inputs: Inputs, purpose: str, *, needs_lines: bool = True
    ) -> "Original | ModuleSource":
        """Returns what is to run, on the arguments in an `.npz` file if one is given."""
        self._require_device(purpose)
        subject, file = self._subject, None if inputs is None else inputs_file(inputs)
        if isinstance(subject, Replay):
            other = Session(self._contents, dataclasses.replace(subject, inputs=file or subject.inputs))
            return other._to_run(form_with_lines(self.timeline) if needs_lines else None)
        return subject.sharing_compilation(subject.program.on_inputs(str(file))) if file else subject  # type: ignore[attr-defined]

    def _function_on(self, inputs: Inputs, purpose: str) -> "Original | ModuleSource":
        if not is_live(self) and not self._on_target:
            raise HloscopeError(
                f"A dump has no Python function, so it cannot {purpose}. Use hloscope.capture."
            )
        return self._on_inputs(inputs, purpose)

    def _remember(self, **answers: Any) -> None:
        numerics = dataclasses.replace(self._contents.numerics, **answers)
        self._contents = dataclasses.replace(self._contents, numerics=numerics)

    def _adopt(self, timeline: Timeline) -> None:
        """Takes the timeline of a replay for its own, if that has other kernels than the dump."""
        if timeline is not self.timeline and not _has_same_kernels(timeline, self.timeline):
            timeline = dataclasses.replace(timeline, label=f"{self.timeline.label}.replayed")
            timelines = (*self._contents.timelines, timeline)
            self._contents = dataclasses.replace(self._contents, timeline=timeline, timelines=timelines)

    def _limits(self, more_seconds: float = 0) -> jobs.Limits | None:
        if not isinstance(self._subject, Replay):
            return None
        limits = self._subject.limits
        return dataclasses.replace(limits, seconds=limits.seconds + more_seconds)

    def _keep(
        self,
        result: Result,
        subject: "Original | ModuleSource",
        allowed: Exactness,
        test: Test | None,
        max_error: float | None = None,
    ) -> Trial:
        """The last three are what the trial was held to, and so what its patch will be."""

        def write(progress: Progress) -> Patch:
            return jobs.run(subject, jobs.patch, result.outcome, allowed, test, max_error, progress=progress)

        if isinstance(subject, ModuleSource):
            self._trials.append(Trial(result))
        else:
            build = partial(subject.program.function, result.outcome.changes)
            self._trials.append(Trial(result, build, None if self._on_target else write))
        return self._trials[-1]

    def _python(self, timeline: Timeline) -> Mapping[str, str]:
        from hloscope.views.python_files import python_files

        return self._contents.sources or python_files(timeline, is_live=is_live(self))

    def _require_device(self, purpose: str) -> None:
        if self._on_target:
            raise HloscopeError(
                f"This session is for {self._on_target[0].target.name}, which is not here, so it cannot "
                f"{purpose}. Check a fix with `apply`, save its recipe, and run `hloscope apply --recipe` on "
                "that device."
            )


def capture(f: Any, /, *args: Any, **kwargs: Any) -> Session:
    """Compiles `f` for these arguments, and keeps every step. It does not run `f`.

    >>> session = hloscope.capture(train_step, params, batch)
    """
    from hloscope.programs.function import FunctionProgram

    return session_of(FunctionProgram(f, args, kwargs))


def tune(f: Any, /, *args: Any, **kwargs: Any) -> Trial:
    """Short for `capture(f, *args, **kwargs).tune()`."""
    return capture(f, *args, **kwargs).tune()


def load(
    path: str | os.PathLike[str], *, module: str | None = None, inputs: str | os.PathLike[str] | None = None
) -> Session:
    """Opens a dump, a file or a saved session. `module` picks one module; the default is the largest.

    `inputs` is an `.npz` file with the module's arguments, for profiles and trials to run it on.
    """
    return Session(open_contents(path, module), Replay(None if inputs is None else inputs_file(inputs)))


# What the front ends may ask of a session. These are functions so that they stay out of its public surface.


def session_of(program: "Program") -> Session:
    """Compiles a program that has been lowered."""
    from hloscope.experiment.original import Original

    original = Original(program)
    return Session(Contents(original.timeline, (original.timeline,), {}), original)


def contents_of(session: Session) -> Contents:
    """Returns all that the session holds now."""
    results = (result_of(trial) for trial in session.trials)
    return dataclasses.replace(session._contents, trials=tuple((r.outcome, r.original) for r in results))


def drafts_of(session: Session) -> dict[str, str]:
    """Returns what the user has typed into the session's pages, by the name of each field."""
    return session._drafts


def is_live(session: Session) -> bool:
    """Says whether the session has a Python function, which can run on a device that is here."""
    return not isinstance(session._subject, Replay)


def has_device(session: Session) -> bool:
    """Says whether the session can be profiled and tuned, which one for an absent device cannot."""
    return session._on_target is None


def sibling_of(session: Session, label: str) -> Session:
    """Returns a session for another module of the same dump."""
    held = session._contents
    return Session(contents_for(choose_timeline(held.timelines, label), held.timelines, held.sources))


def _callback(check: Test | None) -> Callback | None:
    if check is not None and not callable(check):
        raise HloscopeError(
            f"`check` is a function of the original's results and the changed ones, not {check!r}."
        )
    return Callback(check) if check else None


def _has_same_kernels(one: Timeline, other: Timeline) -> bool:
    ours, theirs = one.final.module, other.final.module
    return ours.instructions.keys() == theirs.instructions.keys() and not diff(ours, theirs)

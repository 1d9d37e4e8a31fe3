"""Counts, times and traces the calls of the script that this process runs."""

import _thread
import contextlib
import functools
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any, ParamSpec

import jax

from hloscope._compat import calls, profiling, stages
from hloscope._compat.calls import Call, Definition, Execution
from hloscope._compat.stages import Compiling, Stage
from hloscope.backends.attached import device_name
from hloscope.errors import HloscopeError
from hloscope.formats.dump.names import GENERATED_CODE
from hloscope.ir.source import Source, is_library
from hloscope.measuring import arrays, dumping, tracing
from hloscope.measuring.kept import keep
from hloscope.measuring.reasons import inputs_of, reason_for
from hloscope.measuring.sampler import Sampler, users_line
from hloscope.measuring.tally import CompilationTally, FunctionTally
from hloscope.records.run import Ending, Run, Stages, Traced, write_run

_Arguments = ParamSpec("_Arguments")

_WITH_PASSES, _DUMPED = 3, 64
"""How many compilations of one function are dumped with their passes, and at all."""
_WRITE_SECONDS = 0.25
_PUT_OFF_SECONDS, _UNWATCHED_SECONDS = 0.01, 1
"""A Ctrl-C that was put off must not meet another watched call, which would put it off again."""
_QUICK_SECONDS = 0.0005
"""A call as short as this is over before the sampler could see it."""
_COLD = "The persistent cache was off, since a hit in it dumps no pass. So every compile time is a cold one."


class Stop(SystemExit):
    """Ends the script as `sys.exit(0)` would."""


@dataclass(frozen=True, slots=True)
class Settings:
    script: str
    folder: Path
    steps: int | None = None
    """The script is stopped once a function has been called so many times."""
    step: str | None = None
    """The name of that function, or None for any."""
    keeps_arguments: bool = False
    inspect: Callable[[Any, Any, Any, Any], None] | None = None
    """Gets each call's jitted function, arguments, keyword arguments and results. Nothing is then donated."""


def _guarded(method: Callable[_Arguments, Any]) -> Callable[_Arguments, Any]:
    """An error of ours ends the measuring, and never the script."""

    @functools.wraps(method)
    def guarded(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Any:
        recorder: Any = args[0]
        try:
            return method(*args, **kwargs) if recorder.is_on else None
        except Exception as error:
            recorder.give_up(error)

    return guarded


class Recorder:
    def __init__(self, settings: Settings, sampler: Sampler) -> None:
        self.settings, self.is_on, self.has_stopped = settings, True, False
        self._sampler, self._hooks, self._lasting = sampler, contextlib.ExitStack(), contextlib.ExitStack()
        self._functions: dict[Hashable, FunctionTally] = {}
        self._owners: dict[Hashable, dict[Hashable, CompilationTally] | None] = {}
        """Each function's compilations, by the signature of their arguments. An eager op has None."""
        self._executables: dict[int, CompilationTally] = {}
        self._compiling: dict[Compiling, tuple[CompilationTally, Path | None, float]] = {}
        self._unclaimed: dict[str, Stages] = {}
        """What was traced or lowered, by name, and has not been compiled yet."""
        self._stages, self._eager_stages = Stages(), Stages()
        self._eager_calls = self._eager_compilations = 0
        self._own_seconds = self._next_write = self._next_watch = 0.0
        self._device = ("", "")
        self._notes: dict[str, None] = {}
        self._own_traces: dict[str, None] = {}
        self._latest: Any = None
        """A result of the last call, until it is ready."""
        self._thread, self._process = threading.main_thread().ident or 0, os.getpid()
        self._watching, self._writing, self._is_over = threading.Lock(), threading.Lock(), threading.Event()

    def start(self) -> bool:
        """Returns whether this jax can be measured."""
        try:
            self._hooks.enter_context(calls.observing(self))
            if self.settings.inspect:
                self._hooks.enter_context(calls.donating_nothing())
            self._lasting.enter_context(stages.observing(self))  # It keeps later work out of the dump.
        except HloscopeError as error:
            self.give_up(error)
        os.register_at_fork(after_in_child=functools.partial(setattr, self, "is_on", False))
        self._sampler.on_tick = self._tick
        return self.is_on

    def give_up(self, error: Exception) -> None:
        cause = error if isinstance(error, HloscopeError) else f"{type(error).__name__}: {error}"
        if self.is_on:
            seconds, self.is_on = time.perf_counter() - self._sampler.started, False
            note = f"Measuring failed after {seconds:.1f} s. --dump-only does without it. {cause}"
            self._notes[note] = None

    def finish(self, ending: Ending) -> None:
        """Writes the record for the last time."""
        if os.getpid() != self._process or self._is_over.is_set():
            return
        if ending != "interrupted":
            with contextlib.suppress(KeyboardInterrupt):
                arrays.wait_for([self._latest])
        if (step := self.settings.step) and all(each.name != step for each in self._functions.values()):
            self._notes[f"--steps stopped nothing, since no jitted function is called {step}."] = None
        self._is_over.set()
        self._sampler.stop()
        self._write(ending)
        self.is_on = False
        self._hooks.close()

    @property
    def compilations(self) -> list[CompilationTally]:
        return [each for function in list(self._functions.values()) for each in function.compilations]

    # Calls

    def after_fast_call(self, jitted: Any, args: Any, kwargs: Any, results: Any) -> None:
        if not self.is_on:
            return
        try:
            variants, site = self._owners.get(calls.owner_of(jitted)), sys._getframe(1)
            self._sampler.sites[id(site.f_code), site.f_lasti] = variants is None
            if not variants:
                self._eager_calls += 1
                return
            known = variants.get(calls.signature_of(jitted, args, kwargs)) if len(variants) > 1 else None
            tally = known or next(reversed(variants.values()))
            if (has_limit := self.settings.steps is not None) and self._is_at_limit(tally.function):
                self._stop()
            tally.count()
            if (place := tally.smallest_result) is not None:
                leaves, self._thread = jax.tree.leaves(results), threading.get_ident()
                self._latest = leaves[min(place, len(leaves) - 1)] if leaves else None
            if time.perf_counter() >= tally.due or (has_limit and self._is_at_limit(tally.function)):
                calls.slow_down(jitted)
            if self.settings.inspect:
                self.settings.inspect(jitted, args, kwargs, results)
        except Exception as error:  # As `_guarded` does, whose frame would cost every call.
            self.give_up(error)

    @_guarded
    def before_slow_call(self, call: Call) -> None:
        if site := call.site:
            self._sampler.sites[id(site.f_code), site.f_lasti] = call.definition.is_eager
        if call.definition.is_eager:
            self._owners[call.owner] = None
            self._eager_calls += 1
            return
        variants, self._thread = self._owners.get(call.owner), threading.get_ident()
        tally = variants.get(call.signature) if variants else None
        function = tally.function if tally else self._functions.get(self._key(call.definition))
        if function and self._is_at_limit(function):
            self._stop()
        if tally:
            tally.count()
        if tally is None or time.perf_counter() >= tally.due or self.settings.inspect:
            self._watch(call, tally)
        elif self._is_at_limit(tally.function):
            call.keep_slow()

    def _watch(self, call: Call, counted: CompilationTally | None) -> None:
        calls.watch(call.frame, lambda execution: self._begin(call, counted, execution) or (lambda _: None))

    @_guarded
    def _begin(self, call: Call, counted: CompilationTally | None, execution: Execution) -> Any:
        """Is called as XLA is about to run a watched call. Returns what is to be called afterward."""
        if (tally := self._executables.get(id(execution.executable))) is None:  # The script has loaded it.
            tally = self._executables[id(execution.executable)] = self._new_tally(call.definition)
        if counted is not tally:
            tally.count()
            if counted:
                counted.count(-1)
        variants = self._owners[call.owner] = self._owners.get(call.owner) or {}
        variants[call.signature] = tally
        # Another thread's call would be in its time and in its trace.
        if self._watching.locked() or time.perf_counter() < self._next_watch:
            return None
        arrays.wait_for([self._latest])
        # The results of a call that failed are no arguments to time it on, or to keep.
        if not arrays.wait_for(execution.arguments) or not self._watching.acquire(blocking=False):
            return None
        with contextlib.ExitStack() as stack:
            stack.callback(self._watching.release)
            begun = time.perf_counter()
            if self.settings.keeps_arguments and call.function is not None and not call.is_loop:
                self._keep_arguments(call, tally)
            trace = self._start_trace(tally, execution) if tally.wants_trace and execution.may_trace else None
            stack.pop_all()
        entered = time.perf_counter()

        def end(results: Sequence[Any] | None) -> None:
            pieces, start = list[tracing.Piece](), max([entered, *execution.placed])
            try:
                try:
                    is_whole = results is not None and self._wait(results, execution)
                    seconds = time.perf_counter() - start
                finally:
                    pieces = trace.finish() if trace else []
                if results is not None and is_whole:
                    self._end(call, tally, results, pieces, start, seconds)
                    self._own_seconds += time.perf_counter() - begun - seconds
                    self._schedule(call, tally, time.perf_counter() - begun)
            finally:
                self._watching.release()
            if self.settings.inspect and results is not None and call.function is not None:
                self.settings.inspect(call.jitted(), call.args, call.kwargs, results)

        return end

    def _wait(self, results: Sequence[Any], execution: Execution) -> bool:
        """Returns False if the call failed, or after a Ctrl-C, which waits until the script has the results.

        The arguments may have been donated, and a script that saves its state on Ctrl-C would have none.
        """
        try:
            return arrays.wait_for(results, effects=execution.has_callbacks)
        except KeyboardInterrupt:
            if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:  # It would run twice.
                raise
            self._next_watch = time.perf_counter() + _UNWATCHED_SECONDS
            threading.Timer(_PUT_OFF_SECONDS, _thread.interrupt_main).start()
            return False

    @_guarded
    def _end(
        self,
        call: Call,
        tally: CompilationTally,
        results: Sequence[Any],
        pieces: Sequence[tracing.Piece],
        start: float,
        seconds: float,
    ) -> None:
        sizes = [getattr(each, "size", 0) for each in results]
        tally.smallest_result = sizes.index(min(sizes)) if sizes and seconds > _QUICK_SECONDS else None
        is_whole = len(pieces) == 1 and pieces[0].start + pieces[0].seconds >= start + seconds
        for piece in pieces:
            (folder := self.settings.folder / dumping.TRACES).mkdir(exist_ok=True)
            name = f"{tally.label.partition('.')[0].removeprefix('module_')}-{len(tally.traces)}.trace"
            (folder / name).write_bytes(piece.trace)
            place = None if is_whole else min(max(piece.start - start, 0) / seconds, 1)
            tally.traces.append(
                Traced(name, seconds if is_whole else piece.seconds, tally.first is None, place)
            )
        if pieces and not tally.is_traced_whole:
            rate = sum(len(each.trace) for each in pieces) / sum(each.seconds for each in pieces)
            tally.is_traced_whole = rate * seconds < tracing.MAX_BYTES
        tally.add_time(start, seconds, sum(len(each.trace) for each in pieces))
        if tally.watched <= 3 and tally.function.compilations[0] is tally:
            self._write("killed")

    @_guarded
    def _schedule(self, call: Call, tally: CompilationTally, cost: float) -> None:
        now = time.perf_counter()
        tally.schedule(
            now,
            cost,
            1 + sum(each.due > now and each.calls > each.watched for each in self._executables.values()),
        )
        if tally.due <= now or self._is_at_limit(tally.function):
            call.keep_slow()

    def _start_trace(self, tally: CompilationTally, execution: Execution) -> Any:
        if (folder := profiling.scripts_trace_folder()) is not None:
            self._own_traces[str(Path(folder).absolute()) if folder else ""] = None
            return None
        if tally.is_traced_whole is None and tally.final:
            tally.is_traced_whole = tracing.has_few_launches(tally.final)
        kind = tracing.WholeTrace if tally.is_traced_whole else tracing.WindowedTrace
        # A callback that starts the script's profiler would wait for the call that waits for it.
        return kind(makes_script_wait=not execution.has_callbacks)

    def _keep_arguments(self, call: Call, tally: CompilationTally) -> None:
        """Those of a third call replace those of the first, where an optimizer's state is all zeros."""
        if tally.watched in (0, 2) and tally in tally.function.compilations[:_WITH_PASSES]:
            self.is_on, tally.kept_call = False, None  # The copies are no ops of the script's.
            try:
                tally.kept_call = keep(call, tally.calls)
            finally:
                self.is_on = True

    def _is_at_limit(self, function: FunctionTally) -> bool:
        steps, step = self.settings.steps, self.settings.step
        return steps is not None and function.calls >= steps and step in (None, function.name)

    def _stop(self) -> None:
        """It stops the script before a call, so that what the last one returned is in the script's hands."""
        self.has_stopped = True
        if threading.current_thread() is not threading.main_thread():
            _thread.interrupt_main()
        raise Stop(0)

    # Compilations

    def before_compiling(self, compiling: Compiling) -> None:
        if not self.is_on:
            compiling.dump(None)
            return
        if jax.config.jax_enable_compilation_cache:  # type: ignore[attr-defined]
            jax.config.update("jax_enable_compilation_cache", False)
        if jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
            self._notes[_COLD] = None
        if compiling.definition.is_eager:
            compiling.dump(None)
            return
        start, tally, inputs = (
            time.perf_counter(),
            self._new_tally(compiling.definition),
            inputs_of(compiling),
        )
        tally.reason = reason_for(inputs, tally.function.inputs)
        tally.function.inputs.append(inputs)
        number, folder = len(tally.function.compilations), self.settings.folder
        staging = Path(tempfile.mkdtemp(prefix=dumping.STAGING, dir=folder)) if number <= _DUMPED else None
        has_passes = number <= _WITH_PASSES
        is_ours = compiling.dump(str(staging) if staging else None, passes=has_passes, code=GENERATED_CODE)
        if is_ours and staging and has_passes:
            (staging / dumping.STABLEHLO).write_text(compiling.stablehlo(), encoding="utf-8")
        self._compiling[compiling] = tally, staging, time.perf_counter() - start

    @_guarded
    def after_stage(self, stage: Stage, name: str, seconds: float, compiling: Compiling | None) -> None:
        if compiling is None:
            self._stages += (spent := Stages(**{stage: seconds}))
            self._unclaimed[name] = self._unclaimed.get(name, Stages()) + spent
            return
        earlier = self._unclaimed.pop(name, Stages())
        if compiling not in self._compiling:
            self._stages += Stages(compiling=seconds)
            self._eager_stages += earlier + Stages(compiling=seconds)
            self._eager_compilations += 1
            return
        start, (tally, staging, ours) = time.perf_counter(), self._compiling.pop(compiling)
        tally.label, size, tally.final = dumping.gather(staging) if staging else ("", 0, None)
        if (executable := compiling.executable) is not None:
            ours = min(ours + (size and size * compiling.seconds_to_print()), seconds)
            self._executables[id(executable)] = tally
            self._device = self._device if self._device[0] else _device_of(executable)
        tally.stages = earlier + Stages(compiling=seconds - ours)
        self._stages += Stages(compiling=seconds - ours)
        self._own_seconds += ours + time.perf_counter() - start
        if call := compiling.call:  # Its watch was off meanwhile, since that would have slowed the lowering.
            variants = self._owners.get(call.owner)
            self._watch(call, variants.get(call.signature) if variants else None)

    def _key(self, definition: Definition) -> Hashable:
        return definition if definition.is_the_users else (definition, users_line(sys._getframe()))

    def _new_tally(self, definition: Definition) -> CompilationTally:
        if (key := self._key(definition)) not in self._functions:
            self._functions[key] = FunctionTally(definition.name, _place(definition, sys._getframe()))
        self._functions[key].compilations.append(tally := CompilationTally(self._functions[key]))
        return tally

    # The record

    def _tick(self) -> int | None:
        """Writes the record now and then. Returns the script's thread, unless XLA is at work for it."""
        if (now := time.perf_counter()) >= self._next_write:
            self._write("killed")
            self._next_write = now + max(_WRITE_SECONDS, 100 * (time.perf_counter() - now))
        if not arrays.is_ready(latest := self._latest):
            return None
        self._latest = None if self._latest is latest else self._latest
        return None if self._watching.locked() or stages.is_in_stage(self._thread) else self._thread

    def _write(self, ending: Ending) -> None:
        """Until the script is known to have ended, the record says that it was killed."""
        with self._writing, contextlib.suppress(HloscopeError):  # The disk may be full for a while.
            if ending != "killed" or not self._is_over.is_set():
                write_run(self.settings.folder, self._record(ending))

    def _record(self, ending: Ending) -> Run:
        functions = sorted(
            (each.record() for each in list(self._functions.values())), key=lambda f: -f.seconds
        )
        return Run(
            *(self.settings.script, jax.__version__, *self._device, ending),
            wall_seconds=time.perf_counter() - self._sampler.started,
            own_seconds=self._own_seconds,
            stages=self._stages,
            functions=tuple(functions),
            eager_calls=self._eager_calls,
            eager_compilations=self._eager_compilations,
            eager_stages=self._eager_stages,
            host_lines=self._sampler.lines(),
            notes=tuple(self._notes),
            own_traces=tuple(self._own_traces),
        )


def _place(definition: Definition, frame: FrameType) -> Source | None:
    is_users = definition.file and not is_library(definition.file)
    return Source(definition.file, definition.line, definition.name) if is_users else users_line(frame)


def _device_of(executable: Any) -> tuple[str, str]:
    device = executable.local_devices()[0]
    return device.platform, device_name(device)

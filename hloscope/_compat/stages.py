"""Shows an observer what JAX traces, lowers and compiles, from the events of `jax.monitoring`."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any, Literal, Protocol

import jax

from hloscope._compat.calls import PURPOSE, Call, bare_name, definition_of, unwatch
from hloscope._compat.options import option_names
from hloscope._compat.private import relying_on

Stage = Literal["tracing", "lowering", "compiling"]

_STAGES: dict[str, Stage] = {
    "/jax/core/compile/jaxpr_trace_duration": "tracing",
    "/jax/core/compile/jaxpr_to_mlir_module_duration": "lowering",
    "/jax/core/compile/backend_compile_duration": "compiling",
}
_MAX_DEPTH = 8
_EMITTERS = "xla_dump_emitter_re"


class Compiling:
    """A compilation, from just before XLA gets its module."""

    def __init__(self, frame: FrameType, name: str) -> None:
        with relying_on("the locals of a compilation", to=PURPOSE):
            inner, outer = (_above(frame, each) for each in ("_cached_compilation", "from_hlo"))
            if inner is None or outer is None:
                raise LookupError("the functions that compile have other names")
            self._frame, self._options = inner, inner.f_locals["compile_options"]
            self._module, held = inner.f_locals["computation"], outer.f_locals
            caller = _above(outer, "_pjit_call_impl_python")
            self.call = caller and Call(caller)
            """The call that it is for, or None if the script compiles ahead of time."""
            types, info = held["all_args_info"] or (held["global_in_avals"], None)
            self.definition = self.call.definition if self.call else definition_of(name, info, None)
            names = (info and info.arg_names) or [""] * len(types)
            self.arguments = {
                each or f"argument {number}": str(kind).replace("ShapedArray(", "").removesuffix(")")
                for number, (each, kind) in enumerate(zip(names, types, strict=False))
            }
            """The type of each array, by JAX's name for it."""
            self.shardings = [*held["in_shardings"], *(getattr(each, "sharding", None) for each in types)]

    def stablehlo(self) -> str:
        return str(self._module.operation.get_asm(enable_debug_info=True))

    def dump(self, folder: str | None, *, passes: bool = False, code: str = "") -> bool:
        """Has XLA dump it there, or nowhere. Returns False if the script has chosen a place for this one.

        `code` is the pattern of the kinds of generated code to write.
        """
        with relying_on("the dump settings of CompileOptions", to=PURPOSE):
            if "xla_dump_to" in dict(self._options.env_option_overrides):
                return False
            settings = self._options.executable_build_options.debug_options
            settings.xla_dump_to, settings.xla_dump_hlo_as_text = folder or "", folder is not None
            settings.xla_dump_hlo_pass_re = (settings.xla_dump_hlo_pass_re or ".*") if passes else ""
            if folder and _EMITTERS not in os.environ.get("XLA_FLAGS", "") and _EMITTERS in option_names():
                self._options.env_option_overrides = [*self._options.env_option_overrides, (_EMITTERS, code)]
            if folder is None:  # Otherwise what is left of the flags would have XLA print it.
                settings.xla_dump_hlo_module_re = "^$"
            return True

    @property
    def executable(self) -> Any:
        """What XLA made, or None if it has not finished."""
        return self._frame.f_locals.get("xla_executable")

    def seconds_to_print(self) -> float:
        """Measures how long XLA takes to print a byte of the compiled module."""
        with relying_on("LoadedExecutable.hlo_modules", to=PURPOSE):
            module, start = self.executable.hlo_modules()[0], time.thread_time()
            size = len(module.to_string())
            return (time.thread_time() - start) / size


class Observer(Protocol):
    def before_compiling(self, compiling: Compiling) -> None: ...

    def after_stage(self, stage: Stage, name: str, seconds: float, compiling: Compiling | None) -> None:
        """`seconds` leaves out any compilation that happened inside this stage."""

    def give_up(self, error: Exception) -> None: ...


@dataclass(slots=True)
class _Open:
    stage: Stage
    is_reported: bool
    start: float
    compiling: Compiling | None = None
    inner_seconds: float = 0


_threads: dict[int, list[_Open]] = {}


def is_in_stage(thread: int) -> bool:
    return bool(_threads.get(thread))


@contextlib.contextmanager
def observing(observer: Observer) -> Iterator[None]:
    def on_start(event: str, value: float, **details: Any) -> None:
        if (stage := _STAGES.get(event)) is None:
            return
        stack = _threads.setdefault(threading.get_ident(), [])
        # What is traced while an outer function is traced or lowered is a part of that.
        stack.append(opened := _Open(stage, stage != "tracing" or not stack, time.perf_counter()))
        if stage != "tracing":
            unwatch()
        try:
            if stage == "compiling":
                opened.compiling = Compiling(sys._getframe(1), bare_name(details.get("fun_name", "")))
                observer.before_compiling(opened.compiling)
        except Exception as error:
            observer.give_up(error)

    def on_end(event: str, duration_secs: float, **details: Any) -> None:
        if event not in _STAGES or not (stack := _threads.get(threading.get_ident())):
            return
        if (ended := stack.pop()).is_reported:
            name, seconds = bare_name(details.get("fun_name", "")), time.perf_counter() - ended.start
            observer.after_stage(ended.stage, name, max(seconds - ended.inner_seconds, 0), ended.compiling)
        if stack:
            whole = time.perf_counter() - ended.start
            stack[-1].inner_seconds += whole if ended.is_reported else ended.inner_seconds

    jax.monitoring.register_scalar_listener(on_start)
    jax.monitoring.register_event_duration_secs_listener(on_end)
    try:
        yield
    finally:
        with contextlib.suppress(AssertionError, ValueError):  # The script may have cleared the listeners.
            jax.monitoring.unregister_scalar_listener(on_start)
            jax.monitoring.unregister_event_duration_listener(on_end)


def _above(frame: FrameType | None, function: str) -> FrameType | None:
    for _ in range(_MAX_DEPTH):
        if frame is None or frame.f_code.co_name == function:
            return frame
        frame = frame.f_back
    return None

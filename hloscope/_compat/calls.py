"""Shows every call of a compiled function to an observer, without replacing any of JAX's functions.

A call takes one of two paths. After one on the fast path, in C++, JAX calls the hook that it keeps for
`jax_debug_nans`. Before one on the slow path, in Python, it calls the listener that it keeps for its own
tests. A first call is slow, as is every call of a function with effects, and the next call after the
function's C++ cache has been emptied. Only a slow call can be watched from its start to its end.
"""

import contextlib
import functools
import sys
import threading
import time
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from types import FrameType
from typing import Any, NamedTuple, Protocol

import jax

from hloscope._compat.private import relying_on

PURPOSE = "watch the calls of a script"

_JAX_FILES = tuple(f"{folder}/_src/" for folder in jax.__path__)
_CONTROL_FLOW = ("scan", "while", "cond")
_waiting = threading.local()


class Definition(NamedTuple):
    """The Python function that was compiled."""

    name: str
    file: str
    line: int
    is_eager: bool
    """Whether it is one of JAX's own ops, called outside `jit`. A loop over the user's code is not."""

    @property
    def is_the_users(self) -> bool:
        """Whether its file and line tell it from other functions. Those of a loop are JAX's."""
        return bool(self.file) and not self.file.startswith(_JAX_FILES)


class Execution(NamedTuple):
    """The part of a slow call in which XLA runs."""

    executable: Any
    arguments: Sequence[Any]
    has_callbacks: bool
    may_trace: bool
    """False while JAX profiles the call itself, to compile it again."""
    placed: list[float]
    """It gets the time at which the arguments are on their devices. That takes Python far longer than C++."""


class Call:
    """A call on the slow path, before it has compiled or run anything."""

    def __init__(self, frame: FrameType) -> None:
        self.frame = frame
        self.function: Any = None
        """What was given to `jax.jit`. None for a call of an executable, or under `grad` or `vmap`."""
        self._settings: Any = None
        with relying_on("the locals of a slow call", to=PURPOSE):
            held = frame.f_locals
            if frame.f_code.co_name == "call":
                self.args, self.kwargs = held["args"][1:], held["kwargs"]
                self.name, info = bare_name(held["args"][0].executable.unsafe_call.name), None
            else:
                self.args, self.kwargs = held["args"], {}
                self.name, info = held["name"], held["jaxpr"].jaxpr.debug_info
            if (outer := _caller(frame, 2)) and outer.f_code.co_name == "cache_miss":
                held = outer.f_locals
                self.function, self._settings = held["fun"], held["jit_info"]
                self.args, self.kwargs = held["args"], held["kwargs"]
            self.definition = definition_of(self.name, info, self.function)
        self.owner: Hashable = self.name if self.function is None else id(self.function)
        self.site = outer and _caller(outer, 2) if self.function is not None else None
        """The frame that made the call, where that is known."""
        if self.site and self.site.f_globals.get("__name__") == "jax._src.pmap":
            self.definition = _pmapped(self.site) or self.definition

    @property
    def is_loop(self) -> bool:
        """Whether it is a loop or a branch outside `jit`, whose function was traced before this call."""
        return self.name in _CONTROL_FLOW and not self.definition.is_the_users

    @property
    def static(self) -> dict[int | str, Any]:
        return _static(self._settings, self.args, self.kwargs)

    @property
    def signature(self) -> Hashable:
        return _signature(self._settings, self.args, self.kwargs)

    def jitted(self) -> Any:
        """Returns the jitted function, or one that shares its settings and its caches."""
        with relying_on("jax._src.pjit._cpp_pjit", to=PURPOSE):
            from jax._src.pjit import _cpp_pjit

            return _cpp_pjit(fun=self.function, jit_info=self._settings)

    def keep_slow(self) -> None:
        """Keeps this call from filling the C++ cache, where that can be done."""
        if self.function is not None:
            slow_down(self.jitted())


class Observer(Protocol):
    def after_fast_call(self, jitted: Any, args: Any, kwargs: Any, results: Any) -> None: ...

    def before_slow_call(self, call: Call) -> None: ...

    def give_up(self, error: Exception) -> None: ...


Watcher = Callable[[Execution], Callable[[Sequence[Any] | None], None]]
"""Is called as an execution starts. What it returns gets the flat results, or None after an error."""


@contextlib.contextmanager
def observing(observer: Observer) -> Iterator[None]:
    """Shows the observer the calls of every thread."""

    def listen(event: str, *args: Any) -> None:
        if event in ("jit_cpp_cache_miss", "stages_compiled_call"):
            try:
                observer.before_slow_call(Call(sys._getframe(2)))
            except Exception as error:
                observer.give_up(error)

    with contextlib.ExitStack() as stack:
        with relying_on("jax._src.util.test_event_listener", to=PURPOSE):
            from jax._src import util

            stack.callback(setattr, util, "test_event_listener", util.test_event_listener)
            util.test_event_listener = listen
        stack.enter_context(_after_fast_calls(observer.after_fast_call))
        yield


def owner_of(jitted: Any) -> Hashable:
    """Returns for a fast call what `Call.owner` is for a slow one."""
    if (function := getattr(jitted, "_fun", None)) is not None:
        return id(function)
    with relying_on("PjitFunction.__getstate__", to=PURPOSE):
        return bare_name(jitted.__getstate__()["function_name"])


def signature_of(jitted: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Hashable:
    """Returns for a fast call what `Call.signature` is for a slow one."""
    return _signature(getattr(jitted, "_jit_info", None), args, kwargs)


def slow_down(jitted: Any) -> None:
    """Sends the next call down the slow path. That traces and compiles nothing: Python has caches too."""
    with relying_on("PjitFunction._clear_cache", to=PURPOSE):
        jitted._clear_cache()


def watch(frame: FrameType, watcher: Watcher) -> None:
    """Shows the watcher the execution of the slow call whose frame this is.

    Python's tracing, which slows all Python code, is on from now until that call returns, or until `unwatch`.
    """
    unwatch()
    earlier, earlier_local, wanted = sys.gettrace(), frame.f_trace, _execution_code()

    def on_call(entered: FrameType, event: str, _: Any) -> Any:
        if entered.f_code is not wanted:
            return None
        runner, _waiting.restore = entered.f_locals["self"], None
        may_trace = getattr(runner, "pgle_profiler", None) is None
        placed, place = list[float](), getattr(type(runner.in_handler).__call__, "__code__", None)

        def on_inner_call(inner: FrameType, event: str, _: Any) -> Any:
            if inner.f_code is not place or placed:  # A callback may make calls of its own.
                return None
            inner.f_trace_lines = False
            return _on_return(lambda _: placed.append(time.perf_counter()))

        sys.settrace(on_inner_call)
        entered.f_trace_lines = False
        execution = Execution(
            runner.xla_executable, entered.f_locals["args"], runner.has_host_callbacks, may_trace, placed
        )
        return _on_return(watcher(execution))

    def restore(_: object = None) -> None:
        frame.f_trace, _waiting.restore = earlier_local, None
        sys.settrace(earlier)

    frame.f_trace, frame.f_trace_lines, _waiting.restore = _on_return(restore), False, restore
    sys.settrace(on_call)


def unwatch() -> None:
    """Ends this thread's wait for an execution, if it has one."""
    if restore := getattr(_waiting, "restore", None):
        restore()


@contextlib.contextmanager
def donating_nothing() -> Iterator[None]:
    """What is compiled meanwhile leaves its arguments alive."""
    with relying_on("jax._src.interpreters.mlir._platforms_with_donation", to=PURPOSE):
        from jax._src.interpreters.mlir import _platforms_with_donation

        platforms = list(_platforms_with_donation)
        _platforms_with_donation.clear()
    warnings.filterwarnings("ignore", "Some donated buffers were not usable")
    try:
        yield
    finally:
        _platforms_with_donation.extend(platforms)


def definition_of(name: str, debug_info: Any, function: Any) -> Definition:
    file, line = (debug_info and debug_info.func_filename) or "", (debug_info and debug_info.func_lineno) or 0
    is_eager = file.startswith(_JAX_FILES) and name not in _CONTROL_FLOW and not _was_jitted_by_user(function)
    return Definition(name, file, line, is_eager)


def _pmapped(site: FrameType) -> Definition | None:
    """Returns the function that was given to `pmap`, which jits a wrapper of its own called `_fun`."""
    try:
        infer = site.f_locals["infer_params"]
        info = infer.__closure__[infer.__code__.co_freevars.index("wrapped_fun")].cell_contents.debug_info
        return definition_of(info.func_name, info, None)._replace(is_eager=False)
    except (AttributeError, LookupError, TypeError, ValueError):  # Only the name is lost.
        return None


def _was_jitted_by_user(function: Any) -> bool:
    """Says so of one of JAX's functions. JAX exports its own jitted, and transforms none before it jits."""
    name, module = getattr(function, "__name__", "_"), sys.modules.get(getattr(function, "__module__", ""))
    file = getattr(getattr(function, "__code__", None), "co_filename", "")
    is_exported = not name.startswith("_") and getattr(module, name, None) is function
    is_pmapped = getattr(module, "__name__", "").endswith(".pmap")
    return (
        is_exported
        or is_pmapped
        or isinstance(function, functools.partial)
        or file.endswith(("/api.py", "/traceback_util.py"))
    )


def bare_name(name: str) -> str:
    return name[4:-1] if name.startswith("jit(") and name.endswith(")") else name


def _caller(frame: FrameType, depth: int) -> FrameType | None:
    return frame if not depth else frame.f_back and _caller(frame.f_back, depth - 1)


def _static(settings: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[int | str, Any]:
    if settings is None:
        return {}
    positions = (each % len(args) for each in settings.static_argnums if -len(args) <= each < len(args))
    named = {name: kwargs[name] for name in settings.static_argnames if name in kwargs}
    return {**{position: args[position] for position in positions}, **named}


def _signature(settings: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Hashable:
    leaves = jax.tree.leaves((args, kwargs))
    types = [(getattr(each, "shape", None), getattr(each, "dtype", None)) for each in leaves]
    return hash((*_static(settings, args, kwargs).values(), *types))


def _on_return(finish: Callable[[Any], None]) -> Any:
    def trace(frame: FrameType, event: str, returned: Any) -> None:
        if event == "return":  # It returns None, or the frame and its arguments would be kept in a cycle.
            finish(returned)

    return trace


@functools.cache
def _execution_code() -> Any:
    with relying_on("jax._src.interpreters.pxla.ExecuteReplicated", to=PURPOSE):
        from jax._src.interpreters.pxla import ExecuteReplicated

        runner: Any = ExecuteReplicated
        code = runner.__call__.__wrapped__.__code__
        _ = runner.xla_executable, runner.has_host_callbacks, runner.in_handler
        if code.co_varnames[:2] != ("self", "args"):
            raise TypeError("it takes other arguments")
        return code


@contextlib.contextmanager
def _after_fast_calls(hook: Callable[..., None]) -> Iterator[None]:
    """JAX sets the hook anew whenever `jax_debug_nans` changes, as it does inside some of JAX's own ops."""
    with relying_on("jax._src.api._post_hook_state", to=PURPOSE):
        from jax._src import api, config

        check: Any
        state, check, is_on = api._post_hook_state, api._nan_check_posthook, threading.Event()
        checks = config.debug_nans, config.debug_infs

    def checked(*call: Any) -> None:
        check(*call)
        hook(*call)

    def take(store: Callable[[Any], None]) -> None:
        is_checking = any(each.value for each in checks)
        store((checked if is_checking else hook) if is_on.is_set() else check if is_checking else None)

    def allow(store: Callable[[bool], None], is_set: object) -> None:
        """`jax.no_tracing` refuses every slow call, and so would refuse those that `slow_down` causes."""
        if is_set:
            store(False)

    with relying_on("jax._src.config.State._add_hooks", to=PURPOSE):
        guard, settings = config.no_tracing, [*checks, config.no_tracing]
        earlier = [(each, each._update_global_hook, each._update_thread_local_hook) for each in settings]
        is_on.set()
        for each in checks:
            each._add_hooks(lambda _: take(state.set_global), lambda _: take(state.set_local))
        guard._add_hooks(lambda on: allow(guard.set_global, on), lambda on: allow(guard.set_local, on))
        take(state.set_local)
    try:
        yield
    finally:
        is_on.clear()
        take(state.set_global)
        take(state.set_local)
        for each, on_global, on_local in earlier:
            each._add_hooks(on_global or (lambda _: None), on_local)

"""Records a trace with JAX's profiler."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from hloscope._compat.private import incompatible, relying_on
from hloscope.errors import HloscopeError, IncompatibleJax
from hloscope.scratch import scratch_folder

_TAKEN = (
    "JAX's profiler is already running, and a process has only one. Profile again after it has stopped, or "
    "attach the trace that it writes."
)


def record(work: Callable[[], object]) -> bytes:
    """Returns the serialized `XSpace` of what runs during `work`."""
    options = _options()
    try:
        stop = start_session(options)
    except IncompatibleJax:
        return _record_to_file(work, options)
    try:
        work()
    finally:
        trace = stop()
    return trace


def start_beside_script(*, makes_it_wait: bool) -> Callable[[], bytes] | None:
    """Starts the profiler inside a script, unless the script's own is running. Returns what stops it.

    A thread that starts the script's profiler meanwhile would lose its trace, so it can be made to wait.
    """
    state = _state()
    if not state.lock.acquire(blocking=False):
        return None
    with contextlib.ExitStack() as stack:
        stack.callback(state.lock.release)
        if scripts_trace_folder() is not None:
            return None
        stop_session = start_session(_options())
        held = stack.pop_all() if makes_it_wait else contextlib.nullcontext()

    def stop() -> bytes:
        with held:
            return stop_session()

    return stop


def scripts_trace_folder() -> str | None:
    """Returns where the trace that the script is taking will go, "" if nowhere, or None if it takes none."""
    state = _state()
    session = getattr(state, "session", None) or getattr(state, "profile_session", None)
    return None if session is None else str(getattr(session, "log_dir", getattr(state, "log_dir", "")) or "")


def _state() -> Any:
    with relying_on("jax._src.profiler._profile_state", to="profile a script"):
        from jax._src.profiler import _profile_state

        return _profile_state


def _options() -> jax.profiler.ProfileOptions:
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    options.enable_hlo_proto = False
    return options


def start_session(options: jax.profiler.ProfileOptions) -> Callable[[], bytes]:
    """Starts the profiler, and returns the function that stops it and gives the trace.

    `jax.profiler.trace` also converts each event to JSON, which takes ten times as long as all the rest.
    """
    with relying_on("jaxlib._profiler.ProfilerSession", to="profile quickly"):
        from jaxlib._profiler import ProfilerSession

        stop_session = ProfilerSession(options).stop

    def stop() -> bytes:
        try:
            return bytes(stop_session())
        except jax.errors.JaxRuntimeError as error:  # A second session fails only now.
            if "ALREADY_EXISTS" not in str(error):
                raise
            raise HloscopeError(_TAKEN) from None

    return stop


def _record_to_file(work: Callable[[], object], options: jax.profiler.ProfileOptions) -> bytes:
    with scratch_folder() as folder:
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(jax.profiler.trace(folder, profiler_options=options))
            except RuntimeError as error:
                if "already" not in str(error).lower():
                    raise
                raise HloscopeError(_TAKEN) from None
            work()
        for trace in Path(folder).rglob("*.xplane.pb"):
            return trace.read_bytes()
    raise incompatible("jax.profiler.trace", "profile a program", "it wrote no .xplane.pb file")

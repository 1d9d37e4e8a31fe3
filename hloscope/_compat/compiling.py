"""Compiles past every cache, so that XLA really runs and nothing that it makes is served to others."""

import contextlib
import itertools
import math
import threading
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

import jax
from jax.stages import Compiled, Lowered

from hloscope._compat.lowerings import with_module
from hloscope._compat.private import prepared, relying_on
from hloscope.errors import IncompatibleJax

Options = Mapping[str, Any]

_NEVER_STORED = {"persistent_cache_min_compile_time_secs": math.inf, "share_binary_between_hosts": False}
_UNUSED_VALUES = itertools.count(1000)
_SWITCH_LOCK = threading.RLock()


def compile_afresh(lowered: Lowered, options: Options) -> Compiled:
    """Compiles the program with no help from JAX's caches, and leaves no entry in them."""
    with uncached(lowered) as fresh:
        return fresh.compile(dict(options))


@contextlib.contextmanager
def uncached(lowered: Lowered) -> Iterator[Lowered]:
    """Yields the program in a form that no cache has, or gets, if it is compiled in here."""
    with contextlib.ExitStack() as stack:
        try:
            lowered = _never_seen(lowered)
            stack.enter_context(_storing_nothing())
        except IncompatibleJax:  # Capture depends on this function, so it has a public route too.
            stack.enter_context(_persistent_cache_off())
        yield lowered


@contextlib.contextmanager
def tracing_afresh() -> Iterator[None]:
    """Makes this thread trace every function anew, and keeps what it traces from later calls.

    JAX's caches of traces are keyed by this setting, which has no effect on a trace.
    """
    with contextlib.ExitStack() as stack:
        with relying_on("jax._src.config.pgle_profiling_runs", to="trace a function anew"):
            from jax._src import config

            stack.enter_context(config.pgle_profiling_runs(new_val=next(_UNUSED_VALUES)))
        yield


def drops_barriers(platform: str) -> bool:
    """Says whether `cse_barrier_expander` removes optimization barriers before fusion."""
    return platform == "cpu" and jax.__version_info__ < (0, 12)


def _never_seen(lowered: Lowered) -> Lowered:
    """Returns a copy that misses every cache, because of an attribute that XLA ignores."""
    from hloscope._compat import mlir  # Capture outlives a failure of this import.

    module = mlir.copy_of(lowered)
    mlir.set_string(module, "hloscope.compilation", uuid.uuid4().hex)
    return with_module(lowered, module)


@contextlib.contextmanager
def _storing_nothing() -> Iterator[None]:
    """Keeps this thread from writing to the persistent cache, or from waiting for another host's binary."""
    with contextlib.ExitStack() as stack:
        with relying_on("jax._src.config", to="change a setting for one thread"):
            from jax._src import config

            for name, value in _NEVER_STORED.items():
                stack.enter_context(getattr(config, name)(new_val=value))
        yield


@contextlib.contextmanager
def _persistent_cache_off() -> Iterator[None]:
    """Uses JAX's public switch. It is process-wide, so other threads go without the cache meanwhile."""
    settings: Any = jax.config
    if not settings.jax_compilation_cache_dir:
        yield
        return
    with relying_on("jax.experimental.compilation_cache", to="compile past the persistent cache"):
        from jax.experimental.compilation_cache.compilation_cache import reset_cache

        reset = prepared(reset_cache)
    with _SWITCH_LOCK:
        was_enabled = settings.jax_enable_compilation_cache
        settings.update("jax_enable_compilation_cache", False)
        reset()  # Some versions read the setting only once.
        try:
            yield
        finally:
            settings.update("jax_enable_compilation_cache", was_enabled)
            reset()

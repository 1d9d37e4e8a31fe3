"""Reads or replaces the HLO in the middle of XLA's pipeline, through the hook in `jax.extend.xla`."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import jax
from jax.stages import Compiled, Lowered

from hloscope._compat import hlo
from hloscope._compat.compiling import Options, compile_afresh
from hloscope._compat.lowerings import platform_of, with_module
from hloscope._compat.private import TESTED, prepared, relying_on
from hloscope.errors import IncompatibleJax

Stage = Literal["PRE_SCHEDULER", "POST_SCHEDULER"]
Transform = Callable[[bytes], bytes]
"""Takes a serialized `HloModuleProto`, and returns the one that XLA goes on with."""

_HOOKED_MODULE = "hloscope_trial"
_LOCK = threading.RLock()


@dataclass(frozen=True, slots=True)
class Swap:
    """HLO that takes the module's place inside XLA's pipeline."""

    stage: Stage
    proto: bytes

    def __call__(self, _: bytes) -> bytes:
        return self.proto


class _Stop(Exception):
    """Ends a compilation that has given up what was wanted of it."""


def compile_swapped(lowered: Lowered, options: Options, swap: Swap | None) -> Compiled:
    """Compiles the program afresh, with the HLO of `swap` in the place of its own if there is one."""
    return _compile(lowered, options, swap.stage, swap) if swap else compile_afresh(lowered, options)


def hlo_at(lowered: Lowered, options: Options, stage: Stage) -> str:
    """Returns the HLO as the hook sees it, with all its constants."""
    return text_seen_by(lambda read: _compile(lowered, options, stage, read))


def text_seen_by(compile: Callable[[Transform], object]) -> str:
    """Returns the HLO that the hook is given. `compile` has to put its argument into the hook."""
    seen: list[bytes] = []

    def read(proto: bytes) -> bytes:
        seen.append(proto)
        raise _Stop

    try:
        compile(read)
    except jax.errors.JaxRuntimeError:
        if not seen:
            raise
    return hlo.text_of(seen[0])


@contextlib.contextmanager
def hooked(module: Any, platform: str, stage: Stage, change: Transform) -> Iterator[None]:
    """Passes the HLO of `module` through `change` when the block compiles it.

    The hook sees every compilation of the process, and only a name tells ours apart. So `module` is renamed.
    """
    from hloscope._compat import mlir  # Capture imports this module, and has to do without MLIR's bindings.

    mlir.set_string(module, "sym_name", _HOOKED_MODULE)
    name_of, was_called = hlo.name_reader(), threading.Event()

    def callback(proto: bytes) -> bytes | None:
        if name_of(proto) != _HOOKED_MODULE:
            return None
        was_called.set()
        return change(proto)

    with _LOCK, contextlib.ExitStack() as stack:
        with relying_on("jax.extend.xla", to="reach the HLO inside XLA's pipeline"):
            from jax.extend import xla

            where = {"name": _HOOKED_MODULE, "stage": xla.PipelineStage[stage], "platforms": platform}
            clear = prepared(xla.clear_hlo_module_transformation, **where)
            prepared(xla.register_hlo_module_transformation, callback=callback, **where)()
            stack.callback(clear)
        yield
    if not was_called.is_set():
        raise IncompatibleJax(
            f"With jax {jax.__version__}, the {platform} compiler does not call JAX's hook, so its HLO "
            f"cannot be changed. Rewrite the StableHLO instead. {TESTED} For this, a GPU needs at least "
            "jax 0.11, and a TPU jax 0.12."
        )


def _compile(lowered: Lowered, options: Options, stage: Stage, change: Transform) -> Compiled:
    from hloscope._compat import mlir

    module = mlir.copy_of(lowered)
    with hooked(module, platform_of(lowered), stage, change):
        return compile_afresh(with_module(lowered, module), options)

"""Compiles past every cache, so that XLA really runs and nothing that it makes is served to others."""

import contextlib
import copy
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import jax
from jax._src import compiler
from jax.extend import xla
from jax.stages import Compiled, Lowered
from jaxlib import _hlo, lapack, xla_client

from hloscope._compat import mlir

Stage = Literal["PRE_SCHEDULER", "POST_SCHEDULER"]
Options = Mapping[str, Any]
Transform = Callable[[bytes], bytes]

_HOOKED_MODULE = "hloscope_trial"
_LOCK = threading.RLock()


@dataclass(frozen=True, slots=True)
class Swap:
    """HLO that takes the module's place inside XLA's pipeline."""

    stage: Stage
    proto: bytes


@dataclass(frozen=True, slots=True)
class Job:
    """One compilation, in a form that another process can repeat."""

    module: bytes
    options: bytes
    platform: str
    device_ids: tuple[int, ...]
    device_count: int
    swap: Swap | None


class _Stop(Exception):
    """Ends a compilation that has given up what was wanted of it."""


def with_module(lowered: Lowered, module: mlir.Module) -> Lowered:
    """`lowered` with other StableHLO of the same signature."""
    changed: Any = copy.copy(lowered)
    changed._lowering = copy.copy(changed._lowering)
    changed._lowering._hlo, changed._lowering._executable = module, None
    return changed  # type: ignore[no-any-return]


def compile_afresh(lowered: Lowered, options: Options, swap: Swap | None = None) -> Compiled:
    if swap is None:
        return _compile(lowered, options, compiler.backend_compile_and_load)
    with _hook(platform_of(lowered), swap.stage, lambda _: swap.proto):
        return _compile(lowered, options, compiler.backend_compile_and_load, _HOOKED_MODULE)


def hlo_at(lowered: Lowered, options: Options, stage: Stage) -> str | None:
    """The HLO as XLA's hook sees it, with all its constants. None where the hook does not fire."""

    def compile(read: Transform) -> None:
        with _hook(platform_of(lowered), stage, read):
            _compile(lowered, options, compiler.backend_compile_and_load, _HOOKED_MODULE)

    return text_seen_by(compile)


def text_seen_by(compile: Callable[[Transform], object]) -> str | None:
    """`compile` puts its argument into the hook, which ends the compilation there."""
    seen: list[bytes] = []

    def read(proto: bytes) -> bytes:
        seen.append(proto)
        raise _Stop

    try:
        compile(read)
    except jax.errors.JaxRuntimeError:
        if not seen:
            raise
    return mlir.print_hlo(seen[0]) if seen else None


def job_of(lowered: Lowered, options: Options, swap: Swap | None = None) -> Job:
    jobs = []

    def note(backend: Any, module: mlir.Module, devices: Any, settings: Any, callbacks: Any) -> None:
        ids = tuple(device.id for device in devices)
        code, platform = mlir.to_bytes(module), platform_of(lowered)
        jobs.append(Job(code, settings.SerializeAsString(), platform, ids, backend.device_count(), swap))
        raise _Stop

    with contextlib.suppress(_Stop):
        _compile(lowered, options, note, _HOOKED_MODULE)
    return jobs[0]


def load_job(job: Job) -> Callable[[list[Any]], Any]:
    """Compiles a job, in a process that does nothing else. Gives the way to run it."""
    os.environ["XLA_PYTHON_CLIENT_ALLOCATOR"] = "platform"  # Between jobs it then holds no GPU memory.
    jax.config.update("jax_num_cpu_devices", job.device_count)
    jax.config.update("jax_enable_x64", True)  # Inputs must keep their types.
    load_lapack()
    backend = jax.devices(job.platform)[0].client
    devices = xla_client.DeviceList(tuple(backend.devices()[number] for number in job.device_ids))
    settings = xla_client.CompileOptions.ParseFromString(job.options)
    swap = job.swap
    with _hook(job.platform, swap.stage, lambda _: swap.proto) if swap else contextlib.nullcontext():
        executable = backend.compile_and_load(job.module, devices, settings)
    return lambda inputs: jax.block_until_ready(
        executable.execute([jax.device_put(each, devices[0]) for each in inputs])
    )


def load_lapack() -> None:
    """Lowering a linalg op would do this. Without it, a module that calls LAPACK crashes."""
    lapack._lapack.initialize()  # type: ignore[attr-defined]


def check_option(name: str, value: Any) -> None:
    """Raises `JaxRuntimeError` for an unknown name or a value of the wrong type."""
    # XLA reads the options before it compiles, so the hook can stop it before one of them does harm.
    harmless = {
        "xla_disable_all_hlo_passes": False,
        "xla_disable_hlo_passes": "",
        "xla_enable_hlo_passes_only": "",
    }
    hlo_at(jax.jit(lambda: None).lower(), {name: value} | harmless, "PRE_SCHEDULER")


def platform_of(lowered: Lowered) -> str:
    return str(lowered._lowering._platforms[0])  # type: ignore[attr-defined]


def module_name(lowered: Lowered) -> str:
    module: mlir.Module = lowered.compiler_ir()
    return str(module.operation.attributes["sym_name"].value)


def own_options(lowered: Lowered) -> dict[str, Any]:
    """The compiler options that were given to `jax.jit`."""
    return dict(lowered._lowering._compiler_options_kvs)  # type: ignore[attr-defined]


def has_host_effects(lowered: Lowered) -> bool:
    """Whether the module is tied to this process, by callbacks or by tokens."""
    details = lowered._lowering.compile_args
    return bool(details["host_callbacks"] or details["ordered_effects"])


def main_arguments(lowered: Lowered, leaves: list[Any]) -> list[Any]:
    """What `main` takes: hoisted constants first, and none of the arguments that it does not read."""
    lowering: Any = lowered._lowering
    kept = lowering.compile_args["kept_var_idx"]
    return [each for number, each in enumerate([*lowering.const_args, *leaves]) if number in kept]


def result_avals(lowered: Lowered) -> list[Any]:
    return list(lowered._lowering.compile_args["global_out_avals"])


def drops_barriers(lowered: Lowered) -> bool:
    """Whether `cse_barrier_expander` removes optimization barriers before fusion."""
    return platform_of(lowered) == "cpu" and jax.__version_info__ < (0, 12)


def _compile(lowered: Lowered, options: Options, compile: Callable[..., Any], name: str = "") -> Compiled:
    # A copy of the module misses the caches in memory. The persistent cache has only a process-wide
    # switch, so this one module is led round it while other threads go on using it.
    module = mlir.copy_of(lowered, name)

    def route(backend: Any, computation: Any, *rest: Any, **named: Any) -> Any:
        if computation is not module:
            return cached(backend, computation, *rest, **named)
        _, settings, callbacks, devices = rest[:4]
        return compile(backend, computation, devices, settings, callbacks)

    with _LOCK:
        cached = compiler.compile_or_get_cached
        compiler.compile_or_get_cached = route
        try:
            return with_module(lowered, module).compile(dict(options))
        finally:
            compiler.compile_or_get_cached = cached


def hooked(
    module: mlir.Module, platform: str, stage: Stage, change: Transform
) -> contextlib.AbstractContextManager[None]:
    """While it is open, `change` is given the HLO of `module`, which is renamed for that."""
    mlir.rename(module, _HOOKED_MODULE)
    return _hook(platform, stage, change)


@contextlib.contextmanager
def _hook(platform: str, stage: Stage, change: Transform) -> Iterator[None]:
    """The hook sees every compilation of the process, and only a module's name tells ours apart."""

    def callback(proto: bytes) -> bytes | None:
        ours = _hlo.HloModule.from_serialized_hlo_module_proto(proto).name == _HOOKED_MODULE
        return change(proto) if ours else None

    where: dict[str, Any] = {"stage": getattr(xla.PipelineStage, stage), "platforms": platform}
    with _LOCK:
        xla.register_hlo_module_transformation(callback, name=_HOOKED_MODULE, **where)
        try:
            yield
        finally:
            xla.clear_hlo_module_transformation(_HOOKED_MODULE, **where)

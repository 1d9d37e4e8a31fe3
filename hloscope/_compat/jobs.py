"""Describes a compilation so that another process can repeat it."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.stages import Lowered

from hloscope._compat import mlir
from hloscope._compat.compiling import Options
from hloscope._compat.hook import Swap, hooked
from hloscope._compat.lowerings import own_options, platform_of
from hloscope._compat.private import relying_on

_PURPOSE = "try a program in another process"
_SHARDINGS = ("sdy.sharding", "mhlo.sharding")


@dataclass(frozen=True, slots=True)
class Job:
    """One compilation, in a form that can be pickled."""

    module: bytes
    settings: bytes
    """XLA's `CompileOptions`, serialized."""
    platform: str
    device_ids: tuple[int, ...]
    device_count: int
    """How many devices the platform has, whether the program uses them or not."""
    swap: Swap | None


def job_of(lowered: Lowered, devices: Sequence[Any], options: Options, swap: Swap | None = None) -> Job:
    module, platform = lowered.compiler_ir(), platform_of(lowered)
    ids = tuple(device.id for device in devices)
    settings = settings_of(module, ids, own_options(lowered) | dict(options))
    return Job(mlir.to_bytes(module), settings, platform, ids, jax.device_count(platform), swap)


def settings_of(module: mlir.Module, device_ids: Iterable[int], options: Options) -> bytes:
    """Returns the serialized `CompileOptions` that JAX would compile this module with."""
    replicas, partitions = mlir.grid_of(module)
    overrides, main = dict(options), mlir.function_named(module, "main")
    signature = main.attributes["function_type"].value
    with relying_on("jax.extend.backend.get_compile_options", to=_PURPOSE):
        from jax.extend.backend import get_compile_options

        settings = get_compile_options(
            num_replicas=replicas,
            num_partitions=partitions,
            device_assignment=np.reshape(list(device_ids), (replicas, partitions)),
            fdo_profile=overrides.pop("fdo_profile", None),
            env_options_overrides=overrides,
        )
        build = settings.executable_build_options
        build.allow_spmd_sharding_propagation_to_parameters = _left_to_xla(
            main, "arg_attrs", signature.inputs
        )
        build.allow_spmd_sharding_propagation_to_output = _left_to_xla(main, "res_attrs", signature.results)
        return bytes(settings.SerializeAsString())


def parse_settings(serialized: bytes) -> Any:
    with relying_on("jaxlib.xla_client.CompileOptions", to=_PURPOSE):
        from jaxlib.xla_client import CompileOptions

        return CompileOptions.ParseFromString(serialized)


def start_backend(devices: int, x64: bool) -> None:
    """Prepares a process that has not used jax yet to run a module that was lowered elsewhere."""
    jax.config.update("jax_num_cpu_devices", devices)
    jax.config.update("jax_enable_x64", x64)
    # JAX loads LAPACK when it first lowers a linalg op. Until then, a module that calls LAPACK crashes.
    matrix = jax.ShapeDtypeStruct((2, 2), jnp.float32)
    jax.jit(jnp.linalg.cholesky).trace(matrix).lower(lowering_platforms=("cpu",))


def load_job(job: Job) -> Callable[[list[Any]], Any]:
    """Compiles a job in a process that does nothing else, and returns a function that runs it."""
    os.environ["XLA_PYTHON_CLIENT_ALLOCATOR"] = "platform"  # Between jobs it then holds no GPU memory.
    start_backend(job.device_count, x64=True)  # Inputs must keep their types.
    return functools.partial(run, compile_job(job), jax.devices(job.platform)[job.device_ids[0]])


def compile_job(job: Job) -> Any:
    """Returns jaxlib's executable for a job."""
    module, settings, swap = mlir.parse(job.module), parse_settings(job.settings), job.swap
    devices = [jax.devices(job.platform)[number] for number in job.device_ids]
    with (
        hooked(module, job.platform, swap.stage, swap) if swap else contextlib.nullcontext(),
        relying_on("jaxlib._jax.Client.compile_and_load", to=_PURPOSE, expected=jax.errors.JaxRuntimeError),
    ):
        return devices[0].client.compile_and_load(
            computation=mlir.to_bytes(module), executable_devices=devices, compile_options=settings
        )


def run(executable: Any, device: Any, inputs: list[Any]) -> Any:
    """Runs an executable for one device, and returns its flat results."""
    placed = [jax.device_put(each, device) for each in inputs]
    with relying_on("jaxlib._jax.LoadedExecutable.execute", to=_PURPOSE, expected=jax.errors.JaxRuntimeError):
        return jax.block_until_ready(executable.execute(arguments=placed))


def _left_to_xla(main: mlir.Operation, key: str, types: Sequence[Any]) -> list[bool]:
    """Says for each argument or result whether XLA may choose its sharding."""
    attributes = main.attributes[key] if key in main.attributes else [{}] * len(types)
    return [not any(name in each for name in _SHARDINGS) for each in attributes]

"""A compiled program as checking and timing see it, wherever it came from."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.stages import Compiled

from hloscope.experiment import hosts

Runner = Callable[[Sequence[jax.Array]], Callable[[], Any]]
"""Prepares one call on flat inputs. Whatever the call consumes is copied here, outside its timing."""


def runner_of(compiled: Compiled, *, consumes_all: bool = False) -> Runner:
    """Set `consumes_all` where the module may alias inputs that JAX does not know to be donated."""
    donated = [consumes_all or info.donated for info in jax.tree.leaves(compiled.args_info)]
    tree: Any = compiled.in_tree

    def prepare(inputs: Sequence[jax.Array]) -> Callable[[], Any]:
        own = [each.copy() if gone else each for each, gone in zip(inputs, donated, strict=True)]
        args, kwargs = tree.unflatten(jax.block_until_ready(own) if any(donated) else own)
        hosts.gather("about to run", None)
        return functools.partial(compiled, *args, **kwargs)

    return prepare


def devices_of(compiled: Compiled) -> list[Any]:
    """Returns the devices of this process that the program runs on, in the order of their ids."""
    shardings = jax.tree.leaves((compiled.input_shardings, compiled.output_shardings))
    devices = {device for each in shardings for device in each.addressable_devices}
    return sorted(devices, key=lambda device: device.id) or jax.local_devices()[:1]


def run(runner: Runner, inputs: Sequence[jax.Array]) -> list[Any]:
    """The flat outputs, on the host."""
    return [to_host(each) for each in jax.tree.leaves(runner(inputs)())]


def to_host(array: Any) -> Any:
    """The whole of it, so that every process that holds a part sees the same values."""
    array = jax.random.key_data(array) if is_key(array) else array
    if isinstance(array, jax.Array) and not (array.is_fully_addressable or array.is_fully_replicated):
        from jax.experimental import multihost_utils

        hosts.gather("collecting an array", None)
        array = multihost_utils.process_allgather(array, tiled=True)
    return np.asarray(array)


def is_key(array: Any) -> bool:
    return bool(jax.numpy.issubdtype(array.dtype, jax.dtypes.prng_key))


def peak_bytes(compiled: Compiled) -> int | None:
    """What XLA plans for one device: arguments, results and temporaries."""
    plan = compiled.memory_analysis()
    if plan is None:
        return None
    held = plan.argument_size_in_bytes + plan.output_size_in_bytes - plan.alias_size_in_bytes
    return int(held + plan.temp_size_in_bytes)

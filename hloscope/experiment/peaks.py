"""Measures the most that the attached device can do, once, and keeps it in the user's cache."""

import contextlib
import json
import os
import platform
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from hloscope.analysis.peaks import Peaks
from hloscope.atomic import write_atomically
from hloscope.backends.attached import device_name
from hloscope.errors import HloscopeError
from hloscope.progress import Progress, silent
from hloscope.records.documents import decode, encode

_VERSION = 3
"""Of the file and of the method: a change to either measures again."""
_SECONDS = 0.15
_MIN_CALLS = 3
_QUEUE = 16
"""Calls for each wait on an accelerator, where the wait alone can take as long as a call."""

_measured: dict[str, Peaks] = {}


def peaks_of(device: Any, progress: Progress = silent) -> Peaks:
    # A home directory may be shared by unlike machines, and a new XLA may have faster kernels.
    key = f"{device_name(device)}, {platform.node()}, jax {jax.__version__}"
    if key not in _measured:
        stored = _read_cache()
        if key not in stored:
            stored[key] = measure_peaks(device, progress)
            _write_cache(stored)
        _measured[key] = stored[key]
    return _measured[key]


def measure_peaks(device: Any, progress: Progress = silent) -> Peaks:
    """The best of a few large matrix products, and of an update in place that no cache can hold."""
    is_cpu = device.platform == "cpu"
    side, elements = (1024, 1 << 25) if is_cpu else (8192, 1 << 27)
    types = ["f32"] if is_cpu else ["f32", "f32 high", "f32 highest", "bf16", "f16"]
    flops = {}
    with jax.set_mesh(None), jax.default_device(device):
        for name in types:
            progress(f"Measuring the peak rate in {name}", None)
            # Dividing keeps the values at one, so that each product can feed the next.
            dtype, _, precision = name.partition(" ")
            ones = jnp.ones((side, side), dtype.replace("f", "float"))
            with jax.default_matmul_precision(precision or "default"):
                flops[name] = 2 * side**3 / _best(lambda x: x @ x / side, ones)
        progress("Measuring the peak bandwidth", None)
        bandwidth = 2 * 4 * elements / _best(jnp.negative, jnp.ones(elements, jnp.float32))
    return Peaks(device_name(device), "measured", bandwidth, flops)


def _best(step: Callable[[jax.Array], jax.Array], value: jax.Array) -> float:
    compiled = jax.jit(step, donate_argnums=0)
    value = compiled(value).block_until_ready()
    depth = 1 if value.devices().pop().platform == "cpu" else _QUEUE
    times: list[float] = []
    while len(times) < _MIN_CALLS or sum(times) < _SECONDS:
        start = time.perf_counter()
        for _ in range(depth):
            value = compiled(value)
        value.block_until_ready()
        times.append(time.perf_counter() - start)
    return min(times) / depth


def cache_path() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "hloscope", "peaks.json")


def _read_cache() -> dict[str, Peaks]:
    try:
        stored = json.loads(cache_path().read_bytes())
        return decode(stored["devices"], dict[str, Peaks]) if stored["version"] == _VERSION else {}
    except (OSError, RuntimeError, ValueError, LookupError, TypeError):
        return {}


def _write_cache(devices: dict[str, Peaks]) -> None:
    document = {"version": _VERSION, "devices": encode(devices)}
    with contextlib.suppress(OSError, RuntimeError, HloscopeError):  # Then each process measures for itself.
        cache_path().parent.mkdir(parents=True, exist_ok=True)
        write_atomically(cache_path(), json.dumps(document, indent=2).encode())

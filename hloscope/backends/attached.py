"""Says which devices this machine has, without importing jax."""

import importlib.util
import os
from pathlib import Path
from typing import Any

from hloscope import units


def has_gpu() -> bool:
    """`JAX_PLATFORMS` and `CUDA_VISIBLE_DEVICES` can hide it, as they do from jax."""
    default = (os.environ.get("JAX_PLATFORMS") or "cuda").partition(",")[0]
    if default not in ("cuda", "gpu") or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    has_plugin = any(importlib.util.find_spec(f"jax_cuda{version}_plugin") for version in range(12, 16))
    return has_plugin and any(Path("/dev").glob("nvidia[0-9]*"))


def device_name(device: Any) -> str:
    if device.platform != "cpu":
        return str(device.device_kind)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return f"CPU ({units.count(cores, 'core')})"

"""Handles a script's arrays so that the script cannot tell."""

import contextlib
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np


def copy(leaf: Any) -> Any:
    """Returns a copy of an array. A later call may donate it, or a loader may fill it again."""
    return leaf.copy() if isinstance(leaf, jax.Array | np.ndarray) and not isinstance(leaf, jax.Ref) else leaf


def is_ready(array: Any) -> bool:
    try:
        return array is None or bool(array.is_ready())
    except Exception:  # The call that is now being made has taken it as a donation.
        return True


def wait_for(values: Sequence[Any], *, effects: bool = False) -> None:
    for each in values:
        try:  # It is in the time of a call, and `suppress` would cost more than the wait.
            each.block_until_ready()
        except Exception:  # The script meets a failure when it reads the result.
            continue
    if effects:
        with contextlib.suppress(Exception):
            jax.effects_barrier()

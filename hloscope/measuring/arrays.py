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


def wait_for(values: Sequence[Any], *, effects: bool = False) -> bool:
    """Returns False if a computation failed, as for lack of memory. The script meets that when it reads."""
    has_failed = False
    for each in values:
        try:
            each.block_until_ready()
        except jax.errors.JaxRuntimeError:
            has_failed |= not each.is_deleted()
        except Exception:  # It is no array, or it has been donated.
            continue
    if effects:
        with contextlib.suppress(Exception):
            jax.effects_barrier()
    return not has_failed

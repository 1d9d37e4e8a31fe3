"""Reads the stack of another thread safely."""

import gc
import sys
from collections.abc import Callable
from types import FrameType
from typing import TypeVar

_Result = TypeVar("_Result")


def read_stack(thread: int, read: Callable[[FrameType | None], _Result]) -> _Result:
    """Returns what `read` makes of a thread's innermost frame. No frame is kept, since it holds arrays.

    Python 3.11 may collect garbage while it makes the object for another thread's frame. A collection runs
    JAX's callback, during which that thread may leave the frame. The process then crashes.
    """
    if is_paused := sys.version_info < (3, 12) and gc.isenabled():
        gc.disable()
    try:
        return read(sys._current_frames().get(thread))
    finally:
        if is_paused:
            gc.enable()

"""Shares the interpreter so that the UI's thread comes first."""

import contextlib
import gc
import sys
from collections.abc import Iterator

_SWITCH_SECONDS = 0.0002
_NEVER = 1 << 30
_PR_SET_TIMERSLACK = 29
_SLACK_NANOSECONDS = 15_000_000


@contextlib.contextmanager
def responsive_interpreter() -> Iterator[None]:
    """Keeps the pauses that lanes cause short.

    The UI's thread gives up the GIL many times for one key, and by default waits 5 ms to get it back. A
    full collection stops every thread while it walks millions of instructions, none of them garbage.
    """
    interval, thresholds = sys.getswitchinterval(), gc.get_threshold()
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(*thresholds[:2], _NEVER)
    try:
        yield
    finally:
        gc.freeze()  # Or leaving would begin with that full collection.
        sys.setswitchinterval(interval)
        gc.set_threshold(*thresholds)


def give_way() -> None:
    """From now on the calling thread takes the GIL when it is free, and is slow to demand it.

    A thread demands the GIL when a timed wait for it runs out. Python has one length of wait for all
    threads, but Linux lets a thread's timers run late.
    """
    if sys.platform == "linux":
        with contextlib.suppress(ImportError, OSError):  # Some builds of Python have no ctypes.
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_TIMERSLACK, ctypes.c_ulong(_SLACK_NANOSECONDS), 0, 0, 0)

"""Samples what a script does while XLA has nothing of it to run."""

import os
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from types import FrameType

from hloscope._compat.frames import read_stack
from hloscope.ir.source import Source, is_library
from hloscope.measuring import launch
from hloscope.records.run import Activity, HostLine

TICK_SECONDS = 0.01

_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep  # noqa: PTH120
_TRANSFERS = frozenset(
    {"device_put", "device_get", "block_until_ready", "make_array_from_callback", "_value"}
)
"""JAX's functions that move an array, or wait for one."""
_EAGER = tuple(f"jax._src.{each}" for each in ("numpy", "lax", "nn", "random", "scipy", "core", "dispatch"))
_MAX_LINES = 40


class Sampler:
    """It has a thread of its own, which starts before the script does."""

    def __init__(self) -> None:
        self.sites: dict[tuple[int, int], bool] = {}
        """Whether it is an eager op, for each place that calls compiled code. C++ has no frame to say so."""
        self.on_tick: Callable[[], int | None] = lambda: threading.main_thread().ident
        """Returns the thread to sample, or None while XLA is at work."""
        self.started = time.perf_counter()
        self._seconds = defaultdict[tuple[Activity, Source | None], float](float)
        self._is_over = threading.Event()
        threading.Thread(target=self._run, name="hloscope", daemon=True).start()

    def stop(self) -> None:
        self._is_over.set()

    def _run(self) -> None:
        last = self.started
        while not self._is_over.wait(TICK_SECONDS):
            now, thread = time.perf_counter(), self.on_tick()
            if thread and (place := read_stack(thread, self._place)):
                self._seconds[place] += now - last
            last = now

    def _place(self, innermost: FrameType | None) -> tuple[Activity, Source | None] | None:
        """Returns None if the thread is calling a jitted function, or is being measured."""
        activity: Activity = "Python"
        for frame in _stack(innermost):
            code, module = frame.f_code, str(frame.f_globals.get("__name__"))
            if module == launch.__name__:
                break
            if code.co_filename.startswith("<frozen importlib"):
                return "imports", None
            is_eager = self.sites.get((id(code), frame.f_lasti))
            if is_eager is False or code.co_filename.startswith(_OURS):
                return None
            if module.startswith("jax.") and code.co_name in _TRANSFERS:
                activity = "transfers"
            elif activity == "Python" and (is_eager or module.startswith(_EAGER)):
                activity = "eager ops"
            if _is_users(code.co_filename):
                return activity, Source(code.co_filename, frame.f_lineno or 0, code.co_name)
        return innermost and (activity, None)

    def lines(self) -> tuple[HostLine, ...]:
        """Returns the costliest lines, and the rest of each activity with no line."""
        lines = Counter[tuple[Activity, Source | None]]()
        for rank, ((activity, source), seconds) in enumerate(Counter(dict(self._seconds)).most_common()):
            lines[activity, source if rank < _MAX_LINES else None] += seconds
        return tuple(HostLine(*key, seconds) for key, seconds in lines.most_common())


def users_line(frame: FrameType | None) -> Source | None:
    """Returns the innermost line on the stack that is neither a library's nor hloscope's."""
    own = next((each for each in _stack(frame) if _is_users(each.f_code.co_filename)), None)
    return own and Source(own.f_code.co_filename, own.f_lineno or 0, own.f_code.co_name)


def _is_users(file: str) -> bool:
    return not (is_library(file) or file.startswith((_OURS, "<")))


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back

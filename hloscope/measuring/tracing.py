"""Traces one call of a script's function: whole, or in short windows if it launches too many kernels."""

import contextlib
import threading
import time
from pathlib import Path
from typing import NamedTuple

from hloscope._compat.profiling import start_beside_script
from hloscope.errors import HloscopeError

MAX_BYTES = 3_000_000
"""Of a trace of a whole call, which is then of about 30,000 kernels."""

_FIRST_SECONDS, _SHORTEST, _LONGEST = 0.01, 0.002, 0.5
_WINDOW_BYTES = 150_000
_BUSY = 0.1
"""The most of a call that closing windows may take."""
_PAUSE = 0.25
"""After a crowded window, as a part of the time so far. So a call of any length gets a few dozen windows."""


class Piece(NamedTuple):
    trace: bytes
    start: float
    seconds: float


class WholeTrace:
    def __init__(self, *, makes_script_wait: bool) -> None:
        self._stop = start_beside_script(makes_it_wait=makes_script_wait)
        self._start = time.perf_counter()

    def finish(self) -> list[Piece]:
        seconds = time.perf_counter() - self._start
        with contextlib.suppress(HloscopeError):  # A profiler that was started from afar had the process.
            return [Piece(self._stop(), self._start, seconds)] if self._stop else []
        return []


class WindowedTrace:
    """Another thread closes and opens the profiler. A window grows for as long as it holds few events."""

    def __init__(self, *, makes_script_wait: bool) -> None:
        self._pieces: list[Piece] = []
        self._is_over, self._makes_script_wait = threading.Event(), makes_script_wait
        first = WholeTrace(makes_script_wait=makes_script_wait)
        self._thread = threading.Thread(target=self._sample, args=(first,), daemon=True)
        self._thread.start()

    def finish(self) -> list[Piece]:
        self._is_over.set()
        self._thread.join()
        return self._pieces

    def _sample(self, window: WholeTrace) -> None:
        start, length = time.perf_counter(), _FIRST_SECONDS
        while True:
            self._is_over.wait(length)
            spent = time.thread_time()
            self._pieces += (taken := window.finish())
            spent = time.thread_time() - spent
            crowding = len(taken[0].trace) / _WINDOW_BYTES if taken else 1
            length = min(max(length / max(crowding, 0.25), _SHORTEST), _LONGEST)
            pause = max((time.perf_counter() - start) * _PAUSE * min(crowding, 1), spent / _BUSY)
            if self._is_over.wait(pause):
                return
            window = WholeTrace(makes_script_wait=self._makes_script_wait)


def has_few_launches(final: Path) -> bool:
    """Says whether the text of a compiled module shows that a call can be traced whole."""
    if " while(" not in (text := final.read_text(errors="replace")):
        return True
    from hloscope.analysis.execution import execution_of
    from hloscope.analysis.timing.reader import MAX_LAUNCHES
    from hloscope.formats.reader import ModuleReader

    counts = [runs for _, runs in execution_of(ModuleReader().read_text(text, final.name)).kernels.values()]
    return all(each.is_exact for each in counts) and sum(each.count for each in counts) <= MAX_LAUNCHES / 2

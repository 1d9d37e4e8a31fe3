"""The terminal UI, timed from outside: each program runs in a 200×50 pseudo-terminal, as a user's would.

The first screen is the time from starting the process to the last byte of the frame that lists the passes,
against an empty Textual app's first frame; the best of several starts, taken in turns. The directory of
10,000 files is the 48-layer dump and, beside it, the files of many small modules. Their passes are listed
only after the first screen, which has each module's name and size.

The text is the compiled 48-layer module: from a key pressed at the first screen to the frame that shows it,
reading the file included, against a `TextArea` that is given the same file and colours nothing.

A key is timed to the last byte of the frame that answers it, in that text, and only while the footer says
that passes are being compared. That work ends the pass that it is on, and waits for a lull in the keys.
"""

import contextlib
import fcntl
import os
import pty
import re
import select
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.dumps import transformer_dump
from benchmarks.figure import Figure
from hloscope import units

_STARTS = 9
_FILES = 10_000
_KEYS = 120
_KEY_SECONDS = 0.03
"""A key that is held down repeats about this often."""
_END_OF_FRAME = b"\x1b[?2026l"
_SYNCHRONIZED_OUTPUT = b"\x1b[?2026;2$y"
"""Told this, Textual marks where each frame ends."""

_EMPTY = "from textual.app import App; App().run()"
_TEXT_AREA = """
import pathlib, sys
from textual.app import App
from textual.widgets import TextArea

class Viewer(App):
    def key_2(self):
        self.mount(TextArea(pathlib.Path(sys.argv[1]).read_text(), soft_wrap=False, read_only=True))

Viewer().run()
"""
_SMALL_MODULE = "HloModule jit_op\n\nENTRY main {\n  ROOT x = f32[] parameter(0)\n}\n"


class _Terminal:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self.seen = b""

    def until(self, pattern: bytes, keys: bytes = b"") -> float:
        """Seconds from now until the output matches."""
        start, output = time.perf_counter(), b""
        os.write(self._descriptor, keys)
        while not re.search(pattern, output, re.DOTALL):
            if not select.select([self._descriptor], [], [], 120)[0]:
                raise TimeoutError(pattern)
            output += os.read(self._descriptor, 1 << 20)
        self.seen += output
        return time.perf_counter() - start

    def rest(self, seconds: float) -> None:
        end = time.perf_counter() + seconds
        while select.select([self._descriptor], [], [], max(end - time.perf_counter(), 0))[0]:
            self.seen += os.read(self._descriptor, 1 << 20)


@contextlib.contextmanager
def _running(*arguments: str | Path) -> Iterator[_Terminal]:
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 200, 0, 0))
    environment = os.environ | {"TERM": "xterm-256color", "COLORTERM": "truecolor"}
    # Both sides start from cached bytecode, as an installed program does.
    cache = Path(tempfile.gettempdir(), "hloscope-benchmarks", "bytecode")
    environment |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(cache)}
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment) as child:
        try:
            yield _Terminal(ours)
        finally:
            child.kill()
            os.close(ours)
            os.close(theirs)


def measure() -> Iterator[Figure]:
    dump = transformer_dump(48)
    with tempfile.TemporaryDirectory() as folder:
        yield from _first_screens(dump, _crowded(dump, Path(folder)))
    yield _text(dump)
    yield from _keys(dump)


def _crowded(dump: Path, folder: Path) -> Path:
    for path in dump.iterdir():
        (folder / path.name).symlink_to(path)
    for number in range(_FILES - len(list(folder.iterdir()))):
        module, step = divmod(number, 20)
        stages = ["before_optimizations", *(f"{at:04}.pipeline.after_a.before_b" for at in range(18))]
        stage = [*stages, "cpu_after_optimizations"][step]
        (folder / f"module_{module + 1:04}.jit_op{module % 100}.{stage}.txt").write_text(_SMALL_MODULE)
    return folder


def _first_screens(dump: Path, crowded: Path) -> Iterator[Figure]:
    def start(pattern: bytes, *arguments: str | Path) -> float:
        with _running(*arguments) as terminal:
            return terminal.until(pattern)

    rounds = [
        [start(rb"\x1b\[50;1H", "-c", _EMPTY)]
        + [start(rb"Compiled.* quit", "-m", "hloscope", path) for path in (dump, crowded)]
        for _ in range(_STARTS)
    ]
    peer, *ours = map(min, zip(*rounds, strict=True))
    for name, time_taken in zip(("48 layers", f"{_FILES:,} files"), ours, strict=True):
        yield Figure(
            f"First screen of the terminal UI, {name}",
            units.seconds(time_taken),
            f"an empty Textual app: {units.seconds(peer)}",
            f"{units.ratio(time_taken / peer)} its time",
            "under 1.5×",
            time_taken < 1.5 * peer,
        )


def _text(dump: Path) -> Figure:
    def ours() -> float:
        with _running("-m", "hloscope", dump) as terminal:
            terminal.until(rb"Compiled.* quit")
            return terminal.until(rb"ENTRY", b"2")

    with _running("-c", _TEXT_AREA, next(dump.glob("*after_optimizations.txt"))) as terminal:
        terminal.until(rb"\x1b\[50;1H")
        peer = terminal.until(rb"HloModule", b"2")
    best = min(ours() for _ in range(3))
    return Figure(
        "Text of the compiled module, 48 layers",
        units.seconds(best),
        f"`TextArea`: {units.seconds(peer)}",
        f"{units.ratio(peer / best)} as fast",
        "at least 10×",
        peer >= 10 * best,
    )


def _keys(dump: Path) -> Iterator[Figure]:
    for name, key in (("a line down", b"j"), ("a screen down", b"\x06")):
        times: list[float] = []
        with _running("-m", "hloscope", dump) as terminal:
            terminal.until(rb"Compiled.* quit")
            terminal.until(rb"ENTRY", _SYNCHRONIZED_OUTPUT + b"2")
            terminal.until(rb"Comparing passes")
            while len(times) < _KEYS and b"Comparing passes" in terminal.seen.rpartition(b" quit ")[2]:
                times.append(terminal.until(rb" [\d,]+/\d+,\d+ .*?" + re.escape(_END_OF_FRAME), key))
                terminal.rest(_KEY_SECONDS)
        median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
        yield Figure(
            f"A key ({name}) while the passes are diffed, 48 layers",
            f"median {units.seconds(median)} of {len(times)} keys",
            "",
            f"95% within {units.seconds(slow)}",
            "16 ms",
            slow <= 0.016,
        )

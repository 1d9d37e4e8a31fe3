"""A capture whose compilation goes on in the background, and what there is to show meanwhile."""

import contextlib
import os
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent import futures
from functools import cached_property
from typing import Any

from hloscope.formats.dump.names import PassPosition, parse_name
from hloscope.ir.timeline import Timeline
from hloscope.records.saved.contents import Contents
from hloscope.session import Session, session_of
from hloscope.units import count
from hloscope.views.python_files import python_files


class BackgroundCapture:
    """It traces and lowers at once, so an error in the function is raised where `capture` would raise it."""

    def __init__(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        from hloscope.lowering.capture import snapshot_of
        from hloscope.programs.function import FunctionProgram

        self._program = program = FunctionProgram(function, args, kwargs)
        text = program.lowered.as_text(debug_info=True)  # Before the thread starts, which reads it too.
        self._stablehlo = snapshot_of(text, "stablehlo", file="module.mlir")
        self._start, self._result = time.monotonic(), futures.Future[Session]()
        # It is no daemon, since XLA may crash a process that exits while it compiles.
        threading.Thread(target=self._compile, name="hloscope").start()

    def wait(self, seconds: float | None) -> bool:
        """Returns whether the compilation has ended."""
        return bool(futures.wait([self._result], seconds).done)

    def session(self) -> Session:
        """Waits for the compilation, and raises what it raised."""
        return self._result.result()

    @cached_property
    def preview(self) -> Session:
        """A session of the StableHLO alone."""
        timeline = Timeline(self._program.name, f"{self._program.name}, compiling", (self._stablehlo,))
        return Session(Contents(timeline, (timeline,), python_files(timeline, is_live=True)))

    def progress(self) -> str:
        """Says how far XLA has come, by the files that it has dumped."""
        names: list[str] = []
        with contextlib.suppress(OSError):
            names = os.listdir(self._program.dump_folder or "")  # noqa: PTH208
        steps = [name.role for name in map(parse_name, names) if name and isinstance(name.role, PassPosition)]
        last = max(steps, key=lambda each: (each.stage == "final", each.number or 0), default=None)
        if last is None or last.stage not in ("pass", "final"):
            doing = "starting"
        elif last.stage == "final":
            doing = "generating code"
        else:
            doing = f"{count(len(steps), 'snapshot')} so far, now at {last.next_pass or last.name}"
        return (
            f"XLA has been compiling {self._program.name} for {time.monotonic() - self._start:.0f} s: {doing}"
        )

    def _compile(self) -> None:
        try:
            self._result.set_result(session_of(self._program))
        except BaseException as error:
            self._result.set_exception(error)

"""What `hloscope run` does in the script's own process. It imports jax only once the script has."""

import atexit
import contextlib
import dataclasses
import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hloscope.cli import stopping
from hloscope.measuring import launch
from hloscope.measuring.sampler import Sampler
from hloscope.records.run import Ending

if TYPE_CHECKING:
    from hloscope.measuring.recorder import Recorder

TUNED = "tuned.json"

_INTERRUPTED = 130


@dataclasses.dataclass(frozen=True, slots=True)
class Job:
    script: str
    arguments: Sequence[str]
    is_module: bool
    directory: str
    flags: Sequence[str]
    """What was added to XLA_FLAGS. It dumps everything, so it is only for a process that is not measured."""
    steps: int | None
    step: str | None
    stop_at_nan: bool
    search: Mapping[str, Any] | None
    """The fields of a `Search`, if it is to tune."""

    def command_line(self) -> list[str]:
        code = (
            f"__import__('importlib').import_module({__name__!r}).main()"  # It binds no name in `__main__`.
        )
        return [sys.executable, "-P", "-c", code, json.dumps(dataclasses.asdict(self))]


class _Script:
    def __init__(self, job: Job) -> None:
        self._job, self._sampler, self._process, self._home = job, Sampler(), os.getpid(), Path.cwd()
        self._recorder: Recorder | None = None
        self._ending: Ending = "finished"

    def run(self) -> object:
        """Returns what the process is to exit with."""
        job, status = self._job, None
        launch.after_import("jax", self._start)
        try:
            launch.run_as_main(job.script, job.arguments, is_module=job.is_module)
        except stopping.NotFinite as stop:
            self._finish("stopped")
            stopping.explain(stop, Path(job.directory))
            return 1
        except SystemExit as exited:
            status, self._ending = exited.code, "finished" if exited.code in (None, 0) else "failed"
        except BaseException as error:
            is_interrupt = isinstance(error, KeyboardInterrupt)
            if not (is_interrupt and self._has_stopped):
                launch.report_uncaught(error)
                status, self._ending = (_INTERRUPTED, "interrupted") if is_interrupt else (1, "failed")
        if self._has_stopped and not status:
            self._ending = "stopped"
        if job.search and self._ending != "interrupted" and os.getpid() == self._process:
            self._tune(job.search)
        return status

    def _tune(self, fields: Mapping[str, Any]) -> None:
        """A script that failed is tuned too, since it may have run out of memory."""
        if self._recorder is None:
            return
        self._finish(self._ending)
        sys.stdout.flush()
        with contextlib.suppress(OSError):
            os.chdir(self._home)  # A patch's paths start there.
        from hloscope.cli.script_tuning import tune_script
        from hloscope.cli.searching import Search

        tune_script(self._recorder.compilations, Search(**fields), Path(self._job.directory))

    @property
    def _has_stopped(self) -> bool:
        return self._recorder is not None and self._recorder.has_stopped

    def _start(self) -> None:
        if os.getpid() != self._process:
            return
        from hloscope.measuring.recorder import Recorder, Settings

        job = self._job
        inspector = stopping.Inspector() if job.stop_at_nan else None
        settings = Settings(job.script, Path(job.directory), job.steps, job.step, bool(job.search), inspector)
        self._recorder = Recorder(settings, self._sampler)
        if self._recorder.start() and "XLA_FLAGS" in os.environ:  # XLA has not read them yet.
            for flag in job.flags:
                os.environ["XLA_FLAGS"] = os.environ["XLA_FLAGS"].replace(flag, "").strip()
        atexit.register(lambda: self._finish(self._ending))  # The script's threads have ended by then.

    def _finish(self, ending: Ending) -> None:
        if self._recorder:
            self._recorder.finish(ending)


def main() -> None:
    raise SystemExit(_Script(Job(**json.loads(sys.argv[1]))).run())

"""What `hloscope run` measured of a script. It is kept as one JSON file in the dump."""

import dataclasses
import functools
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

from hloscope.analysis.timing.profile import Profile
from hloscope.atomic import write_atomically
from hloscope.formats.dump.measured import MARK, RUN_FILE, VERSION, damaged, label_in_run, read_document
from hloscope.formats.files import list_path
from hloscope.ir.source import Source
from hloscope.ir.timeline import File, Timeline

_Record = TypeVar("_Record")

Activity = Literal["Python", "imports", "eager ops", "transfers"]
Ending = Literal["finished", "stopped", "failed", "interrupted", "killed"]


@dataclass(frozen=True, slots=True)
class Stages:
    """The seconds before a first call can run."""

    tracing: float = 0
    lowering: float = 0
    compiling: float = 0
    """Without an estimate of the time that XLA spent on writing the dump."""

    def __add__(self, other: "Stages") -> "Stages":
        return Stages(
            self.tracing + other.tracing, self.lowering + other.lowering, self.compiling + other.compiling
        )

    @property
    def seconds(self) -> float:
        return self.tracing + self.lowering + self.compiling


@dataclass(frozen=True, slots=True)
class Traced:
    """A trace that has not yet been made into a profile."""

    file: str
    seconds: float
    """How long the profiler was open."""
    is_first: bool
    """Whether it is of a first call."""
    place: float | None = None
    """Where in the call it opened, from 0 to 1. None for a trace of a whole call."""


@dataclass(frozen=True, slots=True)
class Compilation:
    label: str
    """Of its module in the dump, or "" if it was not dumped."""
    reason: str
    """Why the function was compiled again, or "" for its first time."""
    stages: Stages
    calls: int
    seconds: float
    """Of all its calls. It is estimated from those that were timed."""
    times: tuple[float, ...]
    """Of the calls that stand for the rest: warm ones with no profiler, where there were any."""
    traces: tuple[Traced, ...] = ()


@dataclass(frozen=True, slots=True)
class Function:
    name: str
    source: Source | None
    """Where it is defined, or for a library's function, the line that first called it."""
    compilations: tuple[Compilation, ...]

    @property
    def calls(self) -> int:
        return sum(each.calls for each in self.compilations)

    @property
    def seconds(self) -> float:
        return sum(each.seconds for each in self.compilations)

    @property
    def stages(self) -> Stages:
        return sum((each.stages for each in self.compilations), Stages())


@dataclass(frozen=True, slots=True)
class HostLine:
    """What the script was doing while no jitted function ran or compiled. It is sampled."""

    activity: Activity
    source: Source | None
    seconds: float


@dataclass(frozen=True, slots=True)
class Run:
    script: str
    jax: str
    platform: str
    device: str
    ending: Ending
    wall_seconds: float
    own_seconds: float
    """What hloscope took in the script's process, with the writing of dumps."""
    stages: Stages
    """Of everything, eager ops too."""
    functions: tuple[Function, ...]
    """Costliest first."""
    eager_calls: int
    eager_compilations: int
    eager_stages: Stages
    host_lines: tuple[HostLine, ...]
    """Costliest first."""
    notes: tuple[str, ...] = ()
    sources: Mapping[str, str] = field(default_factory=dict)
    """The text that the user's files had, by the names that the modules give them."""
    own_traces: tuple[str, ...] = ()
    """The folders that the script's own profiler wrote to, until the profiles have been made."""

    @property
    def compilations(self) -> Iterator[tuple[Function, Compilation]]:
        return ((function, each) for function in self.functions for each in function.compilations)

    @property
    def running_seconds(self) -> float:
        """Of the jitted functions. Their estimates may add up to more than the run had room for."""
        imports = sum(each.seconds for each in self.host_lines if each.activity == "imports")
        room = max(self.wall_seconds - self.own_seconds - self.stages.seconds - imports, 0)
        return min(sum(each.seconds for each in self.functions), room)

    def share_of(self, seconds: float) -> float:
        """Returns the part of the run that some of the jitted functions' time is."""
        estimated = sum(each.seconds for each in self.functions)
        return seconds and seconds / estimated * self.running_seconds / (self.wall_seconds or 1)

    @property
    def outside_seconds(self) -> float:
        return max(self.wall_seconds - self.own_seconds - self.stages.seconds - self.running_seconds, 0)


def write_run(folder: Path, run: Run, profiles: Mapping[str, Profile] | None = None) -> None:
    """`profiles` are by the label of their module."""
    document = {MARK: VERSION, **dataclasses.asdict(run)}
    if profiles:
        from hloscope.records.documents import encode

        document["profiles"] = {label: encode(each) for label, each in profiles.items()}
    write_atomically(folder / RUN_FILE, json.dumps(document).encode())


def read_run(folder: Path) -> Run | None:
    return _run_in(list_path(folder / RUN_FILE).files[0]) if (folder / RUN_FILE).is_file() else None


def run_of(timeline: Timeline) -> Run | None:
    """Returns the run that a module is from, if that was measured."""
    return next(map(_run_in, timeline.side_files.get("run", ())), None)


def profile_of(timeline: Timeline) -> Profile | None:
    """Returns the profile that `hloscope run` took of a module, if it took one."""
    return timeline.remembered(_profile_of) if "run" in timeline.side_files else None


def _profile_of(timeline: Timeline) -> Profile | None:
    profiles = read_document(record := timeline.side_files["run"][0]).get("profiles")
    document = profiles.get(label_in_run(timeline)) if isinstance(profiles, dict) else None
    return None if document is None else _decoded(record, document, Profile)


@functools.lru_cache(maxsize=4)
def _run_in(record: File) -> Run:
    return _decoded(record, read_document(record), Run)


def _decoded(record: File, document: Any, kind: type[_Record]) -> _Record:
    from hloscope.records.documents import decode  # It would delay the first screen of a plain dump.

    try:
        return decode(document, kind)
    except ValueError as error:
        raise damaged(record, error) from None

"""A compilation, as the snapshots that it went through."""

import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeVar, cast, overload

from hloscope.errors import Problem
from hloscope.escaping import printable
from hloscope.ir.module import Module

Stage = Literal["stablehlo", "input", "pass", "final"]
"""What JAX handed over, the HLO before any pass, the HLO after one, and the compiled module."""

SideKind = Literal[
    "buffer-assignment",
    "live-range",
    "memory-report",
    "options",
    "llvm-ir",
    "ptx",
    "autotuning",
    "fusion-decisions",
    "run",
    "other",
]


_Result = TypeVar("_Result")

PIPELINE_START = "pipeline-start"


def plain_name(name: str) -> str:
    """Versions of XLA spell one pass `CallInliner` and `call-inliner`, and number its repeats."""
    return re.sub(r"-\d+$|[-_ ]", "", name.lower())


@dataclass(frozen=True, slots=True, eq=False)
class File:
    """Bytes with a name, whether on disk, in an archive or in memory."""

    name: str
    """As an error message shows it. Folders are separated by `/`."""
    size: int
    read: Callable[[], bytes] = field(repr=False)

    @property
    def basename(self) -> str:
        return self.name.rpartition("/")[2]

    def text(self) -> str:
        return self.read().decode(errors="replace")


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    """The program after one step of its compilation. The file is read on first use."""

    name: str
    """The pass that produced it, `pipeline-start`, or a stage such as `before_optimizations`."""
    stage: Stage
    file: File
    reader: Callable[[File], Module]
    pipeline: str = ""
    next_pass: str = ""
    _read: list[Module] = field(default_factory=list, init=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    def __repr__(self) -> str:
        return printable(f"<Snapshot {self.name}{f' in {self.pipeline}' if self.pipeline else ''}>")

    @property
    def module(self) -> Module:
        """Raises `InputError` if nothing in the file can be read. Threads share one reading."""
        if not self._read:
            with self._lock:
                if not self._read:
                    self._read.append(self.reader(self.file))
        return self._read[0]

    @property
    def text(self) -> str:
        return self.module.text


@dataclass(frozen=True, eq=False, repr=False)
class Timeline(Sequence[Snapshot]):
    """The snapshots of one compilation of one module, in order. There is at least one."""

    name: str
    """The module's name, such as `jit_f`."""
    label: str
    """Unique in its dump, such as `module_0002.jit_f`."""
    snapshots: tuple[Snapshot, ...]
    side_files: Mapping[SideKind, tuple[File, ...]] = field(default_factory=dict)
    problems: tuple[Problem, ...] = ()
    """What is wrong with the set of files, such as a compilation that has not finished."""

    def __repr__(self) -> str:
        return printable(f"<Timeline {self.label}: {len(self)} snapshots>")

    @overload
    def __getitem__(self, index: int) -> Snapshot: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Snapshot]: ...
    def __getitem__(self, index: int | slice) -> Snapshot | Sequence[Snapshot]:
        return self.snapshots[index]

    def __iter__(self) -> Iterator[Snapshot]:
        return iter(self.snapshots)

    def __len__(self) -> int:
        return len(self.snapshots)

    @cached_property
    def final(self) -> Snapshot:
        """The compiled module, or the last snapshot of a compilation that has not got that far."""
        return self.at("final") or self.snapshots[-1]

    def at(self, stage: Stage) -> Snapshot | None:
        return next((snapshot for snapshot in self.snapshots if snapshot.stage == stage), None)

    def remembered(self, build: Callable[["Timeline"], _Result]) -> _Result:
        """Returns `build(self)`, which is worked out once and then lives as long as the timeline does."""
        if build not in self._remembered:
            self._remembered.setdefault(build, build(self))
        return cast(_Result, self._remembered[build])

    @cached_property
    def _remembered(self) -> dict[object, object]:
        return {}

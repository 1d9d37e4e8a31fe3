"""Where in Python an instruction came from."""

import functools
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from hloscope.ir.cells import cell_label

_LIBRARY = re.compile(
    r"[/\\](?:site-packages|dist-packages|jax[/\\]_src|lib[/\\]python[\d.]+)[/\\]|^<frozen "
)
_INSTALLED = re.compile(
    r".*[/\\](?:(?:site|dist)-packages|lib[/\\]python[\d.]+)[/\\](.+)|.*[/\\](jax[/\\]_src[/\\].+)"
)
_TRACER = re.compile(
    r"[/\\]hloscope[/\\](?:lowering|programs|remat|rolling|experiment|rewrites|_compat)[/\\]"
)


@dataclass(frozen=True, slots=True)
class Source:
    """A line of Python. The ops of one line have equal sources, whatever their columns."""

    file: str
    line: int
    function: str = ""
    column: int | None = field(default=None, compare=False, repr=False)
    """Where the expression starts, in bytes of UTF-8 from 0. Each of these is None where it is unknown."""
    end_line: int | None = field(default=None, compare=False, repr=False)
    end_column: int | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def is_at(self, place: str) -> bool:
        """Says whether it is the line that a person calls `model.py:42`, or `In[3]:5`."""
        return f"/{self}".endswith(f"/{place}") or place == f"{short_path(self.file)}:{self.line}"


@dataclass(frozen=True, slots=True)
class Frame:
    """One entry of a module's table of stack frames."""

    source: Source
    caller: int
    """The id of the calling frame, or 0."""


@dataclass(frozen=True, slots=True, eq=False)
class Provenance:
    """The Python that an instruction belongs to."""

    stack: tuple[Source, ...] = ()
    """The call stack, innermost first. It is empty if nothing is known."""
    op_name: str = ""
    is_inferred: bool = False
    """XLA left the instruction with no line, so this is that of an ancestor or of a neighbour."""
    source: Source | None = field(init=False)
    """The user's own line."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "source", own_line(self.stack))

    @property
    def library_calls(self) -> tuple[Source, ...]:
        """The frames that the user's line called on the way to the op, outermost first."""
        inner = self.stack[: self.stack.index(self.source)] if self.source else ()
        # For an op in a loop or a jitted function, JAX joins the op's stack to that of the loop, and the two
        # overlap. So a frame that comes again takes the path back to where it first was.
        calls: list[Source] = []
        for frame in reversed(inner):
            calls[calls.index(frame) if frame in calls else len(calls) :] = [frame]
        return tuple(calls)


def own_line(stack: Sequence[Source]) -> Source | None:
    """Returns the innermost line of `stack` that the user wrote, or a library's if there is no other."""
    for source in stack:
        if _matches(_TRACER, source.file):
            break  # What lies beyond called hloscope, and is no part of the traced function.
        if not _matches(_LIBRARY, source.file):
            return source
    return stack[0] if stack and not _matches(_TRACER, stack[0].file) else None


def own_lines(stack: Sequence[Source]) -> list[Source]:
    """Returns all the lines of `stack` that the user wrote, innermost first."""
    traced = itertools.takewhile(lambda source: not _matches(_TRACER, source.file), stack)
    return [source for source in traced if not is_library(source.file)]


def is_library(file: str) -> bool:
    return _matches(_LIBRARY, file)


def short_path(file: str) -> str:
    """Returns a file's name as people read it: `model.py`, a library's `keras/src/ops/nn.py`, or `In[3]`."""
    if label := cell_label(file):
        return label
    if installed := _INSTALLED.fullmatch(file):
        return (installed[1] or installed[2]).replace("\\", "/")
    parts = re.split(r"[/\\]", file)
    return "/".join(parts[-2:]) if parts[-1] in ("__init__.py", "__main__.py") else parts[-1]


@functools.lru_cache(maxsize=4096)
def _matches(pattern: re.Pattern[str], file: str) -> bool:
    return pattern.search(file) is not None

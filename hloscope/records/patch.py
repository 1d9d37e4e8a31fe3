"""A change as a diff of the user's Python, with what was measured of that text. Plain data."""

import os
from dataclasses import dataclass
from pathlib import Path

from hloscope.escaping import printable

NO_FUNCTION = (
    "A patch is run before it is offered, so it needs the Python function on a device that is here. "
    "Use hloscope.capture, `hloscope run --tune SCRIPT` or `hloscope tune FILE.py:FUNCTION`."
)


@dataclass(frozen=True, slots=True)
class FileDiff:
    path: str
    """A whole path, or the label of a notebook's cell."""
    hunks: str
    cell: str | None = None
    """For a cell, all of its new text."""

    @property
    def name(self) -> str:
        """The path from the working directory."""
        if self.cell is not None:
            return self.path
        try:
            return Path(os.path.relpath(self.path, Path.cwd().resolve())).as_posix()
        except ValueError:  # It is on another drive.
            return self.path

    @property
    def diff(self) -> str:
        # Without a `diff --git` line, git takes the paths from the working directory and not from the root.
        return f"--- {_quoted(f'a/{self.name}')}\n+++ {_quoted(f'b/{self.name}')}\n{self.hunks}"


@dataclass(frozen=True, slots=True, repr=False)
class Patch:
    """A trial's changes as a diff, or else the reason why there is none. Print it to see all of that."""

    files: tuple[FileDiff, ...] = ()
    reason: str = ""
    """Why there is no diff."""
    fallback: str = ""
    """Lines of Python that load the recipe, where the diff is missing or has only a part of the gain."""
    speedup: float | None = None
    """Of the patched text over the original, measured."""
    interval: tuple[float, float] | None = None
    error: float | None = None
    peak_bytes: int | None = None
    kept: float | None = None
    """The part of the recipe's gain that it has, be that in speed, in memory or in the first call."""
    figures: tuple[tuple[str, str], ...] = ()
    """What was measured, with labels, for people."""
    notes: tuple[str, ...] = ()

    @property
    def diff(self) -> str | None:
        """A unified diff with paths from the working directory, or None."""
        return "".join(each.diff for each in self.files) or None

    @property
    def is_outside(self) -> bool:
        """Whether it changes a file that is not below the working directory."""
        return any(each.name.startswith("../") for each in self.files)

    def rows(self) -> list[tuple[str, str]]:
        """Returns all but the diff and the fallback, with labels."""
        if not self.files:
            return [("no patch", self.reason)]
        outside = ["It changes a file outside this directory, so `git apply` needs --unsafe-paths."]
        return [*self.figures, *(("note", each) for each in (*self.notes, *outside[: self.is_outside]))]

    def __repr__(self) -> str:
        width = max(len(label) for label, _ in self.rows())
        rows = "\n".join(f"{label:<{width}}  {text}" for label, text in self.rows())
        parts = (each.rstrip("\n") for each in (self.diff, rows, self.fallback) if each)
        return "\n".join(map(shown, "\n\n".join(parts).split("\n")))


def shown(line: str) -> str:
    """Returns a line of a diff as a terminal can show it."""
    return printable(line.removesuffix("\r").expandtabs(4))


def _quoted(name: str) -> str:
    """Spells a file's name as git and patch read it."""
    if name.isprintable() and not {'"', "\\"} & set(name):
        return name + "\t" * (" " in name)
    escaped = (chr(b) if 32 <= b < 127 and chr(b) not in '"\\' else f"\\{b:03o}" for b in os.fsencode(name))
    return f'"{"".join(escaped)}"'

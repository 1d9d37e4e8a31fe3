"""Finds a line of Python again in a later version of the program."""

import difflib
from collections.abc import Mapping

from hloscope.ir.source import Source, short_path

Place = tuple[str, int]
"""A file's short name, and a line."""


class LineMap:
    """Files are paired by name. Where one file is left on each side, it was renamed."""

    def __init__(self, before: Mapping[str, str], after: Mapping[str, str]) -> None:
        old, new = ({short_path(k): text.split("\n") for k, text in each.items()} for each in (before, after))
        pairs = [(name, name) for name in old.keys() & new.keys()]
        if len(gone := old.keys() - new.keys()) == len(come := new.keys() - old.keys()) == 1:
            pairs.append((gone.pop(), come.pop()))
        self._places: dict[Place, Place | None] = {}
        self.edited: set[Place] = set()
        """The lines after whose text is new."""
        for x, y in pairs:
            self._pair(x, [each.strip() for each in old[x]], y, [each.strip() for each in new[y]])

    def after(self, source: Source) -> Place | None:
        """Returns None for a line that was deleted."""
        return self._places.get(place_of(source), place_of(source))

    def _pair(self, x: str, old: list[str], y: str, new: list[str]) -> None:
        for tag, first, end, start, stop in difflib.SequenceMatcher(
            None, old, new, autojunk=False
        ).get_opcodes():
            self.edited.update((y, at + 1) for at in range(start, stop) if tag != "equal")
            for at in range(first, end):
                if end - first == stop - start:
                    found: int | None = start + at - first
                else:
                    close = difflib.get_close_matches(old[at], new[start:stop], 1, 0.3)
                    found = new.index(close[0], start) if close else None
                self._places[x, at + 1] = None if found is None else (y, found + 1)


def place_of(source: Source) -> Place:
    return short_path(source.file), source.line

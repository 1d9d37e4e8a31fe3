"""The text of the Python that a compilation came from."""

import linecache

from hloscope.errors import InputError
from hloscope.ir.timeline import Timeline
from hloscope.views.inspector import read_source


def python_files(timeline: Timeline, *, is_live: bool) -> dict[str, str]:
    """By the names that the modules give them. Of each call stack, only the user's own line counts."""
    files: set[str] = set()
    for snapshot in (timeline[0], timeline.final):
        try:
            module = snapshot.module
        except InputError:
            continue
        files |= {source.file for each in module if (source := module.source(each))}
    texts = {file: (is_live and _cell(file)) or read_source(file) for file in sorted(files)}
    return {file: text for file, text in texts.items() if text}


def python_text(file: str) -> str | None:
    """Returns the text of a Python file, or of a cell of this process."""
    return _cell(file) or read_source(file)


def _cell(file: str) -> str:
    """A notebook's cells have no file, and are in Python's cache of lines."""
    return "".join(linecache.getlines(file)) if file in linecache.cache else ""

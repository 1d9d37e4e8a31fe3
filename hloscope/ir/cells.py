"""The cells of a notebook. Python names each by a hash of its text, and people know it as `In[3]`."""

import linecache
import re
import sys
from collections.abc import Mapping
from typing import Any

LABEL = re.compile(r"In\[\d{1,9}\]")

_CELL_FILE = re.compile(r".*[/\\]ipykernel_\d+[/\\]\d+\.py|<ipython-input-[\w-]+>")
_saved: dict[str, str] = {}
"""The labels that saved sessions brought. A cell's file name holds its kernel's process id and its hash."""


def running_shell() -> Any:
    """Returns IPython's shell, or None in a process that has none."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def cell_label(file: str) -> str | None:
    """Returns the label that a cell had when it last ran, or None if the file is no cell."""
    return _running_label(file) or _saved.get(file)


def cell_labels() -> dict[str, str]:
    """Returns the label of every known cell, by its file name."""
    return {file: label for file in [*_saved, *linecache.cache] if (label := cell_label(file))}


def cell_text(file: str) -> str | None:
    """Returns the text of a cell of this kernel. It has no file, and is in Python's cache of lines."""
    return "".join(linecache.getlines(file)) if _running_label(file) else None


def magics_of(file: str) -> dict[str, str]:
    """Returns each line of a cell that IPython made of a magic, with the line as it was typed."""
    label = _running_label(file)
    history = running_shell().history_manager.input_hist_raw if label else []
    typed = history[int(label[3:-1]) :][:1] if label else []
    lines = (f"{line}\n" for cell in typed for line in cell.split("\n"))
    magics = [line for line in lines if re.match(r"\s*(?:[\w, ]+=\s*)?[%!]", line)]
    made = [line for line in linecache.getlines(file) if "get_ipython()." in line] if magics else []
    return dict(zip(made, magics, strict=True)) if len(made) == len(magics) else {}


def remember_cells(labels: Mapping[str, str]) -> None:
    """Keeps the labels of a saved session's cells. It cannot give a label to any other file."""
    _saved.update(
        (file, label)
        for file, label in labels.items()
        if _CELL_FILE.fullmatch(file) and LABEL.fullmatch(label)
    )


def _running_label(file: str) -> str | None:
    cell = shell.compile.format_code_name(file) if (shell := running_shell()) else None
    return str(cell[1]) if cell else None

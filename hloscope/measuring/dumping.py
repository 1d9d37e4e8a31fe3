"""Keeps the dump of a run small. Each compilation is dumped into its own folder, and tidied from there."""

import re
import shutil
from pathlib import Path
from typing import NamedTuple

from hloscope.formats.dump.names import PassPosition, parse_name

STAGING = "compiling-"
"""How the name of a compilation's own folder starts."""
STABLEHLO = "module.mlir"
TRACES = "traces"
"""The folder in the dump that holds them until they have been made into profiles."""

_LABEL = re.compile(r"(module_\d+(?:\..+?)??)(?:\.cl_\d+)?\.before_optimizations\.txt")
_UNREAD = re.compile(r"\.o$|ir-no-opt|\.textproto$")


class Gathered(NamedTuple):
    label: str
    """Of the module in the dump, or "" if XLA wrote nothing of it."""
    size: int
    """The bytes that XLA printed."""
    final: Path | None


def gather(staging: Path) -> Gathered:
    """Moves a compilation's files up into the dump. XLA writes three for each kernel, which become one."""
    dump, files = staging.parent, sorted(path for path in staging.iterdir() if path.is_file())
    # XLA may compile small modules of its own on the way, which get later numbers.
    label = next((found[1] for path in files if (found := _LABEL.fullmatch(path.name))), "")
    size, code, final = sum(path.stat().st_size for path in files), [], None
    if label:
        remove(dump, label)  # An earlier run may have left a module of the same number.
    for path in files if label else ():
        if path.name == STABLEHLO:
            (dump / label).mkdir()
            path.replace(dump / label / STABLEHLO)
        elif path.suffix == ".ll" and not _UNREAD.search(path.name):
            code.append(path.read_bytes())
        elif not _UNREAD.search(path.name):
            moved = path.replace(dump / path.name)
            final = moved if final is None and path.name.endswith("after_optimizations.txt") else final
    if code:
        (dump / f"{label}.ir-with-opt.ll").write_bytes(b"\n".join(code))
    shutil.rmtree(staging)
    return Gathered(label, size, final)


def remove(dump: Path, label: str, *, keeps_ends: bool = False) -> None:
    """Removes a module, or all of it but its input, its compiled form and its memory plan."""
    for path in list(dump.glob(f"{label.partition('.')[0]}.*")):
        role = name.role if (name := parse_name(path.name)) and path.is_file() else None
        is_end = role.stage != "pass" if isinstance(role, PassPosition) else role == "buffer-assignment"
        if not (keeps_ends and is_end):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

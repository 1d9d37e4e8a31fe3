"""Picks out the few files of a crowded dump that a first screen needs."""

import os
from collections.abc import Collection

from hloscope.formats.dump.measured import RUN_FILE
from hloscope.formats.dump.names import parse_name

_CROWDED = 1_000
_FINAL = "after_optimizations.txt"


def names_at_a_glance(folder: str) -> Collection[str] | None:
    """Each compilation's last file, and every file of the largest module. None where all can be listed."""
    try:
        names = os.listdir(folder)  # noqa: PTH208
        finals = [name for name in names if name.endswith(_FINAL) and name.startswith("module_")]
        if len(names) < _CROWDED or not finals or RUN_FILE in names:
            return None
        largest = parse_name(max(finals, key=lambda name: os.path.getsize(f"{folder}/{name}")))  # noqa: PTH202
    except OSError:
        return None
    if largest is None:
        return None
    finished, own = {name.partition(".")[0] for name in finals}, f".{largest.module}."
    finished.discard(f"module_{largest.origin.module_id:04}")  # Some of its files may lack its name.
    return {*finals, *(name for name in names if own in name or name.partition(".")[0] not in finished)}

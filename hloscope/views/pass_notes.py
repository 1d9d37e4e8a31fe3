"""A sentence or two on each common pass of XLA, from `pass_notes.toml`."""

import functools
import tomllib
from pathlib import Path

from hloscope.ir.timeline import plain_name


def explain_pass(name: str) -> str:
    """Empty for a pass that we do not know."""
    return _notes().get(plain_name(name), "")


@functools.cache
def _notes() -> dict[str, str]:
    notes = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {plain_name(name): note for names, note in notes.items() for name in names.split()}

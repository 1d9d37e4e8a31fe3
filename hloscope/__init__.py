"""See what XLA does to a JAX program, change it, and prove the change.

>>> trial = hloscope.tune(lambda a, b, v: a @ b @ v, a, b, v)
>>> trial.speedup, trial.function(a, b, v)
"""

import importlib

TYPE_CHECKING = False  # Importing `typing` would cost more than the rest of this file.
if TYPE_CHECKING:
    from hloscope.changes.donate import Donate
    from hloscope.changes.edit import Edit
    from hloscope.changes.options import Options
    from hloscope.changes.recipe import Recipe
    from hloscope.changes.remat import CheckpointScan, Chunk, Recompute, Schedule
    from hloscope.changes.rewrite import Rewrite
    from hloscope.changes.roll import Roll
    from hloscope.compare.diff import diff
    from hloscope.frontends.widget import show
    from hloscope.session import capture, load, tune

__all__ = [
    "CheckpointScan",
    "Chunk",
    "Donate",
    "Edit",
    "Options",
    "Recipe",
    "Recompute",
    "Rewrite",
    "Roll",
    "Schedule",
    "capture",
    "diff",
    "load",
    "show",
    "tune",
]

_HOMES = {
    "CheckpointScan": "changes.remat",
    "Chunk": "changes.remat",
    "Donate": "changes.donate",
    "Edit": "changes.edit",
    "Options": "changes.options",
    "Recipe": "changes.recipe",
    "Recompute": "changes.remat",
    "Rewrite": "changes.rewrite",
    "Roll": "changes.roll",
    "Schedule": "changes.remat",
    "capture": "session",
    "diff": "compare.diff",
    "load": "session",
    "show": "frontends.widget",
    "tune": "session",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'hloscope' has no attribute {name!r}")
    return getattr(importlib.import_module(f"hloscope.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

"""Keeps Python's cycle collector away from work that builds a large graph."""

import contextlib
import gc
from collections.abc import Iterator

_MANY_OBJECTS = 50_000


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Such work makes a great many objects, and frees few. Tracing them would take a third of its time.

    Where threads overlap, the one that found the collector running starts it again.
    """
    was_enabled = gc.isenabled()
    if was_enabled:
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            if gc.get_count()[0] > _MANY_OBJECTS and not gc.get_freeze_count():
                gc.freeze()  # With `unfreeze`, this moves them to the oldest generation untraced.
                gc.unfreeze()
            gc.enable()

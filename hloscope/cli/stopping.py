"""`hloscope run --stop-at-nan`: stops a script at the first step that is not finite.

A step is a call of a jitted function that is not one of JAX's own. Its arguments, and a session with the
cause, are kept in the dump.
"""

import sys
import threading
from collections import Counter
from pathlib import Path
from typing import Any

from hloscope.cli.progress import progress_line
from hloscope.errors import HloscopeError
from hloscope.escaping import printable

ARGUMENTS, SESSION = "stopped/arguments.npz", "stopped/session.hloscope"


class NotFinite(BaseException):
    """No `Exception`, so that the script does not catch it."""


class Inspector:
    def __init__(self) -> None:
        self._calls = Counter[str]()

    def __call__(self, jitted: Any, args: Any, kwargs: Any, results: Any) -> None:
        import jax

        from hloscope.backends.arrays import is_finite, is_float, to_host

        if not _is_step(jitted) or threading.current_thread() is not threading.main_thread():
            return
        self._calls[name := getattr(jitted, "__name__", "a jitted function")] += 1
        leaves = [each for each in jax.tree.leaves(results) if isinstance(each, jax.Array)]
        with jax.transfer_guard("allow"):
            if not all(is_finite(to_host(each)).all() for each in leaves if is_float(each.dtype)):
                raise NotFinite(f"call {self._calls[name]:,} of {name}", jitted, args, kwargs)


def explain(stop: NotFinite, directory: Path) -> None:
    step, jitted, args, kwargs = stop.args
    _note(f"Stopped after {step}, whose outputs are not all finite.")
    try:
        _explain(directory, jitted, args, kwargs)
    except HloscopeError as error:
        _note(f"Its cause could not be found: {error}")


def _is_step(jitted: Any) -> bool:
    function = getattr(jitted, "__wrapped__", None)
    return function is not None and not str(getattr(function, "__module__", "")).startswith("jax.")


def _explain(directory: Path, jitted: Any, args: Any, kwargs: Any) -> None:
    import numpy as np

    from hloscope.backends.arrays import to_host
    from hloscope.programs.function import FunctionProgram
    from hloscope.session import capture

    (directory / ARGUMENTS).parent.mkdir(exist_ok=True)
    program = FunctionProgram(jitted, args, kwargs)
    with program.settings():
        arrays: Any = dict(zip(program.argument_names(), map(to_host, program.arguments()), strict=True))
    np.savez(directory / ARGUMENTS, **arrays)
    _note(f"Its arguments are in {directory / ARGUMENTS}")
    with progress_line() as progress:
        progress("Compiling the step", None)
        session = capture(jitted, *args, **kwargs)
        found = session.find_nan(progress=progress)
        session.save(directory / SESSION, progress=progress)
    _note(f"\n{found!r}\n" if found else "Run again, without its effects, the step gives finite outputs.")


def _note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)

"""Confines the damage when a release of jax changes something that it never promised to keep.

hloscope uses a public route wherever there is one, and never replaces a function of JAX's. What has to stay
private is imported and called inside `relying_on`, by keyword where the function allows it:

    with relying_on("jax._src.pjit._cpp_pjit", to="change a function that is already jitted"):
        from jax._src.pjit import _cpp_pjit

        return _cpp_pjit(fun=function, jit_info=settings)

If that breaks, only the feature that is named in `to` is lost, and the error blames the version of jax.
Each name that is given to `relying_on` has an entry in `tests/compat/dependencies.py`.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from hloscope.errors import HloscopeError, IncompatibleJax

OLDEST_TESTED, NEWEST_TESTED = "0.10.2", "0.12.2"
TESTED = f"This hloscope was tested with jax {OLDEST_TESTED} to {NEWEST_TESTED}."


@contextlib.contextmanager
def relying_on(
    name: str, *, to: str, expected: type[Exception] | tuple[type[Exception], ...] = ()
) -> Iterator[None]:
    """Turns an error in the block into `IncompatibleJax`, unless it is of an `expected` type.

    Keep the user's code out of the block, or its errors would be blamed on jax. `prepared` helps with that.
    """
    try:
        yield
    except (HloscopeError, MemoryError):
        raise
    except expected:
        raise
    except Exception as error:
        raise incompatible(name, to, f"{type(error).__name__}: {error}") from None


def prepared(function: Callable[..., Any], **keywords: Any) -> Callable[[], Any]:
    """Returns the call of `function` with these keywords, to be made later. Raises now if they do not fit."""
    import inspect  # The readers import this module, and the terminal UI starts sooner without `inspect`.

    inspect.signature(function).bind(**keywords)
    return functools.partial(function, **keywords)


def incompatible(name: str, purpose: str, cause: str) -> IncompatibleJax:
    """Returns the error for a `name` that failed with `cause`, and so kept hloscope from its `purpose`."""
    # An ImportError ends with a path, and jaxlib's TypeError goes on to list every overload.
    cause = cause.partition("\n")[0].partition(" (/")[0]
    return IncompatibleJax(
        f"hloscope cannot {purpose} with jax {_installed_version()}, where {name} is missing or has changed "
        f"({cause:.200}). {TESTED} Install such a jax, or a newer hloscope."
    )


def _installed_version() -> str:
    import importlib.metadata

    if "jax" in sys.modules:
        return str(sys.modules["jax"].__version__)
    try:
        return importlib.metadata.version("jax")
    except importlib.metadata.PackageNotFoundError:
        return "(not installed)"

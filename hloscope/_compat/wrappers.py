"""`equinox.filter_jit` and `flax.nnx.jit`, which split their arguments and then call a `jax.jit`.

Another `jit` around one would refuse Equinox's other leaves, and silently drop NNX's updates of its modules.
"""

import functools
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from hloscope._compat.jitting import is_jitted, restage

_LIBRARIES = ("equinox.", "flax.nnx.")


class _Reached(BaseException):
    """No `Exception`, since the libraries catch those to reword them."""


def is_wrapper(function: Any) -> bool:
    kind = type(function)
    is_theirs = kind.__module__.startswith(_LIBRARIES) and "Jit" in kind.__name__
    return is_theirs and any(map(is_jitted, vars(function).values()))


def inner_jit(wrapper: Any) -> Any:
    """In a form that can be traced outside the wrapper."""
    return traceable(next(filter(is_jitted, vars(wrapper).values())))


def traceable(inner: Any) -> Any:
    """Returns a jitted function in a form that can be traced outside any wrapper that it belongs to."""
    if not hasattr(inner.__wrapped__, "ctxtag"):
        return inner

    def in_context(function: Any) -> Any:
        @functools.wraps(function, updated=())
        def call(*args: Any, **kwargs: Any) -> Any:
            with sys.modules["flax.nnx"].update_context(function.ctxtag):
                return function(*args, **kwargs)

        return call

    return restage(inner, in_context, {})


def with_inner(wrapper: Any, replacement: Any) -> Any:
    """A copy that calls `replacement` in place of its `jax.jit`."""
    copy = object.__new__(type(wrapper))
    vars(copy).update(
        {key: replacement if is_jitted(value) else value for key, value in vars(wrapper).items()}
    )
    return copy


def inner_arguments(wrapper: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, Any]:
    """What it gives its `jax.jit`. Nothing is run."""

    def stop(*args: Any, **kwargs: Any) -> NoReturn:
        raise _Reached(args, kwargs)

    try:
        with_inner(wrapper, stop)(*args, **kwargs)
    except _Reached as reached:
        return reached.args[0], reached.args[1]
    raise TypeError("it returned without calling its jax.jit")

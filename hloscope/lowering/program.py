"""A function with its arguments, lowered."""

import contextlib
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import jax
from jax.stages import Compiled, Lowered, Traced

from hloscope._compat import jitting, wrappers
from hloscope.errors import HloscopeError, IncompatibleJax
from hloscope.ir.source import Source, own_line


@dataclass(frozen=True, slots=True)
class Program:
    function: Callable[..., Any] | None
    """Jitted or pmapped. None if the user had lowered it already."""
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    lowered: Lowered
    leaves: list[Any] | IncompatibleJax
    """The arguments that are not static, flattened. A `ShapeDtypeStruct` stands for one with no value.

    Where this jax does not tell which arguments are static, the program can be viewed, and not run.
    """
    mesh: Any
    x64: bool
    wrapper: Callable[..., Any] | None = None
    """A library's own `jit` around `function`, which is what the user calls."""

    @property
    def outermost(self) -> Callable[..., Any] | None:
        return self.function if self.wrapper is None else self.wrapper

    def settings(self) -> AbstractContextManager[Any]:
        """Restores what was in force at capture. A front end runs its trials later, in another thread."""
        stack = contextlib.ExitStack()
        stack.enter_context(jax.enable_x64(self.x64))
        if not self.mesh.empty:
            stack.enter_context(jax.set_mesh(self.mesh))
        return stack


def lower_program(function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Program:
    with contextlib.suppress(IncompatibleJax):  # Capture needs this test only to catch a mistake.
        if not jitting.is_eager():
            raise HloscopeError(
                "hloscope was called inside jit, grad or vmap. Call it outside, with the whole function."
            )
    if isinstance(function, Compiled):
        raise HloscopeError(
            "This function is compiled already. Pass the function itself, or its `.lower(...)`."
        )
    wrapper = function if wrappers.is_wrapper(function) else None
    if isinstance(function, Lowered | Traced):
        staged, lowered = None, function.lower() if isinstance(function, Traced) else function
    elif callable(function):
        staged, args, kwargs, lowered = _lower(function, args, kwargs)
    else:
        raise HloscopeError(
            f"Expected a function, and got a {type(function).__name__}. For a path, use hloscope.load."
        )
    leaves: list[Any] | IncompatibleJax
    try:
        leaves = _safe_from_donation(_leaves_for(staged, lowered, args, kwargs), lowered)
    except IncompatibleJax as error:
        leaves = error
    x64 = jax.config.jax_enable_x64  # type: ignore[attr-defined]
    return Program(staged, args, kwargs, lowered, leaves, jax.sharding.get_mesh(), x64, wrapper)


def split_static(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[tuple[Any, ...], Sequence[Any], Mapping[str, Any]]:
    """Returns the static arguments as a key, then the others as a compiled function takes them."""
    numbers, names, _ = jitting.settings_of(function)
    positions = {number + len(args) if number < 0 else number for number in numbers}
    static = [(n, args[n]) for n in sorted(positions) if n < len(args)]
    return (
        (*static, *((name, kwargs[name]) for name in names if name in kwargs)),
        [arg for number, arg in enumerate(args) if number not in positions],
        {name: value for name, value in kwargs.items() if name not in names},
    )


def _lower(function: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Any, Any, Any, Lowered]:
    """Returns the jitted function, the arguments that it gets, and its lowering."""
    try:
        if wrappers.is_wrapper(function):
            staged = wrappers.inner_jit(function)
            args, kwargs = wrappers.inner_arguments(function, args, kwargs)
        else:
            staged = jitting.staged(function)
        return staged, args, kwargs, staged.lower(*args, **kwargs)
    except HloscopeError:
        raise
    except Exception as error:
        frames = reversed(traceback.extract_tb(error.__traceback__))
        source = own_line([Source(frame.filename, frame.lineno or 0) for frame in frames])
        place = f" at {source}" if source and "site-packages" not in source.file else ""
        name = getattr(function, "__name__", "The function")
        raise HloscopeError(
            f"{name} does not trace{place}: {type(error).__name__}: {str(error).strip()}\n"
            "It has to run under jax.jit. Mark other arguments than arrays with static_argnums, "
            "or pass your library's own jit of it, such as equinox.filter_jit(f)."
        ) from error


def _safe_from_donation(leaves: list[Any], lowered: Lowered) -> list[Any]:
    """Copies the arguments that the user may go on to donate, since the session must outlive that."""
    return [
        leaf.copy() if info.donated and isinstance(leaf, jax.Array) and not leaf.is_deleted() else leaf
        for leaf, info in zip(leaves, jax.tree.leaves(lowered.args_info), strict=True)
    ]


def _leaves_for(function: Any, lowered: Lowered, args: Any, kwargs: Any) -> list[Any]:
    """Returns the flat arguments that are not static. `function` is None if the user had lowered it."""
    if function is not None:
        positional, named = lowered.args_info
        has_static = (len(positional), len(named)) != (len(args), len(kwargs))
        return jax.tree.leaves(split_static(function, args, kwargs)[1:] if has_static else (args, kwargs))
    wanted = [jax.ShapeDtypeStruct(info.shape, info.dtype) for info in jax.tree.leaves(lowered.args_info)]
    leaves = jax.tree.leaves((args, kwargs))
    if leaves and [jax.numpy.shape(leaf) for leaf in leaves] != [struct.shape for struct in wanted]:
        raise HloscopeError(
            "The function was lowered for other arguments. Leave out the static ones, or give none."
        )
    return leaves or wanted

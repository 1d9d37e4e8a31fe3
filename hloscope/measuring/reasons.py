"""Says why a function was compiled again."""

import inspect
import reprlib
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hloscope._compat.stages import Compiling

_MAX_DEPTH = 8


@dataclass(frozen=True, slots=True)
class Inputs:
    """All that JAX is known to compile a function anew for."""

    arrays: Mapping[str, str]
    static: Mapping[str, Any]
    shardings: Sequence[Any]
    function: Callable[[], object] | None
    """A weak reference to the Python function, where that is known."""
    is_transformed: bool = False
    """Whether it was called under `grad` or `vmap`, which give it arguments of their own."""


def inputs_of(compiling: Compiling) -> Inputs:
    call = compiling.call
    if call is None or call.function is None:
        return Inputs(compiling.arguments, {}, compiling.shardings, None, call is not None)
    try:
        parameters = inspect.signature(call.function, follow_wrapped=False).parameters.values()
        names = dict(enumerate(each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD))
    except (TypeError, ValueError):
        names = {}
    static = {
        key if isinstance(key, str) else names.get(key, f"argument {key}"): value
        for key, value in call.static.items()
    }
    return Inputs(compiling.arguments, static, compiling.shardings, _weakly(call.function))


def reason_for(new: Inputs, earlier: Sequence[Inputs]) -> str:
    """Compares the inputs with the nearest of the earlier ones. Returns "" if there are none."""
    if not earlier:
        return ""
    if not any(old.is_transformed == new.is_transformed for old in earlier):
        return "it was called both alone and under a transformation, such as `grad` or `vmap`"
    if new.is_transformed and all(len(old.arrays) != len(new.arrays) for old in earlier):
        return "a transformation made another program of it, as `grad` does for the backward pass"
    first, *rest = min((list(_differences(old, new)) for old in reversed(earlier)), key=len) or [
        _same(new, earlier)
    ]
    return f"{first}, and {len(rest):,} more differ" if rest else first


def _weakly(function: object) -> Callable[[], object] | None:
    try:
        return weakref.ref(function)
    except TypeError:
        return None


def _differences(old: Inputs, new: Inputs) -> Iterator[str]:
    static = [
        found for name, value in new.static.items() if (found := _changed(old.static.get(name), value, name))
    ]
    if len(old.arrays) != len(new.arrays):
        yield f"it got {len(new.arrays):,} arrays, not {len(old.arrays):,}"
    else:
        pairs = zip(old.arrays.values(), new.arrays.items(), strict=True)
        yield from (f"{name} was {kind}, not {was}" for was, (name, kind) in pairs if kind != was)
    yield from static


def _same(new: Inputs, earlier: Sequence[Inputs]) -> str:
    alike = [old for old in earlier if not any(_differences(old, new))]
    if new.function is not None and all(
        old.function and old.function() is not new.function() for old in alike
    ):
        return "it was a new function object, as when it is defined inside a loop"
    if all(old.shardings != new.shardings for old in alike):
        return "an argument had another sharding, or had been placed on a device"
    return "its arguments had the same types, so their structure, the function or a setting had changed"


def _changed(old: Any, new: Any, name: str, depth: int = 0) -> str:
    """Libraries pack all that is static into nested tuples, of which one item differs."""
    try:
        if old is new or old == new:
            return ""
        if isinstance(old, tuple) and isinstance(new, tuple) and len(old) == len(new) and depth < _MAX_DEPTH:
            inner = (
                _changed(*pair, f"a value in {name}" if not depth else name, depth + 1)
                for pair in zip(old, new, strict=True)
            )
            return next(filter(None, inner), "")
    except Exception:  # Comparing them runs the script's own code.
        return ""
    was, now = reprlib.repr(old), reprlib.repr(new)
    return f"{name}, which is static, was " + (f"{now}, not {was}" if now != was else "another object")

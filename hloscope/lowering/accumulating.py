"""A function that makes several changes of one kind to another, all in one trace."""

import functools
from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

from hloscope._compat import jitting, wrappers
from hloscope.changes.change import Change, Function

_Kind = TypeVar("_Kind", bound=Change)


class Accumulating(ABC, Generic[_Kind]):
    """Holds the user's function and its changes. A further change joins those, and does not wrap them."""

    _function: Function
    _changes: tuple[_Kind, ...]

    def __init__(self, function: Function, change: _Kind) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function._function if isinstance(function, type(self)) else function
        self._changes = (*function._changes, change) if isinstance(function, type(self)) else (change,)

    @classmethod
    def add(cls, function: Any, change: _Kind) -> Function:
        """Returns the function with one more such change, jitted as it was."""
        if wrappers.is_wrapper(function):
            return wrappers.with_inner(function, cls.add(wrappers.inner_jit(function), change))  # type: ignore[no-any-return]
        return jitting.restage(function, lambda inner: cls(inner, change), {})  # type: ignore[no-any-return]

    @abstractmethod
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...

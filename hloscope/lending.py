"""Gives the functions that exist in this process other code for a while, so that no module is run again."""

import contextlib
import gc
import threading
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType

LOCK = threading.RLock()
"""Hold it while reading a function's code too, which another thread's loan may have replaced."""


def live_functions() -> Iterator[FunctionType]:
    """Yields every Python function. One that is made later takes its code from the function around it."""
    return (each for each in gc.get_objects() if type(each) is FunctionType)


@contextlib.contextmanager
def lent(loans: Iterable[tuple[FunctionType, CodeType]]) -> Iterator[None]:
    """Gives each function other code inside the block. That code must close over the same variables."""
    with LOCK, contextlib.ExitStack() as stack:
        for function, code in loans:
            stack.callback(setattr, function, "__code__", function.__code__)
            function.__code__ = code
        yield


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """Yields the code, and that of every function and class within it."""
    yield code
    for each in code.co_consts:
        yield from codes_in(each) if isinstance(each, CodeType) else ()


def with_constant(code: CodeType, marker: str, value: object) -> CodeType:
    """Puts an object in the place of a string. Lent code reaches it so, and the module gains no name."""

    def replaced(constant: object) -> object:
        if isinstance(constant, CodeType):
            return with_constant(constant, marker, value)
        return value if isinstance(constant, str) and constant == marker else constant

    return code.replace(co_consts=tuple(map(replaced, code.co_consts)))

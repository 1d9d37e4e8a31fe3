"""Gives functions other code for a while, which hands the bodies of some of their loops to a handler."""

import ast
import contextlib
import dis
import linecache
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import CodeType, FunctionType
from typing import Any

from hloscope import lending
from hloscope.formats.python_loops import loops_in
from hloscope.rolling.items import Call, CannotRoll
from hloscope.rolling.loops import Body
from hloscope.rolling.syntax import HOOK, hooked

Site = tuple[str, str]
"""The qualified name of a function, and the header of a loop in it."""
Handler = Callable[[Site, Body, Iterable[Any] | None], list[Any]]
"""It gets no items where the body is the whole loop."""


class _Hook:
    """What the new code calls in the place of a loop."""

    def __init__(self, sites: Sequence[Site], handler: Handler) -> None:
        self._sites, self._handler = sites, handler
        self.thread: int | None = threading.get_ident()

    def is_on(self) -> bool:
        """Another thread may call the function meanwhile, and a closure may outlive the trace."""
        return threading.get_ident() == self.thread

    def run(
        self, number: int, items: Any, body: Any, lookups: Any, assigned: Any = (), read_first: Any = ()
    ) -> list[Any]:
        if not self.is_on():
            return list(map(body, items))
        return self._handler(self._sites[number], Body(body, lookups, assigned, read_first), items)

    def put_off(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if function in (zip, enumerate, reversed):
            return Call(function, args, kwargs)
        return function(*(iter(each) if isinstance(each, Call) else each for each in args), **kwargs)


@contextlib.contextmanager
def intercepting(sites: Sequence[Site], handler: Handler) -> Iterator[dict[Site, str]]:
    """Calls `handler` in the place of each of these loops. Yields why it cannot for some of them."""
    hook, obstacles = _Hook(sites, handler), dict[Site, str]()
    try:
        with lending.lent(_loans(sites, hook, obstacles)):
            yield obstacles
    finally:
        hook.thread = None


def _loans(
    sites: Sequence[Site], hook: _Hook, obstacles: dict[Site, str]
) -> Iterator[tuple[FunctionType, CodeType]]:
    holders = {name for function, _ in sites for name in _enclosing(function)}
    compiled: dict[str, dict[tuple[str, int], tuple[CodeType, CodeType]]] = {}
    for function in lending.live_functions():
        if (code := function.__code__).co_qualname not in holders:
            continue
        if not any(_may_hold(code, *site) for site in sites):  # To read a file takes far longer.
            continue
        if code.co_filename not in compiled:
            text = "".join(linecache.getlines(code.co_filename, function.__globals__))
            compiled[code.co_filename] = _compiled(text, code.co_filename, sites, obstacles)
        old, new = compiled[code.co_filename].get((code.co_qualname, code.co_firstlineno), (None, None))
        if old and new and _outline(old) == _outline(code):
            yield function, lending.with_constant(new, HOOK, hook)


def _enclosing(function: str) -> Iterator[str]:
    while function:
        yield function
        function = function.rpartition(".<locals>.")[0]


def _may_hold(code: CodeType, function: str, header: str) -> bool:
    """Says whether the code has a function of that name, and the first variable of that loop."""
    inner = _functions(code).values()
    variables = {name for each in inner for name in (*each.co_varnames, *each.co_cellvars, *each.co_freevars)}
    is_named = any(each.co_qualname == function for each in inner)
    return is_named and variables.issuperset(re.findall(r"\w+", header)[1:2])


def _compiled(
    text: str, file: str, sites: Sequence[Site], obstacles: dict[Site, str]
) -> dict[tuple[str, int], tuple[CodeType, CodeType]]:
    """Returns the code of each function of a file, by its name and line, as it is and as it is to be."""
    try:
        tree = ast.parse(text)
        old = _functions(compile(tree, file, "exec", dont_inherit=True))
        wanted = [each for each in loops_in(tree) if (each.function, each.header) in sites]
        numbers = {each.node: sites.index((each.function, each.header)) for each in wanted}
        changed = ast.fix_missing_locations(_Rewriter(numbers, sites, obstacles).visit(tree))
        new = _functions(compile(changed, file, "exec", dont_inherit=True))
    except SyntaxError:
        return {}
    return {key: (code, new[key]) for key, code in old.items() if key in new and wanted}


def _functions(code: CodeType) -> dict[tuple[str, int], CodeType]:
    return {(each.co_qualname, each.co_firstlineno): each for each in lending.codes_in(code)}


def _outline(code: CodeType) -> object:
    """Returns what tells whether a file was edited after it was imported."""
    constants = [_outline(each) if isinstance(each, CodeType) else repr(each) for each in code.co_consts]
    # Python compiles `np.f(x)` to other bytecode in a cell that does not import `np` itself.
    operators = [
        argument
        for op, argument in zip(code.co_code[::2], code.co_code[1::2], strict=True)
        if op == dis.opmap["BINARY_OP"]
    ]
    return code.co_names, code.co_varnames, code.co_freevars, constants, operators


class _Rewriter(ast.NodeTransformer):
    def __init__(self, numbers: Mapping[Any, int], sites: Sequence[Site], obstacles: dict[Site, str]) -> None:
        self._numbers, self._sites, self._obstacles = numbers, sites, obstacles

    def visit(self, node: ast.AST) -> Any:
        self.generic_visit(node)
        if (number := self._numbers.get(node)) is None:
            return node
        try:
            return hooked(node, number)
        except CannotRoll as obstacle:
            self._obstacles[self._sites[number]] = str(obstacle)
            return node

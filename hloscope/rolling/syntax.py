"""Rewrites a Python loop so that it hands its body to a hook. The lines keep their numbers.

The loop `for n in range(8): total += xs[n]` becomes:

    if HOOK.is_on():
        def body(item, found=None):
            nonlocal n, total
            for n in (item,): total += found[0] if found else xs[n]
        HOOK.run(0, range(8), body, lambda item: [(xs[n],) for n in (item,)][0], ("n", "total"), ("total",))
    else:
        for n in range(8): total += xs[n]
"""

import ast
import copy
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from hloscope.rolling.items import CannotRoll

HOOK = "<hloscope's hook>"
"""The new code has this constant wherever the hook is to be."""

_SCOPES = (
    ast.Lambda,
    ast.FunctionDef,
    ast.ClassDef,
    ast.ListComp,
    ast.SetComp,
    ast.DictComp,
    ast.GeneratorExp,
)
_ON_THE_HOST = ("np", "numpy", "math", "float", "int", "str", "len", "slice")
_OBSTACLES: Mapping[type, str] = {
    ast.Return: "return",
    ast.Yield: "yield",
    ast.YieldFrom: "yield",
    ast.Delete: "del",
    ast.NamedExpr: ":=",
}


def hooked(loop: Any, number: int) -> Any:
    """Returns what is to stand in the loop's place. Raises `CannotRoll` if its body cannot be a function."""
    loop = _WithoutAnnotations().visit(loop)
    if isinstance(loop, ast.While | ast.For) and (isinstance(loop, ast.While) or _has_break(loop)):
        return _whole(loop, number)
    if isinstance(loop, ast.For):
        return _statement(loop, number)
    return _dictionary(loop, number) if isinstance(loop, ast.DictComp) else _expression(loop, number)


class _WithoutAnnotations(ast.NodeTransformer):
    """The body's names become `nonlocal`, and Python lets no such name be annotated."""

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.AnnAssign):
            return ast.copy_location(
                ast.Assign([node.target], node.value) if node.value else ast.Pass(), node
            )
        return node if isinstance(node, ast.ClassDef) else self.generic_visit(node)


def _statement(loop: ast.For, number: int) -> Any:
    _require_plain(loop.body)
    names = [*_names(loop.target), *(name for each in loop.body for name in _names(each))]
    assigned = tuple(dict.fromkeys(name for name, is_stored in names if is_stored))
    read_first = tuple(name for name in assigned if not next(s for other, s in names if other == name))
    new = _parsed(
        loop,
        f"if {HOOK!r}.is_on():\n"
        "  def loop_body_(item_, found_=None):\n"
        f"    nonlocal {', '.join(assigned)}\n"
        "    for _ in (item_,): pass\n"
        f"  {HOOK!r}.run({number}, None, loop_body_, None, {assigned!r}, {read_first!r})",
    )
    once, call, inner = new.body[0].body[1], new.body[1].value, copy.deepcopy(loop)
    lookups = _Lookups(inner.target, inner.body)
    once.target, once.body = inner.target, list(map(lookups.visit, inner.body))
    call.args[1], call.args[3] = _put_off(inner.iter), lookups.function()
    new.body += inner.orelse
    new.orelse = [loop]
    return new


def _whole(loop: ast.While | ast.For, number: int) -> Any:
    """Only Python can tell how many trips such a loop has. So all of it is the body, which gets no item."""
    _require_plain([loop])
    assigned = tuple(dict.fromkeys(name for name, is_stored in _names(loop) if is_stored))
    new = _parsed(
        loop,
        f"if {HOOK!r}.is_on():\n"
        f"  def loop_body_(item_): {'nonlocal ' + ', '.join(assigned) if assigned else 'pass'}\n"
        f"  {HOOK!r}.run({number}, None, loop_body_, None, {assigned!r})",
    )
    new.body[0].body.append(copy.deepcopy(loop))
    new.orelse = [loop]
    return new


def _has_break(loop: ast.For) -> bool:
    return any(isinstance(each, ast.Break) for each in ast.walk(loop))


def _expression(loop: ast.ListComp | ast.GeneratorExp, number: int) -> Any:
    _require_plain([loop.elt])
    clause, *others = loop.generators
    if others or clause.ifs:
        target, item = _variables(loop.generators, loop.elt)
        clause = ast.comprehension(target, ast.ListComp(item, loop.generators), [], 0)
    lookups, call = _Lookups(clause.target, [loop.elt]), _parsed(loop, f"{HOOK!r}.run({number})").value
    body = _of_an_item(clause.target, lookups.visit(loop.elt))
    call.args += [_put_off(clause.iter), body, lookups.function()]
    return (
        ast.Call(ast.Attribute(call, "__iter__", ast.Load()), [], [])
        if isinstance(loop, ast.GeneratorExp)
        else call
    )


def _dictionary(loop: ast.DictComp, number: int) -> Any:
    """Python makes the keys, and the values are a list comprehension."""
    target, item = _variables(loop.generators, loop.value)
    text = "(lambda rows_: dict(zip([e for e, _ in rows_], [0 for _ in [e for _, e in rows_]])))()"
    call = _parsed(loop, text).value
    call.args = [ast.ListComp(ast.Tuple([loop.key, item], ast.Load()), loop.generators)]
    columns = call.func.body.args[0].args
    columns[1].elt, columns[1].generators[0].target = loop.value, target
    columns[1] = _expression(columns[1], number)
    return call


def _variables(clauses: Iterable[ast.comprehension], body: ast.expr) -> tuple[ast.Tuple, ast.Tuple]:
    """Returns the variables of a comprehension that its body reads, as a target and as a value."""
    own = {name for each in clauses for name, _ in _names(each.target)}
    names = sorted(own.intersection(name for name, _ in _names(body)))
    target, value = (
        ast.Tuple([ast.Name(each, use) for each in names], use) for use in (ast.Store(), ast.Load())
    )
    return target, value


class _Lookups(ast.NodeTransformer):
    """Takes out the expressions that need the loop's item and nothing that the loop changes."""

    def __init__(self, target: ast.expr, body: Collection[ast.AST]) -> None:
        self._target, self._own, self._found = target, {name for name, _ in _names(target)}, list[ast.expr]()
        self._changed = {name for each in body for name, is_stored in _names(each) if is_stored}
        for node in (node for each in body for node in ast.walk(each)):
            if isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store):
                self._changed.add(_root(node))
            elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):  # As in `xs.append(x)`.
                self._changed.add(_root(node.value.func))

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, _SCOPES):
            return node
        names = {name for name, _ in _names(node)}
        calls = (each for each in ast.walk(node) if isinstance(each, ast.Call))
        if (
            isinstance(node, ast.Subscript | ast.Call)
            and names & self._own
            and not names & self._changed
            and all(_root(each.func) in _ON_THE_HOST for each in calls)
        ):
            self._found.append(copy.deepcopy(node))
            choice = _parsed(node, f"found_[{len(self._found) - 1}] if found_ else None").value
            choice.orelse = node
            return choice
        return self.generic_visit(node)

    def function(self) -> Any:
        return (
            _of_an_item(self._target, ast.Tuple(self._found, ast.Load()))
            if self._found
            else ast.Constant(None)
        )


def _of_an_item(target: ast.expr, value: ast.expr) -> Any:
    function = _parsed(target, "lambda item_, found_=None: [None for _ in (item_,)][0]").value
    function.body.value.elt, function.body.value.generators[0].target = value, target
    return function


def _root(node: ast.AST) -> str:
    """Returns the `a` of `a.b[c]`."""
    return _root(node.value) if isinstance(node, ast.Subscript | ast.Attribute) else getattr(node, "id", "")


def _put_off(items: ast.expr) -> ast.expr:
    if not isinstance(items, ast.Call) or getattr(items.func, "id", "") not in (
        "zip",
        "enumerate",
        "reversed",
    ):
        return items
    call = _parsed(items, f"{HOOK!r}.put_off()").value
    call.args, call.keywords = [items.func, *map(_put_off, items.args)], items.keywords
    return call  # type: ignore[no-any-return]


def _parsed(place: ast.AST, text: str) -> Any:
    statement = ast.parse(text).body[0]
    for node in ast.walk(statement):
        ast.copy_location(node, place)
    return statement


def _require_plain(body: Iterable[ast.AST]) -> None:
    """Raises for what would mean something else in a function of its own."""
    for node in body:
        if word := _OBSTACLES.get(type(node)):
            raise CannotRoll(f"its body has a `{word}`")
        if isinstance(node, ast.Name) and node.id in ("super", "locals"):
            raise CannotRoll(f"its body calls `{node.id}`")
        if not isinstance(node, ast.FunctionDef | ast.Lambda | ast.ClassDef):
            _require_plain(ast.iter_child_nodes(node))


def _names(node: ast.AST, is_nested: bool = False) -> Iterator[tuple[str, bool]]:
    """Yields each name in the order in which it is used, and whether that use assigns it."""
    if isinstance(node, ast.Name):
        yield node.id, isinstance(node.ctx, ast.Store) and not is_nested
    elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        yield node.target.id, False
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
        children.reverse()
    elif isinstance(node, ast.For):
        children.insert(0, node.iter)
    for child in children:
        yield from _names(child, is_nested or isinstance(node, _SCOPES))
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        yield node.name, not is_nested

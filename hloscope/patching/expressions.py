"""An expression of the user's, with the value that it had while the function was traced."""

import ast
import bisect
import dataclasses
import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

from hloscope.patching.files import PythonFile, Span, Unwritable
from hloscope.patching.running import Recording
from hloscope.patching.scopes import Scopes, scopes_of

UNKNOWN: Any = object()
"""The value of an expression that was not evaluated."""


@dataclass(frozen=True, eq=False)
class Inlining:
    """A call of one of the user's functions, whose body is read as if it stood at the call."""

    function: ast.FunctionDef | ast.Lambda
    arguments: Mapping[str, "Expr"]


@dataclass(frozen=True, eq=False)
class Expr:
    recording: Recording
    node: ast.expr
    time: int
    value: Any
    inlining: Inlining | None = None

    def __repr__(self) -> str:
        return f"<{self.text}>"

    @property
    def file(self) -> PythonFile:
        return self.recording.file

    @property
    def scopes(self) -> Scopes:
        return scopes_of(self.file)

    @property
    def span(self) -> Span:
        return self.file.span(self.node)

    @property
    def text(self) -> str:
        return self.file.text_of(self.node)

    @property
    def is_array(self) -> bool:
        return is_array(self.value)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.value.shape) if self.is_array else ()

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_literal(self) -> bool:
        """Whether it has this value on every call, so that a patch may build on the value."""
        node = self.resolved.node
        new_axes = [each.value for each in ast.walk(node) if getattr(each, "attr", "") == "newaxis"]  # type: ignore[attr-defined]
        return not any(isinstance(each, ast.Name) and each not in new_axes for each in ast.walk(node))

    def has_type(self, kind: Any) -> bool:
        return self.is_array and bool(jax.numpy.issubdtype(self.value.dtype, kind))

    def unused_name(self, *names: str) -> str:
        """Returns the first of the names that would hide no variable in this function."""
        used = self.file.names_around(self.node)
        return next((each for each in names if each not in used), f"{names[-1]}_")

    def part(self, node: ast.expr) -> "Expr":
        """Returns another expression, as it was last evaluated before this one was done."""
        seen = self.recording.values.get(node, [])
        at = bisect.bisect_right(seen, self.time, key=lambda each: each[0])
        time, value = seen[at - 1] if at else (self.time, UNKNOWN)
        if isinstance(node, ast.Constant):
            value = node.value
        elif isinstance(node, ast.Slice):
            value = slice(*(each and self.part(each).value for each in (node.lower, node.upper, node.step)))
        return Expr(self.recording, node, time, value, self.inlining)

    def later(self, node: ast.expr) -> "Expr":
        """Returns another expression, as it was next evaluated."""
        seen = (time for time, _ in self.recording.values.get(node, []) if time >= self.time)
        return dataclasses.replace(self, time=next(seen, self.time)).part(node)

    def parts(self) -> Iterator["Expr"]:
        for each in ast.iter_child_nodes(self.node):
            if isinstance(node := each.value if isinstance(each, ast.keyword) else each, ast.expr):
                yield self.part(node)

    @cached_property
    def origin(self) -> "Expr | None":
        """The expression that a variable was assigned, or that a small function of the user's returned."""
        if isinstance(self.node, ast.Call):
            return self.part(self.node.func).applied(self.node, self)
        if not isinstance(self.node, ast.Name):
            return None
        name, scopes = self.node.id, self.scopes
        if (found := scopes.definition(self.node)) and found.position is None:
            value = self.part(found.value)
            return value if value.value is self.value or isinstance(value.node, ast.Constant) else None
        is_parameter = all(isinstance(each, ast.arg) for each in scopes.reaching(name, self.node))
        if self.inlining and is_parameter and scopes.owner_of(name, self.node) is self.inlining.function:
            return self.inlining.arguments.get(name)
        return None

    @property
    def resolved(self) -> "Expr":
        """The expression that made this value, seen through variables and small functions."""
        return self.origin.resolved if self.origin else self

    def applied(self, call: ast.Call, caller: "Expr") -> "Expr | None":
        """Returns what this function returned to a call with those arguments, if it has no branches."""
        if not inspect.isroutine(self.value) or not (function := self.definition()):
            return None
        *steps, last = function.body if isinstance(function.body, list) else [ast.Return(function.body)]
        is_straight = all(isinstance(each, ast.Assign | ast.AnnAssign) or _is_text(each) for each in steps)
        if not is_straight or not isinstance(last, ast.Return) or not last.value or _unpacks(call):
            return None
        names = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
        defaults = zip(reversed(names), reversed(function.args.defaults), strict=False)
        arguments = {name: caller.part(each) for name, each in defaults if isinstance(each, ast.Constant)}
        given = [self.node.value, *call.args] if isinstance(self.node, ast.Attribute) else call.args
        arguments |= {name: caller.part(each) for name, each in zip(names, given, strict=False)}
        arguments |= {str(each.arg): caller.part(each.value) for each in call.keywords}
        result = dataclasses.replace(caller, inlining=Inlining(function, arguments)).part(last.value)
        return None if result.value is UNKNOWN else result

    def definition(self) -> ast.FunctionDef | ast.Lambda | None:
        """Returns the function that it names, if that is the same on every call. A parameter may be any."""
        node: ast.AST = self.node
        if isinstance(node, ast.Name) and len(stores := self.scopes.stores(node.id, node)) == 1:
            node = assigned.value if (assigned := self.scopes.assignment(stores[0])) else stores[0]
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self":
            owner = next((each for each in self.file.ancestors(node) if isinstance(each, ast.ClassDef)), None)
            name = node.attr
            node = next((e for e in (owner.body if owner else ()) if getattr(e, "name", "") == name), node)
        is_plain = isinstance(node, ast.FunctionDef | ast.Lambda) and not getattr(node, "decorator_list", ())
        return node if is_plain else None  # type: ignore[return-value]

    @property
    def callee(self) -> Any:
        """The function that it calls. A method of an array stands for the same function of `jax.numpy`."""
        if not isinstance(self.node, ast.Call):
            return None
        if self.receiver:
            return getattr(jax.numpy, self.node.func.attr, None)  # type: ignore[attr-defined]
        return self.part(self.node.func).value

    @property
    def receiver(self) -> "Expr | None":
        """The array whose method it calls."""
        match self.node:
            case ast.Call(ast.Attribute(owner)) if (array := self.part(owner)).is_array:
                return array
        return None

    def calls(self, *functions: Callable[..., Any]) -> "Arguments | None":
        """Returns the arguments, if this is a call of one of the functions."""
        callee = self.callee
        if not any(callee is each for each in functions):
            return None
        assert isinstance(self.node, ast.Call)
        positional = [*filter(None, [self.receiver]), *map(self.part, self.node.args)]
        named = {str(each.arg): self.part(each.value) for each in self.node.keywords}
        try:
            bound = inspect.signature(callee).bind(*positional, **named)
        except (TypeError, ValueError):
            return None
        return None if _unpacks(self.node) else Arguments(self, bound)

    def readers(self, position: int | None = None) -> "list[Expr] | None":
        """Returns the expressions that stand for this value, or for a part of it: itself, or its variable.

        It returns None if the value goes where it cannot be followed.
        """
        parent = self.file.parents[self.node]
        if isinstance(parent, ast.Assign | ast.AnnAssign):
            targets = (each for each in ast.walk(parent) if isinstance(each, ast.Name))
            found = [d for each in targets if (d := self.scopes.assignment(each)) and d.position == position]
            uses = self.scopes.uses(found[0].target) if len(found) == 1 else None
            is_sure = uses is not None and all(map(self.scopes.definition, uses))
            return list(map(self.later, uses or ())) if is_sure else None
        if position is None:
            return [self]
        match parent:
            case ast.Subscript(_, ast.Constant(index)) if index == position:
                return self.later(parent).readers()
        return None

    @property
    def parent(self) -> "Expr | None":
        """The expression that has this one as an operand or an argument, or calls one of its methods."""
        node = self.file.parents[self.node]
        above = self.file.parents.get(node)
        if isinstance(node, ast.keyword) or (isinstance(above, ast.Call) and above.func is node):
            node = self.file.parents[node]
        return self.later(node) if isinstance(node, ast.expr) else None


class Arguments:
    """The arguments of a call, by the names of the parameters."""

    def __init__(self, call: Expr, bound: inspect.BoundArguments) -> None:
        self.call, self._bound = call, bound
        self.given: Mapping[str, Any] = bound.arguments

    def __getitem__(self, key: str | int) -> Expr:
        return list(self.given.values())[key] if isinstance(key, int) else self.given[key]  # type: ignore[no-any-return]

    def get(self, name: str) -> Expr | None:
        return self.given.get(name)

    def value(self, name: str) -> Any:
        if name in self.given:
            return self.given[name].value
        return parameter.default if (parameter := self._bound.signature.parameters.get(name)) else None

    def literal(self, name: str) -> Any:
        """Returns a value that the patch will build on. Raises if another call may pass another."""
        if name in self.given and not self.given[name].is_literal:
            raise Unwritable
        return self.value(name)

    def has_only(self, count: int, *names: str) -> bool:
        """Says whether it has no arguments but the first few and those that are named."""
        allowed = [*list(self._bound.signature.parameters)[:count], *names]
        return all(each in allowed for each in self.given)


def is_array(value: object) -> bool:
    return isinstance(value, jax.core.Tracer | jax.Array | np.ndarray)


def evaluated(recording: Recording) -> Iterator[Expr]:
    """Yields each expression that ran, as it was when its value was largest."""

    def size(each: tuple[int, Any]) -> int:
        return math.prod(each[1].shape) if is_array(each[1]) else 0

    for node, seen in list(recording.values.items()):
        assert isinstance(node, ast.expr)
        yield Expr(recording, node, *max(seen, key=size))


def _unpacks(call: ast.Call) -> bool:
    return any(isinstance(each, ast.Starred) for each in call.args) or any(not k.arg for k in call.keywords)


def _is_text(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)

"""What a piece of the user's code does to the axes of its arrays, read from its jaxpr."""

import ast
import copy
import functools
import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import CellType, FunctionType
from typing import Any

import jax
import jax.numpy as jnp

from hloscope.patching.expressions import UNKNOWN, Expr
from hloscope.patching.files import Unwritable
from hloscope.remat.axes import links_of
from hloscope.remat.graph import Graph, Op, Value
from hloscope.remat.reading import read

_STATEFUL = ("flax.linen", "flax.core", "haiku")
"""Their modules make parameters when they are first called, which no transform of JAX's may enclose."""


class Operation:
    """The outermost step of an expression, as a function of the arrays that it takes."""

    def __init__(self, expr: Expr) -> None:
        self.operands: list[Expr] = []
        self.settings: list[Expr] = []
        """Its other arguments, and the function that it calls."""
        self._code = compile(ast.fix_missing_locations(ast.Expression(self._step(expr))), "<patch>", "eval")

    def graph(self, shapes: Sequence[tuple[int, ...]] | None = None) -> Graph:
        """Raises `Unwritable` if it does not work on operands of these shapes."""

        def run(*arrays: Any) -> Any:
            names = {f"operand{number}": each for number, each in enumerate(arrays)}
            names |= {f"setting{number}": revived(each.value) for number, each in enumerate(self.settings)}
            return eval(self._code, names)

        shapes = [each.shape for each in self.operands] if shapes is None else shapes
        return graph_of(run, [(s, each.value.dtype) for s, each in zip(shapes, self.operands, strict=True)])

    def _step(self, expr: Expr) -> ast.expr:
        if isinstance(expr.node, ast.Name | ast.Lambda | ast.IfExp | ast.BoolOp | ast.NamedExpr):
            raise Unwritable
        node = copy.copy(expr.node)
        for field, child in ast.iter_fields(node):
            many = [self._part(expr, each) for each in (child if isinstance(child, list) else [child])]
            setattr(node, field, many if isinstance(child, list) else many[0])
        return node

    def _part(self, owner: Expr, node: Any) -> Any:
        if isinstance(node, ast.keyword):
            return ast.keyword(node.arg, self._part(owner, node.value))
        if isinstance(node, ast.comprehension):
            raise Unwritable
        if not isinstance(node, ast.expr):
            return node
        expr = owner.part(node)
        if expr.is_array:
            self.operands.append(expr)
            return ast.Name(f"operand{len(self.operands) - 1}", ast.Load())
        if isinstance(node, ast.Slice | ast.Starred) or _leads_to_array(expr):
            return self._step(expr)
        if expr.value is UNKNOWN:
            raise Unwritable
        self.settings.append(expr)
        return ast.Name(f"setting{len(self.settings) - 1}", ast.Load())


def graph_of(function: Callable[..., Any], types: Sequence[tuple[tuple[int, ...], Any]]) -> Graph:
    try:
        with warnings.catch_warnings(action="ignore"):
            return read(jax.make_jaxpr(function)(*(jax.ShapeDtypeStruct(*each) for each in types)))
    except Exception as error:  # It is the user's code, on arguments that it was not written for.
        raise Unwritable from error


def carried(graph: Graph, axis: int) -> list[int | None]:
    """Returns the axis of each input that becomes this axis of the one output, or None if it has none.

    Raises `Unwritable` unless each part of the output along that axis needs only that part of the inputs.
    """
    if len(graph.outputs) != 1:
        raise Unwritable
    axes = carried_back(graph.ops, {graph.outputs[0]: axis})
    return [axes.get(each) for each in graph.inputs]


def carried_back(
    ops: Sequence[Op], start: Mapping[Value, int | None], *, may_count: bool = False
) -> dict[Value, int | None]:
    """Follows the axes in `start` back through the ops, and returns the matching axis of each value.

    With `may_count`, it also follows them through `x[arange(len(x)), i]`.
    """
    axes, counts = dict(start), may_count and any(op.counted for op in ops)
    for op in reversed(ops):
        wanted = {number: axes[each] for number, each in enumerate(op.outputs) if axes.get(each) is not None}
        inputs: Sequence[int | None] = [None] * len(op.inputs)
        if wanted:
            links = [e for e in links_of(op) if all(e.outputs[number] == at for number, at in wanted.items())]
            # Positions and random bits would start afresh in each part.
            is_counting = op.name == "random_bits" or (not counts and (op.name == "iota" or op.counted))
            if not links or links[0].role != "cut" or is_counting:
                raise Unwritable
            inputs = links[0].inputs
        for value, at in zip(op.inputs, inputs, strict=True):
            if axes.setdefault(value, at) != at or (at is not None and value.constant is not None):
                raise Unwritable
    return axes


def revived(value: Any, depth: int = 4) -> Any:
    """Returns the value with zeros for the tracers in it, since the trace that they belong to is over."""

    def leaf(each: Any) -> Any:
        if isinstance(each, jax.core.Tracer):
            return jnp.zeros(each.shape, each.dtype)
        if is_stateful(each):
            raise Unwritable
        if depth and isinstance(each, functools.partial):
            parts = revived([each.func, each.args, each.keywords], depth - 1)
            return functools.partial(parts[0], *parts[1], **parts[2])
        if depth and isinstance(each, FunctionType) and each.__closure__:
            cells = tuple(CellType(revived(cell.cell_contents, depth - 1)) for cell in each.__closure__)
            twin = FunctionType(each.__code__, each.__globals__, None, each.__defaults__, cells)
            twin.__kwdefaults__ = each.__kwdefaults__
            return twin
        return each

    return jax.tree.map(leaf, value) if any(map(_may_hold_tracers, jax.tree.leaves(value))) else value


def is_stateful(value: object) -> bool:
    owner = value.__self__ if inspect.ismethod(value) else value
    if not isinstance(owner, type) and getattr(type(owner), "scope", True) is None and owner.scope is None:  # type: ignore[attr-defined]
        return False  # A module of Flax's that is not bound can only be applied, and that is pure.
    kinds = (owner if isinstance(owner, type) else type(owner)).__mro__
    return any(each.__module__.startswith(_STATEFUL) for each in kinds)


def can_be_enclosed(expr: Expr, nodes: Sequence[ast.AST]) -> bool:
    """Says whether code near an expression would mean the same in a function that JAX transforms."""
    within = [each for node in nodes for each in ast.walk(node)]
    values = (value for each in within for _, value in expr.recording.values.get(each, [])[:1])
    return not any(map(_escapes, within)) and not any(map(is_stateful, values))


def _escapes(node: ast.AST) -> bool:
    """Says whether it jumps, or may leave a value where a caller finds it."""
    if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
        return True
    is_mutator = isinstance(node, ast.Attribute) and node.attr in ("append", "extend", "update", "sow")
    return is_mutator or isinstance(node, ast.Return | ast.Yield | ast.Break | ast.Continue)


def values_in(expr: Expr, nodes: Sequence[ast.AST]) -> Mapping[str, Expr]:
    """Returns the first use of each variable that some statements and expressions read."""
    names: Iterator[ast.Name] = (name for node in nodes for name in expr.scopes.free_names(node))
    return {each.id: expr.part(each) for each in sorted(names, key=expr.file.span, reverse=True)}


def _may_hold_tracers(leaf: object) -> bool:
    return isinstance(leaf, jax.core.Tracer | functools.partial | FunctionType) or is_stateful(leaf)


def _leads_to_array(expr: Expr) -> bool:
    """Says whether it is a method of an array, such as `x.at[i].set`, or a tuple that is written with one."""
    match expr.node:
        case ast.Tuple() | ast.List():
            return any(
                e.is_array or isinstance(e.node, ast.Slice) or _leads_to_array(e) for e in expr.parts()
            )
        case ast.Attribute(owner, name) if name not in ("shape", "dtype", "size", "ndim"):
            return expr.part(owner).is_array or _leads_to_array(expr.part(owner))
        case ast.Subscript(ast.Attribute(owner, "at")):
            return expr.part(owner).is_array
    return False

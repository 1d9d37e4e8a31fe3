"""Moves an index from a result to the operands that it is computed from."""

import ast
import contextlib
import dataclasses
import re
from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp

from hloscope.patching.code import Code, Part, code, code_of, indexed, listed
from hloscope.patching.expressions import Expr
from hloscope.patching.files import Unwritable
from hloscope.patching.operations import Operation, carried, is_stateful

_ROWWISE = ("Dense", "Linear", "LayerNorm", "RMSNorm", "attend")


@dataclass(frozen=True)
class Pick:
    take: Callable[[Expr, int], Code]
    """Returns the part of an array along one axis."""
    length: int | None
    """What is left of the axis, or None if the axis goes."""
    can_move: bool = False
    """Whether it means the same in an earlier statement, so that a variable can be narrowed there."""


def at_index(index: Part, length: int | None, *, can_move: bool = False) -> Pick:
    def take(array: Expr, axis: int) -> Code:
        match array.node:
            case ast.Subscript(inner, ast.Tuple(items)) if _adds_axes(items) and (
                len(items) <= axis or isinstance(items[axis], ast.Slice)
            ):
                parts: list[Part] = [*map(array.part, items), *[":"] * (axis - len(items))]
                return code("{}[{}]", array.part(inner), listed([*parts[:axis], index, *parts[axis + 1 :]]))
            case ast.Subscript(inner, ast.Constant(None)) if axis:
                return code("{}[{}]", array.part(inner), listed(["None", *[":"] * (axis - 1), index]))
        return indexed(array, axis, array.rank, index)

    return Pick(take, length, can_move)


class Slicer:
    def __init__(self, pick: Pick, goes_through: Callable[[Expr], bool]) -> None:
        self._pick, self._goes_through = pick, goes_through
        self.passed: list[Expr] = []
        """The steps that now work on a part of their operands."""
        self._narrowed: dict[ast.Name, tuple[int, set[ast.AST]]] = {}
        self._shared: set[ast.Name] = set()

    def part_of(self, expr: Expr, axis: int) -> Code:
        """Variables are narrowed where they are assigned, unless someone else reads all of them."""
        while True:
            self.passed, self._narrowed = [], {}
            result = self._part(expr, axis)
            shared = {name for name, (_, uses) in self._narrowed.items() if uses != {*expr.scopes.uses(name)}}
            if not shared:
                return result
            self._shared |= shared

    def _part(self, expr: Expr, axis: int) -> Code:
        before = len(self.passed), dict(self._narrowed)
        with contextlib.suppress(Unwritable):
            if self._goes_through(expr):
                return (
                    self._variable(expr, axis) if isinstance(expr.node, ast.Name) else self._step(expr, axis)
                )
        self.passed, self._narrowed = self.passed[: before[0]], before[1]
        return self._pick.take(expr, axis)

    def _variable(self, expr: Expr, axis: int) -> Code:
        assert isinstance(expr.node, ast.Name)
        found, count = expr.scopes.definition(expr.node), len(self.passed)
        if not found or not expr.origin:
            raise Unwritable
        if found.target in self._narrowed and self._narrowed[found.target][0] == axis:
            self._narrowed[found.target][1].add(expr.node)
            self.passed.append(expr)
            return code("{}", expr)
        part = self._part(expr.origin, axis)
        if len(self.passed) == count:
            raise Unwritable
        if not self._pick.can_move or found.target in {*self._shared, *self._narrowed}:
            return part
        self._narrowed[found.target] = axis, {expr.node}
        return dataclasses.replace(code("{}", expr), also=((expr.origin, part),))

    def _step(self, expr: Expr, axis: int) -> Code:
        if _is_rowwise_layer(expr) and axis < expr.rank - 1:
            _, rows = expr.parts()
            part = self._part(rows, axis)
            self.passed.append(expr)
            return code_of(expr, {rows.node: part})
        operation = Operation(expr)
        pairs = list(zip(operation.operands, carried(operation.graph(), axis), strict=True))
        changes: dict[ast.AST, Part] = {}
        if self._pick.length is None and expr.callee is jnp.einsum:
            changes |= _without_letter(expr, axis)
        elif operation.graph([self._cut(*each) for each in pairs]).outputs[0].shape != self._cut(expr, axis):
            raise Unwritable
        if all(at is None for _, at in pairs):
            raise Unwritable
        changes |= {each.node: self._part(each, at) for each, at in pairs if at is not None}
        self.passed.append(expr)
        match expr.node:
            case ast.BinOp(ast.Name(left), ast.Mult(), ast.Name(right)) if (
                left == right and not self._narrowed
            ):
                return code("{} ** 2", changes[expr.node.left])  # Else its code would stand there twice.
        return code_of(expr, changes)

    def _cut(self, expr: Expr, axis: int | None) -> tuple[int, ...]:
        left = () if self._pick.length is None else (self._pick.length,)
        return expr.shape if axis is None else (*expr.shape[:axis], *left, *expr.shape[axis + 1 :])


def _is_rowwise_layer(expr: Expr) -> bool:
    """Says whether it calls a layer that works on the last axis, and that cannot be traced by itself."""
    if not isinstance(expr.node, ast.Call) or len(expr.node.args) != 1 or expr.node.keywords:
        return False
    return (
        is_stateful(expr.callee) and getattr(expr.callee, "__name__", type(expr.callee).__name__) in _ROWWISE
    )


def _without_letter(einsum: Expr, axis: int) -> dict[ast.AST, Part]:
    match einsum.node:
        case ast.Call(_, [ast.Constant(str(spec)) as node, *_]) if re.fullmatch(r"[\w ,]+->[\w ]+", spec):
            letter = spec.partition("->")[2].replace(" ", "")[axis]
            return {node: '"' + " ".join(spec.replace(letter, "").split()) + '"'}
    raise Unwritable


def _adds_axes(items: list[ast.expr]) -> bool:
    return all(ast.unparse(each) in (":", "None") for each in items)

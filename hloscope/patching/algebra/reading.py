"""Reads an expression as a sum of products, however its products, sums and transposes are spelled."""

import ast
import contextlib
import functools
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hloscope.patching.algebra.terms import (
    Axes,
    Bounds,
    Factor,
    Identity,
    Label,
    OneHot,
    Product,
    Tensor,
    extent,
    product_cost,
)
from hloscope.patching.code import Code, code, code_of, named
from hloscope.patching.expressions import Expr
from hloscope.patching.files import Unwritable
from hloscope.patching.idiom import Scene
from hloscope.patching.operations import Operation
from hloscope.remat.graph import Op, Value

_MAX_TERMS, _MAX_STEPS = 4, 200
_EYES = (jnp.eye, jnp.identity, np.eye, np.identity)
_TRACES, _DIAGONALS = (jnp.trace, jnp.linalg.trace), (jnp.diag, jnp.diagonal, jnp.linalg.diagonal)
_SHAPING = (jnp.reshape, jnp.broadcast_to, jnp.repeat, jnp.tile, jnp.astype, jnp.asarray, jax.lax.reshape)
"""Their other arguments follow the shapes, so they need not be literals."""

Sum = list[Product]


class Reader:
    def __init__(self, scene: Scene, *, distributes: bool) -> None:
        self._scene, self._distributes, self._steps = scene, distributes, 0
        self.cost = 0.0
        """Of the code that it has read through."""
        self.marked: list[Expr] = []
        """The parts of that code that are marked."""
        self.precision: Expr | None = None

    def read(self, expr: Expr, axes: Axes) -> Sum:
        """Reads through an expression if that leads to a mark, or to a matrix that is mostly zeros."""
        before, self._steps = (self.cost, list(self.marked), self.precision), self._steps + 1
        with contextlib.suppress(Unwritable):
            if self._steps < _MAX_STEPS and expr.is_array:
                terms = self._opened(expr, axes)
                self.marked += [expr] if self._scene.marks_on(expr) and not expr.origin else []
                is_sparse = any(not isinstance(f, Tensor) or f.is_counter for t in terms for f in t.factors)
                is_view = self.cost == before[0] and not expr.origin and len(terms[0].factors) == 1
                if len(terms) <= _MAX_TERMS and (self.marked != before[1] or is_sparse or is_view):
                    return terms
        self.cost, self.marked, self.precision = before
        return [Product((self._whole(expr, axes),))]

    def _whole(self, expr: Expr, axes: Axes) -> Tensor:
        if not expr.is_array and not isinstance(expr.value, int | float | np.number):
            raise Unwritable
        whole = code_of(expr)
        for number, label in enumerate(axes):
            if label and (label.length is None or isinstance(expr.node, ast.Name)):
                label.length = code("{}.shape[{}]", whole, number)
        counts = expr.resolved.calls(jnp.arange, np.arange)
        is_counter = bool(counts and counts.has_only(1, "dtype")) or bool(expr.resolved.calls(jax.lax.iota))
        return Tensor(whole, axes, expr.value, is_counter)

    def _opened(self, expr: Expr, axes: Axes) -> Sum:
        if expr.origin:
            return self.read(expr.origin, axes)
        if (sparse := self._sparse(expr, axes) or self._selection(expr, axes)) is not None:
            self.cost += extent(axes)
            return sparse
        match expr.node:
            case ast.BinOp(left, ast.Mult() | ast.Div() | ast.Add() | ast.Sub() as operator, right):
                self.cost += extent(axes)
                return self._arithmetic(expr.part(left), operator, expr.part(right), axes)
            case ast.UnaryOp(ast.USub(), operand):
                self.cost += extent(axes)
                return _negated(self.read(expr.part(operand), axes))
        return self._traced(expr, axes)

    def _arithmetic(self, left: Expr, operator: ast.operator, right: Expr, axes: Axes) -> Sum:
        first = self._broadcast(left, axes)
        if isinstance(operator, ast.Div) and not right.shape:
            return [replace(each, divisors=(*each.divisors, code_of(right))) for each in first]
        if isinstance(operator, ast.Mult):
            return _times(first, self._broadcast(right, axes))
        if isinstance(operator, ast.Div) or not self._distributes:
            raise Unwritable
        second = self._broadcast(right, axes)
        return first + (_negated(second) if isinstance(operator, ast.Sub) else second)

    def _broadcast(self, expr: Expr, axes: Axes) -> Sum:
        pairs = zip(axes[len(axes) - expr.rank :], expr.shape, strict=True)
        return self.read(
            expr, tuple(label if label and label.size == size else None for label, size in pairs)
        )

    def _index(self, expr: Expr, axes: Axes) -> Tensor:
        """Returns integers as one array, seen through any axes that were added to it."""
        terms = Reader(replace(self._scene, marks=()), distributes=False)._broadcast(expr, axes)
        match terms:
            case [Product([Tensor() as tensor], (), False, ())] if expr.has_type(jnp.integer):
                return replace(tensor, code=replace(tensor.code, name="indices"))
        raise Unwritable

    def _sparse(self, expr: Expr, axes: Axes) -> Sum | None:
        """Reads the usual ways to write a one-hot matrix or a diagonal one."""
        if (call := expr.calls(jax.nn.one_hot)) and call.has_only(2, "dtype", "axis"):
            at = call.literal("axis") % expr.rank
            index = self._index(call[0], axes[:at] + axes[at + 1 :])
            dtype = code_of(call["dtype"]) if call.get("dtype") else None
            return _sum(OneHot(index, _real(axes[at]), code_of(call[1]), "zeros", expr.value, dtype))
        if (call := expr.calls(*_EYES)) and call.has_only(1, "dtype"):
            return _sum(Identity([*map(_real, axes)], expr.value))
        if (call := expr.calls(jnp.diag, jnp.diagflat)) and call.has_only(1) and call[0].rank == 1:
            diagonal = Tensor(named(call[0], "diagonal"), axes[:1], call[0].value)
            return _sum(Identity([*map(_real, axes)], expr.value), diagonal)
        if (
            (mapped := _mapped(expr))
            and mapped.value is jnp.diag
            and (vectors := [*expr.parts()][1]).rank == 2
        ):
            diagonals = Tensor(named(vectors, "diagonals"), axes[:2], vectors.value)
            return _sum(Identity([*map(_real, axes[1:])], expr.value), diagonals)
        if (call := expr.calls(jnp.where)) and len(call.given) == 3 and _is_number(call[2], 0):
            match self._broadcast(call[0], axes):
                case [Product([OneHot() | Identity() as mask], ())] if _is_number(call[1], 1):
                    return _sum(replace(mask, type=expr.value))
                case [Product([OneHot() | Identity()], ())] as masks:
                    return _times(masks, self._broadcast(call[1], axes))
        if cast := _cast(expr):
            match self.read(cast[0], axes):
                case [Product([OneHot() as hot], ())]:
                    return _sum(replace(hot, type=expr.value, dtype=code_of(cast[1])))
            raise Unwritable
        match expr.node:
            case ast.Call(
                ast.Attribute(ast.Subscript(ast.Attribute(zeros, "at"), ast.Tuple([row, column])), "set"),
                [ast.Constant(1)],
            ) if expr.rank == 2 and expr.part(zeros).resolved.calls(jnp.zeros, jnp.zeros_like):
                counter, index = (self._index(expr.part(each), axes[:1]) for each in (row, column))
                if counter.is_counter and counter.labels == index.labels == [axes[0]]:
                    count = self._width(expr.part(zeros))
                    return _sum(OneHot(index, _real(axes[1]), count, "wraps", expr.value))
            case ast.Subscript(matrix, picked) if expr.part(picked).has_type(jnp.integer):
                if (eye := expr.part(matrix).resolved.calls(*_EYES)) and eye.has_only(1, "dtype"):
                    rows = self._index(expr.part(picked), axes[:-1])
                    return _sum(OneHot(rows, _real(axes[-1]), code_of(eye[0]), "clamps", expr.value))
            case ast.Compare(left, [ast.Eq()], [right]):
                return self._equality(expr, expr.part(left), expr.part(right), axes)
        return self._equality(expr, call[0], call[1], axes) if (call := expr.calls(jnp.equal)) else None

    def _width(self, zeros: Expr) -> Code:
        """Returns the number of columns of a matrix of zeros."""
        if (call := zeros.resolved.calls(jnp.zeros)) and isinstance(call[0].node, ast.Tuple | ast.List):
            return code_of([*call[0].parts()][1])
        return code("{}.shape[1]", zeros)

    def _equality(self, expr: Expr, left: Expr, right: Expr, axes: Axes) -> Sum:
        index, counter = sorted(
            (self._index(each, axes) for each in (left, right)), key=lambda e: e.is_counter
        )
        if not counter.is_counter or not counter.labels or counter.labels[0] in index.labels:
            raise Unwritable
        if index.is_counter:
            return _sum(Identity([*index.labels, *counter.labels], expr.value))
        whole = counter.code.whole
        call = whole and whole.calls(jnp.arange, np.arange)
        count = code_of(call[0]) if call else code("len({})", counter.code)
        return _sum(OneHot(index, counter.labels[0], count, "zeros", expr.value))

    def _selection(self, expr: Expr, axes: Axes) -> Sum | None:
        """Reads what takes a diagonal, or one element of each row."""
        if (call := expr.calls(*_TRACES, *_DIAGONALS)) and call.has_only(1, "axis1", "axis2"):
            pair = [(call.literal(name) or 0) % call[0].rank for name in ("axis1", "axis2")]
            pair, is_sum = (
                pair if pair[0] != pair[1] else [call[0].rank - 2, call[0].rank - 1],
                bool(expr.calls(*_TRACES)),
            )
            diagonal, rest = Label(call[0].shape[pair[0]]) if is_sum else _real(axes[-1]), iter(axes)
            if call[0].shape[pair[0]] != call[0].shape[pair[1]]:
                raise Unwritable
            terms = self.read(
                call[0], tuple(diagonal if n in pair else next(rest) for n in range(call[0].rank))
            )
            self.cost += sum(extent(f.labels) for each in terms for f in each.factors) * (diagonal.size / 16)
            return _summed(terms, [diagonal] * is_sum)
        if (
            (call := expr.calls(jnp.take_along_axis))
            and call.has_only(3, "mode")
            and call.value("axis") is not None
        ):
            at, mode = call.literal("axis") % expr.rank, call.literal("mode")
            bounds: Bounds = "fills" if mode in (None, "fill") else "clamps"
            return self._gathered(call[0], self._index(call[1], axes), axes, at, bounds)
        match expr.node:
            case ast.Subscript(array, ast.Tuple([first, second, *slices])) if expr.part(
                first
            ).rank == expr.part(second).rank == 1 and {*map(ast.unparse, slices)} <= {":"}:
                indices = [self._index(expr.part(each), axes[:1]) for each in (first, second)]
                if at := [n for n, each in enumerate(indices) if indices[1 - n].is_counter]:
                    return self._gathered(expr.part(array), indices[at[0]], axes[:1] + axes, at[0], "clamps")
            case ast.Call(_, [array, picked]) if expr.rank == 1 and _picks_from_rows(expr):
                index = self._index(expr.part(picked), axes)
                return self._gathered(expr.part(array), index, axes * 2, 1, "clamps")
            case ast.Call(_, [spec, operand]) if expr.callee is jnp.einsum and expr.part(spec).is_literal:
                given, _, result = str(expr.part(spec).value).replace(" ", "").partition("->")
                if re.fullmatch(r"[a-zA-Z]*([a-zA-Z])\1", given) and len(result) == expr.rank:
                    sizes = zip(given, expr.part(operand).shape, strict=True)
                    own = {letter: Label(size) for letter, size in sizes if letter not in result}
                    labels = dict(zip(result, axes, strict=True)) | own
                    self.cost += expr.part(operand).size * expr.part(operand).shape[-1] / 16
                    return _summed(
                        self.read(expr.part(operand), tuple(map(labels.get, given))), [*own.values()]
                    )
        return None

    def _gathered(self, array: Expr, index: Tensor, axes: Axes, at: int, bounds: Bounds) -> Sum:
        classes = Label(array.shape[at])
        terms = self.read(array, (*axes[:at], classes, *axes[at + 1 :]))
        return _summed(_times(terms, _sum(OneHot(index, classes, None, bounds))), [classes])

    def _traced(self, expr: Expr, axes: Axes) -> Sum:
        """Reads any other step from its jaxpr."""
        operation, callee = Operation(expr), expr.callee
        keywords = {each.value: each.arg for each in getattr(expr.node, "keywords", ())}
        for each in operation.settings:
            if keywords.get(each.node) == "precision":
                self.precision = each
            elif each.value is functools.reduce and isinstance(expr.node, ast.Call):
                if not all(isinstance(e, ast.List | ast.Tuple) for e in expr.node.args[1:]):
                    raise Unwritable  # Another call may pass a list of another length.
            elif not (each.is_literal or callable(each.value) or any(callee is one for one in _SHAPING)) or (
                callable(each.value) and not _is_jaxs(each.value)
            ):
                raise Unwritable
        graph = operation.graph()
        producers, inputs = graph.producers(), dict(zip(graph.inputs, operation.operands, strict=True))

        spec = next(
            (e.value for e in operation.settings if callee is jnp.einsum and isinstance(e.value, str)), ""
        )
        letters = dict(zip(graph.inputs, re.findall(r"[a-zA-Z]+", "" if "." in spec else spec), strict=False))

        def read(value: Value, axes: Axes) -> Sum:
            if value in inputs:
                for label, letter in zip(axes, letters.get(value, ""), strict=False):
                    for each in (label, *(label.parts or ())) if label else ():
                        each.letter = each.letter or letter
                return self.read(inputs[value], axes)
            if (op := producers.get(value)) is None or not op.inputs:
                raise Unwritable
            if op.name == "div" and (total := producers.get(op.inputs[0])) and total.name == "reduce_sum":
                if op.inputs[1].constant != math.prod(total.inputs[0].shape[n] for n in total.params["axes"]):
                    raise Unwritable
                op, is_mean = total, True
            else:
                is_mean = False
            operands, summed = _operand_axes(op, axes, is_mean)
            if op.name == "dot_general":
                self.cost += product_cost(*operands, axes)  # type: ignore[call-arg]
            elif op.name in ("mul", "reduce_sum") or any(each and each.parts for each in axes):
                self.cost += max(extent(axes), extent(operands[0]))
            terms = _sum()
            for each in zip(op.inputs, operands, strict=True):
                terms = _times(terms, read(*each))
            return _summed(terms, summed)

        if len(graph.outputs) != 1 or not graph.ops:
            raise Unwritable
        return read(graph.outputs[0], axes)


def _operand_axes(op: Op, axes: Axes, is_mean: bool) -> tuple[list[Axes], list[Label]]:
    """Returns the axes of each operand, given those of the result, and the labels that the op sums over."""
    shape, rest = op.inputs[0].shape, iter(axes)
    match op.name:
        case "dot_general":
            if {each.aval.dtype for each in op.inputs} != {op.outputs[0].aval.dtype}:
                raise Unwritable
            contracted, batch = op.params["dimension_numbers"]
            shared = [next(rest) for _ in batch[0]] + (summed := [Label(shape[n]) for n in contracted[0]])
            places = (dict(zip((*batch[n], *contracted[n]), shared, strict=True)) for n in (0, 1))
            sides = zip(places, op.inputs, strict=True)
            return [
                tuple(p[n] if n in p else next(rest) for n in range(len(v.shape))) for p, v in sides
            ], summed
        case "reduce_sum":
            own = {n: Label(shape[n], is_averaged=is_mean) for n in op.params["axes"]}
            return [tuple(own.get(n) or next(rest) for n in range(len(shape)))], [*own.values()]
        case "mul" if all(each.shape for each in op.inputs):
            return [_where_equal(axes, each.shape) for each in op.inputs], []
        case "transpose":
            return [tuple(axes[list(op.params["permutation"]).index(n)] for n in range(len(shape)))], []
        case "broadcast_in_dim":
            return [_where_equal(tuple(axes[n] for n in op.params["broadcast_dimensions"]), shape)], []
        case "squeeze":
            return [
                tuple(None if n in op.params["dimensions"] else next(rest) for n in range(len(shape)))
            ], []
        case "reshape" if op.params["dimensions"] is None:
            return [_before_reshape(shape, axes)], []
        case "tile" if len(shape) == len(axes):
            pairs = zip(axes, shape, op.params["reps"], strict=True)
            tiles = (e if n == 1 else None if size == 1 else _split(e, n, size)[1] for e, size, n in pairs)
            return [tuple(tiles)], []
        case "slice" | "convert_element_type" | "copy" if _type(op.inputs[0]) == _type(op.outputs[0]):
            return [axes], []
    raise Unwritable


def _before_reshape(shape: tuple[int, ...], axes: Axes) -> Axes:
    """It may add and drop axes of length 1, and join two axes, as `repeat` does."""
    sizes, found = list(shape), list[Label | None]()
    for label in filter(None, axes):
        while sizes[:1] == [1] and label.size > 1:
            found, sizes = [*found, None], sizes[1:]
        if sizes[:1] == [label.size]:
            found, sizes = [*found, label], sizes[1:]
        elif label.size > 1:
            if len(sizes) < 2 or sizes[0] * sizes[1] != label.size:
                raise Unwritable
            found, sizes = [*found, *_split(label, *sizes[:2])], sizes[2:]
    return (*found, *[None] * len(sizes))


def _split(label: Label | None, outer: int, inner: int) -> tuple[Label, Label]:
    label = _real(label)
    label.parts = label.parts or (Label(outer), Label(inner))
    if label.parts[0].size != outer:
        raise Unwritable
    return label.parts


def _where_equal(axes: Axes, shape: Sequence[int]) -> Axes:
    return tuple(each if each and each.size == size else None for each, size in zip(axes, shape, strict=True))


def _type(value: Value) -> tuple[Any, Any]:
    return value.shape, value.aval.dtype


def _real(label: Label | None) -> Label:
    if label is None:
        raise Unwritable
    return label


def _cast(expr: Expr) -> tuple[Expr, Expr] | None:
    """Returns the array and the dtype of a conversion."""
    if (call := expr.calls(jnp.astype, jnp.asarray, jnp.array)) and call.get("dtype"):
        return call[0], call["dtype"]
    parts = list(expr.parts())
    return (parts[1], parts[0]) if len(parts) == 2 and isinstance(expr.callee, type(jnp.float32)) else None


def _is_jaxs(function: object) -> bool:
    """Only a library's function is read through its jaxpr, since the user's own may change."""
    return str(getattr(function, "__module__", "")).partition(".")[0] in ("jax", "jaxlib", "numpy")


def _mapped(expr: Expr) -> Expr | None:
    """Returns the `f` of `jax.vmap(f)(...)`."""
    call = expr.part(expr.node.func).calls(jax.vmap) if isinstance(expr.node, ast.Call) else None
    return call[0] if call and call.has_only(1) else None


def _picks_from_rows(expr: Expr) -> bool:
    """Says whether it is `jax.vmap(lambda row, i: row[i])(rows, indices)`."""
    match mapped.resolved.node if (mapped := _mapped(expr)) else None:
        case ast.Lambda(ast.arguments(args=[row, index]), body):
            return ast.unparse(body) == f"{row.arg}[{index.arg}]"
    return False


def _is_number(expr: Expr, number: int) -> bool:
    return isinstance(expr.node, ast.Constant) and expr.value == number


def _sum(*factors: Factor) -> Sum:
    return [Product(factors)]


def _times(left: Sum, right: Sum) -> Sum:
    return [a * b for a in left for b in right]


def _negated(terms: Sum) -> Sum:
    return [replace(each, is_negated=not each.is_negated) for each in terms]


def _summed(terms: Sum, labels: Sequence[Label]) -> Sum:
    return [replace(each, summed=(*each.summed, *labels)) for each in terms]


def length_of(label: Label) -> Code:
    if label.length is None:
        raise Unwritable
    return label.length

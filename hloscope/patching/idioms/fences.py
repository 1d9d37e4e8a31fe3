"""Keeps XLA from fusing a value into its readers, or from reading a buffer after its update."""

import ast
import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from hloscope.patching.code import Code, call, code
from hloscope.patching.edits import Edit
from hloscope.patching.expressions import Expr
from hloscope.patching.files import Unwritable
from hloscope.patching.idiom import Choice, Idiom, Scene, at_marks

_READERS = (jnp.take, lax.dynamic_slice, lax.dynamic_slice_in_dim, lax.dynamic_index_in_dim)
_WRITERS = (lax.dynamic_update_slice, lax.dynamic_update_slice_in_dim, lax.dynamic_update_index_in_dim)


def materialized(values: Any) -> Any:
    """Has XLA compute the values once, before anything reads them."""
    # XLA may drop a bare barrier, but it cannot fuse across a branch.
    zeros = jax.tree.map(jnp.zeros_like, values)
    return lax.cond(lax.optimization_barrier(True), lambda: values, lambda: zeros)


def update_of(expr: Expr) -> tuple[Expr, Expr, str, Expr]:
    """Returns the four parts of `array.at[index].method(value)`."""
    match expr.node:
        case ast.Call(ast.Attribute(ast.Subscript(ast.Attribute(array, "at"), index), method), [value]):
            return expr.part(array), expr.part(index), method, expr.part(value)
    raise Unwritable


def _before_broadcast(scene: Scene) -> Iterator[Choice]:
    for expr in scene.marked():
        if expr.is_array and any(each.is_innermost or each.is_region for each in scene.marks_on(expr)):
            yield functools.partial(_fenced, expr)


def _fenced(expr: Expr) -> Iterator[Edit]:
    yield Edit(expr, call("lax.optimization_barrier", expr))
    yield Edit(expr, call(materialized, expr))


def _read_first(marked: Expr) -> Iterator[Edit]:
    """The new value is made to wait for the read, and so the update is too."""
    scope = marked.scopes.scope_of(marked.node)
    exprs = [marked.later(each) for each in ast.walk(scope) if isinstance(each, ast.Call | ast.Subscript)]
    if any(getattr(each.callee, "__name__", "").startswith("_materialized") for each in exprs):
        return
    old, new = marked.unused_name("old", "old_value"), marked.unused_name("new", "new_value")
    for (array, value), read in itertools.product(filter(None, map(_write, exprs)), exprs):
        if not read.is_array or (source := _source(read)) is None or source.value is not array.value:
            continue
        match marked.file.parents[read.node]:
            case ast.Assign([ast.Name(name)]) if read.span < value.span:
                both = call(materialized, code(f"({name}, {{}})", value))
                yield Edit(value, code(new), code(f"{name}, {new} = {{}}", both))
            case _:
                before = code(f"{old}, {new} = {{}}", call(materialized, code("({}, {})", read, value)))
                first, second = sorted([(read, code(old)), (value, code(new))], key=lambda each: each[0].span)
                yield Edit(first[0], Code(first[1].pieces, also=(second,)), before)


def _write(expr: Expr) -> tuple[Expr, Expr] | None:
    """Returns the array that an expression updates, and the value that it writes."""
    if given := expr.calls(*_WRITERS):
        return given[0], given[1]
    with contextlib.suppress(Unwritable):
        array, _, _, value = update_of(expr)
        return array, value
    return None


def _source(expr: Expr) -> Expr | None:
    """Returns the array that an expression reads a part of."""
    if isinstance(expr.node, ast.Subscript):
        return expr.part(expr.node.value)
    return given[0] if (given := expr.calls(*_READERS)) else None


ONCE = Idiom("compute once", ["compute-before-broadcast", "barrier"], _before_broadcast)
READ_FIRST = Idiom("read first", ["read-before-update"], at_marks(_read_first))

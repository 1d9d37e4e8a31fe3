"""Keeps XLA from fusing a value into its readers, or from reading a buffer after its update."""

import ast
import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from hloscope.patching.code import call, code
from hloscope.patching.edits import Edit
from hloscope.patching.expressions import Expr
from hloscope.patching.files import Unwritable
from hloscope.patching.idiom import Choice, Idiom, Scene, at_marks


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
    reads = [each for each in exprs if isinstance(each.node, ast.Subscript) and each.is_array]
    for write in (each for each in exprs if ".at[" in each.text and isinstance(each.node, ast.Call)):
        array, _, _, value = update_of(write)
        for read in (each for each in reads if each.part(each.node.value).value is array.value):  # type: ignore[attr-defined]
            old, new = marked.unused_name("old", "old_value"), marked.unused_name("new", "new_value")
            parent = marked.file.parents[read.node]
            if (
                isinstance(parent, ast.Assign)
                and read.span < value.span
                and isinstance(parent.targets[0], ast.Name)
            ):
                old = parent.targets[0].id
                before = code(f"{old}, {new} = {{}}", call(materialized, code(f"({old}, {{}})", value)))
                yield Edit(value, code(new), before)
            else:
                before = code(f"{old}, {new} = {{}}", call(materialized, code("({}, {})", read, value)))
                first, second = sorted([(read, code(old)), (value, code(new))], key=lambda each: each[0].span)
                yield Edit(first[0], type(before)(first[1].pieces, also=(second,)), before)


ONCE = Idiom("compute once", ["compute-before-broadcast", "barrier"], _before_broadcast)
READ_FIRST = Idiom("read first", ["read-before-update"], at_marks(_read_first))

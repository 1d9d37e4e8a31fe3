"""Whole powers, products in another type, short sums written out, and strided writes as a stack."""

import ast
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from hloscope.changes.change import Change
from hloscope.patching.code import (
    Code,
    Part,
    call,
    code,
    code_of,
    indexed,
    labelled,
    listed,
    named,
    with_callee,
)
from hloscope.patching.edits import Edit
from hloscope.patching.expressions import Arguments, Expr
from hloscope.patching.files import Unwritable
from hloscope.patching.idiom import Choice, Idiom, Scene, at_marks
from hloscope.patching.idioms.fences import materialized, update_of
from hloscope.patching.idioms.selections import items_of
from hloscope.patching.marks import topic_of
from hloscope.patching.operations import Operation
from hloscope.patching.slicing import Slicer, at_index

_SHORT = 8
_JOINS: dict[Any, str] = {
    jnp.sum: "sum",
    jnp.mean: "sum",
    jnp.max: "jnp.maximum",
    jnp.min: "jnp.minimum",
    jnp.prod: "jnp.multiply",
}
_FOLDS: dict[Any, str] = {
    **_JOINS,
    **dict.fromkeys([jnp.sum, jnp.mean], "jnp.add"),
    jnp.nanmin: "jnp.fmin",
    jnp.nanmax: "jnp.fmax",
}


def _raised(x: Any, exponent: Any) -> Any:
    """Returns `x ** exponent`, by multiplying where the exponent is whole or a half."""
    if not isinstance(exponent, int | float) or 2 * exponent % 1:
        return x**exponent
    return jnp.sqrt(x) ** int(2 * exponent) if exponent % 1 else x ** int(exponent)


def _power(expr: Expr) -> Iterator[Edit]:
    if arguments := expr.calls(jnp.power, jnp.pow, jnp.float_power, lax.pow, pow):
        base, exponent = arguments[0], arguments[1]
    elif isinstance(expr.node, ast.BinOp) and isinstance(expr.node.op, ast.Pow):
        base, exponent = expr.part(expr.node.left), expr.part(expr.node.right)
    else:
        return
    written = exponent
    if isinstance(exponent.callee, type(jnp.float32)) or exponent.calls(jnp.array, jnp.asarray):
        exponent = [*exponent.parts()][1]  # It is a number that was given a dtype.
    counts = exponent.resolved.calls(jnp.arange, np.arange)
    if counts and counts.has_only(2, "dtype") and base.shape[-1:] == (1,):
        bounds = [each for name, each in counts.given.items() if name != "dtype"]
        limits = [
            int(e.value) if e.is_literal else e if isinstance(e.value, int) else call("int", e)
            for e in bounds
        ]
        n = expr.unused_name("n", "power", "degree")
        powers = code(f"[{{}} ** {n} for {n} in {{}}]", base, call("range", *limits))
        yield Edit(expr, call("jnp.concatenate", powers, axis=-1))
    elif not isinstance(exponent.value, float if exponent is written else float | int) or not base.is_array:
        return
    elif any(isinstance(each, ast.Name) for each in ast.walk(exponent.node)):
        if exponent.is_literal and not exponent.value % 1:
            yield Edit(expr, code("{} ** int({})", base, exponent))
        yield Edit(expr, call(_raised, base, exponent))
    elif exponent.value % 1:
        root, count = call("jnp.sqrt", base), int(2 * exponent.value)
        yield Edit(expr, {1: root, -1: call("lax.rsqrt", base)}.get(count) or code("{} ** {}", root, count))
    elif expr.callee is lax.pow or expr.callee is jnp.float_power:
        yield Edit(expr, code("{} ** {}", base, int(exponent.value)))
    else:
        yield Edit(expr, code_of(expr, {written.node: int(exponent.value)}))


def _dot_in(dtype: str, expr: Expr) -> Iterator[Edit]:
    operation = Operation(expr)
    is_jaxs = expr.callee is None or getattr(expr.callee, "__module__", "").startswith("jax")
    if not is_jaxs or not any(each.name == "dot_general" for each in operation.graph().ops):
        return
    changes: dict[ast.AST, Part] = {}
    are_flags = True
    for each in operation.operands:
        inner = each.part(each.node.value) if isinstance(each.node, ast.Attribute) else each
        if (cast := inner.calls(jnp.astype)) and not cast[0].has_type(jnp.inexact) and cast.has_only(2):
            changes[cast[1].node], are_flags = f"jnp.{dtype}", are_flags and cast[0].has_type(bool)
        else:
            changes[inner.node], are_flags = code(f"{{}}.astype(jnp.{dtype})", inner), False
    for keyword in getattr(expr.node, "keywords", ()):
        if keyword.arg == "preferred_element_type" and dtype == "float32":
            changes[keyword.value] = "jnp.float32"
    product, note = code_of(expr, changes), ""
    if dtype == "float32":
        note = "The product in float32 is exact while no sum exceeds 2**24, which holds at these shapes."
    # An accelerator rounds the operands of a float32 product, unless it is told not to.
    setting = {
        "float32": 'precision="highest"',
        "bfloat16": f"preferred_element_type=jnp.{expr.value.dtype}",
    }[dtype]
    if not are_flags and isinstance(expr.node, ast.BinOp):
        sides = (
            code_of(e, {n: c for n, c in changes.items() if n in ast.walk(e.node)})
            for e in operation.operands
        )
        product = call("jnp.matmul", *sides, setting)
    elif not are_flags and isinstance(expr.node, ast.Call) and not expr.node.keywords:
        last = expr.part(expr.node.args[-1])
        inside = {node: new for node, new in changes.items() if node in ast.walk(last.node)}
        product = code_of(expr, changes | {last.node: listed([code_of(last, inside), setting])})
    if dtype == "float32":
        product = code(f"{{}}.astype(jnp.{expr.value.dtype})", product)
    yield Edit(expr, product, note=note)


def _precision(scene: Scene) -> Iterator[Choice]:
    wanted = [dict(each.settings) for each in scene.changes if getattr(each, "name", "") == "dot-precision"]  # type: ignore[attr-defined]
    precision = f'"{wanted[0].get("precision", "highest")}"'

    def offer(expr: Expr) -> Iterator[Edit]:
        if isinstance(expr.node, ast.BinOp) and isinstance(expr.node.op, ast.MatMult):
            yield Edit(expr, call("jnp.matmul", *expr.parts(), precision=precision))
        elif expr.calls(jnp.dot, jnp.matmul, jnp.einsum, jnp.tensordot, lax.dot_general):
            yield Edit(expr, with_callee(expr, expr.part(expr.node.func), precision=precision))  # type: ignore[attr-defined]

    return at_marks(offer)(scene)


def _short_sums(scene: Scene) -> Iterator[Choice]:
    near = (each for each in scene.expressions if scene.reaches_mark(each, 4) or each.node in scene.feeding)
    return (functools.partial(_written_out, each) for each in near)


def _written_out(expr: Expr) -> Iterator[Edit]:
    """Each term is computed from one column of the operands, so the array of all terms is never built."""
    arguments = expr.calls(*_JOINS, jnp.linalg.norm)
    if not arguments or not arguments.has_only(1, "axis") or (axis := _one_axis(arguments)) is None:
        return
    whole, i = arguments[0], expr.unused_name("i", "d", "column")
    if not 1 < whole.shape[axis] <= _SHORT:
        return
    leaves: list[tuple[Expr, int]] = []
    pick = at_index(i, None)

    def take(array: Expr, at: int) -> Code:
        leaves.append((array, at))
        return pick.take(array, at)

    slicer = Slicer(type(pick)(take, None), lambda each: each.size >= whole.size)
    term, (leaf, at) = slicer.part_of(whole, axis), min(leaves, key=lambda each: len(each[0].text))
    # Under `vmap`, a vector stands for a table whose size cannot be seen here.
    if not slicer.passed or (whole.rank > 1 and any(each.size >= whole.size for each, _ in leaves)):
        return
    is_last = at == leaf.rank - 1 and isinstance(leaf.node, ast.Subscript) and "None" in leaf.text
    count = code("{}.shape[{}]", *((next(leaf.parts()), -1) if is_last else (leaf, at)))
    join = _JOINS.get(expr.callee, "sum")
    terms = f"{{}} for {i} in range({{}})"
    template = f"sum({terms})" if join == "sum" else f"functools.reduce({join}, [{terms}])"
    if expr.callee is jnp.linalg.norm:
        total = call("jnp.sqrt", code(template, code("{} ** 2", term), count))
    else:
        total = code(template, term, count)
    total = code("{} / {}", total, count) if expr.callee is jnp.mean else total
    total = labelled(total, "total")
    yield Edit(expr, total)
    yield Edit(expr, call(materialized, total))


def _one_axis(reduction: Arguments) -> int | None:
    axis, rank = reduction.literal("axis"), reduction[0].rank
    return axis % rank if isinstance(axis, int) else 0 if axis is None and rank == 1 else None


def _reduce_by_slices(join: Any, x: Any, axis: int) -> Any:
    """Reduces an axis by joining slices, which XLA fuses with what makes them."""
    if x.shape[axis] <= 16:
        return functools.reduce(join, jnp.unstack(x, axis=axis))
    *parts, rest = jnp.split(x, [x.shape[axis] // 8 * n for n in range(1, 9)], axis)
    total = _reduce_by_slices(join, functools.reduce(join, parts), axis)
    return functools.reduce(join, jnp.unstack(rest, axis=axis), total)


def _by_slices(expr: Expr) -> Iterator[Edit]:
    given = expr.calls(*_FOLDS)
    if given and given.has_only(1, "axis", "keepdims") and given[0].has_type(jnp.float32):
        is_total = given.literal("axis") is None and given[0].rank > 1 and not given.get("keepdims")
        if (axis := 0 if is_total else _one_axis(given)) is None or given[0].shape[axis] < 2:
            return
        whole, along = named(given[0], "terms"), given.get("axis") or 0
        total = call(_reduce_by_slices, _FOLDS[expr.callee], whole, axis=along)
        total = code("{} / {}.shape[{}]", total, whole, along) if expr.callee is jnp.mean else total
        total = call(f"jnp.{expr.callee.__name__}", total) if is_total else total
        yield Edit(expr, call("jnp.expand_dims", total, along) if given.literal("keepdims") else total)


def _small_matmul(a: Any, b: Any) -> Any:
    """Returns `a @ b` as a sum of products, which XLA fuses with its neighbours."""
    if b.ndim == 1:
        return sum(a[..., k] * b[k] for k in range(len(b)))
    if a.ndim == 1:
        return sum(a[k] * b[..., k, :] for k in range(len(a)))
    return sum(a[..., :, k, None] * b[..., None, k, :] for k in range(a.shape[-1]))


def _as_sums(expr: Expr) -> Iterator[Edit]:
    given = expr.calls(jnp.matmul, jnp.dot)
    is_operator = isinstance(expr.node, ast.BinOp) and isinstance(expr.node.op, ast.MatMult)
    if is_operator or (given and given.has_only(2)):
        a, b = (given[0], given[1]) if given else expr.parts()
        if a.rank and 0 < b.rank <= (2 if expr.callee is jnp.dot else b.rank) and a.shape[-1] <= 2 * _SHORT:
            yield Edit(expr, call(_small_matmul, a, b))


def _stride_of(index: Expr) -> tuple[int, int] | None:
    """Returns the start and the step of `1::2`, `arange(1, n, 2)` or `2 * arange(n) + 1`."""
    if isinstance(index.value, slice):
        is_open = index.is_literal and not index.value.stop
        return (index.value.start or 0, index.value.step or 1) if is_open else None
    if counts := (index := index.resolved).calls(jnp.arange, np.arange):
        bounds = [each for name, each in counts.given.items() if name != "dtype"]
        if len(bounds) == 3 and bounds[0].is_literal and bounds[2].is_literal:
            return bounds[0].value, bounds[2].value
        return (0, 1) if len(bounds) == 1 else None
    if isinstance(index.node, ast.BinOp) and isinstance(index.node.op, ast.Add | ast.Mult):
        number, rest = sorted(index.parts(), key=lambda each: each.is_array)
        if number.is_literal and isinstance(n := number.value, int) and (inner := _stride_of(rest)):
            return (
                (inner[0] + n, inner[1])
                if isinstance(index.node.op, ast.Add)
                else (inner[0] * n, inner[1] * n)
            )
    return None


def _interleaved(expr: Expr) -> Iterator[Edit]:
    writes: dict[int, Expr] = {}
    array, places = expr, set[tuple[int, int]]()
    while len(writes) < min((step for _, step in places), default=2):
        try:
            inner, index, method, value = update_of(array.resolved)
        except Unwritable:
            break
        subscript = ast.copy_location(ast.Subscript(inner.node, index.node), index.node)
        items = items_of(type(expr)(expr.recording, subscript, array.resolved.time, None, inner.inlining))
        axis, item = next(iter(items.items())) if len(items) == 1 else (0, index)
        if method != "set" or not (stride := _stride_of(item)):
            break
        places.add((axis, stride[1]))
        writes.setdefault(stride[0], value)
        array = inner
    if len(places) != 1 or (step := min(places)[1]) < 2 or expr.shape[axis := min(places)[0]] % step:
        return
    shape, parts = (*expr.shape[:axis], expr.shape[axis] // step, *expr.shape[axis + 1 :]), list[Part]()
    for start in range(step):
        old = indexed(array, axis, expr.rank, f"{start or ''}::{step}")
        new = writes.get(start)
        is_whole = new is None or (new.shape == shape and new.value.dtype == expr.value.dtype)
        parts.append((new or old) if is_whole else call("jnp.full_like", old, new))
    is_last = axis == expr.rank - 1
    stack = call("jnp.stack", code("[{}]", listed(parts)), axis=-1 if is_last else axis + 1)
    yield Edit(expr, call("lax.collapse", stack, *([-2] if is_last else [axis, axis + 2])))


def _longest_first(scene: Scene) -> Iterator[Choice]:
    return (functools.partial(_interleaved, each) for each in sorted(scene.marked(), key=lambda e: -e.time))


def _unless_only(name: str) -> Callable[[Sequence[Change]], bool]:
    return lambda changes: {*map(topic_of, changes)} != {name}


POWERS = Idiom("powers", ["power-as-multiplies"], at_marks(_power))
IN_FLOATS = Idiom("in floats", ["integer-dot-as-float"], at_marks(functools.partial(_dot_in, "float32")))
IN_BF16 = Idiom("in bfloat16", ["dot-in-bf16"], at_marks(functools.partial(_dot_in, "bfloat16")))
PRECISION = Idiom("precision", ["dot-precision"], _precision)
SHORT_SUMS = Idiom(
    "short sums", ["unroll-reduce", "reduce-in-blocks", "long-axis-last", "reduce-as-slices"], _short_sums
)
BY_SLICES = Idiom(
    "sums of slices",
    ["reduce-as-slices", "reduce-in-blocks"],
    at_marks(_by_slices),
    _unless_only("reduce-as-slices"),
)
SMALL_PRODUCTS = Idiom(
    "small products", ["dot-as-sums", "long-axis-last"], at_marks(_as_sums), _unless_only("dot-as-sums")
)
INTERLEAVING = Idiom("interleaving", ["scatter-as-interleave"], _longest_first)

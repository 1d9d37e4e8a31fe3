"""Loops as a batch, with a running total or unrolled, and the branches in them as selects."""

import ast
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from hloscope.patching.code import Code, Part, call, code, code_of, listed, with_callee
from hloscope.patching.edits import Edit
from hloscope.patching.expressions import Arguments, Expr
from hloscope.patching.files import Unwritable
from hloscope.patching.idiom import Choice, Idiom, Scene, at_marks
from hloscope.patching.idioms.fences import update_of
from hloscope.patching.idioms.selections import items_of, with_items
from hloscope.patching.operations import Operation, carried

_REDUCTIONS: dict[Any, tuple[str, str]] = {
    jnp.sum: ("jnp.add", "0"),
    jnp.mean: ("jnp.add", "0"),
    jnp.prod: ("jnp.multiply", "1"),
    jnp.max: ("jnp.maximum", "-jnp.inf"),
    jnp.min: ("jnp.minimum", "jnp.inf"),
}


def _sum_of_steps(step: Any, init: Any, xs: Any) -> Any:
    """Runs a scan whose steps only add to the carry, as one batch."""
    zeros = jax.tree.map(jnp.zeros_like, init)
    added, ys = jax.vmap(step, in_axes=(None, 0))(zeros, xs)
    return jax.tree.map(lambda first, rest: first + rest.sum(0), init, added), ys


def _sum_of_trips(lower: int, upper: int, body: Any, init: Any) -> Any:
    """Runs a `fori_loop` whose trips only add to the carry, as one batch."""
    zeros = jax.tree.map(jnp.zeros_like, init)
    added = jax.vmap(body, in_axes=(0, None))(jnp.arange(lower, upper), zeros)
    return jax.tree.map(lambda first, rest: first + rest.sum(0), init, added)


def _batched(expr: Expr) -> Iterator[Edit]:
    if given := expr.calls(lax.map):
        yield Edit(expr, call(call("jax.vmap", given[0]), given[1]))
    elif (given := expr.calls(lax.scan)) and given.get("xs"):
        if not jax.tree.leaves(given.value("init")):
            batch = call("jax.vmap", given[0], in_axes="(None, 0)", out_axes="(None, 0)")
            yield Edit(expr, call(batch, given[1], given[2]))
        yield Edit(expr, call(_sum_of_steps, given[0], given[1], given[2]))
    elif given := expr.calls(lax.fori_loop):
        if _is_zero(given[3]):
            counts = call("jnp.arange", *([] if given[0].text == "0" else [given[0]]), given[1])
            batch = call(call("jax.vmap", given[2], in_axes="(0, None)"), counts, given[3])
            yield Edit(expr, code("{}.sum(axis=0)", batch))
        yield Edit(expr, call(_sum_of_trips, given[0], given[1], given[2], given[3]))
        yield from _rows_of(expr, given)


def _rows_of(expr: Expr, given: Arguments) -> Iterator[Edit]:
    """A loop that fills one row on each trip is the batch of those rows."""
    body = given[2].applied(ast.Call(given[2].node, [], []), expr)
    if body and body.inlining and given[0].text == "0" and given[3].shape[:1] == (given[1].value,):
        _, index, method, row = update_of(body.resolved)
        name = body.inlining.function.args.args[0].arg
        if method == "set" and index.text == name:
            arguments = {name: dataclasses.replace(index, inlining=None)}
            inlined = dataclasses.replace(
                row, inlining=dataclasses.replace(body.inlining, arguments=arguments)
            )
            rows = call("jax.vmap", code(f"lambda {name}: {{}}", _with_names(inlined, {name: name})))
            yield Edit(expr, call(rows, call("jnp.arange", given[1])))


def _with_names(expr: Expr, names: dict[str, Part]) -> Code:
    """Returns the expression with its variables written out, down to those that are named."""
    assert expr.inlining is not None
    changes: dict[ast.AST, Part] = {}
    for node in expr.scopes.free_names(expr.node):
        if expr.scopes.owner_of(node.id, node) is expr.inlining.function:
            if node.id not in names and not expr.part(node).origin:
                raise Unwritable
            changes[node] = names.get(node.id) or _with_names(expr.part(node).origin or expr, names)
    return code_of(expr, changes)


def _is_zero(expr: Expr) -> bool:
    zeros = expr.resolved.calls(jnp.zeros, jnp.zeros_like)
    return bool(zeros) or (expr.is_literal and isinstance(expr.value, int | float) and expr.value == 0)


def _reducing_scan(
    step: Any, init: Any, xs: Any = None, length: Any = None, *, join: Any, start: Any, **settings: Any
) -> Any:
    """Scans, and joins each step's output to a total in place of stacking it."""

    def folded(state: Any, x: Any) -> Any:
        carry, y = step(state[0], x)
        return (carry, join(state[1], y)), None

    first = jax.tree.map(lambda x: x[0], xs)
    total = jnp.full_like(jax.eval_shape(step, init, first)[1], start)
    return lax.scan(folded, (init, total), xs, length, **settings)[0]


def _reduced_in_loop(expr: Expr) -> Iterator[Edit]:
    if not (scan := expr.calls(lax.scan)) or len(readers := expr.readers(1) or []) != 1:
        return
    y = expr.unused_name("y", "output")
    stacked, step, each_step = readers[0], readers[0].parent, code(y)
    inner = stacked
    while step and step.is_array and step.shape[:1] == stacked.shape[:1] and step.rank == stacked.rank:
        operation = Operation(step)
        axes = zip(operation.operands, carried(operation.graph(), 0), strict=True)
        if any((at == 0) != (each.node is inner.node) for each, at in axes):
            return
        each_step = code_of(step, {inner.node: each_step})
        inner, step = step, step.parent
    if step is None:
        return
    result: Code = code("{}", stacked)
    if isinstance(step.node, ast.Subscript) and 0 in (items := items_of(step)) and items[0].text == "-1":
        join, start = code(f"lambda _, {y}: {{}}", each_step), "0"
        result = with_items(result, {axis - 1: each for axis, each in items.items() if axis})
    elif (given := step.calls(*_REDUCTIONS)) and given.has_only(2) and given.literal("axis") in (0, None):
        name, start = _REDUCTIONS[step.callee]
        join = code(name) if inner is stacked else code(f"lambda total, {y}: {name}(total, {{}})", each_step)
        if given.value("axis") is None and stacked.rank > 1:
            result = code(f"{{}}.{step.callee.__name__}()", result)
        if step.callee is jnp.mean:
            length = scan.get("length") or (call("len", scan["xs"]) if scan["xs"].is_array else None)
            result = code(
                "{} / {}", result, length or call("len", code("jax.tree.leaves({})[0]", scan["xs"]))
            )
    else:
        return
    loop = with_callee(expr, _reducing_scan, join=join, start=start)
    if isinstance(stacked.node, ast.Name):
        yield Edit(expr, dataclasses.replace(loop, also=((step, result),)))
    else:
        yield Edit(step, _replacing(result, stacked, code_of(stacked, {expr.node: loop})))


def _replacing(whole: Code, old: Expr, new: Code) -> Code:
    if whole.whole and whole.whole.node is old.node:
        return new
    pieces = (_replacing(each, old, new) if isinstance(each, Code) else each for each in whole.pieces)
    return dataclasses.replace(whole, pieces=tuple(pieces))


def _unrolled(scene: Scene) -> Iterator[Choice]:
    rewrites = [each for each in scene.changes if getattr(each, "name", "") == "unroll-loop"]
    factor = dict(rewrites[0].settings).get("factor", 4) if rewrites else True  # type: ignore[attr-defined]

    def offer(expr: Expr) -> Iterator[Edit]:
        if given := expr.calls(lax.scan, lax.fori_loop):
            if old := given.get("unroll"):
                yield Edit(old, code("{}", factor))
            else:
                yield Edit(expr, with_callee(expr, next(expr.parts()), unroll=factor))

    return at_marks(offer)(scene)


def _selects(expr: Expr) -> Iterator[Edit]:
    """Under `vmap` every branch runs in any case, and JAX copies what the branches read for each row."""
    if given := expr.calls(lax.cond):
        values = [*given.given.get("operands", ()), *filter(None, [given.get("operand")])]
        operands = ast.Call(given[1].node, [each.node for each in values], [])
        sides = [given[n].applied(operands, expr) or call(given[n], *values) for n in (1, 2)]
        if expr.is_array:
            yield Edit(expr, call("jnp.where", given[0], *sides), is_final=False)
        else:
            select = call("functools.partial", "jnp.where", given[0])
            yield Edit(expr, call("jax.tree.map", select, *sides), is_final=False)
    elif (given := expr.calls(lax.switch)) and expr.is_array and not given.get("operand"):
        branch, arguments = expr.unused_name("branch", "each"), given.given.get("operands", ())
        results = code(f"*({branch}({{}}) for {branch} in {{}})", listed(arguments), given[1])
        index = call("jnp.clip", given[0], 0, code("len({}) - 1", given[1]))
        yield Edit(expr, call("lax.select_n", index, dataclasses.replace(results, is_bare=True)))


def _select_into_update(expr: Expr) -> Iterator[Edit]:
    if not (given := expr.calls(jnp.where, lax.select)) or len(given.given) != 3 or given[0].size > 1:
        return
    for changed, same in ((1, 2), (2, 1)):
        update = given[changed].resolved
        if ".at[" in update.text and isinstance(update.node, ast.Call):
            array, index, method, value = update_of(update)
            if ast.dump(array.resolved.node) == ast.dump(given[same].resolved.node):
                idle = {"add": 0, "multiply": 1}.get(method, code("{}[{}]", array, index))
                sides = (value, idle) if changed == 1 else (idle, value)
                yield Edit(expr, code_of(update, {value.node: call("jnp.where", given[0], *sides)}))


def _around_marks(scene: Scene) -> Iterator[Choice]:
    """The ops of a branch have the `cond` on their stacks only if that is short."""
    calls = (each for each in scene.expressions if each.calls(lax.cond, lax.switch))
    marked = {each.node for each in scene.marked()}
    for each in calls:
        functions = [*each.parts(), *(part.resolved for part in each.parts())]
        if each.node in marked or any(node in marked for one in functions for node in ast.walk(one.node)):
            yield functools.partial(_selects, each)


BATCHES = Idiom("batches", ["loop-as-batch"], at_marks(_batched))
TOTALS = Idiom("totals", ["reduce-in-loop"], at_marks(_reduced_in_loop))
UNROLLING = Idiom("unrolling", ["unroll-loop", "unroll-short-loop"], _unrolled)
SELECTS = Idiom("selects", ["dot-without-repeats", "select-into-update"], _around_marks)
UPDATES = Idiom("updates", ["select-into-update"], at_marks(_select_into_update))

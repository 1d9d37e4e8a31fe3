"""Running totals as one pass, sliding windows one axis at a time, and pools with a plain gradient."""

import ast
import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from hloscope.patching.code import Part, call, code, with_callee
from hloscope.patching.edits import Edit
from hloscope.patching.expressions import Expr
from hloscope.patching.idiom import Idiom, at_marks
from hloscope.patching.idioms.fences import materialized

_RUNNING: dict[Any, str] = {
    **dict.fromkeys([jnp.cumsum, jnp.cumulative_sum, lax.cumsum], "jnp.add"),
    **dict.fromkeys([jnp.cumprod, jnp.cumulative_prod, lax.cumprod], "jnp.multiply"),
    lax.cummax: "jnp.maximum",
    lax.cummin: "jnp.minimum",
    lax.cumlogsumexp: "jnp.logaddexp",
}
_STARTS = {"jnp.add": "0", "jnp.multiply": "1", "jnp.logaddexp": "-jnp.inf"}
_LONG = 4096


def _accumulate(join: Any, x: Any, axis: int = 0, start: Any = None, reverse: bool = False) -> Any:
    """Returns the running result of `join` along an axis, in one pass."""

    def step(total: Any, row: Any) -> Any:
        total = join(total, row)
        return total, total

    rows = jnp.moveaxis(x, axis, 0)
    first = rows[-1 if reverse else 0]
    first = first if start is None else jnp.full_like(first, start)
    return jnp.moveaxis(lax.scan(step, first, rows, reverse=reverse)[1], 0, axis)


def _long_cumsum(x: Any, axis: int = 0, block: int = 1024) -> Any:
    """Returns the running sum in one pass, in blocks so that it does not drift."""
    rows = jnp.moveaxis(x, axis, 0)
    padded = jnp.pad(rows, [(0, -len(rows) % block)] + [(0, 0)] * (x.ndim - 1))
    blocks = padded.reshape(-1, block, *rows.shape[1:])
    within = lax.map(lambda part: _accumulate(jnp.add, part, start=0), blocks)
    before = jnp.cumulative_sum(within[:-1, -1:], axis=0, include_initial=True)
    return jnp.moveaxis(lax.collapse(within + before, 0, 2)[: len(rows)], 0, axis)


def _running(expr: Expr) -> Iterator[Edit]:
    if (given := expr.calls(*_RUNNING)) and given.has_only(1, "axis", "reverse"):
        join, x = _RUNNING[expr.callee], given[0]
    elif "accumulate" in expr.text and isinstance(ufunc := getattr(expr.callee, "__self__", None), jnp.ufunc):
        given, join = expr.calls(expr.callee), f"jnp.{getattr(ufunc, '__name__', '')}"
        x = given[0] if given and given.has_only(2) else expr
    if not given or not given.has_only(1, "axis", "reverse") or x.value.dtype != expr.value.dtype:
        return
    array: Part = code("{}.ravel()", x) if x.rank > expr.rank else x
    axis = given.get("axis") if given.value("axis") is not None else None
    is_long = (
        join == "jnp.add" and expr.has_type(jnp.inexact) and expr.shape[given.value("axis") or 0] > _LONG
    )
    if is_long and not given.get("reverse"):
        yield Edit(expr, call(_long_cumsum, array, axis=axis))
    else:
        reverse = given.get("reverse")
        yield Edit(expr, call(_accumulate, join, array, axis=axis, start=_STARTS.get(join), reverse=reverse))


def _separable_window(x: Any, start: Any, join: Any, window: Any, strides: Any, padding: Any) -> Any:
    """Does what `lax.reduce_window` does, one axis at a time, from shifted slices."""
    if isinstance(padding, str):
        padding = lax.padtype_to_pads(x.shape, window, strides, padding)
    x = jnp.pad(x, padding, constant_values=start)
    for axis, (size, step) in enumerate(zip(window, strides, strict=True)):
        if size * step > 1:
            span = x.shape[axis] - size + 1
            parts = [lax.slice_in_dim(x, i, i + span, step, axis) for i in range(size)]
            x = materialized(functools.reduce(join, parts))
    return x


def _window(expr: Expr) -> Iterator[Edit]:
    if (given := expr.calls(lax.reduce_window)) and given.has_only(6) and given[0].is_array:
        yield Edit(expr, _drop_in(expr, _separable_window))
    elif parts := _flax_pool(expr):
        result, given = call(_separable_window, *parts), expr.calls(expr.callee)
        if given and parts[1] == 0:
            result = code("{} / {}", result, int(np.prod(given.value("window_shape"))))
        yield Edit(expr, result)


def _max_of_tiles(x: Any, window: Any) -> Any:
    """Max-pools windows that do not overlap, with a gradient made of selects."""
    x = lax.slice(x, [0] * x.ndim, np.array(x.shape) // window * window)
    for axis in reversed(range(x.ndim)):
        tiles = x.reshape(*x.shape[:axis], -1, window[axis], *x.shape[axis + 1 :])
        x, *rest = jnp.unstack(tiles, axis=axis + 1)
        for tap in rest:
            x = jnp.where((x >= tap) | jnp.isnan(x), x, tap)  # The first wins a tie.
    return x


def _tiled_pool(x: Any, start: Any, join: Any, window: Any, strides: Any, padding: Any) -> Any:
    """Pools windows that do not overlap, with a gradient made of selects."""
    assert tuple(window) == tuple(strides)
    if isinstance(padding, str):
        padding = lax.padtype_to_pads(x.shape, window, strides, padding)
    x = jnp.pad(x, padding, constant_values=start)
    counts = np.array(x.shape) // window
    x = lax.slice(x, [0] * x.ndim, counts * window)
    inner = tuple(range(1, 2 * x.ndim, 2))

    def taps_of(tiles: Any) -> Any:
        tiles = jnp.moveaxis(tiles, inner, range(x.ndim))
        return [tiles[at] for at in np.ndindex(*window)]

    pool = jax.custom_jvp(lambda tiles: functools.reduce(join, taps_of(tiles)))

    def derivative(change: Any, _: Any, tiles: Any) -> Any:
        best, *rest = taps_of(tiles)
        winner = jnp.zeros(counts, int)
        for n, tap in enumerate(rest, 1):
            stays = best >= tap if join is lax.max else best <= tap
            best, winner = jnp.where(stays, best, tap), jnp.where(stays, winner, n)
        numbers = np.arange(len(rest) + 1).reshape(np.insert(window, range(x.ndim), 1))
        has_won = jnp.expand_dims(winner, inner) == numbers
        return jnp.where(has_won, change, 0).sum(inner)

    pool.defjvps(derivative)
    return pool(x.reshape(np.insert(window, range(x.ndim), counts)))


def _shifted_pool(x: Any, start: Any, join: Any, window: Any, strides: Any, padding: Any) -> Any:
    """Pools with selects, so that its gradient is made of them too."""
    if isinstance(padding, str):
        padding = lax.padtype_to_pads(x.shape, window, strides, padding)
    x = jnp.pad(x, padding, constant_values=start)
    spans = np.subtract(x.shape, window) + 1
    best, *rest = (lax.slice(x, at, at + spans, strides) for at in np.ndindex(*window))
    for tap in rest:
        stays = best >= tap if join is lax.max else best <= tap  # The first wins a tie.
        best = jnp.where(stays | (best != best), best, tap)
    return best


def _pool(expr: Expr) -> Iterator[Edit]:
    if (given := expr.calls(lax.reduce_window)) and given.has_only(6) and given[0].is_array:
        strides, padding = given.get("window_strides"), given.get("padding")
        is_tiled = strides is not None and tuple(given[3].value) == tuple(strides.value or ())
        is_valid = padding is None or (padding.is_literal and padding.value == "VALID")
        is_always_tiled = strides and ast.dump(given[3].resolved.node) == ast.dump(strides.resolved.node)
        if is_always_tiled and is_valid and given[2].value is lax.max:
            yield Edit(expr, call(_max_of_tiles, given[0], given[3]))
        yield from (Edit(expr, _drop_in(expr, each)) for each in [_shifted_pool, _tiled_pool][: 1 + is_tiled])
    elif (parts := _flax_pool(expr)) and parts[1] != 0:
        x, _, join, window, steps, edges = parts
        if (join, steps, edges) == ("lax.max", window, '"VALID"'):
            yield Edit(expr, call(_max_of_tiles, x, window))
        helpers = [_shifted_pool, _tiled_pool][: 1 + (window == steps)]
        yield from (Edit(expr, call(each, *parts)) for each in helpers)


def _drop_in(expr: Expr, helper: Any) -> Any:
    given = expr.calls(lax.reduce_window)
    assert given is not None
    if isinstance(expr.node, ast.Call) and len(given.given) == 6 and len(expr.node.args) >= 5:
        return with_callee(expr, helper)
    strides = given.get("window_strides") or (1,) * expr.rank
    return call(helper, given[0], given[1], given[2], given[3], strides, given.get("padding") or '"VALID"')


def _flax_pool(expr: Expr) -> list[Part]:
    """Returns the arguments of `lax.reduce_window` that one of Flax's pools stands for, or none."""
    kinds: dict[str, list[Part]] = {
        "max_pool": ["-jnp.inf", "lax.max"],
        "min_pool": ["jnp.inf", "lax.min"],
        "avg_pool": [0, "lax.add"],
    }
    name = getattr(expr.callee, "__name__", "")
    if (
        name not in kinds
        or not expr.callee.__module__.startswith("flax.")
        or not (given := expr.calls(expr.callee))
    ):
        return []
    if not given.has_only(4) or not isinstance(given.value("padding"), str):
        return []
    window = tuple(given.literal("window_shape"))
    batch, strides = (1,) * (expr.rank - len(window) - 1), given.literal("strides") or (1,) * len(window)
    return [
        given[0],
        *kinds[name],
        (*batch, *window, 1),
        (*batch, *strides, 1),
        given.get("padding") or '"VALID"',
    ]


RUNNING = Idiom("running totals", ["cumulative-as-scan"], at_marks(_running))
WINDOWS = Idiom("windows", ["window-as-slices"], at_marks(_window))
POOLS = Idiom("pools", ["pool-gradient-as-select", "pool-gradient-as-scatter"], at_marks(_pool))

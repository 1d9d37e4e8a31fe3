"""The few values that are read of a sort, found without it: `lax.top_k`, `min`, or a small network."""

import ast
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
from jax import lax

from hloscope.patching.code import Code, Part, bare, call, code, code_of, indexed, with_callee
from hloscope.patching.edits import Edit
from hloscope.patching.expressions import Expr
from hloscope.patching.files import Unwritable
from hloscope.patching.idiom import Choice, Idiom, Scene, at_marks
from hloscope.patching.idioms.selections import items_of, with_items

_Index = Expr | tuple[Expr | None, Expr | None, Expr | None]
"""One position, or the start, the stop and the step of a slice."""

_TAKERS = (jnp.take, lax.index_in_dim, lax.slice_in_dim)
_NETWORK, _COUNTING = 32, 64
_NAN = "top_k takes a NaN whose sign bit is set for the smallest value, where a sort puts every NaN last."


def _largest_at(x: Any, k: int, axis: int = -1) -> Any:
    """Returns the positions of the `k` largest values along an axis, largest first."""
    rows = jnp.moveaxis(x, axis, -1)
    _, positions = lax.top_k(rows.reshape(-1, rows.shape[-1]), k)  # Fast for a matrix.
    return jnp.moveaxis(positions.reshape(*rows.shape[:-1], k), -1, axis)


def _largest(x: Any, k: int, axis: int = -1) -> Any:
    """Returns the `k` largest values along an axis, largest first."""
    return jnp.take_along_axis(x, _largest_at(x, k, axis), axis)


def _last_in_order(x: Any, axis: int = -1) -> Any:
    """Returns the maximum as a sort finds it, which counts NaN as the largest."""
    return jnp.where(jnp.isnan(x).any(axis), jnp.nan, x.max(axis))


def _ordered_slices(x: Any, axis: int) -> Any:
    """Sorts a short axis by exchanging neighbours, and returns its slices in order."""
    values = list(jnp.unstack(x, axis=axis))
    for sweep in range(len(values)):
        for i in range(sweep % 2, len(values) - 1, 2):
            a, b = values[i : i + 2]
            swap = ~(a <= b) & (b == b)  # NaNs go last.
            values[i : i + 2] = jnp.where(swap, b, a), jnp.where(swap, a, b)
    return values


def _short_sort(x: Any, axis: int = -1) -> Any:
    """Sorts a short axis in all rows at once."""
    return jnp.stack(_ordered_slices(x, axis), axis)


def _short_median(x: Any, axis: int, keepdims: bool = False) -> Any:
    """Returns the median of a short axis, by exchanging neighbours in all rows."""
    values = list(jnp.unstack(x, axis=axis))
    for sweep in range(len(values)):
        for i in range(sweep % 2, len(values) - 1, 2):
            a, b = values[i : i + 2]
            values[i : i + 2] = jnp.where(a < b, a, b), jnp.where(a < b, b, a)
    median = (values[(len(values) - 1) // 2] + values[len(values) // 2]) / 2
    for each in jnp.unstack(x, axis=axis):
        median = jnp.where(jnp.isnan(each), jnp.nan, median)
    return jnp.expand_dims(median, axis) if keepdims else median


def _short_quantile(x: Any, q: float, axis: int, keepdims: bool = False) -> Any:
    """Returns a quantile of a short axis, in all rows at once."""
    values, rank = _ordered_slices(x, axis), q * (x.shape[axis] - 1)
    result = values[int(rank)] * (1 - rank % 1) + values[math.ceil(rank)] * (rank % 1)
    result = jnp.where(jnp.isnan(values[-1]), jnp.nan, result)
    return jnp.expand_dims(result, axis) if keepdims else result


def _ranked_argsort(x: Any, axis: int = -1) -> Any:
    """Argsorts a short axis in all rows at once, by counting what goes before."""
    x = jnp.moveaxis(x, axis, 0)
    places = jnp.arange(len(x)).reshape(-1, *[1] * (x.ndim - 1))
    ranks = jnp.zeros(x.shape, int)
    for i, other in enumerate(x):
        is_less = ~(x <= other) & (other == other)  # NaNs go last.
        ranks += jnp.where(i < places, (other <= x) | (x != x), is_less)
    order = sum(i * (rank == places) for i, rank in enumerate(ranks))
    return jnp.moveaxis(order, 0, axis)


def _outer_quantile(x: Any, q: float, axis: int | None = None, keepdims: bool = False) -> Any:
    """Returns a quantile near 0 or 1 from the values at that end, with no sort."""
    if axis is None:
        result = _outer_quantile(x.ravel(), q, 0)
        return result.reshape([1] * x.ndim) if keepdims else result
    sign, rank = (1 if q > 0.5 else -1), min(q, 1 - q) * (x.shape[axis] - 1)
    top = sign * _largest(sign * x, math.ceil(rank) + 1, axis)
    near, far = (lax.index_in_dim(top, i, axis) for i in (int(rank), math.ceil(rank)))
    result = near * (1 - rank % 1) + far * (rank % 1)
    result = jnp.where(jnp.isnan(x).any(axis, keepdims=True), jnp.nan, result)
    return result if keepdims else result.squeeze(axis)


def _value_at_rank(x: Any, rank: int, axis: int) -> Any:
    """Returns what a sort of float32 would put at a position, found bit by bit."""
    bits = x.view(jnp.uint32)
    # These keys have the order of the floats.
    keys = jnp.where(bits >> 31, ~bits, bits | jnp.uint32(1 << 31))

    def refine(step: Any, known: Any) -> Any:
        guess = known | jnp.uint32(1 << 31) >> jnp.uint32(step)
        return jnp.where((keys < guess).sum(axis, keepdims=True) <= rank, guess, known)

    key = lax.fori_loop(0, 32, refine, jnp.zeros_like(lax.index_in_dim(keys, 0, axis)))
    return jnp.where(key >> 31, key ^ jnp.uint32(1 << 31), ~key).view(jnp.float32)


def _bisected_quantile(x: Any, q: float, axis: int | None = None, keepdims: bool = False) -> Any:
    """Returns a quantile of float32 values, with no sort."""
    if axis is None:
        result = _bisected_quantile(x.ravel(), q, 0)
        return result.reshape([1] * x.ndim) if keepdims else result
    rank = q * (x.shape[axis] - 1)
    low = _value_at_rank(lax.stop_gradient(x), int(rank), axis)
    high = jnp.where(x > low, x, jnp.inf).min(axis, keepdims=True)
    high = jnp.where((x <= low).sum(axis, keepdims=True) > math.ceil(rank), low, high)
    result = low * (1 - rank % 1) + high * (rank % 1)
    result = jnp.where(jnp.isnan(x).any(axis, keepdims=True), jnp.nan, result)
    return result if keepdims else result.squeeze(axis)


@dataclass(frozen=True)
class _Sort:
    """A sort, as its reader sees it after any reversals and changes of sign."""

    call: Expr
    keys: Expr
    axis: int
    gives_indices: bool
    is_descending: bool
    negates_keys: bool = False
    negates_result: bool = False
    ties_last_first: bool = False

    def reversed(self) -> "_Sort":
        return replace(self, is_descending=not self.is_descending, ties_last_first=not self.ties_last_first)


def _sort_of(expr: Expr) -> _Sort:
    expr = expr.resolved
    if (given := expr.calls(jnp.sort, jnp.argsort, lax.sort)) and given[0].is_array:
        axis = given.literal("dimension" if expr.callee is lax.sort else "axis")
        if axis is None:
            raise Unwritable
        keys, negated = given[0], _operand_of_minus(given[0])
        is_descending = bool(given.literal("descending"))
        return _Sort(
            expr, negated or keys, axis % keys.rank, expr.callee is jnp.argsort, is_descending, bool(negated)
        )
    if (inner := _operand_of_minus(expr)) and not (sort := _sort_of(inner)).gives_indices:
        return replace(sort, negates_result=not sort.negates_result)
    if given := expr.calls(jnp.flip):
        axis = given.literal("axis") if expr.rank > 1 else 0
        if isinstance(axis, int) and (sort := _sort_of(given[0])).axis == axis % expr.rank:
            return sort.reversed()
    items, sort = items_of(expr), _sort_of(next(expr.parts()))
    if [*items] != [sort.axis] or ast.unparse(items[sort.axis].node) != "::-1":
        raise Unwritable
    return sort.reversed()


def _operand_of_minus(expr: Expr) -> Expr | None:
    match expr.node:
        case ast.UnaryOp(ast.USub(), operand):
            return expr.part(operand)
    return None


def _ends(scene: Scene) -> Iterator[Choice]:
    for each in scene.expressions:
        if (isinstance(each.node, ast.Subscript) or each.calls(*_TAKERS)) and scene.reaches_mark(each):
            yield functools.partial(_end_of, scene, each)


def _selection(root: Expr) -> tuple[_Sort, _Index, dict[int, Expr]]:
    """Returns the sort that an expression reads, what it takes along that axis, and along the others."""
    if given := root.calls(*_TAKERS):
        sort, is_slice = _sort_of(given[0]), root.callee is lax.slice_in_dim
        if (
            not given.has_only(2, "limit_index", "axis", "keepdims")
            or (root.rank == given[0].rank) != is_slice
        ):
            raise Unwritable
        if (given.literal("axis") if given[0].rank > 1 else 0) not in (sort.axis, sort.axis - given[0].rank):
            raise Unwritable
        lower, upper = (None if given[n].value is None else given[n] for n in (1, 1 + is_slice))
        return sort, (lower, upper, None) if is_slice else given[1], {}
    items, sort = items_of(root), _sort_of(next(root.parts()))
    if (item := items.pop(sort.axis, None)) is None:
        raise Unwritable
    if not isinstance(item.node, ast.Slice):
        return sort, item, items
    lower, upper, step = (
        item.part(each) if each else None for each in (item.node.lower, item.node.upper, item.node.step)
    )
    return sort, (lower, upper, step), items


def _end_of(scene: Scene, root: Expr) -> Iterator[Edit]:
    sort, item, items = _selection(root)
    if not scene.marks_on(sort.call):
        return
    reader, inner = root, root.node
    if (parent := root.parent) and parent.calls(jnp.mean, jnp.sum):
        reader = parent
    minus = (
        reader.parent
        if reader.parent and _operand_of_minus(reader.parent) and not sort.gives_indices
        else None
    )
    sort = replace(sort, negates_result=sort.negates_result != bool(minus))

    def edit(found: Code, is_turned: bool, note: str = "") -> Edit:
        """A minus sign around the expression goes into the new code, where two may cancel."""
        new = with_items(code("-{}", found) if is_turned else found, others)
        return Edit(minus or root, code_of(reader, {inner: new}) if minus else new, note=note, is_final=False)

    is_tail, count, then, is_backwards = _reading(item, sort)
    sort = sort.reversed() if is_tail else sort
    others: dict[int, Part] = {n - (n > sort.axis and isinstance(item, Expr)): e for n, e in items.items()}
    wants_largest = sort.is_descending != sort.negates_keys
    is_negative = sort.negates_keys != sort.negates_result and not sort.gives_indices
    rank, note = sort.keys.rank, _NAN if sort.keys.has_type(jnp.inexact) else ""
    if count == 1 and isinstance(item, Expr):
        yield from (edit(each, is_negative) for each in _extremes(sort, wants_largest))
    for top in _tops(sort, count, wants_largest):
        top = indexed(top, sort.axis, rank, "::-1") if is_tail != is_backwards and then != "-1" else top
        top = indexed(top, sort.axis, rank, then) if then else top
        yield edit(top, not sort.gives_indices and is_negative == wants_largest, note)


def _reading(item: _Index, sort: _Sort) -> tuple[bool, Part, Part, bool]:
    """Returns whether an index reads the far end, how many values from that end, and which of those.

    The last result says whether it reads them in the opposite order to the sort's.
    """
    length = sort.keys.shape[sort.axis]
    if isinstance(item, Expr) and isinstance(item.value, int):
        if item.value < 0 or item.value > length / 2:
            return True, _from_end(item, sort), "-1", False
        return False, item.value + 1 if item.is_literal else code("{} + 1", item), "-1", False
    if isinstance(item, tuple):
        lower, upper, step = item
        if not step and lower and lower.value > length / 2 and not upper:
            return True, _from_end(lower, sort), None, False
        if not step and upper and upper.value > 0 and (not lower or lower.value >= 0):
            return False, upper, bare("{}:", lower) if lower and lower.text != "0" else None, False
        if not step and lower and lower.value < 0 and (not upper or upper.value < 0):
            return True, _minus(lower), bare(":{}", upper) if upper else None, False
        if step and step.text == "-1" and not lower and upper and upper.value < -1:
            return True, -upper.value - 1 if upper.is_literal else code("{} - 1", _minus(upper)), None, True
    raise Unwritable


def _from_end(position: Expr, sort: _Sort) -> Part:
    """Returns how many values there are from a position to the end."""
    match position.node:
        case _ if position.value < 0:
            return _minus(position)
        case ast.BinOp(left, ast.Sub(), right) if position.part(left).value == sort.keys.shape[sort.axis]:
            count = position.part(right)
            if not position.part(left).is_literal:
                return count.value if isinstance(right, ast.Constant) else count
    return code("{}.shape[{}] - {}", sort.keys, sort.axis, position)


def _minus(expr: Expr) -> Part:
    return (
        -expr.value if expr.is_literal and not expr.origin else _operand_of_minus(expr) or code("-{}", expr)
    )


def _extremes(sort: _Sort, wants_largest: bool) -> Iterator[Code]:
    axis, end = sort.axis if sort.keys.rank > 1 else None, "max" if wants_largest else "min"
    name = f"arg{end}" if sort.gives_indices else end
    if sort.keys.has_type(jnp.floating) and not sort.is_descending:  # A sort puts NaNs last.
        name = f"nan{name}"
    if not (sort.gives_indices and sort.ties_last_first):
        yield call(f"jnp.{name}", sort.keys, axis=axis)
    if name == "max":
        yield call(_last_in_order, sort.keys, axis=axis)


def _tops(sort: _Sort, count: Part, wants_largest: bool) -> Iterator[Code]:
    """Yields the values from one end, or their indices. The smallest values come with their sign turned."""
    rank, axis = sort.keys.rank, None if sort.axis == sort.keys.rank - 1 else sort.axis
    keys = (
        code_of(sort.keys)
        if wants_largest
        else code("{}{}", "-" if sort.keys.has_type(jnp.floating) else "~", sort.keys)
    )
    is_mirrored = sort.gives_indices and sort.ties_last_first  # Of equal values, `top_k` takes the first.
    keys = indexed(keys, sort.axis, rank, "::-1") if is_mirrored else keys
    plain = code("{}[{}]", call("lax.top_k", keys, count, axis=axis), int(sort.gives_indices))
    for each in (plain, call(_largest_at if sort.gives_indices else _largest, keys, count, axis=axis)):
        if not wants_largest and not sort.gives_indices and not sort.keys.has_type(jnp.floating):
            each = code("{} + 1", each)
        yield (
            code("{}.shape[{}] - 1 - {}", sort.keys, -1 if axis is None else axis, each)
            if is_mirrored
            else each
        )


def _whole(expr: Expr) -> Iterator[Edit]:
    if given := expr.calls(jnp.median, jnp.quantile, jnp.percentile):
        if not given.has_only(1, "q", "axis", "keepdims") or not isinstance(given.value("axis"), int | None):
            return
        x, axis, q = given[0], given.value("axis"), given.get("q")
        length, share = x.size if axis is None else x.shape[axis], q.value if q else 0.5
        if not q and axis is not None and length <= _NETWORK:
            yield Edit(expr, with_callee(expr, _short_median))
        if not isinstance(share, int | float):
            return
        position: Part = q or 0.5
        if q and expr.callee is jnp.percentile:
            share, position = share / 100, code("{} / 100", q)
        settings = {name: given.get(name) for name in ("axis", "keepdims")}
        if q and axis is not None and length <= _NETWORK:
            yield Edit(expr, call(_short_quantile, x, position, **settings))
        if min(share, 1 - share) < 0.1:
            yield Edit(expr, call(_outer_quantile, x, position, **settings))
        if x.value.dtype == jnp.float32:
            note = "The bisected quantile has no gradient, so keep the sort where one is taken."
            yield Edit(expr, call(_bisected_quantile, x, position, **settings), note=note)
    elif (
        (given := expr.calls(jnp.sort, jnp.argsort)) and given.has_only(2) and given.value("axis") is not None
    ):
        length = given[0].shape[given.value("axis")]
        if length <= _NETWORK and expr.callee is jnp.sort:
            yield Edit(expr, with_callee(expr, _short_sort))
        if length <= _COUNTING and expr.callee is jnp.argsort:
            yield Edit(expr, with_callee(expr, _ranked_argsort))
        elif length <= _COUNTING:
            axis = given.get("axis") or -1
            yield Edit(
                expr, call("jnp.take_along_axis", given[0], call(_ranked_argsort, given[0], axis), axis)
            )


_SORTS = ["sort-as-top-k", "sort-as-selection", "sort-as-network", "sort-by-counting"]
ENDS = Idiom("ends of a sort", _SORTS[:2], _ends)
WHOLE = Idiom("sorts", _SORTS, at_marks(_whole))

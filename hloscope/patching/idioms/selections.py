"""A slice taken before the costly steps and not after them: `h[:, -1] @ w`."""

import ast
import functools
from collections.abc import Iterator

import jax.numpy as jnp
from jax import lax

from hloscope.patching.code import Code, Part, bare, code, code_of, listed
from hloscope.patching.edits import Edit
from hloscope.patching.expressions import Expr
from hloscope.patching.files import Unwritable
from hloscope.patching.idiom import Choice, Idiom, Scene
from hloscope.patching.idioms.products import ALGEBRA
from hloscope.patching.slicing import Pick, Slicer, at_index

_TAKERS = (jnp.take, lax.slice_in_dim, lax.index_in_dim, lax.dynamic_slice_in_dim, lax.dynamic_index_in_dim)


def items_of(expr: Expr) -> dict[int, Expr]:
    """Returns the indices in `x[...]` that select something, by the axis of `x`."""
    if not isinstance(expr.node, ast.Subscript) or not (array := expr.part(expr.node.value)).is_array:
        raise Unwritable
    nodes = expr.node.slice.elts if isinstance(expr.node.slice, ast.Tuple) else [expr.node.slice]
    items, texts = list(map(expr.part, nodes)), list(map(ast.unparse, nodes))
    if any(
        each.value is None or isinstance(each.value, tuple | list) or each.has_type(bool) for each in items
    ):
        raise Unwritable
    dots = texts.index("...") if "..." in texts else len(items)
    axes = (number if number < dots else number + array.rank - len(items) for number in range(len(items)))
    return {axis: e for axis, e, text in zip(axes, items, texts, strict=True) if text not in (":", "...")}


def with_items(array: Part, items: dict[int, Part]) -> Code:
    if not items:
        return code("{}", array)
    return code("{}[{}]", array, listed(items.get(axis, ":") for axis in range(max(items) + 1)))


def find(scene: Scene) -> Iterator[Choice]:
    for each in scene.expressions:
        if each.is_array and scene.reaches_mark(each):
            yield functools.partial(
                _subscript if isinstance(each.node, ast.Subscript) else _call, scene, each
            )


def _subscript(scene: Scene, root: Expr) -> Iterator[Edit]:
    items = items_of(root)
    assert isinstance(root.node, ast.Subscript)
    array = root.part(root.node.value)
    lengths = {axis: _length(each, array.shape[axis]) for axis, each in items.items()}
    if not items or sum(each.rank for each in items.values()) > 1:
        return
    axis = min(items, key=lambda axis: (lengths[axis] or 1) / array.shape[axis])
    item, rest = items[axis], {number: each for number, each in items.items() if number != axis}
    if (lengths[axis] or 1) >= array.shape[axis]:
        return
    shifted: dict[int, Part] = {n - (n > axis and lengths[axis] is None): each for n, each in rest.items()}
    plans = [(at_index(item, lengths[axis], can_move=_can_move(item)), shifted)]
    if lengths[axis] is None and isinstance(item.value, int) and item.is_literal:
        # A step that names its axes by number still works if the axis stays.
        stop = item.value + 1 or ""
        plans.append((at_index(bare(f"{item.value or ''}:{stop}"), 1, can_move=True), {**rest, axis: "0"}))
    found = []
    for pick, others in plans:
        slicer = Slicer(pick, scene.reaches_mark)
        new = with_items(slicer.part_of(array, axis), others)
        found.append((sum(each.size for each in slicer.passed if scene.marks_on(each)), new))
    most = max(saved for saved, _ in found)
    yield from (Edit(root, new, is_final=False) for saved, new in found if saved == most > 0)


def _call(scene: Scene, root: Expr) -> Iterator[Edit]:
    if not (call := root.calls(*_TAKERS)) or call.value("axis") is None or root.rank > call[0].rank:
        return
    axis = call.literal("axis") % call[0].rank

    def take(array: Expr, at: int) -> Code:
        if not call.get("axis") and at != axis:
            raise Unwritable
        return code_of(root, {call[0].node: array, **({call["axis"].node: at} if call.get("axis") else {})})

    can_move = all(_can_move(each) for each in call.given.values() if each is not call[0])
    pick = Pick(take, root.shape[axis] if root.rank == call[0].rank else None, can_move)
    slicer = Slicer(pick, scene.reaches_mark)
    new = slicer.part_of(call[0], axis)
    if root.size < call[0].size and any(map(scene.marks_on, slicer.passed)):
        yield Edit(root, new, is_final=False)


def _length(item: Expr, whole: int) -> int | None:
    if isinstance(item.value, slice):
        return len(range(whole)[item.value])
    return item.size if item.rank else None


def _can_move(index: Expr) -> bool:
    scopes = index.scopes
    stores = (each for name in scopes.free_names(index.node) for each in scopes.stores(name.id, name))
    return all(isinstance(e, ast.arg) or scopes.scope_of(e) is index.file.tree for e in stores)


IDIOM = Idiom("selections", ALGEBRA, find)

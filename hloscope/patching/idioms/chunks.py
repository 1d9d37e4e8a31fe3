"""Less memory by a loop over chunks of rows, each of which a gradient recomputes."""

import ast
import contextlib
import dataclasses
import math
import re
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from hloscope import units
from hloscope.changes.remat import Chunk
from hloscope.patching.code import Code, Part, call, code, code_of, listed
from hloscope.patching.edits import Edit, Enclosure
from hloscope.patching.expressions import Expr
from hloscope.patching.files import Unwritable
from hloscope.patching.idiom import Choice, Idiom, Scene, lacks
from hloscope.patching.marks import MEMORY
from hloscope.patching.regions import Cut, Region

_MAX_REGIONS = 40
_LEAST_SHARE = 0.02
"""Of the bytes of all large values. A region with less is not worth a loop."""
_CHUNKS = 16
"""How many to make where the recipe has no size for them."""


def _in_chunks(function: Any, *arrays: Any, size: int) -> Any:
    """Calls `function` on `size` rows at a time. A gradient recomputes them."""

    @jax.checkpoint
    def one_row(row: Any) -> Any:
        results = function(*(each[None] for each in row))
        return jax.tree.map(lambda each: each[0], results)

    return lax.map(one_row, arrays, batch_size=size)


def _in_chunks_along(function: Any, *arrays: Any, axes: Any, out_axis: int, size: int) -> Any:
    """Calls `function` on `size` slices at a time. A gradient recomputes them."""

    @jax.checkpoint
    def one_slice(parts: Any) -> Any:
        return function(*map(jnp.expand_dims, parts, axes)).squeeze(out_axis)

    slices = [jnp.moveaxis(x, axis, 0) for x, axis in zip(arrays, axes, strict=True)]
    return jnp.moveaxis(lax.map(one_slice, slices, batch_size=size), 0, out_axis)


def _sum_of_chunks(function: Any, *arrays: Any, size: int) -> Any:
    """Adds up `function` of `size` rows at a time. A gradient recomputes them."""

    @jax.checkpoint
    def add(total: Any, chunk: Any) -> Any:
        return total + function(*chunk), None

    rest = len(arrays[0]) % size
    chunks = [each[rest:].reshape(-1, size, *each.shape[1:]) for each in arrays]
    return lax.scan(add, function(*(each[:rest] for each in arrays)), chunks)[0]


@dataclasses.dataclass(frozen=True)
class _Result:
    """What a chunk gives of one root, as `template` of `inner`, and how those parts make up the root."""

    inner: Expr
    template: str = "{}"
    ending: str = "{}"

    @property
    def node(self) -> ast.expr:
        tree = ast.parse(self.template.format("inner"), mode="eval").body
        if isinstance(tree, ast.Call):
            tree.func.value = self.inner.node  # type: ignore[attr-defined]
        return tree if isinstance(tree, ast.Call) else self.inner.node


def _result_of(root: Expr) -> _Result:
    total = root.calls(jnp.sum, jnp.mean, jnp.max, jnp.min)
    if total and total.has_only(1) and total[0].rank > 1:  # Each row is reduced first.
        method, axes = root.callee.__name__, tuple(range(1, total[0].rank))
        return _Result(total[0], f"{{}}.{method}(axis={axes if axes[1:] else 1})", f"{{}}.{method}()")
    if total and root.callee is jnp.mean and total.has_only(2) and total.literal("axis") == 0:
        return _Result(total[0], "{}.sum(axis=0)", "{} / len(<rows>)")
    return _Result(root)


def _chunks(scene: Scene) -> Iterator[Choice]:
    """Offers the regions that hold most of the large values first, and of those the one that ends first."""
    regions: list[Region] = []
    for each in scene.expressions:
        if each.is_array and not isinstance(each.node, ast.Attribute) and scene.reaches_mark(each):
            with contextlib.suppress(Unwritable):
                regions.append(Region(scene, each))

    def held(region: Region) -> int:
        return sum(scene.causes[each].bytes for each in region.causes)

    def rank(region: Region) -> tuple[float, ...]:
        root = region.roots[0]
        is_large = any(
            each.is_innermost for each in scene.marks_on(root)
        )  # Under `vmap` its shape hides that.
        left = 64 * root.size * root.value.dtype.itemsize // region.largest
        return -held(region), is_large, left, len(region.roots), root.time

    least = _LEAST_SHARE * sum(each.bytes for each in scene.causes)
    waiting = sorted((each for each in regions if held(each) > least), key=rank)[:_MAX_REGIONS]
    while found := next(filter(lambda each: _edits(scene, each), waiting), None):
        # One that holds a little less is better, if only it can be cut finely enough.
        waiting = waiting[waiting.index(found) :]
        rivals = (each for each in waiting if each.causes <= found.causes and held(each) > 0.6 * held(found))
        best = next((each for each in rivals if _edits(scene, each, must_be_fine=True)), found)
        waiting = [each for each in waiting if not each.causes & best.causes]
        yield _edits(scene, best).copy


def _edits(scene: Scene, region: Region, *, must_be_fine: bool = False) -> list[Edit]:
    with contextlib.suppress(Unwritable):
        return list(_chunked(scene, region, must_be_fine))
    return []


def _chunked(scene: Scene, region: Region, must_be_fine: bool) -> Iterator[Edit]:
    """A fine axis gives about as many chunks as the recipe has."""
    results = list(map(_result_of, region.roots))
    sizes = [units.parse_bytes(each.size or each.above) for each in scene.changes if isinstance(each, Chunk)]
    count = max(math.ceil(region.largest / sizes[0]), 2) if sizes else _CHUNKS

    def length(cut: Cut) -> int:
        return min(each.shape[axis] for each, axis in cut.places.items())

    def is_writable(cut: Cut) -> bool:
        is_by_rows = not cut.axis and not any(cut.places.values())
        return is_by_rows or (cut.axis is not None and len(results) == 1)

    cuts = filter(is_writable, region.cuts([each.node for each in results]))
    found = sorted(cuts, key=lambda each: (-min(length(each), count), each.axis is None))
    found = [each for each in found if not must_be_fine or length(each) >= min(count, _CHUNKS) / 2]
    for scale in (1, 4, 0.25):
        for cut in found[:2]:
            most = max(int(length(cut) / count / scale), 1)
            size = max(n for n in range(1, most + 1) if length(cut) % n == 0 or n == most // 2)
            if size < length(cut):
                yield _loop(region, results, cut, size)


def _parameters(region: Region, cut: Cut) -> tuple[dict[str, tuple[Expr, int]], dict[ast.AST, str]]:
    """Returns the parameters of a chunk's function with their arrays and axes, and where it reads them."""
    parameters, renamed = dict[str, tuple[Expr, int]](), dict[ast.AST, str]()
    for array, axis in cut.places.items():
        same = [each for each in region.arrays if each.text == array.text]
        if any(cut.places.get(each, axis) != axis for each in same):
            raise Unwritable
        is_shared = any(each in cut.whole for each in same)
        word = [*re.findall(r"[^\W\d]\w*", array.text)][-1]
        name = word
        if is_shared or word != array.text:
            name = array.unused_name(*[word][is_shared:], f"{word}_rows", "rows")
        if parameters.setdefault(name, (array, axis))[0].text != array.text:
            raise Unwritable
        # What reads only its shape follows the array, unless there are two to follow.
        renamed |= {each.node: name for each in ([array] if is_shared else same) if name != array.text}
    return parameters, renamed


def _loop(region: Region, results: list[_Result], cut: Cut, size: int) -> Edit:
    root, (parameters, renamed) = region.roots[0], _parameters(region, cut)
    arrays, axes = [each.text for each, _ in parameters.values()], tuple(e for _, e in parameters.values())
    values = [code(each.template, code_of(each.inner, _within(each.inner, renamed))) for each in results]
    endings = [each.ending.replace("<rows>", arrays[0]) for each in results]
    name, signature = root.unused_name("chunk", "one_chunk"), ", ".join(parameters)

    def loop(function: Part) -> Code:
        if cut.axis or any(axes):
            return call(_in_chunks_along, function, *arrays, axes=axes, out_axis=cut.axis, size=size)
        return call(_sum_of_chunks if cut.axis is None else _in_chunks, function, *arrays, size=size)

    enclosure = Enclosure(code(f"def {name}({signature}):"), region.statements, values[0], renamed)
    if results[1:]:
        return _with_several_results(region, enclosure, list(zip(values, endings, strict=True)), loop(name))
    if region.statements:
        return Edit(root, code(endings[0], loop(name)), enclosure=enclosure)
    parts = list(root.parts())
    is_bare_call = isinstance(root.node, ast.Call) and not root.node.keywords and not root.receiver
    if is_bare_call and results[0].inner is root and [each.text for each in parts[1:]] == arrays:
        return Edit(root, loop(parts[0]))
    return Edit(root, code(endings[0], loop(code(f"lambda {signature}: {{}}", values[0]))))


def _with_several_results(
    region: Region, enclosure: Enclosure, results: list[tuple[Code, str]], loop: Code
) -> Edit:
    """The loop is a statement of its own. An assignment of a whole root goes into the function."""
    first, statements = region.roots[0], list(region.statements)
    names, returned, replaced = list[str](), list[Part](), list[tuple[Expr, Code]]()
    for root, (value, ending) in zip(region.roots, results, strict=True):
        match root.file.parents[root.node]:
            case ast.Assign([ast.Name(name)]) as statement if ending == "{}":
                statements.append(statement)
                returned.append(name)
            case _:
                word = getattr(root.callee, "__name__", "values").strip("<>")
                name = next(
                    e for e in map(root.unused_name, [f"row_{word}", f"row_{word}_2"]) if e not in names
                )
                returned.append(value)
                replaced.append((root, code(ending, name)))
        names.append(name)
    statements.sort(key=first.file.span)
    after = code(f"{', '.join(names)} = {{}}", loop)
    enclosure = dataclasses.replace(enclosure, statements=statements, result=listed(returned), after=after)
    home = dataclasses.replace(first, node=first.file.statement_of(first.node))  # type: ignore[arg-type]
    return Edit(home, Code((), also=tuple(replaced)), enclosure=enclosure)


def _within(expr: Expr, renamed: dict[ast.AST, str]) -> dict[ast.AST, Part]:
    return {node: renamed[node] for node in ast.walk(expr.node) if node in renamed}


CHUNKS = Idiom("chunks", [MEMORY], _chunks, lacks(Chunk))

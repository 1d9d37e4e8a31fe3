"""Less memory, as people write it: a loop over chunks, `jax.checkpoint`, and a scan in blocks."""

import ast
import contextlib
import copy
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from hloscope import units
from hloscope.changes.change import Change
from hloscope.changes.remat import CheckpointScan, Chunk, Recompute
from hloscope.patching.code import Code, Part, call, code, code_of, listed, with_callee
from hloscope.patching.edits import Edit, Enclosure
from hloscope.patching.expressions import Expr
from hloscope.patching.files import Unwritable, contains
from hloscope.patching.idiom import Choice, Idiom, Scene
from hloscope.patching.marks import MEMORY
from hloscope.patching.operations import can_be_enclosed, carried, graph_of, is_stateful, revived, values_in

_MAX_REGIONS = 40
_CHUNKS = 16
"""How many to make where the recipe has no size for them."""


def _in_chunks(function: Any, *arrays: Any, size: int) -> Any:
    """Calls `function` on `size` rows at a time. A gradient recomputes them."""

    @jax.checkpoint
    def one_row(row: Any) -> Any:
        return function(*(each[None] for each in row))[0]

    return lax.map(one_row, arrays, batch_size=size)


def _in_chunks_along(function: Any, *arrays: Any, axes: Any, out_axis: int, size: int) -> Any:
    """Calls `function` on `size` slices at a time. A gradient recomputes them."""

    @jax.checkpoint
    def one_slice(parts: Any) -> Any:
        return function(*map(jnp.expand_dims, parts, axes)).squeeze(out_axis)

    slices = [jnp.moveaxis(each, axis, 0) for each, axis in zip(arrays, axes, strict=True)]
    return jnp.moveaxis(lax.map(one_slice, slices, batch_size=size), 0, out_axis)


def _checkpointed_scan(
    step: Any, init: Any, xs: Any = None, length: Any = None, *, every: int, **settings: Any
) -> Any:
    """Scans in blocks of up to `every` steps. A gradient saves one carry a block."""
    length = length or len(jax.tree.leaves(xs)[0])
    every = max(n for n in range(1, every + 1) if length % n == 0)
    blocks = jax.tree.map(lambda x: x.reshape(-1, every, *x.shape[1:]), xs)
    block = jax.checkpoint(functools.partial(lax.scan, step, length=every, **settings))
    carry, ys = lax.scan(block, init, blocks, length // every, **settings)
    return carry, jax.tree.map(lambda y: lax.collapse(y, 0, 2), ys)


class _Region:
    """An expression, with the statements before it that make the large values which it reads."""

    def __init__(self, scene: Scene, root: Expr) -> None:
        file, scopes = root.file, root.scopes
        self.root, home = root, file.statement_of(root.node)
        blocks = [e for _, e in ast.iter_fields(file.parents[home]) if isinstance(e, list) and home in e]
        self.statements: list[ast.stmt] = []
        marks = [each for each in scene.marks if each.file == file.name]
        needed = {each.id for each in scopes.free_names(root.node)}
        is_own_statement = scopes.scope_of(root.node) is scopes.scope_of(home)
        skipped: list[ast.stmt] = []
        for each in reversed(blocks[0][: blocks[0].index(home)] if is_own_statement else []):
            is_large = any(contains(file.span(each), mark.span) for mark in marks)
            if is_large and _stored(each) & needed and not isinstance(each, ast.FunctionDef):
                read = {name.id for name in scopes.free_names(each)}
                if any(_stored(later) & (read | _stored(each)) for later in skipped):
                    raise Unwritable
                self.statements.insert(0, each)
                needed = (needed - _stored(each) if isinstance(each, ast.Assign) else needed) | read
            else:
                skipped.append(each)
        nodes = [*self.statements, root.node]
        within = {inner for node in nodes for inner in ast.walk(node)}
        targets = [e for e in within if isinstance(e, ast.Name) and isinstance(e.ctx, ast.Store)]
        if any(use not in within for each in targets for use in scopes.uses(each)):
            raise Unwritable
        if not can_be_enclosed(root, nodes):
            raise Unwritable
        own = [mark for mark in marks if any(contains(file.span(node), mark.span) for node in nodes)]
        self.causes = {each.cause for each in own} - {e.cause for e in scene.marks_on(root) if e.is_innermost}
        self.largest = max((scene.causes[each].bytes for each in self.causes), default=0)
        self.inputs = {
            name: use
            for name, use in values_in(root, nodes).items()
            if (isinstance(use.node, ast.Name) and not scopes.reaching(name, use.node) <= within)
            or not scopes.stores(name, use.node)
        }
        self.rebound = {each.id for each in targets} & set(self.inputs)

    def axes(self, result: ast.expr, rank: int) -> Iterator[tuple[int, dict[str, int]]]:
        """Yields each axis of the result that can be computed in parts, with that axis in each variable."""
        arrays = {name: each for name, each in self.inputs.items() if each.is_array}
        program = ast.Module([*self.statements, ast.Assign([ast.Name("<result>", ast.Store())], result)], [])
        compiled = compile(ast.fix_missing_locations(copy.deepcopy(program)), "<patch>", "exec")

        def run(*values: Any) -> Any:
            names = {name: revived(each.value) for name, each in self.inputs.items() if name not in arrays}
            exec(compiled, names := names | dict(zip(arrays, values, strict=True)))
            return names["<result>"]

        graph = graph_of(run, [(each.shape, each.value.dtype) for each in arrays.values()])
        for axis in range(rank):
            with contextlib.suppress(Unwritable):
                found = zip(arrays, carried(graph, axis), strict=True)
                if cut := {name: at for name, at in found if at is not None}:
                    yield axis, cut


def _chunks(scene: Scene) -> Iterator[Choice]:
    """Offers the regions that hold most of the large values first, and of those the one that ends first."""
    regions: list[_Region] = []
    for each in scene.expressions:
        if each.is_array and not isinstance(each.node, ast.Attribute) and scene.reaches_mark(each):
            with contextlib.suppress(Unwritable):
                regions.append(_Region(scene, each))

    def worth(region: _Region) -> tuple[float, int]:
        is_large = any(each.is_innermost for each in scene.marks_on(region.root))
        held = sum(scene.causes[each].bytes for each in region.causes)
        return -held * (0.5 if is_large else 1), region.root.time

    covered: set[int] = set()
    for region in sorted((each for each in regions if each.causes), key=worth)[:_MAX_REGIONS]:
        edits = []
        with contextlib.suppress(Unwritable):
            edits = [] if region.causes <= covered else list(_chunked(scene, region))
        if edits:
            covered |= region.causes
            yield edits.copy


def _chunked(scene: Scene, region: _Region) -> Iterator[Edit]:
    root = region.root
    result, result_node, shape, ending = code_of(root), root.node, root.shape, "{}"
    total = root.calls(jnp.sum, jnp.mean, jnp.max, jnp.min)
    if total and total.has_only(1) and total[0].rank > 1:  # Each row is reduced first.
        method, axes = root.callee.__name__, tuple(range(1, total[0].rank))
        result = call(code(f"{{}}.{method}", total[0]), axis=axes if axes[1:] else 1)
        reduce = ast.Attribute(total[0].node, method, ast.Load())
        result_node, shape = ast.Call(reduce, [ast.Constant(axes)], []), total[0].shape[:1]  # type: ignore[arg-type]
        ending = f"{{}}.{method}()"
    sizes = [units.parse_bytes(each.size or each.above) for each in scene.changes if isinstance(each, Chunk)]
    count = math.ceil(region.largest / sizes[0]) if sizes else _CHUNKS
    found = sorted(region.axes(result_node, len(shape)), key=lambda each: (shape[each[0]] < count, each[0]))
    for scale in (1, 4, 0.25):
        for axis, cut in found[:2]:
            most = max(int(shape[axis] / count / scale), 1)
            size = max(n for n in range(1, most + 1) if shape[axis] % n == 0 or n == most // 2)
            if size < shape[axis]:
                yield _loop(region, result, ending, cut, axis, size)


def _loop(region: _Region, result: Code, ending: str, cut: dict[str, int], axis: int, size: int) -> Edit:
    root, names = region.root, sorted(cut, key=lambda name: region.inputs[name].span)
    if not region.rebound <= set(cut):
        raise Unwritable
    function: Part = code(f"lambda {', '.join(names)}: {{}}", result)
    enclosure = None
    if region.statements:
        function = root.unused_name("chunk", "one_chunk")
        enclosure = Enclosure(code(f"def {function}({', '.join(names)}):"), region.statements, result)
    elif (
        isinstance(root.node, ast.Call)
        and [ast.unparse(e) for e in (*root.node.args, *root.node.keywords)] == names
    ):
        function = next(root.parts())
    if axis or any(cut.values()):
        axes = tuple(cut[each] for each in names)
        loop = call(_in_chunks_along, function, *names, axes=axes, out_axis=axis, size=size)
    else:
        loop = call(_in_chunks, function, *names, size=size)
    return Edit(root, code(ending, loop), enclosure=enclosure)


def _scans(scene: Scene) -> Iterator[Choice]:
    wanted = [each.every for each in scene.changes if isinstance(each, CheckpointScan)]

    def offer(expr: Expr) -> Iterator[Edit]:
        edits = []
        if given := expr.calls(lax.scan, lax.fori_loop):
            step = given[0] if expr.callee is lax.scan else given[2]
            edits.append(Edit(expr, code_of(expr, {step.node: call("jax.checkpoint", step)})))
        if given and expr.callee is lax.scan:
            length = given.value("length") or len(jax.tree.leaves(given.value("xs"))[0])
            usual = min((n for n in range(1, length + 1) if length % n == 0), key=lambda n: n + length // n)
            for every in dict.fromkeys([*(each for each in wanted if each and each > 1), usual, usual // 2]):
                edits += [Edit(expr, with_callee(expr, _checkpointed_scan, every=every))] * (every > 1)
        yield from edits if wanted == [1] else [*edits[1:], *edits[:1]]

    return (functools.partial(offer, each) for each in scene.marked())


def _checkpoints(scene: Scene) -> Iterator[Choice]:
    """Offers the calls and the bodies of loops that ran several times, as a network's layers do."""
    keeps_products = any(isinstance(each, Recompute) and not each.products for each in scene.changes)
    policy = "jax.checkpoint_policies.dots_saveable" if keeps_products else None
    marked = sorted(scene.marked(), key=lambda each: -len({mark.cause for mark in scene.marks_on(each)}))
    calls = [each for each in marked if not all(mark.is_innermost for mark in scene.marks_on(each))]
    for each in calls:
        runs = len(each.recording.values[each.node]) + sum(other.callee is each.callee for other in calls) - 1
        if runs > 1 and isinstance(each.node, ast.Call) and not is_stateful(each.callee):
            yield functools.partial(_checkpointed_call, each, policy)
    for each in marked:
        yield functools.partial(_checkpointed_body, each, policy)


def _checkpointed_call(expr: Expr, policy: Part) -> Iterator[Edit]:
    function, *arguments = expr.parts()
    assert isinstance(expr.node, ast.Call)
    is_data = [all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(each.value)) for each in arguments]
    if all(is_data) and not any(isinstance(each, ast.Starred) for each in expr.node.args):
        yield Edit(expr, with_callee(expr, call("jax.checkpoint", function, policy=policy)))
    else:
        yield Edit(expr, call(call("jax.checkpoint", code("lambda: {}", expr), policy=policy)))


def _checkpointed_body(expr: Expr, policy: Part) -> Iterator[Edit]:
    loop = next((each for each in expr.file.ancestors(expr.node) if isinstance(each, ast.For)), None)
    match loop:
        case ast.For(body=[*steps, ast.Assign([ast.Name(carry)], value)]) if not loop.orelse:
            within = {each for statement in loop.body for each in ast.walk(statement)}
            targets = [
                e for s in steps for e in ast.walk(s) if isinstance(e, ast.Name) and e.id in _stored(s)
            ]
            escapes = any(use not in within for each in targets for use in expr.scopes.uses(each))
            if can_be_enclosed(expr, loop.body) and not escapes:
                result, name = expr.later(value), expr.unused_name("layer", "one_layer")
                own = [e.id for e in ast.walk(loop.target) if isinstance(e, ast.Name)]
                arrays = [n for n, e in values_in(result, loop.body).items() if n in own and e.is_array]
                names = listed([carry, *arrays])
                decorator = (
                    call("functools.partial", "jax.checkpoint", policy=policy) if policy else "jax.checkpoint"
                )
                header = code(f"@{{}}\ndef {name}({{}}):", decorator, names)
                yield Edit(result, call(name, names), enclosure=Enclosure(header, steps, code_of(result)))


def _stored(node: ast.AST) -> set[str]:
    return {
        each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
    }


def _lacks(kind: type[Change]) -> Any:
    def is_spare(changes: Sequence[Change]) -> bool:
        return not any(isinstance(each, kind) for each in changes)

    return is_spare


SCANS = Idiom("scans in blocks", [MEMORY], _scans, _lacks(CheckpointScan))
CHUNKS = Idiom("chunks", [MEMORY], _chunks, _lacks(Chunk))
CHECKPOINTS = Idiom("checkpoints", [MEMORY], _checkpoints, _lacks(Recompute))

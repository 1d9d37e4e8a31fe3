"""Less memory by recomputing: `jax.checkpoint` around layers, and a scan in blocks."""

import ast
import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from hloscope.changes.remat import CheckpointScan, Recompute
from hloscope.patching.code import Code, Part, call, code, code_of, listed, with_callee
from hloscope.patching.edits import Edit, Enclosure
from hloscope.patching.expressions import Arguments, Expr
from hloscope.patching.idiom import Choice, Idiom, Scene, lacks
from hloscope.patching.marks import MEMORY
from hloscope.patching.operations import can_be_enclosed, is_stateful, values_in
from hloscope.patching.scopes import stored_by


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


def _checkpointed_loop(lower: int, upper: int, body: Any, init: Any, *, every: int) -> Any:
    """Runs a `fori_loop` in blocks. A gradient saves one carry a block."""
    trips = jnp.arange(lower, upper)
    return _checkpointed_scan(lambda x, i: (body(i, x), None), init, trips, every=every)[0]


def _scans(scene: Scene) -> Iterator[Choice]:
    wanted = [each.every for each in scene.changes if isinstance(each, CheckpointScan)]

    def offer(expr: Expr) -> Iterator[Edit]:
        edits = []
        if given := expr.calls(lax.scan, lax.fori_loop):
            step = given[0] if expr.callee is lax.scan else given[2]
            edits.append(Edit(expr, code_of(expr, {step.node: call("jax.checkpoint", step)})))
        if given:
            if expr.callee is lax.fori_loop:
                length = len(range(given[0].value, given[1].value))
            else:
                length = given.value("length") or len(jax.tree.leaves(given.value("xs"))[0])
            usual = min((n for n in range(1, length + 1) if length % n == 0), key=lambda n: n + length // n)
            for every in dict.fromkeys([*(each for each in wanted if each and each > 1), usual, usual // 2]):
                edits += [Edit(expr, _in_blocks(given, every))] * (every > 1)
        yield from edits if wanted == [1] else [*edits[1:], *edits[:1]]

    return (functools.partial(offer, each) for each in scene.marked())


def _in_blocks(loop: Arguments, every: int) -> Code:
    if loop.call.callee is lax.scan:
        return with_callee(loop.call, _checkpointed_scan, every=every)
    return call(_checkpointed_loop, *(loop[number] for number in range(4)), every=every)


def _checkpoints(scene: Scene) -> Iterator[Choice]:
    """Offers the calls and the bodies of loops that ran several times, as a network's layers do."""
    keeps_products = any(isinstance(each, Recompute) and not each.products for each in scene.changes)
    policy = "jax.checkpoint_policies.dots_saveable" if keeps_products else None
    marked = sorted(scene.marked(), key=lambda each: -len({mark.cause for mark in scene.marks_on(each)}))
    calls = [each for each in marked if not all(mark.is_innermost for mark in scene.marks_on(each))]
    for each in calls:
        runs = len(each.recording.values[each.node]) + sum(other.callee is each.callee for other in calls) - 1
        if runs > 1 and isinstance(each.node, ast.Call):
            yield functools.partial(_checkpointed_call, each, policy)
    for each in marked:
        yield functools.partial(_checkpointed_body, each, policy)


def _checkpointed_call(expr: Expr, policy: Part) -> Iterator[Edit]:
    function, *arguments = expr.parts()
    assert isinstance(expr.node, ast.Call)
    is_data = [all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(each.value)) for each in arguments]
    if is_stateful(function.value):
        if any(kind.__module__ == "flax.linen.module" for kind in type(function.value).__mro__):
            layer = expr.unused_name("layer", "module")
            body = code(f"lambda {layer}: {{}}", with_callee(expr, layer))
            yield Edit(expr, call(call("nn.remat", body, policy=policy), function))
    elif all(is_data) and not any(isinstance(each, ast.Starred) for each in expr.node.args):
        yield Edit(expr, with_callee(expr, call("jax.checkpoint", function, policy=policy)))
    else:
        yield Edit(expr, call(call("jax.checkpoint", code("lambda: {}", expr), policy=policy)))


def _checkpointed_body(expr: Expr, policy: Part) -> Iterator[Edit]:
    loop = next((each for each in expr.file.ancestors(expr.node) if isinstance(each, ast.For)), None)
    match loop:
        case ast.For(body=[*steps, ast.Assign([ast.Name(carry)], value)]) if not loop.orelse:
            within = {each for statement in loop.body for each in ast.walk(statement)}
            targets = [
                e for s in steps for e in ast.walk(s) if isinstance(e, ast.Name) and e.id in stored_by(s)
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


SCANS = Idiom("scans in blocks", [MEMORY], _scans, lacks(CheckpointScan))
CHECKPOINTS = Idiom("checkpoints", [MEMORY], _checkpoints, lacks(Recompute))

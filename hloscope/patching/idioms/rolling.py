"""A Python loop that only updates some variables, as a `lax.fori_loop` or a `lax.scan`."""

import ast
import functools
from collections.abc import Iterator

import jax

from hloscope.changes.roll import Roll
from hloscope.formats.python_loops import loops_in
from hloscope.patching.code import Code, Part, call, code, labelled, listed
from hloscope.patching.edits import Edit
from hloscope.patching.expressions import Expr, is_array
from hloscope.patching.files import Unwritable
from hloscope.patching.idiom import Choice, Idiom, Scene
from hloscope.patching.operations import can_be_enclosed


def _loops(scene: Scene) -> Iterator[Choice]:
    for recording in scene.recordings.values():
        for each in loops_in(recording.file.tree):
            if Roll(each.function, each.header) in scene.changes and isinstance(loop := each.node, ast.For):
                for seen in recording.values.get(loop.iter, [])[:1]:
                    yield functools.partial(_rolled, loop, Expr(recording, loop.iter, *seen))


def _rolled(loop: ast.For, items: Expr) -> Iterator[Edit]:
    if loop.orelse or not can_be_enclosed(items, loop.body) or not (names := _carried(loop, items)):
        return
    step, target = items.unused_name("step", "body", "one_step"), items.file.text_of(loop.target)
    state = ", ".join(names)
    start, carry = (f"({state})", items.unused_name("carry", "state")) if names[1:] else (state, state)
    unpacking = [f"{state} = {carry}"] if names[1:] else []
    whole = Expr(items.recording, loop, items.time, None)  # type: ignore[arg-type]
    if isinstance(items.value, range) and isinstance(items.node, ast.Call) and len(items.node.args) < 3:
        bounds: list[Part] = [0, *map(items.part, items.node.args)]
        result = code(f"{state} = {{}}", call("lax.fori_loop", *bounds[-2:], step, start))
        yield Edit(whole, result, definition=(f"def {step}({target}, {carry}):", *unpacking, state))
        return
    if not isinstance(loop.target, ast.Name):
        unpacking.append(f"{target} = {(target := items.unused_name('row', 'item'))}")
    result = code(f"{start}, _ = {{}}", call("lax.scan", step, start, _stacked(items)))
    yield Edit(whole, result, definition=(f"def {step}({carry}, {target}):", *unpacking, f"{start}, None"))


def _carried(loop: ast.For, items: Expr) -> list[str]:
    """Returns the variables that go from one trip to the next, or out of the loop."""
    scopes, names = items.scopes, list[str]()
    stores = [e for e in ast.walk(loop) if isinstance(e, ast.Name) and isinstance(e.ctx, ast.Store)]
    inside = set(ast.walk(loop))
    for each in sorted(stores, key=items.file.span):
        if scopes.scope_of(each) is scopes.scope_of(loop) and any(
            use not in inside or not scopes.reaching(each.id, use) <= inside for use in scopes.uses(each)
        ):
            if each in ast.walk(loop.target):
                raise Unwritable
            names.append(each.id)
    return list(dict.fromkeys(names))


def _stacked(items: Expr) -> Code:
    """Returns what a scan takes in the place of the loop's items."""
    if items.is_array:
        return code("{}", items)
    if items.callee is zip and isinstance(items.node, ast.Call):
        return code("({})", listed(_stacked(items.part(each)) for each in items.node.args))
    if not isinstance(items.value, list | tuple) or not all(map(is_array, jax.tree.leaves(items.value))):
        raise Unwritable
    if all(map(is_array, items.value)):
        return call("jnp.stack", items)
    return labelled(code("jax.tree.map(lambda *each: jnp.stack(each), *{})", items), "stacked")


ROLLING = Idiom("rolling", [Roll.KEY], _loops)

"""A product in a cheaper order, or without its one-hot, diagonal or repeated factor: `a @ (b @ v)`."""

import ast
import contextlib
import functools
from collections.abc import Iterator

from hloscope.patching.algebra.reading import Reader
from hloscope.patching.algebra.terms import Label, Product, Tensor
from hloscope.patching.algebra.writing import Writer, note_on
from hloscope.patching.code import Code, code, code_of, listed
from hloscope.patching.edits import Edit
from hloscope.patching.expressions import Expr
from hloscope.patching.files import Unwritable
from hloscope.patching.idiom import Choice, Idiom, Scene

ALGEBRA = (
    *("reorder-dots", "skip-off-diagonal", "one-hot-as-indexing", "index-before-dot"),
    *("sum-before-dot", "dot-without-repeats", "skip-zeros"),
)
"""They share one search, which names a site after only one of its faults."""

_MIN_GAIN = 1.3
_MAX_ROOTS = 200


def find(scene: Scene) -> Iterator[Choice]:
    """Offers the greatest saving first, at the smallest expression that has nearly all of it."""
    roots = [each for each in scene.expressions if each.is_array and scene.reaches_mark(each, depth=8)]
    savings = {each: _best(scene, each) for each in sorted(roots, key=lambda e: len(e.text))[:_MAX_ROOTS]}
    found = {expr: plan for expr, plan in savings.items() if plan}
    taken: set[object] = set()
    while found:
        most = max(plan[0] for plan in found.values())
        root = min((e for e, plan in found.items() if plan[0] > 0.9 * most), key=lambda each: found[each][1])
        _, _, distributes, marked = found.pop(root)
        if not taken.issuperset(marked):
            taken.update(marked)
            yield functools.partial(_edits, scene, root, distributes)


def _best(scene: Scene, root: Expr) -> tuple[float, float, bool, list[object]] | None:
    """Returns the saving, how much code it takes in, whether it multiplies sums out, and the marked parts."""
    plans: list[tuple[float, float, bool, list[object]]] = []
    for distributes in (False, True):
        with contextlib.suppress(Unwritable):
            reader, writer, _ = _written(scene, root, distributes, prefers_einsum=False)
            if reader.marked and reader.cost > _MIN_GAIN * writer.cost:
                # An axis of length 1 would be added by the new code, only for its reader to drop it.
                size = reader.cost + root.shape.count(1) + len(root.text) / 1000
                plans.append((reader.cost - writer.cost, size, distributes, [e.node for e in reader.marked]))
    return max(plans, key=lambda plan: plan[0] * (0.9 if plan[2] else 1), default=None)


def _edits(scene: Scene, root: Expr, distributes: bool) -> Iterator[Edit]:
    for prefers_einsum in (False, True):
        yield _written(scene, root, distributes, prefers_einsum=prefers_einsum)[2]


def _written(
    scene: Scene, root: Expr, distributes: bool, *, prefers_einsum: bool
) -> tuple[Reader, Writer, Edit]:
    reader, axes = Reader(scene, distributes=distributes), tuple(map(Label, root.shape))
    match terms := reader.read(root, axes):
        case [Product([Tensor()], ())]:
            raise Unwritable
    writer = Writer(reader.precision, prefers_einsum=prefers_einsum)
    written = writer.write(terms, axes, root)
    return reader, writer, Edit(root, written, note=note_on(written), is_final=False)


def _unpackings(scene: Scene) -> Iterator[Choice]:
    """In `k, v = repeat(k), repeat(v)`, the old `k` is out of reach for as long as the statement stands."""
    for each in scene.marked():
        statement = each.file.statement_of(each.node)
        if isinstance(statement, ast.Assign) and isinstance(targets := statement.targets[0], ast.Tuple):
            yield functools.partial(_first_apart, each.later(targets), each.later(statement.value))


def _first_apart(targets: Expr, value: Expr) -> Iterator[Edit]:
    names = [each.text for each in targets.parts() if isinstance(each.node, ast.Name)]
    match value.node:
        case ast.Tuple(items):
            values = [code_of(value.part(each)) for each in items]
        case ast.GeneratorExp(body, [ast.comprehension(ast.Name(name), ast.Tuple(items), [])]):
            uses = [each for each in ast.walk(body) if isinstance(each, ast.Name) and each.id == name]
            values = [code_of(value.part(body), dict.fromkeys(uses, value.part(each))) for each in items]
        case _:
            return
    reads = [each.id for each in value.scopes.free_names(value.node)]
    is_read_first = any(each.id == names[0] for each in value.scopes.free_names(items[0]))
    if 1 < len(names) == len(values) and is_read_first and reads.count(names[0]) == 1:
        rest = Code(listed(values[1:]).pieces, is_bare=True, also=((targets, listed(names[1:])),))
        yield Edit(value, rest, code(f"{names[0]} = {{}}", values[0]), is_final=False)


UNPACKINGS = Idiom("one assignment a line", ALGEBRA, _unpackings)
PRODUCTS = Idiom("products", ALGEBRA, find)

"""Code that makes large values and leaves only small ones, and the axes along which it can run in parts."""

import ast
import contextlib
import copy
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax

from hloscope.patching.expressions import Expr, is_array
from hloscope.patching.files import Unwritable, contains
from hloscope.patching.idiom import Scene
from hloscope.patching.operations import can_be_enclosed, carried_back, graph_of, revived, values_in
from hloscope.patching.scopes import stored_by
from hloscope.remat.axes import links_of
from hloscope.remat.graph import Graph, Value

_MAX_ROOTS = 3
_SMALL = 8
"""A result is small if the value that it is made from is this many times its size."""


@dataclass(frozen=True, slots=True)
class Cut:
    """One way to run a region in parts."""

    axis: int | None
    """The axis of the results, or None if those of the parts add up to them."""
    places: Mapping[Expr, int]
    """Where it reads the arrays that it takes in parts, with the axis of each."""
    whole: Sequence[Expr]
    """Where it reads all of an array."""


class Region:
    """Expressions, with the statements that make the large values which only they read."""

    def __init__(self, scene: Scene, root: Expr) -> None:
        """Takes in the other readers of those values, if they come later. Raises `Unwritable`."""
        file, scopes = root.file, root.scopes
        self._marks = [each for each in scene.marks if each.file == file.name]
        self.roots = [root]
        self._traced: Graph | None = None
        while True:
            self.statements = self._statements()
            nodes = [*self.statements, *(each.node for each in self.roots)]
            within = {inner for node in nodes for inner in ast.walk(node)}
            targets = [e for e in within if isinstance(e, ast.Name) and isinstance(e.ctx, ast.Store)]
            if not (others := [use for each in targets for use in scopes.uses(each) if use not in within]):
                break
            reader = _small_reader(root.later(min(others, key=file.span)))
            if len(self.roots) == _MAX_ROOTS or reader.span[0] < max(each.span[1] for each in self.roots):
                raise Unwritable
            self.roots.append(reader)
        if not can_be_enclosed(root, nodes):
            raise Unwritable
        own = [mark for mark in self._marks if any(contains(file.span(node), mark.span) for node in nodes)]
        self.causes = {each.cause for each in own}
        self.largest = max((scene.causes[each].bytes for each in self.causes), default=0)
        self._inputs = {
            name: use
            for name, use in values_in(self.roots[-1], nodes).items()
            if not scopes.reaching(name, use.node) <= within or not scopes.stores(name, use.node)
        }
        self._rebound = {each.id for each in targets} & set(self._inputs)
        names = (name for node in nodes for name in scopes.free_names(node))
        reads = (self.roots[-1].part(e) for e in names if e.id in self._inputs and e.id not in self._rebound)
        reads = (each for each in map(_array_in, reads) if each)
        self.arrays = sorted([*reads, *map(self._inputs.__getitem__, self._rebound)], key=lambda e: e.span)
        """Each place where it reads an array from outside. One that it assigns again counts once."""

    def _statements(self) -> list[ast.stmt]:
        file, scopes = self.roots[0].file, self.roots[0].scopes
        homes = [file.statement_of(each.node) for each in self.roots]
        if any(scopes.scope_of(e.node) is not scopes.scope_of(homes[0]) for e in self.roots):
            return []
        fields = (each for _, each in ast.iter_fields(file.parents[homes[0]]) if isinstance(each, list))
        if not (block := next((each for each in fields if all(home in each for home in homes)), None)):
            raise Unwritable
        found, needed, skipped = list[ast.stmt](), set[str](), list[ast.stmt]()
        for each in reversed(block[: block.index(homes[-1]) + 1]):
            is_large = any(contains(file.span(each), mark.span) for mark in self._marks)
            is_large = is_large and not self._is_constant(each)
            is_needed, read = stored_by(each) & needed, {name.id for name in scopes.free_names(each)}
            if is_large and is_needed and each not in homes and not isinstance(each, ast.FunctionDef):
                moved_past = (later for later in skipped if later.lineno < homes[0].lineno)
                if any(stored_by(later) & (read | stored_by(each)) for later in moved_past):
                    raise Unwritable
                found.insert(0, each)
                needed = (needed - stored_by(each) if isinstance(each, ast.Assign) else needed) | read
            elif is_needed and each.lineno >= homes[0].lineno:
                raise Unwritable  # All of the region is to run before this.
            else:
                skipped.append(each)
            own = (root.node for root, home in zip(self.roots, homes, strict=True) if home is each)
            needed |= {name.id for node in own for name in scopes.free_names(node)}
        return found

    def _is_constant(self, statement: ast.stmt) -> bool:
        """Says whether it reads only shapes, as for a mask. A chunk cannot make its own part of that."""
        root = self.roots[0]
        values = (root.part(each) for each in root.scopes.free_names(statement))
        arrays = (each for each in values if any(map(is_array, jax.tree.leaves(each.value))))
        return all(re.match(r"len\(|\w+\.(shape|dtype)$", (e.parent or e).text) for e in arrays)

    def cuts(self, results: Sequence[ast.expr]) -> Iterator[Cut]:
        """Yields the ways that divide its large values. `results` stand for the roots."""
        graph = self._traced = self._traced or self._graph(results)
        starts: list[tuple[int | None, dict[Value, int | None]]] = [
            (axis, dict.fromkeys(graph.outputs, axis))
            for axis in range(min(len(each.shape) for each in graph.outputs))
        ]
        if graph.ops and list((last := graph.ops[-1]).outputs) == list(graph.outputs):
            is_sum = self.roots[0].calls(jax.ops.segment_sum)
            sums = (e for e in links_of(last) if e.role == "add" or (e.role == "state" and is_sum))
            starts += [(None, dict(zip(last.inputs, each.inputs, strict=True))) for each in sums]
        made = [each for op in graph.ops for each in op.outputs]
        large = [each for each in made if 4 * each.bytes >= max(other.bytes for other in made)]
        # To cut a result that is itself among the largest values saves nothing.
        if sum(each.bytes for each in graph.outputs) * 2 > max((each.bytes for each in made), default=0):
            return
        for axis, start in starts:
            with contextlib.suppress(Unwritable):
                axes = carried_back(graph.ops[:-1] if axis is None else graph.ops, start, may_count=True)
                used = {e: axes[v] for e, v in zip(self.arrays, graph.inputs, strict=True) if v in axes}
                places = {each: at for each, at in used.items() if at is not None}
                is_cut = self._rebound <= {each.text for each in places}
                if places and is_cut and 2 * sum(axes.get(each) is not None for each in large) > len(large):
                    yield Cut(axis, places, [each for each in used if each not in places])

    def _graph(self, results: Sequence[ast.expr]) -> Graph:
        """Traces it with a variable for each place where it reads an array, so that those can differ."""
        names = [each.text if each.text in self._rebound else f"<{n}>" for n, each in enumerate(self.arrays)]
        stand_ins = {
            id(e.node): ast.Name(name, ast.Load()) for e, name in zip(self.arrays, names, strict=True)
        }
        ending = ast.Assign([ast.Name("<results>", ast.Store())], ast.List([*results], ast.Load()))
        program = copy.deepcopy(ast.Module([*self.statements, ending], []), stand_ins)
        compiled = compile(ast.fix_missing_locations(program), "<patch>", "exec")

        def run(*values: Any) -> Any:
            known = {name: revived(each.value) for name, each in self._inputs.items() if not each.is_array}
            exec(compiled, known := known | dict(zip(names, values, strict=True)))
            return known["<results>"]

        return graph_of(run, [(each.shape, each.value.dtype) for each in self.arrays])


def _array_in(expr: Expr) -> Expr | None:
    """Returns a variable that is an array, or the array that is taken from it, as in `batch["x"]`."""
    while not expr.is_array:
        match expr.file.parents[expr.node]:
            case ast.Attribute() | ast.Subscript(_, ast.Constant()) as parent:
                expr = expr.later(parent)
            case _:
                return None
    return expr


def _small_reader(use: Expr) -> Expr:
    """Follows a large value to the first small one that is made of it."""
    reader: Expr | None = use
    while reader and reader.is_array and _SMALL * reader.size > use.size:
        reader = reader.parent or next((e for e in reader.readers() or () if e is not reader), None)
    if not reader or not reader.is_array:
        raise Unwritable
    return reader

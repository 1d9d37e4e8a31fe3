"""What an idiom is: a way to write some kinds of change as Python.

To give a rewrite or a kind of change a patch, add a file to `idioms/` with an `Idiom`. It need only offer
edits that are likely to be right, since each patch is checked. But it must not build on a value that another
call may change: pass the user's own expression on, or use `Arguments.literal`.
"""

import ast
import functools
import importlib
import pkgutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hloscope.changes.change import Change
from hloscope.patching import idioms
from hloscope.patching.edits import Edit
from hloscope.patching.expressions import Expr, evaluated
from hloscope.patching.files import PythonFile, Span, contains
from hloscope.patching.marks import Cause, Mark
from hloscope.patching.running import Recording


@dataclass(frozen=True)
class Scene:
    """The program as the edits so far have left it, with the marks that concern one idiom."""

    function: Any
    """What the user passed to `capture`."""
    platform: str
    changes: Sequence[Change]
    files: Mapping[str, PythonFile]
    namespace: Callable[[str], Mapping[str, Any]]
    """Gives the globals of a file."""
    recordings: Mapping[str, Recording]
    causes: Sequence[Cause]
    marks: Sequence[Mark]
    settings: Sequence[Change]
    """Those that earlier edits gave `jit`."""

    @cached_property
    def expressions(self) -> list[Expr]:
        """All that ran, other than plain names."""
        found = (each for recording in self.recordings.values() for each in evaluated(recording))
        return [each for each in found if not isinstance(each.node, ast.Name)]

    def marked(self) -> list[Expr]:
        return [each for each in self.expressions if self.marks_on(each)]

    def marks_on(self, expr: Expr) -> list[Mark]:
        exact, regions = self._index
        around = [each for each in regions if each.file == expr.file.name and contains(each.span, expr.span)]
        return [] if isinstance(expr.node, ast.Name) else exact.get((expr.file.name, expr.span), []) + around

    def reaches_mark(self, expr: Expr, depth: int = 24) -> bool:
        """Says whether the expression is marked, or reads a value that comes from one that is."""
        if expr.node not in self._reaching:
            self._reaching[expr.node] = False
            below = [expr.origin] if isinstance(expr.node, ast.Name) else expr.parts()
            self._reaching[expr.node] = bool(self.marks_on(expr)) or (
                depth > 0 and any(each and self.reaches_mark(each, depth - 1) for each in below)
            )
        return self._reaching[expr.node]

    @cached_property
    def feeding(self) -> set[ast.AST]:
        """The expressions that a marked one is computed from, with the functions that it calls."""
        found, waiting = set[ast.AST](), self.marked()
        while waiting:
            if (expr := waiting.pop()).node not in found:
                found.add(expr.node)
                waiting += filter(None, [expr.origin, *expr.parts()])
                if function := expr.definition():
                    inside = (each for each in ast.walk(function) if isinstance(each, ast.expr))
                    waiting += map(expr.later, inside)
        return found

    @cached_property
    def _reaching(self) -> dict[ast.AST, bool]:
        return {}

    @cached_property
    def _index(self) -> tuple[dict[tuple[str, Span], list[Mark]], list[Mark]]:
        exact: dict[tuple[str, Span], list[Mark]] = {}
        for mark in self.marks:
            exact.setdefault((mark.file, mark.span), []).append(mark)
        return exact, [each for each in self.marks if each.is_region]


Choice = Callable[[], Iterable[Edit]]
"""Gives the ways to write the change at one place, plainest first. It may raise `Unwritable` at any point."""


@dataclass(frozen=True, eq=False)
class Idiom:
    name: str
    serves: Sequence[str]
    """Names of rewrites, and the `KEY` of other kinds of change. All that save memory are `marks.MEMORY`."""
    find: Callable[[Scene], Iterable[Choice]]
    is_spare: Callable[[Sequence[Change]], bool] = lambda _: False
    """Says of a recipe whether to use this idiom only if the patch falls short without it."""
    goes_last: bool = False
    least_gain: float = 1.08
    """How much more a patch has to keep, for the search to move on to another of its spellings."""


def at_marks(offer: Callable[[Expr], Iterable[Edit]]) -> Callable[[Scene], Iterator[Choice]]:
    """Returns the `find` of an idiom that looks at each marked expression by itself."""
    return lambda scene: (functools.partial(offer, each) for each in scene.marked())


def lacks(kind: type[Change]) -> Callable[[Sequence[Change]], bool]:
    """Returns the `is_spare` of an idiom that is the first choice only for this kind of change."""
    return lambda changes: not any(isinstance(each, kind) for each in changes)


@functools.cache
def all_idioms() -> list[Idiom]:
    names = sorted(each.name for each in pkgutil.iter_modules(idioms.__path__))
    modules = (importlib.import_module(f"{idioms.__name__}.{name}") for name in names)
    found = (each for module in modules for each in vars(module).values() if isinstance(each, Idiom))
    return sorted(found, key=lambda each: each.goes_last)

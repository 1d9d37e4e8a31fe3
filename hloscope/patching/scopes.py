"""Which assignment a name reads. The answers hold on every path, and not only on the one that was traced."""

import ast
import functools
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from hloscope.patching.files import PythonFile, bound_by

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_SCOPES = (*FUNCTIONS, ast.ClassDef, ast.Module, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(frozen=True, slots=True)
class Definition:
    statement: ast.Assign | ast.AnnAssign
    target: ast.Name
    value: ast.expr
    position: int | None = None
    """Which part of the value it gets, where that is unpacked."""


class Scopes:
    def __init__(self, file: PythonFile) -> None:
        self._file = file
        self._stores: dict[tuple[ast.AST, str], list[ast.AST]] = {}
        self._loads: dict[str, list[ast.Name]] = {}
        for node in file.parents:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                self._loads.setdefault(node.id, []).append(node)
            for name in bound_by(node):
                self._stores.setdefault((self.scope_of(node), name), []).append(node)
                if isinstance(node, ast.Name) and isinstance(file.parents[node], ast.AugAssign):
                    self._loads.setdefault(name, []).append(node)
                if isinstance(node, ast.Nonlocal):  # It may be assigned at any time.
                    self._stores.setdefault((self.scope_of(self.scope_of(node)), name), []).append(node)

    def scope_of(self, node: ast.AST) -> ast.AST:
        return next(each for each in self._file.ancestors(node) if isinstance(each, _SCOPES))

    def owner_of(self, name: str, at: ast.AST) -> ast.AST:
        """Returns the scope whose variable the name is, at a node."""
        around = (each for each in self._file.ancestors(at) if not isinstance(each, ast.ClassDef))
        return next((each for each in around if (each, name) in self._stores), self._file.tree)

    def stores(self, name: str, at: ast.AST) -> list[ast.AST]:
        return self._stores.get((self.owner_of(name, at), name), [])

    def loads(self, name: str) -> list[ast.Name]:
        return self._loads.get(name, [])

    def reaching(self, name: str, at: ast.AST, without: Collection[ast.AST] = ()) -> set[ast.AST]:
        """Returns the places that may have bound the name when `at` runs, had `without` been removed."""
        file, owner = self._file, self.owner_of(name, at)
        stores = [each for each in self.stores(name, at) if file.statement_of(each) not in without]
        around = list(file.ancestors(at))
        within = around[: around.index(owner)]
        if not isinstance(owner, ast.FunctionDef) or any(isinstance(each, FUNCTIONS) for each in within):
            return set(stores)  # A function may be called at any time.
        here = file.span(file.statement_of(at))[0]
        earlier = sorted((each for each in stores if file.span(each)[0] < here), key=file.span)
        sure = [n for n, each in enumerate(earlier) if self._always_precedes(each, at)]
        last = earlier[sure[-1]] if sure else None
        loops = {each for each in within if isinstance(each, ast.For | ast.While)}
        loops -= set(file.ancestors(last)) if last else set()
        again = (e for e in stores if isinstance(e, ast.Nonlocal) or not loops.isdisjoint(file.ancestors(e)))
        return {*earlier[sure[-1] if sure else 0 :], *again}

    def definition(self, use: ast.Name) -> Definition | None:
        """Returns the one assignment in a function that gave the name its value."""
        found = self.reaching(use.id, use)
        if len(found) != 1 or not isinstance(self.owner_of(use.id, use), ast.FunctionDef):
            return None
        return self.assignment(found.pop())

    def assignment(self, target: ast.AST) -> Definition | None:
        statement = self._file.statement_of(target)
        if not isinstance(statement, ast.Assign | ast.AnnAssign) or not isinstance(target, ast.Name):
            return None
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        match targets, statement.value:
            case [one], ast.expr() as value if one is target:
                return Definition(statement, target, value)
            case [ast.Tuple(parts)], ast.expr() as value if target in parts and not _has_star(parts):
                if isinstance(value, ast.Tuple) and not _has_star(value.elts):
                    return Definition(statement, target, value.elts[parts.index(target)])
                return Definition(statement, target, value, parts.index(target))
        return None

    def uses(self, target: ast.Name) -> list[ast.Name]:
        """Returns the names that may read what this one is assigned."""
        return [each for each in self.loads(target.id) if target in self.reaching(each.id, each)]

    def free_names(self, node: ast.AST) -> Iterator[ast.Name]:
        """Yields the names in a node that are bound outside it, or by it as a statement."""
        for each in ast.walk(node):
            if isinstance(each, ast.Name) and each in self.loads(each.id):
                owner = self.owner_of(each.id, each)
                if owner is not node and node not in self._file.ancestors(owner):
                    yield each

    def _always_precedes(self, store: ast.AST, use: ast.AST) -> bool:
        statement = self._file.statement_of(store)
        if not isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
            return False
        blocks = (
            each for _, each in ast.iter_fields(self._file.parents[statement]) if isinstance(each, list)
        )
        block = next(each for each in blocks if statement in each)
        return any(each in block for each in (use, *self._file.ancestors(use)))


@functools.lru_cache(maxsize=16)
def scopes_of(file: PythonFile) -> Scopes:
    return Scopes(file)


def stored_by(node: ast.AST) -> set[str]:
    return {e.id for e in ast.walk(node) if isinstance(e, ast.Name) and isinstance(e.ctx, ast.Store)}


def _has_star(nodes: list[ast.expr]) -> bool:
    return any(isinstance(each, ast.Starred) for each in nodes)

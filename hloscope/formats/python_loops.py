"""Finds the loops in Python source, and names each in a way that outlasts edits to other lines."""

import ast
import functools
from collections.abc import Iterator
from dataclasses import dataclass

LoopNode = ast.For | ast.While | ast.ListComp | ast.GeneratorExp | ast.DictComp


@dataclass(frozen=True, slots=True)
class PythonLoop:
    node: LoopNode
    function: str
    """The qualified name of the function that holds it, such as `Model.__call__`."""
    header: str
    """Such as `for layer in layers`."""

    def holds(self, line: int) -> bool:
        return self.node.lineno <= line <= (self.node.end_lineno or self.node.lineno)


def loops_in(tree: ast.AST, function: str = "", prefix: str = "") -> Iterator[PythonLoop]:
    """Yields the loops and comprehensions that are inside functions, each before those that it holds."""
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            name = prefix + getattr(node, "name", "<lambda>")
            yield from loops_in(node, name, f"{name}.<locals>.")
        elif isinstance(node, ast.ClassDef):
            yield from loops_in(node, "", f"{prefix}{node.name}.")
        else:
            if function and isinstance(node, LoopNode):
                yield PythonLoop(node, function, _header(node))
            yield from loops_in(node, function, prefix)


@functools.lru_cache(maxsize=32)
def read_loops(text: str) -> tuple[PythonLoop, ...]:
    """Returns the loops of a file, or none if it is not Python."""
    try:
        return tuple(loops_in(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError):
        return ()


def _header(node: LoopNode) -> str:
    if isinstance(node, ast.While):
        return f"while {ast.unparse(node.test)}"
    clause = node if isinstance(node, ast.For) else node.generators[0]
    target = ast.unparse(clause.target)
    bare = target[1:-1] if isinstance(clause.target, ast.Tuple) and target.startswith("(") else target
    return f"for {bare} in {ast.unparse(clause.iter)}"

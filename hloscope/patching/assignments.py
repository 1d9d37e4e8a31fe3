"""Writes `x += y` as `x = x + y` while a patch is drafted, so that the idioms need to know only that form.

The two mean the same for JAX's arrays. Those that no edit has touched get their own form back.
"""

import ast
from collections.abc import Collection

from hloscope.patching.edits import changed, moved
from hloscope.patching.files import PythonFile, Span


class Expansion:
    def __init__(self, file: PythonFile, marked: Collection[Span]) -> None:
        self._changes: list[tuple[Span, str]] = []
        self._originals: dict[str, str] = {}
        self._values: dict[Span, tuple[int, int]] = {}
        """For each statement, how far into its new text the value starts, and the length of that text."""
        statements = (each for each in file.parents if isinstance(each, ast.AugAssign))
        for each in sorted(statements, key=file.span):
            if (span := file.span(each)) in marked and isinstance(each.target, ast.Name):
                self._expand(file, each, span)
        self.file = PythonFile(file.name, changed(file.text, self._changes)) if self._changes else file

    def _expand(self, file: PythonFile, statement: ast.AugAssign, span: Span) -> None:
        name, old = file.text_of(statement.target), file.text_of(statement)
        operator, _, value = old.removeprefix(name).partition("=")
        head, value = f"{name} = {name} {operator.strip()} ", value.strip()
        if value.startswith("\\"):
            return
        is_plain = ast.dump(ast.parse(f"{head}{value}")) == ast.dump(ast.parse(f"{head}({value})"))
        tail = "" if is_plain else ")"
        new = f"{head}{'(' * len(tail)}{value}{tail}"
        if new not in file.text:
            self._changes.append(((span[0], span[1] - len(value)), head + "(" * len(tail)))
            self._changes += [((span[1], span[1]), tail)] * len(tail)
            self._originals[new], self._values[span] = old, (len(f"{name} = "), len(new))

    def moved(self, span: Span) -> Span:
        """Returns where an expression is now. An augmented assignment has become the value on its right."""
        start, end = moved(span, self._changes) or span
        return (
            (start + self._values[span][0], start + self._values[span][1])
            if span in self._values
            else (start, end)
        )

    def undone(self, file: PythonFile) -> PythonFile:
        statements = sorted((each for each in file.parents if isinstance(each, ast.Assign)), key=file.span)
        changes = [(file.span(e), old) for e in statements if (old := self._originals.get(file.text_of(e)))]
        return PythonFile(file.name, changed(file.text, changes)) if changes else file

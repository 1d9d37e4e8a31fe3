"""The text of one Python file or cell, with its syntax tree and its habits."""

import ast
import contextlib
import difflib
import io
import itertools
import re
import tokenize
import warnings
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from hloscope.ir.cells import cell_label, cell_text, magics_of
from hloscope.ir.source import Source, short_path
from hloscope.records.patch import FileDiff

Span = tuple[int, int]
"""Offsets into the text: the first character, and the one after the last."""

_BOM = "\ufeff"
_WIDTH, _MAX_WIDTH = 88, 120


class Unwritable(Exception):
    """This way to write a change does not fit the user's code."""


class PythonFile:
    def __init__(self, name: str, text: str) -> None:
        """`name` is the one that Python knows it by. Raises `SyntaxError` if the text is no Python."""
        self.name, self.text = name, text
        self.tree = parse(text)
        self.lines = _lines(text)
        self._starts = [int(text.startswith(_BOM)), *itertools.accumulate(map(len, self.lines))]
        self.parents = {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    @staticmethod
    def read(name: str) -> "PythonFile":
        try:
            return PythonFile(name, cell_text(name) or Path(name).read_bytes().decode())
        except OSError as error:
            raise Unwritable(f"{short_path(name)} cannot be read: {error.strerror}.") from None
        except (SyntaxError, ValueError):
            raise Unwritable(f"{short_path(name)} does not hold Python in UTF-8.") from None

    def offset(self, line: int, column: int) -> int:
        """Python counts columns in bytes."""
        start = self._starts[min(line, len(self._starts)) - 1]
        return start + len(self.text[start : start + column].encode()[:column].decode(errors="ignore"))

    def span(self, node: Any) -> Span:
        return self.offset(node.lineno, node.col_offset), self.offset(node.end_lineno, node.end_col_offset)

    def whole_lines(self, node: Any) -> Span:
        """Returns the span of a statement's lines, with its decorators."""
        first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
        return self._starts[first - 1], self._starts[node.end_lineno]

    def with_comments(self, node: ast.stmt) -> int:
        """Returns where a statement starts, with the comments right above it."""
        number = self._starts.index(self.whole_lines(node)[0])
        while number and re.match(r"\s*#(?!!)", self.lines[number - 1]):
            number -= 1
        return self._starts[number]

    def text_of(self, node: ast.AST) -> str:
        return self.text[slice(*self.span(node))]

    def indent_of(self, node: ast.stmt) -> str:
        """Raises unless the statement has its lines to itself."""
        (start, end), last = self.span(node), self.whole_lines(node)[1]
        indent = self.text[self._starts[node.lineno - 1] : start]
        if indent.strip() or self.text[end:last].strip()[:1] not in ("", "#"):
            raise Unwritable
        return indent

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while parent := self.parents.get(node):
            yield (node := parent)

    def statement_of(self, node: ast.AST) -> ast.stmt:
        return next(each for each in (node, *self.ancestors(node)) if isinstance(each, ast.stmt))

    def operations_at(self, source: Source) -> list[ast.AST]:
        """Returns the expression that an op came from, or all that it may have, if its columns are lost."""
        nodes = self._operations.get(source.line, [])
        if source.column is None:
            return nodes
        start = self.offset(source.line, source.column)
        if source.end_line is None or source.end_column is None:
            return [each for each in nodes if self.span(each)[0] == start]
        # For a method that is called on a later line than its object, Python gives the start of its name.
        end = self.offset(source.end_line, source.end_column)
        around = (each for each in nodes if self.span(each)[0] <= start and self.span(each)[1] == end)
        return sorted(around, key=lambda each: -self.span(each)[0])[:1]

    @cached_property
    def _operations(self) -> dict[int, list[ast.AST]]:
        kinds = (
            ast.Call | ast.BinOp | ast.UnaryOp | ast.Compare | ast.Subscript | ast.Attribute | ast.AugAssign
        )
        by_line: dict[int, list[ast.AST]] = {}
        for node in (each for each in self.parents if isinstance(each, kinds)):
            for line in range(node.lineno, (node.end_lineno or 0) + 1):
                by_line.setdefault(line, []).append(node)
        return by_line

    @cached_property
    def names(self) -> set[str]:
        """Every name that the file reads or binds, so that a new one hides none."""
        return _names_in(self.tree)

    def names_around(self, node: ast.AST) -> set[str]:
        """Returns the names of the outermost function that holds a node, or else those of the file."""
        functions = [each for each in self.ancestors(node) if isinstance(each, ast.FunctionDef)]
        return _names_in(functions[-1]) if functions else self.names

    @cached_property
    def newline(self) -> str:
        return "\r\n" if 2 * self.text.count("\r\n") > self.text.count("\n") else "\n"

    @cached_property
    def indent(self) -> str:
        return next((each.string for each in tokens(self.text) if each.type == tokenize.INDENT), "    ")

    @cached_property
    def quote(self) -> str:
        strings = (each.string for each in tokens(self.text) if each.type == tokenize.STRING)
        counts = Counter(each[-1] for each in strings if not each.endswith(('"""', "'''")))
        return "'" if counts["'"] > counts['"'] else '"'

    @cached_property
    def width(self) -> int:
        """How long a line may be."""
        return max([_WIDTH, *(size for each in self.lines if (size := len(each.rstrip())) <= _MAX_WIDTH)])

    def diff_to(self, other: "PythonFile") -> FileDiff:
        typed = magics_of(self.name)
        old, new = ([typed.get(line, line) for line in each.lines] for each in (self, other))
        lines = itertools.islice(difflib.unified_diff(old, new), 2, None)
        hunks = "".join(e if e.endswith("\n") else f"{e}\n\\ No newline at end of file\n" for e in lines)
        if label := cell_label(self.name):
            return FileDiff(label, hunks, "".join(new))
        return FileDiff(str(Path(self.name).resolve()), hunks)


def parse(text: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # Python gave them when it first read the file.
        return ast.parse(text.removeprefix(_BOM))


def tokens(text: str) -> Iterator[tokenize.TokenInfo]:
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        yield from tokenize.generate_tokens(io.StringIO(text.removeprefix(_BOM)).readline)


def contains(outer: Span, inner: Span) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def bound_by(node: ast.AST) -> list[str]:
    """Returns the names that a node gives a value."""
    match node:
        case ast.Name(name, ast.Store() | ast.Del()) | ast.arg(name):
            return [name]
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return [node.name]
        case ast.alias(name, alias):
            return [alias or name.partition(".")[0]]
        case ast.Nonlocal(names) | ast.Global(names):
            return names
        case ast.ExceptHandler(_, str(name)) | ast.MatchAs(_, str(name)) | ast.MatchStar(str(name)):
            return [name]
    return []


def _names_in(node: ast.AST) -> set[str]:
    found = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
    return found.union(*map(bound_by, ast.walk(node)))


def _lines(text: str) -> list[str]:
    """`str.splitlines` would also cut at a form feed, where neither Python nor git does."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)

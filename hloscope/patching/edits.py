"""Makes one edit to a file: puts the new code in, and takes out what nothing reads any more."""

import ast
import contextlib
import itertools
import re
import tokenize
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hloscope.changes.change import Change
from hloscope.ir.cells import cell_label
from hloscope.patching.code import Code, Kept
from hloscope.patching.expressions import Expr
from hloscope.patching.files import PythonFile, Span, Unwritable, contains, parse, tokens
from hloscope.patching.scopes import scopes_of
from hloscope.patching.spelling import Speller


@dataclass(frozen=True)
class Enclosure:
    """Statements that become the body of a new function, which goes right before the edited statement."""

    header: Code
    statements: Sequence[ast.stmt]
    result: Code
    """What it returns."""
    renamed: Mapping[ast.AST, str] = field(default_factory=dict)
    """The parameters that stand for some of their expressions."""
    after: Code | None = None
    """A statement that follows the function."""


@dataclass(frozen=True)
class Edit:
    """One way to write a change at one place."""

    target: Expr
    code: Code
    before: Code | None = None
    """A statement to put before the target's, or a decorator for a target that is a function."""
    enclosure: Enclosure | None = None
    definition: Sequence[str] = ()
    """For a target that is a `for` loop, whose body becomes a function: its header, its first statements,
    and what it returns. The code is then the statement that follows it."""
    note: str = ""
    """What a reviewer should know, and the text does not show."""
    is_final: bool = True
    """Whether it does all that the marks within its target ask for. Otherwise its code is marked too."""
    settings: tuple[Change, ...] = ()
    """The settings that it gives `jit`. That call ran before the trace did, so they are applied for it."""


@dataclass(frozen=True)
class Edited:
    file: PythonFile
    replaced: list[Span]
    """In the old text."""
    written: list[Span]
    """In the new text."""
    _steps: list[list[tuple[Span, str]]]

    def moved(self, span: Span) -> Span | None:
        """Returns where a node of the old text is now, or None if it was replaced."""
        found: Span | None = span
        for step in self._steps:
            found = found and moved(found, step)
        return found


def apply(edit: Edit, style: PythonFile, namespace: Mapping[str, Any]) -> Edited:
    """Raises `Unwritable` if the code would not mean at its place what it meant where it came from."""
    file = edit.target.file
    changes, replaced = _Writer(edit, Speller(file, style, namespace), style).changes()
    changes = sorted(
        ((span, text.replace("\n", style.newline)) for span, text in changes), key=lambda e: e[0]
    )
    if any(a[0][1] > b[0][0] for a, b in itertools.pairwise(changes)):
        raise Unwritable
    try:
        new = PythonFile(file.name, changed(file.text, changes))
    except SyntaxError:
        raise Unwritable from None
    if imports := list(_unused_imports(file, new)):
        new = PythonFile(file.name, changed(new.text, imports))
    written = (span for span, old in _placed(changes) if any(contains(old, each) for each in replaced))
    return Edited(new, replaced, [moved(each, imports) or each for each in written], [changes, imports])


class _Writer:
    def __init__(self, edit: Edit, speller: Speller, style: PythonFile) -> None:
        self._edit, self._speller, self._style = edit, speller, style
        self._file, self._scopes = edit.target.file, scopes_of(edit.target.file)
        self._targets: dict[ast.expr, Code] = {}
        waiting = [(edit.target, edit.code)]
        while waiting:
            target, code = waiting.pop()
            if target.inlining:
                raise Unwritable
            if isinstance(target.node, ast.expr):  # It is a function's definition if that gets a decorator.
                self._targets[target.node] = code
            waiting += [pair for each in code.walk() for pair in each.also]
        extra = [
            edit.before,
            edit.enclosure and edit.enclosure.result,
            edit.code if edit.definition else None,
        ]
        self._codes = [*self._targets.items(), *((edit.target.node, each) for each in extra if each)]
        self._dead = self._dead_statements()

    def changes(self) -> tuple[list[tuple[Span, str]], list[Span]]:
        """Returns each span with its new text, and the spans of the code that is replaced."""
        file, edit = self._file, self._edit
        changes = list(self._variables())
        steps = [each for target in self._targets.items() for each in self._steps(*target)]
        changes += [*steps, *(each for target in self._targets.items() for each in self._comments(*target))]
        replaced = [*map(file.span, self._targets), *(span for span, _ in steps)]
        statement = file.statement_of(edit.target.node)
        if edit.enclosure:
            changes += self._enclosed(edit.enclosure, statement)
            replaced += map(file.span, edit.enclosure.statements)
            replaced += [changes[-1][0]] if edit.enclosure.after else []
        if isinstance(statement, ast.For) and edit.definition:
            changes += self._as_function(statement)
            replaced.append(changes[-1][0])
        if edit.before:
            changes.append(self._inserted(self._speller.text(edit.before), edit.target.node))
            replaced += [] if edit.is_final else [changes[-1][0]]
        changes += [self._replacement(*each) for each in self._targets.items()]
        changes += [(file.whole_lines(each), "") for each in self._dead]
        outermost = next(each for each in (statement, *file.ancestors(statement)) if each in file.tree.body)
        return [*self._speller.additions(outermost), *changes], replaced

    def _replacement(self, node: ast.expr, code: Code) -> tuple[Span, str]:
        """Returns the code with the brackets that it needs, and not those that only the old code did."""
        whole, (start, end), text = self._file.text, self._file.span(node), self._speller.text(code)

        # Arguments that were lined up with a call's bracket move with it.
        old, column = whole[start:end], start - whole.rfind("\n", 0, start) - 1
        if "(" in old and "(" in text:
            before, after = (f"\n{' ' * (column + each.index('(') + 1)}" for each in (old, text))
            text = re.sub(f"{before}(?! )", after, text)

        def meaning(span: Span, new: str) -> str | None:
            try:
                return ast.dump(parse(whole[: span[0]] + new + whole[span[1] :]))
            except SyntaxError:
                return None

        if code.is_bare:
            return (start, end), text
        spans = [(start - 1, end + 1)] if whole[start - 1] + whole[end : end + 1] == "()" else []
        wanted = meaning((start, end), f"({text})")
        plain = ((span, text) for span in (*spans, (start, end)) if meaning(span, text) == wanted)
        return next(plain, ((start, end), f"({text})"))

    def _steps(self, node: ast.expr, code: Code) -> Iterator[tuple[Span, str]]:
        """Gives a line of its own to each labelled part of the code, for as long as the line is too long."""
        file, statement = self._file, self._file.statement_of(node)
        around = itertools.takewhile(lambda each: each is not statement, file.ancestors(node))
        is_always_run = not any(isinstance(each, ast.IfExp | ast.BoolOp) for each in around)
        if not isinstance(statement, ast.Assign | ast.Return) or not is_always_run:
            return
        start, end = file.span(node)
        room = self._style.width - len(file.text[:start].rpartition("\n")[2])
        room -= len(file.text[end:].partition("\n")[0].partition("  #")[0].rstrip())
        with contextlib.suppress(Unwritable):
            self._inserted("", node)
            for part in reversed([each for each in code.walk() if each.label]):
                whole, text = self._speller.text(code), self._speller.text(part)
                if len(whole) > room and (text != whole or statement.value is not node):
                    self._speller.variables[part] = name = self._speller.new_variable(part.label, node)
                    yield self._inserted(f"{name} = {text}", node)

    def _comments(self, node: ast.expr, code: Code) -> Iterator[tuple[Span, str]]:
        """A comment in the midst of the old code goes above its statement, unless the new code has it."""
        words, text = tokens(f"({self._file.text_of(node)})"), self._speller.text(code)
        for each in (each.string.rstrip() for each in words if each.type == tokenize.COMMENT):
            with contextlib.suppress(Unwritable):
                yield from [] if each in text else [self._inserted(each, self._file.statement_of(node))]

    def _inserted(self, text: str, before: ast.AST) -> tuple[Span, str]:
        statement = self._file.statement_of(before)
        if self._scopes.scope_of(before) is not self._scopes.scope_of(statement):
            raise Unwritable  # It is in a lambda or a comprehension.
        at = self._file.whole_lines(statement)[0]
        return (at, at), f"{self._file.indent_of(statement)}{text}\n"

    def _enclosed(self, enclosure: Enclosure, before: ast.stmt) -> list[tuple[Span, str]]:
        file, indent, step = self._file, self._file.indent_of(before), self._style.indent
        spans = [(file.with_comments(each), file.whole_lines(each)[1]) for each in enclosure.statements]
        names = sorted((file.span(node), name) for node, name in enclosure.renamed.items())
        texts = (
            changed(file.text[:end], [e for e in names if contains((at, end), e[0])])[at:]
            for at, end in spans
        )
        body = "".join(texts).replace("\r\n", "\n")
        body += f"{indent}return {self._speller.text(enclosure.result)}\n"
        lines = [indent + each + "\n" for each in self._speller.text(enclosure.header).split("\n")]
        lines += [step + each if each.strip() else each for each in body.splitlines(keepends=True)]
        at = file.with_comments(before)
        above = changed(file.text[:at], [(each, "") for each in spans]).replace("\r", "")
        gap = "" if above.endswith((":\n", "\n\n")) else "\n"
        after = f"{indent}{self._speller.text(enclosure.after)}\n" if enclosure.after else ""
        return [*((each, "") for each in spans), ((at, at), f"{gap}{''.join(lines)}\n{after}")]

    def _as_function(self, loop: ast.For) -> list[tuple[Span, str]]:
        file, (header, *firsts, result), last = self._file, self._edit.definition, loop.body[-1]
        indent, inner = file.indent_of(loop), file.indent_of(last)
        start, end = file.with_comments(loop), file.whole_lines(loop)[1]
        gap = "" if file.text[:start].replace("\r", "").endswith((":\n", "\n\n")) else "\n"
        colon, body = file.text.index(":", file.span(loop.iter)[1]), file.with_comments(loop.body[0])
        changes = [((start, start), gap), ((file.span(loop)[0], colon + 1), header)]
        changes.append(((body, body), "".join(f"{inner}{each}\n" for each in firsts)))
        ending = "" if file.text[:end].endswith("\n") else "\n"
        match last:
            case ast.Assign([ast.Name(name) as target]) if result.removesuffix(", None") == name:
                at = file.text.index("=", file.span(target)[1])
                changes.append(((file.span(last)[0], at + 1), "return" + " " * (file.text[at + 1] != " ")))
                changes.append(((file.span(last)[1],) * 2, result.removeprefix(name)))
            case _:
                ending += f"{inner}return {result}\n"
        lines = []
        for part in (each for each in self._edit.code.walk() if each.label):
            text, name = self._speller.text(part), self._speller.new_variable(part.label, loop)
            self._speller.variables[part] = name
            lines.append(f"{name} = {text}")
        lines.append(self._speller.text(self._edit.code))
        return [*changes, ((end, end), f"{ending}\n" + "".join(f"{indent}{each}\n" for each in lines))]

    def _kept(self) -> Iterator[tuple[ast.expr, Code, Kept]]:
        for target, code in self._codes:
            for each in code.walk():
                yield from ((target, each, piece) for piece in each.pieces if isinstance(piece, Kept))

    def _dead_statements(self) -> set[ast.stmt]:
        """Returns the assignments whose every reader is in the code that goes."""
        file, scopes = self._file, self._scopes
        kept = [piece.span for _, _, piece in self._kept()]
        going: list[ast.AST] = list(self._targets)

        def is_gone(use: ast.Name) -> bool:
            is_within = any(contains(file.span(each), file.span(use)) for each in going)
            return is_within and not any(contains(each, file.span(use)) for each in kept)

        for node in going:  # It grows on the way.
            for found in filter(None, map(scopes.definition, scopes.free_names(node))):
                names = (each for each in ast.walk(found.statement) if isinstance(each, ast.Name))
                targets = [each for each in names if scopes.assignment(each)]
                is_unread = all(is_gone(use) for each in targets for use in scopes.uses(each))
                is_edited = any(found.statement in file.ancestors(each) for each in self._targets)
                if found.statement not in going and is_unread and not is_edited:
                    file.indent_of(found.statement)
                    going.append(found.statement)
        return {each for each in going if isinstance(each, ast.stmt)}

    def _variables(self) -> Iterator[tuple[Span, str]]:
        """Gives a variable to each expression that cannot move, or that would be computed more than once."""
        file, scopes = self._file, self._scopes
        counts = Counter(owner.whole.node for _, owner, _ in self._kept() if owner.whole)
        for target, owner, piece in list(self._kept()):
            expr, home = piece.expr, file.statement_of(piece.expr.node)
            names = [each for each in scopes.free_names(expr.node) if contains(piece.span, file.span(each))]
            can_move = all(
                scopes.owner_of(each.id, each) is scopes.owner_of(each.id, target)
                and scopes.reaching(each.id, each, self._dead) == scopes.reaching(each.id, target, self._dead)
                for each in names
            )
            is_here = contains(file.span(target), expr.span)
            stays = not is_here and home not in self._dead and not self._is_replaced(expr)
            is_repeated = (
                counts[expr.node] > 1 or stays or scopes.scope_of(home) is not scopes.scope_of(target)
            )
            can_name = (
                owner.whole and not expr.inlining and scopes.scope_of(expr.node) is scopes.scope_of(home)
            )
            is_costly = any(isinstance(each, ast.Call | ast.BinOp) for each in ast.walk(expr.node))
            if can_name and (not can_move or (is_repeated and is_costly and expr.is_array)):
                if expr.node not in self._speller.variables:
                    text = self._speller.text(Code((owner,)))
                    self._speller.variables[expr.node] = name = self._speller.new_variable(owner.name, target)
                    yield self._inserted(f"{name} = {text}", expr.node)
                    yield from [(expr.span, name)] if stays else []
            elif not can_move:
                raise Unwritable

    def _is_replaced(self, expr: Expr) -> bool:
        return any(contains(self._file.span(each), expr.span) for each in self._targets)


def _unused_imports(old: PythonFile, new: PythonFile) -> Iterator[tuple[Span, str]]:
    """Yields the imports that the edit has left without a use. Those of a cell may serve other cells."""
    if cell_label(old.name) or old.name.endswith("__init__.py"):
        return
    for each in new.tree.body:
        if isinstance(each, ast.Import | ast.ImportFrom) and new.text_of(each) in map(str.strip, new.lines):
            names = [alias.asname or alias.name.partition(".")[0] for alias in each.names]
            lost = [bool(scopes_of(old).loads(n)) and not scopes_of(new).loads(n) for n in names]
            if all(lost):
                yield new.whole_lines(each), ""
            elif any(lost):
                rest = (new.text_of(alias) for alias, gone in zip(each.names, lost, strict=True) if not gone)
                yield (new.span(each.names[0])[0], new.span(each)[1]), ", ".join(rest)


def changed(text: str, changes: Sequence[tuple[Span, str]]) -> str:
    """Returns the text with each span replaced. The spans are in order."""
    for (start, end), new in reversed(changes):
        text = text[:start] + new + text[end:]
    return text


def _placed(changes: Sequence[tuple[Span, str]]) -> Iterator[tuple[Span, Span]]:
    """Yields the span of each new text, and the old span that it takes the place of."""
    shift = 0
    for (start, end), new in changes:
        if new:
            yield (start + shift, start + shift + len(new)), (start, end)
        shift += len(new) - (end - start)


def moved(span: Span, changes: Sequence[tuple[Span, str]]) -> Span | None:
    """Returns where a span is after the changes, or None if one of them replaced it."""
    start, end = span
    for (first, last), new in changes:
        if first < last and contains((first, last), span):
            return None
        start += len(new) - (last - first) if last <= span[0] else 0
        end += len(new) - (last - first) if first < span[1] else 0
    return start, end

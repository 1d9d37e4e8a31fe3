"""New Python, put together from our text and the user's. `edits` spells it for a file.

    code("{} @ {}", a, code("{} @ {}", b, v))

Our text says `jnp`, `lax`, `jax` and `np`, and has double quotes. Brackets are added where they are needed.
"""

import ast
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from hloscope.patching.expressions import Expr
from hloscope.patching.files import Span, Unwritable


@dataclass(frozen=True, slots=True)
class Kept:
    """A stretch of the user's text, from within an expression."""

    expr: Expr
    span: Span


@dataclass(frozen=True, eq=False)
class Code:
    pieces: tuple["str | Kept | Code | FunctionType", ...]
    """A function is a helper, which the patch adds to the file."""
    is_bare: bool = False
    """Whether it is no expression, as a slice or a list of arguments is not, and so takes no brackets."""
    whole: Expr | None = None
    """The user's expression that it is, unchanged."""
    name: str = "values"
    """What to call that expression, should it need a variable."""
    label: str = ""
    """What to call our own code, if it may get a line of its own where the whole is too long for one."""
    also: tuple[tuple[Expr, "Code"], ...] = ()
    """Other expressions that have to be replaced along with it."""

    def walk(self) -> Iterator["Code"]:
        yield self
        for each in self.pieces:
            if isinstance(each, Code):
                yield from each.walk()


Part = Code | Expr | Callable[..., Any] | str | int | float | tuple[Any, ...] | None
"""A string is more of our text, and any other value stands for its literal."""


def code(template: str, *parts: Part) -> Code:
    """Fills each `{}` of the template."""
    first, *texts = template.split("{}")
    pieces: list[Any] = [first]
    for part, text in zip(parts, texts, strict=True):
        pieces += [*_pieces(part), text]
    return Code(tuple(pieces))


def bare(template: str, *parts: Part) -> Code:
    return dataclasses.replace(code(template, *parts), is_bare=True)


def listed(parts: Iterable[Part], separator: str = ", ") -> Code:
    items = list(parts)
    return bare(separator.join(["{}"] * len(items)), *items)


def call(function: Part, *arguments: Part, **keywords: Part) -> Code:
    """Leaves out the keywords that are None."""
    named = (bare(f"{key}={{}}", value) for key, value in keywords.items() if value is not None)
    return code("{}({})", function, listed([*arguments, *named]))


def indexed(array: Part, axis: int, rank: int, index: Part) -> Code:
    return code("{}[{}]", array, index_at(axis, rank, index))


def index_at(axis: int, rank: int, index: Part) -> Code:
    return listed([*(["..."] if 1 < axis == rank - 1 else [":"] * axis), index])


def named(expr: Expr, name: str) -> Code:
    return dataclasses.replace(code_of(expr), name=name)


def labelled(part: Code, label: str) -> Code:
    return dataclasses.replace(part, label=label)


def code_of(expr: Expr, changes: Mapping[ast.AST, Part] = {}) -> Code:
    """Returns an expression as the user wrote it, but for some of its nodes."""
    if expr.node in changes:
        return code("{}", changes[expr.node])
    replaced = dict(changes)
    if expr.inlining:  # The variables of a function mean nothing outside it.
        for name in expr.scopes.free_names(expr.node):
            if expr.scopes.owner_of(name.id, name) is expr.inlining.function:
                if (origin := expr.part(name).origin) is None:
                    raise Unwritable
                replaced.setdefault(name, origin)
        if expr.node in replaced:
            return code_of(replaced[expr.node])  # type: ignore[arg-type]
    pieces: list[Any] = []
    at, end = expr.span
    for node in sorted(replaced, key=lambda node: (expr.file.span(node)[0], -expr.file.span(node)[1])):
        if (span := expr.file.span(node))[0] >= at:
            pieces += [Kept(expr, (at, span[0])), *_pieces(replaced[node])]
            at = span[1]
    items = expr.node.elts if isinstance(expr.node, ast.Tuple) else [expr.node]
    is_bare = any(isinstance(each, ast.Slice | ast.Starred) for each in items)
    return Code((*pieces, Kept(expr, (at, end))), is_bare, None if replaced else expr)


def with_callee(expr: Expr, function: Part, **keywords: Part) -> Code:
    """Returns a call with the same arguments, laid out as they were, and with some more."""
    assert isinstance(expr.node, ast.Call)
    if expr.receiver:
        rest = (bare(f"{each.arg}={{}}", expr.part(each.value)) for each in expr.node.keywords)
        return call(function, expr.receiver, *map(expr.part, expr.node.args), *rest, **keywords)
    changes: dict[ast.AST, Part] = {expr.node.func: function}
    if keywords:
        last = max([*expr.node.args, *(each.value for each in expr.node.keywords)], key=expr.file.span)
        if expr.file.text[expr.file.span(last)[1] : expr.span[1]].count(")") != 1:
            raise Unwritable
        # Where each argument has a line of its own, so do the new ones.
        final = max([*expr.node.args, *expr.node.keywords], key=expr.file.span)
        indent = expr.file.text[: expr.file.span(final)[0]].rpartition("\n")[2]
        added = (bare(f"{key}={{}}", value) for key, value in keywords.items())
        changes[last] = listed([expr.part(last), *added], ", " if indent.strip() else f",\n{indent}")
    return code_of(expr, changes)


def _pieces(part: Part) -> list[Any]:
    if isinstance(part, Expr):
        part = code_of(part)
    if isinstance(part, Code):
        return list(part.pieces) if part.is_bare else [part]
    return [part if isinstance(part, str | FunctionType) else repr(part).replace("'", '"')]

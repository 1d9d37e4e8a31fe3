"""Sorts a computation's instructions into a tree of name scopes, small at every level."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from hloscope.ir.attributes import parse_metadata
from hloscope.ir.instruction import Instruction
from hloscope.ir.op_names import CALL_SCOPES, path_of

_MAX_CHILDREN = 48
_DIFFERENTIATED = re.compile(r"transpose\(jvp\((.+)\)\)|jvp\((.+)\)")
_PLAIN_SCOPES = re.compile(r'op_name="((?:[\w.\-]*+(?:\([\w.\-(]*+\)++)?/)++)\w++"').match
_PLUMBING = re.compile(rf"(?:\w+\()*p?jit\(.*\)|while|body|cond|{CALL_SCOPES}|(?:\w+\()+\)+|")


@dataclass(slots=True, eq=False)
class Scope:
    key: str
    """It starts with a slash, which no instruction's name does."""
    title: str
    children: list["Scope | Instruction"] = field(default_factory=list)

    def instructions(self) -> Iterator[Instruction]:
        for child in self.children:
            yield from child.instructions() if isinstance(child, Scope) else (child,)

    def scopes(self) -> list["Scope"]:
        return [child for child in self.children if isinstance(child, Scope)]


def scope_tree(instructions: Sequence[Instruction]) -> Scope:
    root = Scope("", "")
    scopes: dict[tuple[str, ...], Scope] = {(): root}
    paths = _paths(instructions)
    for each in instructions:
        path = paths.get(each.name, ())
        for depth in range(1, len(path) + 1) if path not in scopes else ():
            if path[:depth] not in scopes:
                parent = scopes[path[: depth - 1]]
                scopes[path[:depth]] = Scope(f"{parent.key}/{path[depth - 1]}", _title(path[depth - 1]))
                parent.children.append(scopes[path[:depth]])
        scopes[path].children.append(each)
    for scope in reversed(scopes.values()):
        scope.children = [_unwrapped(child) for child in scope.children]
        _divide(scope)
    return root


def _paths(instructions: Sequence[Instruction]) -> dict[str, tuple[str, ...]]:
    """An instruction that XLA left without a name joins one of its users."""
    paths: dict[str, tuple[str, ...]] = {}
    for each in reversed(instructions):
        if (path := _path(each.metadata_text)) is not None and each.operation != "parameter":
            paths[each.name] = path
        if path := paths.get(each.name):
            for operand in each.operands:
                paths.setdefault(operand, path)
    return paths


@lru_cache(maxsize=1 << 14)
def _path(metadata: str) -> tuple[str, ...] | None:
    """`jvp(layer0)` and its transpose stay apart: as one node they would close a cycle."""
    if plain := _PLAIN_SCOPES(metadata):  # Many ops share these.
        return _scopes(plain[1])
    op_name = parse_metadata(metadata).get("op_name")
    return _scopes(op_name) if op_name else None


@lru_cache(maxsize=1 << 14)
def _scopes(op_name: str) -> tuple[str, ...]:
    return tuple(part for part in path_of(op_name)[:-1][:16] if not _PLUMBING.fullmatch(part))


def _title(part: str) -> str:
    found = _DIFFERENTIATED.fullmatch(part)
    return part if not found else f"{found[1]}, backward" if found[1] else f"{found[2]}, forward"


def _unwrapped(child: Scope | Instruction) -> Scope | Instruction:
    if not isinstance(child, Scope) or len(child.children) > 1:
        return child
    only = child.children[0]
    return Scope(only.key, f"{child.title}/{only.title}", only.children) if isinstance(only, Scope) else only


def _divide(scope: Scope) -> None:
    """Cuts a long list into runs: first of its loose instructions, and then of all that is left."""
    named: list[Scope | Instruction] = [*scope.scopes()]
    if len(scope.children) > _MAX_CHILDREN and named:
        loose = [child for child in scope.children if not isinstance(child, Scope)]
        if len(loose) > _MAX_CHILDREN // 2:
            rest = Scope(f"{scope.key}//rest", "in no scope" if not scope.key else "the rest", [*loose])
            _divide(rest)
            scope.children = [*named, rest]
    if len(scope.children) > (_MAX_CHILDREN * 3 if named else _MAX_CHILDREN):
        children = scope.children
        size = max(math.ceil(len(children) / _MAX_CHILDREN), _MAX_CHILDREN // 2)
        runs = [
            Scope(f"{scope.key}//{number}", f"part {number}", children[start : start + size])
            for number, start in enumerate(range(0, len(children), size), 1)
        ]
        for run in runs:
            _divide(run)
        scope.children = [*runs]

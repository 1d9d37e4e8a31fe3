"""Turns MLIR's locations into HLO's metadata and table of stack frames."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from hloscope.formats.limits import MAX_NESTING
from hloscope.formats.mlir.syntax import (
    STRING,
    hlo_string,
    partition,
    separator,
    split,
    string_content,
    take_group,
)
from hloscope.ir.source import Frame, Source

_NAMED = re.compile(rf"({STRING})(?:\s*:\s*(\d{{1,9}})(.*)|\s*\((.*)\))?", re.DOTALL)
_OP_NAME = re.compile(r'("[^"\\]*+(?<!:)")\((#\w++)\)').fullmatch
_COLUMNS = re.compile(r"\s*:\s*(\d{1,9})(?:\s+to\s+(\d{1,9})?\s*:\s*(\d{1,9}))?").match
_AT = separator(r"\sat\s")
_MAX_FRAMES = 500

_Call = tuple[str, int, str, int | None, int | None, int | None]
"""The fields of a `Source`."""


class _Location(NamedTuple):
    name: str = ""
    """With its quotes."""
    stack: tuple[_Call, ...] = ()
    """Innermost first."""
    is_position: bool = False
    names_position: bool = False
    """`"f"("a.py":3:1)` names an op where it stands alone, and a function within a call stack."""

    def calls(self) -> tuple[_Call, ...]:
        if not self.names_position:
            return self.stack
        return ((*self.stack[0][:2], string_content(self.name), *self.stack[0][3:]),)


class Locations(dict[str | None, str]):
    """Maps the text of a location to `op_name="..." stack_frame_id=N`."""

    def __init__(self, aliases: Mapping[str, str]) -> None:
        super().__init__({None: ""})
        self.frames: dict[int, Frame] = {}
        self.undefined: list[str] = []
        self._aliases = aliases
        self._parsed: dict[str, _Location] = {}
        self._frame_ids: dict[tuple[_Call, int], int] = {}
        self._stack_fields: dict[str, str] = {}

    def __missing__(self, text: str) -> str:
        if usual := _OP_NAME(self._aliases.get(text, "")):
            name, stack = usual.groups()
            if stack not in self._stack_fields:
                self._stack_fields[stack] = self._stack_field(self._parse(stack, 0).calls())
            metadata = f"op_name={name}{self._stack_fields[stack]}"
        else:
            location = self._parse(text, 0)
            name = location.name and f"op_name={hlo_string(location.name)}"
            metadata = (name + self._stack_field(location.stack)).lstrip()
        self[text] = metadata
        return metadata

    def _stack_field(self, stack: tuple[_Call, ...]) -> str:
        frame_id = 0
        for call in reversed(stack):
            caller = frame_id
            frame_id = self._frame_ids.setdefault((call, caller), len(self._frame_ids) + 1)
            if frame_id not in self.frames:
                self.frames[frame_id] = Frame(Source(*call), caller)
        return f" stack_frame_id={frame_id}" if frame_id else ""

    def _parse(self, text: str, depth: int) -> _Location:
        text = text.strip()
        if text not in self._parsed:
            self._parsed[text] = _Location()  # Aliases in a damaged file may form a loop.
            if depth < 3 * MAX_NESTING:
                self._parsed[text] = self._parse_new(text, depth + 1)
        return self._parsed[text]

    def _parse_new(self, text: str, depth: int) -> _Location:
        if text.startswith("#"):
            if text not in self._aliases:
                self.undefined.append(text)
            return self._parse(self._aliases.get(text, ""), depth)
        if text.startswith("callsite("):
            callee, caller = (
                self._parse(each, depth) for each in partition(text[len("callsite(") : -1], _AT)
            )
            stack = (callee.calls() + caller.calls())[:_MAX_FRAMES]
            return _Location("" if callee.names_position else callee.name, stack)
        if text.startswith("fused"):
            listed = text.removeprefix("fused")
            listed = take_group(listed)[1] if listed.startswith("<") else listed
            parts = [self._parse(each, depth) for each in split(listed[1:-1])]
            name = next((part.name for part in parts if part.name), "")
            return _Location(name, next((part.stack for part in parts if part.stack), ()))
        named = _NAMED.fullmatch(text)
        if not named:
            return _Location()
        name, line, rest, inner = named.groups()
        if line:
            call = (string_content(name), int(line), "", *_columns(int(line), rest))
            return _Location("", (call,), is_position=True)
        child = self._parse(inner or "", depth)
        if name.endswith(':"'):  # JAX puts the type of the op, as `"add:"`, around its name.
            return (
                _Location(child.name, child.stack) if child.name else _Location(name[:-2] + '"', child.stack)
            )
        return _Location(name, child.calls(), names_position=child.is_position)


def _columns(line: int, text: str) -> tuple[int | None, int | None, int | None]:
    """Reads what follows the line in `"a.py":3:8`, `"a.py":3:8 to :20` or `"a.py":3:8 to 4:20`."""
    if not (found := _COLUMNS(text)):
        return None, None, None
    column, end_line, end_column = found.groups()
    if not end_column:  # A module that has been through MLIR's bytecode may have lost the end.
        return int(column) or None, None, None
    return int(column), int(end_line or line), int(end_column)

"""Finds the blocks that Python has put into a program many times.

Each trip of a Python loop makes the same ops from the same call stacks. So where most of the ops under a
loop come 48 times, or a multiple of that, the loop had 48 like trips.
"""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hloscope.analysis.execution import callees_first
from hloscope.formats.python_loops import PythonLoop, read_loops
from hloscope.ir.instruction import Instruction
from hloscope.ir.module import Module
from hloscope.ir.source import Source, own_lines

PythonText = Callable[[str], str | None]
"""Returns the text of a Python file, or None if it is not at hand."""

_MIN_TRIPS, _MIN_WITHOUT_LOOP = 4, 8
_MIN_OPS = 400
"""A program with fewer repeated ops compiles in a moment anyway."""


@dataclass(frozen=True, slots=True)
class Repeat:
    source: Source
    """The line of the loop. Where that is a library's or cannot be read, it is the line that is repeated."""
    loop: PythonLoop | None
    count: int
    ops: int
    """In all the repeats, with those of the functions that they call."""
    share: float
    """Of all the program's ops."""
    arguments: tuple[Instruction, ...]
    """The program's arguments that it reads, where each repeat has arguments of its own."""


class _Alike(NamedTuple):
    """Ops that have one call stack, one opcode and one shape."""

    stack: tuple[Source, ...]
    ops: list[Instruction]
    is_backward: bool


def repeats_in(module: Module, python: PythonText) -> list[Repeat]:
    """Returns the repeats in a module from before XLA's passes, largest first."""
    sizes, found = _sizes(module), dict[tuple[str, int], Repeat]()
    total, loops_of = (
        sizes.get(module.entry.name, 0),
        functools.cache(lambda file: read_loops(python(file) or "")),
    )
    if total < _MIN_OPS:
        return []
    for computation in module.computations.values():
        groups = _groups(module, computation.instructions)
        for source, loop, count, members in _repeats(groups, loops_of):
            ops = [each for group in members for each in group.ops]
            size = sum(1 + sum(sizes.get(name, 0) for name in each.callees) for each in ops)
            new = Repeat(source, loop, count, size, 0, _own_arguments(module, ops, count))
            # The forward and the backward pass of a jitted function are two functions.
            old = found.get(key := (source.file, source.line))
            found[key] = replace(old, count=max(old.count, count), ops=old.ops + size) if old else new
    repeats = (
        replace(each, share=min(each.ops / total, 1)) for each in found.values() if each.ops >= _MIN_OPS
    )
    return sorted(
        (each for each in repeats if each.share >= (0.1 if each.loop else 0.5)), key=lambda e: -e.ops
    )


def _groups(module: Module, instructions: Sequence[Instruction]) -> list[_Alike]:
    groups: dict[tuple[object, ...], list[Instruction]] = defaultdict(list)
    for each in instructions if len(instructions) >= _MIN_TRIPS else ():
        place = tuple(map(each.metadata.get, ("stack_frame_id", "source_file", "source_line")))
        if any(place) and each.operation != "constant":
            groups[place, each.opcode, each.shape_text, "transpose(" in each.op_name].append(each)
    stacks = functools.cache(lambda text: _traced_part(module, examples[text]))
    examples = {ops[0].metadata_text: ops[0] for ops in groups.values()}
    return [_Alike(stacks(ops[0].metadata_text), ops, bool(key[-1])) for key, ops in groups.items()]


def _traced_part(module: Module, instruction: Instruction) -> tuple[Source, ...]:
    """Returns the user's frames, outermost first, without those that only called the jitted function."""
    stack, name = own_lines(module.stack(instruction))[::-1], re.sub(r"^(jit|pmap)_", "", module.name)
    start = next((n for n, each in enumerate(stack) if each.function.rpartition(".")[2] == name), 0)
    return tuple(stack[start:])


def _repeats(
    groups: Sequence[_Alike], loops_of: Callable[[str], Sequence[PythonLoop]]
) -> Iterator[tuple[Source, PythonLoop | None, int, list[_Alike]]]:
    under: dict[tuple[str, PythonLoop], list[_Alike]] = defaultdict(list)
    own: dict[tuple[str, PythonLoop], list[_Alike]] = defaultdict(list)
    outer: dict[tuple[str, PythonLoop], list[tuple[str, PythonLoop]]] = {}
    for group in groups:
        held = ((frame.file, e) for frame in group.stack for e in loops_of(frame.file) if e.holds(frame.line))
        around = list(dict.fromkeys(held))
        for depth, loop in enumerate(around):
            under[loop].append(group)
            outer.setdefault(loop, around[:depth])
        if around:
            own[around[-1]].append(group)
    totals, explained = dict[tuple[str, PythonLoop], int](), set[int]()
    for key in sorted(under, key=lambda each: len(outer[each])):
        totals[key] = total = _count(own[key] or under[key], _MIN_TRIPS)
        trips = total // max([1, *(totals.get(each, 1) for each in outer[key])])
        if trips >= _MIN_TRIPS:
            members = [each for each in under[key] if 2 * len(each.ops) >= total]
            explained.update(map(id, members))
            yield Source(key[0], key[1].node.lineno, key[1].function), key[1], trips, members
    rest = [e for e in groups if e.stack and len(e.ops) >= _MIN_WITHOUT_LOOP - 1 and id(e) not in explained]
    if count := _count(rest, _MIN_WITHOUT_LOOP):
        members = [each for each in rest if len(each.ops) % count in (0, count - 1)]
        yield _shared_line(members), None, count, members


def _count(groups: Sequence[_Alike], least: int) -> int:
    """Returns how often most of the ops come, or 0. The backward pass lacks some ops of its last trip."""
    counts = Counter(len(each.ops) for each in groups if not each.is_backward) or Counter(
        len(each.ops) for each in groups
    )
    usual = (n for n, times in counts.items() if n >= least and 10 * times >= counts.total())
    votes, count = max(((sum(t for m, t in counts.items() if not m % n), n) for n in usual), default=(0, 0))
    return count if 2 * votes > counts.total() else 0


def _shared_line(groups: Sequence[_Alike]) -> Source:
    """Returns the innermost frame that most of the ops have in common."""
    frames = Counter((depth, frame) for each in groups for depth, frame in enumerate(each.stack))
    common = [key for key, count in frames.items() if count >= 0.7 * len(groups)]
    return max(common, key=lambda key: key[0], default=frames.most_common(1)[0][0])[1]


def _own_arguments(module: Module, ops: Sequence[Instruction], count: int) -> tuple[Instruction, ...]:
    """Returns the arguments that are read in the same way as one other argument for each repeat."""
    arguments, ways = {each.name: each for each in module.entry.parameters}, defaultdict(set)
    for op in ops:
        for position, name in enumerate(op.operands):
            if name in arguments:
                ways[op.opcode, position, arguments[name].shape_text].add(name)
    own = {name for names in ways.values() if len(names) >= count for name in names}
    return tuple(each for name, each in arguments.items() if name in own)


def _sizes(module: Module) -> dict[str, int]:
    """Returns how many ops each computation has once XLA has inlined its calls."""
    sizes: dict[str, int] = {}
    for each in callees_first(module, module.computations.values()):
        called = (sizes.get(name, 0) for op in each.instructions for name in op.callees)
        sizes[each.name] = len(each.instructions) - len(each.parameters) + sum(called)
    return sizes

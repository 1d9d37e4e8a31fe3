"""Finds the long runs of lines that two computations have in common, without a Python step for each line.

An edit to a program leaves most of its instructions in the order in which they were traced.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, chain, compress, count
from operator import attrgetter, ne
from typing import NamedTuple

from hloscope.compare.matching.labels import Labels, spelling
from hloscope.compare.matching.side import Side, operands_of
from hloscope.ir.instruction import Instruction

Lines = Sequence[Instruction]

_BLOCK = 16
"""Lines are compared this many at a time. A run gives up its first and last block, where it may overreach."""
_REACH = 4096
"""How far ahead a run is looked for."""
_MIN_LINES, _MAX_LINES = 16 * _BLOCK, 500_000  # Past that, two sides could run out of characters.

_attributes_of, _picks_of = attrgetter("attribute_text"), attrgetter("picks")


class Runs(NamedTuple):
    paired: tuple[Lines, Lines]
    """Position by position, they are the same op."""
    rest: tuple[Lines, Lines]


def common_runs(a: Side, xs: Lines, b: Side, ys: Lines) -> Runs:
    nothing = Runs(((), ()), (xs, ys))
    if not all(_MIN_LINES <= len(each) <= _MAX_LINES for each in (xs, ys)):
        return nothing
    letters = defaultdict[int, str](map(chr, count()).__next__)  # So that `str.find` can look for a run.
    x_text, y_text = ("".join(map(letters.__getitem__, _labels(*each))) for each in ((a, xs), (b, ys)))
    if len(xs) == len(ys) and x_text != y_text and sorted(x_text) == sorted(y_text):
        return nothing  # The lines were shuffled, so their order says nothing.

    def is_same_scope(x: int, y: int) -> bool:
        return a.labels.scopes[xs[x].metadata_text] == b.labels.scopes[ys[y].metadata_text]

    x_paired, y_paired, x_rest, y_rest = (list[Instruction]() for _ in range(4))
    x_done = y_done = 0
    for x_start, y_start, length in _equal_runs(x_text, y_text, is_same_scope):
        x_rest += xs[x_done:x_start]
        y_rest += ys[y_done:y_start]
        x_paired += xs[x_start : (x_done := x_start + length)]
        y_paired += ys[y_start : (y_done := y_start + length)]
    return Runs((x_paired, y_paired), ([*x_rest, *xs[x_done:]], [*y_rest, *ys[y_done:]]))


def unsettled(runs: Runs, forward: dict[str, str], labels: Labels) -> tuple[list[int], list[int]]:
    """The positions of the pairs with operands that are not partners, and of the others that have callees."""
    xs, ys = runs.paired
    x_reads, y_reads = list(map(operands_of, xs)), list(map(operands_of, ys))
    rewired = set(_unequal(map(len, x_reads), map(len, y_reads)))
    for at in rewired:
        x_reads[at] = y_reads[at] = ()
    ends = list(accumulate(map(len, x_reads)))
    edges = _unequal(map(forward.get, chain.from_iterable(x_reads)), chain.from_iterable(y_reads))
    rewired.update(bisect_right(ends, edge) for edge in edges)
    rewired.update(_unequal(map(_picks_of, xs), map(_picks_of, ys)))
    return sorted(rewired), [at for at in _calling(labels, xs) if at not in rewired]


def _unequal(xs: Iterable[object], ys: Iterable[object]) -> Iterator[int]:
    return compress(count(), map(ne, xs, ys))


def _calling(labels: Labels, lines: Lines) -> Iterator[int]:
    return compress(count(), map(labels.callees.__contains__, map(_attributes_of, lines)))


def _labels(side: Side, lines: Lines) -> list[int]:
    labels = list(map(side.labels.by_spelling.__getitem__, map(spelling, lines)))
    for position in _calling(side.labels, lines):
        labels[position] = hash((labels[position], side.called_essences(lines[position])))
    return labels


def _equal_runs(x: str, y: str, is_same_scope: Callable[[int, int], bool]) -> Iterator[tuple[int, int, int]]:
    """Where each starts in `x` and in `y`, and its length. They are in the same order on both sides.

    The layers of a model have the same ops. The scope of each block's first line tells them apart.
    """
    y_done, start = 0, 0
    while start + 3 * _BLOCK <= len(x):
        found, length = y.find(x[start : start + 3 * _BLOCK], y_done, y_done + _REACH), 0
        while (
            found >= 0
            and (block := x[start + length : start + length + _BLOCK])
            and y.startswith(block, found + length)
            and is_same_scope(start + length, found + length)
        ):
            length += len(block)
        if length > 2 * _BLOCK:
            yield start + _BLOCK, found + _BLOCK, length - 2 * _BLOCK
            y_done = found + length
        start += length or _BLOCK

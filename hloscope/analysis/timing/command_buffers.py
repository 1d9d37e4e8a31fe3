"""Tells which instruction each kernel of a command buffer, or CUDA graph, belongs to.

The trace names only the buffer, and a kernel's own name is not enough. A library names its kernels as it
likes, and equal fusions share the kernel of one of them. But a buffer holds a stretch of one computation, in
the order of the schedule. So we look for the stretch that has the buffer's fusions, and share out the other
kernels among the instructions in between.
"""

import re
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby, pairwise

from hloscope.analysis.execution import CONTROL_FLOW, execution_of, members_of
from hloscope.formats.reports.kernels import symbol_of
from hloscope.formats.reports.trace import Launch
from hloscope.ir.instruction import Instruction
from hloscope.ir.module import Module

_PREPARES = re.compile(r"Memset").match
_FINISHES = re.compile(r"split_?k_?reduce|split_k_kernel", re.IGNORECASE).search


def is_buffered(launch: Launch) -> bool:
    return launch.instruction.startswith("command_buffer")


def with_instructions(launches: Sequence[Launch], module: Module) -> list[Launch]:
    """A kernel that cannot be placed keeps the name of its buffer."""
    schedule = _Schedule(module, launches)
    solved: dict[Hashable, list[str | None]] = {}
    named = [each for each in launches if not is_buffered(each)]
    buffered = sorted(
        filter(is_buffered, launches), key=lambda each: (str(each.device), each.batch, each.start)
    )
    for (_, _, buffer), group in groupby(buffered, lambda each: (each.device, each.batch, each.instruction)):
        batch = list(group)
        kernels = tuple(each.kernel for each in batch)
        if (buffer, kernels) not in solved:
            solved[buffer, kernels] = schedule.claim(kernels)
        names = solved[buffer, kernels]
        named += (each._replace(instruction=name or buffer) for each, name in zip(batch, names, strict=True))
    return sorted(named, key=lambda launch: (launch.start, -launch.end))


class _Schedule:
    def __init__(self, module: Module, launches: Sequence[Launch]) -> None:
        self._steps = [each for each, _ in execution_of(module).kernels.values()]
        self._owners = [module.owners[each.name] for each in self._steps]
        self._claimed = {each.instruction for each in launches}
        self._fusions = {symbol_of(each.name): each for each in self._steps if each.operation == "fusion"}
        self._forms = {each.name: _form(module, each) for each in self._fusions.values()}
        seen = filter(None, map(self._fusion, {each.kernel for each in launches}))
        forms = {self._forms[each.name] for each in seen}
        self._landmarks = [at for at, each in enumerate(self._steps) if self._forms.get(each.name) in forms]
        """Where the fusions are that run a kernel of XLA's own. Others call a library, or copy."""

    def claim(self, kernels: Sequence[str]) -> list[str | None]:
        fusions = list(map(self._fusion, kernels))
        names = [each and each.name for each in fusions]
        known = [(at, each) for at, each in enumerate(fusions) if each]
        if stretch := next(self._stretches([each for _, each in known]), None):
            for (at, _), step in zip(known, stretch, strict=True):
                names[at] = self._steps[step].name
            self._claimed.update(filter(None, names))
            edges = [-1, *(at for at, _ in known), len(kernels)]
            gaps = [self._free(stretch[0], -1)[::-1], *(self._free(step, 1) for step in stretch)]
            for (before, after), gap in zip(pairwise(edges), gaps, strict=True):
                if shared := _shared_out(kernels[before + 1 : after], gap):
                    names[before + 1 : after] = shared
            self._claimed.update(filter(None, names))
        return names

    def _fusion(self, kernel: str) -> Instruction | None:
        return self._fusions.get(symbol_of(kernel))

    def _stretches(self, fusions: Sequence[Instruction]) -> Iterator[list[int]]:
        """Each place in the schedule that has fusions like these, and is in no other buffer."""
        wanted = [self._forms[each.name] for each in fusions]
        free = [at for at in self._landmarks if self._steps[at].name not in self._claimed] if wanted else []
        forms = [self._forms[self._steps[at].name] for at in free]
        for start, form in enumerate(forms):
            if form == wanted[0] and forms[start : start + len(wanted)] == wanted:
                stretch = free[start : start + len(wanted)]
                if self._owners[stretch[0]] is self._owners[stretch[-1]]:
                    yield stretch

    def _free(self, step: int, direction: int) -> list[str]:
        """The instructions next to a step that have no kernel yet, nearest first."""
        names, at = [], step + direction
        while 0 <= at < len(self._steps) and self._owners[at] is self._owners[step]:
            each = self._steps[at]
            if each.name in self._claimed or each.operation in CONTROL_FLOW:
                break
            if not each.operation.endswith("-done"):
                names.append(each.name)
            at += direction
        return names


def _form(module: Module, fusion: Instruction) -> int:
    """Equal for fusions that could share a kernel."""
    return hash(tuple(sorted((each.opcode, each.shape_text) for each in members_of(module, fusion))))


def _shared_out(kernels: Sequence[str], instructions: Sequence[str]) -> list[str] | None:
    """One instruction takes all the kernels, and several take one each. None if they do not go evenly."""
    if len(instructions) == 1:
        return [instructions[0]] * len(kernels)
    owners, done = [], 0
    for kernel in kernels:
        owners.append(done - 1 if _FINISHES(kernel) else done)
        done += not (_PREPARES(kernel) or _FINISHES(kernel))
    is_even = done == len(instructions) and all(0 <= each < done for each in owners)
    return [instructions[each] for each in owners] if is_even else None

"""Newer XLA and MLIR write `%x#1` where older XLA has a `get-tuple-element`. That is no difference."""

import dataclasses
from operator import attrgetter

from hloscope.compare.matching.side import operand_at
from hloscope.ir.instruction import Instruction
from hloscope.ir.module import Computation, Module

_picks = attrgetter("picks")


def spell_tuple_elements_alike(before: Module, after: Module) -> tuple[Module, Module]:
    before_picks, after_picks = _has_picks(before), _has_picks(after)
    if before_picks == after_picks:
        return before, after
    return (before, _fold(after)) if before_picks else (_fold(before), after)


def _has_picks(module: Module) -> bool:
    return any(map(_picks, module))


def _fold(module: Module) -> Module:
    computations = {name: _fold_computation(each) for name, each in module.computations.items()}
    return dataclasses.replace(module, computations=computations)


def _fold_computation(computation: Computation) -> Computation:
    elements = {
        each.name: (each.operands[0], each.integers("index")[0])
        for each in computation.instructions
        if each.opcode == "get-tuple-element"
        and each.operands
        and each.integers("index")
        and not each.is_root
    }
    # `#` takes one level of a tuple, so an element that is itself taken apart stays an instruction.
    nested = {whole for whole, _ in elements.values()}
    elements = {name: element for name, element in elements.items() if name not in nested}
    if not elements:
        return computation
    kept = (_read_directly(each, elements) for each in computation.instructions if each.name not in elements)
    return dataclasses.replace(computation, instructions=tuple(kept))


def _read_directly(instruction: Instruction, elements: dict[str, tuple[str, int]]) -> Instruction:
    if elements.keys().isdisjoint(instruction.operands):
        return instruction
    reads = (
        elements.get(name) or operand_at(instruction, at) for at, name in enumerate(instruction.operands)
    )
    operands, picks = zip(*reads, strict=True)
    return instruction._replace(operands=operands, picks=picks)

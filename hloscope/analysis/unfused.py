"""Why a value goes through memory between two kernels."""

from collections.abc import Mapping
from dataclasses import dataclass

from hloscope import units
from hloscope.analysis.config import call_target, setting
from hloscope.analysis.cost import costs_of
from hloscope.analysis.edges import consumers_of, is_result
from hloscope.analysis.execution import CONTROL_FLOW, members_of
from hloscope.analysis.libraries import library_of
from hloscope.ir.instruction import Instruction
from hloscope.ir.module import Module

_SPREADS = ("broadcast", "gather", "reduce-window", "dot", "convolution")


@dataclass(frozen=True, slots=True)
class Reason:
    text: str
    is_inferred: bool
    """False for XLA's own words."""


def why_unfused(
    module: Module, producer: Instruction, consumer: Instruction, refusals: Mapping[str, str]
) -> Reason:
    """`refusals` is XLA's record of its decisions, if it kept one."""
    roots = [
        each.root.name for each in module.called_by(producer) if each.root and producer.operation == "fusion"
    ]
    # A clone made for a fusion has one more numeric suffix than the instruction that it was made from.
    for name in (producer.name, *roots, *(root.rpartition(".")[0] for root in roots)):
        if name in refusals:
            return Reason(refusals[name], is_inferred=False)
    return Reason(_inferred(module, producer, consumer), is_inferred=True)


def _inferred(module: Module, producer: Instruction, consumer: Instruction) -> str:
    if alone := _stands_alone(producer) or _stands_alone(consumer):
        return alone
    if any(
        module.instructions.get(name, producer).operation == "opt-barrier" for name in _near(module, consumer)
    ):
        return "an optimization barrier stands between them"
    made, used = members_of(module, producer), members_of(module, consumer)
    for member in made:
        if member.kind in ("matmul", "reduce") or member.operation in ("scatter", "dynamic-update-slice"):
            return f"{producer.name} holds a {member.operation}, which is not computed an element at a time"
    if consumer.kind in ("matmul", "reduce") and consumer.operation != "reduce":
        return f"a {consumer.operation} reads its operands whole, from memory"
    if is_result(module, producer):
        return f"{producer.name} is also a result, so it has to be written in any case"
    if len(others := consumers_of(module, producer)) > 1:
        return f"{units.count(len(others), 'kernel')} read {producer.name}, and each would compute it again"
    is_costly = costs_of(module).instructions[producer.name].transcendentals or any(
        each.operation == "divide" for each in made
    )
    if is_costly and any(each.operation in _SPREADS for each in used):
        return f"{producer.name} is costly, and {consumer.name} may read each element of it many times"
    if not module.is_scheduled and "fusion" not in (producer.operation, consumer.operation):
        return "fusion may not have run yet on this snapshot"
    return "unknown: nothing in the graph rules it out"


def _near(module: Module, consumer: Instruction) -> list[str]:
    """Its operands, and the tuples that they are taken from."""
    operands = [module.instructions[name] for name in consumer.operands if name in module.instructions]
    picked = (each for each in operands if each.operation == "get-tuple-element")
    return [*consumer.operands, *(name for each in picked for name in each.operands)]


def _stands_alone(kernel: Instruction) -> str:
    # XLA picks Triton for an ordinary fusion only once that is made.
    if (library := library_of(kernel)) and setting(kernel, "kind") != "__triton":
        return f"{kernel.name} is a {library} kernel, which takes in only the ops that {library} supports"
    if kernel.operation == "custom-call":
        return f"{kernel.name} calls {call_target(kernel)}, which XLA cannot see into"
    if kernel.operation in CONTROL_FLOW:
        return f"fusion does not cross the boundary of a {kernel.operation}"
    if kernel.kind == "collective":
        return f"{kernel.name} is a collective, which sends whole buffers"
    if kernel.operation == "copy":
        return f"{kernel.name} is a copy, which XLA adds after fusion or for a change of layout"
    return ""

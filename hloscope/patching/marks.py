"""The places in the user's Python that a trial's changes are about."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from hloscope import units
from hloscope.changes.change import Change
from hloscope.changes.remat import Chunk, Remat
from hloscope.changes.rewrite import Rewrite
from hloscope.experiment.original import Original
from hloscope.ir.source import Source, own_lines
from hloscope.patching.files import PythonFile, Span
from hloscope.rewrites.graph import Graph

MEMORY = "memory"
"""The topic of the ops that make large values."""

_LARGE = 16
"""Without a size from the change, a value is large if the largest is at most this many times its size."""


@dataclass(frozen=True, slots=True)
class Cause:
    """An op that a change did away with."""

    topic: str
    stack: tuple[Source, ...]
    bytes: int = 0
    is_root: bool = False
    """Whether it is the op that a rewrite replaced, and not one that fed it."""


@dataclass(frozen=True, slots=True)
class Mark:
    """An expression that made such an op, or a call that led to it."""

    cause: int
    """Its position among the causes."""
    file: str
    span: Span
    is_innermost: bool = False
    is_region: bool = False
    """Whether it stands for every expression within it, as it does for code that an edit wrote."""


def topic_of(change: Change) -> str:
    """Returns the name by which an idiom says that it serves this change."""
    return change.name if isinstance(change, Rewrite) else MEMORY if isinstance(change, Remat) else change.KEY


def causes_of(original: Original, changes: Sequence[Change]) -> list[Cause]:
    causes: list[Cause] = []
    plan = original.program.plan(changes)
    if plan.rewrites:
        for step in original.program.lower(plan)[1]:
            stacks = (each for site in step.sites for each in enumerate(site.stacks))
            causes += [Cause(step.rewrite.name, stack, is_root=not number) for number, stack in stacks]
    if any(isinstance(each, Remat) for each in changes):
        sizes = {node: node.type.byte_size or 0 for node in Graph(original.stablehlo.module).nodes()}
        sizes = {
            node: size for node, size in sizes.items() if not node.results and node.operation != "return"
        }
        limits = [units.parse_bytes(each.above) for each in changes if isinstance(each, Chunk)]
        limit = min(limits, default=max(sizes.values(), default=0) // _LARGE)
        causes += [Cause(MEMORY, tuple(node.stack), size) for node, size in sizes.items() if size > limit]
    return causes


def marks_of(causes: Sequence[Cause], files: Mapping[str, PythonFile]) -> Iterator[Mark]:
    for number, cause in enumerate(causes):
        for depth, source in enumerate(own_lines(cause.stack)):
            if file := files.get(source.file):
                yield from (
                    Mark(number, file.name, file.span(e), not depth) for e in file.operations_at(source)
                )

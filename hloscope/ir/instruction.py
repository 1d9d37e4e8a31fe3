"""One instruction of HLO, or one op of StableHLO."""

from collections.abc import Mapping
from operator import attrgetter
from typing import NamedTuple

from hloscope.ir.attributes import (
    CONTROL_PREDECESSORS,
    names_in,
    parse_attributes,
    parse_callees,
    parse_metadata,
)
from hloscope.ir.opcodes import Kind, kind_of, operation_of
from hloscope.ir.shape import Shape, integers, parse_shape


class Instruction(NamedTuple):
    """Holds text and parses it on first use. Shapes and attributes are in HLO's spelling in both dialects.

    It refers to others by name only, so the snapshots of a dump share the instructions that a pass left
    alone. It is a named tuple because a reader builds those several times faster than frozen dataclasses.
    """

    name: str
    """Unique in its module."""
    opcode: str
    """As spelled in the file."""
    shape_text: str
    operands: tuple[str, ...]
    picks: tuple[int | None, ...]
    """For each operand, the element that `%x#1` takes from it. Empty if no operand takes one."""
    literal: str
    """A constant's value or a parameter's number."""
    attribute_text: str
    """`key=value, key=value`, without the metadata."""
    metadata_text: str
    """`op_name="..." stack_frame_id=3`."""
    is_root: bool
    text: str
    """The line as it stands in the file."""

    @property
    def operation(self) -> str:
        """The opcode in HLO's spelling. Code that serves both dialects tests this."""
        return operation_of(self.opcode)

    @property
    def kind(self) -> Kind:
        return kind_of(self.opcode)

    @property
    def shape(self) -> Shape:
        return parse_shape(self.shape_text)

    @property
    def attributes(self) -> Mapping[str, str]:
        return parse_attributes(self.attribute_text)

    @property
    def metadata(self) -> Mapping[str, str]:
        return parse_metadata(self.metadata_text)

    @property
    def op_name(self) -> str:
        """JAX's name scopes and primitive, such as `jit(f)/layer0/add`."""
        return self.metadata.get("op_name", "")

    @property
    def callees(self) -> tuple[str, ...]:
        """The names of the computations that it calls: for a loop, the condition and then the body."""
        return parse_callees(self.attribute_text) if self.attribute_text else ()

    @property
    def control_predecessors(self) -> tuple[str, ...]:
        if CONTROL_PREDECESSORS not in self.attribute_text:
            return ()
        return tuple(names_in(self.attributes.get(CONTROL_PREDECESSORS, "")))

    def integers(self, key: str) -> tuple[int, ...]:
        """The numbers in an attribute such as `dimensions={0,2}`. Empty if it is absent."""
        return integers(self.attributes.get(key, ""))


Pair = tuple[Instruction, Instruction]
name_of = attrgetter("name")

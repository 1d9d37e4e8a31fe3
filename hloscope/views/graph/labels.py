"""What is written in a node."""

import re
from collections.abc import Sequence

from hloscope.ir.instruction import Instruction

LISTED = 2
"""How many names a list spells out."""
_MAX_LINE = 34
_ROW_MAJOR = re.compile(r"\]\{(?:(?:(?:(?:(?:5,)?4,)?3,)?2,)?1,)?0\}")


def short(text: str, taken: int = 0) -> str:
    """Cut to fit on a line with `taken` other characters."""
    return text if len(text) + taken <= _MAX_LINE else text[: _MAX_LINE - taken - 1] + "…"


def title(each: Instruction) -> str:
    """The opcode, unless the name says it already. An argument goes by its name in Python."""
    if each.operation == "parameter" and each.op_name and "/" not in each.op_name:
        return each.op_name
    name = each.name.rpartition("/")[2]
    opcode = each.opcode.rpartition(".")[2]
    if name[:1].isdigit():
        return f"{opcode} %{name}"
    return name if opcode in name.replace("_", "-") or opcode in name else f"{opcode} {name}"


def shape(each: Instruction) -> str:
    """Row-major layouts go without saying."""
    return _ROW_MAJOR.sub("]", each.shape_text[: 4 * _MAX_LINE])


def listed(mark: str, words: Sequence[str]) -> tuple[str, ...]:
    """A line that names the first few, or no line."""
    if not words:
        return ()
    shown = ", ".join(word.rpartition("/")[2] for word in words[:LISTED])
    more = f" +{len(words) - LISTED:,}" if len(words) > LISTED else ""
    return (f"{mark} {short(shown, len(more) + 2)}{more}",)

"""The colours of every front end.

Each reads as text on its theme's background. The hues avoid the pairs that colour-blind users confuse,
and colour is never the only sign: an opcode is spelled out, and a diff status has its mark.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from hloscope.compare.alignment import Status
from hloscope.ir.opcodes import Kind

Theme = Literal["light", "dark"]


@dataclass(frozen=True, slots=True)
class Colour:
    light: str
    dark: str
    """`#rrggbb`, for use on a light and on a dark background."""

    def on(self, theme: Theme) -> str:
        return self.light if theme == "light" else self.dark


BACKGROUND = Colour("#ffffff", "#16181d")

KINDS: Mapping[Kind, Colour] = {
    "input": Colour("#6e7278", "#8a8f98"),
    "elementwise": Colour("#0b6bcb", "#72aadf"),
    "matmul": Colour("#be570c", "#f07831"),
    "reduce": Colour("#054a32", "#3bc49a"),
    "movement": Colour("#5e4a00", "#f0e442"),
    "fusion": Colour("#4b1d9e", "#8f7dff"),
    "control": Colour("#811d5b", "#eeb4d9"),
    "collective": Colour("#c21259", "#e6476b"),
    "other": Colour("#1f2328", "#e6e6e0"),
}

STATUSES: Mapping["Status", Colour] = {
    "same": KINDS["input"],
    "added": KINDS["elementwise"],
    "removed": KINDS["matmul"],
    "changed": KINDS["movement"],
    "rewired": KINDS["reduce"],
    "moved": KINDS["fusion"],
    "reordered": KINDS["control"],
}

MARKS: Mapping["Status", str] = {
    "same": " ",
    "added": "+",
    "removed": "-",
    "changed": "~",
    "rewired": "≈",
    "moved": "→",
    "reordered": "↕",
}


def tint(colour: Colour, strength: float = 0.16) -> Colour:
    """The colour thinned with the background, to fill a row or a node behind text."""
    return Colour(
        _mix(colour.light, BACKGROUND.light, strength), _mix(colour.dark, BACKGROUND.dark, strength)
    )


def _mix(colour: str, background: str, strength: float) -> str:
    channels = zip(bytes.fromhex(colour[1:]), bytes.fromhex(background[1:]), strict=True)
    return "#" + bytes(round(x * strength + y * (1 - strength)) for x, y in channels).hex()

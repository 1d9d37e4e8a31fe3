"""The change that makes a program compile sooner, by turning its like blocks into a loop."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from hloscope.changes.change import Change, Function, malformed
from hloscope.errors import HloscopeError
from hloscope.rewrites.rule import REASSOCIATES

if TYPE_CHECKING:
    from hloscope.changes.plan import Plan


@dataclass(frozen=True, repr=False)
class Roll(Change):
    """Turns a Python loop into a `lax.scan`, so that its body is traced and compiled once.

    It names the function that holds the loop, and gives the loop's header. With neither, it rolls every run
    of like blocks in the traced program, forward and backward. That needs no source, but tracing takes as
    long as before.

    >>> session.apply(Roll("Model.__call__", "for layer in self.layers"))
    """

    KEY = "roll"

    function: str = ""
    loop: str = ""

    def __post_init__(self) -> None:
        if (
            not isinstance(self.function, str)
            or not isinstance(self.loop, str)
            or bool(self.function) != bool(self.loop)
        ):
            raise HloscopeError(
                "Roll takes the name of a function and the header of a loop in it, or neither, as in "
                "Roll('forward', 'for w in weights')."
            )
        object.__setattr__(self, "loop", self.loop.strip().removesuffix(":"))

    def __repr__(self) -> str:
        return f"Roll({self.function!r}, {self.loop!r})" if self.loop else "Roll()"

    def to_json(self) -> dict[str, Any]:
        return {self.KEY: {"function": self.function, "loop": self.loop} if self.loop else {}}

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Self:
        try:
            return cls(**entry[cls.KEY])
        except TypeError:
            raise malformed(entry, '{"roll": {"function": NAME, "loop": HEADER}}') from None

    def add_to(self, plan: "Plan") -> "Plan":
        # XLA fuses the body of a loop in other ways, and a gradient's terms are added in another order.
        return dataclasses.replace(Change.add_to(self, plan), exactness=plan.exactness | REASSOCIATES)

    def change_function(self, function: Function) -> Function:
        from hloscope.lowering.rolled import Rolled

        return Rolled.add(function, self)

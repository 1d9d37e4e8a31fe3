"""Something in a program that is worth a look."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from hloscope import units
from hloscope.changes.change import Change
from hloscope.escaping import printable
from hloscope.ir.source import Source
from hloscope.ops.cost import NOMINAL_BANDWIDTH, NOMINAL_FLOPS, Cost
from hloscope.rewrites.rule import Severity

MIN_SHARE = 0.03
"""A fault that costs time gets no finding if it costs less of a call than this."""
WARNING_SHARE = 0.2
"""Below this it is no more than a note. A fix saves only a part of the cost, and has a cost of its own."""
_CALLS_PER_COMPILATION = 1000
"""This only puts the cost of compiling in order with the costs of a call."""


@dataclass(frozen=True, slots=True)
class Price:
    """What a finding costs in one call of the program. It is not what a fix would gain."""

    basis: Literal["measured", "estimated"] = "estimated"
    seconds: float | None = None
    bytes: int = 0
    flops: int = 0
    share: float | None = None
    """Its part of a whole call: of the measured time, or else of the estimated work."""
    is_compiling: bool = False
    """Whether it is paid once, when the program is compiled, and not in each call."""

    def __str__(self) -> str:
        if self.is_compiling and self.seconds is not None:
            return f"{units.seconds(self.seconds)} of compiling, {self.basis}"
        if self.seconds is not None:
            amount = units.seconds(self.seconds)
        elif self.flops / NOMINAL_FLOPS > self.bytes / NOMINAL_BANDWIDTH:
            amount = units.flops(self.flops)
        elif self.bytes:
            amount = units.byte_size(self.bytes)
        else:
            return units.UNKNOWN
        part = (
            ""
            if self.share is None
            else f", {self.share:.0%} of a call"
            if self.share >= 0.005
            else ", under 1% of a call"
        )
        return f"{amount}{part}, {self.basis}"

    @property
    def weight(self) -> float:
        """For ranking."""
        if self.seconds is not None:
            return self.seconds / (_CALLS_PER_COMPILATION if self.is_compiling else 1)
        return Cost(flops=self.flops, bytes=self.bytes).nominal_seconds


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str
    severity: Severity
    message: str
    instruction: str | None
    """Its name. None where the finding is about no one instruction."""
    source: Source | None
    fix: Change | None = None
    """A change that `session.apply` takes, or None."""
    evidence: tuple[str, ...] = ()
    advice: str = ""
    """What to change in Python."""
    cost: Price = Price()
    related: tuple[str, ...] = ()
    """The other instructions that it is about."""
    is_site: bool = False
    """Whether it is a rewrite's site. Its instruction is then in the first snapshot, and not in the last."""
    is_source_inferred: bool = False
    verdict: str | None = None
    """That of the newest trial of its fix, if there has been one."""
    is_refuted: bool = False
    """Whether that trial showed that the fix does not pay."""

    def __repr__(self) -> str:
        place = f" at {self.source}" if self.source else ""
        return printable(f"<Finding {self.severity} {self.rule}{place}: {self.message}>")


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    """Puts warnings before notes, and those whose fix did not pay last. Each group is costliest first."""
    return sorted(
        findings,
        key=lambda finding: (finding.is_refuted, finding.severity != "warning", -finding.cost.weight),
    )

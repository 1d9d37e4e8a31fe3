"""What an opcode means, whichever dialect spells it."""

import functools
from typing import Literal

INLINEABLE = ("fusion", "call")
ARGUMENT = "argument"
"""The opcode given to an MLIR block argument. It is a value with no op, so it is never counted."""

Kind = Literal[
    "input", "elementwise", "matmul", "reduce", "movement", "fusion", "control", "collective", "other"
]

_RENAMED = {
    ARGUMENT: "parameter",
    "broadcast-in-dim": "broadcast",
    "case": "conditional",
    "composite": "call",
    "dot-general": "dot",
    "if": "conditional",
    "optimization-barrier": "opt-barrier",
    "top-k": "topk",
}

_OPERATIONS: dict[Kind, str] = {
    "input": "parameter constant iota partition-id replica-id",
    "elementwise": """abs acos acosh add and asin asinh atan2 atanh bitcast-convert cbrt ceil clamp compare
        complex convert cosh cosine count-leading-zeros divide erf exponential exponential-minus-one floor
        imag is-finite log log-plus-one logistic map maximum minimum mulhi multiply negate not or popcnt power
        real reduce-precision remainder round-nearest-afz round-nearest-even rsqrt select shift-left
        shift-right-arithmetic shift-right-logical sign sine sinh sqrt stochastic-convert subtract tan tanh
        xor bessel-i1e conj digamma erf-inv erfc is-inf lgamma next-after polygamma square zeta""",
    "matmul": "dot convolution ragged-dot scaled-dot cholesky triangular-solve fft",
    "reduce": "reduce reduce-window select-and-scatter sort topk scan",
    "movement": """bitcast broadcast concatenate copy copy-start copy-done dynamic-reshape dynamic-slice
        dynamic-update-slice gather pad reshape reverse scatter slice transpose""",
    "fusion": "fusion",
    "control": """call conditional while tuple get-tuple-element opt-barrier after-all add-dependency return
        async-start async-update async-done""",
    "collective": """all-gather all-reduce all-to-all collective-broadcast collective-permute
        ragged-all-to-all reduce-scatter send recv""",
}
_KINDS = {operation: kind for kind, operations in _OPERATIONS.items() for operation in operations.split()}


@functools.lru_cache(maxsize=4096)
def operation_of(opcode: str) -> str:
    """HLO's name for an opcode: `stablehlo.dot_general` is `dot`. Unknown dialects keep their spelling."""
    dialect, _, name = opcode.rpartition(".")
    if dialect not in ("", "stablehlo", "mhlo", "chlo", "func"):
        return opcode
    name = name.replace("_", "-")
    return _RENAMED.get(name, name)


@functools.lru_cache(maxsize=4096)
def kind_of(opcode: str) -> Kind:
    """The family of an opcode. Each family has one colour in every front end."""
    operation = operation_of(opcode)
    return _KINDS.get(operation) or _KINDS.get(
        operation.removesuffix("-start").removesuffix("-done"), "other"
    )

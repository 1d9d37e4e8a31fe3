"""Outcomes, profiles and peaks as JSON. Only what their annotations cannot say is written here."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override

from hloscope.analysis.peaks import Peaks
from hloscope.analysis.timing.profile import InstructionTime, Profile
from hloscope.changes.change import Change, change_from_json
from hloscope.codec import new_converter, structure
from hloscope.formats.reports.compiling import CompileTrace
from hloscope.records.outcome import Outcome, Timing

_Record = TypeVar("_Record")

converter = new_converter()


def encode(record: object) -> Any:
    return converter.unstructure(record)


def decode(document: object, kind: type[_Record]) -> _Record:
    """Raises a `ValueError` that says where the document is damaged."""
    record: _Record = structure(converter, document, kind)
    return record


def _require(kind: type[_Record], is_sound: Callable[[_Record], object], cause: str) -> None:
    """Has the reader refuse a record whose figures no view could draw."""
    read = make_dict_structure_fn(kind, converter)

    def read_and_check(document: Any, _: object) -> _Record:
        if not is_sound(record := read(document, kind)):
            raise ValueError(cause)
        return record

    converter.register_structure_hook(kind, read_and_check)


def _are_amounts(*numbers: float) -> bool:
    return all(0 <= each < math.inf for each in numbers)


# A check's error may be infinite, which JSON has no number for. It is kept as the string "inf".
converter.register_unstructure_hook(float, lambda x: float(x) if math.isfinite(x) else str(x))
converter.register_structure_hook(float, lambda number, _: float(number))

converter.register_unstructure_hook(Change, lambda change: change.to_json())
converter.register_structure_hook(Change, lambda entry, _: change_from_json(entry))

# A hook looks up those of its fields when it is made, so the inner records come first.
_require(Timing, lambda timing: timing.before and timing.after, "a timing has no rounds")
_require(
    Peaks,
    lambda peaks: (
        "f32" in peaks.flops and all(0 < x < math.inf for x in (peaks.bandwidth, *peaks.flops.values()))
    ),
    "a peak rate is missing or is not positive",
)
_require(
    InstructionTime,
    lambda time: _are_amounts(time.seconds, time.inferred_seconds, time.total_seconds, time.calls),
    "a time is negative or is not finite",
)
_require(
    Profile,
    lambda profile: _are_amounts(profile.wall_seconds, profile.unaccounted_seconds),
    "a time is negative or is not finite",
)
_require(
    CompileTrace,
    lambda trace: (
        all(0 < each < math.inf for each in trace.stages.values())
        and _are_amounts(*trace.kernels.values(), *(each.seconds for each in trace.passes))
    ),
    "a time is negative or is not finite",
)

# A saved session keeps the compiled module in a file of its own.
_APART: dict[str, Any] = {"compiled": override(omit=True)}
converter.register_unstructure_hook(Outcome, make_dict_unstructure_fn(Outcome, converter, **_APART))
converter.register_structure_hook(Outcome, make_dict_structure_fn(Outcome, converter, **_APART))

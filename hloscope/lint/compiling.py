"""What the rules about compile time share."""

from collections.abc import Mapping

from hloscope.analysis.program import AnalysedProgram
from hloscope.ir.source import Source
from hloscope.lint.finding import Price
from hloscope.rewrites.rule import Severity

_LONG_SECONDS = 2
WARNS = f"Where `compile_time()` puts it at {_LONG_SECONDS} s or more."


def price(seconds: float | None, *, is_measured: bool = False) -> Price:
    return Price("measured" if is_measured else "estimated", seconds, is_compiling=True)


def severity(seconds: float | None) -> Severity:
    return "warning" if seconds is not None and seconds >= _LONG_SECONDS else "note"


def total_seconds(program: AnalysedProgram) -> float | None:
    return program.compiling.seconds or None if program.compiling else None


def costliest_line(weights: Mapping[tuple[Source | None, str], float]) -> Source | None:
    lines: dict[Source, float] = {}
    for (source, _), weight in weights.items():
        if source:
            lines[source] = lines.get(source, 0) + weight
    return max(lines, key=lines.__getitem__, default=None)

"""What a saved session holds."""

from collections.abc import Mapping
from dataclasses import dataclass

from hloscope.analysis.timing.profile import Profile
from hloscope.formats.reports.compiling import CompileTrace
from hloscope.ir.timeline import Snapshot, Timeline
from hloscope.records.numerics import NOT_ASKED, Numerics
from hloscope.records.outcome import Outcome

MANIFEST = "hloscope-session.json"


@dataclass(frozen=True, slots=True)
class Contents:
    timeline: Timeline
    timelines: tuple[Timeline, ...]
    """All those of its dump, itself among them."""
    sources: Mapping[str, str]
    """The text of Python files and notebook cells, by the names that the modules give them."""
    profile: Profile | None = None
    trials: tuple[tuple[Outcome, Snapshot], ...] = ()
    """Each with the compiled module that it was measured against."""
    measured_peak: int | None = None
    """The bytes that a call was seen to take, where XLA's plan lacks some of them."""
    numerics: Numerics = NOT_ASKED
    compiling: CompileTrace | None = None
    """What was measured of a compilation with no dump."""

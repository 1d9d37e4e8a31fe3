"""The JSON in a saved session. It refers to the other members of the archive by their names."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from hloscope.analysis.timing.profile import Profile
from hloscope.errors import InputError, Problem
from hloscope.formats.reports.compiling import CompileTrace
from hloscope.ir.timeline import SideKind, Stage
from hloscope.records.documents import converter, decode, encode
from hloscope.records.numerics import NOT_ASKED, Numerics
from hloscope.records.outcome import Outcome

_MARK = "hloscope_session"
_VERSION = 1


@dataclass(frozen=True, slots=True)
class SavedSnapshot:
    name: str
    stage: Stage
    file: str
    pipeline: str = ""
    next_pass: str = ""


@dataclass(frozen=True, slots=True)
class SavedTimeline:
    name: str
    label: str
    snapshots: tuple[SavedSnapshot, ...]
    side_files: Mapping[SideKind, tuple[str, ...]]
    problems: tuple[Problem, ...]

    def __post_init__(self) -> None:
        if not self.snapshots:
            raise ValueError("a timeline has no snapshots")


@dataclass(frozen=True, slots=True)
class SavedTrial:
    outcome: Outcome
    """In the file, its fields stand beside the two that follow."""
    original: str
    compiled: str | None


@dataclass(frozen=True, slots=True)
class Manifest:
    timeline: int
    """The index of the session's own timeline."""
    timelines: tuple[SavedTimeline, ...]
    sources: Mapping[str, str]
    profile: Profile | None
    trials: tuple[SavedTrial, ...]
    measured_peak: int | None = None
    numerics: Numerics = NOT_ASKED
    cells: Mapping[str, str] = field(default_factory=dict)
    """The labels of the sources that are cells of a notebook."""
    compiling: CompileTrace | None = None


def write_manifest(manifest: Manifest) -> bytes:
    document = {_MARK: _VERSION, **encode(manifest)}
    for trial in document["trials"]:
        trial.update(trial.pop("outcome"))
    if manifest.profile:
        document["profile"]["version"] = _VERSION  # The first release refuses a profile without one.
    return json.dumps(document, indent=1).encode()


def read_manifest(content: bytes, session: str) -> Manifest:
    """Raises `ValueError` if it is damaged, and an `InputError` that names `session` if it is too new."""
    match document := json.loads(content):
        case {"hloscope_session": int(version)} if version > _VERSION:
            cause = (
                f"this session has version {version}, and this hloscope reads up to {_VERSION}; upgrade it"
            )
            raise InputError(session, None, cause)
        case {"hloscope_session": int()}:
            return decode(document, Manifest)
    raise ValueError(f'it has no whole number under "{_MARK}"')


_read_trial = converter.get_structure_hook(SavedTrial)
converter.register_structure_hook(SavedTrial, lambda flat, kind: _read_trial(flat | {"outcome": flat}, kind))

"""`hloscope.diff`: the structural difference between two programs."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

from hloscope.atomic import expanded
from hloscope.compare.changes import Changes, compare
from hloscope.compare.divergence import Divergence, first_divergence
from hloscope.compare.pairing import choose_pair
from hloscope.errors import HloscopeError
from hloscope.formats.dump.names import parse_name
from hloscope.formats.paths import SharedReader, open_path
from hloscope.ir.instruction import Pair
from hloscope.ir.module import Module
from hloscope.ir.timeline import Snapshot, Timeline

if TYPE_CHECKING:
    from hloscope.views.slowdown import Slowdown


@runtime_checkable
class _Session(Protocol):
    @property
    def timeline(self) -> Timeline: ...


Comparable = _Session | Timeline | Snapshot | Module | str | os.PathLike[str]


class Names(NamedTuple):
    before: str
    after: str


@dataclass(frozen=True, slots=True)
class Subject:
    """One side of a diff."""

    title: str
    module: Module
    timeline: Timeline | None = None
    """Set where the side is a whole compilation, and not one snapshot."""
    siblings: Sequence[Timeline] = ()
    """All the compilations of its dump."""
    session: _Session | None = None
    """Set where the side was given as a session, which may have a profile and a function to run."""


@dataclass(frozen=True, slots=True)
class Comparison:
    """All that front ends need of a diff."""

    a: Subject
    b: Subject
    changes: Changes


class Diff:
    """What differs between two programs, by the names of instructions. It is false when nothing does.

    Names, ids, metadata and order alone are no difference.
    """

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        changes = comparison.changes
        self.added = [each.name for each in changes.added]
        self.removed = [each.name for each in changes.removed]
        self.changed = _names(changes.changed)
        """Those whose opcode, shape or attributes differ."""
        self.rewired = _names((*changes.rewired, *changes.moved))
        """Those that only read other operands. One that moved into or out of a fusion does."""
        self.reordered = changes.reordered
        """Whether a scheduled module runs its instructions in a new order."""

    @cached_property
    def first_divergence(self) -> Divergence | None:
        """The first pass whose results differ. None unless both sides have passes."""
        a, b = self._comparison.a.timeline, self._comparison.b.timeline
        return first_divergence(a, b) if a and b else None

    @cached_property
    def slowdown(self) -> "Slowdown | None":
        """The functions, lines and kernels by the time that they gained. It needs two measured runs."""
        from hloscope.views.slowdown import slowdown_of

        return slowdown_of(self._comparison)

    def __bool__(self) -> bool:
        return bool(self._comparison.changes)

    def __repr__(self) -> str:
        lists: dict[str, Sequence[object]] = {
            "added": self.added,
            "removed": self.removed,
            "changed": self.changed,
            "rewired": self.rewired,
        }
        counts = [f"{len(names):,} {verb}" for verb, names in lists.items() if names]
        counts += [f"{field.name} differs" for field in self._comparison.changes.header]
        return f"<Diff: {', '.join(counts) or 'no difference'}{', reordered' if self.reordered else ''}>"


def diff(a: Comparable, b: Comparable, *, module: str | None = None) -> Diff:
    """Compares two sessions, snapshots or paths. A session or a dump stands for its compiled module.

    `module` picks one module of a dump; the default is the largest.
    """
    return Diff(compare_subjects(a, b, module))


def comparison_of(difference: Diff) -> Comparison:
    return difference._comparison


def compare_subjects(a: Comparable, b: Comparable, module: str | None = None) -> Comparison:
    reader = SharedReader()
    xs, ys = _timelines(a, reader), _timelines(b, reader)
    x, y = choose_pair(xs or ys, ys or xs, module) if xs or ys else (None, None)
    before, after = _subject(a, x, xs), _subject(b, y, ys)
    one_compilation = _compilation(a) is not None and _compilation(a) == _compilation(b)
    return Comparison(before, after, compare(before.module, after.module, trust_names=one_compilation))


def _timelines(given: Comparable, reader: SharedReader) -> Sequence[Timeline]:
    if isinstance(given, str | os.PathLike):
        return open_path(given, reader)
    if isinstance(given, Snapshot | Module):
        return ()
    if isinstance(given, Timeline | _Session):
        return (given if isinstance(given, Timeline) else given.timeline,)
    raise HloscopeError(f"cannot diff a {type(given).__name__}: give a session, a snapshot or a path")


def _subject(given: Comparable, timeline: Timeline | None, siblings: Sequence[Timeline]) -> Subject:
    if isinstance(given, Module):
        return Subject(given.name, given)
    if isinstance(given, Snapshot):
        return Subject(given.name, given.module)
    assert timeline is not None
    title = os.fspath(given) if isinstance(given, str | os.PathLike) else timeline.name
    return Subject(
        title, timeline.final.module, timeline, siblings, given if isinstance(given, _Session) else None
    )


def _compilation(given: Comparable) -> object:
    """Equal for two snapshots of one compilation, between which names can be trusted."""
    if isinstance(given, Snapshot):
        name = parse_name(given.file.name)
        return name and (id(given.reader), name.origin)
    if isinstance(given, str | os.PathLike) and expanded(given).is_file():
        name = parse_name(expanded(given).resolve().as_posix())
        return name and name.origin
    return None


def _names(pairs: Sequence[Pair]) -> list[Names]:
    return [Names(x.name, y.name) for x, y in pairs]
